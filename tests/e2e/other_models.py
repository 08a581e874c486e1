"""Small models with random weights that are no Llama: Gemma 3's vision encoder, and a Mamba."""

from pathlib import Path

import gguf
import numpy as np

from llama import GREEDY, program

SIDE, PATCH, WIDTH, LAYERS = 32, 4, 32, 2
TEXT_WIDTH = 128


def write_weights(writer, shapes):
    random = np.random.default_rng(0)
    for name, shape in shapes:
        mean, spread = (1, 0.1) if len(shape) == 1 else (0, np.prod(shape[1:]) ** -0.5)
        mean -= 2 * name.endswith("ssm_a")  # so that the state decays
        writer.add_tensor(name, random.normal(mean, spread, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def encoder_shapes():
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
    write_weights(writer, encoder_shapes())
    return path


def mamba_shapes(vocabulary, inner, state, rank):
    yield "token_embd.weight", (vocabulary, WIDTH)
    yield "output_norm.weight", (WIDTH,)
    for layer in range(LAYERS):
        yield f"blk.{layer}.attn_norm.weight", (WIDTH,)
        matrices = {"in": (2 * inner, WIDTH), "conv1d": (inner, 4), "x": (rank + 2 * state, inner)}
        for name, shape in (matrices | {"dt": (inner, rank), "out": (WIDTH, inner)}).items():
            yield f"blk.{layer}.ssm_{name}.weight", shape
        for name in ("conv1d.bias", "dt.bias", "d"):
            yield f"blk.{layer}.ssm_{name}", (inner,)
        yield f"blk.{layer}.ssm_a", (inner, state)


def write_mamba(path, llama):
    """With the vocabulary of that model."""
    writer, fields = gguf.GGUFWriter(path, "mamba"), gguf.GGUFReader(llama).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    inner, state, rank = 2 * WIDTH, 16, 4
    sizes = {"context_length": 1024, "embedding_length": WIDTH, "block_count": LAYERS}
    sizes |= {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": state}
    for name, size in (sizes | {"ssm.time_step_rank": rank}).items():
        writer.add_uint32(f"mamba.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    write_weights(
        writer, mamba_shapes(len(fields["tokenizer.ggml.tokens"].data), inner, state, rank)
    )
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
