"""`sonde top`, and the other commands on a recording that still runs."""

import contextlib
import fcntl
import json
import os
import shlex
import signal
import struct
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import takewhile
from pathlib import Path

import pytest

from clients import accounts, at_once, served
from harness import (
    BUILD,
    FIXTURES,
    SONDE,
    TRACE,
    UNSANITIZED,
    Result,
    in_terminal,
    record,
    recording,
    reply,
    report,
    run,
    sonde,
    wait_until,
)
from python_harness import write

pytestmark = pytest.mark.alone

ENGINE = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "SONDE_BUILD": str(BUILD)}
HOSTILE = b"\x1b]0;owned\x07\x1b[2J\x01" + "日本語".encode() + b"\xe6\x97"

# It stays in the second pass of a prompt until it gets a line, and holds a stream and a queue up.
BUSY_ENGINE = f"""
    from ctypes import c_uint64
    from select import select
    from engine import *

    def work_on():
        while not select([0], [], [], 0.05)[0]:
            library().sonde_op_begin(byref(OpInfo(sizeof(OpInfo), b"toy", 0)))
            library().sonde_end()

    model = Model("toy")
    generate(model, [1, 2, 3], 4)
    stream, prompt, waiting = Request(model), Request(model), Request(model)
    stream.tokenized([5, 6])
    model.compute([Part(stream, [5, 6], 0, PREFILL)])
    stream.sample(7)
    model.compute([Part(stream, [7], 2, DECODE)])
    library().sonde_sampled(stream.handle, 8, None)
    library().sonde_decoded(stream.handle, 8, {HOSTILE!r}, c_size_t({len(HOSTILE)}))
    library().sonde_request_arrived(waiting.handle, c_uint64(0))
    prompt.tokenized(list(range(10)))
    model.compute([Part(prompt, [0, 1, 2, 3], 0, PREFILL)])
    model.compute([Part(prompt, [4, 5, 6, 7], 4, PREFILL)], inside=work_on)
"""


def top(*arguments):
    return Result(sonde("top", *arguments, "--once", "--format", "json").stdout)


def top_when(condition, path=TRACE):
    wait_until(Path(path).exists)
    return wait_until(lambda: condition(seen := top(path)) and seen)


def states(result):
    return [row["state"] for row in result.tables["in_flight"]]


def picked(row, *keys):
    return tuple(row[key] for key in keys)


def busy_engine():
    return recording(sys.executable, write(textwrap.dedent(BUSY_ENGINE)), env=ENGINE)


def test_requests_in_flight_have_a_state_and_are_no_fault():
    with busy_engine() as recorder:
        now = top_when(lambda seen: "stalled" in states(seen))
        stream, prompt, waiting = now.tables["in_flight"]
        assert states(now) == ["stalled", "prefill", "queued"]
        assert picked(stream, "generated_tokens", "stalled_by") == (2, prompt["request"])
        assert picked(prompt, "prompt_done", "prompt_length") == (4, 10)
        assert waiting["queue_ns"] == waiting["age_ns"] > prompt["age_ns"]
        (ended,) = now.tables["requests"]
        assert picked(ended, "request", "prompt_tokens", "generated_tokens") == (0, 3, 4)
        assert [row["op"] for row in now.tables["ops"]] == ["toy"]
        assert now.facts["generated_tokens_per_s"] == pytest.approx(6e9 / now.facts["window_ns"])
        assert now.facts["resident_bytes"] > now.facts["anonymous_bytes"] > 1e6
        assert now.facts["running"]
        assert list(now.findings) == ["garbage-output"]

        so_far = report("requests")
        assert [row["ending"] for row in so_far.tables["requests"][1:]] == ["running"] * 3
        assert so_far.tables["requests"][0] == ended
        assert list(so_far.findings) == ["garbage-output", "live-trace"]
        assert "3 requests in flight" in so_far.findings["live-trace"]["message"]
        assert picked(so_far.facts, "running", "complete") == (True, False)
        assert "still running" in sonde("check", status=1).stdout
        assert "still running" in sonde("export", "-o", "so-far.json").stderr

        recorder.kill()
        recorder.wait()
        for cut in (top(TRACE), report()):
            assert not cut.facts["running"]
            assert {"truncated-trace", "unfinished-spans"} <= set(cut.findings)


