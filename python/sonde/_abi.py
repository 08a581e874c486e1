"""The structs and constants of include/sonde/, under their C names without the prefix."""

import ctypes
from ctypes import (
    POINTER,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_float,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

F32, F16, BF16 = range(3)
MAX_RANK = 6
NO_LAYER = -1
LAYER_COUNT_CACHE = 1
ARG_INT, ARG_UINT, ARG_REAL, ARG_TEXT = range(1, 5)
FIELD_NULL, FIELD_INT, FIELD_UINT, FIELD_REAL, FIELD_TEXT, FIELD_INTS, FIELD_FLOATS = range(7)
FIELD_HANDLE = 7
MODEL_ADDS_BOS, MODEL_HAS_UNKNOWN, MODEL_HOST_TIME = 1, 2, 4
PASS_AUTO, PASS_WARMUP, PASS_PREFILL, PASS_DECODE = range(4)
RECORD_LOSSLESS, RECORD_NO_TEXT, RECORD_PAUSED, RECORD_RING, RECORD_TENSORS = 1, 2, 4, 8, 16
# These are private, from src/core.
UNKNOWN = -1
SLOT_WAITED, SLOT_WAITED_FOR_CACHE, SLOT_PREEMPTED = 10, 11, 12
SLOT_CACHE_BLOCK, SLOT_CACHE_IN_USE = 13, 14


def _all_of(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _ArgValue(ctypes.Union):
    _fields_ = (("i", c_int64), ("u", c_uint64), ("real", c_double), ("text", c_char_p))


class Arg(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("type", c_uint32), ("value", _ArgValue))


class TensorStats(ctypes.Structure):
    _fields_ = (
        ("count", c_uint64),
        *_all_of(c_double, "min max mean std l2"),
        *_all_of(c_uint64, "nan_count inf_count neg_inf_count zero_count"),
        ("reserved", c_uint64 * 6),
    )


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        *_all_of(c_uint32, "type rank"),
        *_all_of(c_int64 * MAX_RANK, "shape strides"),
        ("stats", POINTER(TensorStats)),
        ("reserved", c_void_p * 3),
    )

    # Whatever holds the memory at `data`.
    owner: object


class PhaseStats(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        *_all_of(c_uint64, "count total_ns p50_ns p99_ns max_ns"),
        ("reserved", c_uint64 * 4),
    )


class ModelInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        *_all_of(c_int64, "layers hidden vocabulary heads"),
        *_all_of(c_char_p, "quantization architecture runtime path"),
        *_all_of(c_int64, "parameters bytes"),
        ("flags", c_uint64),
        *_all_of(c_int32, "bos_token unknown_token"),
        ("steps", c_char_p),
        ("role", c_uint64),
        ("metadata", POINTER(c_char_p)),
    )


class BatchPart(ctypes.Structure):
    _fields_ = (
        ("request", c_void_p),
        ("tokens", POINTER(c_int32)),
        ("count", c_size_t),
        ("position", c_int64),
        ("pass", c_uint32),
        ("reserved", c_uint32 * 3),
    )


class OpInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("op", c_char_p),
        ("layer", c_int64),
        *_all_of(c_char_p, "weight weight_type name backend"),
        *_all_of(POINTER(Tensor), "output input"),
        *_all_of(c_int64, "flops bytes parameters weight_bytes"),
        ("inputs", POINTER(c_char_p)),
        ("ranking", c_void_p),
    )


class Sampling(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("temperature", c_double),
        ("top_k", c_int64),
        *_all_of(c_void_p, "probabilities tokens"),
        ("count", c_size_t),
    )


class LayerInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *_all_of(c_char_p, "name type"),
        ("layer", c_int64),
        *_all_of(POINTER(Tensor), "input output"),
        *_all_of(c_int64, "parameters flops bytes footprint"),
        ("flags", c_uint64),
    )


class LayerProfile(ctypes.Structure):
    _fields_ = (
        *_all_of(c_int64, "total_ns cpu_ns gpu_ns copy_ns sync_ns"),
        ("cache_hit_rate", c_double),
        ("bound", c_int64),
        ("reserved", c_uint64 * 5),
    )


class IoOptions(ctypes.Structure):
    _fields_ = (
        *_all_of(c_size_t, "size most_open slowest_kept intervals"),
        ("interval_ns", c_uint64),
    )


class IoProfile(ctypes.Structure):
    _fields_ = (
        ("id", c_int64),
        *_all_of(c_int32, "kind device outcome error"),
        ("bytes", c_uint64),
        *_all_of(c_int64, "expected_bytes duration_ns queued_ns"),
        ("bytes_per_s", c_double),
        ("is_short", c_bool),
        ("path", c_char * 255),
        ("reserved", c_uint64 * 4),
    )


class IoTotals(ctypes.Structure):
    _fields_ = (
        *_all_of(c_uint64, "queue_depth waiting done short_transfers failed cancelled abandoned"),
        *_all_of(c_uint64, "bytes busy_ns"),
        ("bytes_per_s", c_double),
        ("reserved", c_uint64 * 6),
    )


class IoInterval(ctypes.Structure):
    _fields_ = (
        *_all_of(c_uint64, "start_ns duration_ns"),
        *_all_of(c_double, "bytes bytes_per_s"),
        ("reserved", c_uint64 * 2),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("path", c_char_p),
        ("flags", c_uint64),
        ("buffer_bytes", c_size_t),
        ("slow_token_ns", c_uint64),
        *_all_of(c_void_p, "sink user_data"),
    )


class _FieldValue(ctypes.Union):
    _fields_ = (
        ("i", c_int64),
        ("u", c_uint64),
        ("real", c_double),
        ("text", c_void_p),  # not c_char_p, which would stop at a NUL
        ("ints", POINTER(c_int64)),
        ("floats", POINTER(c_float)),
    )


class Field(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        *_all_of(c_uint32, "type is_argument"),
        ("count", c_size_t),
        ("value", _FieldValue),
    )


class Event(ctypes.Structure):
    _fields_ = (
        *_all_of(c_char_p, "type name"),
        ("time_ns", c_uint64),
        *_all_of(c_uint32, "pid tid"),
        ("fields", POINTER(Field)),
        ("field_count", c_size_t),
    )


class ReportOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *_all_of(c_char_p, "view format phase tokens layer steps top speedup"),
        ("verbose", c_bool),
        *_all_of(c_char_p, "model request process positions"),
    )


Visitor = ctypes.CFUNCTYPE(c_bool, POINTER(Event), c_void_p)
