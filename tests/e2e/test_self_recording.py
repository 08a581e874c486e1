"""A program that records itself, and reads what it recorded."""

import os
import random
import signal
import struct
import time
from pathlib import Path

import pytest

from harness import FIXTURES, TRACE, Result, events, record, report, run, sonde, started

SPANS, ENDINGS, RECORDERS = (FIXTURES / name for name in ("spans", "endings", "recorders"))
ITSELF = {"SONDE_OUTPUT": str(TRACE)}


def files():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.alone
def test_the_variable_gives_the_trace_that_sonde_record_does():
    record(SPANS, "everything", flags=["-o", "outside.sonde"])
    assert run(SPANS, "everything", env=ITSELF).stderr == ""
    assert files() == ["outside.sonde", "trace.sonde"]
    assert TRACE.stat().st_mode & 0o777 == 0o600
    assert report().counts() == report(trace="outside.sonde").counts()
    assert (report().facts["complete"], report().findings) == (True, {})


@pytest.mark.alone
def test_durations_agree_with_the_kernels_clock():
    inside, outside = map(int, run(SPANS, "sleeps", 50, env=ITSELF).stdout.split())
    assert inside * 0.999 <= report().by("spans")["sleep"]["total_ns"] <= outside * 1.001


@pytest.mark.parametrize("ring", ["", "1M"])
@pytest.mark.parametrize("ending", ["exits", "aborts", "faults", "is_killed"])
def test_a_reader_finishes_the_trace_of_a_program_that_died(ending, ring):
    run(ENDINGS, ending, env=ITSELF | {"SONDE_RING": ring}, status=None)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = report()
    assert result.counts() == {"finished": (1000, 0), "open": (0, 1)}
    assert "recovered" in result.findings
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.alone
def test_sigkill_at_a_random_moment_loses_and_repeats_nothing(seed):
    with started(ENDINGS, "counts", "counts", env=os.environ | ITSELF) as process:
        process.stdout.readline()
        time.sleep(random.Random(seed).uniform(0.001, 0.1))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    # Each thread raised its outer span's beginning, and died in at most one more span.
    emitted = 2 * sum(struct.unpack("2q", Path("counts").read_bytes())) + 2
    facts = report().facts
    assert emitted <= facts["events"] + facts["dropped"] <= emitted + 4


def test_the_ring_of_another_trace_is_not_merged():
    run(ENDINGS, "exits", env=ITSELF, status=7)
    record(SPANS, "many", 2)
    assert report().counts() == {"span": (2, 0)}


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_ring_does_not_take_the_reader_down(seed):
    run(ENDINGS, "exits", env=ITSELF | {"SONDE_RING": "64K" * (seed % 2)}, status=7)
    ring, chance = Path(f"{TRACE}.ring"), random.Random(seed)
    data = bytearray(ring.read_bytes())
    used = [at for at in range(8, 4300000, 8) if at < len(data) and any(data[at : at + 8])]
    for at in chance.sample(used, 40):
        data[at : at + 8] = chance.randbytes(8)
    ring.write_bytes(data)
    assert report().facts["events"] <= 2100


def test_an_earlier_trace_goes_only_when_the_new_one_is_whole():
    run(SPANS, "many", 5, env=ITSELF)
    run(SPANS, "many", 6, env=ITSELF)
    assert files() == ["trace.sonde"]
    run(ENDINGS, "exits", env=ITSELF, status=7)
    assert report(trace="trace.sonde.old").counts() == {"span": (6, 0)}


def test_a_row_of_crashes_leaves_three_earlier_traces_with_the_whole_one():
    run(SPANS, "many", 6, env=ITSELF)
    for _ in range(6):
        run(ENDINGS, "exits", env=ITSELF, status=7)
    crashed = [f"{TRACE}{old}{ring}" for old in ("", ".old2", ".old3") for ring in ("", ".ring")]
    assert files() == sorted([*crashed, f"{TRACE}.old"])
    assert report(trace="trace.sonde.old").counts() == {"span": (6, 0)}
    assert report(trace="trace.sonde.old2").counts()["finished"] == (1000, 0)


def test_a_file_that_is_no_trace_is_never_lost():
    TRACE.write_text("notes")
    run(SPANS, "many", 5, env=ITSELF)
    assert Path("trace.sonde.old").read_text() == "notes"


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SONDE_OUTPUT": "absent/trace.sonde"}, "No such file"),
        (ITSELF | {"SONDE_RING": "lots"}, "SONDE_RING: it takes a size"),
    ],
)
def test_a_bad_variable_is_named_and_the_program_runs_on(variables, cause):
    errors = run(SPANS, "many", 5, env=variables).stderr
    assert (errors.count("\n"), files()) == (1, [])
    assert cause in errors


def test_bad_requests_are_refused():
    run(RECORDERS, "is_refused")
    assert files() == ["trace.sonde"]


def test_children_record_beside_their_parent():
    run(RECORDERS, "has_children", SPANS, "many", 300, env=ITSELF)
    assert report().counts() == {"span": (1, 0)}
    assert sorted(report(trace=name).counts()["span"][0] for name in files()) == [1, 20, 300]


def test_a_program_may_close_every_descriptor_and_change_folder():
    run(RECORDERS, "is_a_daemon", env=ITSELF)
    assert report().counts() == {"span": (2, 0)}
    assert Path("own").read_bytes() == b""


@pytest.mark.alone
def test_recording_can_begin_and_end_while_threads_record():
    run(RECORDERS, "restarts", 15)
    for name in files():
        last = {}
        for counter in events("counter", trace=name):
            assert counter["name"] == "i"
            assert counter["value"] == last.get(counter["tid"], counter["value"] - 1) + 1
            last[counter["tid"]] = counter["value"]
        assert report(trace=name).facts["complete"]
    assert len(files()) == 15


def test_a_sink_gets_the_events_with_their_fields():
    lines = run(RECORDERS, "sinks", "> ").stdout.splitlines()
    assert lines == ["> begin layer number=-3 kind=dense", "flushed", "> end "]
    assert files() == []


def test_a_program_can_read_and_report_its_own_trace_in_any_locale(tmp_path):
    run("localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8")
    german = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    *lines, text = run(RECORDERS, "reads_itself", env=german).stdout.split("\n", 3)
    assert lines == ["begin span", "end  ends=span", "unknown view 'span'; did you mean 'spans'?"]
    assert text == sonde("report", "--view", "spans", "--format", "json").stdout
    assert Result(text).counts() == {"span": (2, 0)}
    assert Result(text).facts["model"] == "early"
