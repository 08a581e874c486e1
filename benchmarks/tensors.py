"""The speed of tensor statistics, beside numpy and beside a bare read of the same memory."""

import ctypes
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from measure import BUILD, PROGRAMS, Line, estimate

ROUNDS = 16
CACHED_VALUES = 1 << 20
UNCACHED_VALUES = 64 << 20
LOGITS = 150_000
NUMPY_TARGET = 10
READ_TARGET_PERCENT = 90
# In bytes. Which reads fastest depends on the CPU, so the best of them is the baseline.
PREFETCH_DISTANCES = (0, 512, 2048)

Values = NDArray[np.float32]
Contenders = dict[str, Callable[[], object]]
Seconds = dict[str, list[float]]


class Stats(ctypes.Structure):
    _fields_ = (("count", ctypes.c_uint64), ("rest", ctypes.c_uint64 * 15))


def stats_call(kind: str, values: NDArray[np.generic]) -> Callable[[], object]:
    function = ctypes.CDLL(str(BUILD / "lib/libsonde.so"))[f"sonde_tensor_stats_{kind}"]
    function.restype = Stats
    call = partial(function, values.ctypes.data_as(ctypes.c_void_p), ctypes.c_size_t(values.size))
    if call().count != values.size:
        raise RuntimeError(f"sonde_tensor_stats_{kind} did not count every value")
    return call


def loop_call(name: str, values: Values, *sizes: int) -> Callable[[], object]:
    function = ctypes.CDLL(str(PROGRAMS / "libtensor-loops.so"))[name]
    return partial(function, values.ctypes.data_as(ctypes.c_void_p), *map(ctypes.c_size_t, sizes))


def with_numpy(values: Values) -> object:
    counts = np.count_nonzero(np.isnan(values)), np.count_nonzero(np.isinf(values))
    return values.min(), values.max(), values.mean(), values.std(), counts


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def take_turns(contenders: Contenders, calls: int) -> Seconds:
    """Each round gives the median of some calls, with the contenders in random order."""
    seconds: Seconds = defaultdict(list)
    shuffler = random.Random(0)
    for _ in range(ROUNDS):
        for name in shuffler.sample(list(contenders), len(contenders)):
            times = [seconds_of(contenders[name]) for _ in range(calls)]
            seconds[name].append(statistics.median(times))
    return seconds


def ratios(above: list[float], below: list[float], scale: float = 1) -> list[float]:
    return [scale * a / b for a, b in zip(above, below, strict=True)]


def against_numpy(values: Values) -> Iterator[Line]:
    masked = np.where(values > 0, values, np.float32("-inf"))
    ours = {
        "f32": stats_call("f32", values),
        "f32, half -Inf": stats_call("f32", masked),
        "f32, mean 1e6": stats_call("f32", values + np.float32(1e6)),
        "f16": stats_call("f16", values.astype(np.float16)),
        "bf16": stats_call("bf16", (values.view(np.uint32) >> 16).astype(np.uint16)),
    }
    seconds = take_turns(ours | {"numpy": partial(with_numpy, values)}, calls=15)
    ratio = estimate(ratios(seconds["numpy"], seconds["f32"]))
    met = ratio.mean >= NUMPY_TARGET
    yield Line("statistics of 1M f32, to numpy", ratio.show(1, "x"), f"{NUMPY_TARGET}x", met)
    for name in ours:
        yield Line(f"  {name}", estimate([1e6 * s for s in seconds[name]]).show(0, " us"))


def against_reading(values: Values, call: Callable[[], object], calls: int) -> Seconds:
    reads = {
        f"read {distance}": loop_call("bare_read", values, values.nbytes, distance)
        for distance in PREFETCH_DISTANCES
    }
    seconds = take_turns(reads | {"ours": call}, calls)
    return {"ours": seconds["ours"], "read": min((seconds[name] for name in reads), key=sum)}


def run(_scratch: Path) -> Iterator[Line]:
    values = np.random.default_rng(0).standard_normal(UNCACHED_VALUES, dtype=np.float32)
    yield from against_numpy(values[:CACHED_VALUES].copy())

    seconds = against_reading(values, stats_call("f32", values), calls=3)
    share = estimate(ratios(seconds["read"], seconds["ours"], scale=100))
    speed = values.nbytes / statistics.fmean(seconds["ours"])
    figure = f"{share.show(0, '%')}, {speed / 1e9:.1f} GB/s"
    met = share.mean >= READ_TARGET_PERCENT
    yield Line("statistics of 64M f32, to a read", figure, f"{READ_TARGET_PERCENT}%", met)

    logits = values[:LOGITS]
    seconds = against_reading(logits, loop_call("top_logits", logits, LOGITS), calls=101)
    for what, name in ((f"top 10 of {LOGITS:,} logits", "ours"), ("  a bare read of them", "read")):
        yield Line(what, estimate([1e6 * s for s in seconds[name]]).show(1, " us"))
