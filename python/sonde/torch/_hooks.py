"""What is done around the calls of a model's modules, for its steps and for --tensors.

These are not PyTorch's hooks, which would be on the model for any other thread to see and save.
The wrapper of Module.__call__ runs them.
"""

import contextlib
import dataclasses
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from sonde._inference import Step
from sonde._library import notice, recorder
from sonde.torch import _operations, _values
from sonde.torch._anatomy import Places, places_in
from sonde.torch._inputs import first_tensor, is_plain
from sonde.torch._patches import End
from sonde.torch._steps import odd_shapes_skipped
from sonde.torch._thread import Unrecorded, thread


def is_being_traced() -> bool:
    """A compiler must see the model alone."""
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())


def _warn_if_unreadable(output: object) -> None:
    """A module that returns its weight has computed nothing."""
    tensor = first_tensor(output)
    if not (tensor is None or is_plain(tensor) or type(tensor) is torch.nn.Parameter):
        notice(
            "unwatched-model",
            "--tensors has no values of some modules, whose outputs are batched by vmap, nested, "
            "or of a subclass of torch.Tensor.",
            "Record a call with plain tensors, outside the transforms of torch.func.",
        )


@dataclasses.dataclass
class Hook:
    step: tuple[Step, int | None] | None = None
    recorders: list[_operations.Recorder] = dataclasses.field(default_factory=list)

    def record(self, module: Any, arguments: tuple[Any, ...], output: Any) -> None:
        if self.recorders:
            _warn_if_unreadable(output)
        for record in self.recorders:
            with odd_shapes_skipped():
                record(module, arguments, output)

    def begin(self, module: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> End:
        steps, place = thread.current.steps, thread.current.place
        if self.step:
            with Unrecorded():
                steps.begin(module, *self.step, arguments or named.get("hidden_states"))
        outer, place.module = place.module, id(module)

        def end(output: Any, error: BaseException | None) -> None:
            place.module = outer
            if error is None:  # else its step stays open, for the failure to be filed under
                with Unrecorded():
                    steps.end(module, output)
                    self.record(module, arguments, output)

        return end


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
    """`by_module` has them by id(), and only during recorded calls."""

    def __init__(self, described: Any, wants_steps: bool) -> None:
        self.by_module: dict[int, Hook] = {}
        self._described = described
        self._wants_steps = wants_steps
        self._lock = threading.Lock()
        self._users = 0
        self._rotations: list[_Rotation] = []

    def _add(self, recorders: Iterator[tuple[Any, _operations.Recorder]]) -> None:
        for module, record in recorders:
            self.by_module.setdefault(id(module), Hook()).recorders.append(record)

    def _add_operations(self, decoder: Any, places: Places) -> None:
        config = self._described.config
        self._add(_operations.recorders_in(config, places))
        self._add(_operations.position_recorders_in(decoder))
        attentions = (one for one, (step, _) in places.items() if step is Step.ATTENTION)
        sources = {type(one).__module__ for one in attentions}
        for name in sources if _operations.is_known(config) else ():
            if wrapper := _Rotation.wrap_in(sys.modules.get(name)):
                self._rotations.append(wrapper)

    def _attach(self, model: Any) -> None:
        has_values = bool(recorder().values_wanted())
        if has_values:
            self._described.hash_weights(model)
        decoder = self._described.decoder_in(model) if has_values or self._wants_steps else None
        if decoder is not None:
            places = places_in(decoder)
            self.by_module = {id(module): Hook(step) for module, step in places.items()}
            if has_values:
                self._add_operations(decoder, places)
        elif has_values:
            self._add(_values.recorders_in(self._described.modules_of(model)))

    @contextlib.contextmanager
    def attached(self, model: Any) -> Iterator[None]:
        try:
            with self._lock:
                self._users += 1
                if self._users == 1:
                    self._attach(model)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self.by_module = {}
                    while self._rotations:
                        self._rotations.pop().remove()
