"""The finding `hang`, and --slow-token during a stall.

Each test waits for what it expects. Only to see that nothing comes does one wait for a time.
"""

import contextlib
import os
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from clients import Client, at_once
from harness import (
    FIXTURES,
    TIMEOUT,
    TRACE,
    Result,
    events,
    record,
    recording,
    reply,
    report,
    sonde,
    started,
    wait_until,
)
from machine import read
from servers import llama_server

pytestmark = pytest.mark.alone

ENGINE = FIXTURES / "hangs"
# It makes the limit 1 s.
FLIGHT = ["--ring", "4M", "--slow-token", "1s"]


def check(trace=TRACE, status=None):
    return Result(sonde("check", trace, "--format", "json", status=status).stdout)


def child_of(recorder):
    return int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())


def await_snapshot(recorder, reason="while a token was overdue"):
    line = next(line for line in recorder.stderr if reason in line)
    return line.split("snapshot ")[1].split()[0]


@contextlib.contextmanager
def engine(scenario, flags=FLIGHT, name=None):
    flags = [*flags, "-o", f"{name or scenario}.sonde"]
    with recording(ENGINE, scenario, flags=flags, stderr=subprocess.PIPE) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        yield recorder


def kill_program(recorder):
    os.kill(child_of(recorder), signal.SIGKILL)
    recorder.wait(TIMEOUT)


def killed_in(scenario):
    with engine(scenario) as recorder:
        snapshot = await_snapshot(recorder)
        kill_program(recorder)
    return check(snapshot, status=1), check(f"{scenario}.sonde", status=1)


def test_a_hang_says_where_it_stands():
    scenarios = ["deadlocks", "deadlocks_without_nodes", "spins", "waits_for_device"]
    results = at_once(*(lambda name=name: killed_in(name) for name in scenarios))
    for during, after in results:
        hangs = during.findings["hang"], after.findings["hang"]
        assert [hang["outcome"] for hang in hangs] == ["waiting", "ended"]
        for hang in hangs:
            assert (hang["severity"], hang["request"], hang["phase"]) == ("error", 0, "decode")
            assert (hang["token"], hang["tid"]) == (10, hang["pid"])
            assert hang["time_ns"] >= 1e9
    hangs = [after.findings["hang"] for _, after in results]
    assert [hang["cause"] for hang in hangs] == ["asleep", "asleep", "busy", "waiting"]
    assert [hang["tensor"] for hang in hangs] == ["ffn_up-3", None, "ffn_up-3", "ffn_up-3"]
    assert (hangs[0]["op"], hangs[0]["layer"]) == ("MUL_MAT", 3)

    worker, holder = results[0][1].tables["hang_threads"]
    assert (worker["state"], worker["system_call"], worker["cpu_share"]) == ("asleep", "futex", 0)
    assert "take_the_lock" in worker["functions"]
    assert (holder["name"], holder["system_call"]) == ("holder\033[2J", "read")
    assert results[2][1].tables["hang_threads"][0]["state"] == "running"
    text = sonde("report", "deadlocks.sonde").stdout
    assert "take_the_lock" in text
    assert "\033" not in text


def has_standstill(trace):
    return events("standstill", trace=trace)


def released_from(scenario, then=None):
    """Under the default limit. Returns the check of the running recording, and of the whole."""
    trace = f"{scenario}.sonde"
    with engine(scenario, flags=[]) as recorder:
        time.sleep(5)
        wait_until(lambda: has_standstill(trace))
        during = check(trace)
        top = Result(sonde("top", trace, "--format", "json").stdout)
        assert ("hang" in top.findings) == ("hang" in during.findings)
        assert top.tables.get("hang_threads") or "hang" not in top.findings
        reply(recorder)
        if then:
            wait_until(lambda: then(trace))
            reply(recorder)
        assert recorder.wait(TIMEOUT) == 0
    return during, check(trace)


def left_alone(scenario):
    with engine(scenario, flags=[]) as recorder:
        time.sleep(7.5)
        kill_program(recorder)
    return events("standstill", "thread_state", trace=f"{scenario}.sonde")


@pytest.mark.heavy
def test_what_is_a_hang_while_it_lasts_and_afterwards():
    expected = {
        "deadlocks": ("waiting", ("recovered", "warning")),
        "spins": ("waiting", None),
        "waits_for_device": ("waiting", None),
        "loses_device": ("waiting", ("failed", "error")),
        "never_serves": ("waiting", ("abandoned", "error")),
        "computes_first_node": (None, None),
        "loads_slowly": (None, None),
    }
    healthy = ["reads_long_prompt", "waits_for_user", "is_paused", "queues"]
    then = {"never_serves": lambda trace: len(has_standstill(trace)) > 1}
    results = at_once(
        *(lambda name=name: released_from(name, then.get(name)) for name in expected),
        *(lambda name=name: left_alone(name) for name in healthy),
    )
    assert results[len(expected) :] == [[]] * len(healthy)
    found = {}
    for name, (during, after) in zip(expected, results, strict=False):
        hang = after.findings.get("hang")
        found[name] = (
            during.findings.get("hang", {}).get("outcome"),
            hang and (hang["outcome"], hang["severity"]),
        )
    assert found == expected

    deadlock, spin = results[0][1], results[1][1]
    slowest = max(
        row["latency_ns"] for row in report("tokens", trace="deadlocks.sonde").tables["tokens"]
    )
    assert 5e9 <= deadlock.findings["hang"]["time_ns"] <= slowest * 1.01
    assert "latency-spike" not in deadlock.all_findings
    assert "latency-spike" in spin.all_findings
    assert "queued" not in results[4][1].all_findings
    sonde("check", "deadlocks.sonde", status=0)


