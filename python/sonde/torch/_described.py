"""What the recorder and the probe are told of a model, in one role and on one device."""

import ctypes
import itertools
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from sonde import _tensors
from sonde._library import c_text
from sonde.torch import _anatomy, _values
from sonde.torch._anatomy import Named
from sonde.torch._hooks import Hooks
from sonde.torch._probe import Member, Members, describe_library, probe
from sonde.torch._text import Vocabulary

_serials = itertools.count(1)


def _weights_of(modules: Sequence[Named]) -> Iterator[tuple[str, Any, int]]:
    """With their names and layers. One that is tied goes by its first name."""
    seen = set()
    for name, module, layer, _ in modules:
        for own, weight in module._parameters.items():
            if (
                weight is not None
                and id(weight) not in seen
                and not torch.nn.parameter.is_lazy(weight)
            ):
                seen.add(id(weight))
                yield f"{name}.{own}".removeprefix("."), weight, layer


def _members_of(modules: Sequence[Named], device: Any) -> Any:
    listed = [(id(one.module), 0, 0, c_text(one.name), one.layer) for one in modules]
    for name, weight, layer in _weights_of(modules):
        if type(weight.data) is torch.Tensor and weight.layout is torch.strided:
            address = weight.untyped_storage()._cdata
            listed.append((address, weight.storage_offset(), weight.numel(), c_text(name), layer))
    backend = "CPU" if device.type == "cpu" else f"{device.type.upper()}{device.index or 0}"
    members = (Member * len(listed))(*(Member(*one) for one in sorted(listed)))
    return ctypes.pointer(Members(members, len(listed), c_text(backend), next(_serials)))


def state_of(model: Any) -> tuple[Any, ...]:
    """Changes when the model is moved or converted, or runs under autocast."""
    weight = next(model.parameters(), None)
    return (
        ()
        if weight is None
        else (_anatomy.computed_type(weight), weight.device, _tensors.is_on_host(weight))
    )


class Described:
    """It holds no reference to the model, which can thus be collected.

    `whole` is the model itself, or the one whose encoder it is.
    """

    def __init__(
        self,
        model: Any,
        whole: Any,
        role: str | None,
        vocabulary: Vocabulary | None,
        steps: str | None,
        wants_steps: bool,
    ) -> None:
        describe_library()
        core = _anatomy.core_of(whole)
        encoder = _anatomy.encoder_of(core)
        self._encoder = None if encoder is None or encoder is model else weakref.ref(encoder)
        self._whole = weakref.ref(whole)
        self._is_hashed = False
        self.config = None if core is None else core.config
        modules = self.modules_of(model)
        weights = [weight for _, weight, _ in _weights_of(modules)]
        # Weights that are offloaded, and fetched for each call, do not say where they are used.
        placed = [weight for weight in weights if not weight.is_meta]
        unplaced = torch.device("cuda" if torch.cuda.is_initialized() else "cpu")
        device = max(placed, key=torch.numel).device if placed else unplaced
        self.is_on_host = device.type == "cpu" and all(map(_tensors.is_on_host, placed))
        self.reads_tokens = _anatomy.reads_tokens(core, modules)
        logits = (
            _anatomy.logits_of(core, modules)
            if role != "encoder" and (self.reads_tokens or core is not None)
            else 0
        )
        self.has_logits = logits > 0 and role is None
        self.role = role or ("embedding" if self.reads_tokens and not logits else "main")
        self.model = _anatomy.describe(self, whole, modules, weights, vocabulary, steps)
        if role == "encoder" and self.reads_tokens:
            probe().model_reads_tokens(self.model._handle)
        self.members = _members_of(modules, device)
        self.hooks = Hooks(self, wants_steps)

    def encoder(self) -> Any:
        """The part of the model that has passes of its own, or None."""
        return self._encoder() if self._encoder else None

    def modules_of(self, model: Any) -> list[Named]:
        return _anatomy.modules_of(model, self._whole(), self.encoder())

    def decoder_in(self, model: Any) -> Any:
        """The Hugging Face decoder that it is or wraps, or None."""
        core = _anatomy.core_of(model)
        return core if self.role != "encoder" and _anatomy.is_decoder(core) else None

    def hash_weights(self, model: Any) -> None:
        if not self._is_hashed:
            self._is_hashed = True
            _values.record_weights(self.model, _weights_of(self.modules_of(model)))
