"""`sonde record` stands in for the program, and looks after the file."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (
    FIXTURES,
    SONDE,
    TIMEOUT,
    TRACE,
    Result,
    in_terminal,
    record,
    recording,
    report,
    run,
    sonde,
    wait_until,
)

SPANS, HAZARDS = FIXTURES / "spans", FIXTURES / "hazards"


def test_streams_and_status_pass_through():
    script = 'cat; echo said >&2; "$0" many 1; exit 42'
    done = record("sh", "-c", script, SPANS, stdin=b"typed\n", flags=["--quiet"], status=42)
    assert (done.stdout, done.stderr) == ("typed\n", "said\n")
    assert report().facts["exit_status"] == 42


def test_the_program_inherits_no_descriptor_and_no_signal_mask():
    command = ["sh", "-c", "ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    assert record(*command).stdout == run(*command).stdout


@pytest.mark.parametrize("closed", [">&- 2>&-", "<&- 2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_stays_closed_and_no_message_lands_in_the_trace(closed):
    script = "for n in 0 1 2; do [ -h /proc/$$/fd/$n ] || shut=$shut$n; done; echo $shut >>shut"
    for recorder in [], [SONDE, "record", "--pausable", "--"]:
        run("sh", "-c", f'exec "$@" {closed}', "sh", *recorder, "sh", "-c", script)
    plain, recorded = Path("shut").read_text().split()
    assert recorded == plain
    assert b"USR2" not in TRACE.read_bytes()


def test_the_summary_goes_to_standard_error_and_names_the_next_command():
    done = record(SPANS, "many", 2)
    assert done.stdout == ""
    assert "wrote trace.sonde (4 events" in done.stderr
    assert "sonde report trace.sonde" in done.stderr


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_reaches_the_program_once(send, number):
    with recording(HAZARDS, "counts_signals", int(number)) as recorder:
        recorder.stdout.readline()
        send(recorder.pid, number)
        assert recorder.communicate()[0] == "got 1\n"
    assert report().counts() == {"waiting": (1, 0)}


def test_ctrl_c_reaches_the_program_once():
    with in_terminal(SONDE, "record", HAZARDS, "counts_signals", int(signal.SIGINT)) as terminal:
        terminal.read_until("ready")
        terminal.type("\x03")
        assert "got 1" in terminal.read_until("wrote trace.sonde")
        assert terminal.process.wait() == 0


def state_of(pid):
    """The kernel's letter, such as S for asleep and T for stopped."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def witness_of(recorder):
    for name in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            pid = int(name.parent.name)
            if os.getpgid(pid) == recorder.pid and name.read_text() == "signal-witness\n":
                return pid
    return None


