"""Each request's account on a stock llama-server, against its timings and its clients' clocks."""

import contextlib
import http.client
import json
import os
import random
import re
import statistics
import subprocess
import threading
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import pytest

from checking import assert_evidence, check
from clients import GREEDY, Client, accounts, at_once, served
from harness import (
    BUILD,
    CACHE,
    ROOT,
    TIMEOUT,
    events,
    recording,
    report,
    sonde,
    started,
    wait_until,
)
from llama import program
from servers import attributes, fetch, free_port, llama_server, spans_in, stop
from timelines import export

pytestmark = pytest.mark.alone

STORY = (
    "little dog and cat who lived in the old house by the river went to see a friend one morning"
)
PARTS = ("queue", "load", "encoder", "prefill", "decode", "sampling", "stalled")
MS = 10**6
# Attention in f16 is very slow in a build without F16C.
QUICK = ["-fa", "off", "-ctk", "f32", "-ctv", "f32"]

# Put a newer llama-server in CACHE/llama-newest/bin, and some of these tests run on it too.
BUILDS = [None, "newest"] if (CACHE / "llama-newest/bin").exists() else [None]


def text(dice, words):
    return " ".join(dice.choices(STORY.split(), k=words))


def server_findings():
    return {code: own for code, own in report().findings.items() if "requests" in own}


@pytest.fixture(scope="module")
def slow_model(generate):
    """Large enough that its waits can be felt, on any machine."""
    return generate("--layers", 16, "--hidden", 512, "--type", "q8_0")


def converse(client, seed, count):
    """Returns answers, each with how it must have ended. No two prompts are alike."""
    dice, history, done = random.Random(seed), [], []
    for turn in range(count):
        kind = dice.choice(["chat"] * 4 + ["plain", "plain", "repeats", "word", "leaves", "embed"])
        start = f"{seed} {turn} {text(dice, dice.randint(2, 30))}"
        if kind == "chat":
            history = [*history[: dice.choice([0, 4, 4, 4])], {"role": "user", "content": start}]
            answer = client.chat(history, dice.randint(1, 12), stream=dice.random() < 0.5)
            history.append({"role": "assistant", "content": text(dice, 5)})
        elif kind == "embed":
            done.append((client.post("/v1/embeddings", {"input": start}), "embedded"))
            continue
        elif kind == "leaves":
            answer = client.complete(start, 1500, leave_after=3)
        elif kind == "word":
            answer = client.complete(start, 20, stop=["e"], stream=False)
        else:
            # Only one token is left to choose, so every draft is accepted.
            bias = {"logit_bias": [[300, 100]]} if kind == "repeats" else {}
            answer = client.complete(start, dice.randint(1, 24), **bias)
        done.append((answer, "cancelled" if kind == "leaves" else answer.ending))
    return done


def counts_of(timings):
    keys = ("cache_n", "prompt_n", "predicted_n", "draft_n", "draft_n_accepted")
    return tuple(timings.get(key, 0) for key in keys)


def counts_in(row):
    keys = ("cached", "prompt", "generated", "drafted", "accepted")
    return tuple(row[f"{key}_tokens"] for key in keys)


def pair_up(answers, told, rows, found):
    """What each answer `told`, with what is `found` in a row of the same counts and ending.

    Where several are alike, their figures pair up by size. Nothing else tells them apart: they may
    share their passes, and reach the server in another order than they were sent in."""
    theirs = sorted((counts_of(own.timings), own.ending, told(own)) for own in answers)
    ours = sorted((counts_in(row), row["ending"], found(row)) for row in rows)
    assert [own[:2] for own in ours] == [own[:2] for own in theirs]
    return [(their[2], our[2]) for their, our in zip(theirs, ours, strict=True)]


def prompt_ns(row):
    return row["ttft_ns"] - row["queue_ns"] - row["load_ns"]


