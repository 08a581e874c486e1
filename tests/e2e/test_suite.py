"""Running a suite: its stages, its folder, and what is made of them."""

import shutil
import signal
import statistics
from pathlib import Path

import numpy as np
import pytest
import xxhash
from scipy import stats

from harness import GOLDEN, SONDE, Result, is_gone, sonde, started, wait_until
from suites import TRACED, lines, read, results, statuses, suite, workload, write_suite

COUNTING = 'echo >>n; echo "{\\"step_ms\\": $(wc -l <n)}"'


def test_stages_run_in_order_and_each_execution_has_its_record():
    say = "echo {} >>log".format
    stages = {stage: say(stage) for stage in ("setup", "prepare", "reset")}
    suite(
        workload(name="first"), workload(say("run") + "; echo $$; echo e >&2", warmup=1, **stages)
    )
    assert Path("log").read_text().split() == ["setup", "prepare", *["reset", "run"] * 3]
    row = results()["w"]
    for index, execution in enumerate(row["executions"]):
        folder = Path("out", execution["path"])
        assert (execution["index"], execution["position"]) == (index, index + 2)
        assert (execution["exit_code"], execution["wall_ns"] > 0) == (0, True)
        assert (folder / "stdout").read_text() == f"{execution['pid']}\n"
        assert (folder / "stderr").read_text() == "e\n"
    assert read("out/workloads/w/summary.json")["last_execution"] == "workloads/w/001"


def test_the_manifest_says_what_ran_and_holds_no_secret():
    secret = {"env": {"HF_TOKEN": "hunter2", "OMP_NUM_THREADS": 3}}
    suite(workload("true --api-key hunter2", lanes=["syscalls"], **secret), flags=["--seed", 7])
    manifest = read("out/manifest.json")
    assert (manifest["seed"], manifest["finished"], len(manifest["order"])) == (7, True, 2)
    assert all([manifest["run_id"], manifest["host"]["cpu"]])
    assert manifest["tools"]["syscalls"]["version"].startswith("strace")
    binary = manifest["workloads"][0]["binary"]
    assert binary["hash"].endswith(xxhash.xxh3_64_hexdigest(Path(binary["path"]).read_bytes()))
    assert manifest["workloads"][0]["env"] == {"HF_TOKEN": "***", "OMP_NUM_THREADS": "3"}
    assert not any(b"hunter2" in path.read_bytes() for path in Path("out").rglob("*.*"))


def test_the_folder_can_be_moved():
    first = suite(workload(TRACED, lanes=["trace", "syscalls"]))
    for path in Path("out").rglob("*.json*"):
        assert str(Path("out").absolute()) not in path.read_text()
    Path("out").rename("moved")
    assert Result(sonde("report", "moved", "-f", "json").stdout).tables == first.tables
    sonde("check", "moved")


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ({"command": "no-such-program"}, "missing_binary"),
        ({"command": "./no-such-program >x", "lanes": ["trace"]}, "missing_binary"),
        ({"setup": "echo why; false"}, "setup_failed"),
        ({"cwd": "nowhere"}, "setup_failed"),
        ({"prepare": "false"}, "prepare_failed"),
        ({"reset": "false"}, "reset_failed"),
        ({"command": "false", "warmup": 1}, "warmup_failed"),
        ({"command": "false"}, "program_failed"),
        ({"command": "kill -9 $$", "lanes": ["trace"]}, "program_failed"),
        ({"command": "kill -9 $$", "lanes": ["syscalls"]}, "program_failed"),
    ],
)
def test_each_stage_has_its_failure_and_the_other_workloads_go_on(keys, status):
    result = suite(workload(**keys), workload(name="next"), status=1)
    assert (statuses(), statuses("next")) == ([status] * 2, ["captured"] * 2)
    assert result.findings[status.replace("_", "-")]["count"] == 2
    assert results()["w"]["status"] == status
    assert results()["w"]["reduction"]["status"] == "not_applicable"


def test_a_setup_may_build_the_binary():
    suite(workload("./built", setup="cp /bin/true built"))
    assert statuses() == ["captured"] * 2


def test_one_failed_run_leaves_no_reduction():
    suite(workload("echo >>n; test $(wc -l <n) != 2", repeat=3), status=1)
    assert statuses() == ["captured", "program_failed", "captured"]
    assert results()["w"]["reduction"]["reason"] == "not every execution succeeded"


