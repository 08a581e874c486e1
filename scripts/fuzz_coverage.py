"""Prints how much of a fuzzer's parser was reached. scripts/fuzz.sh pipes gcov's JSON into this.

usage: fuzz_coverage.py tests/fuzz/fuzz_NAME.c
"""

import json
import re
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"


def parser_files(fuzzer: Path) -> list[Path]:
    lines = re.findall(r"Parser: ([^*\n]+)", fuzzer.read_text())
    named = [SOURCES / word for line in lines for word in line.split()]
    return [file for path in named for file in (sorted(path.glob("*.c")) or [path])]


def main() -> None:
    fuzzer = Path(sys.argv[1])
    counted = {
        Path(unit["current_working_directory"], file["file"]).resolve(): file["lines"]
        for unit in map(json.loads, sys.stdin)
        for file in unit["files"]
    }
    files = parser_files(fuzzer)
    if not files or not counted.keys() >= set(files):
        sys.exit(f'the "Parser:" lines of {fuzzer} must name files in src that it links')
    rows = {str(file.relative_to(SOURCES)): counted[file] for file in files}
    if len(rows) > 1:
        rows["together"] = [line for file in files for line in counted[file]]
    print(fuzzer.stem)
    for name, lines in rows.items():
        reached = sum(line["count"] > 0 for line in lines)
        print(f"  {name:36} {reached / len(lines):4.0%} of {len(lines):5,} lines")


if __name__ == "__main__":
    main()
