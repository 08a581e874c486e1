"""What an engine's configuration says of its model, its limits and its tokens."""

import functools
from pathlib import Path
from typing import Any

from sonde._inference import Model
from sonde._library import recorder
from sonde.vllm._request import Pieces


def describe(config: Any) -> tuple[Model, int]:
    """With the size of its KV cache, in tokens."""
    about, cache, limits = config.model_config, config.cache_config, config.scheduler_config
    text = about.hf_text_config
    model = Model(
        Path(about.served_model_name).name,
        runtime="vLLM",
        path=about.model,
        architecture=text.model_type,
        quantization=about.quantization or str(about.dtype).removeprefix("torch."),
        layers=getattr(text, "num_hidden_layers", 0),
        heads=getattr(text, "num_attention_heads", 0),
        hidden=about.get_hidden_size(),
        # The tokens that stand for an image may lie outside it.
        vocabulary=0 if about.is_multimodal_model else about.get_vocab_size(),
        role="embedding" if about.runner_type == "pooling" else "main",
    )
    size = cache.kv_cache_size_tokens or 0
    recorder().describe_limits(
        model._handle, size, about.max_model_len, limits.max_num_batched_tokens, limits.max_num_seqs
    )
    return model, size


def block_of(config: Any, scheduler: Any) -> int | None:
    """As for SLOT_CACHE_BLOCK, or None without a prefix cache."""
    about = config.model_config
    if about.is_hybrid or about.is_attention_free or about.runner_type == "pooling":
        return 0
    return int(scheduler.block_size) if config.cache_config.enable_prefix_caching else None


def text_of(engine: Any) -> tuple[Pieces | None, frozenset[int]]:
    """The bytes of each token, if its tokenizer is one of Hugging Face's, and the special ones."""
    tokenizer: Any = getattr(engine.structured_output_manager, "tokenizer", None)
    if not hasattr(tokenizer, "added_tokens_decoder"):
        return None, frozenset()
    from sonde.torch._text import Vocabulary

    special = (token for token, added in tokenizer.added_tokens_decoder.items() if added.special)
    return functools.cache(Vocabulary(tokenizer).bytes_of), frozenset(special)
