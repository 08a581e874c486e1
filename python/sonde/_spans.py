"""Spans, instants, counters and flows."""

import ctypes
import functools
import inspect
import numbers
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, TypeVar, cast, overload

from sonde import _abi
from sonde._library import c_text, recorder

Function = TypeVar("Function", bound=Callable[..., Any])


def _c_arguments(arguments: dict[str, object]) -> "ctypes.Array[_abi.Arg] | None":
    if not arguments:
        return None
    items = (_abi.Arg * len(arguments))()
    for item, (name, value) in zip(items, arguments.items(), strict=True):
        item.name = c_text(name)
        whole = int(value) if isinstance(value, numbers.Integral) else None
        if whole is not None and -(2**63) <= whole < 2**63:
            item.type, item.value.i = _abi.ARG_INT, whole
        elif whole is not None and 0 <= whole < 2**64:
            item.type, item.value.u = _abi.ARG_UINT, whole
        elif whole is None and isinstance(value, numbers.Real):
            item.type, item.value.real = _abi.ARG_REAL, float(value)
        else:
            item.type, item.value.text = _abi.ARG_TEXT, c_text(str(value))
    return items


class Span:
    """What span() returns: a context manager and a decorator. It may be used again and again."""

    __slots__ = ("_arguments", "_begun", "_name")

    def __init__(self, name: str, arguments: dict[str, object]) -> None:
        self._name = c_text(name)
        self._arguments = arguments
        # A recording may start inside the span, which then has nothing to end.
        self._begun: list[bool] = []

    def _begin(self) -> bool:
        library = recorder()
        if not library.active:
            return False
        library.begin(self._name, _c_arguments(self._arguments), len(self._arguments))
        return True

    def __enter__(self) -> None:
        self._begun.append(self._begin())

    def __exit__(self, *exception: object) -> None:
        if self._begun.pop():
            recorder().end()

    def __call__(self, function: Function) -> Function:
        """Times each call; of a generator or coroutine, each stretch until it is suspended."""
        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(self(function.__func__)))
        if isinstance(function, type) or not callable(function):
            raise TypeError(f"a span decorates a function, not {function!r}")
        kinds = (
            (inspect.isasyncgenfunction, self._around_async_generator),
            (inspect.iscoroutinefunction, self._around_coroutine),
            (inspect.isgeneratorfunction, self._around_generator),
        )
        wrap = next((wrap for is_kind, wrap in kinds if is_kind(function)), self._around_function)
        return cast(Function, functools.wraps(function)(wrap(function)))

    def _around_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **named: Any) -> Any:
            begun = self._begin()
            try:
                return function(*arguments, **named)
            finally:
                if begun:
                    recorder().end()

        return timed

    @types.coroutine
    def _resumptions(self, suspended: Any) -> Generator[Any, Any, Any]:
        """Spans nest by thread, so none may stay open while other code runs there."""
        send, throw = map(self._around_function, (suspended.send, suspended.throw))
        resume, value = send, None
        while True:
            try:
                yielded = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = send, (yield yielded)
            except BaseException as error:  # noqa: BLE001
                resume, value = throw, error

    def _around_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **named: Any) -> Generator[Any, Any, Any]:
            return (yield from cast(Any, self._resumptions(function(*arguments, **named))))

        return timed

    def _around_coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def timed(*arguments: Any, **named: Any) -> Any:
            return await self._resumptions(function(*arguments, **named))

        return timed

    def _around_async_generator(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def timed(*arguments: Any, **named: Any) -> AsyncGenerator[Any, Any]:
            generator = function(*arguments, **named)
            resume, value = generator.asend, None
            while True:
                try:
                    yielded = await self._resumptions(resume(value))
                except StopAsyncIteration:
                    return
                try:
                    resume, value = generator.asend, (yield yielded)
                except BaseException as error:  # noqa: BLE001
                    resume, value = generator.athrow, error

        return timed


@overload
def span(name: str, /, **arguments: object) -> Span: ...
@overload
def span(function: Function, /) -> Function: ...
def span(subject: str | Function, /, **arguments: object) -> Span | Function:
    """Times a `with` block or a function. As a bare decorator it takes the function's name."""
    if isinstance(subject, str) or not callable(getattr(subject, "__func__", subject)):
        return Span(cast(str, subject), arguments)
    return Span(getattr(subject, "__qualname__", type(subject).__name__), arguments)(subject)


def instant(name: str, /, **arguments: object) -> None:
    """Marks a moment."""
    if recorder().active:
        recorder().instant(c_text(name), _c_arguments(arguments), len(arguments))


def counter(name: str, value: float) -> None:
    """Records a number that changes over time."""
    if recorder().active:
        recorder().counter(c_text(name), float(value))


def progress(name: str) -> None:
    """Marks that one unit of useful work is done. A causal profile goes by their rate."""
    if recorder().active:
        recorder().progress(c_text(name))


def flow_begin(name: str, flow: int) -> None:
    """Links this place to the flow_end() with the same name and number, on any thread."""
    if recorder().active:
        recorder().flow_begin(c_text(name), int(flow))


def flow_end(name: str, flow: int) -> None:
    """See flow_begin()."""
    if recorder().active:
        recorder().flow_end(c_text(name), int(flow))


def thread_name(name: str) -> None:
    """Names the calling thread in the trace."""
    recorder().thread_name(c_text(name))
