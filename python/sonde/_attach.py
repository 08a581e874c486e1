"""Hands a runtime's modules to ours, as soon as the program has imported them."""

import contextlib
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from sonde._library import Error, notice

# A runtime's module, and the one of ours whose attach(module) is called once, right after the first
# has run. Its package may still be half imported then.
_ATTACHERS = {
    "onnxruntime.capi.onnxruntime_inference_collection": "sonde.onnxruntime._watch",
    "sonde.torch._watch": "sonde._other_version",
    "torch.distributed.distributed_c10d": "sonde._ranks",
    "torch": "sonde.torch._watch",
    "torch._dynamo.convert_frame": "sonde.torch._watch",
    "transformers.generation.utils": "sonde.torch._watch",
    "transformers.modeling_utils": "sonde.torch._watch",
    "transformers.tokenization_utils_base": "sonde.torch._watch",
    "vllm.v1.engine.core": "sonde.vllm._engine",
    "vllm.v1.worker.worker_base": "sonde.vllm._engine",
}

_waiting = dict(_ATTACHERS)
# "sonde", unless _launch.py has chosen another name.
_PACKAGE = __name__.partition(".")[0]


def _spec_if_running(name: str) -> ModuleSpec | None:
    """Of a module whose import has begun and not ended."""
    module = sys.modules.get(name)
    # Asking a lazy module for an attribute would run it.
    spec = object.__getattribute__(module, "__spec__") if isinstance(module, ModuleType) else None
    return spec if getattr(spec, "_initializing", False) else None


def _has_run(name: str) -> bool:
    return sys.modules.get(name) is not None and not _spec_if_running(name)


def _attach_after(spec: ModuleSpec) -> None:
    """importlib clears a spec's `_initializing` when the module has run. Listening for that leaves
    the loader as it is, adds no frame to tracebacks and warnings, and serves a running module too.
    """
    plain = type(spec)
    if hasattr(plain, "tells_sonde"):
        return

    def set_attribute(spec: ModuleSpec, name: str, value: object) -> None:
        plain.__setattr__(spec, name, value)
        if name == "_initializing" and not value:
            spec.__class__ = plain
            _attach_what_has_run()

    members = {"__setattr__": set_attribute, "__slots__": (), "tells_sonde": True}
    spec.__class__ = type(plain.__name__, (plain,), members)


def _attach(name: str, attacher: str) -> None:
    try:
        ours = importlib.import_module(_PACKAGE + attacher.removeprefix("sonde"))
        ours.attach(sys.modules[name])
    except Exception as error:  # noqa: BLE001
        with contextlib.suppress(Error):
            notice(
                "unwatched-runtime",
                f"Python loaded {name}, but Sonde could not watch it: {error!r}.",
                "Sonde may not know this version of it. docs/programs.md lists those that it does.",
            )


def _attach_what_has_run() -> None:
    # After `import sonde.torch`, the runtime is imported by the very module that attaches to it.
    for own in [name for name in list(sys.modules) if name.startswith(f"{_PACKAGE}.")]:
        if own != __name__ and (spec := _spec_if_running(own)):
            _attach_after(spec)
            return
    for name, attacher in list(_waiting.items()):
        # A program may use transformers' tokenizers without PyTorch, and must not get it from us.
        needs_torch = attacher.startswith("sonde.torch.") and not name.startswith("torch.")
        if _has_run(name) and (_has_run("torch") or not needs_torch) and _waiting.pop(name, ""):
            _attach(name, attacher)


def cancel(attacher: str) -> None:
    """That module of ours gets no further calls."""
    for name in _ATTACHERS:
        if _ATTACHERS[name] == attacher:
            _waiting.pop(name, "")


class _Finder:
    """Finds nothing itself: it marks what the finders behind it find."""

    # By this name, each version of the package knows that another is at work.
    attaches_sonde = True

    def __init__(self) -> None:
        # Another finder may also ask all the others.
        self._asked: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting or name in self._asked:
            return None
        self._asked.add(name)
        try:
            for finder in list(sys.meta_path):
                if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                    _attach_after(spec)
                    return spec
        finally:
            self._asked.discard(name)
        return None


def install() -> None:
    """May be called again, and in the middle of a runtime's import."""
    if any(hasattr(finder, "attaches_sonde") for finder in sys.meta_path):
        return
    sys.meta_path.insert(0, _Finder())
    for name in _waiting.keys() & sys.modules.keys():
        if spec := _spec_if_running(name):
            _attach_after(spec)
    _attach_what_has_run()
