"""How fast a server's requests are reported, and what `--keep` costs the server.

The cost is found as in decode.py: two servers, one of them recorded, take turns at a request each,
and each fresh pair gives one sample. The CPU time of the recorder, and of reducing as many bytes as
it wrote, is added in full.
"""

import http.client
import json
import math
import os
import random
import resource
import socket
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from measure import CACHE, PROGRAMS, ROOT, SONDE, Command, Line, estimate, output_of, recorded
from measure import report as report_of
from reading import cost_of

REQUESTS = int(os.environ.get("REQUESTS", "100000"))
ROUNDS = 3
SECONDS_TARGET, MEGABYTES_TARGET = 2, 100
# With so much --keep for each request, all accounts fit, and nearly all requests are reduced.
ROOM_PER_REQUEST = 300

PAIRS = int(os.environ.get("PAIRS", "12"))
TURNS = int(os.environ.get("TURNS", "40"))
THREADS, TOKENS = 2, 16
PROMPT = "Once upon a time"
SETTLING_SECONDS = 0.01  # for the other server's threads to stop spinning
FLUSH_SECONDS = 1.1  # for the names of the nodes to reach the file
PATIENCE_SECONDS = 120
COST_TARGET = 0.3


def children_cpu_ns() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


def record_traffic(trace: Path, requests: int, *flags: str) -> float:
    """Returns the CPU time that it took."""
    before = children_cpu_ns()
    output_of([*recorded(trace, "--lossless", *flags), PROGRAMS / "traffic", str(requests)])
    return children_cpu_ns() - before


def time_reports(kind: str, small: Path, large: Path) -> Iterator[Line]:
    facts = report_of(small)["facts"]
    if facts["requests"] != REQUESTS or report_of(large)["facts"]["requests"] != 10 * REQUESTS:
        raise RuntimeError(f"the {kind} recording lacks requests")
    runs = [(trace, form) for trace in (small, large) for form in ("text", "json")]
    costs: dict[tuple[Path, str], list[tuple[float, float]]] = defaultdict(list)
    shuffler = random.Random(0)
    for _ in range(ROUNDS):
        for trace, form in shuffler.sample(runs, len(runs)):
            command: Command = [SONDE, "report", trace, "--view", "requests", "--format", form]
            costs[trace, form].append(cost_of(command))
    for form in "text", "json":
        took = estimate([seconds for seconds, _ in costs[small, form]])
        peak = max(megabytes for _, megabytes in costs[small, form])
        yield Line(
            f"{REQUESTS:,} requests, {kind}, {form}",
            f"{took.show(2, ' s')}, {peak:.0f} MB",
            f"{SECONDS_TARGET} s in {MEGABYTES_TARGET} MB",
            took.mean <= SECONDS_TARGET and peak <= MEGABYTES_TARGET,
        )
        pairs = zip(costs[large, form], costs[small, form], strict=True)
        growth = estimate([many[0] / few[0] for many, few in pairs])
        peak = max(megabytes for _, megabytes in costs[large, form])
        figure = f"{growth.show(1, 'x')}, {peak:.0f} MB"
        yield Line("  ten times as many take", figure, "10x", growth.low <= 10)
    if kind == "reduced":
        size = sum(path.stat().st_size for path in Path(f"{small}.kept").glob("accounts-*"))
        share = facts["reduced_requests"] / REQUESTS
        each = size / max(facts["reduced_requests"], 1)
        yield Line("  accounts", f"{each:.0f} B each, for {share:.0%} of the requests")
    else:
        yield Line("  events", f"{facts['file_bytes'] / REQUESTS:.0f} B for each request")


