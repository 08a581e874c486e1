"""Reads traces: a view's tables, or the events one by one."""

import contextlib
import ctypes
import json
import queue
import threading
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from sonde import _abi
from sonde._library import Error, FilePath, c_path, c_text, reader

# Handing events over singly would cost a change of thread for each.
_EVENTS_AT_ONCE = 1024


@dataclass(frozen=True)
class Report:
    """What `sonde report --format json` prints. Times are nanoseconds; None was not measured."""

    facts: dict[str, Any]
    tables: dict[str, list[dict[str, Any]]]
    findings: list[dict[str, Any]]


@dataclass(frozen=True)
class Event:
    """docs/format.md lists the types and their `fields`. The `arguments` are the program's own."""

    type: str
    name: str
    time_ns: int
    pid: int
    tid: int
    fields: dict[str, Any]
    arguments: dict[str, Any]


def _text(encoded: bytes) -> str:
    """A token may hold part of a character, and this keeps its bytes."""
    return encoded.decode(errors="surrogateescape")


def _last_error() -> Error:
    return Error(reader().read_error().decode(errors="backslashreplace"))


def report(
    path: FilePath,
    view: str = "summary",
    *,
    phase: str | None = None,
    tokens: int | str | None = None,
    layer: int | str | None = None,
    steps: str | None = None,
    top: int | str | None = None,
    speedup: float | str | None = None,
    verbose: bool = False,
    model: str | int | None = None,
    request: str | int | None = None,
    process: str | int | None = None,
    positions: str | int | None = None,
) -> Report:
    """Each option takes what that of `sonde report` does."""
    library = reader()
    words = {
        "phase": phase,
        "tokens": tokens,
        "layer": layer,
        "steps": steps,
        "top": top,
        "speedup": speedup,
        "model": model,
        "request": request,
        "process": process,
        "positions": positions,
    }
    options = _abi.ReportOptions(
        size=ctypes.sizeof(_abi.ReportOptions),
        view=c_text(view),
        format=b"json",
        verbose=verbose,
        **{name: c_text(str(word)) for name, word in words.items() if word is not None},
    )
    encoded_path = c_path(path)
    buffer, size = ctypes.c_void_p(), ctypes.c_size_t()
    stream = library.open_memstream(ctypes.byref(buffer), ctypes.byref(size))
    if not stream:
        raise MemoryError
    try:
        if library.read_report(encoded_path, options, stream) != 0:
            raise _last_error()
        whole = json.loads(ctypes.string_at(buffer, size.value))
    finally:
        library.fclose(stream)
        library.free(buffer)
    return Report(whole["facts"], whole["tables"], whole["findings"])


_VALUE_OF: dict[int, Callable[[Any], object]] = {
    _abi.FIELD_NULL: lambda _: None,
    _abi.FIELD_INT: lambda field: field.value.i,
    _abi.FIELD_UINT: lambda field: field.value.u,
    _abi.FIELD_REAL: lambda field: field.value.real,
    _abi.FIELD_TEXT: lambda field: _text(ctypes.string_at(field.value.text, field.count)),
    _abi.FIELD_INTS: lambda field: field.value.ints[: field.count],
    _abi.FIELD_HANDLE: lambda field: field.value.u,
    _abi.FIELD_FLOATS: lambda field: field.value.floats[: field.count],
}


def _copy_of(event: _abi.Event) -> Event:
    copy = Event(_text(event.type), _text(event.name), event.time_ns, event.pid, event.tid, {}, {})
    for field in event.fields[: event.field_count]:
        if field.type in _VALUE_OF:
            values = copy.arguments if field.is_argument else copy.fields
            values[_text(field.name)] = _VALUE_OF[field.type](field)
    return copy


class _Reading(threading.Thread):
    """The library calls back for each event, so it needs a stack of its own to be iterated."""

    def __init__(self, path: bytes) -> None:
        super().__init__(name="sonde.events", daemon=True)
        self.path = path
        self.handed: queue.Queue[list[Event] | None] = queue.Queue(1)
        self.gathered: list[Event] = []
        self.is_abandoned = False
        self.failure: Exception | None = None

    def visit(self, event: Any, _: object) -> bool:
        try:
            self.gathered.append(_copy_of(event.contents))
        except Exception as error:  # noqa: BLE001
            self.failure = error
        if len(self.gathered) == _EVENTS_AT_ONCE:
            self.hand_over(self.gathered)
            self.gathered = []
        return not (self.is_abandoned or self.failure)

    def hand_over(self, gathered: list[Event] | None) -> None:
        if not self.is_abandoned:
            self.handed.put(gathered)

    def run(self) -> None:
        if reader().read_events(self.path, _abi.Visitor(self.visit), None) != 0:
            self.failure = _last_error()
        self.hand_over(self.gathered)
        self.hand_over(None)

    def abandon(self) -> None:
        """At most one hand-over is under way, and this makes room for it."""
        self.is_abandoned = True
        with contextlib.suppress(queue.Empty):
            self.handed.get_nowait()


def events(path: FilePath) -> Generator[Event, None, None]:
    """Streams a trace's events, in bounded memory."""
    reader()  # so that a missing library is raised on this thread
    reading = _Reading(c_path(path))
    reading.start()
    try:
        while (gathered := reading.handed.get()) is not None:
            yield from gathered
    finally:
        reading.abandon()
    if reading.failure:
        raise reading.failure
