"""What recording every node adds to decode time and to memory, on a native build of llama.cpp.

The effect is far smaller than this kind of machine's drift. So two processes, one of them recorded,
take turns at a few tokens each, and the one that waits is stopped. Each fresh pair of processes
gives one sample. The recorder's own CPU time is then added in full, as if it had held the program
up.
"""

import math
import os
import random
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import CACHE, ROOT, Command, Line, estimate, output_of, peak_memory, recorded, report

PAIRS = int(os.environ.get("PAIRS", "32"))
TURNS = 50
TARGET_PERCENT = 1.0
MEMORY_TARGET_MB = 32


class Worker:
    def __init__(self, prefix: Command, model: Path, threads: int, burst: int) -> None:
        python = CACHE / "llama-native/bin/python"
        script = ROOT / "benchmarks/decode_worker.py"
        self.process = subprocess.Popen(
            [*prefix, python, script, model, str(threads), str(burst)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.pid = int(self.read())
        os.kill(self.pid, signal.SIGSTOP)

    def read(self) -> float:
        assert self.process.stdout
        return float(self.process.stdout.readline())

    def take_turn(self) -> float:
        assert self.process.stdin
        self.process.stdin.write(b"\n")
        os.kill(self.pid, signal.SIGCONT)
        ns = self.read()
        os.kill(self.pid, signal.SIGSTOP)
        return ns

    def outer_cpu_ns(self) -> int:
        """Of the process that was started, which for a recorded worker is the recorder."""
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0])

    def peak_memory(self) -> int:
        return peak_memory(Path(f"/proc/{self.pid}/status").read_text())

    def close(self) -> None:
        os.kill(self.pid, signal.SIGCONT)
        self.process.communicate()


@dataclass(frozen=True)
class Sample:
    """Each is per token, but for the memory."""

    plain_ns: float
    added_ns: float
    recorder_ns: float
    events: float
    trace_bytes: float
    added_memory: int

    def percent(self) -> float:
        return 100 * (self.added_ns + self.recorder_ns) / self.plain_ns


def sample_pair(
    model: Path, threads: int, burst: int, trace: Path, seed: int, flags: Sequence[str] = ()
) -> Sample:
    shuffler = random.Random(seed)
    workers: dict[bool, Worker] = {}
    times: dict[bool, list[float]] = {False: [], True: []}
    try:
        for traced in shuffler.sample([False, True], 2):
            workers[traced] = Worker(
                recorded(trace, *flags) if traced else [], model, threads, burst
            )
            workers[traced].take_turn()
        cpu_before = workers[True].outer_cpu_ns()
        for _ in range(TURNS):
            for traced in shuffler.sample([False, True], 2):
                times[traced].append(workers[traced].take_turn())
        recorder_ns = workers[True].outer_cpu_ns() - cpu_before
        added_memory = workers[True].peak_memory() - workers[False].peak_memory()
    finally:
        for worker in workers.values():
            worker.close()
    facts = report(trace)["facts"]
    if facts["dropped"] or not facts["decode_op_coverage"]:
        raise RuntimeError("the recording is incomplete")
    ratio = math.exp(
        statistics.median(math.log(b / a) for a, b in zip(times[False], times[True], strict=True))
    )
    plain = statistics.median(times[False])
    return Sample(
        plain_ns=plain,
        added_ns=plain * (ratio - 1),
        recorder_ns=recorder_ns / (TURNS * (burst + 1)),
        events=facts["events"] / facts["decoded_tokens"],
        trace_bytes=facts["file_bytes"] / facts["decoded_tokens"],
        added_memory=added_memory,
    )


def run(scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    # As many nodes, with almost nothing to compute: there the cost of an event stands out.
    hollow = scratch / "hollow.gguf"
    shape = ["--layers", "30", "--hidden", "64", "--ffn", "64", "--heads", "2", "--kv-heads", "1"]
    output_of([sys.executable, ROOT / "scripts/generate_model.py", "-o", hollow, *shape])
    trace = scratch / "decode.sonde"

    added_memory = 0
    for threads in (1, 2):
        label = f"decode, {threads} thread{'s' * (threads > 1)}"
        samples = [sample_pair(model, threads, 3, trace, seed) for seed in range(PAIRS)]
        token_ns = statistics.fmean(s.plain_ns for s in samples)
        events = statistics.fmean(s.events for s in samples)
        added = estimate([s.percent() for s in samples])
        recorder = statistics.fmean(100 * s.recorder_ns / s.plain_ns for s in samples)
        size = statistics.fmean(s.trace_bytes for s in samples)
        yield Line(
            label, f"{token_ns / 1e6:.2f} ms and {size:.0f} B of trace a token, {model.name}"
        )
        met = added.mean <= TARGET_PERCENT
        yield Line("  added by recording", added.show(2, "%"), f"{TARGET_PERCENT:g}%", met)
        yield Line("  of that, in the recorder", f"{recorder:.2f}%")

        small = [
            sample_pair(hollow, threads, 20, trace, seed) for seed in range(max(PAIRS // 2, 2))
        ]
        cost = estimate([(s.added_ns + s.recorder_ns) / s.events for s in small])
        share = 100 * cost.mean * events / token_ns
        figure = f"{cost.show(0, ' ns')} x {events:.0f} = {share:.2f}%"
        yield Line(
            "  event's cost x events", figure, f"{TARGET_PERCENT:g}%", share <= TARGET_PERCENT
        )
        added_memory = max(added_memory, *(s.added_memory for s in samples))
    megabytes = added_memory / 1e6
    met = megabytes <= MEMORY_TARGET_MB
    yield Line("memory added to llama.cpp", f"{megabytes:.1f} MB", f"{MEMORY_TARGET_MB} MB", met)
