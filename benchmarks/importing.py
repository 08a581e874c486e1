"""How fast a gigabyte of Chrome's JSON is imported, and in how much memory."""

import random
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from measure import SONDE, Line, estimate, report
from reading import cost_of

ROUNDS = 3
SIZE = 1_000_000_000
TARGET_SECONDS = 5
TARGET_MEGABYTES = 256
THREADS = 8

# Each gives pieces of a file without end, and how many slices a piece holds.
Pieces = Iterator[tuple[str, int]]


def slices() -> Pieces:
    """Short events with one argument. Threads take turns, and a parent follows its children."""
    draw = random.Random(0).randrange
    for step in count():
        start = 1_000_000 + step // THREADS * 100
        times = [(start + 1 + 30 * i, 1 + draw(28)) for i in range(3)] + [(start, 95)]
        yield (
            "".join(
                f'{{"name":"work {draw(200)}","cat":"app","ph":"X","ts":{ts}.{draw(1000):03},'
                f'"dur":{dur}.{draw(1000):03},"pid":1,"tid":{step % THREADS},'
                f'"args":{{"n":{draw(1000)}}}}},\n'
                for ts, dur in times
            ),
            len(times),
        )


def pairs() -> Pieces:
    """Begins and ends, the shortest events that there are, so that a gigabyte holds the most."""
    draw = random.Random(0).randrange
    for step in count():
        start = 1_000_000 + step // THREADS * 100
        outer, inner = draw(200), draw(200)
        edges = [("B", outer, 0), ("B", inner, 10), ("E", inner, 50), ("E", outer, 90)]
        yield (
            "".join(
                f'{{"name":"work {name}","ph":"{phase}","ts":{start + ts}.{draw(1000):03},'
                f'"pid":1,"tid":{step % THREADS}}},\n'
                for phase, name, ts in edges
            ),
            2,
        )


def pytorch() -> Pieces:
    """As PyTorch's profiler writes an operation on a GPU: its launch, its kernel and their flow."""
    draw = random.Random(0).randrange

    def event(head: str, is_on_gpu: bool, ts: int, rest: str) -> str:
        where = '"pid": 0, "tid": 7' if is_on_gpu else '"pid": 4242, "tid": 4242'
        return f'  {{\n    {head}, {where},\n    "ts": {ts}.{draw(1000):03}, {rest}\n  }},\n'

    def work(category: str, name: str, ts: int, dur: int, args: str) -> str:
        head = f'"ph": "X", "cat": "{category}", "name": "{name}"'
        rest = f'"dur": {dur}.{draw(1000):03},\n    "args": {{\n      {args}\n    }}'
        return event(head, category == "kernel", ts, rest)

    for step in count(1):
        start, op = 4_203_669_603_248 + 50 * step, draw(60)
        ids = f'"External id": {step}, "correlation": {step}'
        inputs = (
            f'"External id": {step},"Record function id": 0, "Input type": ["float", "float"], '
            f'"Input Dims": [[5, 128], [128, 64]], "Ev Idx": {step}'
        )
        kernel = (
            f'{ids}, "queued": 0, "device": 0, "context": 1, "stream": 7, "shared memory": 0,\n'
            '      "registers per thread": 32, "blocks per SM": 0.592593, "grid": [64, 1, 1],\n'
            '      "block": [128, 1, 1], "est. achieved occupancy %": 4'
        )
        name = f"void at::native::elementwise_kernel<128, {op}, at::native::Functor<float> >(int)"
        events = [
            work("cpu_op", f"aten::op{op}" if op else "detach", start, 40, inputs),
            work("cpu_op", "aten::empty", start + 2, 5, inputs),
            work("cuda_runtime", "cudaLaunchKernel", start + 10, 8, f'{ids}, "cbid": 211'),
            event(f'"ph": "s", "id": {step}', False, start + 10, '"cat": "ac2g", "name": "ac2g"'),
            work("kernel", name, start + 30, 12, kernel),
            event(f'"ph": "f", "id": {step}', True, start + 30, '"cat": "ac2g", "name": "ac2g"'),
        ]
        yield "".join(events), 4


SHAPES: dict[str, Callable[[], Pieces]] = {"slices": slices, "pairs": pairs, "PyTorch": pytorch}


def write(path: Path, pieces: Pieces, size: int) -> int:
    """Returns how many slices it holds."""
    total = 0
    with path.open("w") as file:
        size -= file.write('{"traceEvents": [\n')
        while size > 0:
            text, held = next(pieces)
            size -= file.write(text)
            total += held
        file.write("{}]}\n")
    return total


def run(scratch: Path) -> Iterator[Line]:
    path = scratch / "trace.json"
    for name, shape in SHAPES.items():
        written = write(path, shape(), SIZE)
        tables = report(path)["tables"]
        found = sum(row["count"] for table in ("spans", "ops", "kernels") for row in tables[table])
        if found != written:
            raise RuntimeError(f"the import of {name} has {found} of {written} slices")
        costs = [cost_of([SONDE, "report", path]) for _ in range(ROUNDS)]
        took = estimate([seconds for seconds, _ in costs])
        peak = max(megabytes for _, megabytes in costs)
        yield Line(
            f"importing 1 GB, {name}",
            f"{took.show(1, ' s')}, {peak:.0f} MB",
            f"{TARGET_SECONDS} s in {TARGET_MEGABYTES} MB",
            took.mean <= TARGET_SECONDS and peak <= TARGET_MEGABYTES,
        )
