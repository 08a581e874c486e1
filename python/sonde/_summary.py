"""Statistics in float64 by numpy or torch themselves, for tensors that the C library cannot read.

A tensor on a device stays there, and is waited for once for each chunk.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

from sonde import _abi

# Each temporary then takes 32 MB, whatever the tensor's size.
_CHUNK_VALUES = 1 << 22


class _Chunk(NamedTuple):
    finite_count: float
    nan_count: float
    neg_inf_count: float
    zero_count: float
    min: float
    max: float
    mean: float
    std: float


def _chunk_of(given: Any, module: ModuleType) -> _Chunk:
    values = module.asarray(given, dtype=module.float64)
    is_finite = module.isfinite(values)
    finite_count = is_finite.sum(dtype=module.float64)
    divisor = module.clip(finite_count, 1, None)
    finite = module.where(is_finite, values, 0.0)
    # The squares of large values would overflow.
    scale = module.clip(abs(finite).max(), 1e-300, None)
    scaled = finite / scale
    mean = scaled.sum() / divisor
    variance = (module.where(is_finite, scaled - mean, 0.0) ** 2).sum() / divisor
    kinds = (module.isnan(values), values == -math.inf, values == 0)
    figures = [
        finite_count,
        *(is_kind.sum(dtype=module.float64) for is_kind in kinds),
        module.where(is_finite, values, math.inf).min(),
        module.where(is_finite, values, -math.inf).max(),
        mean * scale,
        variance**0.5 * scale,
    ]
    return _Chunk(*module.stack(figures).tolist())


def summarize(tensor: Any, module: ModuleType) -> _abi.TensorStats:
    """`module` is numpy or torch, whichever the tensor belongs to."""
    values = tensor.reshape(-1)
    starts = range(0, len(values), _CHUNK_VALUES)
    chunks = [_chunk_of(values[start : start + _CHUNK_VALUES], module) for start in starts]
    finite_count = int(sum(chunk.finite_count for chunk in chunks))

    stats = _abi.TensorStats(len(values), *[math.nan] * 5)
    stats.nan_count = int(sum(chunk.nan_count for chunk in chunks))
    stats.inf_count = len(values) - finite_count - stats.nan_count
    stats.neg_inf_count = int(sum(chunk.neg_inf_count for chunk in chunks))
    stats.zero_count = int(sum(chunk.zero_count for chunk in chunks))
    if finite_count == 0:
        return stats

    shares = [(chunk.finite_count / finite_count, chunk) for chunk in chunks]
    stats.min = min(chunk.min for chunk in chunks) + 0.0  # -0 is given as 0
    stats.max = max(chunk.max for chunk in chunks) + 0.0
    stats.mean = sum(share * chunk.mean for share, chunk in shares)
    stats.std = math.hypot(
        *(share**0.5 * math.hypot(chunk.std, chunk.mean - stats.mean) for share, chunk in shares)
    )
    stats.l2 = finite_count**0.5 * math.hypot(stats.mean, stats.std)
    return stats
