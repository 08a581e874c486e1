"""One call of a model as a pass."""

import contextlib
from collections.abc import Container, Sequence
from typing import Any

import torch

from sonde import _abi, _tensors
from sonde._inference import Part, batch_of
from sonde._library import recorder
from sonde.torch._described import Described
from sonde.torch._inputs import Inputs, Member, first_tensor, is_plain, last_logits, real_rows
from sonde.torch._probe import Place, probe
from sonde.torch._steps import OpenSteps
from sonde.torch._thread import Unrecorded, thread

PREFILL, DECODE = _abi.PASS_PREFILL, _abi.PASS_DECODE
# The last argument of torch_extra_work().
GRADIENTS_KEPT, GRADIENTS_USED = 1, 2


def _logits_in(output: Any) -> Any:
    logits = output.get("logits") if isinstance(output, dict) else None
    logits = first_tensor(output) if logits is None else logits
    return logits if is_plain(logits) and logits.ndim == 3 else None


class Pass:
    """It begins when it is made. `recomputed` tokens were in an earlier pass too."""

    def __init__(
        self,
        described: Described,
        module: Any,
        members: Sequence[Member],
        inputs: Inputs,
        pads: int = 0,
        recomputed: int = 0,
    ) -> None:
        self.described = described
        self.module = module
        self.members = members
        self.inputs = inputs
        self.steps = OpenSteps(self)
        self._extra = (pads, recomputed)
        self._is_evaluating = not module.training
        parts = [Part(one.request, one.row.tokens, one.row.position, one.phase) for one in members]
        with contextlib.ExitStack() as stack:
            with Unrecorded():
                self.has_values = bool(recorder().values_wanted())
                stack.enter_context(described.hooks.attached(module))
                stack.enter_context(batch_of(parts, described.model))
            self._enter_thread(stack, module)
            self._stack = stack.pop_all()

    def _enter_thread(self, stack: contextlib.ExitStack, module: Any) -> None:
        self._outer: Pass | None = thread.current
        self.place = place = thread.place or Place()
        stack.callback(self._leave_thread, thread.place, thread.noted, place.module)
        place.module, place.model = id(module), self.described.members
        noted, encoder = self.described.hooks.by_module, self.described.encoder()
        thread.noted = noted if encoder is None else {*noted, id(encoder)}
        thread.place, thread.current = place, self
        if self._outer is None:
            threads = torch.get_num_threads() if self.described.is_on_host else 0
            probe().ops_begin(place, threads, all(one.phase == DECODE for one in self.members))

    def _leave_thread(self, place: Place | None, noted: Container[int], module: int) -> None:
        thread.place, thread.current, thread.noted = place, self._outer, noted
        if place is None or self._outer is None:
            probe().ops_end()
        else:
            place.module, place.model = module, self._outer.described.members

    def rows_of(self, tensor: Any) -> Any:
        """For --tensors: on the host, and without padding. None if its rows are not the tokens'."""
        tensor = tensor.detach()
        if self.inputs.length:
            tensor = real_rows(tensor, self.members, self.inputs.count, self.inputs.length)
        return None if tensor is None else tensor.cpu()

    def tell_logits(self, logits: Any) -> None:
        """On a device, reading them would wait for it. The request has its result all the same."""
        for member in self.members:
            row = None if logits is None else last_logits(logits, member, self.inputs.length)
            if row is None:
                recorder().logits(member.request._handle, None)
            elif member.phase == self.members[0].phase:
                member.request.logits(row)

    def end(self, output: Any, error: BaseException | None) -> None:
        with self._stack, Unrecorded():
            self.steps.abandon(error)
            if error is None and (hook := self.described.hooks.by_module.get(id(self.module))):
                hook.record(self.module, (), output)
            result = first_tensor(output)
            keeps_gradients = self._is_evaluating and result is not None and result.requires_grad
            if keeps_gradients or any(self._extra):
                probe().extra_work(*self._extra, GRADIENTS_KEPT if keeps_gradients else 0)
            if error is not None:
                self._stack.__exit__(type(error), error, error.__traceback__)
        if error is None and self.described.has_logits and not self.steps.has_told_logits:
            logits = _logits_in(output)
            is_readable = logits is not None and _tensors.is_on_host(logits)
            self.tell_logits(logits.detach() if is_readable else None)


def pads_in(inputs: Inputs, members: Sequence[Member]) -> int:
    return sum(inputs.length - len(one.row.columns) for one in members)


def unrecorded_call() -> Any:
    """Keeps the modules inside a call from being taken for models. Returns the call's End."""
    thread.place = Place()

    def end(_output: Any, _error: BaseException | None) -> None:
        thread.place = None

    return end
