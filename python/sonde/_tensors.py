"""Describes numpy and torch tensors to the C library, and gives their statistics.

Neither package is imported for the other's sake: a torch tensor proves that torch is loaded.
"""

import ctypes
import dataclasses
import math
import sys
from collections.abc import Sequence
from typing import Any

from sonde import _abi
from sonde._library import recorder
from sonde._summary import summarize

_C_TYPES = {"float32": _abi.F32, "float16": _abi.F16, "bfloat16": _abi.BF16}
_FLOAT32_MAX = 3.4028234663852886e38


@dataclasses.dataclass(frozen=True)
class Stats:
    """min, max, mean, std and l2 are of the finite values, and NaN if there are none."""

    count: int
    min: float
    max: float
    mean: float
    std: float
    l2: float
    nan_count: int
    inf_count: int
    neg_inf_count: int
    zero_count: int


def is_on_host(tensor: Any) -> bool:
    """Whether the C library can read a torch tensor's memory."""
    return bool(tensor.is_cpu)


def _is_torch(tensor: object) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ()))


def _dense(given: object) -> Any:
    """A strided torch tensor or numpy array of real numbers."""
    if _is_torch(given):
        tensor: Any = given
        if tensor.is_complex() or tensor.is_nested:
            raise TypeError("a tensor must hold real numbers, and not be complex or nested")
        if tensor.layout is not sys.modules["torch"].strided:
            tensor = tensor.to_dense()
        return tensor.dequantize() if tensor.is_quantized else tensor.resolve_neg()
    try:
        import numpy
    except ImportError:
        raise TypeError(f"a {type(given).__name__} can be a tensor only with numpy") from None
    array = numpy.asarray(given)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise TypeError(
            f"a tensor must hold real numbers, and this {type(given).__name__} holds {array.dtype}"
        )
    return array


def _view_of(tensor: Any) -> _abi.Tensor | None:
    """None if the C library cannot read it in place."""
    if _is_torch(tensor):
        c_type = _C_TYPES.get(str(tensor.dtype).removeprefix("torch."))
        if c_type is None or not is_on_host(tensor) or not (address := tensor.data_ptr()):
            return None
        strides = tuple(stride * tensor.element_size() for stride in tensor.stride())
    else:
        c_type = _C_TYPES.get(tensor.dtype.name)
        if c_type is None or not tensor.dtype.isnative:
            return None
        address, strides = tensor.ctypes.data, tensor.strides
    shape = tuple(tensor.shape)
    # To C, strides that are all 0 mean a contiguous tensor.
    if len(shape) > _abi.MAX_RANK or (not any(strides) and math.prod(shape) > 1):
        return None
    view = _abi.Tensor(address, c_type, len(shape), shape, strides)
    view.owner = tensor
    return view


def _stats_of(tensor: Any) -> _abi.TensorStats:
    if not _is_torch(tensor):
        return summarize(tensor, sys.modules["numpy"])
    return summarize(tensor.detach(), sys.modules["torch"])


def within_rank(shape: Sequence[int]) -> tuple[int, ...]:
    """Outer dimensions are merged, since the checks look at the last."""
    merged = len(shape) - _abi.MAX_RANK + 1
    return tuple(shape) if merged <= 1 else (math.prod(shape[:merged]), *shape[merged:])


def float32_row(given: object) -> _abi.Tensor:
    """The last row, as contiguous float32 on the host. What is finite stays so."""
    row = _dense(given)
    if row.ndim == 0 or 0 in row.shape:
        raise ValueError(f"a row of values is needed, not a tensor of shape {tuple(row.shape)}")
    row = row[(-1,) * (row.ndim - 1)]
    module = sys.modules["torch" if _is_torch(row) else "numpy"]
    if row.dtype.itemsize > 4:
        row = module.where(module.isinf(row), row, module.clip(row, -_FLOAT32_MAX, _FLOAT32_MAX))
    if _is_torch(row):
        row = row.detach().to("cpu", module.float32).contiguous()
        address = row.data_ptr()
    else:
        row = module.ascontiguousarray(row, module.float32)
        address = row.ctypes.data
    view = _abi.Tensor(address, _abi.F32, 1, (len(row),))
    view.owner = row
    return view


def describe(given: object, *, is_logits: bool = False) -> _abi.Tensor:
    """Where the values cannot be read in place, their statistics go instead."""
    tensor = _dense(given)
    view = _view_of(tensor)
    if view is not None:
        return view
    shape = within_rank(tensor.shape)
    view = _abi.Tensor(None, _abi.F32, len(shape), shape)
    if getattr(tensor, "is_meta", False):
        return view
    view.stats = ctypes.pointer(_stats_of(tensor))
    if is_logits and shape and 0 not in shape:
        # The top logits are read from the last row. With outer strides of 0, this is every row.
        view.owner = row = float32_row(tensor)
        view.data = row.data
        view.strides[len(shape) - 1] = ctypes.sizeof(ctypes.c_float)
    return view


def stats(tensor: object) -> Stats:
    """Of a numpy array or torch tensor of any real type, whether or not anything records."""
    if getattr(tensor, "is_meta", False):
        raise ValueError("a tensor on the meta device has no values")
    found = recorder().tensor_stats_of(describe(tensor))
    return Stats(*(getattr(found, field.name) for field in dataclasses.fields(Stats)))