@pytest.mark.parametrize("lanes", [[], ["trace"], ["syscalls"]])
@pytest.mark.alone
def test_a_timeout_ends_the_whole_process_group(lanes):
    command = "(trap '' TERM; exec sleep 600) & echo $! >pid; wait"
    suite(workload(command, repeat=1, timeout="1s", lanes=lanes), status=1)
    assert results()["w"]["executions"][0]["timed_out"]
    wait_until(lambda: is_gone("pid"))


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


HARMS = {
    "missing": Path.unlink,
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "corrupt": flip,
}
FILES = {"trace": "trace.sonde", "summary": "summary.json", "record": "execution.json"}


@pytest.mark.parametrize("fault", HARMS)
@pytest.mark.parametrize("artifact", FILES)
def test_each_fault_of_each_artifact_is_its_own_error(artifact, fault):
    suite(workload(TRACED, lanes=["trace"]))
    HARMS[fault](Path("out/workloads/w/000", FILES[artifact]))
    result = Result(sonde("check", "out", "-f", "json", status=1).stdout)
    assert list(result.findings) == [f"{artifact}-{fault}"]
    assert [row["status"] for row in result.tables["executions"]] == ["incomplete", "captured"]


def test_all_executions_are_checked_and_the_first_failure_is_the_one_given():
    harm = "rm -f out/workloads/w/002/summary.json; : >out/workloads/w/001/trace.sonde"
    result = suite(workload(TRACED, repeat=3, lanes=["trace"]), workload(harm, "vandal"), status=1)
    assert result.facts["first_failure"] == "w: workloads/w/001/trace.sonde is empty."
    notes = {path.parent.name: read(path) for path in Path("out").rglob("faults.json")}
    assert {name: note[0]["fault"] for name, note in notes.items()} == {
        "001": "empty",
        "002": "missing",
    }


def test_rows_sources_and_bad_lines_are_counted_for_each_execution_and_in_all():
    Path("output").write_text('{"allocated_bytes": 70}\n{"cut\n{"allocated_bytes": 5}\n')
    result = suite(workload("cat output"), workload("echo text", "silent"))
    counts = ("rows", "sources", "parse_errors", "max_allocated_bytes")
    first = results()["w"]["executions"][0]
    assert [first["ingestion"][key] for key in counts] == [2, 1, 1, 70]
    assert [read("out/manifest.json")["ingestion"][key] for key in counts] == [4, 2, 2, 70]
    assert [results()["silent"]["ingestion"][key] for key in counts] == [0, 0, 0, None]
    assert [row["line"] for row in lines(f"out/{first['path']}/rows.jsonl")] == [1, 3]
    assert (
        'line 2 of workloads/w/000/stdout: broken JSON: {"cut'
        in (result.findings["parse-errors"]["message"])
    )


def test_a_direct_benchmark_is_reduced_across_processes():
    suite(workload(COUNTING, repeat=9, warmup=1))
    reduction = results()["w"]["reduction"]
    assert (reduction["status"], reduction["process_count"]) == ("reduced", 9)
    step = reduction["metrics"]["step_ms"]
    assert [step[key] for key in ("median", "mad", "min", "max")] == [6, 2, 2, 10]
    assert (step["low"], step["high"]) == stats.quantile_test(range(2, 11)).confidence_interval()


@pytest.mark.parametrize(
    ("keys", "flags", "reason"),
    [
        ({"surface": "profile"}, [], "profile"),
        ({"direct": False}, [], "wrapper"),
        ({"lanes": ["trace"]}, [], "instrumented"),
        ({}, ["--lane", "heap"], "instrumented"),
    ],
)
def test_nothing_else_is(keys, flags, reason):
    result = suite(workload(TRACED, **keys), flags=flags)
    reduction = results()["w"]["reduction"]
    assert reason in reduction.pop("reason")
    assert reduction == {"status": "not_applicable", "process_count": 2}
    assert result.tables["metrics"] == []