def test_a_recording_over_an_earlier_trace_is_found_by_that_name():
    record("true")
    with recording("cat"):
        wait_until(lambda: top(TRACE).facts["running"])
        assert top(TRACE).facts["trace"] == "trace.sonde.partial"
        assert "trace.sonde.partial" in report().findings["earlier-trace"]["message"]
        assert "live-trace" in report(trace="trace.sonde.partial").findings
    wait_until(lambda: "earlier-trace" not in report().findings)
    assert top(TRACE).facts["trace"] == "trace.sonde"


def test_without_an_argument_it_takes_the_only_recording():
    apart = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if run(*apart, "true", status=None).returncode:
        pytest.skip("other tests' recordings would be seen, without a namespace of processes")
    script = """
        start() {
            "$0" record -o "$1" -- sh -c 'echo >ready; exec sleep 1000' &
            read -r _ <ready
        }
        mkfifo ready
        "$0" top 2>&1; echo "status $?"
        start one.sonde; "$0" top | head -n 1
        start 'the other.sonde'; "$0" top 2>&1; echo "status $?"
    """
    said = run(*apart, "sh", "-c", script, UNSANITIZED).stdout
    none, one_and_two, _ = said.split("status 2\n")
    assert "sonde record -- COMMAND" in none
    assert one_and_two.startswith(f"{Path.cwd()}/one.sonde")
    assert f"sonde top {Path.cwd()}/one.sonde" in one_and_two
    assert f"sonde top '{Path.cwd()}/the other.sonde'" in one_and_two


def test_what_cannot_be_shown_is_refused_with_its_cause():
    record("true")
    Path("notes.txt").write_text("[]")
    os.mkfifo("pipe")
    for path in ("notes.txt", "pipe", "."):
        assert "is not a file that Sonde has recorded" in sonde("top", path, status=2).stderr
    assert "No such file" in sonde("top", "missing", status=2).stderr
    assert "--tail takes a size" in sonde("top", TRACE, "--tail", "lots", status=2).stderr
    assert "it is the input" in sonde("top", TRACE, "-o", TRACE, status=2).stderr
    for kind in ("dumb", "no-such-terminal"):
        with in_terminal(UNSANITIZED, "top", TRACE, env={"TERM": kind}) as terminal:
            assert f"cannot draw on a terminal of the type '{kind}'" in terminal.read_until()
            assert terminal.process.wait() == 2


class Tmux:
    """One window, on a server of its own."""

    def __call__(self, *words, **options):
        return run("tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *words, **options).stdout

    def shows(self, *texts, without=None):
        def has_all():
            screen = self("capture-pane", "-p")
            is_clear = without is None or without not in screen
            return is_clear and all(text in screen for text in texts) and screen

        return wait_until(has_all)

    def resize(self, columns, rows):
        self("resize-window", "-x", columns, "-y", rows)


@contextlib.contextmanager
def in_tmux(*command):
    tmux = Tmux()
    line = f'{shlex.join(map(str, command))}; echo "status $?"; exec cat'
    tmux("new-session", "-d", "-x", 160, "-y", 40, "sh", "-c", line)
    try:
        yield tmux
    finally:
        tmux("kill-server", status=None)


def test_the_screen_follows_a_recording_through_any_size_to_its_end():
    with busy_engine() as recorder:
        wait_until(TRACE.exists)
        with in_tmux(SONDE, "top", TRACE) as tmux:
            whole = ("stalled", "4 of 10", "queued", "recent requests", "ops in the", "garbage")
            tmux.shows(*whole, r"owned\x07\x1b[2J\x01日本語\xe6\x97")
            assert "owned" not in tmux("display-message", "-p", "#{pane_title}")

            tmux.resize(80, 17)
            tmux.shows("stalled", "4 of 10", "queued", "does not fit", without="ops in the")
            for columns, rows in [(1, 1), (2, 30), (200, 1), (31, 5)]:
                tmux.resize(columns, rows)
                tmux.shows("trace.sonde"[: columns - 1], without="queued")
            tmux.resize(160, 40)
            tmux.shows(*whole, "日本語")

            reply(recorder)
            tmux.shows("the recording has ended", "0 requests running", without="4 of 10")
            recorder.wait()
            with recording("cat") as again:
                tmux.shows("trace.sonde.partial", "recording for", without="toy")
                again.communicate()
                tmux.shows("trace.sonde · ", "the recording has ended")
            tmux("send-keys", "q")
            tmux.shows("status 0", without="q quits")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda own: own.name)
