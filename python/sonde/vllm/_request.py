"""One of vLLM's requests, from when it reaches the scheduler."""

import array
import ctypes
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

from sonde import _abi
from sonde._inference import Model
from sonde._library import recorder

# The bytes of a token.
Pieces = Callable[[int], bytes]

_ENDINGS = {
    "STOP": "stop",
    "REPETITION": "stop",
    "LENGTH": "limit",
    "ABORT": "cancelled",
    "ERROR": "error",
}
# vllm.LLM counts its requests, and puts a number before that for each of n answers. The server's
# ids begin with a word.
_ID_IN_OFFLINE_BATCH = re.compile(r"(\d+_)?\d+(-[0-9a-f]{8})?")


def _c_tokens(tokens: Sequence[int]) -> "ctypes.Array[ctypes.c_int32]":
    return (ctypes.c_int32 * len(tokens)).from_buffer(array.array("i", tokens))


class _StopWords:
    """Another process looks for them, and then aborts the request, some tokens later."""

    def __init__(self, parameters: Any, special_tokens: frozenset[int]) -> None:
        self._words = [word.encode(errors="replace") for word in parameters.stop]
        self._longest = max(map(len, self._words))
        self._skipped = special_tokens if parameters.skip_special_tokens else frozenset()
        self._tokens_to_go = parameters.min_tokens
        self._tail = b""
        self.has_come = False

    def add(self, token: int, piece: bytes) -> None:
        self._tokens_to_go -= 1
        if token in self._skipped:
            return
        text = self._tail + piece
        self.has_come |= self._tokens_to_go < 0 and any(
            word in text[-(len(word) + len(piece) - 1) :] for word in self._words
        )
        self._tail = text[-self._longest :]


class Request:
    def __init__(
        self, theirs: Any, model: Model, pieces: Pieces | None, special_tokens: frozenset[int]
    ) -> None:
        self.theirs = theirs
        self._pieces = pieces
        self._has_stop_words = bool(theirs.sampling_params and theirs.sampling_params.stop)
        self._stop_words = (
            _StopWords(theirs.sampling_params, special_tokens)
            if self._has_stop_words and pieces
            else None
        )
        self._last_token: int | None = None  # if its next pass decodes that
        self._length: int = theirs.num_prompt_tokens
        self._preemptions = 0
        self.has_started = False
        waited_ns = int((time.time() - theirs.arrival_time) * 1e9)
        self._ours = model.request()
        self._ours.arrived(waited_ns)

    @property
    def is_over(self) -> bool:
        return self._ours._handle is None

    def tell(self, change: int, amount: int = _abi.UNKNOWN) -> None:
        recorder().slot_changed(self._ours._handle, change, amount)

    def waited(self, for_slot_ns: int, for_cache_ns: int) -> None:
        """The prompts of one call wait for each other by the caller's choice."""
        if _ID_IN_OFFLINE_BATCH.fullmatch(self.theirs.request_id):
            self.tell(_abi.SLOT_WAITED)
        else:
            self.tell(_abi.SLOT_WAITED, for_slot_ns)
            self.tell(_abi.SLOT_WAITED_FOR_CACHE, for_cache_ns)

    def start(self, block: int | None) -> None:
        """`block` is as for SLOT_CACHE_BLOCK, or None without a prefix cache."""
        theirs = self.theirs
        tokens = theirs.prompt_token_ids
        self.has_started = True
        has_other_keys = theirs.mm_features or theirs.lora_request or theirs.cache_salt
        if has_other_keys or theirs.prefix_cache_hit_limit is not None:
            block = 0
        if block is not None:
            self.tell(_abi.SLOT_CACHE_BLOCK, block)
        if tokens:
            text = b"".join(map(self._pieces, tokens)) if self._pieces else b""
            ids = _c_tokens(tokens)
            recorder().tokenized(self._ours._handle, text, len(text), ids, len(ids))

    def preempted(self, times_in_all: int) -> None:
        while self._preemptions < times_in_all:
            self._preemptions += 1
            self._last_token = None
            self.tell(_abi.SLOT_PREEMPTED)

    def part(self, position: int, count: int, draft: Sequence[int]) -> _abi.BatchPart:
        """A step may be scheduled before it is known how much of the last draft was accepted."""
        if self._last_token is None:
            kind, tokens = _abi.PASS_PREFILL, self.theirs.all_token_ids[position : position + count]
            is_known = self.theirs.prompt_token_ids is not None
        else:
            kind, tokens, position = _abi.PASS_DECODE, [self._last_token, *draft], self._length - 1
            is_known = min(tokens) >= 0
        ids = _c_tokens(tokens) if is_known and len(tokens) == count else None
        return _abi.BatchPart(self._ours._handle, ids, count, position, kind)

    def sampled(self, tokens: Sequence[int]) -> None:
        calls, handle = recorder(), self._ours._handle
        for token in tokens:
            self._last_token = token
            self._length += 1
            calls.sampled(handle, token, None)
            if self._pieces:
                piece = self._pieces(token)
                calls.decoded(handle, token, piece, len(piece))
                if self._stop_words:
                    self._stop_words.add(token, piece)

    def is_finished(self) -> bool:
        return self.theirs.is_finished() or bool(self._stop_words and self._stop_words.has_come)

    def ending(self) -> str | None:
        if self._stop_words and self._stop_words.has_come:
            return "stop"
        ending = _ENDINGS.get(self.theirs.get_finished_reason().name)
        may_have_stopped = self._has_stop_words and not self._stop_words and self.has_started
        return None if may_have_stopped and ending == "cancelled" else ending

    def end(self, ending: str | None) -> None:
        self._ours.end(ending)
        self._ours.close()
