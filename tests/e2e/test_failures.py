"""Each allocation and each write fails in turn. See also tests/unit/test_failures.c."""

import itertools
import shutil
import signal
from pathlib import Path

import pytest

from harness import FIXTURES, GOLDEN, SONDE, TRACE, UNSANITIZED, report, run, started

EARLIER = (GOLDEN / "v1-spans.sonde").read_bytes()
PROGRAM = [FIXTURES / "processes", "short_threads", 2]
RECORD = ["record", "-q", "--", *PROGRAM]


def afresh(name):
    for path in Path().iterdir():
        path.unlink()
    Path(name).write_bytes(EARLIER)


def failing_allocations(program, *command, name=TRACE, env=None):
    for nth in itertools.count():
        afresh(name)
        shim = {"LD_PRELOAD": str(FIXTURES / "libno-memory.so"), "FAIL_IN": program}
        done = run(*command, env=shim | {"FAIL_AT": str(nth)} | (env or {}), status=None)
        if not Path("failed").exists():
            assert nth > 0
            return
        yield done


def failing_writes(call, *command, name=TRACE):
    """The Nth finds the disk full, unless it is to standard error."""
    for nth in itertools.count(1):
        afresh(name)
        injection = f"inject={call}:error=ENOSPC:when={nth}"
        done = run(shutil.which("strace"), "-o", "log", "-e", injection, *command, status=None)
        log = Path("log").read_text()
        Path("log").unlink()
        if "INJECTED" not in log:
            assert nth > 1
            return
        if not next(line for line in log.splitlines() if "INJECTED" in line).startswith("write(2,"):
            yield done


def assert_recorded_or_explained(done):
    """The earlier trace goes only to make way for a whole one."""
    is_replaced = TRACE.read_bytes() != EARLIER and not Path(f"{TRACE}.old").exists()
    if is_replaced:
        result = report()
        assert result.counts() == {"brief": (2, 0)} or result.findings
        assert result.facts["complete"]
    else:
        assert done.stderr.startswith("sonde: ")
    assert done.returncode in (0, 2, 125)


def test_an_allocation_in_the_recorder():
    for done in failing_allocations("sonde", UNSANITIZED, *RECORD):
        assert_recorded_or_explained(done)


def test_a_write_in_the_recorder():
    for done in failing_writes("write", SONDE, *RECORD):
        assert_recorded_or_explained(done)
        assert "No space left" in done.stderr


def test_an_allocation_in_a_program_that_records_itself():
    command = [FIXTURES / "shapes", "serial", 0.001]
    for done in failing_allocations("shapes", *command, env={"SONDE_OUTPUT": str(TRACE)}):
        assert done.returncode == 0
        assert EARLIER in map(Path.read_bytes, Path().iterdir()) or report().facts["complete"]


@pytest.mark.parametrize(
    ("call", "command"),
    [
        ("write", ["report", "-f", "html"]),
        ("write", ["report", "-f", "json"]),
        *(
            ("write", ["export", "-f", form])
            for form in ("perfetto", "chrome", "jsonl", "folded", "otlp")
        ),
        ("pwrite64", ["export", "-f", "sqlite"]),
        ("write", ["export", "-f", "sqlite"]),
        ("linkat", ["report", "-f", "json"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_write_of_a_report_or_an_export(call, command):
    for done in failing_writes(
        call, SONDE, *command, GOLDEN / "v1-llama.sonde", "-o", "out", name="out"
    ):
        assert (done.returncode, done.stderr.startswith("sonde: cannot write out: ")) == (2, True)
        assert "space" in done.stderr or "full" in done.stderr
        assert [path.read_bytes() for path in Path().iterdir()] == [EARLIER]


@pytest.mark.parametrize(
    "command",
    [["report", "-f", "html"], ["check"], ["export"], ["export", "-f", "sqlite"]],
    ids=" ".join,
)
def test_a_command_that_is_killed_leaves_no_file_behind(command):
    afresh("out")
    # With more than a pipe holds still to come, it has opened its output and is reading.
    with started(SONDE, *command, "/dev/stdin", "-o", "out", text=False) as process:
        process.stdin.write(EARLIER[:-100] + bytes(1 << 20))
        process.stdin.flush()
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert [path.read_bytes() for path in Path().iterdir()] == [EARLIER]


@pytest.mark.heavy
@pytest.mark.parametrize("form", ["perfetto", "sqlite"])
def test_an_allocation_in_an_export_or_in_its_libraries(form):
    command = [UNSANITIZED, "export", GOLDEN / "v1-spans.sonde", "-f", form, "-o", "out"]
    run(*command)
    whole = Path("out").read_bytes()
    for done in failing_allocations("sonde", *command, name="out"):
        assert Path("out").read_bytes() == (EARLIER if done.returncode else whole)
        assert done.returncode == 0 or (done.returncode, "memory" in done.stderr) == (2, True)
        assert len(list(Path().iterdir())) == 2
