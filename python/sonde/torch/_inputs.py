"""Finds the tokens among a call's arguments, and each request's place in the call's tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from sonde._inference import Request

_ID_TYPES = (torch.int64, torch.int32)


class Row(NamedTuple):
    """What a row of the model's input holds, without its padding."""

    tokens: list[int] | int  # their number, where they are not known
    position: int
    columns: Sequence[int] = ()


class Member(NamedTuple):
    """A request's part of a pass."""

    request: Request
    row_number: int
    row: Row
    phase: int


def is_plain(value: Any) -> bool:
    """Subclasses, such as fake and sharded tensors, and vmap's wrappers may have no values."""
    return type(value) is torch.Tensor and not (
        value.is_meta or value.is_nested or torch._C._functorch.is_functorch_wrapped_tensor(value)
    )


def first_tensor(value: object, depth: int = 3) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    items = value.values() if isinstance(value, Mapping) else value
    if depth == 0 or not isinstance(value, Mapping | tuple | list):
        return None
    found = (first_tensor(item, depth - 1) for item in items)  # type: ignore[attr-defined]
    return next((one for one in found if one is not None), None)


def _is_grid(value: Any) -> bool:
    return is_plain(value) and value.ndim == 2


class Inputs:
    """The tokens of a call, as `count` rows of `length` columns. Both are 0 if it has none."""

    def __init__(
        self, arguments: Sequence[Any], named: Mapping[str, Any], prefix: str = ""
    ) -> None:
        first = arguments[0] if arguments else None
        if isinstance(first, Mapping):
            named = {**first, **named}
        ids = named.get(f"{prefix}input_ids", None if prefix else first)
        embeddings: Any = named.get(f"{prefix}inputs_embeds")
        self.ids = ids if _is_grid(ids) and ids.dtype in _ID_TYPES else None
        self.count = self.length = 0
        if is_plain(embeddings) and embeddings.ndim == 3:
            self.ids = None
            self.count, self.length = embeddings.shape[:2]
        elif self.ids is not None:
            self.count, self.length = self.ids.shape
        elif prefix and _is_grid(named.get("labels")):
            self.count, self.length = named["labels"].shape
        mask: Any = named.get(f"{prefix}attention_mask")
        if mask is None and not prefix and len(arguments) > 1:
            mask = arguments[1] if _is_grid(arguments[1]) else None
            mask = mask if mask is not None and _is_binary(mask) else None
        self.mask = mask if _is_grid(mask) and len(mask) == self.count else None
        self.cache: Any = named.get("past_key_values")

    def past(self) -> int:
        """The columns that are in the cache."""
        if isinstance(self.cache, tuple | list):
            keys = first_tensor(self.cache)
            return int(keys.shape[-2]) if keys is not None and keys.ndim == 4 else 0
        try:
            return int(self.cache.get_seq_length()) if self.cache is not None else 0
        except (AttributeError, ValueError):
            return 0

    def rows(self) -> list[Row]:
        """The mask covers the cache too."""
        past, mask = self.past(), self.mask
        if past and self.length == 1 and self.ids is not None and not self.ids.is_cpu:
            return [Row(1, -1, (0,))] * self.count  # reading them would wait for the device
        columns: list[Sequence[int]] = [range(self.length)] * self.count
        positions = [past] * self.count
        if mask is not None and mask.shape[1] >= past + self.length:
            for number, flags in enumerate(mask.tolist()):
                if not all(flags):
                    positions[number] = sum(map(bool, flags[:past]))
                    columns[number] = [at for at in range(self.length) if flags[past + at]]
        listed = None if self.ids is None else self.ids.tolist()
        return [
            Row(len(real) if listed is None else [listed[number][at] for at in real], start, real)
            for number, (start, real) in enumerate(zip(positions, columns, strict=True))
        ]


def _is_binary(grid: Any) -> bool:
    """A second argument may also be the decoder's tokens, or types of token, which begin with 0."""
    rows = grid.tolist()
    return all(set(row) <= {0, 1} and row[:1] == [1] for row in rows)


def real_rows(tensor: Any, members: Sequence[Member], count: int, length: int) -> Any:
    """A row for each token of the pass, in its order; or None if the tensor is not by token."""
    if tensor.ndim == 2 and len(tensor) in (count * length, length):
        tensor = tensor.unflatten(0, (-1, length))
    if tensor.ndim < 3 or len(tensor) not in (count, 1) or tensor.shape[1] != length:
        return None
    grid = tensor.flatten(2).expand(count, -1, -1)
    places = [(one.row_number, column) for one in members for column in one.row.columns]
    if len(places) == count * length:
        return grid
    return grid[[row for row, _ in places], [column for _, column in places]][None]


def last_logits(logits: Any, member: Member, length: int) -> Any:
    """Those of the member's last real token, or None. A model may keep only the last columns."""
    column = member.row.columns[-1] - (length - logits.shape[1]) if member.row.columns else -1
    is_there = 0 <= column < logits.shape[1] and member.row_number < len(logits)
    return logits[member.row_number, column] if is_there else None
