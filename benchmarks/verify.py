"""What --verify adds to a prompt of 512 tokens and 64 more, on a native build of llama.cpp."""

import os
import random
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from decode import ten_times_model
from measure import CACHE, ROOT, Command, Line, estimate, output_of, peak_memory, recorded, report

ROUNDS = int(os.environ.get("ROUNDS", "6"))
THREADS = 2
RATIO_TARGET, MEGABYTES_TARGET = 1.5, 256
# 1.35 billion parameters.


def memory_of(pid: int) -> int:
    """The sum of the peaks of a process and of all below it."""
    process = Path(f"/proc/{pid}")
    below = "".join(path.read_text() for path in process.glob("task/*/children")).split()
    return peak_memory((process / "status").read_text()) + sum(memory_of(int(n)) for n in below)


def cost_of(prefix: Command, model: Path) -> tuple[float, int]:
    """Seconds of inference, and bytes."""
    worker = [CACHE / "llama-native/bin/python", ROOT / "benchmarks/verify_worker.py", model]
    command = [*prefix, *worker, str(THREADS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        return float(process.stdout.readline()), memory_of(process.pid)


def time_model(label: str, model: Path, trace: Path, target: float) -> tuple[float, list[Line]]:
    """Returns the mean ratio too."""
    shuffler = random.Random(0)
    costs: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
    for _ in range(ROUNDS):
        for verifies in shuffler.sample([False, True], 2):
            costs[verifies].append(cost_of(recorded(trace, "--verify") if verifies else [], model))
    facts = report(trace)["facts"]
    if facts["verified"] != "right":
        raise RuntimeError(f"{model.name} was not verified")
    pairs = list(zip(costs[False], costs[True], strict=True))
    ratio = estimate([verified[0] / plain[0] for plain, verified in pairs])
    megabytes = max(verified[1] - plain[1] for plain, verified in pairs) / 1e6
    seconds = statistics.fmean(plain[0] for plain, _ in pairs)
    fits = megabytes <= MEGABYTES_TARGET
    return ratio.mean, [
        Line(label, f"{seconds:.2f} s, {model.stat().st_size / 1e6:.0f} MB"),
        Line("  with --verify", ratio.show(2, "x"), f"{target:.2f}x", ratio.mean <= target),
        Line("  memory added", f"{megabytes:.0f} MB", f"{MEGABYTES_TARGET} MB", fits),
        Line("  checked", f"{facts['share_verified']:.1%} of the nodes"),
    ]


def run(scratch: Path) -> Iterator[Line]:
    trace = scratch / "verify.sonde"
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    ratio, lines = time_model(model.name, model, trace, RATIO_TARGET)
    yield from lines
    large = ten_times_model(scratch)
    yield from time_model("a model ten times as large", large, trace, ratio)[1]
