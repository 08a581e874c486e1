"""The hooks on a model's modules, for its steps and for --tensors. A plain recording has none."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from sonde._inference import Step
from sonde._library import recorder
from sonde.torch import _operations, _values
from sonde.torch._anatomy import Places, places_in
from sonde.torch._patches import attempt, uncompiled
from sonde.torch._steps import odd_shapes_skipped
from sonde.torch._thread import Unrecorded, thread


def is_being_traced() -> bool:
    """A compiler must see the model alone."""
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())


def _hook(hooks: "Hooks", action: Callable[..., None]) -> Callable[..., None]:
    """`action` gets the pass, and then the hook's own arguments."""

    def act(*arguments: Any) -> None:
        if thread.current and thread.current.described.hooks is hooks:
            with Unrecorded():
                action(thread.current, *arguments)

    def hook(*arguments: Any) -> None:
        if not is_being_traced():
            attempt(act, *arguments)

    return uncompiled(hook)


def _begin_step(
    place: tuple[Step, int | None], current: Any, module: Any, arguments: Any, named: Any
) -> None:
    current.steps.begin(module, *place, arguments or named.get("hidden_states"))


def _end_step(current: Any, module: Any, _: object, output: object) -> None:
    current.steps.end(module, output)


def _record_values(record: _operations.Recorder, _: Any, *arguments: Any) -> None:
    with odd_shapes_skipped():
        record(*arguments)


class _Rotation:
    """Wraps the function with which a family's models apply RoPE, which no hook can reach."""

    NAME = "apply_rotary_pos_emb"
    _lock = threading.Lock()

    def __init__(self, source: Any, original: Callable[..., object]) -> None:
        self._source = source
        self._original = original
        self._users = 0
        functools.update_wrapper(self, original, updated=())

    @classmethod
    def wrap_in(cls, source: Any) -> "_Rotation | None":
        with cls._lock:
            found = getattr(source, cls.NAME, None)
            if found is None:
                return None
            wrapper = found if isinstance(found, cls) else cls(source, found)
            wrapper._users += 1
            setattr(source, cls.NAME, wrapper)
            return wrapper

    def remove(self) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0 and getattr(self._source, self.NAME) is self:
                setattr(self._source, self.NAME, self._original)

    def __call__(self, *arguments: Any, **named: Any) -> object:
        rotated = self._original(*arguments, **named)
        current = None if is_being_traced() or self._users == 0 else thread.current
        layer = current.steps.layer() if current else None
        if current and current.has_values and layer is not None:
            with Unrecorded(), odd_shapes_skipped():
                _operations.record_rotation(current.described.config, layer, rotated)
        return rotated


class Hooks:
    """They are on the modules only during recorded calls.

    So they cost nothing otherwise, follow the program's own hooks, and are in no copy of the model.
    """

    def __init__(self, described: Any, wants_steps: bool) -> None:
        self._described = described
        self._wants_steps = wants_steps
        self._lock = threading.Lock()
        self._users = 0
        self._handles: list[Any] = []

    def _hook_values(self, recorders: Iterator[tuple[Any, _operations.Recorder]]) -> Iterator[Any]:
        for module, record in recorders:
            yield module.register_forward_hook(
                _hook(self, functools.partial(_record_values, record))
            )

    def _hook_decoder(self, places: Places, has_values: bool) -> Iterator[Any]:
        config = self._described.config
        for module, place in places.items():
            before = _hook(self, functools.partial(_begin_step, place))
            yield module.register_forward_pre_hook(before, with_kwargs=True)
            yield module.register_forward_hook(_hook(self, _end_step))
        if not has_values:
            return
        yield from self._hook_values(_operations.recorders_in(config, places))
        attentions = (one for one, (step, _) in places.items() if step is Step.ATTENTION)
        sources = {type(one).__module__ for one in attentions}
        for name in sources if _operations.is_known(config) else ():
            if wrapper := _Rotation.wrap_in(sys.modules.get(name)):
                yield wrapper

    def _attach(self, model: Any) -> Iterator[Any]:
        """Yields what is to be removed afterwards."""
        has_values = bool(recorder().values_wanted())
        if has_values:
            self._described.hash_weights(model)
        decoder = self._described.decoder_in(model) if has_values or self._wants_steps else None
        if decoder is not None:
            yield from self._hook_decoder(places_in(decoder), has_values)
            if has_values:
                yield from self._hook_values(_operations.position_recorders_in(decoder))
        elif has_values:
            yield from self._hook_values(_values.recorders_in(self._described.modules_of(model)))

    @contextlib.contextmanager
    def attached(self, model: Any) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                if self._users == 1:
                    self._handles.extend(self._attach(model))
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._users == 0 and self._handles:
                    self._handles.pop().remove()
