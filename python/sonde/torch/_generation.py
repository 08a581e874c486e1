"""Follows transformers' generate(), with a request for each row of its result.

Each turn of its loops calls the model, the logits processors and the stopping criteria. SAMPLE
lasts from the second to the third, which is the first to be shown the chosen tokens. The loop waits
for the device there anyway.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from sonde import _abi
from sonde._inference import OpenStep, Request, Step
from sonde._library import recorder
from sonde.torch._inputs import Inputs, Member, Row, first_tensor
from sonde.torch._passes import DECODE, PREFILL, Pass, pads_in, unrecorded_call
from sonde.torch._patches import Begin, End, intercepted
from sonde.torch._probe import probe
from sonde.torch._watched import NO_TOKENS, Watched


def _intercepted_list(original: Any, begin: Begin) -> Any:
    """A list of the same class and items, since the loop looks inside."""
    kind = type(original)
    members = {"__call__": intercepted(begin, kind.__call__)}
    return type(kind.__name__, (kind,), members)(original)


def _ids_of(setting: Any) -> set[int]:
    return set(setting) if isinstance(setting, list | tuple) else {setting}


class Generation:
    """`watched_of` gives what is kept for another model, which drafts for this one."""

    def __init__(
        self,
        watched: Watched,
        model: Any,
        arguments: Sequence[Any],
        named: dict[str, Any],
        watched_of: Callable[[Any], Watched | None],
    ) -> None:
        self._watched = watched
        self.model = model
        self._watched_of = watched_of
        self._prompt = Inputs(arguments[:1] or [named.get("inputs")], named)
        self._has_encoder = bool(getattr(model.config, "is_encoder_decoder", False))
        self._stack = contextlib.ExitStack()
        self._config: Any = None
        self._requests: list[Request] = []
        self._unfinished: list[int] = []
        self._last_tokens: list[list[int] | int] = []
        self._has_pass = False
        # A processor or criterion may call the model too, and that is not the loop's own call.
        self._awaits_model = True
        self._sample: OpenStep | None = None
        self._scores: Any = None
        self.is_drafting = False
        self._checked_length: int | None = None  # of the text that a draft follows

    def _beams(self) -> int:
        return int(getattr(self._config, "num_beams", None) or 1)

    def _have_requests(self, rows: Sequence[Row]) -> None:
        """Where several answer one prompt, the first has had the encoder's pass."""
        copies = len(rows) // len(self._requests) if self._requests else 0
        if copies > 1:
            model = self._watched.described(self.model).model
            self._requests = [
                model.request() if copy else first
                for first in self._requests
                for copy in range(copies)
            ]
        elif not self._requests:
            self._requests = self._watched.begin_requests(self.model, rows)
        self._unfinished = list(range(len(self._requests)))

    def _prompt_rows(self, count: int) -> list[Row]:
        """Whole, though the model may be given them in chunks."""
        rows = [] if self._has_encoder else self._prompt.rows()
        if self._prompt.past():
            rows = Inputs([self._prompt.ids], {"attention_mask": self._prompt.mask}).rows()
        if not rows or count % len(rows):
            return [NO_TOKENS] * count
        return [row for row in rows for _ in range(count // len(rows))]

    def begin_call(self, module: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        if self.is_drafting:
            return self._begin_draft(module, arguments, named)
        if module is self.model:
            inputs = Inputs(arguments, named, "decoder_" if self._has_encoder else "")
            if self._awaits_model and inputs.count:
                return self._begin_pass(inputs).end
        elif self._has_encoder and not self._requests and module is self.model.get_encoder():
            inputs = Inputs(arguments, named)
            given = first_tensor([named.get(self.model.main_input_name), arguments, named])
            self._have_requests(inputs.rows() or [NO_TOKENS] * len(given))
            return self._watched.begin_encoder(self.model, module, inputs, self._requests).end
        elif not self._has_pass:  # such as the vision tower, which some models call apart
            return None
        return unrecorded_call()

    def _begin_pass(self, inputs: Inputs) -> Pass:
        if not self._has_pass:
            self._have_requests(self._prompt_rows(max(inputs.count // self._beams(), 1)))
        described = self._watched.described(self.model)
        if not self._has_pass:
            self._stack.enter_context(described.hooks.attached(self.model))
            self._has_pass = True
        stride = inputs.count // len(self._requests)
        if self._checked_length is not None:
            return Pass(described, self.model, self._members_with_draft(inputs), inputs)
        if self._last_tokens:
            last = (inputs.length - 1,)
            members = [
                Member(
                    self._requests[at], at * stride, Row(self._last_tokens[at], -1, last), DECODE
                )
                for at in self._unfinished
            ]
            finished = (len(self._requests) - len(members)) * inputs.length
            # Without a cache the model reads the whole text again, but only one token is new.
            recomputed = len(members) * (inputs.length - 1)
            return Pass(described, self.model, members, inputs, finished, recomputed)
        if inputs.mask is None and not self._has_encoder and self._prompt.mask is not None:
            inputs.mask = self._prompt.mask.repeat_interleave(inputs.count // self._prompt.count, 0)
        pairs = enumerate(zip(self._requests, inputs.rows()[::stride], strict=True))
        members = [Member(one, at * stride, row, PREFILL) for at, (one, row) in pairs]
        real = [member for member in members if member.row.columns]
        return Pass(described, self.model, real, inputs, pads_in(inputs, members))

    def configure(self, config: Any) -> None:
        """With generate()'s arguments merged in."""
        self._config = self._config or config

    def intercept_processors(self, processors: Any) -> Any:
        return _intercepted_list(processors, self._begin_processors)

    def _begin_processors(self, _arguments: Any, _named: Any) -> End | None:
        if self._checked_length is not None or not self._awaits_model or not self._unfinished:
            return None
        self._awaits_model = False
        # A step that all rows share is the first one's, so that no token is left without.
        self._sample = self._requests[self._unfinished[0]].step(Step.SAMPLE).__enter__()
        return self._end_search if self._beams() > 1 else self._end_processors

    def _end_processors(self, scores: Any, error: BaseException | None) -> Any:
        """Under --follow, the scores leave the loop no choice."""
        if error is not None:
            return None
        self._scores = scores
        tokens = {
            at: recorder().token_to_follow(self._requests[at]._handle) for at in self._unfinished
        }
        forced = {at: token for at, token in tokens.items() if 0 <= token < scores.shape[-1]}
        scores = scores.clone() if forced else scores
        for at, token in forced.items():
            scores[at] = -torch.inf
            scores[at, token] = 0
        return scores

    def _end_search(self, _scores: Any, error: BaseException | None) -> None:
        """A step of all beams counts as one token, and only the end shows which."""
        self._end_sample(error)
        for request in self._requests if error is None else ():
            probe().sampled_unseen(request._handle)
        self._last_tokens = [1] * len(self._requests)
        self._awaits_model = True

    def intercept_criteria(self, criteria: Any) -> Any:
        return _intercepted_list(criteria, self._begin_criteria)

    def _begin_criteria(self, arguments: Any, _named: Any) -> End | None:
        if self._sample is None:
            return None
        ids = arguments[1]
        tokens = ids[:, -1].tolist()
        self._last_tokens = [[token] for token in tokens]
        self._end_sample(None)
        for at in self._unfinished:
            self._tell_token(self._requests[at], tokens[at], self._scores[at])
        self._scores = None

        def end(verdict: Any, error: BaseException | None) -> None:
            if error is not None:
                return
            is_done = torch.as_tensor(verdict).expand(len(self._requests)).tolist()
            for at in self._unfinished:
                if is_done[at]:
                    self._end_request(self._requests[at], tokens[at], ids.shape[1])
            self._unfinished = [at for at in self._unfinished if not is_done[at]]
            self._awaits_model = bool(self._unfinished)

        return end

    def _end_request(self, request: Request, token: int, length: int) -> None:
        limit = self._config.max_length
        is_cut = limit and length >= limit and token not in _ids_of(self._config.eos_token_id)
        request.end("limit" if is_cut else "stop")

    def _end_sample(self, error: BaseException | None) -> None:
        step, self._sample = self._sample, None
        if step:
            step.__exit__(None, error, None)

    def _tell_token(self, request: Request, token: int, scores: Any) -> None:
        config, vocabulary = self._config, self._watched.vocabulary
        wants_scores = scores is not None and self._watched.wants_steps
        request.sampled(
            token,
            temperature=(config.temperature or 1.0) if config.do_sample else 0.0,
            top_k=(config.top_k or 0) if config.do_sample else 0,
            probabilities=scores.float().softmax(-1) if wants_scores else None,
        )
        if vocabulary:
            with request.step(Step.DETOKENIZE):
                request.decoded(token, vocabulary.bytes_of(token))

    def intercept_drafter(self, drafter: Any) -> None:
        drafter.get_candidates = intercepted(self._begin_drafting, drafter.get_candidates)
        update = drafter.update_candidate_strategy
        drafter.update_candidate_strategy = intercepted(self._take_checked, update)
        self._stack.callback(delattr, drafter, "get_candidates")
        self._stack.callback(delattr, drafter, "update_candidate_strategy")

    def _begin_drafting(self, arguments: Any, _named: Any) -> End:
        self._checked_length = arguments[0].shape[1]
        self._have_requests(self._prompt_rows(1))
        self.is_drafting = True

        def end(_candidates: Any, _error: BaseException | None) -> None:
            self.is_drafting = False

        return end

    def _begin_draft(self, module: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Any:
        watched = self._watched_of(module)
        if watched is None:
            return unrecorded_call()
        described = watched.described(module, "draft")
        inputs = Inputs(arguments, named, "" if described.encoder() is None else "decoder_")
        row = next(iter(inputs.rows()), NO_TOKENS)
        member = Member(self._requests[0], 0, row, _abi.PASS_AUTO)
        return Pass(described, module, [member], inputs).end

    def _members_with_draft(self, inputs: Inputs) -> list[Member]:
        """The first pass has the prompt before the draft, and the others the last token."""
        [request], [row] = self._requests, inputs.rows()
        if self._last_tokens or not isinstance(row.tokens, list):
            return [Member(request, 0, row, DECODE if self._last_tokens else PREFILL)]
        drafted = inputs.past() + inputs.length - (self._checked_length or 0)
        end = len(row.tokens) - drafted
        prompt = Row(row.tokens[:end], row.position, row.columns[:end])
        draft = Row(row.tokens[end:], row.position + end, row.columns[end:])
        members = [Member(request, 0, prompt, PREFILL), Member(request, 0, draft, DECODE)]
        return members if drafted > 0 else members[:1]

    def _take_checked(self, arguments: Any, _named: Any) -> None:
        tokens = arguments[0][0, self._checked_length :].tolist()
        for token in tokens:
            self._tell_token(self._requests[0], token, None)
        self._last_tokens = [tokens[-1:]]

    def end(self, error: BaseException | None) -> None:
        with self._stack:
            self._end_sample(error)
            ending = (
                None if error is None else "error" if isinstance(error, Exception) else "cancelled"
            )
            for request in reversed(self._requests):
                request.end(ending)
                request.close()
