"""sonde bench. No test judges speed: the verdicts are on figures that the commands print."""

import json
import shlex
import signal
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from harness import (
    SONDE,
    UNSANITIZED,
    Result,
    in_terminal,
    is_gone,
    run,
    sonde,
    started,
    wait_until,
)
from llama import completion, program


def bench(*arguments, **options):
    return Result(sonde("bench", "--format", "json", *arguments, **options).stdout)


def printing(name, **columns):
    """A command that prints the next of these figures at each run."""
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return f"head -n 1 {name}; sed -i 1d {name}"


def noisy(seed, factor=1.0, spread=0.02, count=20):
    return factor * np.random.default_rng(seed).lognormal(3, spread, count)


def printed(text):
    Path("output").write_bytes(text.encode())
    result = bench("-r", 1, "-N", "cat output")
    own = ("wall_ns", "cpu_ns", "peak_bytes")
    figures = {row["metric"]: row["median"] for row in result.tables["metrics"]}
    return {name: value for name, value in figures.items() if name not in own}, result


@pytest.mark.parametrize("count", [2, 7, 20, 61])
def test_the_statistics_agree_with_scipy(count):
    a, b = noisy(1, spread=0.3, count=count), noisy(2, 1.2, 0.3, count)
    commands = printing("a", step_ms=a), printing("b", step_ms=b)
    result = bench("-r", count, "--metric", "step_ms", "--margin", "0", *commands, status=None)
    row = result.by("comparisons", "metric")["step_ms"]
    test = stats.ttest_rel(np.log(b), np.log(a))
    assert [row["low"], row["high"]] == pytest.approx(np.exp(test.confidence_interval()), rel=1e-8)
    assert row["p_value"] == pytest.approx(test.pvalue, rel=1e-7)
    assert row["ratio"] == pytest.approx(stats.gmean(b / a))
    assert row["median_ratio"] == pytest.approx(np.median(b / a))
    if count > 5:
        around_median = stats.quantile_test(b / a).confidence_interval()
        assert [row["median_low"], row["median_high"]] == pytest.approx(around_median)
    first = next(row for row in result.tables["metrics"] if row["metric"] == "step_ms")
    assert [first["std"], first["mad"]] == pytest.approx(
        [stats.tstd(a), stats.median_abs_deviation(a)]
    )


@pytest.mark.parametrize(
    ("metric", "factor", "spread", "verdict", "status"),
    [
        ("step_ms", 1.1, 0.02, "slower", 1),
        ("step_ms", 0.9, 0.02, "faster", 0),
        ("tokens_per_s", 0.9, 0.02, "slower", 1),
        ("step_ms", 1.005, 0.005, "equivalent", 0),
        ("step_ms", 1.0, 0.2, "inconclusive", 0),
    ],
)
def test_each_verdict_and_its_exit_status(metric, factor, spread, verdict, status):
    a = printing("a", **{metric: noisy(1, 1, spread)})
    b = printing("b", **{metric: noisy(2, factor, spread)})
    result = bench("--metric", metric, a, b, status=status)
    assert (result.facts["verdict"], result.facts["pairs"]) == (verdict, 20)
    assert ((result.facts["pairs_needed"] or 0) > 20) == (verdict == "inconclusive")


def test_strict_fails_an_inconclusive_comparison():
    commands = (printing(name, x_ms=noisy(seed, spread=0.2)) for seed, name in enumerate("ab"))
    result = bench("--strict", "--metric", "x_ms", *commands, status=1)
    assert f"{result.facts['pairs_needed']:,} runs" in result.findings["inconclusive"]["hint"]


def test_several_comparisons_get_holms_intervals():
    values = [noisy(seed, factor) for seed, factor in enumerate([1, 1.5, 1.02, 1.2])]
    commands = [printing(str(index), x_ms=own) for index, own in enumerate(values)]
    rows = bench("--metric", "x_ms", *commands, status=1).tables["comparisons"][:3]
    assert [row["verdict"] for row in rows] == ["slower", "inconclusive", "slower"]
    assert [1 - row["confidence"] for row in rows] == pytest.approx([0.05 / 3, 0.05, 0.05 / 2])
    test = stats.ttest_rel(np.log(values[1]), np.log(values[0]))
    assert rows[0]["low"] == pytest.approx(np.exp(test.confidence_interval(1 - 0.05 / 3).low))


