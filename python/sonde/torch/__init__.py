"""Records PyTorch models, down to the op. See docs/pytorch.md."""

from sonde.torch._watch import Watch, watch

__all__ = ["Watch", "watch"]
