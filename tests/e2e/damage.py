"""Copies of a GGUF model with one faulty weight."""

import shutil

import gguf
import numpy as np

Q8_0_BLOCK_BYTES = 34


def _factors(path, name):
    """What a weight's values are proportional to: themselves, or the scales of Q8_0's blocks."""
    [tensor] = [each for each in gguf.GGUFReader(path, "r+").tensors if each.name == name]
    if tensor.tensor_type == gguf.GGMLQuantizationType.Q8_0:
        return tensor.data.reshape(-1, Q8_0_BLOCK_BYTES).view(np.float16)[:, 0]
    return tensor.data.reshape(-1)


def scaled(model, name, factor, path="damaged.gguf"):
    _factors(shutil.copyfile(model, path), name)[:] *= factor
    return path


def with_nan(model, name, path="damaged.gguf"):
    _factors(shutil.copyfile(model, path), name)[5] = np.nan
    return path
