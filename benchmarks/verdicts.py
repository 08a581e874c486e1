"""How often a command is called different from itself, and whether a real slowdown is found."""

import json
import math
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scipy import stats

from measure import SONDE, Line, output_of

TRIES = int(os.environ.get("PAIRS", "40"))
SLOWDOWN_TRIES = 10
RUNS = 20


def hashing(scratch: Path, megabytes: int) -> str:
    path = scratch / f"{megabytes}.bin"
    path.write_bytes(bytes(megabytes * 1_000_000))
    return f"md5sum {path}"


def by_sonde(a: str, b: str) -> dict[str, Any]:
    command = [str(SONDE), "bench", "-N", "--runs", str(RUNS), "--format", "json", a, b]
    done = subprocess.run(command, check=False, capture_output=True)
    facts: dict[str, Any] = json.loads(done.stdout)["facts"]
    return facts


def by_hyperfine(scratch: Path, command: str) -> tuple[bool, bool]:
    """Whether its "x ± y times faster" leaves out 1, and whether a t-test on its samples fires."""
    export = scratch / "hyperfine.json"
    flags = ["-N", "--runs", str(RUNS), "--style", "none", "--export-json", str(export)]
    subprocess.run(["hyperfine", *flags, command, command], check=True, capture_output=True)
    fast, slow = sorted(json.loads(export.read_text())["results"], key=lambda own: own["mean"])
    ratio = slow["mean"] / fast["mean"]
    spread = ratio * math.hypot(*(own["stddev"] / own["mean"] for own in (fast, slow)))
    test = stats.ttest_ind(fast["times"], slow["times"], equal_var=False)
    return ratio - spread > 1, bool(test.pvalue < 0.05)


def run(scratch: Path) -> Iterator[Line]:
    command, slower = hashing(scratch, 20), hashing(scratch, 22)
    output_of(command.split())
    alarms: Counter[str] = Counter()
    for _ in range(TRIES):
        facts = by_sonde(command, command)
        summary, test = by_hyperfine(scratch, command)
        alarms["sonde bench, its verdict"] += facts["verdict"] in ("faster", "slower")
        alarms["sonde bench, with no margin"] += not facts["low"] <= 1 <= facts["high"]
        alarms["hyperfine, its summary"] += summary
        alarms["hyperfine, a t-test"] += test
    for index, (who, count) in enumerate(alarms.items()):
        target = ("5% false alarms", count <= 0.05 * TRIES) if index == 0 else ("", None)
        yield Line(who, f"{count} false alarms in {TRIES}, {count / TRIES:.0%}", *target)
    verdicts = Counter(by_sonde(command, slower)["verdict"] for _ in range(SLOWDOWN_TRIES))
    figure = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    yield Line("10% more work", figure, "8 of 10 found", verdicts["slower"] >= 8)
