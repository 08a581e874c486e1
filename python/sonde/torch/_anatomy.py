"""Finds which of a decoder's modules are which steps, and describes the model."""

import re
from pathlib import PurePath
from typing import Any

import torch

from sonde._inference import Model, Step
from sonde.torch._configuration import metadata_of
from sonde.torch._text import Vocabulary

# Matched against a block's child's name and class. The first wins: `attn_norm` is a norm.
_PARTS = (
    (re.compile(r"norm", re.IGNORECASE), Step.LAYER_NORM),
    (re.compile(r"attention|attn", re.IGNORECASE), Step.ATTENTION),
    (re.compile(r"mlp|ffn|feed_?forward|moe", re.IGNORECASE), Step.FFN),
)
TYPE_NAMES = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}

Places = dict[Any, tuple[Step, int | None]]


def activations_in(value: object) -> Any:
    first = value[0] if isinstance(value, tuple | list) and value else value
    # Subclasses, such as sharded tensors, and vmap's wrappers may have no values to read.
    if type(first) is not torch.Tensor or torch._C._functorch.is_functorch_wrapped_tensor(first):
        return None
    tensor: Any = first
    return tensor if tensor.is_floating_point() and not tensor.is_nested else None


def _step_of(name: str, module: Any) -> Step | None:
    if isinstance(module, torch.nn.Dropout | torch.nn.Identity):
        return None
    words = f"{name} {type(module).__name__}"
    return next((step for pattern, step in _PARTS if pattern.search(words)), None)


def _size_of(config: Any, name: str) -> int:
    size = getattr(config.get_text_config(), name, None)
    return size if isinstance(size, int) else 0


def _blocks_of(model: Any) -> tuple[Any, Any]:
    """The list of blocks, and the module that holds it. A vision tower has such a list too."""
    layers = _size_of(model.config, "num_hidden_layers")
    lists = [
        (child, parent)
        for parent in model.modules()
        for child in parent.children()
        if isinstance(child, torch.nn.ModuleList)
    ]
    likely = [pair for pair in lists if len(pair[0]) == layers] or lists
    if len(likely) == 1:
        return likely[0]
    return max(
        likely,
        key=lambda pair: sum(weight.numel() for weight in pair[0].parameters()),
        default=([], model),
    )


def _ends_of(model: Any) -> tuple[Any, Any]:
    """The embedding and the head. Either may be None."""
    try:
        return model.get_input_embeddings(), model.get_output_embeddings()
    except (NotImplementedError, AttributeError):
        return None, None


def places_in(model: Any) -> Places:
    """The step and layer of each module that is one."""
    blocks, holder = _blocks_of(model)
    places: Places = {
        child: (Step.LAYER_NORM, None)
        for name, child in holder.named_children()
        if _step_of(name, child) is Step.LAYER_NORM
    }
    for layer, block in enumerate(blocks):
        places[block] = (Step.TRANSFORMER_BLOCK, layer)
        for name, child in block.named_children():
            if step := _step_of(name, child):
                places[child] = (step, layer)
    for module, end in zip(_ends_of(model), (Step.EMBED, Step.LM_HEAD), strict=True):
        if isinstance(module, torch.nn.Module):
            places[module] = (end, None)
    return places


def _quantization_of(model: Any) -> str:
    method = getattr(model, "quantization_method", None)
    if method:
        return str(getattr(method, "value", method))
    return TYPE_NAMES.get(model.dtype, str(model.dtype).removeprefix("torch."))


def describe(model: Any, vocabulary: Vocabulary | None, steps: str | None, on_host: bool) -> Model:
    embedding, head = _ends_of(model)
    hidden = _size_of(model.config, "hidden_size")
    logits = getattr(head, "out_features", 0)
    blocks, holder = _blocks_of(model)
    source = str(model.name_or_path or "")
    # Some models embed at another width, or read ids that they cannot write. Those go unchecked.
    return Model(
        PurePath(source).name or type(model).__name__,
        layers=len(blocks),
        hidden=hidden if getattr(embedding, "embedding_dim", hidden) == hidden else 0,
        vocabulary=logits if getattr(embedding, "num_embeddings", logits) <= logits else 0,
        heads=_size_of(model.config, "num_attention_heads"),
        quantization=_quantization_of(model),
        architecture=model.config.model_type,
        runtime="PyTorch",
        path=source,
        parameters=sum(weight.numel() for weight in model.parameters()),
        weight_bytes=sum(weight.numel() * weight.element_size() for weight in model.parameters()),
        bos_token=vocabulary.bos_token() if vocabulary else None,
        unknown_token=vocabulary.unknown_token() if vocabulary else None,
        host_time=not on_host,
        steps=steps,
        metadata=metadata_of(model.config.get_text_config(), blocks, holder),
    )
