"""What is kept for one watched model, and how its calls and generations are recorded."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from sonde import _abi, _tensors
from sonde._inference import Model, Request
from sonde.torch import _anatomy
from sonde.torch._forward import Hooks, Member, Row, rows_of
from sonde.torch._generation import Generation
from sonde.torch._text import Prompts, Vocabulary

Around = contextlib.AbstractContextManager[None]

prompts = Prompts()


class _Thread(threading.local):
    generation: Generation | None = None
    # Of the last call outside generate(), which the next continues if it has a cache.
    requests: Sequence[Request] = ()


def _input_rows(arguments: Sequence[Any], named: dict[str, Any], mask: Any) -> list[Row]:
    cache = named.get("past_key_values")
    try:
        past = int(cache.get_seq_length()) if cache is not None else 0
    except (AttributeError, ValueError):
        past = 0
    ids = arguments[0] if arguments else named.get("input_ids")
    return rows_of(ids, named.get("inputs_embeds"), mask, past)


class Watched:
    """It holds no reference to the model, which can thus be collected."""

    def __init__(self, tokenizer: Any, steps: str | None) -> None:
        self._vocabulary = None if tokenizer is None else Vocabulary(tokenizer)
        self._steps = steps
        self._hooks = Hooks()
        self._thread = _Thread()
        self._descriptions: dict[bool, Model] = {}

    def description(self, model: Any) -> Model:
        """A model may be moved to a device after it is first watched."""
        on_host = all(map(_tensors.is_on_host, model.parameters()))
        if on_host not in self._descriptions:
            described = _anatomy.describe(model, self._vocabulary, self._steps, on_host)
            self._descriptions[on_host] = described
        return self._descriptions[on_host]

    def _begin_requests(self, model: Any, rows: Sequence[Row]) -> list[Request]:
        tokens = [row.tokens if isinstance(row.tokens, list) else [] for row in rows]
        found = prompts.find(tokens)
        if self._vocabulary is None:
            tokenizer = next((prompt.tokenizer for prompt in found if prompt), None)
            if tokenizer is None:
                tokenizer = prompts.tokenizer_from(model.name_or_path)
            self._vocabulary = None if tokenizer is None else Vocabulary(tokenizer)
        description = self.description(model)
        requests = [description.request() for _ in rows]
        for request, ids, prompt in zip(requests, tokens, found, strict=True):
            if ids and self._vocabulary:
                request.tokenized(prompt.text if prompt else self._vocabulary.text_of(ids), ids)
        return requests

    def around_call(self, model: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Around:
        generation = self._thread.generation
        if generation is None:
            rows = _input_rows(arguments, named, named.get("attention_mask"))
            members, kind = self._lone_batch(model, rows)
            places = _anatomy.places_in(model)
        elif generation.awaits_model:
            rows = [] if generation.last_tokens else _input_rows(arguments, named, generation.mask)
            members, kind = generation.next_batch(rows)
            places = self._hooks.places
        else:
            members = []
        if not members:
            return contextlib.nullcontext()
        return self._hooks.batch(model.config, places, members, kind)

    def _lone_batch(self, model: Any, rows: Sequence[Row]) -> tuple[list[Member], int]:
        """From a loop of the program's own, beam search, or scoring: no sampling is seen."""
        has_past = any(row.position > 0 for row in rows)
        if not has_past or len(rows) != len(self._thread.requests):
            self._thread.requests = ()  # so that their numbers are used again
            self._thread.requests = self._begin_requests(model, rows)
        pairs = enumerate(zip(self._thread.requests, rows, strict=True))
        members = [Member(request, at, row) for at, (request, row) in pairs if row.tokens]
        counts = [row.tokens if isinstance(row.tokens, int) else len(row.tokens) for row in rows]
        return members, _abi.PASS_DECODE if has_past and max(counts) == 1 else _abi.PASS_PREFILL

    def around_loop(self, model: Any, arguments: Sequence[Any], named: dict[str, Any]) -> Around:
        """Puts stand-ins among the `named` arguments of generate()'s loop."""
        [ids], mask = arguments, named.get("attention_mask")
        is_whole = mask is None or mask.shape[-1] == ids.shape[-1]
        rows = rows_of(ids, None, mask if is_whole else None, 0)
        if not rows:
            raise ValueError(f"its tokens have the shape {tuple(ids.shape)}")
        places = _anatomy.places_in(model)
        requests = self._begin_requests(model, rows)
        generation = Generation(requests, self._vocabulary, named["generation_config"], mask)
        named.update(
            logits_processor=generation.intercept_processors(named["logits_processor"]),
            stopping_criteria=generation.intercept_criteria(named["stopping_criteria"]),
        )
        return self._generating(generation, model.config, places)

    @contextlib.contextmanager
    def _generating(
        self, generation: Generation, config: Any, places: _anatomy.Places
    ) -> Iterator[None]:
        outer, self._thread.generation = self._thread.generation, generation
        try:
            with self._hooks.attached(config, places):
                yield
        except BaseException as error:
            generation.end_sample(error)
            raise
        finally:
            self._thread.generation = outer
            for request in reversed(generation.requests):
                request.close()
