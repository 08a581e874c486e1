"""Says which models are watched, and intercepts torch and transformers while any is.

Nothing is stored on a model, so it can be copied, pickled and collected as before.
"""

import functools
import inspect
import sys
import threading
import weakref
from types import ModuleType
from typing import Any

import torch

from sonde._library import c_text, notice, recorder
from sonde.torch import _anatomy, _patches
from sonde.torch._generation import Generation
from sonde.torch._hooks import is_being_traced
from sonde.torch._inputs import Inputs, first_tensor
from sonde.torch._passes import GRADIENTS_USED, Pass, unrecorded_call
from sonde.torch._patches import End, patch
from sonde.torch._probe import can_record_ops, probe
from sonde.torch._thread import Unrecorded, thread
from sonde.torch._watched import Watched, prompts

_Arguments = tuple[Any, ...]
_Named = dict[str, Any]

# A program that makes a module for each call must not fill the trace with models.
_MOST_MODELS = 256

_lock = threading.RLock()
# By id(), since a model need not be hashable. None for one that is to be left alone.
_models: dict[int, Watched | None] = {}


class _Choice:
    is_attached = False
    is_chosen = False  # the program names its models, or tells of its passes itself
    adopted = 0


def _is_run_by_module() -> bool:
    """`python -m sonde` watches every model, and with its steps."""
    return "sonde._runner" in sys.modules


def _keep(model: Any, watched: Watched | None) -> None:
    if id(model) not in _models:
        weakref.finalize(model, _models.pop, id(model), None).atexit = False
    _models[id(model)] = watched


def _tell_of_bare_forward() -> None:
    """Its call cannot be seen, and so the calls inside it are the outermost."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "forward":
        frame = frame.f_back
    owner = frame.f_locals.get("self") if frame else None
    if isinstance(owner, torch.nn.Module):
        notice(
            "forward-called",
            f"{type(owner).__name__}.forward() was called directly, so each module that it calls "
            "counts as a model.",
            "Call the model itself, as in model(x).",
            is_warning=False,
        )


def _adopt(model: Any) -> Watched | None:
    """A module without weights, such as a loss or an image transform, is no model."""
    if next(model.parameters(), None) is None:
        return None
    with _lock:
        _Choice.adopted += 1
        if _Choice.adopted > _MOST_MODELS:
            notice(
                "unwatched-model",
                f"The program has run over {_MOST_MODELS} models, and the rest are not watched.",
                "Choose those that matter with sonde.torch.watch().",
            )
            return None
        _tell_of_bare_forward()
        _keep(model, Watched(None, None, wants_steps=_is_run_by_module()))
        return _models[id(model)]


def _watched(model: Any) -> Watched | None:
    if id(model) in _models:
        return _models[id(model)]
    watches_all = _Choice.is_attached and (_is_run_by_module() or not _Choice.is_chosen)
    return _adopt(model) if watches_all else None


def _is_inference() -> bool:
    """Not a compiler's run, a checkpoint's in a backward pass, or part of an engine's step."""
    return not (
        thread.compilations
        or is_being_traced()
        or torch._C._current_graph_task_id() >= 0
        or probe().is_in_step()
    )


def _leave_alone(model: Any, error: Exception) -> None:
    _keep(model, None)
    _patches.tell_of_failure(type(model).__name__, error)
    if _Choice.is_chosen:
        print(f"sonde: {type(model).__name__} is not watched: {error!r}", file=sys.stderr)


def _begin_inner_module(module: Any, arguments: _Arguments, named: _Named) -> End | None:
    outer: Pass = thread.current
    if thread.compilations or is_being_traced():
        return None
    if module is not outer.described.encoder():
        return outer.described.hooks.by_module[id(module)].begin(module, arguments, named)
    watched = _models.get(id(outer.module))
    if watched is None:
        return None
    with Unrecorded():
        inputs, requests = Inputs(arguments, named), [member.request for member in outer.members]
        return watched.begin_encoder(outer.module, module, inputs, requests).end


def _begin_module(arguments: _Arguments, named: _Named) -> End | None:
    module, arguments = arguments[0], arguments[1:]
    if thread.current:
        return _begin_inner_module(module, arguments, named)
    if not _is_inference():
        return None
    generation = thread.generation
    try:
        if generation and (end := generation.begin_call(module, arguments, named)):
            return end  # type: ignore[no-any-return]
        given = first_tensor([arguments, named])
        if isinstance(given, torch._subclasses.FakeTensor) or getattr(given, "is_meta", False):
            return None
        if watched := _watched(module):
            return watched.begin_call(module, arguments, named)
    except Exception as error:  # noqa: BLE001
        _leave_alone(generation.model if generation else module, error)
        thread.generation = None
    return unrecorded_call() if id(module) in _models else None


def _begin_generate(arguments: _Arguments, named: _Named) -> End | None:
    outer = thread.generation
    if thread.place is not None or (outer and outer.is_drafting) or not _is_inference():
        return None
    watched = _watched(arguments[0])
    own = watched and Generation(watched, arguments[0], arguments[1:], named, _draft_watched)
    thread.generation = own

    def end(_result: Any, error: BaseException | None) -> None:
        thread.generation = outer
        if own:
            own.end(error)

    return end


def _draft_watched(model: Any) -> Watched | None:
    """The draft of a watched model is watched with it."""
    return _models[id(model)] if id(model) in _models else _adopt(model)


