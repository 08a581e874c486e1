"""What decoding loses to the least that a recording must do, without Sonde. See floors.c.

One process does each kind of work for a token in turn, so these are far more precise than the
figures of decode.py.
"""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from measure import CACHE, PROGRAMS, ROOT, Line, estimate, output_of

RUNS = 8
ROUNDS = 200
TIME_NODES, TIME_BARRIERS, READ_OUTPUTS, SKETCH_OUTPUTS = 1, 2, 4, 8
ON_ONE_THREAD = {"nothing, as a control": 0, "nodes and logits": TIME_NODES}
FLOORS = {
    "1 thread": (1, ON_ONE_THREAD),
    "2 threads": (
        2,
        ON_ONE_THREAD
        | {
            "with the leader's waits": TIME_NODES | TIME_BARRIERS,
            "with a read of each output": TIME_NODES | READ_OUTPUTS,
            "with a sketch of each output": TIME_NODES | SKETCH_OUTPUTS,
        },
    ),
}


def added_in_one_run(model: Path, threads: int, works: list[int]) -> list[float]:
    """For each kind of work, the median of what it added to a token, in percent."""
    library = PROGRAMS / "libfloors.so"
    python = ["env", f"LD_PRELOAD={library}", str(CACHE / "llama-native/bin/python")]
    arguments = [library, model, threads, ROUNDS, 0, *works]
    worker = [str(ROOT / "benchmarks/floors_worker.py"), *map(str, arguments)]
    plain, *others = json.loads(output_of([*python, *worker]))
    return [
        100 * statistics.median(b / a - 1 for a, b in zip(plain, times, strict=True))
        for times in others
    ]


def run(_scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    for label, (threads, works) in FLOORS.items():
        runs = [added_in_one_run(model, threads, list(works.values())) for _ in range(RUNS)]
        yield Line(f"floors of decode, {label}", "")
        for what, added in zip(works, zip(*runs, strict=True), strict=True):
            yield Line(f"  {what}", estimate(added).show(2, "%"))
