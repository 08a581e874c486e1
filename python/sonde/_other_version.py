"""Leaves PyTorch to the program's own copy of this package, once it imports that one's sonde.torch.

Otherwise both copies would record each call.
"""

import sys
from types import ModuleType

from sonde import _attach


def attach(theirs: ModuleType) -> None:
    package = __name__.partition(".")[0]
    if theirs.__name__.startswith(f"{package}."):
        return
    _attach.cancel("sonde.torch._watch")
    if patches := sys.modules.get(f"{package}.torch._patches"):
        patches.unpatch()
