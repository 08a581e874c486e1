"""Takes a process's rank from torch.distributed, for workers that no launcher gave a RANK."""

import os
from types import ModuleType
from typing import Any

from sonde._library import recorder


def attach(module: ModuleType) -> None:
    """init_process_group() looks this function up as it ends, however the program imported it."""
    original = vars(module).get("_update_default_pg")
    if original is None:
        return

    def update_default_group(group: Any) -> Any:
        result = original(group)
        if "RANK" not in os.environ and hasattr(group, "rank") and group.size() > 1:
            recorder().set_rank(group.rank())
        return result

    vars(module)["_update_default_pg"] = update_default_group
