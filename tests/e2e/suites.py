"""What the tests of suites share."""

import json
from pathlib import Path

from harness import FIXTURES, Result, sonde, strict_json

TRACED = f"{FIXTURES}/shapes serial 0.01"


def write_suite(*workloads):
    """JSON is YAML too."""
    Path("suite.yaml").write_text(json.dumps({"workloads": workloads}, indent=1))


def suite(*workloads, flags=(), folder="out", **options):
    if workloads:
        write_suite(*workloads)
    return Result(
        sonde("suite", "suite.yaml", "-o", folder, "-f", "json", *flags, **options).stdout
    )


def workload(command="true", name="w", repeat=2, **keys):
    return {"name": name, "command": command, "repeat": repeat, **keys}


def read(path):
    return strict_json(Path(path).read_text())


def lines(path):
    return [strict_json(line) for line in Path(path).read_text().splitlines()]


def results(folder="out"):
    return {row["name"]: row for row in lines(f"{folder}/results.jsonl")}


def statuses(name="w"):
    return [execution["status"] for execution in results()[name]["executions"]]


def stand_in(name, script):
    """The environment in which this shell script is the tool of that name."""
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/sh\n{script}")
    Path("bin", name).chmod(0o755)
    return {"PATH": f"{Path('bin').absolute()}:/usr/bin:/bin"}
