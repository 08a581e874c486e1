"""Has one run write its profile to a file in memory, through its RunOptions.

A session's profile grows until it is ended, and cannot begin again. Newer versions can profile a
single run, but only from C. So the two members that RunOptionsEnableProfiling() sets are set here,
in place, once the struct is seen to be that of include/onnxruntime/core/framework/run_options.h.

The program's own object is used, since another thread may set its `terminate`. It is put back as it
was. ONNX Runtime adds a time to the file's name, which a NUL after the name cuts off.
"""

import contextlib
import ctypes
import os
import struct
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_USUAL_PREFIX = b"onnxruntime_run_profile"
# Two levels for the log, its tag, some flags, and libstdc++'s string: its bytes and their number.
_START = struct.Struct("=ii32x8sQQ")
_FLAGS_AT = 40
# A file has this size until the run opens it, which empties it.
_UNOPENED = 1
_RETRY_SECONDS = 50e-6


def _address_of(options: Any) -> int:
    """pybind11 keeps it right after the object's head."""
    return ctypes.c_size_t.from_address(id(options) + object.__basicsize__).value


def _members_of(options: Any) -> tuple[Any, ...]:
    return _START.unpack(ctypes.string_at(_address_of(options), _START.size))


def _has_usual_prefix(options: Any) -> bool:
    *_, prefix, size = _members_of(options)
    return size == len(_USUAL_PREFIX) and ctypes.string_at(prefix, size) == _USUAL_PREFIX


def _find_flag(kind: type) -> int | None:
    """`enable_profiling` follows `only_execute_path_to_fetches`, which Python can set."""
    if type(kind).__name__ != "pybind11_type":
        return None
    options = kind()
    options.log_severity_level, options.log_verbosity_level = 3, 7
    *levels, before, _, _ = _members_of(options)
    options.only_execute_path_to_fetches = not options.only_execute_path_to_fetches
    after = _members_of(options)[2]
    changed = [at for at in range(len(after) - 1) if before[at] != after[at]]
    if levels != [3, 7] or len(changed) != 1 or after[changed[0] + 1]:
        return None
    return _FLAGS_AT + changed[0] + 1 if _has_usual_prefix(options) else None


@contextlib.contextmanager
def memory_file() -> Iterator[int | None]:
    """None if the process can have no more."""
    with contextlib.ExitStack() as stack:
        try:
            file = os.memfd_create("sonde-onnx-profile")
            stack.callback(os.close, file)
            os.ftruncate(file, _UNOPENED)
        except OSError:
            file = None
        yield file


def _path_of(file: int) -> str:
    return f"/proc/self/fd/{file}"


def can_name_memory_files() -> bool:
    with memory_file() as file, contextlib.suppress(OSError):
        return file is not None and os.path.samestat(Path(_path_of(file)).stat(), os.fstat(file))
    return False


@dataclass
class _Use:
    """Of one RunOptions, by the runs that have not ended."""

    options: Any
    runs: int = 0
    # Nothing tells when these have read the flag, so it stays off until they end.
    unprofiled_runs: int = 0
    file: int | None = None  # that it names


class Profiler:
    """Threads may share a RunOptions, so each waits until the run before has opened its file."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self._flag = _find_flag(kind)
        self._lock = threading.Lock()
        self._uses: dict[int, _Use] = {}
        os.register_at_fork(after_in_child=self._start_child)

    @property
    def is_possible(self) -> bool:
        return self._flag is not None

    def _start_child(self) -> None:
        for use in self._uses.values():
            self._name(use, None)
        self._lock, self._uses = threading.Lock(), {}

    def _is_on(self, options: Any) -> ctypes.c_bool:
        return ctypes.c_bool.from_address(_address_of(options) + (self._flag or 0))

    def _name(self, use: _Use, file: int | None) -> None:
        if file is None and use.file is None:
            return
        size = len(_USUAL_PREFIX)
        name = _USUAL_PREFIX if file is None else _path_of(file).encode().ljust(size, b"\0")
        self._is_on(use.options).value = False
        ctypes.memmove(_members_of(use.options)[3], name, size)
        use.file = file
        self._is_on(use.options).value = file is not None

    def _may_change(self, use: _Use, file: int) -> bool:
        """Not if the program has asked for a profile of its own."""
        if not self.is_possible or type(use.options) is not self.kind or use.unprofiled_runs:
            return False
        if len(_path_of(file)) >= len(_USUAL_PREFIX):
            return False
        is_ours = use.file is not None
        return is_ours or (not self._is_on(use.options) and _has_usual_prefix(use.options))

    def _join(self, options: Any, file: int | None) -> tuple[_Use, bool]:
        while True:
            with self._lock:
                use = self._uses.setdefault(id(options), _Use(options))
                if use.file is None or os.fstat(use.file).st_size != _UNOPENED:
                    is_profiled = file is not None and self._may_change(use, file)
                    self._name(use, file if is_profiled else None)
                    use.runs += 1
                    use.unprofiled_runs += not is_profiled
                    return use, is_profiled
            time.sleep(_RETRY_SECONDS)

    @contextlib.contextmanager
    def around_run(self, options: Any, file: int | None) -> Iterator[bool]:
        """Around each run with these options. Gives whether it will write to `file`."""
        use, is_profiled = self._join(options, file)
        try:
            yield is_profiled
        finally:
            with self._lock:
                if use.file == file:
                    self._name(use, None)
                use.runs -= 1
                use.unprofiled_runs -= not is_profiled
                if use.runs == 0:
                    self._uses.pop(id(options), None)