def test_each_control_is_next_to_its_run_and_the_overhead_is_of_those_pairs():
    flags = ["--control", "--lane", "heap", "--seed", 1]
    result = suite(workload(TRACED, repeat=5, lanes=["trace"]), flags=flags)
    runs = result.tables["executions"]
    pairs = list(zip(runs[::2], runs[1::2], strict=True))
    assert {first["lane"] is None for first, _ in pairs} == {True, False}
    for lane, overhead in result.by("overhead", "lane").items():
        ordered = (sorted(pair, key=lambda run: run["lane"] is None) for pair in pairs)
        own = [pair for pair in ordered if pair[0]["lane"] == pair[1]["control_for"] == lane]
        ratios = [instrumented["wall_ns"] / clean["wall_ns"] for instrumented, clean in own]
        assert (overhead["pairs"], len(own)) == (5, 5)
        assert overhead["ratio"] == pytest.approx(statistics.geometric_mean(ratios))
        assert overhead["low"] < overhead["ratio"] < overhead["high"]
    assert len(result.tables["overhead"]) == 2


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_suite_keeps_what_it_finished_and_resumes(ending):
    command = "echo >>n; test $(wc -l <n) != 3 || { echo $$ >pid; exec sleep 600; }"
    write_suite(workload("echo >>first", "first"), workload(command, repeat=4))
    with started(SONDE, "suite", "suite.yaml", "-o", "out") as process:
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        assert "another suite" in sonde("suite", "suite.yaml", "-o", "out", status=2).stderr
        process.send_signal(ending)
        process.communicate()
    wait_until(lambda: is_gone("pid"))
    before = Result(sonde("report", "out", "-f", "json").stdout)
    assert [row["status"] for row in before.tables["executions"]] == (
        ["captured"] * 4 + ["incomplete"] * 2
    )
    after = suite()
    assert after.tables["executions"][:4] == before.tables["executions"][:4]
    assert (statuses(), after.facts["run_id"]) == (["captured"] * 4, before.facts["run_id"])
    assert (Path("first").read_text(), Path("n").read_text()) == ("\n" * 2, "\n" * 5)


def test_a_folder_with_other_contents_is_never_written_over():
    suite(workload())
    kept = Path("out/results.jsonl").read_text()
    assert "finished run" in sonde("suite", "suite.yaml", "-o", "out", status=2).stderr
    suite(flags=["--resume"])
    write_suite(workload("false"))
    assert "other workloads" in sonde("suite", "suite.yaml", "-o", "out", status=2).stderr
    Path("out/manifest.json").unlink()
    assert "no suite" in sonde("suite", "suite.yaml", "-o", "out", status=2).stderr
    assert Path("out/results.jsonl").read_text() == kept


@pytest.mark.parametrize(
    ("budgets", "finding"),
    [
        ({"min_tokens_per_s": 50, "max_p99": "20ms", "max_memory": "1G"}, None),
        ({"min_tokens_per_s": 50.1}, "over-budget"),
        ({"max_p99": "19ms"}, "over-budget"),
        ({"max_memory": "64K"}, "over-budget"),
    ],
)
def test_budgets_set_the_exit_status(budgets, finding):
    command = ["echo", '{"tokens_per_s": 50, "p99_ns": 2e7}']
    result = suite(workload(command, budgets=budgets), status=1 if finding else 0)
    assert list(result.findings) == ([finding] if finding else [])


def test_a_budget_that_nothing_measures_is_not_met():
    assert "budget-unmeasured" in suite(workload(budgets={"max_p99": "1s"}), status=1).findings


def test_diff_agrees_with_welchs_test_and_warns_that_nothing_was_interleaved():
    write_suite(workload(COUNTING, repeat=6), workload(TRACED, "profile", surface="profile"))
    suite(folder="a")
    suite(folder="b")
    result = Result(sonde("diff", "a", "b", "-f", "json", status=None).stdout)
    row = result.by("comparisons", "metric")["step_ms"]
    test = stats.ttest_ind(np.log(range(7, 13)), np.log(range(1, 7)), equal_var=False)
    interval = np.exp(test.confidence_interval(row["confidence"]))
    assert [row["low"], row["high"]] == pytest.approx(interval)
    assert row["verdict"] == "slower"
    assert {"not-interleaved", "not-compared", "regression"} <= result.findings.keys()


@pytest.mark.parametrize("folder", sorted(GOLDEN.glob("*-suite")), ids=lambda path: path.name)
def test_a_golden_folder_opens_whole(folder):
    shutil.copytree(folder, "out")
    result = Result(sonde("report", "out", "-f", "json").stdout)
    stored = read(f"{folder}.json")
    assert stored["facts"].items() <= result.facts.items()
    for name, rows in stored["tables"].items():
        for row, now in zip(rows, result.tables[name], strict=True):
            assert {key: now[key] for key in row} == pytest.approx(row)
