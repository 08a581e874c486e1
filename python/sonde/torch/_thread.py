"""What each thread is in the middle of."""

import threading
from collections.abc import Container
from typing import Any

from sonde.torch._probe import Place


class _Thread(threading.local):
    # Every call of a module reads these two. Outside a model's call there is no place. The others
    # are the id()s of modules that have a hook, or passes of their own.
    place: Place | None = None
    noted: Container[int] = ()

    current: Any = None  # the innermost Pass
    generation: Any = None
    compilations = 0


thread = _Thread()


class Unrecorded:
    """A context in which ops are not the model's."""

    def __enter__(self) -> None:
        self._place = thread.place
        if self._place is not None:
            self._place.pauses += 1

    def __exit__(self, *exception: object) -> None:
        if self._place is not None:
            self._place.pauses -= 1
