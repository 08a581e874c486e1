"""Finds Sonde's C libraries, declares their functions, and turns text into their strings."""

import ctypes
import functools
import operator
import os
import sys
from collections.abc import Iterator, Sequence
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sonde import _abi

FilePath = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Error(Exception):
    """A library is missing, a trace cannot be read, or a recording is not in the right state."""


# Each function's result, and then its parameters.
_Signatures = dict[str, tuple[Any, ...]]

# These keep the interpreter's lock: waiting to get it back would be charged to what is timed.
_BRIEF: _Signatures = {
    "begin": (None, c_char_p, POINTER(_abi.Arg), c_size_t),
    "end": (None,),
    "progress": (None, c_char_p),
    "instant": (None, c_char_p, POINTER(_abi.Arg), c_size_t),
    "counter": (None, c_char_p, c_double),
    "flow_begin": (None, c_char_p, c_uint64),
    "flow_end": (None, c_char_p, c_uint64),
    "thread_name": (None, c_char_p),
    "pause": (None,),
    "resume": (None,),
    "phase_timer_from_env": (c_void_p, c_char_p, c_char_p),
    "phase_timer_free": (None, c_void_p),
    "phase_set_interval": (None, c_void_p, c_uint64),
    "phase_set_outlier": (None, c_void_p, c_double),
    "phase_enabled": (c_bool, c_void_p),
    "phase_start": (None, c_void_p),
    "phase_mark": (None, c_void_p, c_char_p),
    "phase_emit": (None, c_void_p, c_uint64, c_uint64),
    "phase_stats_at": (c_bool, c_void_p, c_size_t, POINTER(_abi.PhaseStats)),
    "load_begin": (None, c_char_p),
    "model_new": (c_void_p, POINTER(_abi.ModelInfo)),
    "model_free": (None, c_void_p),
    "request_new": (c_void_p, c_void_p),
    "request_free": (None, c_void_p),
    "request_arrived": (None, c_void_p, c_uint64),
    "request_truncated": (None, c_void_p, c_uint64),
    "request_end": (None, c_void_p, c_int),
    "set_rank": (None, c_int),
    "batch_begin_on": (None, c_void_p, POINTER(_abi.BatchPart), c_size_t),
    "batch_end": (None, c_int),
    "step_begin": (None, c_void_p, c_int, c_int, POINTER(_abi.Tensor)),
    "step_end": (None, c_void_p, POINTER(_abi.Tensor)),
    "step_enabled": (c_bool, c_void_p, c_int),
    "tokenized": (None, c_void_p, c_char_p, c_size_t, POINTER(c_int32), c_size_t),
    "logits": (None, c_void_p, POINTER(_abi.Tensor)),
    "sampled": (None, c_void_p, c_int32, POINTER(_abi.Sampling)),
    "decoded": (None, c_void_p, c_int32, c_char_p, c_size_t),
    "values_wanted": (c_bool,),
    "op_values": (None, POINTER(_abi.OpInfo)),
    "token_to_follow": (c_int32, c_void_p),
    "execution_failed": (None, c_void_p, c_char_p, c_char_p),
    "layer_begin": (None, POINTER(_abi.LayerInfo)),
    "layer_add_time": (None, c_int, c_uint64),
    "layer_end": (_abi.LayerProfile,),
    "io_monitor_new": (c_void_p, POINTER(_abi.IoOptions)),
    "io_monitor_free": (c_size_t, c_void_p),
    "io_start": (c_int64, c_void_p, c_int, c_char_p, c_uint64),
    "io_submit": (c_int64, c_void_p, c_int, c_char_p, c_uint64),
    "io_started": (c_int, c_void_p, c_int64),
    "io_set_device": (c_int, c_void_p, c_int64, c_int),
    "io_finish": (c_int, c_void_p, c_int64, c_uint64, POINTER(_abi.IoProfile)),
    "io_fail": (c_int, c_void_p, c_int64, c_int, POINTER(_abi.IoProfile)),
    "io_cancel": (c_int, c_void_p, c_int64, POINTER(_abi.IoProfile)),
    "io_totals_of": (c_int, c_void_p, c_int, POINTER(_abi.IoTotals)),
    "io_history": (c_size_t, c_void_p, POINTER(_abi.IoInterval), c_size_t),
    "io_slowest": (c_size_t, c_void_p, POINTER(_abi.IoProfile), c_size_t),
}
_LENGTHY: _Signatures = {
    "start": (c_int, POINTER(_abi.Options)),
    "flush": (c_int,),
    "stop": (c_int,),
    "snapshot": (c_int, c_char_p),
    "tensor_stats_of": (_abi.TensorStats, POINTER(_abi.Tensor)),
}
# Private to Sonde, with the prefix "recorder_".
_PRIVATE: _Signatures = {
    "notice": (None, c_char_p, c_bool, c_char_p, c_char_p),
}
_BRIEF_AND_PRIVATE: _Signatures = {
    "slot_changed": (None, c_void_p, c_int, ctypes.c_int64),
    "describe_limits": (None, c_void_p, *[ctypes.c_int64] * 4),
}
_READING: _Signatures = {
    "read_events": (c_int, c_char_p, _abi.Visitor, c_void_p),
    "read_report": (c_int, c_char_p, POINTER(_abi.ReportOptions), c_void_p),
    "read_error": (c_char_p,),
}
_LIBC: _Signatures = {
    "open_memstream": (c_void_p, POINTER(c_void_p), POINTER(c_size_t)),
    "fclose": (c_int, c_void_p),
    "free": (None, c_void_p),
}


