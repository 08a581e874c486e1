"""sonde.stats() agrees with numpy for every type and layout."""

import dataclasses
import math
import tracemalloc

import numpy as np
import pytest

import sonde

NOISE = np.random.default_rng(1).normal(3, 2, (4, 6, 8))
NOISE.flat[[5, 17, 40, 41]] = np.nan, np.inf, -np.inf, 0
SINGLE = NOISE.astype(np.float32)
ARRAYS = {
    "float32": SINGLE,
    "float16": NOISE.astype(np.float16),
    "float64": NOISE,
    "past float32": NOISE * 1e100,
    "below float32": NOISE * 1e-100,
    "transposed": SINGLE.T,
    "reversed and sliced": SINGLE[::-1, 1::2, ::-3],
    "partly broadcast": np.broadcast_to(SINGLE[0], (3, 6, 8)),
    "fully broadcast": np.broadcast_to(SINGLE[1, 1, 1], (300, 700)),
    "rank 0": SINGLE[1, 1, 1],
    "rank 7": SINGLE.reshape(2, 2, 2, 3, 2, 2, 2).T,
    "byte-swapped": SINGLE.astype(SINGLE.dtype.newbyteorder()),
    "unaligned": np.frombuffer(b"x" + SINGLE.tobytes(), np.float32, offset=1),
    "int64": np.arange(-3, 9) * 2**40 + 1,
    "bool": NOISE > 3,
    "list": [1.5, 2, 0],
    "several chunks": np.concatenate([np.full(1 << 22, np.nan), np.arange(5e6)]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ARRAYS)
def test_statistics_agree_with_numpy(name):
    values = np.array(ARRAYS[name], np.float64).ravel()
    finite = values[np.isfinite(values)]
    expected = (
        values.size,
        *(figure(finite) for figure in (np.min, np.max, np.mean, np.std, np.linalg.norm)),
        *(kind(values).sum() for kind in (np.isnan, np.isinf, np.isneginf, np.logical_not)),
    )
    found = dataclasses.astuple(sonde.stats(ARRAYS[name]))
    assert found == pytest.approx(expected, rel=1e-9, abs=0)


def test_values_whose_squares_overflow_stay_finite():
    found = sonde.stats(np.array([3e300, -3e300, 3e300, -3e300]))
    assert (found.mean, found.std, found.l2, found.inf_count) == (0, 3e300, 6e300, 0)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("values", [[], [np.nan, np.inf]])
def test_without_finite_values_the_figures_are_nan(kind, values):
    found = sonde.stats(np.array(values, kind))
    assert found.count == len(values)
    assert all(map(math.isnan, (found.min, found.max, found.mean, found.std, found.l2)))


def test_a_strided_array_is_not_copied():
    view = np.ones((2000, 2000), np.float32).T[::2]
    tracemalloc.start()
    assert sonde.stats(view).mean == 1
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < view.nbytes / 100
