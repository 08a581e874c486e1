"""Checks that includes point one way.

The order of the folders of src/tool is that of the table "Layers" in docs/architecture.md. Beyond
that, no two folders and no two modules (a .c file with its .h) may include each other, however
indirectly.
"""

import graphlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

Include = tuple[PurePosixPath, PurePosixPath]


def layers(root: Path) -> list[str]:
    table = (root / "docs/architecture.md").read_text().partition("\n## Layers\n")[2]
    return re.findall(r"^\| `(\w+)` \|", table.partition("\n## ")[0], re.MULTILINE)


def includes(folder: Path) -> Iterator[Include]:
    for path in sorted(folder.rglob("*.[ch]")):
        for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
            yield PurePosixPath(path.relative_to(folder)), PurePosixPath(name)


def is_allowed(source: PurePosixPath, header: PurePosixPath, order: list[str]) -> bool:
    if header.parts[0] != source.parts[0]:
        return header.parts[0] == "core"
    if source.parts[0] != "tool":
        return True
    return header.parts[1] in order[: order.index(source.parts[1]) + 1]


def cycles(found: list[Include], unit: Callable[[PurePosixPath], object]) -> Iterator[str]:
    graph = defaultdict(set)
    for source, header in found:
        if unit(source) != unit(header) and source.parts[0] != "target":
            graph[str(unit(source))].add(str(unit(header)))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a cycle of includes: " + " → ".join(reversed(error.args[1]))


def problems(root: Path) -> Iterator[str]:
    order = layers(root)
    folders = {path.name for path in (root / "src/tool").iterdir()}
    if folders != set(order):
        yield f"src/tool and docs/architecture.md differ in {sorted(folders ^ set(order))}"
        return
    found = list(includes(root / "src"))
    for source, header in found:
        if not is_allowed(source, header, order):
            yield f"src/{source} may not include {header}"
    for source, header in includes(root / "include"):
        beside = (root / "include" / source.parent / header).resolve()
        if not (beside.exists() and beside.is_relative_to(root.resolve() / "include")):
            yield f"include/{source} is public, and may not include {header}"
    yield from cycles(found, lambda path: path.parent)
    yield from cycles(found, lambda path: path.with_suffix(""))


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path.cwd())) or None)
