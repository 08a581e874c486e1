#!/usr/bin/env python3
"""Writes a small Llama with seeded random weights, as GGUF. It writes nonsense, and never stops."""

import argparse
import string
from pathlib import Path

import gguf
import numpy as np

from model_file import TYPES, LlamaShape, Tensors, Weights, write_gguf

CONTEXT = 2048
EXPERTS_USED = 2

# The sizes of a Mamba layer.
CONVOLUTION, STATE, STEP_RANK = 4, 16, 8

# Pieces that stand for no printable text come first: three special ones, then one for each byte.
UNPRINTABLE = [
    ("<unk>", gguf.TokenType.UNKNOWN),
    ("<s>", gguf.TokenType.CONTROL),
    ("</s>", gguf.TokenType.CONTROL),
    *((f"<0x{byte:02X}>", gguf.TokenType.BYTE) for byte in range(256)),
]
SPACE = "\N{LOWER ONE EIGHTH BLOCK}"
WORDS = """
    Once upon a time there was little dog cat bird who lived in the old house by river and every
    day she he they went to see friend with big red ball it is not very far from home one morning
    sun came up over green hill we you said hello world what of that this for on are have good
    story night water found small key under stone then ran back again
"""

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

# Sharp attention makes a token depend on more than the last one, so that greedy text does not loop.
QUERY_GAIN = 2.0


def vocabulary() -> list[tuple[str, gguf.TokenType]]:
    """SentencePiece grows a word by merging neighbours, so each prefix of a word is a piece."""
    words = [SPACE + word for word in WORDS.split()]
    prefixes = [word[: end + 1] for word in words for end in range(len(word))]
    pieces = dict.fromkeys([*string.ascii_letters, *string.digits, *".,!?'", *prefixes])
    return UNPRINTABLE + [(piece, gguf.TokenType.NORMAL) for piece in pieces]


def add_vocabulary(writer: gguf.GGUFWriter, pieces: list[tuple[str, gguf.TokenType]]) -> None:
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in pieces])
    writer.add_token_types([kind for _, kind in pieces])
    writer.add_token_scores([float(len(text)) for text, _ in pieces])
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(True)
    writer.add_chat_template(CHAT_TEMPLATE)


def mamba_shapes(hidden: int) -> dict[str, tuple[int, ...]]:
    inner = 2 * hidden
    return {
        "in.weight": (2 * inner, hidden),
        "conv1d.weight": (inner, CONVOLUTION),
        "conv1d.bias": (inner,),
        "x.weight": (STEP_RANK + 2 * STATE, inner),
        "dt.weight": (inner, STEP_RANK),
        "dt.bias": (inner,),
        "a": (inner, STATE),
        "d": (inner,),
        "out.weight": (hidden, inner),
    }


def more_vectors(shape: LlamaShape, architecture: str) -> dict[str, int]:
    """The names and lengths of the norms and biases that a Llama lacks."""
    head = shape.hidden // shape.heads
    of_heads = {f"attn_{part}_norm.weight": head for part in "qk"}
    of_outputs = {f"post_{part}_norm.weight": shape.hidden for part in ("attention", "ffw")}
    heads = {"q": shape.heads, "k": shape.kv_heads, "v": shape.kv_heads}
    return {
        "gemma2": of_outputs,
        "gemma3": of_heads | of_outputs,
        "qwen2": {f"attn_{part}.bias": head * count for part, count in heads.items()},
        "qwen3": of_heads,
    }.get(architecture, {})


