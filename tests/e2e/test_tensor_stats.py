"""Tensor statistics agree with numpy in float64, on this CPU and on emulated ones."""

import ctypes
import functools
import math
import platform
import shutil

import numpy as np
import pytest

from harness import BUILD, FIXTURES, ROOT, need, run

TOLERANCE = 1e-5
TYPES = {"f32": 0, "f16": 1, "bf16": 2}
FIGURES = ("min", "max", "mean", "std", "l2")
COUNTS = ("nan_count", "inf_count", "neg_inf_count", "zero_count")
FLOAT_MAX = float(np.finfo(np.float32).max)
LIBRARY = BUILD / "lib/libsonde.so"


class Stats(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_uint64),
        *((name, ctypes.c_double) for name in FIGURES),
        *((name, ctypes.c_uint64) for name in COUNTS),
        ("reserved", ctypes.c_uint64 * 6),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_uint32),
        ("rank", ctypes.c_uint32),
        ("shape", ctypes.c_int64 * 6),
        ("strides", ctypes.c_int64 * 6),
        ("stats", ctypes.POINTER(Stats)),
        ("reserved", ctypes.c_void_p * 3),
    )


@functools.cache
def function(name):
    found = ctypes.CDLL(str(LIBRARY))[f"sonde_tensor_stats_{name}"]
    found.restype = Stats
    return found


def stats_of_values(kind, array):
    return function(kind)(ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.size))


def stats_of(*fields, **named):
    return function("of")(ctypes.byref(Tensor(*fields, **named)))


def stats_of_view(kind, view):
    return stats_of(view.ctypes.data, TYPES[kind], view.ndim, view.shape, view.strides)


def stored(kind, values):
    """numpy has no bf16, so those are kept as their bits."""
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(np.float16 if kind == "f16" else np.float32)
    return (array.view(np.uint32) >> 16).astype(np.uint16) if kind == "bf16" else array


def expected_of(array):
    if array.dtype == np.uint16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore"):
        values = array.astype(np.float64).ravel()
    finite = values[np.isfinite(values)]
    figures = [math.nan] * 5
    if finite.size:
        figures = [finite.min(), finite.max(), finite.mean(), finite.std(), np.linalg.norm(finite)]
    tests = np.isnan(values), np.isinf(values), np.isneginf(values), values == 0
    counts = [np.count_nonzero(test) for test in tests]
    return {"count": values.size} | dict(zip(FIGURES + COUNTS, figures + counts, strict=True))


def assert_matches(stats, array):
    for name, expected in expected_of(array).items():
        tolerance = TOLERANCE if name in ("mean", "std", "l2") else 0
        near = pytest.approx(expected, rel=tolerance, abs=0, nan_ok=True)
        assert getattr(stats, name) == near, name


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def with_specials(values):
    shuffler = np.random.default_rng(1)
    specials = shuffler.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], values.shape)
    return np.where(shuffler.random(values.shape) < 0.1, specials, values)