@pytest.mark.parametrize(("waited_ms", "snapshots"), [(0, 0), (90_000, 1)])
def test_a_first_token_is_slow_from_its_arrival(waited_ms, snapshots):
    done = record(ENGINE, "arrives_late", waited_ms, flags=["--ring", "1M", "--slow-token", "60s"])
    assert done.stderr.count("after a slow token") == snapshots


def test_a_program_that_records_itself_takes_a_snapshot_during_a_stall_and_after_it():
    with started(ENGINE, "records_itself", stderr=subprocess.PIPE) as program:
        during = await_snapshot(program)
        reply(program)
        after = await_snapshot(program, "after a slow token")
    assert [len(events("token", trace=trace)) for trace in (during, after)] == [10, 11]


@contextlib.contextmanager
def server(model, *arguments, **options):
    with (
        ThreadPoolExecutor(1) as background,
        llama_server(model, FLIGHT, ["-np", 1, *arguments], **options) as (recorder, complete),
    ):
        yield recorder, Client(complete.port), background


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    stats = Path(f"/proc/{pid}/task").glob("*/stat")
    for stat in list(stats):
        wait_until(lambda stat=stat: ") T " in stat.read_text())


def is_asleep(pid):
    return all(") S " in read(task / "stat") for task in Path(f"/proc/{pid}/task").iterdir())


def await_hang(recorder):
    """A wait that may be a computation is a hang only after a time that depends on the machine."""

    def find_hang():
        recorder.send_signal(signal.SIGUSR1)
        result = check(await_snapshot(recorder, "on request"))
        return result if "hang" in result.findings else None

    await_snapshot(recorder)
    return wait_until(find_hang)


@pytest.mark.heavy
def test_a_server_that_is_stopped_in_mid_answer_hangs(model):
    with server(model, "--context-shift") as (recorder, client, background):
        streaming = threading.Event()
        background.submit(client.complete, "Once upon a time", 10**6, streaming=streaming)
        assert streaming.wait(TIMEOUT)
        pid = child_of(recorder)
        stop(pid)
        threads = sorted(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
        await_hang(recorder)
        kill_program(recorder)
    result = check(status=1)
    hang = result.findings["hang"]
    assert (hang["cause"], hang["outcome"], hang["pid"]) == ("stopped", "ended", pid)
    assert (hang["request"], hang["waiting"], hang["unread"]) == (0, 1, 0)
    assert sorted(row["tid"] for row in result.tables["hang_threads"]) == threads
    assert {row["state"] for row in result.tables["hang_threads"]} == {"stopped"}


@pytest.mark.heavy
def test_a_stopped_server_hangs_only_once_a_client_waits(model):
    with server(model) as (recorder, client, background):
        with socket.create_connection(("127.0.0.1", client.port)) as slow:
            slow.sendall(b"POST /completion HTTP/1.1\r\nContent-Length: 99\r\n\r\n{")
            time.sleep(2)
        client.complete("Once", 1)
        # A client can have its answer before the server's send() has returned.
        wait_until(lambda: is_asleep(child_of(recorder)))
        stop(child_of(recorder))
        time.sleep(2)
        recorder.send_signal(signal.SIGUSR1)
        assert not has_standstill(await_snapshot(recorder, "on request"))
        assert not any(map(has_standstill, Path().glob("trace.*.sonde")))

        answer = background.submit(client.complete, "Once upon a time", 2)
        hang = await_hang(recorder).findings["hang"]
        assert (hang["cause"], hang["unread"], hang["phase"]) == ("stopped", 1, None)
        os.kill(child_of(recorder), signal.SIGCONT)
        assert answer.result().timings["predicted_n"] == 2
        after = await_snapshot(recorder, "after a slow token")
    assert "hang" not in check(after, status=0).findings
    assert report("requests", trace=after).tables["requests"][-1]["queue_ns"] > 0.9e9


@pytest.mark.heavy
def test_a_worker_that_never_reaches_the_barrier_and_a_wait_that_never_ends(model):
    preload = os.environ | {"LD_PRELOAD": str(FIXTURES / "libstuck.so")}
    with server(model, "-t", 2, env=preload) as (recorder, client, background):
        client.complete("Once", 2)
        results = []
        for fault in map(Path, ["stuck-worker", "stuck-device"]):
            fault.touch()
            answer = background.submit(client.complete, "Once", 2)
            results.append(await_hang(recorder))
            fault.unlink()
            assert answer.result().status == 200
    worker, device = (result.findings["hang"] for result in results)
    assert (worker["op"], worker["layer"], worker["request"]) == ("ROPE", 0, 1)
    rows = results[0].tables["hang_threads"]
    (asleep,) = [row for row in rows if "sleep_while_there_is" in (row["functions"] or "")]
    assert asleep["tid"] != worker["tid"]
    assert (device["cause"], device["span"], device["request"]) == (
        "waiting",
        "wait for results",
        2,
    )
