"""Loads libsonde-torch, which records ops, and tells it how this PyTorch is laid out.

The structs are those of src/target/probes/torch/torch.h.
"""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from sonde import _abi
from sonde._library import c_text, notice, open_probe

_FUNCTIONS = (
    "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE",
    "_ZN2at14removeCallbackEm",
    "_ZN2at15disableCallbackEm",
    "_ZN2at16reenableCallbackEm",
    "_ZNK2at14RecordFunction4nameEv",
)
_TENSOR_BYTES = 176  # no TensorImpl is smaller
# As c10::ScalarType and c10::DeviceType number them.
TYPE_NUMBERS = {torch.float16: 5, torch.float32: 6, torch.float64: 7, torch.bfloat16: 15}
_META = 14
# The flags of /proc/cpuinfo, for x86-64 and for arm64.
_HALF_FLAGS = {
    "f16": {"avx512_fp16", "amx_fp16", "asimdhp"},
    "bf16": {"avx512_bf16", "amx_bf16", "bf16"},
}


class _Library(ctypes.Structure):
    _fields_ = (("functions", c_void_p * len(_FUNCTIONS)), ("offsets", c_size_t * 5))


class Member(ctypes.Structure):
    _fields_ = (
        ("address", c_uint64),
        ("offset", c_int64),
        ("count", c_int64),
        ("name", c_char_p),
        ("layer", c_int64),
    )


class Members(ctypes.Structure):
    _fields_ = (
        ("members", POINTER(Member)),
        ("count", c_size_t),
        ("backend", c_char_p),
        ("serial", c_uint64),
    )


class Place(ctypes.Structure):
    _fields_ = (("module", c_uint64), ("model", POINTER(Members)), ("pauses", c_int64))


_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "torch_measure_begin": (None, POINTER(_Library), c_void_p, c_void_p),
    "torch_measure_end": (c_bool,),
    "torch_ops_begin": (None, POINTER(Place), c_uint64, c_bool),
    "torch_ops_end": (None,),
    "torch_describe": (None, c_char_p, c_char_p),
    "torch_extra_work": (None, c_uint64, c_uint64, c_uint64),
    "torch_compile_begin": (None, c_char_p),
    "torch_weight": (None, c_void_p, c_char_p, c_int64, c_void_p, c_size_t, POINTER(_abi.Tensor)),
    "recorder_sampled_unseen": (None, c_void_p),
    "recorder_is_in_step": (c_bool,),
    "recorder_model_reads_tokens": (None, c_void_p),
}


@functools.cache
def probe() -> Any:
    """Its functions, and some of libsonde's, without their prefixes."""
    library = open_probe("torch")
    functions = {}
    for name, (result, *parameters) in _SIGNATURES.items():
        function = functions[name.partition("_")[2]] = library[name]
        function.restype, function.argtypes = result, parameters
    return SimpleNamespace(**functions)


def _offset_of(tensors: Sequence[Any], expected: Callable[[Any], bytes]) -> int:
    """The one place at which each tensor's TensorImpl holds what is expected of it."""
    pairs = [(ctypes.string_at(one._cdata, _TENSOR_BYTES), expected(one)) for one in tensors]
    [offset] = (
        at for at in range(_TENSOR_BYTES) if all(held.startswith(part, at) for held, part in pairs)
    )
    return offset


def _offsets() -> tuple[int, ...]:
    """In the order of struct torch_library."""
    devices = ("cpu", "meta", "cpu", "meta")
    tensors = [
        torch.empty(at + 50, at + 2, 7, dtype=dtype, device=device)[at + 3 :]
        for at, (dtype, device) in enumerate(zip(TYPE_NUMBERS, devices, strict=True))
    ]
    members: list[Callable[[Any], bytes]] = [
        lambda one: struct.pack("4q", 3, *one.shape),
        lambda one: struct.pack("Q", one.untyped_storage()._cdata),
        lambda one: struct.pack("q", one.storage_offset()),
        lambda one: struct.pack("H", TYPE_NUMBERS[one.dtype]),
        lambda one: struct.pack("bb?", _META if one.is_meta else 0, -1, True),
    ]
    return tuple(_offset_of(tensors, expected) for expected in members)


@functools.cache
def can_record_ops() -> bool:
    """Runs a few ops, so it is best asked before the program's own profiler could see them."""
    try:
        libtorch = ctypes.CDLL(torch._C.__file__)
        functions = tuple(ctypes.cast(libtorch[name], c_void_p) for name in _FUNCTIONS)
        library = _Library(functions, _offsets())
    except (AttributeError, ValueError, RuntimeError):
        return False
    left, right = torch.zeros(1, device="cpu"), torch.zeros(1, device="cpu")
    probe().measure_begin(library, left._cdata, right._cdata)
    try:
        left.add_(right)
    finally:
        is_understood: bool = probe().measure_end()
    return is_understood


@functools.cache
def describe_library() -> None:
    flags = set(Path("/proc/cpuinfo").read_text().split())
    half_types = " ".join(name for name, wanted in _HALF_FLAGS.items() if wanted & flags)
    probe().describe(c_text(torch.__version__), c_text(half_types))
    if not can_record_ops():
        notice(
            "no-torch-ops",
            f"The ops of PyTorch {torch.__version__} cannot be recorded on this machine.",
            "Passes and tokens are still recorded, and the steps of a Hugging Face decoder. "
            "docs/pytorch.md says where ops can be.",
        )
