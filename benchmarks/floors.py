"""What decoding loses to the least that a recording must do, without Sonde. See floors.c.

One process does each kind of work for a token in turn, so no difference between processes gets into
the figures. Each is also measured by perf, as Sonde's own code is in decode.py.
"""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from decode import share_of_samples
from measure import CACHE, PROGRAMS, ROOT, Command, Line, estimate, output_of

RUNS = 8
ROUNDS = 200
PERF_TOKENS = 600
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


def worker(model: Path, threads: int, rounds: int, *works: int) -> Command:
    library = PROGRAMS / "libfloors.so"
    python: Command = ["env", f"LD_PRELOAD={library}", CACHE / "llama-native/bin/python"]
    numbers = map(str, [threads, rounds, *works])
    return [*python, ROOT / "benchmarks/floors_worker.py", library, model, *numbers]


def leaders_share(model: Path, threads: int, work: int, data: Path) -> str:
    record: Command = ["perf", "record", "-q", "-N", "--no-inherit", "-F", "10000", "-o", data]
    output_of([*record, *worker(model, threads, PERF_TOKENS, work)])
    return share_of_samples(data, "/libfloors")


def added_in_one_run(model: Path, threads: int, works: list[int]) -> list[float]:
    """For each kind of work, the median of what it added to a token, in percent."""
    plain, *others = json.loads(output_of(worker(model, threads, ROUNDS, 0, *works)))
    return [
        100 * statistics.median(b / a - 1 for a, b in zip(plain, times, strict=True))
        for times in others
    ]


def run(scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    for label, (threads, works) in FLOORS.items():
        runs = [added_in_one_run(model, threads, list(works.values())) for _ in range(RUNS)]
        yield Line(f"floors of decode, {label}", "added; leading thread in that work")
        for what, added in zip(works, zip(*runs, strict=True), strict=True):
            share = leaders_share(model, threads, works[what], scratch / "floors.perf")
            yield Line(f"  {what}", f"{estimate(added).show(2, '%')}; {share}")
