"""What is kept for one of ONNX Runtime's sessions, and how its runs are recorded."""

import contextlib
import ctypes
import enum
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import POINTER, c_int, c_uint64
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sonde import _abi
from sonde._inference import Model, _c_part
from sonde._library import _declare, c_text, notice, open_probe, recorder
from sonde.onnxruntime._options import Profiler, memory_file
from sonde.onnxruntime._tokens import Requests, Signature

# Azure's provider only lends the CPU's some ops that call a server.
_CPU_PROVIDERS = {"CPU", "Azure"}
# These return from a node when it is done. The others only give their device the work.
_WAITING_PROVIDERS = _CPU_PROVIDERS | {"OpenVINO", "Xnnpack", "Dnnl", "ACL", "QNN"}


# As src/target/probes/onnx has these four.
class Wish(enum.IntEnum):
    NONE, REFUSED, LATER, NOW = range(4)


class _Outcome(enum.IntEnum):
    RECORDED, UNREADABLE, TOO_LATE, ALL_ON_CPU = range(4)


class _Device(enum.IntEnum):
    NONE, AWAITED, QUEUED = range(3)


class _Run(ctypes.Structure):
    _fields_ = (("began", c_uint64), ("ended", c_uint64))


@functools.cache
def probe() -> Any:
    """Its functions, and the one of libsonde that only this package needs."""
    library = open_probe("onnx")
    signatures: dict[str, tuple[Any, ...]] = {
        "wish": (c_int,),
        "begin": (None, POINTER(_Run)),
        "end": (c_int, POINTER(_Run), c_int, c_int),
    }
    return SimpleNamespace(
        **_declare(library, signatures, "sonde_onnx_"),
        **_declare(library, {"batch_end_at": (None, c_uint64, c_int)}, "recorder_"),
    )


def say_untimed(message: str, hint: str) -> None:
    notice("untimed-nodes", message, hint, is_warning=False)


def short_names(providers: Sequence[Any]) -> list[str]:
    """Each is a name, or a pair of that and its options."""
    names = (given if isinstance(given, str) else given[0] for given in providers)
    return [name.removesuffix("ExecutionProvider") for name in names]


class Session:
    """It holds no reference to ONNX Runtime's, which can thus be collected."""

    def __init__(self, theirs: Any, path: str | None, profiler: Profiler | None) -> None:
        self._profiler = profiler
        self._signature = Signature(theirs.inputs_meta, theirs.outputs_meta)
        self._name = Path(path).name if path else theirs.model_meta.graph_name or "model"
        providers = short_names(theirs.get_providers())
        self._devices = [name for name in providers if name not in _CPU_PROVIDERS]
        is_queued = not _WAITING_PROVIDERS.issuperset(providers)
        self._device = (
            _Device.QUEUED if is_queued else _Device.AWAITED if self._devices else _Device.NONE
        )
        self._model = Model(
            self._name,
            runtime="ONNX Runtime",
            path=path or "",
            role=self._signature.role,
            vocabulary=self._signature.vocabulary,
            host_time=is_queued,
        )
        self._requests = Requests()
        self.has_own_profile = theirs.get_profiling_start_time_ns != 0
        # Its thread pool throws if profiling first begins in the middle of another run's node. So
        # every run is profiled until one has ended, and none while an unprofiled one is under way.
        self._was_profiled = False
        self._unprofiled_runs: list[None] = []

    def check_providers(self, wanted: Sequence[Any]) -> None:
        missing = [name for name in short_names(wanted) if name not in _CPU_PROVIDERS]
        if missing and not self._devices:
            notice(
                "cpu-fallback",
                f"All of {self._name} runs on the CPU: the program asked for "
                f"{' or '.join(missing)}, which ONNX Runtime did not load.",
                "Its own warning on standard error says why. Install the package that has this "
                "provider, such as onnxruntime-gpu in place of onnxruntime, and its libraries.",
            )

    def _wants_profile(self) -> bool:
        wish = probe().wish()
        if wish == Wish.NONE or not self._profiler:
            return False
        if wish == Wish.REFUSED:
            say_untimed(
                "ONNX Runtime's nodes are not timed under --gpu or --heap.",
                "Record once more without these.",
            )
        elif self.has_own_profile:
            say_untimed(
                f"The program profiles {self._name} itself, so Sonde has those runs without their "
                "nodes.",
                "Turn enable_profiling off, or give the program's own file to `sonde report`.",
            )
        else:
            return wish == Wish.NOW if self._was_profiled else not self._unprofiled_runs
        return False

    def _explain(self, outcome: int) -> None:
        if outcome == _Outcome.UNREADABLE:
            say_untimed(
                f"ONNX Runtime gave no whole profile of a run of {self._name}, so that pass has no "
                "nodes.",
                "A limit on files (ulimit -f or -n) may be the cause, or a new version's format.",
            )
        elif outcome == _Outcome.TOO_LATE:
            say_untimed(
                f"The program recorded events of its own inside a run of {self._name}, so that "
                "pass has no nodes.",
                "A node's time is known only after the run. Leave spans out of custom operators.",
            )
        elif outcome == _Outcome.ALL_ON_CPU:
            notice(
                "cpu-fallback",
                f"A run of {self._name} had all its nodes on the CPU, and none on "
                f"{' or '.join(self._devices)}.",
                "With log_severity_level = 0, ONNX Runtime says why a provider refuses a node.",
            )

    @contextlib.contextmanager
    def unprofiled(self, options: Any) -> Iterator[None]:
        """Around a run that takes no profile."""
        with contextlib.ExitStack() as stack:
            self._unprofiled_runs.append(None)
            stack.callback(self._unprofiled_runs.pop)
            if self._profiler and options is not None:
                stack.enter_context(self._profiler.around_run(options, None))
            yield

    def _compute(self, call: Callable[[Any], Any], options: Any, run: _Run) -> Any:
        if not self._wants_profile() or not self._profiler:
            with self.unprofiled(options):
                return call(options)
        options = self._profiler.kind() if options is None else options
        with memory_file() as file, self._profiler.around_run(options, file) as is_profiled:
            if not is_profiled:
                say_untimed(
                    f"A run of {self._name} could not be profiled, so that pass has no nodes.",
                    "Give each thread a RunOptions of its own, and no subclass of it. The process "
                    "also needs a free file descriptor.",
                )
                with self.unprofiled(None):
                    return call(options)
            has_failed = True
            probe().begin(run)
            try:
                result = call(options)
                has_failed, self._was_profiled = False, True
                return result
            finally:
                outcome = probe().end(run, file, self._device)
                if not has_failed:
                    self._explain(outcome)

    def run(self, call: Callable[[Any], Any], inputs: Mapping[str, Any], options: Any) -> Any:
        """`call` takes the options, and makes the run."""
        try:
            rows = self._signature.rows_in(inputs)
        except Exception:  # noqa: BLE001 (what is wrong with them is for ONNX Runtime to say)
            rows = []
        parts = self._requests.parts_for(self._model, rows)
        c_parts = (_abi.BatchPart * len(parts))(*map(_c_part, parts))
        run, status = _Run(), 1
        recorder().batch_begin_on(None, c_parts, len(parts))
        try:
            result = self._compute(call, options, run)
            status = 0
            return result
        except Exception as error:
            recorder().execution_failed(None, c_text(type(error).__name__), c_text(str(error)))
            raise
        finally:
            # Writing and reading the profile is no part of the pass.
            probe().batch_end_at(run.ended, status)
            if not (rows and self._signature.past):
                self._requests.close()
