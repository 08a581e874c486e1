"""Causal predictions for a span that takes 20% less time, against really making it so."""

import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from measure import PROGRAMS, Line, output_of, recorded, report

SHAPES = PROGRAMS / "shapes"
SPANS = {
    "serial": ["compute", "parse"],
    "pipeline": ["produce", "consume"],
    "lock": ["critical", "outside"],
    "fork-join": ["heavy", "light"],
    "spawn": ["heavy", "light"],
    "background": ["background"],
}
PERCENT = "20"
PAIRS = 7


def real_gain(shape: str, span: str) -> float:
    shuffler = random.Random(0)
    gains = []
    for _ in range(PAIRS):
        periods = {
            percent: float(output_of([SHAPES, shape, "0.25", span, percent]))
            for percent in shuffler.sample(["0", PERCENT], 2)
        }
        gains.append(100 * (1 - periods[PERCENT] / periods["0"]))
    return statistics.median(gains)


def predicted(trace: Path, shape: str, seconds: int, *flags: str) -> dict[str, float]:
    """NaN where Sonde declines to predict."""
    output_of([*recorded(trace, *flags), SHAPES, shape, str(seconds)])
    rows = report(trace, "--view", "causal", "--speedup", f"{PERCENT}%")["tables"]["causal"]
    return {row["name"]: 100 * float("nan" if row["gain"] is None else row["gain"]) for row in rows}


def run(scratch: Path) -> Iterator[Line]:
    trace = scratch / "causal.sonde"
    for shape, spans in SPANS.items():
        chosen = ["--spans", ",".join(spans), "--speedup", f"{PERCENT}%"]
        live = predicted(trace, shape, 4 * len(spans), "--causal", *chosen)
        what_if = predicted(trace, shape, 1)
        for span in spans:
            real = real_gain(shape, span)
            yield Line(
                f"{shape}: {span}",
                f"real {real:.1f}%, live {live[span]:.1f}%, trace {what_if[span]:.1f}%",
                "5 points",
                all(abs(gains[span] - real) <= 5 for gains in (live, what_if)),
            )
