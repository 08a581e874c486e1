"""Whatever happens to the program, the recorder or the disk, what was recorded can be read."""

import os
import random
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    FIXTURES,
    TRACE,
    UNSANITIZED,
    events,
    record,
    recording,
    reply,
    report,
    run,
    wait_until,
)

SPANS, ENDINGS, PROCESSES = (FIXTURES / name for name in ("spans", "endings", "processes"))


@pytest.mark.parametrize(
    ("ending", "status"), [("exits", 7), ("aborts", 134), ("faults", 139), ("is_killed", 137)]
)
def test_spans_survive_a_sudden_end(ending, status):
    record(ENDINGS, ending, status=status)
    result = report()
    assert result.counts() == {"finished": (1000, 0), "open": (0, 1)}
    assert result.facts["complete"]
    assert ("killed" in result.findings) == (status > 128)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.alone
def test_spans_survive_sigkill_at_a_random_moment(seed):
    with recording(ENDINGS, "counts", "counts", flags=["--lossless"]) as recorder:
        pid = int(recorder.stdout.readline())
        time.sleep(random.Random(seed).uniform(0.001, 0.08))
        os.kill(pid, signal.SIGKILL)
        assert recorder.wait() == 137
    finished = sum(struct.unpack("2q", Path("counts").read_bytes()))
    counts = report().counts()
    # Each thread may have died between the end of a span and counting it.
    assert finished <= counts["finished"][0] <= finished + 2
    assert counts["open"] == (0, 2)


@pytest.mark.alone
def test_written_and_dropped_events_add_up_to_those_emitted():
    with recording(SPANS, "many_on_cue", 100_000, flags=["--buffer", "64K", "--no-io"]) as recorder:
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        reply(recorder)
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGCONT)
        wait_until(lambda: report().facts["dropped"])
        reply(recorder)
        assert recorder.wait() == 0
    result = report()
    assert result.facts["events"] + result.facts["dropped"] == 200_003
    assert result.counts()["outer"] == (1, 0)
    assert "dropped-events" in result.findings


def test_a_lossless_recording_drops_nothing():
    record(SPANS, "many", 1_000_000, flags=["--lossless", "--buffer", "64K"])
    assert report().counts() == {"span": (1_000_000, 0)}


def test_the_program_runs_on_when_the_recorder_is_killed():
    flags = ["--lossless", "--buffer", "64K"]
    with recording(SPANS, "many_on_cue", 100_000, flags=flags) as recorder:
        recorder.stdout.readline()
        wait_until(lambda: report().facts["events"])
        recorder.kill()
        reply(recorder)
        assert recorder.stdout.readline() == "ready\n"
    result = report()
    assert result.counts() == {"outer": (0, 1)}
    assert not result.facts["complete"]
    assert "truncated-trace" in result.findings


def test_the_program_runs_on_when_the_disk_fills():
    with recording(
        SPANS, "many_on_cue", 2_000_000, flags=["--lossless"], stderr=subprocess.PIPE
    ) as recorder:
        recorder.stdout.readline()
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (4096, 4096))
        _, errors = recorder.communicate("\n\n")
    assert recorder.returncode == 0
    assert "cannot write trace.sonde: File too large" in errors
    result = report()
    assert 0 < result.counts()["span"][0] < 2_000_000
    assert "truncated-trace" in result.findings


def test_a_long_trace_is_read_in_fixed_memory():
    """Twenty million events would take 160 MB as bare words."""
    record(SPANS, "many", 10_000_000, flags=["--lossless", "--quiet"])
    command = f'ulimit -v 40000; exec "$0" report {TRACE} --format csv --view spans'
    from_shell = run("sh", "-c", command, UNSANITIZED).stdout
    assert "span,10000000," in from_shell
    # Without that limit it reads on several threads.
    measured = [UNSANITIZED, "record", "-o", "reader.sonde", "--", UNSANITIZED, "report", TRACE]
    assert run(*measured, "--format", "csv", "--view", "spans").stdout == from_shell
    assert report("system", trace="reader.sonde").facts["peak_resident_bytes"] < 40e6


def test_each_forked_child_has_its_own_track_and_nothing_comes_twice():
    background = int(record(PROCESSES, "forks", 30, flags=["--lossless"]).stdout)
    result = report()
    assert result.counts() == {
        "around fork": (30, 0),
        "child": (30, 0),
        "background": (background, 0),
    }
    assert len({row["pid"] for row in report("threads").tables["threads"]}) == 31


def test_a_program_is_followed_through_exec():
    record(PROCESSES, "execs", SPANS, "many", 5)
    assert report().counts() == {"before exec": (1, 0), "across exec": (0, 1), "span": (5, 0)}


def test_the_children_of_a_script_land_in_one_trace():
    record("sh", "-c", '"$0" many 3 & "$0" many 4; wait', SPANS)
    assert report().counts() == {"span": (7, 0)}
    assert len({event["pid"] for event in events("begin")}) == 2


@pytest.mark.alone
def test_threads_that_end_give_their_room_back():
    record(PROCESSES, "short_threads", 3000, flags=["--lossless", "--buffer", "64K"])
    assert report().counts() == {"brief": (3000, 0)}


def test_a_child_that_outlives_the_command_is_reported():
    with recording(PROCESSES, "leaves_a_child", flags=["--wait", "0"]) as recorder:
        assert recorder.wait() == 0
    assert "still-running" in report().findings
    assert report().facts["cpu_ns"] is None
