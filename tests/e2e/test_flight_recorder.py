"""The flight recorder and its snapshots, and pausing."""

import signal
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from harness import FIXTURES, TRACE, events, record, recording, reply, report, run, sonde
from llama import completion

ENGINE, RECORDERS = FIXTURES / "toy_engine", FIXTURES / "recorders"
SNAPSHOT = Path("trace.1.sonde")


def outside(*command, **options):
    return record(*command, flags=["--ring", "256K", "--no-io"], **options)


def inside(*command, **options):
    return run(*command, env={"SONDE_OUTPUT": str(TRACE), "SONDE_RING": "256K"}, **options)


def assert_consistent(trace):
    """Each worker has an unbroken run of whole spans in order, inside the one that is open."""
    by_thread = defaultdict(list)
    for event in events(trace=trace):
        by_thread[event.get("tid")].append(event)
    del by_thread[None]
    for thread in by_thread.values():
        assert thread[0]["name"] == "worker"
        values = [event["value"] for event in thread if event["type"] == "counter"]
        assert values == [values[0] + i for i in range(len(values))]
        times = [event["time_ns"] for event in thread]
        assert times == sorted(times)
        kinds = "".join(event["type"][0] for event in thread if event["type"] != "unfinished")
        assert "bce" * (len(values) - 2) in kinds
    result = report(trace=trace)
    assert result.counts().get("worker", (0, 0)) == (0, len(by_thread))
    assert (result.facts["complete"], result.facts["dropped"]) == (True, 0)
    return result.facts["overwritten"]


@pytest.mark.parametrize("fly", [outside, inside])
@pytest.mark.alone
def test_the_newest_events_are_kept_and_the_rest_counted(fly):
    fly(FIXTURES / "spans", "many_on_cue", 1_000_000)
    result = report("spans")
    assert result.facts["events"] + result.facts["overwritten"] == 2_000_003
    assert 256 * 1024 / 8 * 0.8 < result.facts["events"] < 256 * 1024 / 8
    assert result.by("instants")["done"]["count"] == 1
    outer = result.by("spans")["outer"]
    assert outer["count"] == 1
    # It began before the events that are gone, each of which took more than a nanosecond.
    kept = events("still_open", "end")
    age = kept[0]["age_ns"]
    assert (kept[0]["name"], kept[-1]["ends"]) == ("outer", "outer")
    assert age > result.facts["overwritten"]
    # Its total has that time, and its own time does not.
    seen = kept[-1]["time_ns"] - kept[0]["time_ns"]
    inner = result.by("spans")["span"]["total_ns"] - kept[1].get("age_ns", 0)
    assert outer["total_ns"] == pytest.approx(age + seen, abs=2)
    assert outer["self_ns"] == pytest.approx(seen - inner, abs=2)
    assert list(result.findings) == ["overwritten"]


@pytest.mark.parametrize("fly", [outside, run])
@pytest.mark.alone
def test_snapshots_under_load_are_consistent(fly):
    fly(RECORDERS, "snapshots", 25)
    assert max(assert_consistent(f"{number}.sonde") for number in range(25)) > 0


@pytest.mark.parametrize("scenario", ["snapshots", "restarts"])
@pytest.mark.alone
def test_thread_sanitizer_finds_no_race(scenario):
    # Old versions of it cannot cope with the widest address randomization.
    assert run("setarch", "-R", FIXTURES / "recorders-tsan", scenario, 30).stderr == ""


@pytest.mark.alone
def test_thread_sanitizer_finds_no_race_between_requests():
    assert inside("setarch", "-R", FIXTURES / "toy_engine-tsan", "threads").stderr == ""