def random_tensors(
    shape: LlamaShape, vocabulary_size: int, seed: int, experts: int, architecture: str
) -> Tensors:
    random = np.random.default_rng(seed)
    hidden = shape.hidden
    kv_width = hidden // shape.heads * shape.kv_heads
    vectors = more_vectors(shape, architecture)

    def matrix(outputs: int, inputs: int, gain: float = 1.0) -> Weights:
        """Turns inputs of size about 1 into outputs of size about `gain`."""
        return random.normal(0, gain / inputs**0.5, (outputs, inputs)).astype(np.float32)

    def norm(length: int = hidden) -> Weights:
        return random.uniform(0.9, 1.1, length).astype(np.float32)

    yield "token_embd.weight", matrix(vocabulary_size, hidden, gain=hidden**0.5)
    for layer in range(shape.layers):
        yield f"blk.{layer}.attn_norm.weight", norm()
        if architecture == "mamba":
            for name, sizes in mamba_shapes(hidden).items():
                weights = matrix(int(np.prod(sizes[:-1])), sizes[-1]).reshape(sizes)
                # With a negative A the state decays.
                yield f"blk.{layer}.ssm_{name}", -abs(weights) if name == "a" else weights
            continue
        yield f"blk.{layer}.attn_q.weight", matrix(hidden, hidden, QUERY_GAIN)
        yield f"blk.{layer}.attn_k.weight", matrix(kv_width, hidden)
        yield f"blk.{layer}.attn_v.weight", matrix(kv_width, hidden)
        yield f"blk.{layer}.attn_output.weight", matrix(hidden, hidden)
        yield f"blk.{layer}.ffn_norm.weight", norm()
        yield from ((f"blk.{layer}.{name}", norm(size)) for name, size in vectors.items())
        if experts:
            yield f"blk.{layer}.ffn_gate_inp.weight", matrix(experts, hidden)
        widen = (shape.ffn, hidden)
        for name, size in {"gate": widen, "up": widen, "down": (hidden, shape.ffn)}.items():
            if experts:
                stack = np.stack([matrix(*size) for _ in range(experts)])
                yield f"blk.{layer}.ffn_{name}_exps.weight", stack
            else:
                yield f"blk.{layer}.ffn_{name}.weight", matrix(*size)
    yield "output_norm.weight", norm()

    if architecture == "gemma2":  # its head is its embedding
        return

    # With a logit of 0, unprintable pieces rank below half of the rest: neither greedy nor top-k
    # sampling picks one, so the text is valid UTF-8 and never ends early.
    output = matrix(vocabulary_size, hidden)
    output[: len(UNPRINTABLE)] = 0
    yield "output.weight", output


def parse_arguments() -> tuple[argparse.Namespace, LlamaShape]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    defaults = {"layers": 4, "hidden": 128, "ffn": 256, "heads": 4, "kv-heads": 2, "seed": 0}
    for name, value in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=value, metavar="N", help=f"({value})")
    parser.add_argument("--type", choices=TYPES, default="f32", help="(%(default)s)")
    parser.add_argument(
        "--experts", type=int, default=0, metavar="N", help=f"a token takes {EXPERTS_USED} (none)"
    )
    parser.add_argument(
        "--granite", action="store_true", help="call it a Granite, whose scales can be overridden"
    )
    parser.add_argument("--recurrent", action="store_true", help="write a Mamba instead")
    parser.add_argument(
        "--window", type=int, metavar="N", help="write a Gemma 3 whose even layers see N tokens"
    )
    parser.add_argument("--family", choices=["qwen2", "qwen3", "gemma2"], help="write one instead")
    given = parser.parse_args()

    shape = LlamaShape(given.layers, given.hidden, given.ffn, given.heads, given.kv_heads, CONTEXT)
    if min(shape.layers, shape.hidden, shape.ffn, shape.heads, shape.kv_heads, given.seed + 1) < 1:
        parser.error("sizes must be positive, and the seed must not be negative")
    if shape.hidden % (2 * shape.heads):
        parser.error("--hidden must be a multiple of twice --heads, since RoPE rotates pairs")
    if shape.heads % shape.kv_heads:
        parser.error("--heads must be a multiple of --kv-heads")
    if given.experts and given.experts < EXPERTS_USED:
        parser.error(f"--experts must be 0, or at least {EXPERTS_USED}")

    if given.recurrent and (given.experts or given.granite or given.type != "f32"):
        parser.error("--recurrent takes no --experts, --granite or --type")
    if given.window is not None and given.window < 1:
        parser.error("--window must be positive")
    if given.window and (given.experts or given.granite or given.recurrent):
        parser.error("--window takes no --experts, --granite or --recurrent")
    if given.family and (given.experts or given.granite or given.recurrent or given.window):
        parser.error("--family takes no --experts, --granite, --recurrent or --window")
    return given, shape


def main() -> None:
    given, shape = parse_arguments()
    asked_for = {"mamba": given.recurrent, "granite": given.granite, "gemma3": given.window}
    architecture = next(
        (name for name, asked in asked_for.items() if asked), given.family or "llama"
    )
    writer = gguf.GGUFWriter(None, architecture)
    writer.add_name("generated-llama")
    shape.describe(writer)
    if given.granite:
        writer.add_logit_scale(1)
    if given.window:
        writer.add_sliding_window(given.window)
        writer.add_uint32("gemma3.attention.sliding_window_pattern", 2)
    if given.experts:
        writer.add_expert_count(given.experts)
        writer.add_expert_used_count(EXPERTS_USED)
    if given.recurrent:
        writer.add_ssm_conv_kernel(CONVOLUTION)
        writer.add_ssm_inner_size(2 * shape.hidden)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_time_step_rank(STEP_RANK)
    pieces = vocabulary()
    add_vocabulary(writer, pieces)
    tensors = random_tensors(shape, len(pieces), given.seed, given.experts, architecture)
    write_gguf(given.output, writer, tensors, given.type)


if __name__ == "__main__":
    main()
