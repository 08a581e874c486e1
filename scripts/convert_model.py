#!/usr/bin/env python3
"""Downloads a small Llama, Granite MoE, GPT-2 or GPT-NeoX from Hugging Face, as GGUF."""

import argparse
import functools
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import huggingface_hub
import numpy as np

from model_file import TYPES, LlamaShape, Tensors, Weights, fail, write_gguf

Json = dict[str, Any]

# A hub that is out of reach should cost seconds, whatever the user's download timeouts are.
HUB_TIMEOUT_SECONDS = 10

# numpy has no bfloat16: it is read as integers, which are the upper halves of float32s. Old files
# hold their causal masks as bytes.
SAFETENSORS_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2", "U8": "u1", "BOOL": "u1"}

# llama.cpp's name for each sequence of pre-tokenizer steps.
PRE_TOKENIZERS = {("ByteLevel",): "gpt-2", ("Digits", "ByteLevel"): "smollm"}


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@functools.cache
def hub_problem(model: str) -> str | None:
    """Asks the hub once, since a download would retry for half a minute before giving up."""
    try:
        url = huggingface_hub.hf_hub_url(model, "config.json")
        huggingface_hub.get_hf_file_metadata(url, timeout=HUB_TIMEOUT_SECONDS)
    except Exception as error:  # noqa: BLE001 (the hub passes on its HTTP library's errors)
        return first_line(error)
    return None


def download(model: str, file: str) -> Path:
    """Without a hub, a copy in the user's Hugging Face cache will do."""
    problem = hub_problem(model)
    try:
        return Path(huggingface_hub.hf_hub_download(model, file, local_files_only=bool(problem)))
    except Exception as error:  # noqa: BLE001
        fail(f"cannot download {file} of {model}: {problem or first_line(error)}")


def download_json(model: str, file: str) -> Json:
    content: Json = json.loads(download(model, file).read_bytes())
    return content


def read_safetensors(path: Path) -> Tensors:
    """The file is a 64-bit length, a JSON index of that length, and the tensors' bytes."""
    content = np.memmap(path, dtype=np.uint8, mode="r")
    data_start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    index = json.loads(content[8:data_start].tobytes())
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] not in SAFETENSORS_TYPES:
            fail(f"tensor {name} is {entry['dtype']}, not one of {', '.join(SAFETENSORS_TYPES)}")
        begin, end = entry["data_offsets"]
        values = np.frombuffer(content[data_start:][begin:end], SAFETENSORS_TYPES[entry["dtype"]])
        if entry["dtype"] == "BF16":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        yield name, values.astype(np.float32, copy=False).reshape(entry["shape"])


def gguf_name(names: gguf.TensorNameMap, name: str) -> str:
    return names.get_name(name, (".weight", ".bias")) or fail(f"tensor {name} has no GGUF name")


def interleave_rotary_pairs(weights: Weights, heads: int) -> Weights:
    """Transformers rotates row i of a head with row i + half; ggml rotates neighbouring rows."""
    halves = weights.reshape(heads, 2, len(weights) // heads // 2, -1)
    return halves.swapaxes(1, 2).reshape(weights.shape)


def convert_llama(writer: gguf.GGUFWriter, config: Json, tensors: Tensors) -> Tensors:
    rope = config.get("rope_parameters") or config
    if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
        fail("scaled RoPE is not supported: use llama.cpp's convert_hf_to_gguf.py")
    shape = LlamaShape(
        layers=config["num_hidden_layers"],
        hidden=config["hidden_size"],
        ffn=config["intermediate_size"],
        heads=config["num_attention_heads"],
        kv_heads=config.get("num_key_value_heads") or config["num_attention_heads"],
        context=config["max_position_embeddings"],
        rope_base=rope.get("rope_theta", LlamaShape.rope_base),
        norm_epsilon=config["rms_norm_eps"],
    )
    shape.describe(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape.layers)
    rotated_heads = {"q_proj": shape.heads, "k_proj": shape.kv_heads}
    for name, weights in tensors:
        heads = rotated_heads.get(name.split(".")[-2])
        yield gguf_name(names, name), interleave_rotary_pairs(weights, heads) if heads else weights


def convert_granite_moe(writer: gguf.GGUFWriter, config: Json, tensors: Tensors) -> Tensors:
    """A Llama with experts and four scales. Each expert's gate and up matrices come as one."""
    writer.add_expert_count(config["num_local_experts"])
    writer.add_expert_used_count(config["num_experts_per_tok"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])

    def parted() -> Tensors:
        for name, weights in tensors:
            if name.endswith(".input_linear.weight"):
                layer = name.split(".")[2]
                for part, half in zip(("gate", "up"), np.split(weights, 2, axis=1), strict=True):
                    yield f"blk.{layer}.ffn_{part}_exps.weight", half
            else:
                yield name, weights

    return convert_llama(writer, config, parted())


def convert_gpt_neox(writer: gguf.GGUFWriter, config: Json, tensors: Tensors) -> Tensors:
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    head_size = config["hidden_size"] // heads
    writer.add_block_count(layers)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_rope_dimension_count(int(config["rotary_pct"] * head_size))
    writer.add_rope_freq_base(config["rotary_emb_base"])
    writer.add_parallel_residual(config.get("use_parallel_residual", True))
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPTNEOX, layers)
    for name, weights in tensors:
        if name.endswith((".attention.bias", ".attention.masked_bias", ".inv_freq")):
            continue
        # Transformers keeps Q, K and V of one head together; ggml wants all of Q first.
        if ".query_key_value." in name:
            by_head = weights.reshape(heads, 3, head_size, -1)
            yield gguf_name(names, name), by_head.swapaxes(0, 1).reshape(weights.shape)
        else:
            yield gguf_name(names, name), weights


