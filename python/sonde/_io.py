"""The I/O monitor, for transfers that only the program knows about. See docs/io.md."""

import contextlib
import ctypes
import errno
import operator
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from sonde import _abi
from sonde._library import Error, FilePath, c_count, c_path, measured, number_of, recorder

# Each in the order of its numbers in C. Kinds count from 1.
Kind = Literal[
    "file_read",
    "file_write",
    "network_read",
    "network_write",
    "database_query",
    "cache_load",
    "cache_store",
]
Device = Literal["unknown", "ssd", "hdd", "network", "memory", "cache", "pipe", "terminal"]
Outcome = Literal["done", "failed", "cancelled", "abandoned"]
_KINDS: Sequence[Kind | None] = (None, *get_args(Kind))


@dataclass(frozen=True)
class IoProfile:
    """Of one operation. What was not measured is None, and `path` is the last 254 bytes."""

    kind: Kind
    path: str
    device: Device
    outcome: Outcome
    error: int | None
    bytes: int
    expected_bytes: int | None
    is_short: bool
    duration_ns: int | None
    queued_ns: int | None
    bytes_per_s: float | None


@dataclass(frozen=True)
class IoTotals:
    """`bytes_per_s` is over `busy_ns`, in which operations that overlap count once."""

    queue_depth: int
    waiting: int
    done: int
    short_transfers: int
    failed: int
    cancelled: int
    abandoned: int
    bytes: int
    busy_ns: int
    bytes_per_s: float | None


@dataclass(frozen=True)
class IoInterval:
    """`start_ns` counts from when the monitor was made."""

    start_ns: int
    duration_ns: int
    bytes: float
    bytes_per_s: float | None


def _profile_of(given: _abi.IoProfile) -> IoProfile:
    return IoProfile(
        get_args(Kind)[given.kind - 1],
        os.fsdecode(given.path),
        get_args(Device)[given.device],
        get_args(Outcome)[given.outcome],
        given.error or None,
        given.bytes,
        measured(given.expected_bytes),
        given.is_short,
        *map(measured, (given.duration_ns, given.queued_ns, given.bytes_per_s)),
    )


class IoMonitor:
    """Times operations, with or without a recording. Any thread may use it.

    It keeps `most_open` operations open, the `slowest_kept` that took longest, and the bandwidth of
    the last `intervals`. When it is collected, those that are still open count as abandoned.
    """

    def __init__(
        self,
        *,
        most_open: int = 1024,
        slowest_kept: int = 16,
        intervals: int = 120,
        interval_ns: int = 1_000_000_000,
    ) -> None:
        self._options = _abi.IoOptions(
            ctypes.sizeof(_abi.IoOptions),
            c_count("most_open", most_open, least=1),
            c_count("slowest_kept", slowest_kept, least=1),
            c_count("intervals", intervals, least=1),
            c_count("interval_ns", interval_ns, least=1),
        )
        self._handle = recorder().io_monitor_new(self._options)
        if not self._handle:
            raise MemoryError("there is no memory for a monitor that keeps so much")
        weakref.finalize(self, recorder().io_monitor_free, self._handle).atexit = False

    def __reduce__(self) -> str:
        raise TypeError("a sonde.IoMonitor cannot be copied or pickled")

    def start(
        self,
        kind: Kind,
        path: FilePath,
        expected_bytes: int = 0,
        *,
        device: Device | None = None,
        queued: bool = False,
    ) -> "IoOperation":
        """Begins an operation. One that is `queued` waits until its started()."""
        number = None if device is None else number_of("device", device, get_args(Device))
        begin = recorder().io_submit if queued else recorder().io_start
        expected = c_count("expected_bytes", expected_bytes)
        identity = begin(
            self._handle, number_of("kind", kind or "", _KINDS), c_path(path), expected
        )
        if number is not None:
            recorder().io_set_device(self._handle, identity, number)
        return IoOperation(self, identity)

    def totals(self, device: Device | None = None) -> IoTotals:
        """Of one kind of device, or of all."""
        found = _abi.IoTotals()
        number = -1 if device is None else number_of("device", device, get_args(Device))
        recorder().io_totals_of(self._handle, number, found)
        figures = {name: getattr(found, name) for name in IoTotals.__dataclass_fields__}
        return IoTotals(**figures | {"bytes_per_s": measured(found.bytes_per_s)})

    def history(self) -> list[IoInterval]:
        """The latest intervals, oldest first."""
        rows = (_abi.IoInterval * self._options.intervals)()
        return [
            IoInterval(row.start_ns, row.duration_ns, row.bytes, measured(row.bytes_per_s))
            for row in rows[: recorder().io_history(self._handle, rows, len(rows))]
        ]

    def slowest(self) -> list[IoProfile]:
        """The operations that took longest, slowest first."""
        rows = (_abi.IoProfile * self._options.slowest_kept)()
        return list(map(_profile_of, rows[: recorder().io_slowest(self._handle, rows, len(rows))]))


class IoOperation:
    """What IoMonitor.start() returns. Set `bytes` to what it moved; `profile` is set as it ends.

    As a context manager it finishes with the block. An exception fails it, and an interrupt or a
    cancelled task cancels it.
    """

    def __init__(self, monitor: IoMonitor, identity: int) -> None:
        self._monitor = monitor
        self._identity = identity
        self.bytes = 0
        self.profile: IoProfile | None = None

    def _check(self, result: int) -> None:
        if result == -errno.EALREADY:
            raise Error("this operation has started already")
        if result < 0:
            raise Error("this operation has ended, or was abandoned since too many were open")

    def _end(self, how: str, *details: int) -> IoProfile:
        found = _abi.IoProfile()
        self._check(
            getattr(recorder(), how)(self._monitor._handle, self._identity, *details, found)
        )
        self.profile = _profile_of(found)
        return self.profile

    def started(self) -> None:
        """Ends the wait of one that was queued."""
        self._check(recorder().io_started(self._monitor._handle, self._identity))

    def finish(self, moved_bytes: int | None = None) -> IoProfile:
        moved = self.bytes if moved_bytes is None else moved_bytes
        return self._end("io_finish", c_count("bytes", moved))

    def fail(self, error: int = 0) -> IoProfile:
        """`error` is an errno, if there is one."""
        return self._end("io_fail", operator.index(error))

    def cancel(self) -> IoProfile:
        return self._end("io_cancel")

    def __enter__(self) -> "IoOperation":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # One that has ended in the block, or was abandoned, stays so.
        with contextlib.suppress(Error):
            if error is None:
                self.finish()
            elif isinstance(error, Exception):
                number = getattr(error, "errno", 0)
                self.fail(number if isinstance(number, int) else 0)
            else:
                self.cancel()
