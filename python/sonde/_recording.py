"""A program that records itself, and control over a recording."""

import contextlib
import ctypes
import errno
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypedDict

from sonde import _abi
from sonde._library import Error, FilePath, c_path, recorder

if TYPE_CHECKING:
    from typing_extensions import Unpack

_BUFFER_SIZES = range(64 << 10, (1 << 30) + 1)
_NOT_STARTED = "this program is not recording itself; call sonde.start() first"


class _Options(TypedDict, total=False):
    lossless: bool
    text: bool
    paused: bool
    ring: bool
    tensors: bool
    buffer_bytes: int
    slow_token_ns: int


def _check(result: int, misuse: dict[int, str], path: FilePath | None = None) -> None:
    if -result in misuse:
        raise Error(misuse[-result])
    if result < 0:
        raise OSError(-result, os.strerror(-result), path and os.fspath(path))


def is_recording() -> bool:
    """Whether anything records this process, even if it is paused."""
    return bool(recorder().active)


def start(
    path: FilePath,
    *,
    lossless: bool = False,
    text: bool = True,
    paused: bool = False,
    ring: bool = False,
    tensors: bool = False,
    buffer_bytes: int = 0,
    slow_token_ns: int = 0,
) -> None:
    """Records this process into a file, until stop() or the program's end.

    With `lossless` a full buffer makes the program wait. Without `text`, prompts and tokens are
    left out. `ring` makes a flight recorder, which keeps only the newest events, and takes a
    snapshot after a token that is slower than `slow_token_ns`. `tensors` keeps the values that
    `sonde check` and `sonde diff` read.
    """
    if buffer_bytes and int(buffer_bytes) not in _BUFFER_SIZES:
        raise ValueError(f"buffer_bytes must be from 64 KiB to 1 GiB, not {buffer_bytes}")
    if slow_token_ns < 0:
        raise ValueError(f"slow_token_ns cannot be negative: {slow_token_ns}")
    flags = {
        _abi.RECORD_LOSSLESS: lossless,
        _abi.RECORD_NO_TEXT: not text,
        _abi.RECORD_PAUSED: paused,
        _abi.RECORD_RING: ring,
        _abi.RECORD_TENSORS: tensors,
    }
    options = _abi.Options(
        size=ctypes.sizeof(_abi.Options),
        path=c_path(path),
        flags=sum(flag for flag, is_set in flags.items() if is_set),
        buffer_bytes=int(buffer_bytes),
        slow_token_ns=int(slow_token_ns),
    )
    busy = "this process is being recorded already; sonde.is_recording() tells that beforehand"
    _check(recorder().start(options), {errno.EBUSY: busy}, path)


def flush() -> None:
    """Returns when the file has all that was recorded before the call."""
    _check(recorder().flush(), {errno.EINVAL: _NOT_STARTED})


def stop() -> None:
    """Finishes what start() began."""
    _check(recorder().stop(), {errno.EINVAL: _NOT_STARTED})


@contextlib.contextmanager
def recording(path: FilePath, **options: "Unpack[_Options]") -> Iterator[None]:
    """start() and stop() around a `with` block."""
    start(path, **options)
    try:
        yield
    finally:
        stop()


def pause() -> None:
    """For all threads of this process, whoever records it."""
    recorder().pause()


def resume() -> None:
    """Ends a pause."""
    recorder().resume()


def snapshot(path: FilePath) -> None:
    """Writes what a flight recorder holds now."""
    misuse = {
        errno.EINVAL: "a snapshot needs a flight recorder; start one with ring=True",
        errno.EBUSY: f"a recording is being written to {os.fsdecode(path)!r}; choose another name",
    }
    _check(recorder().snapshot(c_path(path)), misuse, path)