def convert_gpt2(writer: gguf.GGUFWriter, config: Json, tensors: Tensors) -> Tensors:
    writer.add_block_count(config["n_layer"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(config.get("n_inner") or 4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_context_length(config["n_positions"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    for name, weights in tensors:
        if name.endswith((".attn.bias", ".attn.masked_bias")):
            continue  # These are causal masks, which llama.cpp makes itself.
        # GPT-2's Conv1D layers keep their matrices as (input, output).
        is_conv1d = name.endswith((".c_attn.weight", ".c_proj.weight", ".c_fc.weight"))
        yield gguf_name(names, name), weights.T if is_conv1d else weights


CONVERTERS: dict[str, Callable[[gguf.GGUFWriter, Json, Tensors], Tensors]] = {
    "llama": convert_llama,
    "granitemoe": convert_granite_moe,
    "gpt2": convert_gpt2,
    "gpt_neox": convert_gpt_neox,
}


def add_vocabulary(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    splitter = tokenizer["pre_tokenizer"] or {"type": "none"}
    steps = tuple(step["type"] for step in splitter.get("pretokenizers", [splitter]))
    if steps not in PRE_TOKENIZERS:
        fail(f"pre-tokenizer {'+'.join(steps)} is unknown: use llama.cpp's convert_hf_to_gguf.py")

    # The embedding table may have more rows than the tokenizer has tokens.
    tokens = {row: (f"[PAD{row}]", gguf.TokenType.UNUSED) for row in range(config["vocab_size"])}
    for text, row in tokenizer["model"]["vocab"].items():
        tokens[row] = (text, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    merges = tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[steps])
    writer.add_token_list([text for text, _ in tokens.values()])
    writer.add_token_types([kind for _, kind in tokens.values()])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="NAME", help="e.g. HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, required=True)
    parser.add_argument("--type", choices=TYPES, default="q8_0", help="default: %(default)s")
    arguments = parser.parse_args()
    model = arguments.model

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    config = download_json(model, "config.json")
    family = config.get("model_type", "unknown")
    if family not in CONVERTERS:
        fail(f"{model} is a {family} model; only {', '.join(CONVERTERS)} can be converted")

    writer = gguf.GGUFWriter(None, family.replace("_", ""))
    writer.add_name(model.rpartition("/")[2])
    add_vocabulary(writer, config, download_json(model, "tokenizer.json"))
    settings = download_json(model, "tokenizer_config.json")
    writer.add_add_bos_token(bool(settings.get("add_bos_token")))
    if settings.get("chat_template"):
        writer.add_chat_template(settings["chat_template"])

    tensors = read_safetensors(download(model, "model.safetensors"))
    write_gguf(
        arguments.output, writer, CONVERTERS[family](writer, config, tensors), arguments.type
    )


if __name__ == "__main__":
    main()
