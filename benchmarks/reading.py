"""How fast a trace is read, beside babeltrace2 and uftrace."""

import random
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from measure import SONDE, Command, Line, estimate, recorded
from spans import PEER_SPANS, lttng_daemon, run_loop, with_lttng, with_uftrace

ROUNDS = 5
SPANS = 50_000_000
SPEED_TARGET = 150


def cost_of(command: Command) -> tuple[float, float]:
    """Seconds, and megabytes at the peak. GNU time is small, where this process would count too."""
    began = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e6


def run(scratch: Path) -> Iterator[Line]:
    readers: dict[str, tuple[Command, int]] = {}
    for name, spans in {"Sonde": SPANS, "Sonde, a tenth": SPANS // 10}.items():
        trace = scratch / f"{spans}.sonde"
        run_loop(recorded(trace, "--lossless"), "sonde", spans, scratch)
        readers[name] = [SONDE, "report", trace], spans
    with lttng_daemon(scratch):
        with_lttng(scratch / "lttng")
    with_uftrace(scratch)
    readers["babeltrace2"] = ["babeltrace2", "--output-format=dummy", scratch / "lttng"], PEER_SPANS
    readers["uftrace"] = ["uftrace", "report", "--data", scratch / "data"], PEER_SPANS

    costs: dict[str, list[tuple[float, float]]] = defaultdict(list)
    shuffler = random.Random(0)
    for _ in range(ROUNDS):
        for name in shuffler.sample(list(readers), len(readers)):
            costs[name].append(cost_of(readers[name][0]))
    for name, (_, spans) in readers.items():
        speed = estimate([2 * spans / seconds / 1e6 for seconds, _ in costs[name]])
        peak = max(megabytes for _, megabytes in costs[name])
        met = speed.mean >= SPEED_TARGET and peak <= 64
        target = (f"{SPEED_TARGET}M in 64 MB", met) if name == "Sonde" else ("", None)
        yield Line(f"reading, {name}", f"{speed.show(1, 'M events/s')}, {peak:.0f} MB", *target)
    pairs = zip(costs["Sonde"], costs["Sonde, a tenth"], strict=True)
    growth = estimate([whole[0] / tenth[0] for whole, tenth in pairs])
    yield Line("  ten times the trace takes", growth.show(1, "x"), "10x", growth.low <= 10)