def test_a_signal_gives_the_terminal_back(ending):
    record("true")
    with in_terminal(UNSANITIZED, "top", TRACE) as terminal:
        assert "\x1b[?1049h" in terminal.read_until("q quits")
        terminal.process.send_signal(ending)
        assert "\x1b[?1049l" in terminal.read_until()
        assert terminal.process.wait() == 0


@pytest.mark.heavy
def test_a_hang_is_shown_with_where_its_threads_stand():
    with recording(FIXTURES / "hangs", "deadlocks") as recorder:
        recorder.stdout.readline()
        with in_tmux(SONDE, "top", TRACE) as tmux:
            screen = tmux.shows("hung", "hang: Request 0 has made no progress", "take_the_lock")
            assert screen.index("in flight") < screen.index("threads in the hang")
            assert r"holder\x1b[2J" in screen
        now = top(TRACE)
    assert states(now) == ["hung"]
    assert picked(now.findings["hang"], "outcome", "tensor") == ("waiting", "ffn_up-3")
    assert len(now.tables["hang_threads"]) == 2


@pytest.mark.heavy
def test_the_screen_goes_on_from_one_kept_part_to_the_next():
    script = """
        from engine import *

        model = Model("toy")
        for count in (2, 700, 700):
            for _ in range(count):
                generate(model, [1, 2, 3], 3)
            print(flush=True)
            input()
    """
    path = write(textwrap.dedent(script))
    with recording(sys.executable, path, env=ENGINE, flags=["--keep", "4M"]) as recorder:
        recorder.stdout.readline()
        first_part = TRACE.readlink()
        with in_tmux(SONDE, "top", TRACE) as tmux:
            for ended in ("2 ended", "702 ended", "1,402 ended"):
                tmux.shows(ended, "recording for", without="unlike a report")
                reply(recorder)
            tmux.shows("the recording has ended")
    assert TRACE.readlink() != first_part


def block_ends(data):
    at = 64
    while at < len(data):
        at += 64 + sum(struct.unpack_from("<3I", data, at + 20))
        yield at


@contextlib.contextmanager
def as_if_running(path):
    """A file with the lock that docs/format.md describes."""
    with Path(path).open("wb", buffering=0) as file:
        lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0x4000_0053_6F6E_6465, 1, 0)
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, lock)
        yield file


def replayed():
    """What `top` said after each block of the trace, with a part of the next."""
    data = TRACE.read_bytes()
    with as_if_running("again.sonde") as file:
        for end in block_ends(data):
            file.write(data[file.tell() : end + 30])
            yield top("again.sonde")


