"""How fast `record` starts, and what it adds to each short process that the program starts."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from measure import PROGRAMS, SONDE, Line, estimate, output_of, recorded, report

STARTS = 100
CHILDREN = 500
CHILD_TARGET_MS = 0.2
FILE_BYTES = 1000
PYTHONS = 200

# Each round starts a Python that loads a few extensions in three ways, in random order.
PYTHON_PARENT = """
import os, random, subprocess, sys, time
ways = [{"LD_PRELOAD": ""}, {"SONDE_PYTHON": "off"}, {}]
for _ in range(int(sys.argv[1])):
    ns = {}
    for way in random.sample(range(3), 3):
        began = time.perf_counter_ns()
        command = [sys.executable, "-c", "import math, select, zlib"]
        subprocess.run(command, env=os.environ | ways[way], check=True)
        ns[way] = time.perf_counter_ns() - began
    print(ns[0], ns[1], ns[2])
"""


def recorder(scratch: Path) -> Line:
    times = []
    for _ in range(STARTS):
        began = time.perf_counter()
        subprocess.run(
            [SONDE, "record", "--", "true"], cwd=scratch, capture_output=True, check=True
        )
        times.append(1000 * (time.perf_counter() - began))
        for path in scratch.iterdir():
            path.unlink()
    took = estimate(times)
    return Line("sonde record -- true", took.show(1, " ms"), "20 ms", took.mean <= 20)


def empty_libraries(scratch: Path) -> list[str]:
    """As many as a recorded process loads, and linked as those are."""
    paths = [str(scratch / f"empty{number}.so") for number in range(3)]
    for path in paths:
        output_of(["cc", "-shared", "-Wl,-z,noseparate-code", "-x", "c", "/dev/null", "-o", path])
    return paths


def children(scratch: Path) -> Iterator[Line]:
    trace, file = scratch / "children.sonde", scratch / "file"
    file.write_bytes(bytes(FILE_BYTES))
    empty = empty_libraries(scratch)
    preloads = {
        "Sonde": "inherited",
        "one empty library": empty[0],
        "three empty libraries": ":".join(empty),
    }
    for name, *arguments in [["true"], ["cat", str(file)]]:
        command = [shutil.which(name) or name, *arguments]
        parent = [str(PROGRAMS / "children"), str(CHILDREN), "", *preloads.values(), "--"]
        trace.unlink(missing_ok=True)
        lines = output_of([*recorded(trace), *parent, *command]).splitlines()
        rounds = [[int(ns) / 1e6 for ns in line.split()] for line in lines]
        yield Line(f"a child process, {name}", estimate([ms[0] for ms in rounds]).show(2, " ms"))
        for column, what in enumerate(preloads, 1):
            added = estimate([ms[column] - ms[0] for ms in rounds])
            met = added.mean <= CHILD_TARGET_MS if what == "Sonde" else None
            target = "" if met is None else f"{CHILD_TARGET_MS} ms"
            yield Line(f"  added by {what}", added.show(2, " ms"), target, met)
    if report(trace)["facts"]["read_bytes"] < CHILDREN * FILE_BYTES:
        raise RuntimeError("the recording is incomplete")


def pythons(scratch: Path) -> Iterator[Line]:
    parent = [sys.executable, "-c", PYTHON_PARENT, str(PYTHONS)]
    lines = output_of([*recorded(scratch / "pythons.sonde"), *parent]).splitlines()
    rounds = [[int(ns) / 1e6 for ns in line.split()] for line in lines]
    yield Line("a Python without a runtime", estimate([ms[0] for ms in rounds]).show(2, " ms"))
    yield Line("  added by Sonde", estimate([ms[2] - ms[0] for ms in rounds]).show(2, " ms"))
    added = estimate([ms[2] - ms[1] for ms in rounds])
    yield Line("  of that, by waiting for a runtime", added.show(2, " ms"), "0", added.low <= 0)


def run(scratch: Path) -> Iterator[Line]:
    yield recorder(scratch)
    yield from children(scratch)
    yield from pythons(scratch)
