"""`sonde tune` from five poor starts, against exhaustive grids. STARTS chooses some of them."""

import http.client
import itertools
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import CACHE, ROOT, SONDE, Command, Line, output_of, recorded

LLAMA = CACHE / "llama-9222/bin"
REPEATS = 5  # of each cell of a grid, as llama-bench has them
FINALISTS, FINAL_REPEATS = 5, 15
PAIRS_WITH_BEST, PAIRS_WITH_START = 30, 8
TRIES_FROM_EACH_BEST = 4
NEAR, SHARE_OF_TIME = 1.03, 1 / 5
STORY = "Once upon a time there was a little dog who lived in the old house by the river. "

# On two cores. Each grid is the product of these and of the values around its poor setting.
THREADS = ["-t 1", "-t 1 -tb 2", "-t 2"]
FLASH = ["-fa on", "-fa off"]
MICRO_BATCHES = ["-ub 128", "-ub 512"]
DRAFT = "-md draft.gguf --spec-type draft-simple --spec-draft-p-min 0 --spec-draft-n-max"

Ask = Callable[[str, int], str]


def crowd(ask: Ask) -> None:
    """Four clients, of which one wants long answers."""

    def client(number: int) -> None:
        for turn in range(2):
            ask(f"Client {number} asks for story {turn}", 8 if number else 64)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(client, range(4)))


def one_client(ask: Ask) -> None:
    for turn in range(3):
        ask(f"Story {turn}. {STORY}", 24)


def chat(ask: Ask) -> None:
    prompt = STORY * 10
    for _ in range(4):
        prompt += ask(prompt, 8) + " and then"


@dataclass(frozen=True)
class Start:
    name: str
    options: str
    grid: list[list[str]]
    clients: Callable[[Ask], None] | None = None


STARTS = [
    Start("threads", "-t 8", [[*THREADS, "-t 4", "-t 8"], MICRO_BATCHES, FLASH]),
    Start("micro-batch", "-ub 2", [THREADS, ["-ub 2", "-ub 32", *MICRO_BATCHES], FLASH]),
    Start("slots", "-np 1", [THREADS, ["-np 1", "-np 2 -kvu", "-np 4 -kvu"], FLASH], crowd),
    Start(
        "draft",
        f"{DRAFT} 16",
        [THREADS, ["", *(f"{DRAFT} {length}" for length in (3, 8, 16))], FLASH],
        one_client,
    ),
    Start(
        "cache",
        "--no-cache-prompt",
        [THREADS, ["", "--no-cache-prompt"], MICRO_BATCHES, FLASH],
        chat,
    ),
]


def make_models(scratch: Path) -> None:
    generate: Command = [sys.executable, ROOT / "scripts/generate_model.py", "--type", "q8_0"]
    output_of([*generate, "-o", scratch / "model.gguf", "--hidden", "512", "--ffn", "1536"])
    output_of([*generate, "-o", scratch / "draft.gguf", "--layers", "2", "--seed", "1"])


class Load:
    def __init__(self, scratch: Path, start: Start) -> None:
        self.scratch, self.start = scratch, start
        self.flags = ["--traffic", f"{start.name}.sonde"] if start.clients else []
        asking = f"llama-completion -p '{STORY * 10}' -n 64 -no-cnv --ignore-eos"
        self.program = f"{LLAMA}/{'llama-server' if start.clients else asking} -m model.gguf"
        self.poor = f"{self.program} {start.options}"

    def record(self) -> None:
        if not self.start.clients:
            return
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]

        def ask(prompt: str, tokens: int) -> str:
            body = json.dumps({"prompt": prompt, "n_predict": tokens, "ignore_eos": True})
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("POST", "/completion", body)
                return str(json.load(connection.getresponse())["content"])

        words = shlex.split(f"{self.poor} --host 127.0.0.1 --port {port}")
        command: Command = [*recorded(Path(self.flags[1])), *words]
        with subprocess.Popen(command, cwd=self.scratch, stderr=subprocess.PIPE) as server:
            try:
                assert server.stderr
                next(line for line in server.stderr if b"all slots are idle" in line)
                self.start.clients(ask)
            finally:
                server.terminate()
                server.communicate()

    def sonde(self, command: str, *words: str) -> tuple[dict[str, Any], float]:
        """Also gives the seconds that it took."""
        began = time.monotonic()
        line: Command = [SONDE, command, "--format", "json", *self.flags, *words]
        done = subprocess.run(line, cwd=self.scratch, capture_output=True, check=False)
        result: dict[str, Any] = json.loads(done.stdout)
        if any(finding["code"] == "run-failed" for finding in result["findings"]):
            raise RuntimeError(done.stderr)
        return result, time.monotonic() - began

    def bench(self, runs: int, *commands: str) -> tuple[dict[str, Any], float]:
        metric = "total_ns" if self.flags else "wall"
        return self.sonde("bench", "-N", "--metric", metric, "--runs", str(runs), *commands)

    def tune(self, command: str, seconds: float) -> tuple[dict[str, Any], float]:
        return self.sonde("tune", "--time", f"{seconds:.1f}s", "--", *shlex.split(command))

    def ranked(self, runs: int, cells: list[str]) -> tuple[list[str], float]:
        """By their medians."""
        result, seconds = self.bench(runs, *cells)
        medians = [row["median"] for row in result["tables"]["metrics"][: len(cells)]]
        return [cell for _, cell in sorted(zip(medians, cells, strict=True))], seconds

    def search_grid(self) -> tuple[str, float]:
        """A few runs may crown a lucky cell, so the best ones are run again, off the clock."""
        cells = [" ".join([self.program, *cell]) for cell in itertools.product(*self.start.grid)]
        order, seconds = self.ranked(REPEATS, cells)
        return self.ranked(FINAL_REPEATS, order[:FINALISTS])[0][0], seconds

    def options_in(self, command: str) -> str:
        return " ".join(command.partition("model.gguf")[2].split())


