"""What the I/O probe adds to a read, beside strace, and --heap to a block, beside heaptrack."""

import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import PROGRAMS, Command, Line, estimate, recorded, report

ROUNDS = 10
CALLS = 2_100_000
STRACE_CALLS = 21_000
READ_TARGET_NS = 100
HEAP_TARGET = 0.2


def added_ns(call: str, tracers: dict[str, tuple[Command, int]]) -> dict[str, list[float]]:
    """For each round, what each tracer adds, and under "" the plain call's time."""
    contenders = {"": ([], CALLS), **tracers}
    shuffler = random.Random(0)
    added: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        ns, over_direct = {}, {}
        for name in shuffler.sample(list(contenders), len(contenders)):
            prefix, count = contenders[name]
            command = [*prefix, PROGRAMS / "calls", call, str(count)]
            output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            figures = re.findall(r"^ns (\S+) (\S+)", output, re.MULTILINE)[0]
            ns[name], over_direct[name] = map(float, figures)
        added[""].append(ns[""])
        for name in tracers:
            # No call gets past strace, but its cost stands far above the machine's drift.
            added[name].append(ns[name] - ns[""] if name == "strace" else over_direct[name])
    return added


def run_io(scratch: Path) -> Iterator[Line]:
    trace = scratch / "io.sonde"
    strace: Command = ["strace", "-c", "-o", scratch / "strace.txt"]
    reads = added_ns("read", {"Sonde": (recorded(trace), CALLS), "strace": (strace, STRACE_CALLS)})
    if report(trace)["facts"]["read_bytes"] != 64 * CALLS:
        raise RuntimeError("the recording is incomplete")
    ours = estimate(reads["Sonde"])
    yield Line("a read of 64 bytes", estimate(reads[""]).show(0, " ns"))
    met = ours.mean <= READ_TARGET_NS
    yield Line("  added by Sonde", ours.show(0, " ns"), f"{READ_TARGET_NS} ns", met)
    yield Line("  added by strace -c", estimate(reads["strace"]).show(0, " ns"))
    streams = added_ns("fread", {"Sonde": (recorded(trace), CALLS)})
    yield Line("an fread of 8 bytes", estimate(streams[""]).show(0, " ns"))
    yield Line("  added by Sonde", estimate(streams["Sonde"]).show(0, " ns"))


def run_heap(scratch: Path) -> Iterator[Line]:
    trace = scratch / "heap.sonde"
    heaptrack: Command = ["heaptrack", "-o", scratch / "heaptrack"]
    added = added_ns(
        "malloc", {"Sonde": (recorded(trace, "--heap"), CALLS), "heaptrack": (heaptrack, CALLS)}
    )
    if report(trace)["facts"]["allocations"] < CALLS:
        raise RuntimeError("the recording is incomplete")
    ratio = estimate([a / b for a, b in zip(added["Sonde"], added["heaptrack"], strict=True)])
    yield Line("a malloc and a free", estimate(added[""]).show(0, " ns"))
    yield Line("  added by --heap", estimate(added["Sonde"]).show(0, " ns"))
    yield Line("  added by heaptrack", estimate(added["heaptrack"]).show(0, " ns"))
    met = ratio.mean <= HEAP_TARGET
    yield Line("  the first over the second", ratio.show(3, "x"), f"{HEAP_TARGET}x", met)
