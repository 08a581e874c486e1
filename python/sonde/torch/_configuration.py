"""What a model's configuration and modules say of its arithmetic, under GGUF's names.

Whatever a port may reach in another way is left out, since a wrong entry would be a false alarm.
"""

from collections.abc import Sequence
from typing import Any

# llama.cpp gets some scalings as a weight, with a factor for each frequency.
_SCALINGS = {
    "default": "none",
    "linear": "linear",
    "yarn": "yarn",
    "llama3": "factors",
    "longrope": "factors",
}
_GRANITE_SCALES = {
    "embedding_scale": "embedding_multiplier",
    "residual_scale": "residual_multiplier",
    "logit_scale": "logits_scaling",
}

Entries = dict[str, object]


def _setting(config: Any, name: str) -> Any:
    try:
        return getattr(config, name, None)
    except RuntimeError:  # transformers refuses to give one value for what differs between layers
        return None


def _rope_of(config: Any, holder: Any, layer: int) -> Entries:
    rope, prefix = _setting(config, "rope_parameters") or {}, ""
    kinds = _setting(config, "layer_types") or ()
    if layer < len(kinds) and kinds[layer] in rope:
        rope, prefix = rope[kinds[layer]] or {}, f"{kinds[layer]}_"
    scaling = _SCALINGS.get(rope.get("rope_type", ""))
    if scaling is None:
        return {}
    factor = rope.get("factor") if scaling in ("linear", "yarn") else 1
    frequencies = getattr(getattr(holder, "rotary_emb", None), f"{prefix}inv_freq", None)
    return {
        "rope.freq_base": rope.get("rope_theta"),
        "rope.dimension_count": None if frequencies is None else 2 * len(frequencies),
        "rope.scaling.type": "none" if scaling == "linear" and factor == 1 else scaling,
        "rope.scaling.factor": factor,
        "rope.scaling.original_context_length": (
            rope.get("original_max_position_embeddings") if scaling == "yarn" else None
        ),
    }


def _modules_of(block: Any) -> Entries:
    """Of the block's first norm, and of its attention."""
    entries: Entries = {}
    for module in block.children():
        kind = type(module).__name__
        if "Norm" in kind:
            key = "layer_norm_rms_epsilon" if "RMS" in kind else "layer_norm_epsilon"
            epsilon = getattr(module, "variance_epsilon", getattr(module, "eps", None))
            entries.setdefault(f"attention.{key}", epsilon)
        elif "Attention" in kind:
            entries["attention.scale"] = getattr(module, "scaling", None)
            if hasattr(module, "attn_logit_softcapping"):
                entries["attn_logit_softcapping"] = module.attn_logit_softcapping or 0
    return entries


def _window_of(config: Any) -> object:
    """0 for none. A file may give a window to a class that has no use for it."""
    kinds = set(_setting(config, "layer_types") or ["sliding_attention"])
    has_other_kinds = kinds - {"full_attention", "sliding_attention"}
    if has_other_kinds or not hasattr(type(config), "sliding_window"):
        return None
    return _setting(config, "sliding_window") if "sliding_attention" in kinds else 0


def _is_plain(value: object) -> bool:
    return isinstance(value, int | float | str)


def metadata_of(config: Any, blocks: Sequence[Any], holder: Any) -> Entries:
    """An entry that differs between layers has a value for each, with commas between."""
    is_latent = _setting(config, "kv_lora_rank") is not None  # its port has one head of keys
    entries: Entries = {
        "attention.head_count": _setting(config, "num_attention_heads"),
        "attention.head_count_kv": None if is_latent else _setting(config, "num_key_value_heads"),
        "attention.sliding_window": _window_of(config),
        "expert_used_count": _setting(config, "num_experts_per_tok"),
    }
    if config.model_type.startswith("granite"):
        entries |= {key: _setting(config, name) for key, name in _GRANITE_SCALES.items()}
    layers = [_rope_of(config, holder, at) | _modules_of(block) for at, block in enumerate(blocks)]
    for key in dict.fromkeys(key for layer in layers for key in layer):
        values = [str(layer[key]) if _is_plain(layer.get(key)) else "" for layer in layers]
        entries[key] = values[0] if len(set(values)) == 1 else ",".join(values)
    return {key: value for key, value in entries.items() if _is_plain(value) and value != ""}
