"""What recording would cost on a machine with many cores, from counts that a small one can give.

Valgrind lists each instruction and memory access of workers.c. Those of Sonde's own code are
counted by thread, in graphs of two lengths, so that the difference is what a node costs. The
leader's are left out until the graph is done: under Valgrind every node takes so long that it looks
like a stall, which Sonde then looks into.
"""

import os
import re
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from decode import Worker
from measure import PROGRAMS, ROOT, Command, Line, output_of, recorded, report

LEADER = 1  # in Valgrind's numbers
LINE_BYTES = 64
SHORT, LONG = 4, 12
FEW, MANY = 2, 64
TURNS, BURST = 8, 7
# A token takes about so long on two cores. On 64 it would take less, but hardly a fifth.
RECORDER_TARGET_MS = 2.0
# Workers that spin would fill Valgrind's list, and on two cores never finish.
SLEEPY = {"GOMP_SPINCOUNT": "0", "KMP_BLOCKTIME": "0", "OMP_WAIT_POLICY": "passive"}


@dataclass
class Pass:
    """What Sonde's code did in one. Accesses are kept while the workers run, by cache line."""

    instructions: Counter[int] = field(default_factory=Counter)
    accesses: list[tuple[int, int, bool]] = field(default_factory=list)  # thread, line, writes
    afterwards: int = 0  # the leader's instructions since the last of another worker

    def count(self, thread: int) -> None:
        self.instructions[thread] += 1
        self.afterwards = self.afterwards + 1 if thread == LEADER else 0

    def shared_lines(self) -> int:
        """Those that one thread writes and another uses, while a second worker is at work."""
        others = [at for at, access in enumerate(self.accesses) if access[0] != LEADER]
        users: dict[int, set[int]] = defaultdict(set)
        written = set()
        for thread, line, writes in self.accesses[others[0] : others[-1] + 1]:
            users[line].add(thread)
            if writes:
                written.add(line)
        return sum(len(users[line]) > 1 for line in written)

    def busiest_other(self) -> int:
        return max(count for thread, count in self.instructions.items() if thread != LEADER)


def address_in(line: bytes) -> int:
    return int(line[3 : line.index(b",")], 16)


def read_passes(lines: Iterable[bytes]) -> dict[str, Pass]:
    passes = {"usual": Pass(), "sampled": Pass()}
    code: list[range] = []
    current, thread, is_ours = None, LEADER, False
    for line in lines:
        if line[:1] in b"I " and current is None:
            continue
        if current and line[:1] == b"I":
            if is_ours := any(address_in(line) in part for part in code):
                current.count(thread)
        elif current and line[:1] == b" " and is_ours:
            current.accesses.append((thread, address_in(line) // LINE_BYTES, line[1:2] != b"L"))
        elif found := re.search(rb"SCHED\[(\d+)\]: +acquired", line):
            thread = int(found[1])
        elif found := re.match(rb"map (\w+)-(\w+) r-x.*/libsonde", line):
            code.append(range(int(found[1], 16), int(found[2], 16)))
        elif line.startswith((b"pass ", b"done")):
            current = passes.get(line[5:].strip().decode())
    return passes


def passes_of(trace: Path, threads: int, nodes: int) -> dict[str, Pass]:
    valgrind = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--trace-sched=yes"]
    program: Command = [PROGRAMS / "ggml-workers", str(threads), str(nodes)]
    command = [*recorded(trace, "--no-io"), *valgrind, *program]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | SLEEPY) as process:
        assert process.stderr
        passes = read_passes(process.stderr)
    if process.returncode != 0 or report(trace)["facts"]["threads"] != threads:
        raise RuntimeError("the workers were not recorded")
    return passes


def count_instructions(trace: Path) -> Iterator[Line]:
    runs = {
        (threads, nodes): passes_of(trace, threads, nodes)
        for threads in (FEW, MANY)
        for nodes in (SHORT, LONG)
    }
    for kind in ("usual", "sampled"):
        other, leader, shared = [], [], []
        for threads in (FEW, MANY):
            short, long = runs[threads, SHORT][kind], runs[threads, LONG][kind]
            other.append((long.busiest_other() - short.busiest_other()) / (LONG - SHORT))
            leader.append((long.afterwards - short.afterwards) / (LONG - SHORT))
            shared.append(long.shared_lines())
        yield Line(f"a node of a {kind} pass", f"with {FEW} workers; with {MANY}")
        figure = f"{other[0]:.0f}; {other[1]:.0f}"
        yield Line("  instructions of a worker", figure, "no more", other[1] <= other[0])
        yield Line("  of the leader, after the graph", f"{leader[0]:.0f}; {leader[1]:.0f}")
        yield Line(
            "  shared lines written, in the pass", f"{shared[0]}; {shared[1]}", "0", not any(shared)
        )


def time_recorder(trace: Path, *flags: str) -> Line:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    variables = [f"{name}={value}" for name, value in SLEEPY.items()]
    worker = Worker(["env", *variables, *recorded(trace, *flags)], model, MANY, BURST)
    try:
        time.sleep(1.5)
        before = worker.outer_cpu_ns()
        for _ in range(TURNS):
            worker.take_turn()
        time.sleep(1.5)  # the recorder comes by once a second
        ms = (worker.outer_cpu_ns() - before) / (TURNS * (BURST + 1)) / 1e6
    finally:
        worker.close()
    dropped = report(trace)["facts"]["dropped"]
    return Line(
        f"recorder, {MANY} workers, {' '.join(flags)}",
        f"{ms:.2f} ms a token, {dropped} dropped",
        f"{RECORDER_TARGET_MS:g} ms, none",
        ms <= RECORDER_TARGET_MS and dropped == 0,
    )


def run(scratch: Path) -> Iterator[Line]:
    trace = scratch / "workers.sonde"
    yield from count_instructions(trace)
    yield time_recorder(trace, "--ops", "waits")
    yield time_recorder(trace, "--tensors")
