"""Turns what vLLM's scheduler decides into requests, passes and tokens.

A step is a pass from when it is scheduled until its output has been applied. vLLM may schedule a
step while the one before still runs. Its pass then begins when that one's ends.
"""

import collections
import sys
import time
from typing import Any, NamedTuple

from sonde import _abi
from sonde._library import c_text, recorder
from sonde.vllm._model import block_of, describe, text_of
from sonde.vllm._request import Request

_FOR_SLOT, _FOR_CACHE = range(2)


class _Step(NamedTuple):
    parts: list[tuple[Request, int, int]]  # with their positions and lengths
    drafts: dict[str, list[int]]
    preempted: list[tuple[Request, int]]  # and how often in all
    cache_in_use: int


class _Waits:
    """For how long in all no request could be let in, by cause."""

    def __init__(self) -> None:
        self._totals = [0, 0]
        self._cause: int | None = None
        self._since = 0

    def now(self) -> list[int]:
        self.go_on(self._cause)
        return self._totals.copy()

    def go_on(self, cause: int | None) -> None:
        now = time.monotonic_ns()
        if self._cause is not None:
            self._totals[self._cause] += now - self._since
        self._cause, self._since = cause, now


class Scheduler:
    """Each public method follows one of vLLM's, and takes its result and then its arguments."""

    def __init__(self, engine: Any) -> None:
        self._theirs = engine.scheduler
        self._model, self._cache_size = describe(engine.vllm_config)
        self._block = block_of(engine.vllm_config, engine.scheduler)
        self._pieces, self._special_tokens = text_of(engine)
        self._requests: dict[str, Request] = {}
        self._waits = _Waits()
        self._waits_before: dict[Request, list[int]] = {}
        self._steps: collections.deque[_Step] = collections.deque()
        self._is_in_pass = self._has_aborts = self._is_cache_full = False

    def added(self, _: None, request: Any) -> None:
        if request.request_id not in self._requests:
            ours = Request(request, self._model, self._pieces, self._special_tokens)
            self._requests[request.request_id] = ours
            self._waits_before[ours] = self._waits.now()

    def allocated(self, blocks: object, /, *_: object, **__: object) -> None:
        self._is_cache_full |= blocks is None

    def scheduled(self, output: Any, /, *_: object, **__: object) -> None:
        theirs, requests = self._theirs, self._requests
        parts = [
            (request, request.theirs.num_computed_tokens - count, count)
            for name, count in output.num_scheduled_tokens.items()
            if (request := requests.get(name))
        ]
        preempted = [
            (requests[name], requests[name].theirs.num_preemptions)
            for name in output.preempted_req_ids or ()
            if name in requests
        ]
        in_use = round(theirs.kv_cache_manager.usage * self._cache_size)
        self._steps.append(_Step(parts, output.scheduled_spec_decode_tokens, preempted, in_use))
        is_full = len(theirs.running) >= theirs.max_num_active_reqs
        self._waits.go_on(_FOR_CACHE if self._is_cache_full else _FOR_SLOT if is_full else None)
        self._is_cache_full = False
        if len(self._steps) == 1:
            self._begin_pass()

    def updated(self, outputs_by_client: Any, /, *_: object, **__: object) -> None:
        step = self._steps.popleft()
        self._end_pass(0)
        for outputs in outputs_by_client.values():
            for output in outputs.outputs:
                if request := self._requests.get(output.request_id):
                    request.sampled(output.new_token_ids)
        self._end_finished([part[0] for part in step.parts])
        if self._steps:
            self._begin_pass()

    def finished(self, *_: object, **__: object) -> None:
        """What a pass computes for a request counts only if that outlives it."""
        self._has_aborts = True
        if not self._is_in_pass:
            self._end_finished([])

    def shut_down(self, _: None) -> None:
        """An engine shuts down while what it raised is on its way out, or else as Python exits."""
        error = sys.exc_info()[1] or getattr(sys, "last_value", None)
        has_failed = isinstance(error, Exception) and self._is_in_pass
        if has_failed:
            recorder().execution_failed(None, c_text(type(error).__name__), c_text(str(error)))
        self._end_all("error" if has_failed else "cancelled")

    def give_up(self) -> None:
        self._end_all(None)

    def _begin_pass(self) -> None:
        step = self._steps[0]
        for request, times in step.preempted:
            if not request.is_over:
                request.preempted(times)
        parts: list[_abi.BatchPart] = []
        for request, position, count in step.parts:
            if request.is_over:
                continue
            if not request.has_started:
                self._tell_wait(request)
                request.start(self._block)
            if not parts:
                request.tell(_abi.SLOT_CACHE_IN_USE, step.cache_in_use)
            draft = step.drafts.get(request.theirs.request_id, ())
            parts.append(request.part(position, count, draft))
        if parts:
            recorder().batch_begin_on(None, (_abi.BatchPart * len(parts))(*parts), len(parts))
            self._is_in_pass = True

    def _end_pass(self, status: int) -> None:
        if self._is_in_pass:
            recorder().batch_end(status)
        self._is_in_pass = False

    def _tell_wait(self, request: Request) -> None:
        if before := self._waits_before.pop(request, None):
            now = self._waits.now()
            request.waited(*(now[cause] - before[cause] for cause in (_FOR_SLOT, _FOR_CACHE)))

    def _end(self, request: Request, ending: str | None) -> None:
        self._tell_wait(request)
        request.end(ending)
        del self._requests[request.theirs.request_id]

    def _end_finished(self, computed: list[Request]) -> None:
        for request in list(self._requests.values()) if self._has_aborts else computed:
            if not request.is_over and request.is_finished():
                self._end(request, request.ending())
        self._has_aborts = False

    def _end_all(self, ending: str | None) -> None:
        self._end_pass(1)
        self._steps.clear()
        for request in list(self._requests.values()):
            self._end(request, ending)
