"""What a program leaves behind is recorded for a while, and never harmed."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (
    FIXTURES,
    SONDE,
    TRACE,
    in_terminal,
    is_gone,
    record,
    recording,
    report,
    sonde,
    started,
    wait_until,
)
from suites import statuses, suite, workload

SPANS = FIXTURES / "spans"
ALL = ["--wait", "all"]
# The parent ends with 7. Its child works only on a cue, and leaves a file when it has finished.
DAEMON = """
import os, pathlib, signal, subprocess, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
if os.fork():
    os._exit(7)
if "setsid" in sys.argv:
    os.setsid()
    if os.fork():
        os._exit(0)
pathlib.Path("pid").write_text(str(os.getpid()))
pathlib.Path("cue").read_text()
subprocess.run([sys.argv[1], "many", "5"], check=True)
pathlib.Path("finished").touch()
"""


@pytest.fixture
def daemon():
    os.mkfifo("cue")
    Path("daemon.py").write_text(DAEMON)
    folder = Path.cwd()
    yield [sys.executable, "daemon.py", SPANS]
    if (folder / "pid").exists() and not is_gone(folder / "pid"):
        os.kill(daemon_pid(folder), signal.SIGKILL)


def daemon_pid(folder=Path()):
    path = folder / "pid"
    return int(wait_until(lambda: path.exists() and path.read_text()))


def let_daemon_finish():
    daemon_pid()
    assert not is_gone("pid")
    Path("cue").write_text("go")
    wait_until(Path("finished").exists)


@pytest.mark.alone
def test_by_default_what_a_daemon_does_after_its_parent_has_ended_is_recorded():
    script = 'parent=$$; (while kill -0 $parent; do :; done 2>&-; exec "$0" many 5) & exit 7'
    record("sh", "-c", script, SPANS, status=7)
    result = report()
    assert (result.counts(), result.facts["exit_status"]) == ({"span": (5, 0)}, 7)
    assert "still-running" not in result.findings


@pytest.mark.parametrize("how", ["fork", "setsid"])
def test_the_wait_names_the_daemon_and_ends_with_it(daemon, how):
    with recording(*daemon, how, flags=ALL, stderr=subprocess.PIPE) as recorder:
        said = recorder.stderr.readline()
        assert re.search(r"waiting for python[\d.]* \(pid \d+\)", said)
        assert how == "setsid" or f"(pid {daemon_pid()})" in said
        let_daemon_finish()
        assert recorder.wait() == 7
        assert "stopped waiting" not in recorder.stderr.read()
    assert report().counts() == {"span": (5, 0)}


@pytest.mark.parametrize(("flags", "limit"), [([], "5"), (["--wait", "0.4s"], "400")])
@pytest.mark.alone
def test_a_daemon_that_outlasts_the_wait_runs_on(daemon, flags, limit):
    with recording(*daemon, flags=flags, stderr=subprocess.PIPE) as recorder:
        assert recorder.wait() == 7
        let_daemon_finish()
        said = recorder.stderr.read()
    assert f"waiting up to {limit}" in said
    assert f"(pid {daemon_pid()}) running" in said
    assert "--wait all" in report().findings["still-running"]["hint"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_wait_and_is_not_passed_on(daemon, number):
    with recording(*daemon, flags=ALL, stderr=subprocess.PIPE) as recorder:
        assert "waiting" in recorder.stderr.readline()
        recorder.send_signal(number)
        assert recorder.wait() == 7
        let_daemon_finish()
    assert report().facts["complete"]


def test_ctrl_c_does_not_reach_a_daemon_in_the_same_group_and_the_terminal_comes_back(daemon):
    script = '"$@"; echo "status $?"; read line; echo "read $line"; read line'
    with in_terminal("sh", "-c", script, "sh", SONDE, "record", *ALL, *daemon) as terminal:
        terminal.read_until("Ctrl-C ends the wait")
        terminal.type("\x03")
        assert "wrote trace.sonde" in terminal.read_until("status 7")
        let_daemon_finish()
        terminal.type("on\n")
        terminal.read_until("read on")


def test_a_pager_can_use_the_terminal_during_the_wait(daemon):
    os.mkfifo("page")
    pager = 'cat page; read key </dev/tty; echo "key $key"; cat'
    script = f'set -m; "$@" | sh -c \'{pager}\'; echo "status $?"'
    with in_terminal("bash", "-c", script, "sh", SONDE, "record", *ALL, *daemon) as terminal:
        terminal.read_until("Ctrl-C ends the wait")
        Path("page").write_text("")
        terminal.type("q\n")
        terminal.read_until("key q")
        let_daemon_finish()
        assert "wrote trace.sonde" in terminal.read_until("status 0")


def test_the_recorders_own_children_are_not_waited_for():
    """It inherits the `cat`, as it does a shell's `>(tee log)`, and starts a verifier."""
    script = 'exec 3<&0; cat <&3 >/dev/null 2>&1 & exec "$@"'
    command = [SONDE, "record", *ALL, "--verify", SPANS, "many", 1]
    with started("sh", "-c", script, "sh", *command, stderr=subprocess.PIPE) as recorder:
        assert "wrote trace.sonde" in recorder.stderr.readline()
        assert recorder.wait() == 0


def test_an_orphan_that_ends_while_the_program_runs_leaves_no_zombie():
    record("sh", "-c", "(true & echo $! >pid); while [ -e /proc/$(cat pid) ]; do sleep 0.01; done")


@pytest.mark.alone
def test_the_kernels_totals_include_the_daemon():
    record("sh", "-c", "head -c 3000000 /dev/zero >/dev/null &", flags=ALL)
    assert report().facts["kernel_written_bytes"] == 3_000_000


def test_bench_and_suite_do_not_wait():
    """The usual wait would pass the timeout."""
    command = f"{SPANS} many 1; sleep 100 & echo $! >>{Path('pids').absolute()}"
    try:
        done = sonde(
            "bench", "-r", 2, "--timeout", "4s", "--explain", command, command, status=None
        )
        assert "timed out" not in done.stdout + done.stderr
        assert len(Path("pids").read_text().split()) > 4  # some runs were traced
        suite(workload(command, repeat=1, timeout="4s", lanes=["trace"]))
        assert set(statuses()) == {"captured"}
        assert list(Path("out").rglob("trace.sonde"))
    finally:
        for pid in Path("pids").read_text().split():
            os.kill(int(pid), signal.SIGKILL)


def test_a_bad_wait_is_refused():
    assert "--wait takes" in record("true", flags=["--wait", "soon"], status=2).stderr
    assert not TRACE.exists()


@pytest.mark.alone
def test_a_command_that_leaves_a_daemon_may_have_failed_so_the_earlier_trace_is_kept():
    record(SPANS, "many", 3)
    script = 'parent=$$; (while kill -0 $parent; do :; done 2>&-; sleep 1; exec "$0" many 5) &'
    record("sh", "-c", script, SPANS, flags=ALL)
    assert report().counts() == {"span": (5, 0)}
    assert report(trace="trace.sonde.old").counts() == {"span": (3, 0)}
