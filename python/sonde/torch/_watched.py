"""What is kept for one watched model, and how a call of it outside generate() is recorded."""

import os
import threading
from collections.abc import Sequence
from typing import Any

from sonde._inference import Request
from sonde._library import notice
from sonde.torch import _anatomy
from sonde.torch._described import Described, state_of
from sonde.torch._inputs import Inputs, Member, Row
from sonde.torch._passes import DECODE, PREFILL, Pass, pads_in
from sonde.torch._patches import End
from sonde.torch._probe import can_record_ops
from sonde.torch._text import Prompts, Vocabulary

prompts = Prompts()
NO_TOKENS = Row(0, 0)


class _LastCall(threading.local):
    """The next call continues these requests if it has their cache, or one token more."""

    requests: Sequence[Request] = ()
    rows: Sequence[Row] = ()


def _adds_one_token(rows: Sequence[Row], before: Sequence[Row]) -> bool:
    return len(rows) == len(before) > 0 and all(
        isinstance(row.tokens, list) and len(row.tokens) > 1 and row.tokens[:-1] == old.tokens
        for row, old in zip(rows, before, strict=True)
    )


def _may_follow(rows: Sequence[Row], requests: Sequence[Request]) -> bool:
    """A hand-written decoder may keep its cache to itself, and then gets one token at a time."""
    return len(rows) == len(requests) and all(len(row.columns) == 1 for row in rows)


def _is_packed(named: dict[str, Any]) -> bool:
    is_packed = any(name.startswith("cu_seq") and named[name] is not None for name in named)
    if is_packed:
        notice(
            "packed-requests",
            "A model was given several sequences packed into one row, as in generate_batch(). Each "
            "such call counts as one request without tokens.",
            "Its ops and layers are right. For requests and tokens, call generate().",
        )
    return is_packed


class Watched:
    """It holds no reference to the model, which can thus be collected."""

    def __init__(self, tokenizer: Any, steps: str | None, wants_steps: bool) -> None:
        self.vocabulary = None if tokenizer is None else Vocabulary(tokenizer)
        self.is_named = False  # by the program, in a call of watch()
        self._steps = steps
        self.wants_steps = wants_steps or "SONDE_STEPS" in os.environ or not can_record_ops()
        self._last = _LastCall()
        self._described: dict[str | None, tuple[object, Described]] = {}

    def described(self, model: Any, role: str | None = None, part: Any = None) -> Described:
        """Of the model or its `part`. It may be moved or converted after it is first watched."""
        state = state_of(model)
        if role not in self._described or self._described[role][0] != state:
            subject = model if part is None else part
            options = (self.vocabulary, self._steps, self.wants_steps)
            self._described[role] = (state, Described(subject, model, role, *options))
        return self._described[role][1]

    def begin_requests(self, model: Any, rows: Sequence[Row]) -> list[Request]:
        tokens = [row.tokens if isinstance(row.tokens, list) else [] for row in rows]
        found = prompts.find(tokens)
        if self.vocabulary is None and any(tokens):
            tokenizer = next((prompt.tokenizer for prompt in found if prompt), None)
            if tokenizer is None:
                tokenizer = prompts.tokenizer_from(_anatomy.source_of(_anatomy.core_of(model)))
            self.vocabulary = None if tokenizer is None else Vocabulary(tokenizer)
        described = self.described(model)
        requests = [described.model.request() for _ in rows]
        for request, ids, prompt in zip(requests, tokens, found, strict=True):
            if prompt and ids:
                request.tokenized(prompt.text, ids)
            elif ids and self.vocabulary and described.has_logits:
                request.tokenized(self.vocabulary.text_of(ids), ids)
        return requests

    def begin_encoder(
        self, model: Any, encoder: Any, inputs: Inputs, requests: Sequence[Request]
    ) -> Pass:
        described = self.described(model, "encoder", encoder)
        rows = inputs.rows() or [NO_TOKENS] * len(requests)
        pairs = enumerate(zip(requests, rows, strict=False))
        members = [Member(request, at, row, PREFILL) for at, (request, row) in pairs]
        return Pass(described, encoder, members, inputs, pads_in(inputs, members))

    def begin_call(self, model: Any, arguments: Sequence[Any], named: dict[str, Any]) -> End:
        """From a loop of the program's own, or for scores or vectors: no sampling is seen."""
        known = self._described.get(None)
        inputs = Inputs(arguments, named)
        # It cannot be described yet, since its tokenizer is found by the prompt.
        encoder = known[1].encoder() if known else _anatomy.encoder_of(_anatomy.core_of(model))
        has_encoder = encoder is not None
        prompt = inputs
        if has_encoder:
            inputs = Inputs((), named, "decoder_")
        rows = [] if _is_packed(named) else inputs.rows()
        if known and known[1].config is None and _may_follow(rows, self._last.requests):
            rows = [row._replace(position=-1) for row in rows]
        is_uncached = _adds_one_token(rows, self._last.rows)
        has_past = any(row.position != 0 for row in rows)
        if not (has_past or is_uncached) or len(rows) != len(self._last.requests):
            self._last.requests = ()  # so that their numbers are used again
            texts = prompt.rows() if has_encoder and prompt.count == len(rows) else rows
            self._last.requests = self.begin_requests(model, texts or [NO_TOKENS])
        described = self.described(model)
        if not rows or not (described.reads_tokens or has_encoder):
            return self._begin_without_tokens(described, model)
        self._last.rows = rows if described.has_logits and not has_past else ()
        recomputed = sum(len(row.columns) - 1 for row in rows) if is_uncached else 0
        pads = sum(inputs.length - len(row.columns) for row in rows)
        if is_uncached:
            rows = [_last_of(row) for row in rows]
        is_decode = is_uncached or (has_past and inputs.length == 1)
        pairs = enumerate(zip(self._last.requests, rows, strict=True))
        members = [
            Member(request, at, row, DECODE if is_decode else PREFILL)
            for at, (request, row) in pairs
            if row.columns
        ]
        current = Pass(described, model, members, inputs, pads, recomputed)
        return current.end if described.has_logits else self._ending_requests(current)

    def _begin_without_tokens(self, described: Described, model: Any) -> End:
        self._last.requests = self._last.requests[:1]
        member = Member(self._last.requests[0], 0, NO_TOKENS, PREFILL)
        current = Pass(described, model, [member], Inputs((), {}))
        return self._ending_requests(current)

    def _ending_requests(self, current: Pass) -> End:
        requests, self._last.requests, self._last.rows = self._last.requests, (), ()

        def end(output: Any, error: BaseException | None) -> None:
            current.end(output, error)
            for request in reversed(requests):
                request.end("stop" if error is None else "error")
                request.close()

        return end


def _last_of(row: Row) -> Row:
    tokens = row.tokens[-1:] if isinstance(row.tokens, list) else 1
    return Row(tokens, len(row.columns) - 1, row.columns[-1:])