@pytest.mark.heavy
@pytest.mark.parametrize("build", BUILDS)
def test_two_hundred_mixed_requests_agree_with_the_server_and_the_clients(generate, build):
    drafts = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 1]
    arguments = ["-np", 3, "-c", 6144, *drafts, "--spec-ngram-simple-size-m", 4]
    model = generate("--hidden", 256, "--type", "q8_0")
    with served(
        model, *arguments, "--embeddings", "--pooling", "last", *QUICK, build=build
    ) as client:
        done = [*chain(*at_once(*(partial(converse, client, seed, 40) for seed in range(5))))]
    rows = accounts()
    assert len(rows) == len(done) == 200
    assert all(sum(row[f"{part}_ns"] for part in PARTS) == row["total_ns"] for row in rows)
    endings = [ending.replace("embedded", "stop") for _, ending in done]
    assert sorted(row["ending"] for row in rows) == sorted(endings)
    lengths = [own.last["usage"]["prompt_tokens"] for own, ending in done if ending == "embedded"]
    embedded = [row for row in rows if not row["generated_tokens"]]
    assert sorted(sum(counts_in(row)) for row in embedded) == sorted(lengths) != []
    assert None not in [row["queue_ns"] for row in rows]
    assert all(map(sum, zip(*map(counts_in, rows), strict=True)))

    answers = [own for own, ending in done if ending not in {"cancelled", "embedded"}]
    rows = [row for row in rows if row["ending"] != "cancelled" and row["generated_tokens"]]

    # One request may lose the CPU between the server's reading of its clock and Sonde's.
    def assert_agree(pairs):
        assert statistics.quantiles([abs(ns / ms / MS - 1) for ms, ns in pairs], n=10)[-1] < 0.02

    assert_agree(pair_up(answers, lambda own: own.timings["prompt_ms"], rows, prompt_ns))
    assert_agree(
        pair_up(
            [own for own in answers if own.timings["predicted_n"] > 1],
            lambda own: own.timings["predicted_ms"],
            [row for row in rows if row["generated_tokens"] > 1],
            lambda row: row["total_ns"] - row["ttft_ns"],
        )
    )

    # What the client waited, less the server's own times, is the queue and the way there and back.
    def spare_ns(own):
        return own.done - own.sent - (own.timings["prompt_ms"] + own.timings["predicted_ms"]) * MS

    pairs = pair_up(answers, spare_ns, rows, lambda row: row["queue_ns"])
    missed = [spare - queue for spare, queue in pairs]
    assert min(missed) > -15 * MS
    assert sum(missed) < 0.1 * sum(map(spare_ns, answers))


def test_clients_of_one_slot_wait_in_turn_and_every_output_says_so(model):
    with served(model) as client:
        answers = at_once(*(partial(client.complete, "the same words", n) for n in (40, 50, 60)))
    rows = report("requests").tables["requests"]
    for before, row in pairwise(rows):
        assert row["start_ns"] + row["queue_ns"] >= before["start_ns"] + before["total_ns"]
    for answer in answers:
        (row,) = (row for row in rows if counts_in(row) == counts_of(answer.timings))
        assert row["ttft_ns"] <= answer.first_token - answer.sent + 15 * MS
    assert report().facts["ttft_max_ns"] == max(row["ttft_ns"] for row in rows)
    assert report().tables["requests"] == report("requests").tables["requests"]

    spans = spans_in(export("otlp").read_bytes())
    whole = {attributes(span)["sonde.request"]: span for span in spans if not span.parent_span_id}
    for row in rows:
        span = whole[row["request"]]
        assert span.end_time_unix_nano - span.start_time_unix_nano == row["total_ns"]
        assert all(attributes(span)[f"sonde.{part}_ns"] == row[f"{part}_ns"] for part in PARTS)


@pytest.mark.parametrize("flags", [[], ["--no-text", "--no-io"]], ids=["text", "no text"])
def test_each_way_to_end_is_told_apart(model, flags):
    with served(model, "-c", 256, flags=flags) as client:
        client.complete("a dog", 3)
        client.complete("a cat", 9, ignore_eos=False, logit_bias=[[2, 100]])
        client.complete([300, 301, 302], 9, logit_bias=[[300, 100]], stop=["P"], stream=False)
        client.chat([{"role": "user", "content": "hello"}], 2, stream=True)
        client.post("/tokenize", {"content": "no request"})
        assert client.complete("dog " * 300, 3).status == 400
        assert client.post("/completion", {"no": "prompt"}).status >= 400
    rows = accounts()
    assert [row["ending"] for row in rows] == ["limit", "stop", "stop", "limit", "error", "error"]
    assert None not in [row["queue_ns"] for row in rows]
    assert_evidence(report().facts, requests=6, failed_requests=2)
    assert "prompt of 302 tokens did not fit" in server_findings()["prompt-truncated"]["message"]
    assert {own["route"] for own in events("arrival")} == {"completion", "completions"}


def test_choices_of_one_prompt_compute_it_once(model):
    with served(model, "-np", 3) as client:
        answer = client.post(
            "/v1/completions", {"prompt": "a dog", "max_tokens": 4, "n": 3} | GREEDY
        )
    length = answer.last["usage"]["prompt_tokens"]
    rows = accounts()
    assert sorted(counts_in(row)[:3] for row in rows) == [(0, length, 4), *[(length, 0, 4)] * 2]
    assert {(row["ending"], row["start_ns"]) for row in rows} == {("limit", rows[0]["start_ns"])}


