"""What the tests of the Python package share."""

import shutil
import sys
import textwrap
from pathlib import Path

from harness import BUILD, FIXTURES, ROOT, record, run

IN_CHECKOUT = {"PYTHONPATH": str(ROOT / "python"), "SONDE_BUILD": str(BUILD)}


def write(text, name="script.py"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))
    return name


def record_script(text, env=None, **options):
    return record(sys.executable, write(text), env=IN_CHECKOUT | (env or {}), **options)


def write_stand_in_for_torch(folder="."):
    """Has what Sonde knows PyTorch by, and one module that it attaches to. Starts at once."""
    package = Path(folder, "torch")
    (package / "distributed").mkdir(parents=True)
    shutil.copy(FIXTURES / "libpython_extension.so", package / "_C.so")
    (package / "__init__.py").write_text("from torch import _C, distributed\n")
    (package / "distributed/__init__.py").write_text("from . import distributed_c10d\n")
    (package / "distributed/distributed_c10d.py").write_text("def _update_default_pg(_): pass\n")


# With that stand-in, this prints the name under which Sonde's package was brought in, or "torch".
WHO_WATCHES = (
    "import sys; sys.path.insert(0, '.'); "
    "from torch.distributed import distributed_c10d as module; "
    "print(module._update_default_pg.__module__.split('.')[0])"
)


def assert_brings_its_package(command, tree, python=sys.executable):
    """The `sonde` of an installed tree watches a Python that lacks the package."""
    write_stand_in_for_torch()
    before = sorted(Path(tree).rglob("*"))
    variables = {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    script = f"{WHO_WATCHES}; print(sys.modules['_sonde'].__file__)"
    name, file = run(
        command, "record", "--", python, "-c", script, env=variables
    ).stdout.splitlines()
    assert name == "_sonde"
    assert Path(file).is_relative_to(Path(tree).resolve())
    assert sorted(Path(tree).rglob("*")) == before