class Server:
    def __init__(self, prefix: Command, model: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        stand_in = [CACHE / "llama-native/bin/python", ROOT / "benchmarks/server_worker.py"]
        named = os.environ.get("LLAMA_SERVER")
        flags = f"-t {THREADS} -np 1 -c 256 --host 127.0.0.1 --port {self.port} --log-disable"
        self.process = subprocess.Popen(
            [*prefix, *([named] if named else stand_in), "-m", model, *flags.split()],
            stderr=subprocess.DEVNULL,
        )

    def answers(self) -> bool:
        body = {"prompt": PROMPT, "n_predict": TOKENS, "stream": True, "ignore_eos": True}
        body |= {"cache_prompt": False, "seed": 1}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            try:
                connection.request("POST", "/completion", json.dumps(body))
                response = connection.getresponse()
                response.read()
            except OSError:
                return False
            return response.status == http.client.OK

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start: {self.process.args!r}")
            time.sleep(0.05)

    def take_turn(self) -> int:
        time.sleep(SETTLING_SECONDS)
        began = time.perf_counter_ns()
        if not self.answers():
            raise RuntimeError("the server did not answer")
        return time.perf_counter_ns() - began

    def outer_cpu_ns(self) -> int:
        """Of the process that was started, which for a recorded server is the recorder."""
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0])

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()


def sample_pair(model: Path, trace: Path, seed: int) -> tuple[float, float, float, float]:
    """For one request: its time, what recording adds, the recorder's CPU time, and its bytes."""
    shuffler = random.Random(seed)
    servers: dict[bool, Server] = {}
    times: dict[bool, list[int]] = {False: [], True: []}
    with ExitStack() as stack:
        for traced in shuffler.sample([False, True], 2):
            server = Server(recorded(trace, "--keep", "1G") if traced else [], model)
            servers[traced] = stack.enter_context(closing(server))
            server.wait_until_ready()
        time.sleep(FLUSH_SECONDS)
        cpu_before, size_before = servers[True].outer_cpu_ns(), trace.stat().st_size
        for _ in range(TURNS):
            for traced in shuffler.sample([False, True], 2):
                times[traced].append(servers[traced].take_turn())
        recorder_ns = servers[True].outer_cpu_ns() - cpu_before
    facts = report_of(trace)["facts"]
    if facts["dropped"] or facts["generated_tokens"] != (TURNS + 1) * TOKENS:
        raise RuntimeError("the recording is incomplete")
    pairs = zip(times[False], times[True], strict=True)
    ratio = math.exp(statistics.median(math.log(b / a) for a, b in pairs))
    plain = statistics.median(times[False])
    written = trace.stat().st_size - size_before
    return plain, plain * (ratio - 1), recorder_ns / TURNS, written / TURNS


def time_server(scratch: Path, reducing_ns_per_byte: float) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    samples = [sample_pair(model, scratch / f"{seed}.sonde", seed) for seed in range(PAIRS)]
    inside = [100 * added / plain for plain, added, _, _ in samples]
    recorder = [100 * ns / plain for plain, _, ns, _ in samples]
    reducing = [100 * size * reducing_ns_per_byte / plain for plain, _, _, size in samples]
    added = estimate([sum(parts) for parts in zip(inside, recorder, reducing, strict=True)])
    token_ms = statistics.fmean(sample[0] for sample in samples) / TOKENS / 1e6
    what = "llama-server" if "LLAMA_SERVER" in os.environ else "a server on llama-native"
    yield Line(what, f"{token_ms:.2f} ms a token, {model.name}")
    yield Line(
        "  added by --keep", added.show(2, "%"), f"{COST_TARGET}%", added.mean <= COST_TARGET
    )
    yield Line("  of that, in the recorder", f"{statistics.fmean(recorder):.2f}%")
    yield Line("  and in reducing", f"{statistics.fmean(reducing):.3f}%")


def run(scratch: Path) -> Iterator[Line]:
    cpu_ns = {}
    for kind in "raw", "reduced":
        traces = [scratch / f"{kind}-{count}.sonde" for count in (REQUESTS, 10 * REQUESTS)]
        for trace, count in zip(traces, (REQUESTS, 10 * REQUESTS), strict=True):
            keep = ["--keep", str(max(count * ROOM_PER_REQUEST, 2 << 20))]
            cpu_ns[kind] = record_traffic(trace, count, *(keep if kind == "reduced" else []))
        yield from time_reports(kind, *traces)
    raw_bytes = (scratch / f"raw-{10 * REQUESTS}.sonde").stat().st_size
    yield from time_server(scratch, max(cpu_ns["reduced"] - cpu_ns["raw"], 0) / raw_bytes)
