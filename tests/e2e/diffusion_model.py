"""Writes the smallest model that stable-diffusion.cpp runs: a narrow FLUX, CLIP-L and TAESD."""

import json
import math
import struct

import numpy as np

WIDTH = 128


def layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def flux():
    wide = WIDTH
    shapes = layer("img_in", wide, 64) | layer("txt_in", wide, 4096)
    for name, size in (("time_in", 256), ("vector_in", 768)):
        shapes |= layer(f"{name}.in_layer", wide, size) | layer(f"{name}.out_layer", wide, wide)
    for side in ("double_blocks.0.img", "double_blocks.0.txt"):
        shapes |= layer(f"{side}_mod.lin", 6 * wide, wide) | layer(
            f"{side}_attn.qkv", 3 * wide, wide
        )
        shapes |= layer(f"{side}_attn.proj", wide, wide) | layer(f"{side}_mlp.0", 4 * wide, wide)
        shapes |= layer(f"{side}_mlp.2", wide, 4 * wide)
    for block in ("double_blocks.0.img_attn", "double_blocks.0.txt_attn", "single_blocks.0"):
        shapes |= {f"{block}.norm.{what}_norm.scale": (128,) for what in ("query", "key")}
    shapes |= layer("single_blocks.0.linear1", 7 * wide, wide)
    shapes |= layer("single_blocks.0.linear2", wide, 5 * wide)
    shapes |= layer("single_blocks.0.modulation.lin", 3 * wide, wide)
    shapes |= layer("final_layer.linear", 64, wide)
    return shapes | layer("final_layer.adaLN_modulation.1", 2 * wide, wide)


def clip():
    shapes = layer("final_layer_norm", 768) | {
        "embeddings.token_embedding.weight": (49408, 768),
        "embeddings.position_embedding.weight": (77, 768),
    }
    for block in (f"encoder.layers.{number}" for number in range(12)):
        for part in ("q", "k", "v", "out"):
            shapes |= layer(f"{block}.self_attn.{part}_proj", 768, 768)
        shapes |= layer(f"{block}.layer_norm1", 768) | layer(f"{block}.layer_norm2", 768)
        shapes |= layer(f"{block}.mlp.fc1", 3072, 768) | layer(f"{block}.mlp.fc2", 768, 3072)
    return {f"text_model.{name}": shape for name, shape in shapes.items()}


def taesd():
    shapes = layer("0", 64, 16, 3, 3) | layer("18", 3, 64, 3, 3)
    shapes |= {f"{number}.weight": (64, 64, 3, 3) for number in (6, 11, 16)}
    for number in (2, 3, 4, 7, 8, 9, 12, 13, 14, 17):
        for inner in (0, 2, 4):
            shapes |= layer(f"{number}.conv.{inner}", 64, 64, 3, 3)
    return {f"decoder.layers.{name}": shape for name, shape in shapes.items()}


def write_safetensors(path, shapes):
    """CLIP's size is fixed, so its large matrices are left as holes in the file."""
    header, size = {}, 0
    for name, shape in shapes.items():
        end = size + 2 * math.prod(shape)
        header[name], size = {"dtype": "F16", "shape": shape, "data_offsets": [size, end]}, end
    text = json.dumps(header).encode()
    random = np.random.default_rng(1)
    with path.open("wb") as file:
        start = file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(start + size)
        for name, shape in shapes.items():
            if math.prod(shape) <= WIDTH * 4096:
                deviation = math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.3
                file.seek(start + header[name]["data_offsets"][0])
                file.write(random.normal(0, deviation, shape).astype("<f2").tobytes())


def write(folder):
    for part in (flux, clip, taesd):
        write_safetensors(folder / f"{part.__name__}.safetensors", part())
    return folder
