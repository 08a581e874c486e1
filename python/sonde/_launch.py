"""Brings this package into a recorded Python, which need not have it installed.

The probe runs this file, outside any package, when Python loads a known runtime
(src/target/probes/python/launch.c). If `import sonde` would give the program this very version, the
two share it, so that sonde.torch.watch() and the automatic way agree. Otherwise that name stays the
program's, and the package is imported as `_sonde`.
"""

import importlib
import importlib.util
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_FOLDER = Path(__file__).parent
_OTHER_NAME = "_sonde"


class _RenamingLoader(SourceFileLoader):
    """Reads and writes no bytecode, so the installed tree stays as it is."""

    def get_code(self, fullname: str) -> CodeType:  # noqa: ARG002
        source = Path(self.path).read_text(encoding="utf-8")
        renamed = re.sub(r"(?m)^( *from )sonde\b", rf"\1{_OTHER_NAME}", source)
        return compile(renamed, self.path, "exec", dont_inherit=True)


class _RenamingFinder:
    def find_spec(
        self, name: str, _path: Sequence[str] | None = None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, *inner = name.split(".")
        if package != _OTHER_NAME:
            return None
        place = _FOLDER.joinpath(*inner)
        file = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
        if not file.exists():
            return None
        loader = _RenamingLoader(name, str(file))
        return importlib.util.spec_from_file_location(name, file, loader=loader)


def _program_has_this_version() -> bool:
    try:
        spec = importlib.util.find_spec("sonde")
        if not spec or not spec.origin:
            return False
        theirs = Path(spec.origin).parent
        return theirs.samefile(_FOLDER) or all(
            (theirs / file.relative_to(_FOLDER)).read_bytes() == file.read_bytes()
            for file in _FOLDER.rglob("*.py")
        )
    except (OSError, ValueError):
        return False


def _launch() -> None:
    if any(hasattr(finder, "attaches_sonde") for finder in sys.meta_path):
        return
    package = "sonde" if _program_has_this_version() else _OTHER_NAME
    if package == _OTHER_NAME:
        sys.meta_path.insert(0, _RenamingFinder())
    importlib.import_module(f"{package}._attach").install()


if __name__ == "sonde_launch":
    _launch()
