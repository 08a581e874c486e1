"""One call of a model as a batch, and the calls of its modules as steps."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from sonde._inference import OpenStep, Part, Request, Step, batch_of
from sonde.torch._anatomy import Places
from sonde.torch._projections import Projection, projections_in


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


def _activations_in(value: object) -> Any:
    first = value[0] if isinstance(value, tuple | list) and value else value
    # Subclasses, such as sharded tensors, and vmap's wrappers may have no values to read.
    if type(first) is not torch.Tensor or torch._C._functorch.is_functorch_wrapped_tensor(first):
        return None
    tensor: Any = first
    return tensor if tensor.is_floating_point() and not tensor.is_nested else None


class _Pass:
    def __init__(self, places: Places, members: Sequence[Member]) -> None:
        self.places = places
        self.members = members
        self.wanted = {step for step in Step if members[0].request.enabled(step)}
        self.open: list[tuple[Any, OpenStep]] = []

    def begin(self, module: Any, given: object) -> None:
        step, layer = self.places[module]
        # One that is left out is still begun, for a failure to be filed under.
        tensor = _activations_in(given) if step in self.wanted else None
        self.open.append((module, OpenStep(None, step, layer, tensor).__enter__()))

    def end(self, module: Any, output: object) -> None:
        if not any(opened is module for opened, _ in reversed(self.open)):
            return
        # Steps above it raised an exception that the model itself caught.
        while self.open[-1][0] is not module:
            self.open.pop()[1].__exit__(None, None, None)
        _, step = self.open.pop()
        kind = self.places[module][0]
        tensor = _activations_in(output) if kind in self.wanted else None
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


def _project(projection: Projection, module: Any, _: object, output: object) -> None:
    tensor = None if is_being_traced() or not _thread.current else _activations_in(output)
    # An expert sees only some of the tokens, and nothing says which.
    if tensor is not None and tensor.ndim == 3:
        projection.record(module, tensor)


class Hooks:
    """They are on the modules only during recorded calls.

    So they cost nothing otherwise, follow the program's own hooks, and are in no copy of the model.
    """

    def __init__(self) -> None:
        self.places: Places = {}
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
                for module, projection in projections_in(config, places).items():
                    hook = functools.partial(_project, projection)
                    self._handles.append(module.register_forward_hook(hook))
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
            _thread.current = current = _Pass(self.places, members)
            try:
                yield
            except BaseException as error:
                current.abandon(error)
                raise
            finally:
                _thread.current = None
                current.abandon(None)
