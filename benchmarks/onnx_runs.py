"""What recording adds to a run of MiniLM on ONNX Runtime, beside what its own profiler adds.

The processes take turns at a few runs each, so that the machine's drift affects all alike.
"""

import contextlib
import os
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub

from measure import CACHE, ROOT, Command, Line, estimate, recorded

ROUNDS = 12
# Rows, tokens in each, and the runs of a turn.
INPUTS = [(1, 16, 9), (4, 64, 3)]


def turn_of(worker: "subprocess.Popen[bytes]") -> int:
    assert worker.stdin
    assert worker.stdout
    worker.stdin.write(b"\n")
    worker.stdin.flush()
    return int(worker.stdout.readline())


def times_of(commands: list[Command], scratch: Path) -> list[tuple[int, ...]]:
    """For each command, the median run of each round. The first round only warms up."""
    env, pipe = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}, subprocess.PIPE
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(
                subprocess.Popen(one, stdin=pipe, stdout=pipe, cwd=scratch, env=env)
            )
            for one in commands
        ]
        rounds = [[turn_of(worker) for worker in workers] for _ in range(1 + ROUNDS)]
    return list(zip(*rounds[1:], strict=True))


def run(scratch: Path) -> Iterator[Line]:
    model = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    for rows, tokens, runs in INPUTS:
        python: Command = [CACHE / "peers/bin/python", ROOT / "benchmarks/onnx_worker.py", model]
        worker: Command = [*python, str(rows), str(tokens), str(runs)]
        others: dict[str, Command] = {
            "Sonde": [*recorded(scratch / "nodes.sonde"), *worker],
            "Sonde with --ops off": [*recorded(scratch / "passes.sonde", "--ops", "off"), *worker],
            "enable_profiling": [*worker, "profiled"],
        }
        plain, *measured = times_of([worker, *others.values()], scratch)
        yield Line(
            f"ONNX Runtime, {rows} by {tokens} tokens",
            f"{statistics.median(plain) / 1e6:.1f} ms a run",
        )
        for what, times in zip(others, measured, strict=True):
            added = [100 * (b / a - 1) for a, b in zip(plain, times, strict=True)]
            yield Line(f"  {what}", estimate(added).show(1, "%"))
        for profile in scratch.glob("*.json"):
            sizes = [file.stat().st_size for file in (scratch / "nodes.sonde", profile)]
            yield Line(
                "  the trace; the profile", "; ".join(f"{size / 1e6:.2f} MB" for size in sizes)
            )
            profile.unlink()