DISTRIBUTIONS = {
    "noise": lambda x: x,
    "centred": lambda x: x - x.mean(),
    "mean 250": lambda x: x + 250,
    "mean 1e6": lambda x: x + 1e6,
    "mean 1e6 with specials": lambda x: with_specials(x + 1e6),
    "drifting": lambda x: x + np.arange(x.size),
    "huge": lambda x: np.tanh(x) * FLOAT_MAX,
    "near both limits": lambda x: np.sign(x) * FLOAT_MAX * (1 - np.abs(x) * 1e-6),
    "near the lower limit": lambda x: -FLOAT_MAX * (1 - np.abs(x) * 1e-6),
    "tiny": lambda x: x * 1e-30,
    "denormal": lambda x: x * 1e-42,
    "denormal as f16": lambda x: x * 1e-6,
    "any magnitude": lambda x: x * 10 ** (x[::-1] * 8),
    "outlier first": lambda x: np.append(1e30, x[1:]),
    "one differs": lambda x: np.append(np.full(x.size - 1, 1e6), 1e6 + 0.0625),
    "constant": lambda x: np.full(x.size, 0.1),
    "rectified": lambda x: np.maximum(x, 0),
    "specials": with_specials,
    "masked": lambda x: np.where(np.arange(x.size) > x.size // 2, x, -np.inf),
    "all NaN": lambda x: x * np.nan,
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_statistics_match_numpy(kind, distribution):
    for count in (1, 7, 100, 4097, 1_000_003):
        array = stored(kind, DISTRIBUTIONS[distribution](noise(count)))
        assert_matches(stats_of_values(kind, array), array)


@pytest.mark.parametrize(("kind", "dtype"), [("f16", np.float16), ("bf16", np.uint16)])
def test_every_16_bit_pattern_has_numpys_value(kind, dtype):
    patterns = np.arange(1 << 16).astype(np.uint16).view(dtype)
    values = patterns if kind == "f16" else (patterns.astype(np.uint32) << 16).view(np.float32)
    found = [stats_of_values(kind, pattern).max for pattern in patterns.reshape(-1, 1)]
    np.testing.assert_array_equal(found, np.where(np.isfinite(values), values, np.nan))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "reversed": lambda a: a[::-1, :, ::-1],
    "long rows": lambda a: a[:, ::2, :600],
    "short rows": lambda a: a[:, :, 3:10],
    "scattered": lambda a: a[::2, ::-3, ::5],
    "column": lambda a: a[:, :, 7],
    "broadcast": lambda a: np.broadcast_to(a[:, :1, :], (3, 6, 9, 700)),
    "broadcast innermost": lambda a: np.broadcast_to(a[:, :, :1], a.shape),
    "overlapping": lambda a: np.lib.stride_tricks.sliding_window_view(a[0, 0], 30),
    "six axes": lambda a: a.reshape(2, 3, 4, 5, 7, 100)[:, ::2, 1:, ::-2, :3, ::7],
    "unaligned": unaligned,
    "unaligned and scattered": lambda a: unaligned(a)[:, ::-2, ::3],
    "one value": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
}


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("name", VIEWS)
def test_any_layout_matches_numpy(kind, name):
    view = VIEWS[name](stored(kind, with_specials(noise(6, 20, 700))))
    assert_matches(stats_of_view(kind, view), view)


def test_random_strides_match_numpy():
    array = stored("f32", noise(20_000))
    shuffler = np.random.default_rng(2)
    for _ in range(1000):
        rank = shuffler.integers(1, 7)
        shape, strides = shuffler.integers(1, 5, rank), shuffler.integers(-8, 9, rank) * 4
        view = np.lib.stride_tricks.as_strided(array[10_000:], shape, strides)
        if any(view.strides):
            assert_matches(stats_of_view("f32", view), view)


def test_strides_of_zero_mean_contiguous():
    array = stored("f32", noise(3, 5, 7))
    assert_matches(stats_of(array.ctypes.data, 0, 3, array.shape), array)


def test_a_vast_constant_has_no_spread():
    array = stored("f32", [0.1] * 3)
    stats = stats_of(array.ctypes.data, 0, 2, (3**30, 3), (0, 4))
    assert (stats.count, stats.mean, stats.std) == (3**31, float(array[0]), 0)


@pytest.mark.parametrize(
    "change",
    [
        {"data": None},
        {"type": 3},
        {"rank": 7},
        {"shape": (2, -2)},
        {"shape": (-2, -2)},
        {"shape": (1 << 32, 1 << 32)},
        {"shape": (1 << 31, 1 << 31)},
        {"shape": (3, 2), "strides": (1 << 62, 4)},
        {"strides": (1 << 62, -1 << 62)},
        {"strides": (-1 << 63, 4)},
    ],
    ids=str,
)
def test_a_malformed_tensor_has_no_values(change):
    array = stored("f32", noise(2, 2))
    fields = {"data": array.ctypes.data, "rank": 2, "shape": array.shape} | change
    assert_matches(stats_of(**fields), array[:0])


def test_nothing_has_no_values():
    empty = stored("f32", [])
    assert_matches(stats_of_values("f32", empty), empty)
    assert_matches(function("f32")(None, ctypes.c_size_t(5)), empty)
    assert_matches(function("of")(None), empty)


def test_given_statistics_are_returned():
    given = Stats(5, -1, 2, 0.5, 1, 3, 1, 2, 1, 0)
    assert bytes(stats_of(stats=ctypes.pointer(given))) == bytes(given)


def test_the_library_needs_no_libm():
    assert "libm." not in run("ldd", LIBRARY).stdout


def tool(name):
    return need(shutil.which(name) or name)


@pytest.mark.heavy
@pytest.mark.more_cases
def test_neon_agrees_with_scalar():
    """At -O2. The unit tests that test_arm64.py runs compare them at -O1."""
    sources = [
        *(ROOT / "src/core/tensor").glob("*.c"),
        ROOT / "tests/unit/tensor_checks.c",
        ROOT / "tests/fixtures/tensor_paths.c",
    ]
    flags = ["-O2", "-static", "-D_GNU_SOURCE", "-Wall", "-Wconversion", "-Werror"]
    folders = ["-I", ROOT / "src", "-I", ROOT / "include"]
    run(tool("aarch64-linux-gnu-gcc"), *flags, *folders, *sources, "-lm", "-o", "paths")
    assert run(tool("qemu-aarch64"), "./paths").stdout == "neon\nchosen: neon\n"


@pytest.mark.heavy
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the fixture is not built for x86")
@pytest.mark.parametrize("cpu", ["Nehalem", "IvyBridge", "Haswell,-f16c"])
def test_an_older_cpu_gets_the_scalar_path(cpu):
    done = run(tool("qemu-x86_64"), "-cpu", cpu, FIXTURES / "tensor-paths")
    assert done.stdout == "chosen: scalar\n"
