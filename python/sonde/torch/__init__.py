"""Records the steps of Hugging Face decoders. See docs/python.md."""

from sonde.torch._watch import Watch, watch

__all__ = ["Watch", "watch"]
