"""One call of a model as a batch, and the calls of its modules as steps."""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from sonde._inference import OpenStep, Part, Request, Step, batch_of
from sonde._library import recorder
from sonde.torch import _operations
from sonde.torch._anatomy import Places, activations_in


class Row(NamedTuple):
    """What a row of the model's input holds, without its padding."""

    tokens: list[int] | int  # their number, where embeddings are given
    position: int
    trailing_pads: int = 0


def rows_of(ids: Any, embeddings: Any, mask: Any, past: int) -> list[Row]:
    """The input follows `past` columns that are in the cache. The mask covers both."""
    given = ids if embeddings is None else embeddings
    if not torch.is_tensor(given) or given.ndim != (2 if embeddings is None else 3):
        return []
    count, length = given.shape[:2]
    has_mask = torch.is_tensor(mask) and mask.ndim == 2 and len(mask) == count
    if has_mask and mask.shape[1] >= past + length:
        positions = (mask[:, :past] != 0).sum(1).tolist()
        masks = mask[:, past : past + length].tolist()
    else:
        positions, masks = [past] * count, [[1] * length] * count
    listed = ids.tolist() if embeddings is None else None
    rows = []
    for index, (position, flags) in enumerate(zip(positions, masks, strict=True)):
        real = [column for column, is_real in enumerate(flags) if is_real]
        tokens = len(real) if listed is None else [listed[index][column] for column in real]
        rows.append(Row(tokens, position, length - 1 - real[-1] if real else 0))
    return rows


class Member(NamedTuple):
    """A request in a batch, and where it is in the tensors."""

    request: Request
    row_number: int
    row: Row


class _Pass:
    def __init__(
        self, config: Any, has_values: bool, places: Places, members: Sequence[Member]
    ) -> None:
        self.config = config
        self.has_values = has_values
        self.places = places
        self.members = members
        self.wanted = {step for step in Step if members[0].request.enabled(step)}
        self.open: list[tuple[Any, OpenStep]] = []

    def begin(self, module: Any, given: object) -> None:
        step, layer = self.places[module]
        # One that is left out is still begun, for a failure to be filed under.
        tensor = activations_in(given) if step in self.wanted else None
        self.open.append((module, OpenStep(None, step, layer, tensor).__enter__()))

    def end(self, module: Any, output: object) -> None:
        if not any(opened is module for opened, _ in reversed(self.open)):
            return
        # Steps above it raised an exception that the model itself caught.
        while self.open[-1][0] is not module:
            self.open.pop()[1].__exit__(None, None, None)
        _, step = self.open.pop()
        kind = self.places[module][0]
        tensor = activations_in(output) if kind in self.wanted else None
        # The top logits are kept even where no other values are.
        if tensor is not None and (self.has_values or kind is Step.LM_HEAD):
            with _odd_shapes_skipped():
                tensor = _operations.as_in_port(self.config, kind, module, tensor)
        if kind is Step.LM_HEAD and tensor is not None and tensor.ndim == 3:
            self.end_head(step, tensor)
            return
        step.output = tensor
        step.__exit__(None, None, None)

    def end_head(self, step: OpenStep, logits: Any) -> None:
        """A request's logits are those of its last real token, and no other row's."""
        own = [
            logits[number : number + 1, : max(logits.shape[1] - row.trailing_pads, 1)]
            for _, number, row in self.members
        ]
        step.output = own[0] if len(own) == 1 else logits
        step.__exit__(None, None, None)
        for member, rows in zip(self.members, own, strict=True):
            if len(own) > 1 and rows.numel() > 0:
                member.request.logits(rows[0, -1])

    def abandon(self, error: BaseException | None) -> None:
        while self.open:
            self.open.pop()[1].__exit__(None, error, None)


class _Thread(threading.local):
    current: _Pass | None = None


_thread = _Thread()


def is_in_pass() -> bool:
    return _thread.current is not None


def is_being_traced() -> bool:
    """A compiler must see the model alone."""
    return bool(torch.compiler.is_compiling() or torch.jit.is_tracing())


def _before(module: Any, arguments: tuple[Any, ...], named: dict[str, Any] | None = None) -> None:
    if not is_being_traced() and (current := _thread.current) and module in current.places:
        current.begin(module, arguments or (named or {}).get("hidden_states"))


def _after(module: Any, _: object, output: object) -> None:
    if not is_being_traced() and (current := _thread.current):
        current.end(module, output)


def _odd_shapes_skipped() -> contextlib.suppress:
    """A pruned or patched model may not fit its configuration, and must still run."""
    return contextlib.suppress(RuntimeError, AttributeError)


def _operate(record: _operations.Recorder, module: Any, given: Any, output: object) -> None:
    if not is_being_traced() and _thread.current:
        with _odd_shapes_skipped():
            record(module, given, output)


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
        current = None if is_being_traced() or self._users == 0 else _thread.current
        layer = current.places[current.open[-1][0]][1] if current and current.open else None
        if current and current.has_values and layer is not None:
            with _odd_shapes_skipped():
                _operations.record_rotation(current.config, layer, rotated)
        return rotated


def _hook_operations(config: Any, places: Places) -> Iterator[Any]:
    """Yields what is to be removed afterwards."""
    for module, record in _operations.recorders_in(config, places):
        yield module.register_forward_hook(functools.partial(_operate, record))
    sources = {type(one).__module__ for one, (step, _) in places.items() if step is Step.ATTENTION}
    for name in sources if _operations.is_known(config) else ():
        if wrapper := _Rotation.wrap_in(sys.modules.get(name)):
            yield wrapper


class Hooks:
    """They are on the modules only during recorded calls.

    So they cost nothing otherwise, follow the program's own hooks, and are in no copy of the model.
    """

    def __init__(self) -> None:
        self.places: Places = {}
        self._has_values = False
        self._lock = threading.Lock()
        self._users = 0
        self._handles: list[Any] = []

    @contextlib.contextmanager
    def attached(self, config: Any, places: Places) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self.places = places
                for module in places:
                    self._handles += (
                        module.register_forward_pre_hook(_before, with_kwargs=True),
                        module.register_forward_hook(_after),
                    )
                self._has_values = bool(recorder().values_wanted())
                if self._has_values:
                    self._handles += _hook_operations(config, places)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._users == 0 and self._handles:
                    self._handles.pop().remove()
                    self.places = {}

    @contextlib.contextmanager
    def batch(
        self, config: Any, places: Places, members: Sequence[Member], kind: int
    ) -> Iterator[None]:
        """Around a call of the model."""
        parts = [Part(request, row.tokens, row.position, kind) for request, _, row in members]
        with self.attached(config, places), batch_of(parts):
            _thread.current = current = _Pass(config, self._has_values, self.places, members)
            try:
                yield
            except BaseException as error:
                current.abandon(error)
                raise
            finally:
                _thread.current = None
                current.abandon(None)