@pytest.mark.alone
def test_a_signal_takes_a_snapshot_and_spares_earlier_ones():
    SNAPSHOT.write_text("earlier")
    flags = ["--ring", "256K", "--no-io"]
    with recording(RECORDERS, "keeps_busy", 1, flags=flags, stderr=subprocess.PIPE) as recorder:
        assert f"kill -USR1 {recorder.pid}" in recorder.stderr.readline()
        recorder.stdout.readline()
        for number in range(2, 12):
            recorder.send_signal(signal.SIGUSR1)
            assert f"trace.{number}.sonde on request" in recorder.stderr.readline()
        recorder.communicate("\n")
    assert (recorder.returncode, SNAPSHOT.read_text()) == (0, "earlier")
    assert max(assert_consistent(f"trace.{number}.sonde") for number in range(2, 12)) > 0


@pytest.mark.parametrize("fly", [outside, inside])
def test_the_first_error_takes_a_snapshot(fly):
    assert "on the first error" in fly(ENGINE, "poisoned", "nan", "long").stderr
    assert "nan" not in report().findings
    result = report("steps", trace=SNAPSHOT)
    assert (result.findings["nan"]["layer"], result.facts["model"]) == (4, "toy")
    assert "decode › TRANSFORMER_BLOCK › FFN" in result.findings["unfinished-spans"]["message"]
    assert len(list(Path().iterdir())) == 2


@pytest.mark.alone
def test_a_slow_token_takes_a_snapshot():
    record(ENGINE, "stalls", flags=["--ring", "1M", "--slow-token", "0.3s"])
    result = report("tokens", trace=SNAPSHOT)
    assert "after a slow token" in result.findings["snapshot"]["message"]
    assert result.tables["tokens"][-1]["latency_ns"] > 0.3e9


@pytest.mark.parametrize("fly", [outside, inside])
def test_the_spans_that_a_program_died_in_are_named(fly):
    fly(ENGINE, "dies", status=None)
    assert "TRANSFORMER_BLOCK › ATTENTION" in report().findings["unfinished-spans"]["message"]


@pytest.mark.alone
def test_only_the_last_processes_of_a_long_script_are_kept():
    script = 'for i in $(seq 30); do "$0" many 5; sleep 0.02; done'
    outside("sh", "-c", script, FIXTURES / "spans")
    facts = report().facts
    assert facts["events"] + facts["overwritten"] == 300
    assert facts["processes"] < 30


@pytest.mark.alone
def test_the_end_of_a_long_llama_cpp_run_keeps_its_figures(model):
    record(*completion(model, tokens=1000), flags=["--ring", "256K"])
    result = report()
    assert 10 < result.facts["generated_tokens"] < 1000
    assert result.facts["model"] == "generated-llama"
    assert report("ops", "--phase", "decode").by("ops", "weight")["ffn_up"]["bytes_per_s"] > 0


@pytest.mark.parametrize("fly", [record, outside, inside])
def test_a_pause_leaves_spans_paired_and_drops_nothing(fly):
    fly(RECORDERS, "pauses")
    result = report()
    assert result.counts() == {"around": (1, 0), "span": (7, 0), "ends in the pause": (0, 1)}
    assert result.facts["dropped"] == 0
    assert "paused" in result.findings


@pytest.mark.parametrize(("flag", "expected"), [("--paused", 1010), ("--pausable", 101)])
def test_a_signal_pauses_and_resumes(flag, expected):
    with recording(RECORDERS, "in_stages", flags=[flag], stderr=subprocess.PIPE) as recorder:
        assert f"kill -USR2 {recorder.pid}" in recorder.stderr.readline()
        for _ in range(4):
            recorder.stdout.readline()
            recorder.send_signal(signal.SIGUSR2)
            assert recorder.stderr.readline() in {"sonde: paused\n", "sonde: recording\n"}
            reply(recorder)
        assert recorder.wait() == 0
    assert report().counts() == {"span": (expected, 0)}


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--ring 1", "between 64K and 1G"),
        ("--ring 1M --lossless", "does not go with --lossless"),
        ("--slow-token 5ms", "add --ring"),
        ("--ring 1M --slow-token 5", "with its unit"),
    ],
)
def test_options_that_cannot_work_are_refused(flags, advice):
    assert advice in sonde("record", *flags.split(), "true", status=2).stderr
