"""The phase timer, in a program that moves its own clock."""

import re

import pytest

from harness import FIXTURES, record, report, run, sonde

PHASES = FIXTURES / "phases"
OWN_CLOCK = {"SONDE_CLOCK": "monotonic"}
PRINTING = OWN_CLOCK | {"MY_TIMING": "1"}


def iterations(text):
    return [int(number) for number in re.findall(r"iter=(\d+)", text)]


@pytest.mark.parametrize("value", [None, "", "0", "true", "11"])
def test_a_timer_is_off_unless_its_variable_is_1(value):
    done = run(PHASES, "loop", env={} if value is None else {"MY_TIMING": value})
    assert (done.stdout, done.stderr) == ("off\n", "")


def test_the_first_five_iterations_are_printed_and_then_every_hundredth():
    printed = run(PHASES, "loop", env=PRINTING).stderr
    assert iterations(printed) == [1, 2, 3, 4, 5, 100, 200]
    assert "[scheduler] iter=2, m=4: lock=3µs sched=12µs decode=400µs total=415µs\n" in printed


@pytest.mark.parametrize(("interval", "later"), [(120, [42, 120, 240]), (0, [42])])
def test_the_interval_can_be_set_and_an_outlier_is_printed_at_once(interval, later):
    printed = run(PHASES, "at_interval", interval, env=PRINTING).stderr
    assert iterations(printed) == [1, 2, 3, 4, 5, *later]
    assert "iter=42, m=4: lock=3µs sched=12µs decode=7412µs total=7427µs (outlier" in printed


def test_every_iteration_counts_toward_the_timers_own_figures():
    lines = run(PHASES, "loop", env=PRINTING).stdout.splitlines()
    figures = {name: list(map(int, rest)) for name, *rest in map(str.split, lines[1:])}
    assert list(figures) == ["lock", "sched", "decode", "total"]
    total = (125 * 100 + 124 * 400 + 7412) * 1000
    assert figures["decode"] == pytest.approx([250, total, 100e3, 400e3, 7412e3], rel=0.004)


def test_a_recording_turns_the_timer_on_without_printing():
    done = record(PHASES, "loop", env=OWN_CLOCK, flags=["--quiet"])
    assert (done.stdout.split()[0], done.stderr) == ("on", "")
    result = report("phases")
    keys = ("label", "count", "p50_ns", "p99_ns", "max_ns")
    assert [result.by("phases")["total"][key] for key in keys] == [
        "scheduler",
        250,
        115e3,
        415e3,
        7427e3,
    ]
    rows = [row for row in result.tables["phases_by_batch"] if row["name"] == "decode"]
    found = [(row["batch_size"], row["count"], row["p50_ns"], row["max_ns"]) for row in rows]
    assert found == [(1, 125, 100e3, 100e3), (4, 125, 400e3, 7412e3)]
    assert "scheduler" in sonde("report").stdout


def test_names_are_copied_and_a_phase_that_comes_again_is_added_up():
    printed = run(PHASES, "reuses_names", env=PRINTING).stderr
    assert printed == "[scheduler] iter=1, m=1: a=100µs b=200µs c=300µs total=600µs\n"
