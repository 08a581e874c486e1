"""A suite's lanes, with the real perf and strace."""

from pathlib import Path

import pytest

from harness import FIXTURES, run
from llama import completion
from suites import TRACED, lines, read, results, stand_in, statuses, suite, workload

# Stands in for a CPU with two counters, which virtual machines lack.
TWO_COUNTERS = r"""
[ "$1" = --version ] && exec echo perf version 0
events=$(echo "$6" | tr -d '{}' | tr , ' ')
share=100.00; [ $(echo $events | wc -w) -gt 2 ] && share=50.00
for event in $events; do echo "7;;$event;1000;$share;;"; done >"$4"
shift 7; exec "$@"
"""


@pytest.fixture
def perf():
    if run("perf", "stat", "-e", "task-clock", "true", status=None).returncode:
        pytest.skip("perf is not allowed here")


def summaries():
    executions = results()["w"]["executions"]
    return {own["lane"]: read(f"out/{own['path']}/summary.json") for own in executions}


@pytest.mark.usefixtures("perf")
@pytest.mark.alone
def test_llama_cpp_runs_under_every_lane(model):
    lanes = ["trace", "heap", "causal", "counters", "samples", "syscalls"]
    command = list(map(str, completion(model, 200, threads=1)))
    budgets = {"min_tokens_per_s": 0.001, "max_p99": "100s"}
    result = suite(workload(command, repeat=1, lanes=lanes, budgets=budgets))
    executions = results()["w"]["executions"]
    assert {own["status"] for own in executions} == {"captured"}
    assert result.facts["parse_errors"] == 0
    assert [row["source"] for row in result.tables["budgets"]] == ["trace"] * 2

    own = summaries()
    assert own["trace"]["facts"]["generated_tokens"] == 200
    assert result.facts["max_allocated_bytes"] == own["heap"]["facts"]["allocated_bytes"] > 0
    assert own["causal"]["facts"]["method"] == "trace"
    assert "MUL_MAT" in {row["name"] for row in own["causal"]["tables"]["causal"]}
    counters = [
        row["data"]
        for own in executions
        if own["lane"] == "counters"
        for row in lines(f"out/{own['path']}/rows.jsonl")
    ]
    assert any(row["name"].startswith("page-faults") and row["value"] > 0 for row in counters)
    assert any("ggml" in row["module"] for row in own["samples"]["tables"]["samples"])
    assert "mmap" in {row["name"] for row in own["syscalls"]["tables"]["syscalls"]}


def test_system_calls_are_counted_exactly():
    suite(workload("dd if=/dev/zero of=/dev/null count=77 status=none", lanes=["syscalls"]))
    counts = {row["name"]: row["count"] for row in summaries()["syscalls"]["tables"]["syscalls"]}
    assert counts["write"] == 77
    assert "total" not in counts


@pytest.mark.alone
def test_the_causal_lane_runs_experiments():
    suite(workload(f"{FIXTURES}/shapes serial 1", repeat=1, lanes=["causal"]))
    assert summaries()["causal"]["facts"]["method"] == "live"


def test_flags_add_lanes_or_drop_them():
    suite(workload(TRACED, repeat=1, lanes=["trace"]), flags=["--lane", "heap,trace"])
    assert summaries().keys() == {"trace", "heap"}
    suite(flags=["--no-lanes"], folder="clean")
    assert results("clean")["w"]["reduction"]["status"] == "reduced"


@pytest.mark.parametrize("strict", [False, True])
def test_a_missing_tool_is_a_status_and_the_other_lanes_still_run(strict):
    own = workload(TRACED, repeat=1, lanes=["samples", "trace"])
    result = suite(own, flags=["--strict"] * strict, env={"PATH": "/nowhere"}, status=int(strict))
    assert sorted(statuses()) == ["captured", "tool_unavailable"]
    assert "no perf in PATH" in result.findings["tool-unavailable"]["message"]


def test_a_tool_is_probed_before_the_workload_is_set_up():
    refusing = stand_in("strace", "echo ptrace is not permitted >&2; exit 1")
    result = suite(workload(lanes=["syscalls"], setup="touch ran"), env=refusing)
    assert "not permitted" in result.findings["tool-unavailable"]["message"]
    assert not Path("ran").exists()


@pytest.mark.usefixtures("perf")
@pytest.mark.parametrize("lane", ["counters", "samples"])
@pytest.mark.alone
def test_perf_does_not_hide_a_programs_death(lane):
    suite(workload("kill -SEGV $$", repeat=1, lanes=[lane]), status=1)
    assert statuses() == ["program_failed"]


@pytest.mark.alone
def test_counters_that_need_several_passes_set_the_number_of_runs():
    own = workload(repeat=1, lanes=["counters"], counters=list("abcde"))
    suite(own, env=stand_in("perf", TWO_COUNTERS))
    passes = [lines(f"out/{own['path']}/rows.jsonl") for own in results()["w"]["executions"]]
    assert ["".join(row["name"] for row in rows) for rows in passes] == ["ab", "cd", "e"]
