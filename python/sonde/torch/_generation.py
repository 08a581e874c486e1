"""Follows generate()'s greedy or sampling loop, with a request for each row.

Each turn of that loop calls the model, the logits processors and the stopping criteria. SAMPLE
lasts from the second to the third, which is the first to be shown the chosen tokens.
"""

from collections.abc import Sequence
from typing import Any

import torch

from sonde import _abi
from sonde._inference import OpenStep, Request, Step
from sonde._library import recorder
from sonde.torch._forward import Member, Row
from sonde.torch._text import Vocabulary


def _intercepted(original: Any, call: Any) -> Any:
    """A list of the same class and items, since the loop looks inside."""
    stand_in = type(type(original).__name__, (type(original),), {"__call__": staticmethod(call)})
    return stand_in(original)


class Generation:
    def __init__(
        self, requests: Sequence[Request], vocabulary: Vocabulary | None, config: Any, mask: Any
    ) -> None:
        self.requests = requests
        self.vocabulary = vocabulary
        self.mask = mask
        self.temperature = (config.temperature or 1.0) if config.do_sample else 0.0
        self.top_k = (config.top_k or 0) if config.do_sample else 0
        self.unfinished = list(range(len(requests)))
        self.last_tokens: list[int] = []
        # A processor or criterion may call the model too, and that is not the loop's own call.
        self.awaits_model = True
        self._sample: OpenStep | None = None
        self._scores: Any = None

    def next_batch(self, prompt_rows: Sequence[Row]) -> tuple[list[Member], int]:
        """Without a cache the model reads the whole text again, but only one token is new."""
        if not self.last_tokens:
            rows = enumerate(zip(self.requests, prompt_rows, strict=False))
            return [
                Member(one, at, row) for at, (one, row) in rows if row.tokens
            ], _abi.PASS_PREFILL
        return [
            Member(self.requests[at], at, Row([self.last_tokens[at]], -1)) for at in self.unfinished
        ], _abi.PASS_DECODE

    def intercept_processors(self, processors: Any) -> Any:
        def process(*arguments: Any, **named: Any) -> Any:
            self.awaits_model = False
            if self.unfinished:
                # A step that all rows share is the first one's, so that no token is left without.
                self._sample = self.requests[self.unfinished[0]].step(Step.SAMPLE).__enter__()
            self._scores = processors(*arguments, **named)
            return self._followed(self._scores)

        return _intercepted(processors, process)

    def _followed(self, scores: Any) -> Any:
        """Under --follow, the scores leave the loop no choice."""
        tokens = {
            at: recorder().token_to_follow(self.requests[at]._handle) for at in self.unfinished
        }
        forced = {at: token for at, token in tokens.items() if 0 <= token < scores.shape[-1]}
        scores = scores.clone() if forced else scores
        for at, token in forced.items():
            scores[at] = -torch.inf
            scores[at, token] = 0
        return scores

    def intercept_criteria(self, criteria: Any) -> Any:
        def judge(ids: Any, *arguments: Any, **named: Any) -> Any:
            self.last_tokens = ids[:, -1].tolist()
            self.end_sample(None)
            for at in self.unfinished:
                self._tell_token(self.requests[at], self.last_tokens[at], self._scores[at])
            self._scores = None
            verdict = criteria(ids, *arguments, **named)
            is_done = torch.as_tensor(verdict).expand(len(self.requests)).tolist()
            self.unfinished = [at for at in self.unfinished if not is_done[at]]
            self.awaits_model = True
            return verdict

        return _intercepted(criteria, judge)

    def end_sample(self, error: BaseException | None) -> None:
        step, self._sample = self._sample, None
        if step:
            step.__exit__(None, error, None)

    def _tell_token(self, request: Request, token: int, scores: Any) -> None:
        probabilities = scores.float().softmax(-1) if request.enabled(Step.SAMPLE) else None
        request.sampled(
            token, temperature=self.temperature, top_k=self.top_k, probabilities=probabilities
        )
        if self.vocabulary:
            with request.step(Step.DETOKENIZE):
                request.decoded(token, self.vocabulary.bytes_of(token))
