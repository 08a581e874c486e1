"""Under --tensors: the outputs of any model's modules, under the model's own names; and weights."""

import ctypes
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from sonde import _abi, _tensors
from sonde._inference import Model
from sonde._library import c_text, recorder
from sonde.torch._anatomy import Named, activations_in, is_position_embedding
from sonde.torch._operations import Recorder, is_linear, type_read_by
from sonde.torch._probe import TYPE_NUMBERS, probe
from sonde.torch._thread import thread

# The ops that `sonde diff` knows the noise and the usual faults of, by a part of a class's name.
_OPS = (("Norm", "NORM"), ("Conv", "CONV"), ("Attention", "SDPA"))


# T5's bias has a row for each pair of tokens, a mask holds -inf by design, and a model may ask for
# its tables of angles in any order. What they do shows in attention.
_NO_ACTIVATIONS = re.compile(r"bias|mask$|rotary|^rope")


def _op_of(name: str, module: Any) -> str:
    kind = type(module).__name__
    if is_linear(module):
        return "MUL_MAT"
    if is_position_embedding(name, module):
        return "POSITION_EMBEDDING"
    if isinstance(module, torch.nn.Embedding):
        return "GET_ROWS"
    return next((op for part, op in _OPS if part in kind), kind)


def _record(named: Named, module: Any, _: object, output: object) -> None:
    tensor = activations_in(output)
    rows = None if tensor is None else thread.current.rows_of(tensor)
    if rows is None:
        return
    view = _tensors.describe(rows)
    info = _abi.OpInfo(
        size=ctypes.sizeof(_abi.OpInfo),
        op=c_text("TRANSFORMER_BLOCK" if named.is_block else _op_of(named.name, module)),
        layer=named.layer,
        name=c_text(f"l_out-{named.layer}" if named.is_block else named.name or "output"),
        output=ctypes.pointer(view),
    )
    weight = module._parameters.get("weight")
    if weight is not None:
        info.weight = c_text(f"{named.name}.weight".removeprefix("."))
        info.weight_type = type_read_by(weight, rows)
    recorder().op_values(info)


def _is_idle(module: Any) -> bool:
    return isinstance(module, torch.nn.Identity | torch.nn.modules.dropout._DropoutNd)


def recorders_in(modules: Sequence[Named]) -> Iterator[tuple[Any, Recorder]]:
    """Each module without children, each layer, and the model itself."""
    for named in modules:
        module = named.module
        is_leaf = not module._modules or isinstance(module, torch.nn.MultiheadAttention)
        if _is_idle(module) or _NO_ACTIVATIONS.search(named.name.rpartition(".")[2]):
            continue
        if is_leaf or named.is_block or not named.name:
            yield module, functools.partial(_record, named)


def record_weights(model: Model, weights: Iterator[tuple[str, Any, int]]) -> None:
    for name, weight, _ in weights:
        if (
            weight.dtype in TYPE_NUMBERS
            and type(weight.data) is torch.Tensor
            and not weight.is_meta
        ):
            values = weight.detach().to_dense().cpu().contiguous()
            number, view = TYPE_NUMBERS[values.dtype], _tensors.describe(values)
            probe().weight(
                model._handle, c_text(name), number, values.data_ptr(), values.nbytes, view
            )
