"""Writes model files, GGUF above all, so that a failure never leaves half of one."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import gguf
import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]
Tensors = Iterator[tuple[str, Weights]]

# For each --type: how matrices are stored, and what general.file_type calls that.
TYPES = {
    "f32": (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
    "f16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    "bf16": (gguf.GGMLQuantizationType.BF16, gguf.LlamaFileType.MOSTLY_BF16),
    "q8_0": (gguf.GGMLQuantizationType.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
    "q4_0": (gguf.GGMLQuantizationType.Q4_0, gguf.LlamaFileType.MOSTLY_Q4_0),
}

# Position tables and the routers of experts, which llama.cpp's own tools leave as they are too.
NEVER_ROUNDED = ("position_embd.weight", "ffn_gate_inp.weight")


@dataclass(frozen=True)
class LlamaShape:
    """The dimensions and constants that llama.cpp needs to build a Llama graph."""

    layers: int
    hidden: int
    ffn: int
    heads: int
    kv_heads: int
    context: int
    rope_base: float = 10000.0
    norm_epsilon: float = 1e-5

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_block_count(self.layers)
        writer.add_embedding_length(self.hidden)
        writer.add_feed_forward_length(self.ffn)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.kv_heads)
        writer.add_context_length(self.context)
        writer.add_rope_dimension_count(self.hidden // self.heads)
        writer.add_rope_freq_base(self.rope_base)
        writer.add_layer_norm_rms_eps(self.norm_epsilon)


def fail(message: str) -> NoReturn:
    sys.exit(f"{Path(sys.argv[0]).name}: {message}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch file, which becomes `path` if the block succeeds."""
    scratch = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        scratch.touch()
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror or error}")


def storage_type(name: str, weights: Weights, type_name: str) -> gguf.GGMLQuantizationType:
    """Vectors stay f32, as do rows that are not whole blocks."""
    wanted, _ = TYPES[type_name]
    block_length, _ = gguf.GGML_QUANT_SIZES[wanted]
    if weights.ndim == 1 or name.endswith(NEVER_ROUNDED) or weights.shape[-1] % block_length:
        return gguf.GGMLQuantizationType.F32
    return wanted


def write_gguf(
    path: Path, writer: gguf.GGUFWriter, tensors: Iterable[tuple[str, Weights]], type_name: str
) -> None:
    """Writes the metadata gathered in `writer`, and `tensors` stored as `type_name`."""
    with replacing(path) as scratch:
        _, file_type = TYPES[type_name]
        writer.add_file_type(file_type)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        for name, weights in tensors:
            stored = storage_type(name, weights, type_name)
            data = gguf.quantize(np.ascontiguousarray(weights), stored)
            writer.add_tensor(name, data, raw_dtype=stored)
        writer.write_header_to_file(scratch)
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