def test_a_server_that_is_killed_fails_its_requests(model):
    is_streaming = threading.Event()

    def kill():
        is_streaming.wait(TIMEOUT)
        os.kill(int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()), 9)

    def ask():
        with contextlib.suppress(OSError, http.client.HTTPException):
            Client(complete.port).complete("a dog", -1, streaming=is_streaming)

    with llama_server(model, arguments=["--context-shift"]) as (process, complete):
        at_once(ask, kill)
        process.wait(TIMEOUT)
    assert [row["ending"] for row in accounts()] == ["error"]


def test_prompts_that_could_be_either_clients_have_no_queue_time(model):
    is_streaming, are_waiting = threading.Event(), threading.Event()

    def later(first):
        is_streaming.wait(TIMEOUT)
        return client.complete([first, 301], 2)

    def watch():
        wait_until(
            lambda: b"requests_deferred 2" in fetch(f"http://127.0.0.1:{client.port}/metrics")
        )
        are_waiting.set()

    with served(model, "--metrics", "--context-shift", "-c", 256) as client:
        first = partial(
            client.complete, "a dog", -1, streaming=is_streaming, leave_when=are_waiting
        )
        at_once(first, partial(later, 300), partial(later, 302), watch)
    rows = report("requests").tables["requests"]
    assert [row["queue_ns"] is None for row in rows[:2]] == [False, True]
    assert len(rows) == 3


@pytest.mark.heavy
def test_waiting_for_a_slot_is_found_and_more_slots_cure_it(slow_model):
    def serve(slots):
        with served(slow_model, "-np", slots, "-c", 3072, *QUICK) as client:
            calls = [
                partial(client.complete, f"{n} dogs", 10**4, t_max_predict_ms=600) for n in "123"
            ]
            at_once(*(partial(call, logit_bias=[[13, 100]]) for call in calls))
        return server_findings()

    finding = serve(1)["queued"]
    assert_evidence(finding, requests=2, request=2, cause="no free slot")
    assert finding["cost_ns"] == pytest.approx(sum(row["queue_ns"] for row in accounts()), rel=0.1)
    assert "-np 3" in finding["hint"]
    assert serve(3) == {}


@pytest.mark.heavy
def test_a_long_wait_beside_a_free_slot_is_found_too(model):
    is_streaming, is_enough = threading.Event(), threading.Event()

    def second():
        is_streaming.wait(TIMEOUT)
        threading.Timer(5.5, is_enough.set).start()
        client.complete("a cat", 2, id_slot=0)

    with served(model, "-np", 2, "-c", 512, "--context-shift", *QUICK) as client:
        first = partial(client.complete, "a dog", -1, id_slot=0)
        at_once(partial(first, streaming=is_streaming, leave_when=is_enough), second)
    assert_evidence(server_findings()["queued"], request=1, cause="other requests")


@pytest.mark.heavy
def test_a_frozen_stream_names_the_prompt_and_a_small_batch_cures_it(slow_model):
    def serve(batch):
        is_streaming, done = threading.Event(), threading.Event()

        def long_prompt():
            is_streaming.wait(TIMEOUT)
            client.complete(list(range(300, 400)) * 4, 1)
            done.set()

        # Small micro-batches keep the prompt away from BLAS, which would make it too quick to feel.
        with served(slow_model, "-np", 2, "-c", 4096, "-b", batch, "-ub", 8, *QUICK) as client:
            stream = partial(
                client.complete, "a dog", 1900, streaming=is_streaming, leave_when=done
            )
            return at_once(stream, long_prompt)[0]

    def tokens_during_prompt():
        prompt = accounts()[1]
        began, ended = (prompt["start_ns"] + prompt[key] for key in ("queue_ns", "ttft_ns"))
        return sum(
            own["request"] == 0 and began < own["time_ns"] < ended for own in events("token")
        )

    stream = serve(512)
    finding, row = server_findings()["stalled"], accounts()[0]
    assert_evidence(finding, requests=1, request=0, stalled_by=1, cost_ns=row["stalled_ns"])
    assert row["longest_gap_ns"] == pytest.approx(stream.longest_gap, rel=0.1)
    assert "worst" in sonde("report").stdout
    assert "-b 8" in finding["hint"]
    # The stream gets a token from each pass, and the prompt's 400 tokens now take 50 or more.
    assert tokens_during_prompt() <= 1
    serve(8)
    assert tokens_during_prompt() >= 400 / 8
    assert server_findings() == {}


