"""The cost of a phase mark, and of a whole iteration."""

import json
from collections.abc import Iterator
from pathlib import Path

from measure import PROGRAMS, Line, estimate, output_of, recorded

ROUNDS = 10
TARGET = 1.2


def run(scratch: Path) -> Iterator[Line]:
    program = PROGRAMS / "phase-marks"
    prefix = recorded(scratch / "phases.sonde", "--lossless")
    on = [json.loads(output_of([*prefix, program])) for _ in range(ROUNDS)]
    off = [json.loads(output_of([program])) for _ in range(ROUNDS)]
    ratio = estimate([t["mark_ns"] / t["floor_ns"] for t in on])
    figure = f"{ratio.show(2, 'x')}, {estimate([t['mark_ns'] for t in on]).mean:.1f} ns"
    yield Line("phase mark, to one clock read", figure, f"{TARGET}x", ratio.mean <= TARGET)
    yield Line(
        "  7 marks, recorded and counted", estimate([t["iteration_ns"] for t in on]).show(0, " ns")
    )
    yield Line("  a mark that is off", estimate([t["mark_ns"] for t in off]).show(2, " ns"))
