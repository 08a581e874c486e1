"""The cost of a span, on and off, beside LTTng-UST and uftrace."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from measure import PROGRAMS, Command, Line, estimate, output_of, recorded, report

ROUNDS = 10
SPANS = 10_000_000
# The peers write hundreds of megabytes for ten million.
PEER_SPANS = 2_000_000
DISABLED_SPANS = 200_000_000
ENABLED_TARGET = 1.10
DISABLED_TARGET_NS = 0.5
BYTES_TARGET = 1

Timing = dict[str, float]


def run_loop(prefix: Command, tracer: str, count: int, folder: Path, threads: int = 1) -> Timing:
    timing: Timing = json.loads(
        output_of([*prefix, PROGRAMS / f"spans-{tracer}", str(count), str(threads)], cwd=folder)
    )
    return timing


def lttng(*arguments: str) -> bool:
    command = ["lttng", "--no-sessiond", *arguments]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


@contextlib.contextmanager
def lttng_daemon(folder: Path) -> Iterator[None]:
    """Starts one, unless one is running."""
    os.environ["LTTNG_HOME"] = str(folder)
    if lttng("list"):
        yield
        return
    with subprocess.Popen(["lttng-sessiond", "--no-kernel", "--quiet"]) as daemon:
        try:
            while daemon.poll() is None and not lttng("list"):
                time.sleep(0.1)
            yield
        finally:
            daemon.terminate()


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def with_sonde(folder: Path, threads: int = 1) -> Timing:
    trace = folder / "trace.sonde"
    timing = run_loop(recorded(trace, "--lossless"), "sonde", SPANS, folder, threads)
    kept = report(trace)["tables"]["spans"][0]["count"]
    return timing | {"bytes": trace.stat().st_size / kept, "lost": threads * SPANS - kept}


def with_lttng(folder: Path) -> Timing:
    name = f"sonde-bench-{os.getpid()}"
    channel = ["--userspace", "--session", name]
    try:
        if not (
            lttng("create", name, "--output", str(folder))
            and lttng("enable-channel", *channel, "--subbuf-size=4M", "--num-subbuf=8", "spans")
            and lttng("enable-event", *channel, "--channel=spans", "bench:*")
            and lttng("start", name)
        ):
            raise RuntimeError("LTTng could not start a session")
        timing = run_loop([], "lttng", PEER_SPANS, folder)
    finally:
        lttng("destroy", name)
    return timing | {"bytes": size_of(folder) / PEER_SPANS}


def with_uftrace(folder: Path) -> Timing:
    prefix = ["uftrace", "record", "--no-libcall", "--no-event", "--data", "data"]
    timing = run_loop(prefix, "uftrace", PEER_SPANS, folder)
    return timing | {"bytes": size_of(folder / "data") / PEER_SPANS}


def run(scratch: Path) -> Iterator[Line]:
    contenders: dict[str, Callable[[Path], Timing]] = {
        "Sonde": with_sonde,
        "Sonde, 2 threads": lambda folder: with_sonde(folder, 2),
        "bare": lambda folder: run_loop([], "bare", SPANS, folder),
        "LTTng-UST": with_lttng,
        "uftrace": with_uftrace,
        "Sonde off": lambda folder: run_loop([], "sonde", DISABLED_SPANS, folder),
        "LTTng-UST off": lambda folder: run_loop([], "lttng", DISABLED_SPANS, folder),
    }
    timings: dict[str, list[Timing]] = defaultdict(list)
    shuffler = random.Random(0)
    with lttng_daemon(scratch):
        for _ in range(ROUNDS):
            for name in shuffler.sample(list(contenders), len(contenders)):
                folder = scratch / "run"
                folder.mkdir()
                timings[name].append(contenders[name](folder))
                shutil.rmtree(folder)

    yield Line(
        "two clock reads", estimate([t["floor_ns"] for t in timings["Sonde"]]).show(1, " ns")
    )
    stored = estimate([t["span_ns"] / t["floor_ns"] for t in timings["bare"]])
    yield Line("two clock reads, each stored", stored.show(2, "x"))
    for name in ("Sonde", "LTTng-UST", "uftrace"):
        ratio = estimate([t["span_ns"] / t["floor_ns"] for t in timings[name]])
        ns = estimate([t["span_ns"] for t in timings[name]]).mean
        size = estimate([t["bytes"] for t in timings[name]]).mean
        figure = f"{ratio.show(2, 'x')}, {ns:.0f} ns, {size:.2f} B"
        if name == "Sonde":
            yield Line(f"span, {name}", figure, f"{ENABLED_TARGET}x", ratio.mean <= ENABLED_TARGET)
        else:
            yield Line(f"span, {name}", figure)
    one, two = (
        estimate([t["cpu_ns"] / t["floor_ns"] for t in timings[name]])
        for name in ("Sonde", "Sonde, 2 threads")
    )
    figure = f"{two.show(2, 'x')}, and {one.mean:.2f}x on one"
    yield Line("span on 2 threads, in CPU time", figure, "no worse", two.low <= one.high)
    size = estimate([t["bytes"] for t in timings["Sonde"]]).mean
    yield Line(
        "trace for an empty span", f"{size:.2f} B", f"{BYTES_TARGET} B", size <= BYTES_TARGET
    )
    lost = sum(t["lost"] for t in timings["Sonde"] + timings["Sonde, 2 threads"])
    yield Line(f"spans lost in {ROUNDS} runs of {SPANS:,}", f"{lost:.0f}", "0", lost == 0)
    ours, theirs = (
        estimate([t["span_ns"] for t in timings[name]]) for name in ("Sonde off", "LTTng-UST off")
    )
    met = ours.mean <= DISABLED_TARGET_NS
    yield Line("disabled span, Sonde", ours.show(2, " ns"), f"{DISABLED_TARGET_NS:g} ns", met)
    yield Line("disabled span, LTTng-UST", theirs.show(2, " ns"))
