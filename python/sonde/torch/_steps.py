"""The calls of a decoder's modules as steps, with the statistics of their tensors."""

import contextlib
from typing import Any

import torch

from sonde._inference import OpenStep, Step
from sonde.torch import _operations
from sonde.torch._anatomy import activations_in
from sonde.torch._inputs import last_logits


def odd_shapes_skipped() -> contextlib.suppress:
    """A pruned or patched model may not fit its configuration, and must still run."""
    return contextlib.suppress(RuntimeError, AttributeError)


class OpenSteps:
    """Those of one pass."""

    def __init__(self, owner: Any) -> None:
        self._pass = owner
        self._open: list[tuple[Any, Step, int | None, OpenStep]] = []
        self.has_told_logits = False

    def layer(self) -> int | None:
        return self._open[-1][2] if self._open else None

    def _is_wanted(self, step: Step) -> bool:
        return bool(self._pass.members[0].request.enabled(step))

    def begin(self, module: Any, step: Step, layer: int | None, given: object) -> None:
        # One that is left out is still begun, for a failure to be filed under.
        tensor = activations_in(given) if self._is_wanted(step) else None
        self._open.append((module, step, layer, OpenStep(None, step, layer, tensor).__enter__()))

    def end(self, module: Any, output: object) -> None:
        if not any(opened[0] is module for opened in reversed(self._open)):
            return
        # Steps above it raised an exception that the model itself caught.
        while self._open[-1][0] is not module:
            self._open.pop()[-1].__exit__(None, None, None)
        _, kind, _, step = self._open.pop()
        tensor = activations_in(output) if self._is_wanted(kind) else None
        has_values = self._pass.has_values
        # The top logits are kept even where no other values are.
        if tensor is not None and (has_values or kind is Step.LM_HEAD):
            with odd_shapes_skipped():
                tensor = _operations.as_in_port(self._pass.described.config, kind, module, tensor)
        if kind is Step.LM_HEAD and tensor is not None and tensor.ndim == 3:
            self._end_head(step, tensor.detach().cpu() if has_values else tensor.detach())
            return
        rows = self._pass.rows_of(tensor) if has_values and tensor is not None else None
        step.output = tensor if rows is None else rows
        step.__exit__(None, None, None)

    def _end_head(self, step: OpenStep, logits: Any) -> None:
        """A request's logits are those of its last real token, and no other row's."""
        members, length = self._pass.members, self._pass.inputs.length
        rows = self._pass.rows_of(logits) if self._pass.has_values else None
        if rows is not None:
            step.output = rows
        elif len(members) == 1:
            number, columns = members[0].row_number, members[0].row.columns
            end = columns[-1] + 1 - (length - logits.shape[1]) if columns else 0
            step.output = logits[number : number + 1, : max(end, 1)]
        else:
            own = [last_logits(logits, member, length) for member in members]
            is_whole = all(row is not None for row in own)
            step.output = torch.stack(own)[:, None] if is_whole else logits
        step.__exit__(None, None, None)
        if len(members) > 1:
            self._pass.tell_logits(logits)
        self.has_told_logits = True

    def abandon(self, error: BaseException | None) -> None:
        while self._open:
            self._open.pop()[-1].__exit__(None, error, None)
        self._pass = None  # so that the pass and its tensors go at once
