"""The check of src/'s layers that `make lint` runs."""

import shutil
import sys
from pathlib import Path

import pytest

from harness import ROOT, run


@pytest.mark.parametrize(
    ("source", "header", "complaint"),
    [
        ("tool/base/map.c", "tool/model/trace.h", "may not include"),
        ("tool/model/passes.c", "target/recorder/recorder.h", "may not include"),
        ("../include/sonde/tracy.h", "../../src/core/common.h", "is public"),
        ("tool/trace/import/items.c", "tool/trace/blocks.h", "a cycle of includes"),
        ("tool/tensors/input_checks.c", "tool/tensors/origin.h", "a cycle of includes"),
    ],
)
def test_an_include_against_the_order_is_refused(source, header, complaint):
    for folder in ("src", "include", "docs"):
        shutil.copytree(ROOT / folder, folder)
    run(sys.executable, ROOT / "scripts/check_layers.py")
    with Path("src", source).open("a") as file:
        file.write(f'#include "{header}"\n')
    assert complaint in run(sys.executable, ROOT / "scripts/check_layers.py", status=1).stderr
