"""Models, requests, batches and steps, for an engine written in Python. See docs/engines.md."""

import array
import contextlib
import ctypes
import enum
import errno
import math
import operator
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, SupportsIndex

from sonde import _abi, _tensors
from sonde._library import c_text, number_of, recorder

Tokens = Iterable[SupportsIndex]


class Step(enum.IntEnum):
    """What an engine does on the way from a prompt to text."""

    TOKENIZE = 1
    EMBED = 2
    TRANSFORMER_BLOCK = 3
    LAYER_NORM = 4
    ATTENTION = 5
    FFN = 6
    LM_HEAD = 7
    SAMPLE = 8
    DECODE = 9
    DETOKENIZE = 9


# In the order of their numbers in C.
_ROLES = ("main", "draft", "encoder", "embedding")
_ENDINGS = (None, "stop", "limit", "cancelled", "error")


def set_rank(rank: int) -> None:
    """This process's rank, where the variable RANK does not give it."""
    recorder().set_rank(_c_token(rank))


class _Unwinding(threading.local):
    # The id of the exception that was last filed, so that the steps around do not file it again.
    filed: int | None = None


_unwinding = _Unwinding()


def _file_failure(request: int | None, error: BaseException | None) -> None:
    """An interrupt or an exit is no failure of the step that it passes through."""
    if not isinstance(error, Exception) or _unwinding.filed == id(error):
        return
    _unwinding.filed = id(error)
    cause = ""
    with contextlib.suppress(Exception):
        cause = str(error)
    recorder().execution_failed(request, c_text(type(error).__name__), c_text(cause))


def _c_token(token: SupportsIndex) -> int:
    """An id past 32 bits must not wrap round into the vocabulary."""
    return max(-(2**31), min(operator.index(token), 2**31 - 1))


def _c_tokens(tokens: Tokens) -> "ctypes.Array[ctypes.c_int32]":
    listed = tokens.tolist() if hasattr(tokens, "tolist") else tokens
    if isinstance(listed, list):
        with contextlib.suppress(OverflowError, TypeError):
            return (ctypes.c_int32 * len(listed)).from_buffer(array.array("i", listed))
    try:
        numbers = [_c_token(token) for token in listed]
    except TypeError as error:
        raise TypeError(f"tokens must be one row of whole numbers: {error}") from None
    return (ctypes.c_int32 * len(numbers))(*numbers)


def _utf8(text: str | bytes) -> bytes:
    if isinstance(text, bytes):
        return text
    if not isinstance(text, str):
        raise TypeError(f"text must be a str or bytes, not {type(text).__name__}")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


class OpenStep:
    """A step, as a context manager. Set `output` in the block, to have it checked."""

    __slots__ = ("_input", "_layer", "_request", "_step", "output")

    def __init__(
        self, request: "Request | None", step: Step, layer: int | None, given: object
    ) -> None:
        self._request = request
        self._step = step if isinstance(step, Step) else Step(step)
        self._layer = _abi.NO_LAYER if layer is None else _c_token(layer)
        self._input = given
        self.output: object = None

    def _describe(self, handle: int | None, tensor: object, is_logits: bool) -> _abi.Tensor | None:
        if tensor is None or not recorder().step_enabled(handle, self._step):
            return None
        return _tensors.describe(tensor, is_logits=is_logits)

    def __enter__(self) -> "OpenStep":
        handle = self._request._handle if self._request else None
        _unwinding.filed = None
        view = self._describe(handle, self._input, is_logits=False)
        recorder().step_begin(handle, self._step, self._layer, view)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        handle = self._request._handle if self._request else None
        view = None
        try:
            if error is None:
                view = self._describe(handle, self.output, self._step is Step.LM_HEAD)
            else:
                _file_failure(handle, error)
        finally:
            recorder().step_end(handle, view)


class Part(NamedTuple):
    """One request's part of a batch. `tokens` is their number where the ids are not known."""

    request: "Request"
    tokens: Tokens | int
    position: int = -1
    kind: int = _abi.PASS_AUTO


def _c_part(part: Part) -> _abi.BatchPart:
    if isinstance(part.tokens, int):
        tokens, count = None, part.tokens
    else:
        tokens = _c_tokens(part.tokens)
        count = len(tokens)
    return _abi.BatchPart(part.request._handle, tokens, count, part.position, part.kind)


@contextlib.contextmanager
def batch_of(parts: Sequence[Part], model: "Model | None" = None) -> Iterator[None]:
    """Told even while nothing records, since a request counts its own position."""
    c_parts = (_abi.BatchPart * len(parts))(*map(_c_part, parts))
    _unwinding.filed = None
    status = 1
    recorder().batch_begin_on(model._handle if model else None, c_parts, len(parts))
    try:
        yield
        status = 0
    except Exception as error:
        _file_failure(None, error)
        raise
    finally:
        recorder().batch_end(status)