def test_runs_are_fresh_processes_in_adjacent_pairs_in_an_order_that_the_seed_repeats():
    def order(seed):
        bench("--seed", seed, "echo A $$ >>log", "echo B $$ >>log", status=None)
        lines = [line.split() for line in Path("log").read_text().splitlines()]
        Path("log").unlink()
        assert len({pid for _, pid in lines}) == 40
        return [a[0] + b[0] for a, b in zip(lines[::2], lines[1::2], strict=True)]

    assert set(order(1)) == {"AB", "BA"}
    assert order(1) == order(1) != order(2)


def test_helpers_and_warm_ups_run_in_hyperfines_order_and_one_command_is_just_measured():
    say = "echo {} >>log".format
    result = bench("-r", 2, "-w", 1, "-s", say("s"), "-p", say("p"), "-c", say("c"), say("run"))
    assert Path("log").read_text().split() == ["s", "p", "run", "p", "run", "p", "run", "c"]
    assert (result.facts["runs"], result.facts["verdict"]) == (2, None)


def test_parameter_lists_make_every_combination():
    result = bench("-r", 1, "-L", "a", "1,2", "-L", "b", r"x\,y", "-N", "touch {a}{b}")
    assert [row["line"] for row in result.tables["commands"]] == ["touch 1x,y", "touch 2x,y"]
    assert Path("2x,y").exists()


def test_runs_are_timed_when_sondes_own_streams_are_closed():
    words = [SONDE, "bench", "-r", 2, "-o", "out.json", "true"]
    run("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *words)
    assert Result(Path("out.json").read_text()).by("metrics", "metric")["wall_ns"]["min"] > 0


def test_peak_memory_is_the_commands_own():
    large = "dd if=/dev/zero of=/dev/null bs=64M count=1"
    flags = ["-r", 3, "-N", "--metric", "memory", "--format", "json"]
    row = Result(run(UNSANITIZED, "bench", *flags, "true", large, status=1).stdout).tables[
        "comparisons"
    ][0]
    assert row["a_median"] < 8 << 20 < 64 << 20 < row["b_median"] < 72 << 20


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["true", "echo broken >&2; exit 3"], "broken"),
        (["true", "echo >>n; test $(wc -l <n) -lt 15"], "exit"),
        (["true", "kill -SEGV $$"], "signal 11"),
        (["-N", "true", "no-such-program"], "no-such-program"),
        (["-p", "false", "true", "true"], "--prepare"),
        (["-s", "false", "true", "true"], "--setup"),
    ],
)
def test_a_failed_run_is_never_a_sample(arguments, words):
    result = bench(*arguments, status=1)
    assert words in result.findings["run-failed"]["message"]
    assert (result.facts["verdict"], result.tables["comparisons"]) == (None, [])


@pytest.mark.alone
def test_a_timeout_ends_the_whole_process_group():
    result = bench("--timeout", "300ms", "trap '' TERM; sleep 600 & echo $! >pid; wait", status=1)
    assert result.findings["run-failed"]["timed_out"]
    wait_until(lambda: is_gone("pid"))


