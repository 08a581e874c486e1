"""Intercepts the loading of ONNX Runtime's sessions, and each way to run one.

Runs are taken at its C++ class. Its Python class has checked the inputs by then, so the profile
begins within microseconds of the pass.
"""

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from sonde._library import notice, recorder
from sonde.onnxruntime._options import Profiler, can_name_memory_files
from sonde.onnxruntime._session import Session, Wish, probe, say_untimed
from sonde.onnxruntime._tokens import IDS, MASK, PAST

_Method = Callable[..., Any]

# None for one that could not be understood.
_sessions: "weakref.WeakKeyDictionary[Any, Session | None]" = weakref.WeakKeyDictionary()
_bound_inputs: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


class _Loading(threading.local):
    """If a session fails to load, ONNX Runtime tries again with the CPU's provider alone."""

    # No key of a dictionary, since the program's subclass need not be hashable.
    owner: "weakref.ref[Any] | None" = None
    wanted_providers: Any = None


_loading = _Loading()

# Where each method has its RunOptions, and how to get its inputs from its arguments.
_RUNS: dict[str, tuple[int, Callable[..., Mapping[str, Any]]]] = {
    "run": (2, lambda _outputs, inputs, *_: inputs),
    "run_with_ort_values": (2, lambda inputs, *_: inputs),
    "run_with_iobinding": (1, lambda binding, *_: _bound_inputs.get(binding, {})),
    "run_with_ortvaluevector": (
        0,
        lambda _options, names, values, *_: {name: values[at] for at, name in enumerate(names)},
    ),
}


@functools.cache
def _profiler(kind: type) -> Profiler | None:
    profiler = Profiler(kind)
    if profiler.is_possible and can_name_memory_files():
        return profiler
    if probe().wish() == Wish.NONE:
        return None
    version = getattr(sys.modules.get("onnxruntime"), "__version__", "")
    say_untimed(
        "ONNX Runtime's nodes are not timed, since /proc is not this process's."
        if profiler.is_possible
        else f"Sonde cannot profile single runs of ONNX Runtime {version}, so its passes have no "
        "nodes.",
        "docs/onnx.md lists the versions that have nodes. With any version, set enable_profiling "
        "in the SessionOptions, and give that file to `sonde report`.",
    )
    return None


class _Watch:
    def __init__(self, native: Any) -> None:
        self._options_kind = native.RunOptions

    def _adopt(self, theirs: Any, path: str | None = None, providers: Any = None) -> None:
        """A session that cannot be understood must still run."""
        try:
            session = _sessions[theirs] = Session(theirs, path, _profiler(self._options_kind))
            session.check_providers(providers or ())
        except Exception as error:  # noqa: BLE001
            _sessions[theirs] = None
            notice(
                "unwatched-runtime",
                f"A session of ONNX Runtime is not watched: {error!r}.",
                "Sonde may not know this version of it. docs/onnx.md lists those that it does.",
            )

    def _session_of(self, theirs: Any) -> Session | None:
        if theirs not in _sessions:
            self._adopt(theirs)
        return _sessions[theirs]

    def around_load(self, original: _Method) -> _Method:
        def load(owner: Any, providers: Any, /, *arguments: Any, **named: Any) -> Any:
            path = os.fsdecode(owner._model_path) if getattr(owner, "_model_path", None) else None
            recorder().load_begin(b"load model")
            try:
                if _loading.owner is None or _loading.owner() is not owner:
                    _loading.owner, _loading.wanted_providers = weakref.ref(owner), providers
                result = original(owner, providers, *arguments, **named)
                _loading.owner = None
                self._adopt(owner._sess, path, _loading.wanted_providers)
                return result
            finally:
                recorder().end()

        return load

    def around_run(self, name: str, original: _Method) -> _Method:
        at, inputs_in = _RUNS[name]

        def run(theirs: Any, /, *arguments: Any, **named: Any) -> Any:
            session = self._session_of(theirs)
            if not session or len(arguments) <= at:
                return original(theirs, *arguments, **named)
            inputs: Mapping[str, Any] = {}
            with contextlib.suppress(Exception):
                inputs = inputs_in(*arguments)

            def call(options: Any) -> Any:
                return original(theirs, *arguments[:at], options, *arguments[at + 1 :], **named)

            return session.run(call, inputs, arguments[at])

        return run

    def around_async(self, original: _Method) -> _Method:
        """Such a run reads its options later, and must not find another's profile there."""

        def run(theirs: Any, outputs: Any, inputs: Any, then: Any, data: Any, options: Any) -> Any:
            session = self._session_of(theirs)
            if not session or not callable(then):
                return original(theirs, outputs, inputs, then, data, options)
            say_untimed(
                "The program uses run_async(), whose runs are not recorded.",
                "Nothing tells when such a run begins. Call run() on threads of your own.",
            )
            with contextlib.ExitStack() as stack:
                running = contextlib.ExitStack()
                stack.push(running).enter_context(session.unprofiled(options))

                def finish(*results: Any) -> Any:
                    running.close()
                    return then(*results)

                result = original(theirs, outputs, inputs, finish, data, options)
                stack.pop_all()
                return result

        return run


def _around_end_of_profile(original: _Method) -> _Method:
    def end_profiling(theirs: Any) -> Any:
        file = original(theirs)
        if session := _sessions.get(theirs):
            session.has_own_profile = False
        return file

    return end_profiling


def _around_binding(original: _Method) -> _Method:
    """It is given a name with a value or with an address and a layout, or nothing to clear."""

    def bind(binding: Any, /, *arguments: Any, **named: Any) -> Any:
        result = original(binding, *arguments, **named)
        if not arguments:
            _bound_inputs.pop(binding, None)
        elif arguments[0] in (IDS, MASK) or str(arguments[0]).startswith(PAST):
            value = arguments[1] if len(arguments) == 2 else None
            _bound_inputs.setdefault(binding, {})[arguments[0]] = value
        return result

    return bind


def _patch(owner: type, name: str, wrap: Callable[[_Method], _Method]) -> None:
    """An old version lacks some."""
    if original := getattr(owner, name, None):
        setattr(owner, name, functools.wraps(original)(wrap(original)))


def attach(module: ModuleType) -> None:
    """`module` defines the Python class InferenceSession."""
    probe()
    native = module.C
    watch = _Watch(native)
    _patch(module.InferenceSession, "_create_inference_session", watch.around_load)
    for name in _RUNS:
        _patch(native.InferenceSession, name, functools.partial(watch.around_run, name))
    _patch(native.InferenceSession, "run_async", watch.around_async)
    _patch(native.InferenceSession, "end_profiling", _around_end_of_profile)
    for name in ("bind_input", "bind_ortvalue_input", "clear_binding_inputs"):
        _patch(native.SessionIOBinding, name, _around_binding)
