"""What recording PyTorch's ops adds to decode time, beside torch.profiler with shapes.

As in decode.py, three processes take turns. What the profiler does when it stops is not counted.
"""

import math
import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from decode import PAIRS, Turns
from measure import CACHE, ROOT, Command, Line, estimate, output_of, recorded, report

PYTHON = CACHE / "torch/bin/python"
TURNS = 16
BURST = 6
TARGET_PERCENT = 2
TARGET_OF_PROFILER = 0.2
TARGET_OF_SIZE = 0.05
LONG_RUN = 10_000
FLAT_MB = 2

# A small model, since a leak is no smaller in it. Prints resident bytes, early and late.
GENERATE_FOR_LONG = f"""
import pathlib, torch, transformers
config = transformers.LlamaConfig(
    vocab_size=300, hidden_size=64, intermediate_size=128, num_hidden_layers=2,
    num_attention_heads=4
)
model = transformers.LlamaForCausalLM(config).eval()
for turn in range({LONG_RUN} // 100 + 20):
    model.generate(torch.tensor([[5, 6, 7]]), min_new_tokens=100, max_new_tokens=100)
    if turn in (19, {LONG_RUN} // 100 + 19):
        print(int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * 4096)
"""


def costs_of(commands: dict[str, Command], seed: int) -> dict[str, float]:
    """Each as a percentage of the plain process's time, which is itself in nanoseconds."""
    shuffler = random.Random(seed)
    workers: dict[str, Turns] = {}
    times: dict[str, list[float]] = {way: [] for way in commands}
    try:
        for way in shuffler.sample(list(commands), len(commands)):
            workers[way] = Turns(commands[way])
            workers[way].take_turn()
        for _ in range(TURNS):
            for way in shuffler.sample(list(commands), len(commands)):
                times[way].append(workers[way].take_turn())
        # By itself, since between turns the recorder mostly watches a stopped program.
        before = workers["sonde"].outer_cpu_ns()
        for _ in range(TURNS // 2):
            workers["sonde"].take_turn()
        recorder_ns = (workers["sonde"].outer_cpu_ns() - before) / (TURNS // 2 * BURST)
    finally:
        for worker in workers.values():
            worker.close()
    plain = times.pop("plain")
    costs = {"plain": statistics.median(plain)}
    for way, own in times.items():
        logs = (math.log(b / a) for a, b in zip(plain, own, strict=True))
        costs[way] = 100 * math.expm1(statistics.median(logs))
    costs["recorder"] = 100 * recorder_ns / costs["plain"]
    costs["sonde"] += costs["recorder"]
    return costs


def run(scratch: Path) -> Iterator[Line]:
    trace, profile = scratch / "torch.sonde", scratch / "profile.json"
    worker: Command = [PYTHON, ROOT / "benchmarks/torch_worker.py", str(BURST)]
    commands = {"plain": worker, "sonde": [*recorded(trace), *worker], "peer": [*worker, profile]}
    rounds = [costs_of(commands, seed) for seed in range(max(PAIRS // 4, 2))]
    facts = report(trace)["facts"]
    if facts["dropped"] or not facts["decode_op_coverage"]:
        raise RuntimeError("the recording is incomplete")
    token_ns, ours, theirs, recorder = (
        estimate([costs[way] for costs in rounds]) for way in ("plain", "sonde", "peer", "recorder")
    )
    yield Line("PyTorch's decode", f"{token_ns.mean / 1e6:.1f} ms a token")
    met = ours.mean <= TARGET_PERCENT
    yield Line("  added by recording", ours.show(2, "%"), f"{TARGET_PERCENT}%", met)
    yield Line("  of that, in the recorder", f"{recorder.mean:.2f}%")
    yield Line("  added by torch.profiler", theirs.show(2, "%"))
    share = ours.mean / theirs.mean
    yield Line(
        "  ours to that", f"{share:.2f}", f"{TARGET_OF_PROFILER}", share <= TARGET_OF_PROFILER
    )
    sizes = (facts["file_bytes"] / facts["generated_tokens"], profile.stat().st_size / BURST)
    figure = f"{sizes[0] / 1e3:.1f} kB; the profiler's {sizes[1] / 1e3:.0f} kB"
    yield Line("  trace for a token", figure, "a twentieth", sizes[0] <= TARGET_OF_SIZE * sizes[1])

    early, late = output_of([*recorded(trace), PYTHON, "-c", GENERATE_FOR_LONG]).split()
    grown = (int(late) - int(early)) / 1e6
    yield Line(
        f"growth over {LONG_RUN:,} tokens", f"{grown:.1f} MB", f"{FLAT_MB} MB", grown <= FLAT_MB
    )
