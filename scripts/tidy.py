"""Runs clang-tidy on each file of a build, but for those that have passed as they now are.

usage: tidy.py BUILD STAMPS [FILE...]

A pass leaves a stamp in the folder STAMPS. Its name is a hash of clang-tidy's version and settings,
the compiler's flags, the file and all that it includes.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The analyzer takes nearly all of the time, and gives up on a function after so many steps. Code
# that runs inside the observed program gets its full depth, and the rest a third of that.
STEPS_INSIDE, STEPS_OUTSIDE = 225000, 75000
INSIDE = re.compile(r"/src/(core|target)/")
# These slow each step, and can find nothing in C.
CPLUSPLUS_ALONE = ["cplusplus", "optin.cplusplus", "apiModeling.llvm", "apiModeling.google"]
# The analyzer chases pointers through a large heap, so it gains much from huge pages.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x4000000"}


def output_of(command: list[str], folder: str | Path = ROOT) -> str:
    return subprocess.check_output(command, cwd=folder, text=True)


def settings_of(entry: dict[str, str]) -> Path:
    """A folder's own add to the project's."""
    own = Path(entry["file"]).with_name(".clang-tidy")
    return own if own.exists() else ROOT / ".clang-tidy"


def tidy_command(entry: dict[str, str]) -> list[str]:
    steps = STEPS_INSIDE if INSIDE.search(entry["file"]) else STEPS_OUTSIDE
    analyzer = ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={steps}"]
    settings = [f"--config-file={settings_of(entry)}"]
    if entry["file"].endswith(".c"):
        settings.append("--checks=" + ",".join(f"-clang-analyzer-{x}.*" for x in CPLUSPLUS_ALONE))
    return ["clang-tidy", "--quiet", *settings, entry["file"], "--", *flags_of(entry), *analyzer]


def flags_of(entry: dict[str, str]) -> list[str]:
    """CMake writes COMPILER FLAGS -o OBJECT -c FILE."""
    words = shlex.split(entry["command"])
    return words[1 : words.index("-o")]


def sources_of(entry: dict[str, str]) -> list[Path]:
    compiler = shlex.split(entry["command"])[0]
    rule = output_of([compiler, *flags_of(entry), "-M", entry["file"]], entry["directory"])
    return [Path(entry["directory"], name) for name in shlex.split(rule.replace("\\\n", ""))[1:]]


def stamp_of(entry: dict[str, str], sources: list[Path], tool: str) -> str:
    digest = hashlib.sha256(f"{tool} {tidy_command(entry)}".encode())
    for path in [settings_of(entry), *sources]:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def passes(entry: dict[str, str], stamps: Path, tool: str) -> bool:
    sources = sources_of(entry)
    stamp = stamps / stamp_of(entry, sources, tool)
    if stamp.exists():
        return True
    done = subprocess.run(
        tidy_command(entry),
        cwd=entry["directory"],
        env=os.environ | HUGE_PAGES,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        print(done.stdout + done.stderr, end="", flush=True)
    elif stamp.name == stamp_of(entry, sources, tool):  # else it was edited meanwhile
        stamp.touch()
    return done.returncode == 0


def main() -> None:
    build, stamps, *chosen = (Path(word).resolve() for word in sys.argv[1:])
    stamps.mkdir(parents=True, exist_ok=True)
    tool = output_of(["clang-tidy", "--version"]) + (ROOT / ".clang-tidy").read_text()
    # A file that several targets compile is looked at once.
    listed = json.loads((build / "compile_commands.json").read_text())
    entries = {Path(entry["file"]).resolve(): entry for entry in reversed(listed)}
    if unknown := set(chosen) - entries.keys():
        sys.exit(f"{build} does not compile {unknown.pop()}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = list(
            pool.map(lambda file: passes(entries[file], stamps, tool), chosen or entries)
        )
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