def test_an_interruption_gives_no_verdict():
    command = "echo >>n; test $(wc -l <n) -lt 5 || { echo $$ >pid; exec sleep 600; }"
    with started(SONDE, "bench", "-f", "json", "true", command) as process:
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        process.send_signal(signal.SIGTERM)
        result = Result(process.stdout.read())
        assert process.wait() == 128 + signal.SIGTERM
    assert (result.facts["verdict"], result.facts["runs"]) == (None, 4)
    assert "interrupted" in result.findings
    assert is_gone("pid")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no command"),
        (["-r", "0", "true"], "--runs"),
        (["--margin", "fast", "true"], "--margin"),
        (["--metric", "score", "true"], ":higher or :lower"),
        (["-L", "n", "1,2", "true"], "{n}"),
        (["-L", "v", "1,2", "-s", "make {v}", "./program"], "differ only in --setup"),
        (["-N", "echo 'open"], "cannot split"),
        (["--explain", "true"], "two commands"),
    ],
)
def test_bad_usage_is_named(arguments, words):
    assert words in sonde("bench", *arguments, status=2).stderr


def test_a_metric_that_nothing_reports_cannot_pass_a_gate():
    result = bench("-r", 2, "--metric", "step_ms", "true", "true", status=3)
    assert "wall_ns" in result.findings["no-metric"]["hint"]


def test_json_lines_are_read_and_a_bad_line_is_counted():
    figures, result = printed('\ufeff{"name": "q8", "step_ms": 2}\r\n{"step_ms": \n{"n": 1e3}\n')
    assert figures == {"q8.step_ms": 2, "n": 1000}
    assert result.facts["parse_errors"] == 1
    assert "line 2" in result.findings["parse-errors"]["message"]


def test_google_benchmarks_aggregates_are_no_samples():
    def run(name, kind, time):
        return {"name": name, "run_type": kind, "real_time": time, "time_unit": "us"}

    runs = [run("add", "iteration", time) for time in (1, 2, 9)]
    runs += [run("add_mean", "aggregate", 4), run("add_cv", "aggregate", float("nan"))]
    figures, _ = printed(json.dumps({"context": {}, "benchmarks": runs}, indent=2))
    assert figures == {"add.real_time_ns": 2000}


@pytest.mark.parametrize("form", ["json", "jsonl"])
def test_llama_bench_reports_its_own_speeds(model, form):
    command = f"{program('llama-bench')} -m {model} -p 8 -n 4 -r 1 -t 1 -o {form} | tee output"
    speeds = bench("-r", 1, "--metric", "tg4.tokens_per_s", command).by("metrics", "metric")
    text = Path("output").read_text()
    theirs = json.loads(text) if form == "json" else list(map(json.loads, text.splitlines()))
    assert [speeds[f"{test}.tokens_per_s"]["median"] for test in ("pp8", "tg4")] == [
        pytest.approx(test["avg_ts"]) for test in theirs
    ]


def line(*words):
    return shlex.join(map(str, words))


@pytest.mark.alone
def test_tokens_come_from_a_recording_and_explain_names_the_operation(model, generate):
    wide = generate("--ffn", 8192)
    commands = (line(*completion(own, 8, threads=1)) for own in (model, wide))
    result = bench("-r", 2, "--metric", "tokens,ttft", "--explain", *commands, status=None)
    judged = [row["metric"] for row in result.tables["comparisons"] if row["verdict"]]
    assert judged == ["tokens_per_s", "ttft_ns"]
    operations = [row["name"] for row in result.tables["explanation"] if "MUL_MAT" in row["name"]]
    assert "ffn_" in operations[0]
    assert result.facts["same_tokens"] is False
    assert "tokens-differ" in result.findings


@pytest.mark.alone
def test_explain_confirms_that_the_tokens_stayed_the_same(model):
    commands = (line(*completion(model, 4, threads=threads)) for threads in (1, 2))
    assert bench("-r", 1, "--explain", *commands, status=None).facts["same_tokens"] is True


def test_a_terminal_gets_a_progress_bar_with_the_time_left():
    with in_terminal(SONDE, "bench", "-r", 10, "sleep 0.1") as terminal:
        terminal.read_until(" left")
        assert "wall_ns" in terminal.read_until()


def test_secrets_in_a_command_are_masked():
    assert "hunter2" not in sonde("bench", "-r", 1, "-f", "json", "true --api-key hunter2").stdout
    assert "hunter2" not in sonde("bench", "-r", 1, "-f", "json", "API_KEY=hunter2 true").stdout
