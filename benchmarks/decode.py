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

from measure import (
    CACHE,
    ROOT,
    SONDE,
    Command,
    Estimate,
    Line,
    estimate,
    output_of,
    peak_memory,
    recorded,
    report,
)

PAIRS = int(os.environ.get("PAIRS", "32"))
TURNS = 50
BYTES_TARGET = 4
WAYS = {"1 thread": (1, 0.4), "2 threads": (2, 0.5)}
PROMPT_TOKENS = 64
TEN_TIMES = "--layers 24 --hidden 2048 --ffn 7488 --heads 32 --kv-heads 8 --type q8_0"
MEMORY_TARGET_MB = 32


class Turns:
    """A program that prints its process id, and then a time for each line that it reads."""

    def __init__(self, command: Command) -> None:
        self.process = subprocess.Popen(
            command,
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


class Worker(Turns):
    def __init__(self, prefix: Command, model: Path, threads: int, burst: int) -> None:
        python = CACHE / "llama-native/bin/python"
        script = ROOT / "benchmarks/decode_worker.py"
        super().__init__([*prefix, python, script, model, str(threads), str(burst)])


@dataclass(frozen=True)
class Sample:
    """Each is per token, but for the memory."""

    plain_ns: float
    added_ns: float
    recorder_ns: float
    trace_bytes: float
    added_memory: int

    def percent(self) -> float:
        return 100 * (self.added_ns + self.recorder_ns) / self.plain_ns


def take_turns(
    model: Path, threads: int, burst: int, prefix: Command, seed: int, turns: int = TURNS
) -> tuple[float, float, float, int]:
    """Returns the first three of a Sample, and its last."""
    shuffler = random.Random(seed)
    workers: dict[bool, Worker] = {}
    times: dict[bool, list[float]] = {False: [], True: []}
    try:
        for traced in shuffler.sample([False, True], 2):
            workers[traced] = Worker(prefix if traced else [], model, threads, burst)
            workers[traced].take_turn()
        cpu_before = workers[True].outer_cpu_ns()
        for _ in range(turns):
            for traced in shuffler.sample([False, True], 2):
                times[traced].append(workers[traced].take_turn())
        recorder_ns = workers[True].outer_cpu_ns() - cpu_before
        added_memory = workers[True].peak_memory() - workers[False].peak_memory()
    finally:
        for worker in workers.values():
            worker.close()
    ratio = math.exp(
        statistics.median(math.log(b / a) for a, b in zip(times[False], times[True], strict=True))
    )
    plain = statistics.median(times[False])
    return plain, plain * (ratio - 1), recorder_ns / (turns * (burst + 1)), added_memory


def sample_pair(
    model: Path, threads: int, burst: int, trace: Path, seed: int, flags: Sequence[str] = ()
) -> Sample:
    plain, added, recorder, memory = take_turns(
        model, threads, burst, recorded(trace, *flags), seed
    )
    facts = report(trace)["facts"]
    if facts["dropped"] or not facts["decode_op_coverage"]:
        raise RuntimeError("the recording is incomplete")
    tokens = facts["decoded_tokens"]
    return Sample(plain, added, recorder, facts["file_bytes"] / tokens, memory)


def sizes_of(trace: Path) -> Line:
    nodes = sum(row["count"] for row in report(trace)["tables"]["ops"])
    chrome = trace.with_suffix(".json")
    output_of([SONDE, "export", trace, "-o", chrome])
    ours, theirs = (path.stat().st_size / nodes for path in (trace, chrome))
    figure = f"{ours:.2f} B; as Chrome's JSON {theirs:.0f} B"
    return Line("  trace for a node", figure, f"{BYTES_TARGET} B", ours <= BYTES_TARGET)


def ten_times_model(folder: Path) -> Path:
    path = folder / "large.gguf"
    output_of([sys.executable, ROOT / "scripts/generate_model.py", "-o", path, *TEN_TIMES.split()])
    return path


def share_of_samples(data: Path, name: str) -> str:
    """Of perf's, those in libraries with that in their path, counted from the first such one."""
    libraries = output_of(["perf", "script", "-i", data, "-F", "ip,dso"]).split()[1::2]
    are_own = [name in library for library in libraries]
    own, total = sum(are_own), len(are_own) - are_own.index(True)
    percent, margin = (100 * count / total for count in (own, 2 * math.sqrt(own)))
    return Estimate(percent, percent - margin, percent + margin).show(2, "%")


def profile_leader(
    model: Path, threads: int, burst: int, turns: int, trace: Path, *flags: str
) -> Path:
    """Returns perf's file."""
    data = trace.with_suffix(".perf")
    worker = Worker(recorded(trace, *flags), model, threads, burst)
    try:
        worker.take_turn()
        record = [
            "perf",
            "record",
            "-q",
            "-N",
            "-F",
            "10000",
            "-o",
            str(data),
            "-t",
            str(worker.pid),
        ]
        with subprocess.Popen(record) as perf:
            for _ in range(turns):
                worker.take_turn()
            perf.send_signal(signal.SIGINT)
    finally:
        worker.close()
    return data


def own_time(model: Path, threads: int, burst: int, turns: int, trace: Path, *flags: str) -> Line:
    """The share of the leading thread's time that perf finds in Sonde's libraries.

    That is far more precise than a difference of two runs. It leaves out what the program loses to
    Sonde's use of the caches, and has what is hidden by a wait for another worker.
    """
    data = profile_leader(model, threads, burst, turns, trace, *flags)
    return Line("  leading thread in Sonde's code", share_of_samples(data, "/libsonde"))


def time_large_passes(label: str, model: Path, burst: int, trace: Path) -> Iterator[Line]:
    turns = 8
    pairs = [
        take_turns(model, 2, burst, recorded(trace), seed, turns)
        for seed in range(max(PAIRS // 4, 2))
    ]
    added = estimate([100 * (own + recorder) / plain for plain, own, recorder, _ in pairs])
    yield Line(label, f"{statistics.fmean(pair[0] for pair in pairs) / 1e6:.2f} ms a token")
    yield Line("  added by recording", added.show(2, "%"))
    yield own_time(model, 2, burst, 4 * turns, trace)


def run_large(scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    trace = scratch / "large.sonde"
    yield from time_large_passes("prefill, 2 threads", model, PROMPT_TOKENS, trace)
    yield from time_large_passes("decode, ten times the model", ten_times_model(scratch), 2, trace)


def run(scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    trace = scratch / "decode.sonde"
    added_memory = 0
    for label, (threads, target) in WAYS.items():
        samples = [sample_pair(model, threads, 3, trace, seed) for seed in range(PAIRS)]
        token_ns = statistics.fmean(s.plain_ns for s in samples)
        added = estimate([s.percent() for s in samples])
        recorder = statistics.fmean(100 * s.recorder_ns / s.plain_ns for s in samples)
        yield Line(f"decode, {label}", f"{token_ns / 1e6:.2f} ms a token, {model.name}")
        yield Line("  added by recording", added.show(2, "%"), f"{target:g}%", added.mean <= target)
        yield Line("  of that, in the recorder", f"{recorder:.2f}%")
        yield sizes_of(trace)
        yield own_time(model, threads, 3, 4 * TURNS, trace)
        added_memory = max(added_memory, *(s.added_memory for s in samples))

    twins = [take_turns(model, 2, 3, [], seed) for seed in range(max(PAIRS // 2, 2))]
    added = estimate([100 * own / plain for plain, own, _, _ in twins])
    yield Line("decode, 2 threads, neither recorded", added.show(2, "%"))
    perf: Command = ["perf", "record", "--quiet", "--no-buildid-cache", "-o", scratch / "perf.data"]
    pairs = [take_turns(model, 2, 3, perf, seed) for seed in range(max(PAIRS // 4, 2))]
    added = estimate([100 * (own + recorder) / plain for plain, own, recorder, _ in pairs])
    yield Line("decode, 2 threads, perf record", added.show(2, "%"))
    megabytes = added_memory / 1e6
    met = megabytes <= MEMORY_TARGET_MB
    yield Line("memory added to llama.cpp", f"{megabytes:.1f} MB", f"{MEMORY_TARGET_MB} MB", met)
