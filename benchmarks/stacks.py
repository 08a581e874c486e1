"""What --stacks adds to decode time, beside `perf record -g` at the same rate.

As in decode.py, but four processes take turns: a plain one, one under perf, and one each under
`sonde record` with and without --stacks. The CPU time of each recorder is added in full.
"""

import math
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from decode import PAIRS, TURNS, Worker
from measure import ROOT, Command, Line, estimate, output_of, recorded, report

RATE = 499
THREADS = 2
BURST = 3


def costs_of(model: Path, prefixes: dict[str, Command], seed: int) -> dict[str, float]:
    """Each as a percentage of the plain process's time."""
    shuffler = random.Random(seed)
    workers: dict[str, Worker] = {}
    times: dict[str, list[float]] = {way: [] for way in prefixes}
    try:
        for way in shuffler.sample(list(prefixes), len(prefixes)):
            workers[way] = Worker(prefixes[way], model, THREADS, BURST)
            workers[way].take_turn()
        before = {way: worker.outer_cpu_ns() for way, worker in workers.items()}
        for _ in range(TURNS):
            for way in shuffler.sample(list(prefixes), len(prefixes)):
                times[way].append(workers[way].take_turn())
        recorders = {way: worker.outer_cpu_ns() - before[way] for way, worker in workers.items()}
    finally:
        for worker in workers.values():
            worker.close()
    plain = times.pop("plain")
    all_ns = statistics.median(plain) * TURNS * (BURST + 1)
    costs = {}
    for way, own in times.items():
        logs = (math.log(b / a) for a, b in zip(plain, own, strict=True))
        costs[way] = 100 * (math.expm1(statistics.median(logs)) + recorders[way] / all_ns)
    return costs


def run(scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    trace = scratch / "stacks.sonde"
    perf: Command = ["perf", "record", "-g", "-F", str(RATE), "--quiet", "--no-buildid-cache"]
    prefixes: dict[str, Command] = {
        "plain": [],
        "record": recorded(scratch / "plain.sonde"),
        "stacks": recorded(trace, "--stacks"),
        "perf": [*perf, "-o", scratch / "perf.data"],
    }
    rounds = []
    for seed in range(max(PAIRS // 2, 2)):
        rounds.append(costs_of(model, prefixes, seed))
        facts = report(trace)["facts"]
        if facts.get("stack_samples", 0) < TURNS:
            raise RuntimeError("no call stacks were sampled")
    ours = [costs["stacks"] - costs["record"] for costs in rounds]
    theirs = [costs["perf"] for costs in rounds]
    gap = estimate([a - b for a, b in zip(ours, theirs, strict=True)])
    yield Line("added by --stacks", estimate(ours).show(2, "%"))
    yield Line("  with the recording", estimate([costs["stacks"] for costs in rounds]).show(2, "%"))
    yield Line(f"added by perf record -g -F {RATE}", estimate(theirs).show(2, "%"))
    yield Line("--stacks less perf", gap.show(2, " points"), "below 0", gap.mean < 0)