def show(facts: dict[str, Any]) -> str:
    return f"{facts['ratio']:.3f} [{facts['low']:.3f}, {facts['high']:.3f}]"


def holds(load: Load, command: str, tuned: dict[str, Any]) -> Line:
    again = load.bench(PAIRS_WITH_START, command, tuned["command"])[0]["facts"]
    agrees = again["low"] <= tuned["high"] and tuned["low"] <= again["high"]
    return Line(
        f"  claimed {show(tuned)}",
        f"{show(again)} in bench",
        "faster, and the intervals overlap",
        again["verdict"] == "faster" and agrees,
    )


def from_poor_start(load: Load, best: str, grid_seconds: float) -> Iterator[Line]:
    result, seconds = load.tune(load.poor, grid_seconds * SHARE_OF_TIME)
    tuned = result["facts"]
    yield Line(f"{load.start.name}: the grid's best", load.options_in(best))
    yield Line(f"  tune's, after {tuned['runs']} runs", load.options_in(tuned["command"]))
    share = seconds / grid_seconds
    figure = f"{seconds:.0f} s of {grid_seconds:.0f} s, {share:.1%}"
    yield Line("  its time, of the grid's", figure, "a fifth", share <= SHARE_OF_TIME)
    near = load.bench(PAIRS_WITH_BEST, best, tuned["command"])[0]["facts"]
    yield Line("  against the grid's best", show(near), f"{NEAR}", near["ratio"] <= NEAR)
    if tuned["verdict"] == "faster":
        yield holds(load, load.poor, tuned)


def claims_from_best(load: Load, best: str, grid_seconds: float) -> list[Line]:
    tries = (load.tune(best, grid_seconds * SHARE_OF_TIME) for _ in range(TRIES_FROM_EACH_BEST))
    claims = [result["facts"] for result, _ in tries if result["facts"]["verdict"] == "faster"]
    return [holds(load, best, claim) for claim in claims]


def rounding(scratch: Path) -> Iterator[Line]:
    """What the limit on the KL divergence must let pass, on a trained model."""
    model = output_of([ROOT / "scripts/model.sh"]).strip()
    text = " ".join(Path("/usr/share/common-licenses/GPL-3").read_text().split())[400:800]
    command: Command = [LLAMA / "llama-completion", "-m", model, "-p", text, "-n", "48", "-no-cnv"]
    first, other = scratch / "first.sonde", scratch / "other.sonde"
    subprocess.run([*recorded(first, "--logits"), *command], check=True, capture_output=True)
    for change in "-t 1", "-fa off", "-ub 8":
        following = recorded(other, "--logits", "--follow", str(first))
        subprocess.run([*following, *command, *change.split()], check=True, capture_output=True)
        facts = json.loads(output_of([SONDE, "diff", first, other, "--format", "json"]))["facts"]
        kl = facts["kl_mean"]
        yield Line(f"KL divergence of {change}", f"{kl:.4f} nats", "0.02", kl <= 0.02)


def run(scratch: Path) -> Iterator[Line]:
    make_models(scratch)
    chosen = [own for own in STARTS if own.name in os.environ.get("STARTS", own.name).split()]
    if not chosen:
        sys.exit(f"STARTS takes some of these, between spaces: {[own.name for own in STARTS]}")
    claims: list[Line] = []
    for start in chosen:
        load = Load(scratch, start)
        load.record()
        best, seconds = load.search_grid()
        yield from from_poor_start(load, best, seconds)
        claims += claims_from_best(load, best, seconds)
    tries = TRIES_FROM_EACH_BEST * len(chosen)
    figure = f"{len(claims)} in {tries} tries"
    yield Line("gains claimed from a grid's best", figure, "1 in 20", 20 * len(claims) <= tries)
    yield from claims
    yield from rounding(scratch)
