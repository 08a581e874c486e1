"""Finds a model's layers, which of a decoder's modules are which steps, and describes the model."""

import collections
import re
import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import torch

from sonde._inference import Model, Step
from sonde.torch._configuration import metadata_of
from sonde.torch._inputs import is_plain
from sonde.torch._text import Vocabulary

MODELS = "transformers.modeling_utils"
# What torch.compile() and DistributedDataParallel put before the names of a model's modules.
_WRAPPERS = re.compile(r"^((_orig_mod|module)(\.|$))+")
_POSITIONS = re.compile(r"(^|\.)(wpe|\w*pos\w*)$")
# Matched against a block's child's name and class. The first wins: `attn_norm` is a norm.
_PARTS = (
    (re.compile(r"norm", re.IGNORECASE), Step.LAYER_NORM),
    (re.compile(r"attention|attn", re.IGNORECASE), Step.ATTENTION),
    (re.compile(r"mlp|ffn|feed_?forward|moe", re.IGNORECASE), Step.FFN),
)
TYPE_NAMES = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}

Places = dict[Any, tuple[Step, int | None]]


class Named(NamedTuple):
    name: str
    module: Any
    layer: int  # -1 for none
    is_block: bool  # it is the whole layer


def activations_in(value: object) -> Any:
    if isinstance(value, dict):
        value = list(value.values())
    tensor: Any = value[0] if isinstance(value, tuple | list) and value else value
    return tensor if is_plain(tensor) and tensor.is_floating_point() else None


def _size(module: Any) -> int:
    weights = (one for one in module.parameters() if not torch.nn.parameter.is_lazy(one))
    return sum(weight.numel() for weight in weights)


def core_of(model: Any) -> Any:
    """The Hugging Face model that it is or mostly consists of, or None."""
    kind = getattr(sys.modules.get(MODELS), "PreTrainedModel", ())
    core = next((one for one in model.modules() if isinstance(one, kind)), None)
    return core if core is model or (core is not None and 2 * _size(core) > _size(model)) else None


def encoder_of(core: Any) -> Any:
    """None unless there is a decoder too. T5's encoder by itself has the whole's configuration."""
    has_both = core is not None and getattr(core.config, "is_encoder_decoder", False)
    encoder = core.get_encoder() if has_both and hasattr(core, "get_encoder") else None
    decoder = core.get_decoder() if encoder is not None and hasattr(core, "get_decoder") else None
    return encoder if decoder is not None and core not in (encoder, decoder) else None


def _generates(core: Any) -> bool:
    return core is not None and bool(core.can_generate()) and _ends_of(core)[1] is not None


def is_decoder(core: Any) -> bool:
    return _generates(core) and not getattr(core.config, "is_encoder_decoder", False)


def source_of(core: Any) -> str:
    return str(getattr(core, "name_or_path", None) or "")


def is_position_embedding(name: str, module: Any) -> bool:
    return isinstance(module, torch.nn.Embedding) and bool(_POSITIONS.search(name))


def _token_embedding(modules: Sequence[Named]) -> Any:
    embeddings = (
        module
        for name, module, *_ in modules
        if isinstance(module, torch.nn.Embedding) and not is_position_embedding(name, module)
    )
    return next(embeddings, None)


def reads_tokens(core: Any, modules: Sequence[Named]) -> bool:
    """Where a module takes time first, the model's input may be either way round."""
    is_time_first = any(getattr(one.module, "batch_first", True) is False for one in modules)
    has_embedding = _token_embedding(modules) is not None
    return is_decoder(core) or (has_embedding and (core is not None or not is_time_first))


def logits_of(core: Any, modules: Sequence[Named]) -> int:
    """How many it has for the next token, or 0. A masked language model has them for other ends."""
    if core is not None:
        return getattr(_ends_of(core)[1], "out_features", 0) if _generates(core) else 0
    size = getattr(_token_embedding(modules), "num_embeddings", 0)
    return size if any(getattr(one.module, "out_features", 0) == size for one in modules) else 0


def _blocks_among(modules: Sequence[Any], layers: int) -> Sequence[Any]:
    """The list that is as long as the configuration says. Failing that, all modules of the class
    that is repeated in lists and holds the most weights, as a ResNet's blocks do."""
    lists = [one for one in modules if isinstance(one, torch.nn.ModuleList | torch.nn.Sequential)]
    likely = [one for one in lists if isinstance(one, torch.nn.ModuleList) and len(one) == layers]
    if likely:
        return list(max(likely, key=_size))
    by_class = collections.defaultdict(list)
    for child in (child for one in lists for child in one.children()):
        if child._modules and not isinstance(child, torch.nn.ModuleList):
            by_class[type(child)].append(child)
    repeated = [same for same in by_class.values() if len(same) > 1]
    # A class of stages holds the same weights as that of the blocks in them.
    return max(repeated, key=lambda same: (sum(map(_size, same)), len(same)), default=[])


