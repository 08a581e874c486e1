"""The project's own checks still fail where they should, though they share a machine and cache."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from harness import FIXTURES, ROOT, need, record, report, run


def test_a_test_that_shares_the_machine_cannot_call_a_run_healthy():
    record(FIXTURES / "toy_engine", "stalls")
    findings = report().findings
    assert "nan" not in findings
    for look in (bool, list, set, lambda own: own == {}, lambda own: own.keys()):
        with pytest.raises(AssertionError, match="mark the test `alone`"):
            look(findings)


@pytest.mark.heavy
def test_clang_tidy_looks_again_at_a_file_whose_header_has_changed():
    need(shutil.which("clang-tidy") or "clang-tidy")
    source = Path("share.c").absolute()
    source.write_text('#include "parts.h"\nint share(int whole) { return whole / parts(); }')
    entry = {"directory": ".", "file": str(source), "command": f"cc -o share.o -c {source}"}
    Path("compile_commands.json").write_text(json.dumps([entry]))
    for parts, status in (2, 0), (0, 1), (0, 1), (2, 0):
        Path("parts.h").write_text(f"static int parts(void) {{ return {parts}; }}")
        done = run(sys.executable, ROOT / "scripts/tidy.py", ".", "stamps", status=status)
        assert ("Division by zero" in done.stdout) == (parts == 0)
        assert len(list(Path("stamps").iterdir())) == 1
