"""Runs a script or module as Python would, and watches the runtimes that it imports."""

import builtins
import importlib.machinery
import importlib.util
import os
import pkgutil
import runpy
import sys
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any, NoReturn

from sonde import _attach
from sonde._library import Error
from sonde._recording import is_recording

_USAGE = """\
usage: python -m sonde SCRIPT [ARGUMENTS]
       python -m sonde -m MODULE [ARGUMENTS]

Runs a Python program unedited, and watches its models. `sonde record` does that by itself, so this
is needed only where a program records itself, as under SONDE_OUTPUT=FILE."""


def _refuse(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(2)


def _put_first_in_path(folder: str, *, even_if_safe: bool = False) -> None:
    """In place of the working folder, which `-m` put there unless Python has -P or -I."""
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        sys.path[0] = folder
    elif even_if_safe:
        sys.path.insert(0, folder)


def _run_module(name: str, *, sets_argv: bool) -> None:
    # What `python -m` calls. run_module() would take __main__ away again before exit handlers run.
    vars(runpy)["_run_module_as_main"](name, sets_argv)


def _run_script(given: str, main_module: ModuleType) -> None:
    path = os.path.join(Path.cwd(), given)  # noqa: PTH118 (pathlib would drop a "./")
    if pkgutil.get_importer(path) is not None:
        _put_first_in_path(path, even_if_safe=True)
        _run_module("__main__", sets_argv=False)
        return
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        _refuse(f"sonde: cannot open {path!r}: {error.strerror}")
    _put_first_in_path(str(Path(path).resolve().parent))
    is_compiled = source.startswith(importlib.util.MAGIC_NUMBER)
    kind = "SourcelessFileLoader" if is_compiled else "SourceFileLoader"
    loader = getattr(importlib.machinery, kind)("__main__", path)
    vars(main_module).update(__file__=path, __cached__=None, __loader__=loader)
    code = loader.get_code("__main__") if is_compiled else compile(source, path, "exec")
    exec(code, vars(main_module))


def _hide_own_frames(first: TracebackType | None) -> None:
    """Python still prints the exception and chooses the exit status."""
    while first and first.tb_frame.f_globals is globals():
        first = first.tb_next
    programs_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, _: Any) -> None:
        sys.excepthook = programs_hook
        programs_hook(kind, error.with_traceback(first), first)

    sys.excepthook = hook


def _say_if_unrecorded() -> None:
    try:
        if not is_recording():
            print("sonde: nothing records; put `sonde record --` in front", file=sys.stderr)
    except Error as error:
        _refuse(f"sonde: {error}")


def main() -> None:
    words = sys.argv[1:]
    if words[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return
    if not words or words == ["-m"] or (words[0].startswith("-") and words[0] != "-m"):
        _refuse(_USAGE)
    _say_if_unrecorded()
    _attach.install()
    main_module = sys.modules["__main__"] = ModuleType("__main__")
    vars(main_module).update(__builtins__=builtins, __annotations__={})
    try:
        if words[0] == "-m":
            sys.argv[:] = ["-m", *words[2:]]
            _run_module(words[1], sets_argv=True)
        else:
            sys.argv[:] = words
            _run_script(words[0], main_module)
    except SystemExit:
        raise
    except BaseException as error:
        _hide_own_frames(error.__traceback__)
        raise
