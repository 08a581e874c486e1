"""A long time off the CPU is named for its reason, and is no operation's."""

import contextlib
import os
import signal
import time

import pytest

from harness import FIXTURES, SONDE, events, record, recording, report, run, sonde, wait_until
from llama import completion

pytestmark = pytest.mark.alone

# Longer than the time between two of the recorder's samples.
HELD_S = 1.2
HELD_NS = HELD_S * 1e9


@pytest.fixture(scope="module")
def deep_model(generate):
    return generate("--layers", 30)


@contextlib.contextmanager
def generating(model, *flags):
    """Yields the recorder's pid and llama.cpp's, amid its tokens. Neither is the other's parent."""
    script = ["sh", "-c", '"$@" & echo $!; wait', "sh"]
    with recording(*script, *completion(model, 200, threads=1), flags=flags) as recorder:
        pid = int(recorder.stdout.readline())
        recorder.stdout.read(100)
        yield recorder.pid, pid
        recorder.communicate()


def hold(pid, until=lambda: True):
    """Returns the most time for which it can have been stopped. A negative pid is a group."""
    began = time.monotonic_ns()
    os.kill(pid, signal.SIGSTOP)
    wait_until(until)
    time.sleep(HELD_S)
    os.kill(pid, signal.SIGCONT)
    return time.monotonic_ns() - began


def assert_cause(cause):
    result = report()
    spike = result.all_findings["latency-spike"]
    slowest = report("tokens").tables["slowest_tokens"][0]
    assert spike["cause"].startswith(cause)
    assert (slowest["token"], slowest["cause"]) == (spike["token"], spike["cause"])
    assert 0.8 * HELD_NS < slowest["cause_ns"] <= slowest["latency_ns"]
    assert result.findings.keys() <= {"latency-spike", "overwritten"}
    nodes = report("ops", "--tokens", spike["token"]).tables["nodes"]
    assert 0 < sum(node["total_ns"] for node in nodes) < slowest["latency_ns"] - 0.8 * HELD_NS
    return result.facts


@pytest.mark.parametrize("with_recorder", [False, True], ids=["alone", "as by Ctrl-Z"])
def test_a_stopped_program_is_said_to_be_stopped(deep_model, with_recorder):
    with generating(deep_model) as (recorder, pid):
        most_ns = hold(-recorder) if with_recorder else hold(pid, lambda: events("stopped"))
    facts = assert_cause("the process being stopped")
    # It may have to wait for a CPU afterwards.
    assert 0.8 * HELD_NS < facts["stopped_ns"] < most_ns + 1e9
    assert "stopped for" in sonde("report").stdout


def test_a_stop_that_no_recorder_saw_is_time_off_the_cpu(deep_model):
    with generating(deep_model, "--ring", "32M") as (_, pid):
        hold(pid)
    assert assert_cause("time off the CPU (stopped, frozen or blocked)")["stopped_ns"] is None


def test_a_wait_for_the_recorder_is_said_to_be_sondes(deep_model):
    with generating(deep_model, "--lossless", "--buffer", "64K") as (recorder, _):
        hold(recorder)
    facts = assert_cause("waiting for Sonde")
    assert facts["recorder_wait_ns"] > 0.8 * HELD_NS
    assert (facts["stopped_ns"], facts["dropped"]) == (0, 0)
    assert "waiting for Sonde for" in sonde("report").stdout


def test_an_engines_step_keeps_its_own_sleep_and_not_a_stop():
    with recording(FIXTURES / "layers", "sleeps_and_stops") as recorder:
        pid = int(recorder.stdout.readline())
        wait_until(lambda: events("stopped"))
        time.sleep(0.4)
        os.kill(pid, signal.SIGCONT)
        recorder.communicate()
    tokens = report("tokens").by("slowest_tokens", "token")
    assert tokens[8]["cause"] == "the process being stopped"
    assert tokens[4]["cause"].startswith("time off the CPU")
    assert tokens[4]["cause"].endswith("during ATTENTION in layer 0")
    assert "token 4" in report().findings["latency-spike"]["other_spikes"]
    assert report("ops", "--tokens", 4).tables["ops"][0]["total_ns"] >= 0.3e9
    assert report("ops", "--tokens", 8).tables["ops"][0]["total_ns"] < 0.1e9


def test_a_program_that_runs_no_model_is_not_checked():
    record(FIXTURES / "spans", "everything")
    assert events("off_cpu") == []
    assert report().facts["off_cpu_ns"] is None


def test_the_sigcont_that_follows_timeouts_sigterm_is_no_stop(model):
    command = [SONDE, "record", "--", *completion(model, -1, threads=1), "--context-shift"]
    run("timeout", "2.5", *command, status=124)
    assert events("stopped") == []