def own_trees() -> Iterator[Path]:
    """Folders that may hold bin/ and lib/: the package's, the one that it lies in, a checkout's."""
    for folder in sys.modules[__name__.partition(".")[0]].__path__:
        yield Path(folder, "_native")
    package = Path(__file__).absolute().parent
    if package.match("lib/sonde/python/sonde"):
        yield package.parents[3]
    root = Path(__file__).resolve().parent.parent.parent
    if (root / "include/sonde/base.h").exists():
        yield Path(os.environ.get("SONDE_BUILD") or root / "build").absolute()


def _open(soname: str) -> ctypes.CDLL:
    # A second copy of the recorder would have spans and a recording of its own.
    try:
        return ctypes.CDLL(soname, mode=os.RTLD_NOLOAD)
    except OSError:
        paths = [tree / "lib" / soname for tree in own_trees()]
    try:
        return ctypes.CDLL(next((str(path) for path in paths if path.exists()), soname))
    except OSError as error:
        raise Error(
            f"cannot load {soname}: {error}\nIn Sonde's source folder, run `pip install .`, or "
            "run `make` and put its python/ folder in PYTHONPATH."
        ) from None


def _declare(library: ctypes.CDLL, signatures: _Signatures, prefix: str) -> dict[str, Any]:
    functions = {}
    for name, (result, *parameters) in signatures.items():
        try:
            function = functions[name] = library[prefix + name]
        except AttributeError as error:
            raise Error(f"{error}\nThat library is older than this package; update it.") from None
        function.restype, function.argtypes = result, parameters
    return functions


@functools.cache
def recorder() -> Any:
    """libsonde's functions without their prefix, and its switch as `active`."""
    library = _open("libsonde.so.0")
    keeping_lock = ctypes.PyDLL(library._name, handle=library._handle, use_errno=True)
    return SimpleNamespace(
        active=c_int.in_dll(library, "sonde_active"),
        **_declare(keeping_lock, _BRIEF, "sonde_"),
        **_declare(keeping_lock, _BRIEF_AND_PRIVATE, "recorder_"),
        **_declare(library, _LENGTHY, "sonde_"),
        **_declare(library, _PRIVATE, "recorder_"),
    )


def open_probe(name: str) -> ctypes.PyDLL:
    """That of the libsonde which records. Calls to it keep the interpreter's lock."""
    about = (c_void_p * 4)()
    ctypes.CDLL(None).dladdr(ctypes.byref(recorder().active), about)
    folder = Path(os.fsdecode(ctypes.string_at(about[0] or 0))).parent
    return ctypes.PyDLL(str(folder / f"sonde/libsonde-{name}.so"))


@functools.cache
def reader() -> Any:
    """libsonde-read's functions without their prefix, and those of libc that give it a stream."""
    return SimpleNamespace(
        **_declare(_open("libsonde-read.so.0"), _READING, "sonde_"),
        **_declare(ctypes.CDLL(None), _LIBC, ""),
    )


def c_text(text: str) -> bytes:
    """What a C string of UTF-8 cannot hold is written as Python's escapes."""
    if not isinstance(text, str):
        raise TypeError(f"expected a str, not {type(text).__name__}: {text!r:.60}")
    return text.encode(errors="backslashreplace").replace(b"\0", b"\\x00")


def notice(code: str, message: str, hint: str, *, is_warning: bool = True) -> None:
    """Becomes a finding in every report of the trace, once. List its code in docs/findings.md."""
    recorder().notice(c_text(code), is_warning, c_text(message), c_text(hint))


def c_count(what: str, count: int, *, least: int = 0) -> int:
    """ctypes would wrap a negative or a huge number round."""
    if not least <= operator.index(count) < 2**63:
        raise ValueError(f"{what} must be from {least} to 2**63 - 1, not {count}")
    return operator.index(count)


def number_of(what: str, word: str | None, words: Sequence[str | None]) -> int:
    """Of a constant in C, where `words` are in that order."""
    if word not in words:
        raise ValueError(f"{word!r} is no {what}; they are {', '.join(filter(None, words))}")
    return words.index(word)


def measured(figure: Any) -> Any:
    """C gives -1 for what it did not measure."""
    return None if figure < 0 else figure


def c_path(path: FilePath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"a path cannot hold a NUL: {path!r}")
    return encoded