def test_a_llama_server_is_seen_to_read_a_prompt_and_answer_while_a_client_waits(model):
    prompt = "a b c d " * 20
    endless = {"prompt": prompt, "n_predict": -1, "ignore_eos": True, "stream": True}
    with (
        served(model, "-b", 4, "-c", 256, "--context-shift") as client,
        ThreadPoolExecutor() as pool,
    ):
        with contextlib.closing(HTTPConnection("127.0.0.1", client.port)) as first:
            first.request("POST", "/completion", json.dumps(endless))
            with first.getresponse() as stream:
                stream.readline()
                second = pool.submit(client.complete, "Once upon a time", 3)
                now = top_when(
                    lambda seen: (
                        states(seen) == ["decoding", "queued"]
                        and seen.tables["in_flight"][1]["prompt_length"]
                    )
                )
                assert "2 requests in flight" in report().findings["live-trace"]["message"]
        timings = second.result().timings
        length = len(
            client.post("/tokenize", {"content": prompt, "add_special": True}).last["tokens"]
        )
    lengths = [row["prompt_length"] for row in now.tables["in_flight"]]
    assert lengths == [length, timings["prompt_n"] + timings["cache_n"]]
    assert top(TRACE, "--tail", "all").tables["requests"] == accounts()[::-1]

    screens = list(takewhile(lambda seen: "decoding" not in states(seen), replayed()))
    assert not any({"truncated-trace", "damaged-trace"} & set(own.findings) for own in screens)
    rows = [row for own in screens for row in own.tables["in_flight"] if row["state"] == "prefill"]
    done = [row["prompt_done"] for row in rows]
    assert [*done, length] == sorted([*done, length])
    assert len(set(done)) > 3
    assert {row["prompt_length"] for row in rows} == {length}


@pytest.mark.heavy
@pytest.mark.parametrize("is_same", [False, True], ids=["other prompts", "one prompt"])
def test_a_tail_never_gives_a_request_wrong_figures(model, is_same):
    """Wherever it begins, one request is under way and others wait."""

    def ask(name):
        for turn in range(5):
            client.complete(
                "the same" if is_same else f"{name} {turn} asks {name} {turn}", 30 + turn
            )

    # A small buffer is drained often, so that the threads' events alternate in the file.
    with served(model, "--threads-http", 6, flags=["--buffer", "512K", "--lossless"]) as client:
        at_once(*(lambda name=name: ask(name) for name in "abcd"))
        if is_same:  # Only an idle server shows that nobody waits.
            time.sleep(1.2)
            client.complete("the same", 2)
    own = ("generated_tokens", "prompt_tokens", "prefill_ns", "decode_ns")
    truth = {picked(row, *own): row for row in report("requests").tables["requests"]}
    counts, queues = set(), 0
    for size in range(20_000, 640_000, 30_000):
        tail = top(TRACE, "--tail", size)
        counts.add(len(tail.tables["requests"]))
        assert (tail.facts["unread_ns"] > 0) >= (len(tail.tables["requests"]) < 20)
        for row in tail.tables["requests"]:
            assert row["queue_ns"] in {None, truth[picked(row, *own)]["queue_ns"]}
            assert row["pid"] == truth[picked(row, *own)]["pid"]
            queues += row["queue_ns"] is not None and tail.facts["unread_ns"] > 0
    assert len(counts) > 3
    assert queues


def test_a_request_that_began_before_the_tail_has_no_counts():
    script = """
        from engine import *

        model = Model("toy")
        generate(model, [1, 2, 3], 2)
        generate(model, [4, 5, 6], 1500)
    """
    record(sys.executable, write(textwrap.dedent(script)), env=ENGINE)
    data = TRACE.read_bytes()
    with as_if_running("again.sonde") as file:
        file.write(data[: list(block_ends(data))[-5]])
        tail, whole = top("again.sonde", "--tail", "16K"), top("again.sonde", "--tail", "all")
        assert "unlike a report" in sonde("top", "again.sonde", "--tail", "16K").stdout
    (early,), (known,) = tail.tables["in_flight"], whole.tables["in_flight"]
    assert picked(early, "state", "text", "pid") == picked(known, "state", "text", "pid")
    assert picked(early, "generated_tokens", "age_ns", "ttft_ns") == (None, None, None)
    assert known["generated_tokens"] > 100
    assert tail.facts["unread_ns"] > whole.facts["unread_ns"] == 0
    assert not tail.findings
    assert top(TRACE, "--tail", "16K").tables["requests"] == []
