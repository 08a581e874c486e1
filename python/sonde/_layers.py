"""Profiles the program's own layers. See docs/layers.md."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from sonde import _abi
from sonde._library import Error, c_count, c_text, measured, number_of, recorder
from sonde._tensors import within_rank

# Each in the order of its numbers in C, which count from 1.
Time = Literal["gpu", "copy", "sync"]
Bound = Literal["compute", "memory", "copying", "waiting"]


@dataclass(frozen=True)
class LayerProfile:
    """What was not measured is None. `cpu_ns` is the total, less copying and waiting."""

    total_ns: int | None
    cpu_ns: int | None
    gpu_ns: int | None
    copy_ns: int | None
    sync_ns: int | None
    cache_hit_rate: float | None
    bound: Bound | None


def _shape_of(given: Any) -> "ctypes._Pointer[_abi.Tensor] | None":
    if given is None:
        return None
    sizes: Sequence[int] = getattr(given, "shape", given)
    shape = within_rank([c_count("a size in a shape", size) for size in sizes])
    return ctypes.pointer(_abi.Tensor(None, _abi.F32, len(shape), shape))


class Layer:
    """Profiles a `with` block as a layer, with or without a recording, and then sets `profile`.

    `input` and `output` are tensors or shapes, and `output` may be set in the block. `bytes` is
    what the layer reads and writes, and `footprint` what it needs in memory. 0 is for unknown. A
    layer inside another is part of that one, and nothing is measured of it.
    """

    def __init__(
        self,
        name: str,
        layer: int | None = None,
        *,
        type: str = "",  # noqa: A002
        input: object = None,  # noqa: A002
        output: object = None,
        parameters: int = 0,
        flops: int = 0,
        bytes: int = 0,  # noqa: A002
        footprint: int = 0,
        count_cache: bool = False,
    ) -> None:
        counts = {"parameters": parameters, "flops": flops, "bytes": bytes, "footprint": footprint}
        self._info = _abi.LayerInfo(
            ctypes.sizeof(_abi.LayerInfo),
            c_text(name),
            c_text(type),
            _abi.NO_LAYER if layer is None else c_count("layer", layer),
            _shape_of(input),
            None,
            *(c_count(what, count) for what, count in counts.items()),
            _abi.LAYER_COUNT_CACHE if count_cache else 0,
        )
        self.output = output
        self.profile: LayerProfile | None = None

    def add_time(self, kind: Time, ns: int) -> None:
        """Adds a time that only you know: of its kernels, its copies, or its waits."""
        if self not in _open_layers:
            raise Error("a layer's times are added inside its `with` block")
        number = number_of("kind of time", kind, get_args(Time)) + 1
        recorder().layer_add_time(number, c_count("ns", ns))

    def __enter__(self) -> "Layer":
        if self in _open_layers:
            raise Error("this layer is open already; make one for each thread")
        _open_layers.add(self)
        recorder().layer_begin(self._info)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._info.output = None if error else _shape_of(self.output)
        finally:
            found = recorder().layer_end()
            _open_layers.discard(self)
        figures = (found.total_ns, found.cpu_ns, found.gpu_ns, found.copy_ns, found.sync_ns)
        values = [*map(measured, (*figures, found.cache_hit_rate))]
        values.append((None, *get_args(Bound))[found.bound])
        self.profile = LayerProfile(*values)


# C reads a layer's description until it ends, so it must not be collected before.
_open_layers: set[Layer] = set()
