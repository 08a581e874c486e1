"""Listens to each of vLLM's engines, and gives up without harm on one that it does not understand.

vLLM's stat loggers get only sums for each step, and requests once they have finished. So this wraps
the methods by which an engine calls its scheduler. vLLM's own always run, and return what they did.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from sonde._library import notice, recorder
from sonde.vllm._scheduler import Scheduler

_Method = Callable[..., Any]


def _warn(cause: str) -> None:
    version = getattr(sys.modules.get("vllm"), "__version__", "of an unknown version")
    notice(
        "unwatched-runtime",
        f"Sonde does not understand vLLM {version}, so its requests are missing from then on: "
        f"{cause}.",
        "vLLM itself was not disturbed. docs/vllm.md names the versions that have been run.",
    )


class _Listener:
    """Tells a Scheduler of each call that has returned, until that first fails."""

    def __init__(self, engine: Any) -> None:
        theirs = engine.scheduler
        self._ours: Scheduler | None = Scheduler(engine)
        wrappers = [
            (owner, name, self._followed(getattr(owner, name), then))
            for owner, name, then in (
                (theirs, "add_request", Scheduler.added),
                (theirs, "schedule", Scheduler.scheduled),
                (theirs, "update_from_output", Scheduler.updated),
                (theirs, "finish_requests", Scheduler.finished),
                (theirs, "shutdown", Scheduler.shut_down),
                (theirs.kv_cache_manager, "allocate_slots", Scheduler.allocated),
            )
        ]
        for wrapper in wrappers:
            setattr(*wrapper)

    def _followed(self, original: _Method, then: _Method) -> _Method:
        @functools.wraps(original)
        def method(*arguments: Any, **named: Any) -> Any:
            result = original(*arguments, **named)
            if ours := self._ours:
                try:
                    then(ours, result, *arguments, **named)
                except Exception as error:  # noqa: BLE001
                    self._ours = None
                    _warn(repr(error))
                    with contextlib.suppress(Exception):
                        ours.give_up()
            return result

        return method


def _around_start(original: _Method) -> _Method:
    @functools.wraps(original)
    def start(engine: Any, /, *arguments: Any, **named: Any) -> None:
        recorder().load_begin(b"vLLM's engine")
        try:
            original(engine, *arguments, **named)
        finally:
            recorder().end()
        try:
            _Listener(engine)
        except Exception as error:  # noqa: BLE001
            _warn(repr(error))

    return start


def _before_worker(original: _Method) -> _Method:
    """vLLM may run a model of transformers, whose calls must not count as requests again."""

    @functools.wraps(original)
    def start(*arguments: Any, **named: Any) -> None:
        with contextlib.suppress(Exception):
            from sonde.torch import _watch

            _watch.leave_alone()
        original(*arguments, **named)

    return start


def attach(module: ModuleType) -> None:
    """`module` defines the engine, or its workers, which may have processes of their own."""
    if module.__name__.endswith("worker_base"):
        module.WorkerBase.__init__ = _before_worker(module.WorkerBase.__init__)
    else:
        module.EngineCore.__init__ = _around_start(module.EngineCore.__init__)