class Model:
    """Describes a model. What is left out is unknown, and is not checked.

    Give `bos_token` if each prompt should begin with it, and `host_time` if the model runs on a
    device that the steps do not wait for. `steps` names those to record, such as "attn,mlp".
    `role` is "main", "draft", "encoder" or "embedding". `metadata` has what `sonde diff` compares
    with a port, such as {"rope.freq_base": 10000}.
    """

    def __init__(
        self,
        name: str,
        *,
        layers: int = 0,
        hidden: int = 0,
        vocabulary: int = 0,
        heads: int = 0,
        quantization: str = "",
        architecture: str = "",
        runtime: str = "",
        path: str | os.PathLike[str] = "",
        parameters: int = 0,
        weight_bytes: int = 0,
        bos_token: int | None = None,
        unknown_token: int | None = None,
        host_time: bool = False,
        steps: str | None = None,
        role: str = "main",
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        entries = [c_text(f"{key}={value}") for key, value in (metadata or {}).items()]
        flags = {
            _abi.MODEL_ADDS_BOS: bos_token is not None,
            _abi.MODEL_HAS_UNKNOWN: unknown_token is not None,
            _abi.MODEL_HOST_TIME: host_time,
        }
        info = _abi.ModelInfo(
            ctypes.sizeof(_abi.ModelInfo),
            c_text(name),
            *map(operator.index, (layers, hidden, vocabulary, heads)),
            *map(c_text, (quantization, architecture, runtime, os.fsdecode(path))),
            *map(operator.index, (parameters, weight_bytes)),
            sum(flag for flag, is_set in flags.items() if is_set),
            _c_token(bos_token or 0),
            _c_token(unknown_token or 0),
            None if steps is None else c_text(steps),
            number_of("role", role, _ROLES),
            (ctypes.c_char_p * (len(entries) + 1))(*entries),
        )
        self._handle = recorder().model_new(info)
        if not self._handle and ctypes.get_errno() == errno.EINVAL:
            names = ", ".join(step.name.lower() for step in Step)
            raise ValueError(f"{steps!r} is not a list of steps; they are {names}")
        weakref.finalize(self, recorder().model_free, self._handle).atexit = False

    def __reduce__(self) -> str:
        raise TypeError("a sonde.Model cannot be copied or pickled")

    def request(self) -> "Request":
        """One prompt and what is generated from it."""
        return Request(self)

    def batch(self, parts: "Mapping[Request, Tokens]") -> AbstractContextManager[None]:
        """One pass of the model over the next tokens of several requests.

        They may be another model's, if this one drafts or encodes for them.
        """
        return batch_of([Part(request, tokens) for request, tokens in parts.items()], self)

    def step(self, step: Step, layer: int | None = None, input: object = None) -> OpenStep:  # noqa: A002
        """A step that the requests of the open batch share."""
        return OpenStep(None, step, layer, input)


def _free_request(handle: int | None, _model: Model) -> None:
    """Holding the model makes it outlive its requests, in whatever order they are collected."""
    recorder().request_free(handle)


class Request:
    """Used by one thread at a time. It ends with its `with` block, close(), or its collection."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._handle: int | None = recorder().request_new(model._handle)
        self._free = weakref.finalize(self, _free_request, self._handle, model)
        self._free.atexit = False

    def __reduce__(self) -> str:
        raise TypeError("a sonde.Request cannot be copied or pickled")

    def __enter__(self) -> "Request":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def arrived(self, waited_ns: int = 0) -> None:
        """Begins a request that reached the engine so long ago, and ends the one before."""
        recorder().request_arrived(self._handle, max(waited_ns, 0))

    def truncated(self, tokens: int) -> None:
        """Says that so many tokens were cut from its prompt, or shifted out of its context."""
        recorder().request_truncated(self._handle, max(tokens, 0))

    def end(self, ending: str | None = None) -> None:
        """Says that it is over, and how: "stop", "limit", "cancelled" or "error"."""
        recorder().request_end(self._handle, number_of("ending", ending, _ENDINGS))

    def close(self) -> None:
        self._handle = None
        self._free()

    def batch(self, tokens: Tokens) -> AbstractContextManager[None]:
        """One pass of the model: decode if it is over the token last sampled, else prefill."""
        return batch_of([Part(self, tokens)])

    def step(self, step: Step, layer: int | None = None, input: object = None) -> OpenStep:  # noqa: A002
        """An exception that leaves the block is filed as `execution-failed`, and goes on."""
        return OpenStep(self, step, layer, input)

    def enabled(self, step: Step) -> bool:
        """Whether a step would be recorded now: to skip work that only serves the recording."""
        return bool(recorder().step_enabled(self._handle, Step(step)))

    def tokenized(self, text: str | bytes, tokens: Tokens) -> None:
        if recorder().active:
            encoded, ids = _utf8(text), _c_tokens(tokens)
            recorder().tokenized(self._handle, encoded, len(encoded), ids, len(ids))

    def logits(self, row: object) -> None:
        """This request's row of a shared LM_HEAD step."""
        if self.enabled(Step.LM_HEAD):
            recorder().logits(self._handle, _tensors.describe(row, is_logits=True))

    def sampled(
        self,
        token: SupportsIndex,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        probabilities: Any = None,
    ) -> None:
        """`probabilities` has one for each token of the vocabulary. A `top_k` of 0 is none."""
        sampling = None
        is_told = not (temperature is None and top_k is None and probabilities is None)
        if is_told and self.enabled(Step.SAMPLE):
            row = _abi.Tensor() if probabilities is None else _tensors.float32_row(probabilities)
            sampling = _abi.Sampling(
                size=ctypes.sizeof(_abi.Sampling),
                temperature=math.nan if temperature is None else float(temperature),
                top_k=-1 if top_k is None else operator.index(top_k),
                probabilities=row.data,
                count=row.shape[0],
            )
        recorder().sampled(self._handle, _c_token(token), sampling)

    def decoded(self, token: SupportsIndex, text: str | bytes) -> None:
        """Give the token's own bytes where it may hold part of a character."""
        if recorder().active:
            encoded = _utf8(text)
            recorder().decoded(self._handle, _c_token(token), encoded, len(encoded))

    def failed(self, error: str, cause: str = "") -> None:
        """Files a failure that raised no exception under the open step."""
        recorder().execution_failed(self._handle, c_text(error), c_text(cause))
