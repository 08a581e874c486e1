"""Small models with random weights that are no Llama: encoders, Mamba, Gemma, T5 and BERT."""

import wave
from pathlib import Path

import gguf
import numpy as np

from llama import GREEDY, program

SIDE, PATCH, WIDTH, LAYERS = 32, 4, 32, 2
TEXT_WIDTH = 128
UNPRINTABLE = 259  # the first tokens of a generated Llama
DECODER_LAYERS = 1  # of the T5


def write_weights(writer, shapes):
    random = np.random.default_rng(0)
    for name, shape in shapes:
        mean, spread = (1, 0.1) if len(shape) == 1 else (0, np.prod(shape[1:]) ** -0.5)
        mean -= 2 * name.endswith("ssm_a")  # so that the state decays
        weights = random.normal(mean, spread, shape)
        if name == "output.weight":
            weights[:UNPRINTABLE] = 0
        writer.add_tensor(
            name,
            weights.astype(np.float16 if "conv1d." in name and len(shape) == 3 else np.float32),
        )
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


def clip_writer(path, kind, projector, sizes):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_name("tiny")
    writer.add_bool(f"clip.has_{kind}_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    writer.add_string("clip.projector_type", projector)
    sizes |= {"embedding_length": WIDTH, "feed_forward_length": 2 * WIDTH}
    sizes |= {"projection_dim": TEXT_WIDTH, "block_count": LAYERS, "attention.head_count": 2}
    for name, size in sizes.items():
        writer.add_uint32(f"clip.{kind}.{name}", size)
    writer.add_float32(f"clip.{kind}.attention.layer_norm_epsilon", 1e-6)
    for name in ("image_mean", "image_std"):
        writer.add_array(f"clip.vision.{name}", [0.5] * 3)
    return writer


def write_encoder(path):
    """Gemma 3's."""
    writer = clip_writer(path, "vision", "gemma3", {"image_size": SIDE, "patch_size": PATCH})
    write_weights(writer, encoder_shapes())
    return path


def biased_block_shapes(prefix, biases):
    for layer in range(LAYERS):
        for name in ("attn_q", "attn_k", "attn_v", "attn_out"):
            yield f"{prefix}.blk.{layer}.{name}.weight", (WIDTH, WIDTH)
        for name in ("ln1.weight", "ln2.weight", *(f"{name}.bias" for name in biases)):
            yield f"{prefix}.blk.{layer}.{name}", (WIDTH,)
        yield f"{prefix}.blk.{layer}.ffn_up.weight", (2 * WIDTH, WIDTH)
        yield f"{prefix}.blk.{layer}.ffn_down.weight", (WIDTH, 2 * WIDTH)


def write_qwen_encoder(path):
    """Qwen2-VL's, whose images take fewer positions than they have tokens."""
    writer = clip_writer(
        path, "vision", "qwen2vl_merger", {"image_size": SIDE, "patch_size": PATCH}
    )
    shapes = [(f"v.patch_embd.weight{end}", (WIDTH, 3, PATCH, PATCH)) for end in ("", ".1")]
    shapes += biased_block_shapes("v", ["attn_q", "attn_k", "attn_v", "attn_out"])
    shapes += [("mm.0.weight", (WIDTH, 4 * WIDTH)), ("mm.0.bias", (WIDTH,))]
    write_weights(
        writer, [*shapes, ("mm.2.weight", (TEXT_WIDTH, WIDTH)), ("mm.2.bias", (TEXT_WIDTH,))]
    )
    return path


def write_audio_encoder(path):
    """Qwen2-Audio's."""
    writer = clip_writer(path, "audio", "qwen2a", {"num_mel_bins": 128})
    shapes = [("a.position_embd.weight", (1500, WIDTH))]
    for number, inputs in ((1, 128), (2, WIDTH)):
        shapes += [
            (f"a.conv1d.{number}.weight", (WIDTH, inputs, 3)),
            (f"a.conv1d.{number}.bias", (WIDTH, 1)),
        ]
    shapes += biased_block_shapes("a", ["attn_q", "attn_v", "ln1", "ln2"])
    write_weights(
        writer, [*shapes, ("mm.a.fc.weight", (TEXT_WIDTH, WIDTH)), ("mm.a.fc.bias", (TEXT_WIDTH,))]
    )
    return path


def text_writer(path, architecture, llama, sizes):
    """With the vocabulary of that model, whose size it also returns."""
    writer, fields = gguf.GGUFWriter(path, architecture), gguf.GGUFReader(llama).fields
    writer.add_name(architecture)
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    common = {"context_length": 1024, "embedding_length": WIDTH, "block_count": LAYERS}
    for name, size in (common | sizes).items():
        writer.add_uint32(f"{architecture}.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    return writer, len(fields["tokenizer.ggml.tokens"].data)


ATTENDING = {"feed_forward_length": 2 * WIDTH, "attention.head_count": 2}


def write_qwen(path, llama):
    """The language model of Qwen2-VL."""
    writer, tokens = text_writer(
        path, "qwen2vl", llama, ATTENDING | {"embedding_length": TEXT_WIDTH}
    )
    writer.add_rope_dimension_sections([8, 12, 12, 0])
    shapes = [(f"{name}.weight", (tokens, TEXT_WIDTH)) for name in ("token_embd", "output")]
    shapes.append(("output_norm.weight", (TEXT_WIDTH,)))
    sizes = dict.fromkeys(["attn_norm", "ffn_norm"], (TEXT_WIDTH,))
    sizes |= {f"attn_{name}": (TEXT_WIDTH, TEXT_WIDTH) for name in ("q", "k", "v", "output")}
    sizes |= dict.fromkeys(["ffn_gate", "ffn_up"], (2 * WIDTH, TEXT_WIDTH))
    write_weights(
        writer,
        [*shapes, *layer_shapes("blk", LAYERS, sizes | {"ffn_down": (TEXT_WIDTH, 2 * WIDTH)})],
    )
    return path


def layer_shapes(prefix, layers, sizes):
    return [
        (f"{prefix}.{layer}.{name}.weight", size)
        for layer in range(layers)
        for name, size in sizes.items()
    ]


FFN = {"ffn_up": (2 * WIDTH, WIDTH), "ffn_down": (WIDTH, 2 * WIDTH)}


def write_t5(path, llama):
    more = {"attention.relative_buckets_count": 32, "decoder_block_count": DECODER_LAYERS}
    writer, tokens = text_writer(
        path, "t5", llama, ATTENDING | more | {"decoder_start_token_id": 1}
    )
    shapes = [(f"{name}.weight", (tokens, WIDTH)) for name in ("token_embd", "output")]
    for side, layers, kinds in (
        ("enc", LAYERS, ["attn"]),
        ("dec", DECODER_LAYERS, ["attn", "cross_attn"]),
    ):
        sizes = FFN | {f"{kind}_norm": (WIDTH,) for kind in [*kinds, "ffn"]}
        sizes |= {f"{kind}_{name}": (WIDTH, WIDTH) for kind in kinds for name in "qkvo"}
        shapes += [
            (f"{side}.output_norm.weight", (WIDTH,)),
            (f"{side}.blk.0.attn_rel_b.weight", (32, 2)),
        ]
        shapes += layer_shapes(f"{side}.blk", layers, sizes)
    write_weights(writer, shapes)
    return path


def write_bert(path, llama):
    """It can rerank too."""
    writer, tokens = text_writer(path, "bert", llama, ATTENDING | {"pooling_type": 1})
    writer.add_layer_norm_eps(1e-5)
    writer.add_causal_attention(False)
    writer.add_token_type_count(2)
    writer.add_add_eos_token(True)
    shapes = [("token_embd.weight", (tokens, WIDTH)), ("position_embd.weight", (1024, WIDTH))]
    shapes += [("cls.output.weight", (1, WIDTH)), ("cls.output.bias", (1,))]
    norms = [
        f"blk.{layer}.{name}_output_norm" for layer in range(LAYERS) for name in ("attn", "layer")
    ]
    shapes += [
        (f"{name}.{part}", (WIDTH,))
        for name in ["token_embd_norm", *norms]
        for part in ("weight", "bias")
    ]
    sizes = FFN | {f"attn_{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "output")}
    write_weights(writer, [*shapes, *layer_shapes("blk", LAYERS, sizes)])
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
    inner, state, rank = 2 * WIDTH, 16, 4
    sizes = {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": state}
    writer, tokens = text_writer(path, "mamba", llama, sizes | {"ssm.time_step_rank": rank})
    write_weights(writer, mamba_shapes(tokens, inner, state, rank))
    return path


def sound():
    with wave.open("in.wav", "wb") as audio:
        audio.setparams((1, 2, 16000, 0, "NONE", ""))
        audio.writeframes((8000 * np.sin(np.arange(16000) / 6)).astype(np.int16).tobytes())
    return Path("in.wav")


def picture(seed=0, side=SIDE):
    pixels = np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)
    path = Path(f"{seed}.ppm")
    path.write_bytes(b"P6 %d %d 255\n" % (side, side) + pixels.tobytes())
    return path


def description(model, encoder, *pictures):
    images = ",".join(map(str, pictures or [picture()]))
    command = [program("llama-mtmd-cli"), "-m", model, "--mmproj", encoder, "--image", images]
    return [*command, "-p", "what is this", "-n", 3, "-t", 2, "-c", 256, "--no-warmup", *GREEDY]


def gemma_shapes(vocabulary):
    yield "token_embd.weight", (vocabulary, WIDTH)
    yield "output_norm.weight", (WIDTH,)
    for layer in range(LAYERS):
        for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            yield f"blk.{layer}.{name}.weight", (WIDTH, WIDTH)
        for name in ("attn", "attn_q", "attn_k", "post_attention", "ffn", "post_ffw"):
            yield f"blk.{layer}.{name}_norm.weight", (WIDTH,)


def write_sliding_window(path, llama, window):
    """A Gemma 3, with the vocabulary of that model. Its first layer has the window."""
    writer, fields = gguf.GGUFWriter(path, "gemma3"), gguf.GGUFReader(llama).fields
    for name, field in fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(name, field.contents(), *field.types)
    sizes = {"context_length": 2048, "embedding_length": WIDTH, "block_count": LAYERS}
    sizes |= {"feed_forward_length": WIDTH, "attention.head_count": 1}
    sizes |= {"attention.sliding_window": window, "attention.sliding_window_pattern": LAYERS}
    for name, size in sizes.items():
        writer.add_uint32(f"gemma3.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    write_weights(writer, gemma_shapes(len(fields["tokenizer.ggml.tokens"].data)))
    return path
