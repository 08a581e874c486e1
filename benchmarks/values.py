"""What --tensors and --watch add to decode time, beside the eval callback. See decode.py."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from decode import PAIRS, TURNS, own_time, sample_pair
from measure import ROOT, Line, estimate, output_of

THREADS = 2
WAYS = {
    "--tensors": 3.0,
    "--watch": 1.0,
    "--ops callback": None,
}


def run(scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    for way, target in WAYS.items():
        samples = [
            sample_pair(model, THREADS, 3, scratch / "values.sonde", seed, way.split())
            for seed in range(max(PAIRS // (2 if target else 4), 2))
        ]
        added = estimate([sample.percent() for sample in samples])
        size = statistics.fmean(sample.trace_bytes for sample in samples)
        figure = f"{added.show(1, '%')}, {size / 1e3:.1f} kB a token"
        verdict = (f"{target:g}%", added.mean <= target) if target else ()
        yield Line(f"added by {way}", figure, *verdict)
        if target:
            yield own_time(model, THREADS, 3, 4 * TURNS, scratch / "values.sonde", way)
