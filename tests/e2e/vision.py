"""A small vision encoder with random weights, in Gemma 3's layout, and a picture for it."""

from pathlib import Path

import gguf
import numpy as np

from llama import GREEDY, program

SIDE, PATCH, WIDTH, LAYERS = 32, 4, 32, 2
TEXT_WIDTH = 128


def shapes():
    yield "v.patch_embd.weight", (WIDTH, 3, PATCH, PATCH)
    yield "v.patch_embd.bias", (WIDTH,)
    yield "v.position_embd.weight", ((SIDE // PATCH) ** 2, WIDTH)
    for layer in range(LAYERS):
        for name in ("attn_q", "attn_k", "attn_v", "attn_out"):
            yield f"v.blk.{layer}.{name}.weight", (WIDTH, WIDTH)
        yield f"v.blk.{layer}.ln1.weight", (WIDTH,)
        yield f"v.blk.{layer}.ln2.weight", (WIDTH,)
        yield f"v.blk.{layer}.ffn_up.weight", (2 * WIDTH, WIDTH)
        yield f"v.blk.{layer}.ffn_down.weight", (WIDTH, 2 * WIDTH)
    yield "mm.soft_emb_norm.weight", (WIDTH,)
    yield "mm.input_projection.weight", (WIDTH, TEXT_WIDTH)


def write_encoder(path):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    writer.add_string("clip.projector_type", "gemma3")
    sizes = {"image_size": SIDE, "patch_size": PATCH, "embedding_length": WIDTH}
    sizes |= {"feed_forward_length": 2 * WIDTH, "projection_dim": TEXT_WIDTH}
    for name, size in (sizes | {"block_count": LAYERS, "attention.head_count": 2}).items():
        writer.add_uint32(f"clip.vision.{name}", size)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    for name in ("image_mean", "image_std"):
        writer.add_array(f"clip.vision.{name}", [0.5] * 3)
    random = np.random.default_rng(0)
    for name, shape in shapes():
        mean, spread = (1, 0.1) if len(shape) == 1 else (0, np.prod(shape[1:]) ** -0.5)
        writer.add_tensor(name, random.normal(mean, spread, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def picture(seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (SIDE, SIDE, 3), np.uint8)
    path = Path(f"{seed}.ppm")
    path.write_bytes(b"P6 %d %d 255\n" % (SIDE, SIDE) + pixels.tobytes())
    return path


def description(model, encoder, *pictures):
    images = ",".join(map(str, pictures or [picture()]))
    command = [program("llama-mtmd-cli"), "-m", model, "--mmproj", encoder, "--image", images]
    return [*command, "-p", "what is this", "-n", 3, "-t", 2, "-c", 256, "--no-warmup", *GREEDY]
