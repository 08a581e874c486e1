#!/usr/bin/env python3
"""Writes a tiny random-weight model in whisper.cpp's format, and a second of sound for it."""

import argparse
import struct
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from model_file import Weights, replacing

Shapes = Iterator[tuple[str, tuple[int, ...]]]

# Fixed by whisper.cpp.
MAGIC = 0x67676D6C
F32, F16 = 0, 1
SAMPLE_RATE = 16000
MEL_BANDS = 80
FREQUENCY_BINS = 201
AUDIO_CONTEXT = 1500
VOCABULARY_SIZE = 51864  # This size marks an English-only model.
END_OF_TEXT = 50256  # The tokens from here on are special, and are not stored.

WIDTH = 64
HEADS = 2
LAYERS = 2
TEXT_CONTEXT = 64

# Decoding ends at this position, instead of running on until whisper.cpp calls it a failure.
LAST_POSITION = 16


def affine(name: str, *shape: int) -> Shapes:
    yield f"{name}.weight", shape
    yield f"{name}.bias", (shape[0], 1) if "conv" in name else (shape[0],)


def block(name: str, *attentions: str) -> Shapes:
    for attention in attentions:
        yield from affine(f"{name}.{attention}_ln", WIDTH)
        yield f"{name}.{attention}.key.weight", (WIDTH, WIDTH)
        for projection in ("query", "value", "out"):
            yield from affine(f"{name}.{attention}.{projection}", WIDTH, WIDTH)
    yield from affine(f"{name}.mlp_ln", WIDTH)
    yield from affine(f"{name}.mlp.0", 4 * WIDTH, WIDTH)
    yield from affine(f"{name}.mlp.2", WIDTH, 4 * WIDTH)


def tensor_shapes() -> Shapes:
    yield "encoder.positional_embedding", (AUDIO_CONTEXT, WIDTH)
    yield from affine("encoder.conv1", WIDTH, MEL_BANDS, 3)
    yield from affine("encoder.conv2", WIDTH, WIDTH, 3)
    yield from affine("encoder.ln_post", WIDTH)
    yield "decoder.positional_embedding", (TEXT_CONTEXT, WIDTH)
    yield "decoder.token_embedding.weight", (VOCABULARY_SIZE, WIDTH)
    yield from affine("decoder.ln", WIDTH)
    for layer in range(LAYERS):
        yield from block(f"encoder.blocks.{layer}", "attn")
        yield from block(f"decoder.blocks.{layer}", "attn", "cross_attn")


def random_tensors() -> dict[str, Weights]:
    random = np.random.default_rng(0)
    tensors = {}
    for name, shape in tensor_shapes():
        mean = 1 if len(shape) == 1 and name.endswith(".weight") else 0  # A layer norm's scale.
        tensors[name] = random.normal(mean, WIDTH**-0.5, shape).astype(np.float32)

    # The logits are the state times the token embeddings. So strong positions vary the text, and
    # a position that points along a token's embedding picks that token.
    tokens = tensors["decoder.token_embedding.weight"]
    positions = tensors["decoder.positional_embedding"]
    tokens *= 4
    tokens[END_OF_TEXT + 1 :] = 0
    positions[LAST_POSITION:] = tokens[END_OF_TEXT]
    positions *= 32
    return tensors


def write_integers(file: BinaryIO, *values: int) -> None:
    file.write(struct.pack(f"<{len(values)}i", *values))


def write_model(file: BinaryIO) -> None:
    write_integers(file, MAGIC, VOCABULARY_SIZE)
    write_integers(file, AUDIO_CONTEXT, WIDTH, HEADS, LAYERS)
    write_integers(file, TEXT_CONTEXT, WIDTH, HEADS, LAYERS)
    write_integers(file, MEL_BANDS, F16)

    write_integers(file, MEL_BANDS, FREQUENCY_BINS)
    file.write(np.eye(MEL_BANDS, FREQUENCY_BINS, dtype="<f4").tobytes())

    write_integers(file, END_OF_TEXT)
    for token in range(END_OF_TEXT):
        text = f" w{token}".encode() if token else b" "  # whisper.cpp looks up the blank.
        write_integers(file, len(text))
        file.write(text)

    for name, weights in random_tensors().items():
        is_half = weights.ndim > 1 and name.endswith(".weight")
        write_integers(file, weights.ndim, len(name), F16 if is_half else F32, *weights.shape[::-1])
        file.write(name.encode())
        file.write(weights.astype("<f2" if is_half else "<f4").tobytes())


def write_tone(file: BinaryIO) -> None:
    seconds = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    samples = 8000 * np.sin(2 * np.pi * 440 * seconds)
    with wave.open(file, "wb") as audio:
        audio.setnchannels(1)
        audio.setsampwidth(2)
        audio.setframerate(SAMPLE_RATE)
        audio.writeframes(samples.astype(np.int16).tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", metavar="MODEL", type=Path, required=True)
    parser.add_argument("--audio", metavar="WAV", type=Path, required=True)
    arguments = parser.parse_args()
    for path, write in ((arguments.output, write_model), (arguments.audio, write_tone)):
        with replacing(path) as scratch, scratch.open("wb") as file:
            write(file)


if __name__ == "__main__":
    main()
