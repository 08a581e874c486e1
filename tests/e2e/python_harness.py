"""What the tests of the Python package share."""

import sys
import textwrap
from pathlib import Path

from harness import BUILD, ROOT, record

IN_CHECKOUT = {"PYTHONPATH": str(ROOT / "python"), "SONDE_BUILD": str(BUILD)}


def write(text, name="script.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))
    return name


def record_script(text, env=None, **options):
    return record(sys.executable, write(text), env=IN_CHECKOUT | (env or {}), **options)