@pytest.mark.parametrize("shift", ["--context-shift", "--no-context-shift"])
def test_a_full_context_is_found_and_a_larger_one_cures_it(model, shift):
    with served(model, "-c", 256, shift, *QUICK) as client:
        answer = client.complete("a dog", 300)
    finding = server_findings()["prompt-truncated"]
    assert answer.last["truncated"]
    assert counts_in(accounts()[0]) == counts_of(answer.timings)
    # The server keeps BOS, and drops half of the other 254.
    assert finding["lost_tokens"] == (127 if shift == "--context-shift" else None)
    with served(model, "-c", 512, shift, *QUICK) as client:
        assert not client.complete("a dog", 300).last["truncated"]
    assert server_findings() == {}


@pytest.mark.heavy
def test_a_model_that_slept_is_reloaded_at_a_requests_cost(model):
    def is_asleep(client):
        return json.loads(fetch(f"http://127.0.0.1:{client.port}/props"))["is_sleeping"]

    with served(model, "--sleep-idle-seconds", 1) as client:
        client.complete("a dog", 2)
        wait_until(partial(is_asleep, client))
        answer = client.complete("a cat", 2)
    first, row = accounts()
    finding = server_findings()["model-reloaded"]
    assert_evidence(finding, request=1, cost_ns=row["load_ns"])
    # The second load lasts from its first stage to the end of its warm-up.
    later = [own for own in events() if own["time_ns"] > first["start_ns"] + first["total_ns"]]
    began = min(own["time_ns"] for own in later if own.get("name") == "load model")
    ended = max(own["time_ns"] for own in later if own.get("ends") == "warm-up")
    assert row["load_ns"] == ended - began
    # The time in the socket is left out, since the kernel gives it only to the nearest tick.
    (unread,) = (own["waited_ns"] for own in later if own["type"] == "arrival")
    assert row["queue_ns"] + row["load_ns"] - unread < answer.first_token - answer.sent
    assert "--sleep-idle-seconds" in finding["hint"]


@contextlib.contextmanager
def routed(folder, most, build):
    port = free_port()
    command = [program("llama-server", build), "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["--models-dir", folder, "--models-max", most, "-t", 1, "-c", 256]
    with recording(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: fetch(f"http://127.0.0.1:{port}/health"))
        yield Client(port)
        stop(process)


@pytest.mark.heavy
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("most", [1, 2])
def test_a_routers_requests_wait_for_their_models_to_load(model, generate, most, build):
    Path("models").mkdir()
    Path("models/a.gguf").symlink_to(model)
    Path("models/b.gguf").symlink_to(generate("--layers", 2))
    with routed("models", most, build) as client:
        answers = [client.complete("a dog", 3, model=name) for name in "aaba"]
    rows = accounts()
    assert [counts_in(row) for row in rows] == [counts_of(own.timings) for own in answers]
    assert [row["model"] == rows[0]["model"] for row in rows] == [True, True, False, True]
    assert [row["load_ns"] > 0 for row in rows] == [True, False, True, most == 1]
    felt = answers[2].first_token - answers[2].sent
    assert felt / 2 < rows[2]["ttft_ns"] < felt + 15 * MS
    hints = {code: own["hint"] for code, own in server_findings().items()}
    assert list(hints) == (["model-reloaded"] if most == 1 else [])
    assert all("--models-max to 2" in hint for hint in hints.values())


@pytest.mark.heavy
def test_healthy_parallel_clients_raise_no_finding(model):
    def ask(seed):
        dice = random.Random(seed)
        return [client.chat([{"role": "user", "content": text(dice, 12)}], 24) for _ in range(5)]

    with served(model, "-np", 4, "-c", 2048, *QUICK) as client:
        at_once(*(partial(ask, seed) for seed in range(4)))
    assert list(check(0).findings) == ["no-tensors"]
    result = report("requests")
    assert max(row["requests"] for row in result.tables["traffic"]) == 4
    assert 0 < result.facts["peak_cache_fill"] <= 1


@pytest.mark.heavy
def test_the_guides_commands_run(model):
    commands = re.findall(r"^\$ (.*)", (ROOT / "docs/servers.md").read_text(), re.MULTILINE)
    Path("model.gguf").symlink_to(model)
    script = "\n".join(commands).replace("8080", str(free_port()))
    path = f"{BUILD / 'bin'}:{program('llama-server').parent}:{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "no_proxy": "127.0.0.1"}
    assert len(commands) > 6
    with started("sh", "-ec", script, env=variables, errors="replace") as shell:
        assert "no-data" not in shell.communicate(timeout=TIMEOUT)[0]
        assert shell.returncode == 0
    assert accounts()[-1]["generated_tokens"] > 0