def modules_of(model: Any, whole: Any, left_out: Any) -> list[Named]:
    """Those of `model`, under the names that they have in `whole`. The encoder that is `left_out`
    may share its embedding with the rest."""
    named = list(whole.named_modules(remove_duplicate=False))
    start = next(name for name, module in named if module is model)
    skipped = next((name for name, module in named if module is left_out), None)
    names: dict[int, tuple[str, Any]] = {}
    for name, module in named:
        is_inside = not start or f"{name}.".startswith(f"{start}.")
        if is_inside and (skipped is None or not f"{name}.".startswith(f"{skipped}.")):
            names.setdefault(id(module), (_WRAPPERS.sub("", name), module))
    core = core_of(whole)
    layers = 0 if core is None else _size_of(core.config, "num_hidden_layers")
    blocks = _blocks_among([module for _, module in names.values()], layers)
    layer_of = {id(inner): at for at, block in enumerate(blocks) for inner in block.modules()}
    are_blocks = set(map(id, blocks))
    return [
        Named(name, module, layer_of.get(key, -1), key in are_blocks)
        for key, (name, module) in names.items()
    ]


def _step_of(name: str, module: Any) -> Step | None:
    if isinstance(module, torch.nn.Dropout | torch.nn.Identity):
        return None
    words = f"{name} {type(module).__name__}"
    return next((step for pattern, step in _PARTS if pattern.search(words)), None)


def text_config_of(config: Any) -> Any:
    return config.get_text_config() if hasattr(config, "get_text_config") else config


def _size_of(config: Any, name: str) -> int:
    size = getattr(text_config_of(config), name, None)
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


def computed_type(weight: Any) -> Any:
    kind = weight.device.type
    is_cast = kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(kind) if is_cast else weight.dtype


def _quantization_of(core: Any, weights: Sequence[Any]) -> str:
    method = getattr(core, "quantization_method", None)
    if method:
        return str(getattr(method, "value", method))
    dtype = computed_type(max(weights, key=torch.numel)) if weights else ""
    return TYPE_NAMES.get(dtype, str(dtype).removeprefix("torch."))


def _checks_of_decoder(core: Any, vocabulary: Vocabulary | None) -> dict[str, Any]:
    """Some models embed at another width, or read ids that they cannot write. Those are left 0."""
    embedding, head = _ends_of(core)
    hidden, logits = _size_of(core.config, "hidden_size"), getattr(head, "out_features", 0)
    return {
        "hidden": hidden if getattr(embedding, "embedding_dim", hidden) == hidden else 0,
        "vocabulary": logits if getattr(embedding, "num_embeddings", logits) <= logits else 0,
        "bos_token": vocabulary.bos_token() if vocabulary else None,
        "unknown_token": vocabulary.unknown_token() if vocabulary else None,
        "metadata": metadata_of(text_config_of(core.config), *_blocks_of(core)),
    }


def describe(
    described: Any,
    whole: Any,
    modules: Sequence[Named],
    weights: Sequence[Any],
    vocabulary: Vocabulary | None,
    steps: str | None,
) -> Model:
    core = core_of(whole)
    source = source_of(core)
    unwrapped = next(one.module for one in reversed(modules) if one.name == modules[0].name)
    kind = type(core if core is not None else unwrapped).__name__
    name = PurePath(source).name or getattr(unwrapped, "original_name", kind)
    if described.role == "encoder":
        name += " text" if described.reads_tokens else " encoder"
    checks: dict[str, Any] = {}
    if is_decoder(core):
        checks = _checks_of_decoder(core, vocabulary)
    elif described.role == "encoder":
        checks = {"vocabulary": getattr(_token_embedding(modules), "num_embeddings", 0)}
    return Model(
        name,
        layers=sum(one.is_block for one in modules),
        heads=0 if core is None else _size_of(core.config, "num_attention_heads"),
        quantization=_quantization_of(core, weights),
        architecture="" if core is None else core.config.model_type,
        runtime="PyTorch",
        # By it, a reader ties an encoder to its decoder.
        path=source or (kind if encoder_of(core) is not None else ""),
        parameters=sum(weight.numel() for weight in weights),
        weight_bytes=sum(weight.numel() * weight.element_size() for weight in weights),
        host_time=not described.is_on_host,
        steps=steps,
        role=described.role,
        **checks,
    )
