"""Says which models are watched, and intercepts transformers' classes while any is.

Nothing is stored on a model, so it can be copied, pickled and collected as before.
"""

import functools
import sys
import threading
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from sonde._library import recorder
from sonde._spans import span
from sonde.torch._forward import is_being_traced, is_in_pass
from sonde.torch._watched import Around, Watched, prompts

_Method = Callable[..., Any]

_lock = threading.RLock()
# None for a model that is to be left alone.
_models: "weakref.WeakKeyDictionary[Any, Watched | None]" = weakref.WeakKeyDictionary()
_watches_all = threading.Event()
# What a class itself had under a name, if anything, and what it has now.
_patches: dict[tuple[type, str], tuple[_Method | None, _Method]] = {}


def _is_decoder(model: Any) -> bool:
    config = getattr(model, "config", None)
    is_one_way = hasattr(config, "get_text_config") and not getattr(config, "is_encoder_decoder", 0)
    return is_one_way and hasattr(type(model), "_sample")


def _leave_alone(model: Any, reason: str) -> None:
    _models[model] = None
    print(f"sonde: {type(model).__name__} is not watched: {reason}", file=sys.stderr)


def _adopt(model: Any) -> Watched | None:
    with _lock:
        if model not in _models:
            _models[model] = Watched(None, None) if _is_decoder(model) else None
            if getattr(getattr(model, "config", None), "is_encoder_decoder", False):
                _leave_alone(model, "it has an encoder")
        return _models[model]


def _watched(model: Any) -> Watched | None:
    """None unless this call is to be recorded."""
    if is_being_traced() or not recorder().active or is_in_pass():
        return None
    return _adopt(model) if _watches_all.is_set() else _models.get(model)


def _recorded(prepare: Callable[..., Around], original: _Method) -> _Method:
    """A model that cannot be understood must still run."""

    def method(model: Any, /, *arguments: Any, **named: Any) -> Any:
        around = None
        if watched := _watched(model):
            try:
                around = prepare(watched, model, arguments, named)
            except Exception as error:  # noqa: BLE001
                _leave_alone(model, repr(error))
        if around is None:
            return original(model, *arguments, **named)
        with around:
            return original(model, *arguments, **named)

    return method


def _around_tokenizer(original: _Method) -> _Method:
    def tokenize(tokenizer: Any, /, *arguments: Any, **named: Any) -> Any:
        if not recorder().active:
            return original(tokenizer, *arguments, **named)
        with span("tokenize"):
            encoding = original(tokenizer, *arguments, **named)
        if len(arguments) < 2 and named.get("text_pair") is None:
            prompts.remember(tokenizer, arguments[0] if arguments else named.get("text"), encoding)
        return encoding

    return tokenize


def _patch(owner: type, name: str, wrap: Callable[[_Method], _Method]) -> None:
    if (owner, name) not in _patches:
        original = getattr(owner, name)
        wrapper = functools.wraps(original)(wrap(original))
        _patches[owner, name] = (vars(owner).get(name), wrapper)
        setattr(owner, name, wrapper)


def _patch_module(module: ModuleType) -> None:
    """`module` defines the base class of models, or that of tokenizers."""
    if module.__name__.endswith("modeling_utils"):
        from transformers.generation.utils import GenerationMixin

        _patch(
            module.PreTrainedModel, "__call__", functools.partial(_recorded, Watched.around_call)
        )
        _patch(GenerationMixin, "_sample", functools.partial(_recorded, Watched.around_loop))
    else:
        for name in ("__call__", "encode"):
            _patch(module.PreTrainedTokenizerBase, name, _around_tokenizer)


def _unpatch() -> None:
    """A patch that another library has wrapped since must stay, and does nothing."""
    for (owner, name), (own, wrapper) in list(_patches.items()):
        if vars(owner).get(name) is not wrapper:
            continue
        del _patches[owner, name]
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)
    prompts.forget()


def watch_all(module: ModuleType) -> None:
    """For `python -m sonde`: each decoder is watched from its first call."""
    with _lock:
        _watches_all.set()
        _patch_module(module)


class Watch:
    """What watch() returns. As a context manager, it is removed at the end of the block."""

    def __init__(self, model: Any, watched: Watched) -> None:
        self._model = weakref.ref(model)
        self._watched = watched

    def remove(self) -> None:
        """Stops watching the model."""
        with _lock:
            model = self._model()
            if model is not None and _models.get(model) is self._watched:
                _models[model] = None
            if not _watches_all.is_set() and not any(_models.values()):
                _unpatch()

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def watch(model: "torch.nn.Module", tokenizer: object = None, steps: str | None = None) -> Watch:
    """Records a Hugging Face decoder's calls and generations, whenever anything records.

    The `tokenizer` gives tokens their text. `steps` names those to record, such as "attn,mlp".
    Watching a model again replaces the earlier watch.
    """
    from transformers import modeling_utils, tokenization_utils_base

    # An adapter or torch.compile() wraps the model that does the work.
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    inner = next((one for one in modules if isinstance(one, modeling_utils.PreTrainedModel)), None)
    if not _is_decoder(inner):
        raise TypeError(
            f"cannot watch a {type(model).__name__}: it is no Hugging Face decoder, such as "
            "AutoModelForCausalLM loads. Mark the steps of other models with sonde.Model."
        )
    if not isinstance(tokenizer, tokenization_utils_base.PreTrainedTokenizerBase | None):
        raise TypeError(f"a {type(tokenizer).__name__} is no tokenizer of transformers")
    watched = Watched(tokenizer, steps)
    watched.description(inner)
    with _lock:
        _models[inner] = watched
        _patch_module(modeling_utils)
        _patch_module(tokenization_utils_base)
    return Watch(inner, watched)