def _own_generation(model: Any) -> Any:
    generation = thread.generation
    is_own = generation and generation.model is model and not generation.is_drafting
    return generation if is_own else None


def _begin_making(intercept: str, arguments: _Arguments, named: _Named) -> End | None:
    """Of a part of generate()'s loop, for which the generation has a stand-in."""
    generation = _own_generation(arguments[0])
    if generation is None:
        return None
    generation.configure(named.get("generation_config", arguments[1] if arguments[1:] else None))
    return lambda part, error: None if error else getattr(generation, intercept)(part)


def _end_span(_result: Any, _error: BaseException | None) -> None:
    recorder().end()


def _begin_tokenizer(arguments: _Arguments, named: _Named) -> End:
    recorder().begin(b"tokenize", None, 0)

    def end(encoding: Any, error: BaseException | None) -> None:
        recorder().end()
        if error is None and len(arguments) < 3 and named.get("text_pair") is None:
            text = arguments[1] if len(arguments) > 1 else named.get("text")
            prompts.remember(arguments[0], text, encoding)

    return end


def _begin_loading(_arguments: _Arguments, _named: _Named) -> End:
    recorder().load_begin(b"load model")
    return _end_span


def _begin_compiling(arguments: _Arguments, _named: _Named) -> End:
    """A compiler runs ops and modules too, on tensors without values."""
    code, unrecorded = arguments[0], Unrecorded()
    place = f"{code.co_filename.rpartition('/')[2]}:{code.co_firstlineno}"
    probe().compile_begin(c_text(f"compile {code.co_name} ({place})"))
    if thread.place is None and not _Choice.is_chosen:
        notice(
            "compiled-function",
            "torch.compile() compiled a function outside any model's call. A model that such a "
            "function calls is not recorded.",
            "Compile the model itself, as in torch.compile(model) or model.compile().",
            is_warning=False,
        )
    unrecorded.__enter__()
    thread.compilations += 1

    def end(_result: Any, _error: BaseException | None) -> None:
        thread.compilations -= 1
        unrecorded.__exit__()
        recorder().end()

    return end


def _begin_backward(_arguments: _Arguments, _named: _Named) -> None:
    probe().extra_work(0, 0, GRADIENTS_USED)


def _class_in(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def _patch_what_is_loaded() -> None:
    can_record_ops()
    patch(torch.nn.Module, "__call__", _begin_module, _patches.tracking_modules)
    patch("torch.autograd", "_engine_run_backward", _begin_backward)
    patch("torch._dynamo.convert_frame", "_compile", _begin_compiling)
    patch(_class_in(_anatomy.MODELS, "PreTrainedModel"), "from_pretrained", _begin_loading)
    generator = _class_in("transformers.generation.utils", "GenerationMixin")
    patch(generator, "generate", _begin_generate)
    for name, intercept in {
        "_get_logits_processor": "intercept_processors",
        "_get_stopping_criteria": "intercept_criteria",
        "_get_candidate_generator": "intercept_drafter",
    }.items():
        if generator and not hasattr(generator, name):
            _patches.tell_of_failure("A part of transformers' generate()", AttributeError(name))
        patch(generator, name, functools.partial(_begin_making, intercept))
    tokenizer = _class_in("transformers.tokenization_utils_base", "PreTrainedTokenizerBase")
    for name in ("__call__", "encode"):
        patch(tokenizer, name, _begin_tokenizer)


def attach(_module: ModuleType) -> None:
    """Each model is watched from its first call."""
    with _lock:
        _Choice.is_attached = True
        _patch_what_is_loaded()


def leave_alone() -> None:
    """For an engine that tells of its requests and passes itself."""
    _Choice.is_chosen = True


class Watch:
    """What watch() returns. As a context manager, it is removed at the end of the block."""

    def __init__(self, model: Any, watched: Watched) -> None:
        self._model = weakref.ref(model)
        self._watched = watched

    def remove(self) -> None:
        """Stops watching the model."""
        with _lock:
            model = self._model()
            if model is not None and _models.get(id(model)) is self._watched:
                _models[id(model)] = None
            if not _Choice.is_attached and not any(
                one and one.is_named for one in _models.values()
            ):
                _patches.unpatch()
                prompts.forget()

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def watch(model: "torch.nn.Module", tokenizer: object = None, steps: str | None = None) -> Watch:
    """Records this model whenever anything records, and from now on no model that is not named so.

    A Hugging Face decoder also gets its steps, with the statistics of their tensors. `steps` names
    those to record, such as "attn,mlp". The `tokenizer` gives tokens their text. Watching a model
    again replaces the earlier watch.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"cannot watch a {type(model).__name__}: it is no torch.nn.Module")
    kind = _class_in("transformers.tokenization_utils_base", "PreTrainedTokenizerBase") or ()
    if tokenizer is not None and not isinstance(tokenizer, kind):
        raise TypeError(f"a {type(tokenizer).__name__} is no tokenizer of transformers")
    # An adapter or torch.compile() wraps the decoder that does the work.
    core = _anatomy.core_of(model)
    inner = core if _anatomy.is_decoder(core) else model
    watched = Watched(tokenizer, steps, wants_steps=True)
    watched.is_named = True
    watched.described(inner)
    with _lock:
        _Choice.is_chosen = True
        _keep(inner, watched)
        _patch_what_is_loaded()
    return Watch(inner, watched)
