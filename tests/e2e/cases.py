"""Writes and reads case files as docs/replay.md describes them, without Sonde's code."""

import json
import struct
from pathlib import Path

import numpy as np

TYPES = {"float32": "f32", "float16": "f16", "int32": "i32", "int64": "i64"}
ARRAYS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "U8": "u1"}


def described(array, name, **members):
    array = array.reshape((1,) * (4 - array.ndim) + array.shape)
    shape = array.shape[::-1]
    strides = [array.itemsize * int(np.prod(shape[:axis])) for axis in range(4)]
    layout = {"shape": shape, "strides": strides, "block_length": 1, "block_size": array.itemsize}
    return {"name": name, "type": TYPES[array.dtype.name], "backend": "CPU"} | layout | members


def write(path, op, shape, *inputs, parameters=(), dtype="f4", node=None, first=None, ranges=None):
    """One op, with numpy's order of axes. `node` and `first` replace members of the description of
    the node and of its first input, and `ranges` those of that input."""
    sources = [*range(1, len(inputs) + 1), *[-1] * 10][:10]
    bits = [int(np.float32(x).view("i4")) if isinstance(x, float) else x for x in parameters]
    own = {"op": op, "sources": sources, "parameters": [*bits, *[0] * 16][:16]}
    tensors = [described(np.empty(shape, dtype), "result", **own, overwrites=-1, result=True)]
    tensors += [described(array, f"input{i}") for i, array in enumerate(inputs, 1)]
    tensors[0] |= node or {}
    tensors[1] |= first or {}
    arrays = {"parts": np.zeros((0, 4), "i8")}
    for i, array in enumerate(inputs, 1):
        arrays[f"input{i}"] = array
        arrays[f"input{i}.ranges"] = np.array((i == 1 and ranges) or [[0, array.nbytes]], "i8")
    metadata = {"format": "sonde-case", "version": "1", "tensors": json.dumps(tensors)}
    header, data = {"__metadata__": metadata}, b""
    for name, array in arrays.items():
        kind = next(key for key, value in ARRAYS.items() if array.dtype == value)
        ends = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": ends}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def read(path):
    """Returns the metadata, and the arrays by name."""
    whole = Path(path).read_bytes()
    (size,) = struct.unpack_from("<Q", whole)
    header, data = json.loads(whole[8 : 8 + size]), whole[8 + size :]
    metadata = header.pop("__metadata__")
    return metadata, {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], ARRAYS[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in header.items()
    }