def test_a_signal_reaches_the_program_once_after_the_witness_has_answered_late():
    command = HAZARDS, "counts_signals", int(signal.SIGINT)
    with recording(*command, flags=["--pausable"], stderr=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        witness = wait_until(lambda: witness_of(recorder))
        os.kill(witness, signal.SIGSTOP)
        wait_until(lambda: state_of(witness) == "T")
        recorder.send_signal(signal.SIGUSR2)
        assert "sonde: paused\n" in recorder.stderr
        os.kill(witness, signal.SIGCONT)
        wait_until(lambda: state_of(witness) == "S")
        os.killpg(recorder.pid, signal.SIGINT)
        assert recorder.stdout.readline() == "got 1\n"


def test_a_signal_ends_the_wait_for_a_pipes_reader():
    os.mkfifo("pipe")
    with recording("true", flags=["-o", "pipe"]) as recorder:
        wait_until(lambda: state_of(recorder.pid) == "S")
        recorder.terminate()
        assert recorder.wait(TIMEOUT) == -signal.SIGTERM


def test_a_trace_can_go_to_a_pipe():
    os.mkfifo("pipe")
    with recording(SPANS, "many", 5, flags=["-o", "pipe"]):
        assert report(trace="pipe").counts() == {"span": (5, 0)}


def test_a_command_that_cannot_start_gives_the_statuses_of_env():
    Path("data").touch()
    assert "No such file" in record("./absent", status=127).stderr
    assert "Permission denied" in record("./data", status=126).stderr
    assert not TRACE.exists()


@pytest.mark.parametrize("path", ["absent/trace.sonde", ".", "/dev/full"])
def test_an_unwritable_path_is_refused_before_the_program_starts(path):
    done = record("touch", "started", flags=["-o", path], status=125)
    assert done.stderr.startswith(f"sonde: cannot write {path}: ")
    assert not Path("started").exists()


@pytest.mark.parametrize("command", [["./absent"], ["true"], [FIXTURES / "plain-static"]])
def test_a_recording_of_nothing_leaves_the_earlier_trace(command):
    record(SPANS, "many", 5)
    earlier = TRACE.read_bytes()
    record(*command, status=None)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {TRACE.name: earlier}


def test_a_recording_of_io_alone_keeps_the_earlier_trace():
    record(SPANS, "many", 5)
    assert "trace.sonde.old" in record("cat", "/proc/version").stderr
    assert report().facts["read_bytes"] > 0
    assert report(trace="trace.sonde.old").counts() == {"span": (5, 0)}


def test_a_killed_recorder_leaves_the_earlier_trace():
    record(SPANS, "many", 5)
    with recording(SPANS, "many_on_cue", 1) as recorder:
        recorder.stdout.readline()
    assert report().counts() == {"span": (5, 0)}


def test_the_trace_of_a_crash_takes_the_name_but_the_earlier_one_is_kept():
    record(SPANS, "many", 5)
    assert "trace.sonde.old" in record(FIXTURES / "endings", "aborts", status=134).stderr
    assert "finished" in report().counts()
    assert report(trace="trace.sonde.old").counts() == {"span": (5, 0)}


def test_a_second_failure_leaves_the_good_trace_too():
    record(SPANS, "many", 5)
    record(FIXTURES / "endings", "exits", status=7)
    assert "trace.sonde.old2" in record(FIXTURES / "endings", "exits", status=7).stderr
    assert report(trace="trace.sonde.old").counts() == {"span": (5, 0)}
    assert "status 7" in report().findings["exit-status"]["message"]


def spans_by_file():
    traces = (path for path in Path().iterdir() if path.read_bytes().startswith(b"\x89SONDE"))
    return {path.name: report(trace=path).counts().get("span", (0,))[0] for path in traces}


def fail_after(spans):
    return record("sh", "-c", f'"$0" many {spans}; exit 1', SPANS, status=1)


@pytest.mark.parametrize("good", [5, 2_000_000])
def test_three_earlier_traces_are_kept_and_the_last_good_one_is_among_them(good):
    record(SPANS, "many", good, flags=["--lossless"])
    record("cat", "/proc/version")
    said = [fail_after(spans).stderr for spans in range(11, 16)]
    assert ["in place of an older trace" in own for own in said] == [False] * 2 + [True] * 3
    kept = spans_by_file()
    assert (kept.pop("trace.sonde"), kept.pop("trace.sonde.old")) == (15, good)
    assert sorted(kept.values()) == [13, 14]


def test_a_good_trace_makes_way_only_for_a_newer_good_one():
    for spans in (1, 2, 3, 4):
        record(SPANS, "many", spans)
        fail_after(10 + spans)
    for spans in (21, 22, 23):
        fail_after(spans)
    assert sorted(spans_by_file().values()) == [4, 21, 22, 23]


def test_among_the_earlier_traces_what_is_not_sondes_to_remove_stays():
    record(SPANS, "many", 1, flags=["-o", "trace.sonde.old"])
    record(SPANS, "many", 2, flags=["-o", "linked"])
    Path("trace.sonde.old").chmod(0o400)
    Path("trace.sonde.old2").write_text("notes")
    Path("trace.sonde.old3").symlink_to("linked")
    Path("trace.sonde.old4.ring").write_text("more notes")
    for spans in range(11, 17):
        fail_after(spans)
    assert sorted(spans_by_file().values()) == [1, 2, 2, 13, 14, 15, 16]
    assert Path("trace.sonde.old2").read_text() == "notes"
    assert Path("trace.sonde.old4.ring").read_text() == "more notes"


def test_what_killed_recorders_leave_is_bounded_and_running_ones_are_left_alone():
    record(SPANS, "many", 5)
    with recording(SPANS, "many_on_cue", 1) as running:
        running.stdout.readline()
        for _ in range(5):
            with recording(SPANS, "many_on_cue", 1) as killed:
                killed.stdout.readline()
            wait_until(lambda: len(running_partials()) == 1)
        assert len(list(Path().glob("*.partial*"))) == 4
        running.communicate("\n\n")
    assert report().counts()["outer"] == (1, 0)


def running_partials():
    return [
        path for path in Path().glob("*.partial*") if "live-trace" in report(trace=path).findings
    ]


def test_a_file_that_is_no_trace_is_never_lost():
    Path("model.gguf").write_text("GGUF")
    record(SPANS, "many", 5, flags=["-o", "model.gguf"])
    assert Path("model.gguf.old").read_text() == "GGUF"


def test_the_trace_is_private_and_holds_no_secret():
    secrets = {"HF_TOKEN": "hunter2", "OMP_NUM_THREADS": "3"}
    record(SPANS, "many", 1, "--api-key", "hunter2", env=secrets)
    assert TRACE.stat().st_mode & 0o777 == 0o600
    exported = sonde("export").stdout
    assert "hunter2" not in exported
    assert "OMP_NUM_THREADS=3" in exported


def setuid_program():
    if os.geteuid() != 0 or os.statvfs(".").f_flag & os.ST_NOSUID:
        return next(filter(None, map(shutil.which, ["passwd", "su", "sudo"]))), "--help"
    shutil.copy(FIXTURES / "plain", "plain")
    os.chown("plain", 65534, 65534)
    Path("plain").chmod(0o4755)
    return ("./plain",)


@pytest.mark.parametrize(
    ("make_command", "code", "cause"),
    [
        (lambda: [FIXTURES / "plain-static"], "static-binary", "is a static binary"),
        (setuid_program, "setuid", "is setuid"),
        (lambda: [FIXTURES / "plain"], "no-runtime", "No runtime was found"),
    ],
)
def test_record_and_doctor_say_why_nothing_is_recorded(make_command, code, cause):
    command = make_command()
    assert cause in record(*command).stderr
    assert report().findings[code]["hint"]
    is_certain = code != "no-runtime"
    doctor = Result(sonde("doctor", "--format", "json", *command, status=is_certain).stdout)
    assert cause in doctor.findings[code]["message"]


def test_doctor_finds_nothing_wrong_with_a_program_that_links_sonde():
    doctor = Result(sonde("doctor", "--format", "json", SPANS).stdout)
    assert doctor.facts["recordable"] is True
    assert doctor.by("checks", "check")["own spans (libsonde)"]["available"]
