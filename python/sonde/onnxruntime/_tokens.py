"""Finds the tokens among a run's inputs, and says which requests they belong to."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sonde import _abi
from sonde._inference import Model, Part, Request

IDS, MASK, PAST = "input_ids", "attention_mask", "past_key_values"
# A tagger has logits for each token too, but of a few classes.
_LEAST_VOCABULARY = 200


class Row(NamedTuple):
    tokens: list[int]  # without padding
    position: int  # of the first, or -1 if it follows on from the run before


def _array_of(value: Any) -> Any:
    """None for what is on a device, since to read that would make the program wait."""
    import numpy as np

    if hasattr(value, "device_name"):
        return value.numpy() if value.device_name().lower() == "cpu" else None
    return np.asarray(value) if isinstance(value, np.ndarray | list) else None


def _past_length(value: Any) -> int:
    shape = value.shape() if callable(value.shape) else value.shape
    return int(shape[-2])


class Signature:
    """What a model's inputs and outputs say of it."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        names = [given.name for given in inputs]
        self.has_tokens, self.has_mask = IDS in names, MASK in names
        self.past = next((name for name in names if name.startswith(PAST)), None)
        logits = next((out.shape for out in outputs if out.name == "logits"), None) or []
        size = logits[-1] if len(logits) == 3 else None
        self.vocabulary = size if isinstance(size, int) and size >= _LEAST_VOCABULARY else 0
        predicts = self.past or self.vocabulary or "vocab" in str(size)
        self.role = "embedding" if self.has_tokens and not predicts else "main"

    def rows_in(self, inputs: Mapping[str, Any]) -> list[Row]:
        """Empty if the real tokens cannot be told from the padding."""
        ids = _array_of(inputs.get(IDS)) if self.has_tokens else None
        if ids is None or ids.ndim != 2 or ids.dtype.kind not in "iu" or ids.size == 0:
            return []
        if not self.has_mask:
            position = -1 if self.past and _past_length(inputs[self.past]) > 0 else 0
            return [Row(row, position) for row in ids.tolist()]
        mask = _array_of(inputs.get(MASK))
        # Other masks than those of 0 and 1 are added to the scores, and so mean the opposite.
        if mask is None or mask.ndim != 2 or len(mask) != len(ids) or mask.min() < 0:
            return []
        past = mask.shape[1] - ids.shape[1]
        if past < 0 or (past > 0 and not (self.past and mask[:, -1].any())):
            return []
        return [
            Row(row[is_real[past:]].tolist(), int(is_real[:past].sum()))
            for row, is_real in zip(ids, mask != 0, strict=True)
        ]


class Requests(threading.local):
    """One model's, on each thread. With a cache, they last until a run begins without a past."""

    _open: Sequence[Request] = ()

    def parts_for(self, model: Model, rows: Sequence[Row]) -> list[Part]:
        has_past = any(row.position for row in rows)
        if not has_past or len(rows) != len(self._open):
            self.close()
            self._open = [model.request() for _ in range(max(len(rows), 1))]
        decodes = has_past and all(len(row.tokens) <= 1 for row in rows)
        kind = _abi.PASS_DECODE if decodes else _abi.PASS_PREFILL
        pairs = zip(self._open, rows, strict=False)
        parts = [Part(request, *row, kind) for request, row in pairs if row.tokens]
        return parts or [Part(self._open[0], 0, 0, _abi.PASS_PREFILL)]

    def close(self) -> None:
        for request in reversed(self._open):
            request.close()
        self._open = ()
