"""The phase timer, for hot loops."""

import weakref
from dataclasses import dataclass

from sonde import _abi
from sonde._library import c_text, recorder


@dataclass(frozen=True)
class PhaseStats:
    """Over all iterations so far. The percentiles are good to 0.4%."""

    count: int
    total_ns: int
    p50_ns: int
    p99_ns: int
    max_ns: int


class PhaseTimer:
    """Times the phases of a loop, while anything records or the environment's `variable` is "1".

    In that case it also prints iterations up to 5, every `interval`th, and those that take more
    than `outlier` times the median. 0 turns either off.
    """

    def __init__(
        self, label: str, variable: str | None = None, *, interval: int = 100, outlier: float = 0
    ) -> None:
        if interval < 0 or outlier < 0:
            raise ValueError(f"interval ({interval}) and outlier ({outlier}) cannot be negative")
        self._library = library = recorder()
        self._handle = library.phase_timer_from_env(variable and c_text(variable), c_text(label))
        weakref.finalize(self, library.phase_timer_free, self._handle).atexit = False
        library.phase_set_interval(self._handle, int(interval))
        library.phase_set_outlier(self._handle, float(outlier))

    def __reduce__(self) -> str:
        raise TypeError("a sonde.PhaseTimer cannot be copied or pickled")

    @property
    def enabled(self) -> bool:
        return bool(self._library.phase_enabled(self._handle))

    def start(self) -> None:
        """Begins an iteration."""
        self._library.phase_start(self._handle)

    def mark(self, name: str) -> None:
        """Ends the phase that began at the last mark, and names it."""
        self._library.phase_mark(self._handle, c_text(name))

    def emit(self, iteration: int, batch_size: int = 1) -> None:
        """Ends an iteration."""
        self._library.phase_emit(self._handle, int(iteration), int(batch_size))

    def stats(self) -> dict[str, PhaseStats]:
        """Of the phases in the order that they first came, and then of "total"."""
        found: list[tuple[str, PhaseStats]] = []
        row = _abi.PhaseStats()
        while self._library.phase_stats_at(self._handle, len(found), row):
            figures = PhaseStats(row.count, row.total_ns, row.p50_ns, row.p99_ns, row.max_ns)
            found.append((row.name.decode(), figures))
        return dict(found)
