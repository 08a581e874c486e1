"""Requests and drafts in a stock llama.cpp, against the program's own counts."""

import contextlib
import http.client
import json
import re
import shlex

import pytest

from checking import assert_evidence
from comparing import diff, discard_output, divergence, recorded
from harness import TRACE, events, record, report, sonde
from llama import completion
from servers import attributes, llama_server, spans_in, stop
from timelines import export


@contextlib.contextmanager
def serving(model, *arguments, flags=(), build=None):
    with llama_server(model, flags, ["-np", 1, *arguments], build) as (process, complete):
        yield complete
        stop(process)


def requests(*keys):
    return [tuple(row[key] for key in keys) for row in report("tokens").tables["requests"]]


@pytest.mark.parametrize("build", [None, pytest.param(5649, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("more", [[], [300, 301]], ids=["alone", "and more"])
def test_a_prompt_that_is_the_last_one_with_its_answer_is_a_new_request(trained_model, build, more):
    with serving(trained_model, build=build) as complete:
        first = complete("Once upon a time", 6, return_tokens=True)
        again = "Once upon a time" + first["content"]
        answers = [first, complete([again, *more] if more else again, 4)]
    told = [(own["timings"]["prompt_n"], own["tokens_predicted"]) for own in answers]
    assert told[1][0] == 1 + len(more)
    assert requests("prompt_tokens", "generated_tokens") == told

    spans = [own for own in spans_in(export("otlp").read_bytes()) if not own.parent_span_id]
    assert len(spans) == report().facts["requests"] == 2
    assert [attributes(span)["gen_ai.usage.input_tokens"] for span in spans] == [
        own["tokens_evaluated"] for own in answers
    ]


@pytest.mark.heavy
def test_a_client_that_hangs_up_in_prefill_has_a_cancelled_request(trained_model):
    body = {"prompt": [*range(1000, 4000)], "stream": True, "return_progress": True}
    with serving(trained_model, "-b", 32, "-c", 4096) as complete:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", complete.port)) as client:
            client.request("POST", "/completion", json.dumps(body))
            with client.getresponse() as answer:
                assert b"prompt_progress" in answer.readline()
        assert complete("Once upon a time", 3)["timings"]["prompt_n"] == 4
    (computed, *cancelled), second = requests("prompt_tokens", "generated_tokens", "ending")
    assert 0 < computed < 3000
    assert (cancelled, second) == ([None, "cancelled"], (4, 3, "limit"))
    assert re.search(r"\(4 in prompt\).*1 request cancelled", sonde("report").stdout, re.DOTALL)


@pytest.mark.heavy
@pytest.mark.parametrize("flags", [[], ["--tensors"]], ids=["logits", "tensors"])
def test_speculation_that_keeps_the_text_is_noise(trained_model, flags):
    prompt = "one two three four five six seven eight, " * 3 + "one two three"
    ngrams = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 3]
    with serving(trained_model, flags=["-o", "plain.sonde", *flags]) as complete:
        plain = complete(prompt, 24)
    with serving(trained_model, *ngrams, "--spec-ngram-simple-size-m", 6, flags=flags) as complete:
        drafted = complete(prompt, 24)
    assert drafted["content"] == plain["content"]
    assert drafted["timings"]["draft_n_accepted"] > 0
    facts = diff("plain.sonde", TRACE, "noise", "identical").facts
    assert_evidence(facts, tokens_compared=24, logit_positions=24, top1_agreement=1)
    assert_evidence(report().facts, requests=1, generated_tokens=24, decoded_tokens=23)


def test_prompts_that_differ_in_the_part_that_a_file_had_cached_differ_there(model):
    for name, word in (("a", "dog"), ("b", "cat")):
        start, cache = f"Once upon a time there was a very little {word} and it", f"{name}.cache"
        recorded("first", model, "--prompt-cache", cache, prompt=start, tokens=1)
        recorded(name, model, "--prompt-cache", cache, prompt=f"{start} was a little girl")
    ids = [events("tokenized", trace=trace)[-1]["tokens"] for trace in ("a.sonde", "b.sonde")]
    position = next(at for at, pair in enumerate(zip(*ids, strict=False)) if pair[0] != pair[1])
    assert report("tokens", trace="a.sonde").tables["requests"][0]["cached_tokens"] > position
    assert_evidence(
        divergence(diff("a.sonde", "b.sonde", "diverged")), stage="prompt", position=position
    )


def test_two_files_of_one_name_stay_apart_in_whatever_order_they_run(generate):
    def in_turn(trace, models, *flags):
        commands = [[*completion(own, 4, threads=1), "-c", 256, "--temp", 5] for own in models]
        script = "; ".join(shlex.join(map(str, command)) for command in commands)
        record(
            "sh", "-c", script, flags=["--tensors", "-o", trace, *flags], preexec_fn=discard_output
        )

    models = [generate(), generate("--layers", 2)]
    in_turn("a.sonde", models)
    in_turn(TRACE, models[::-1], "--follow", "a.sonde")
    result = diff("a.sonde", TRACE, "identical")
    assert [row["tokens_compared"] for row in result.tables["models"]] == [4, 4]
    assert [row["name"] for row in result.tables["settings"]] == ["command"]

    whole = report("tokens")
    assert [row["model"] for row in whole.tables["requests"]] == [
        "generated-llama",
        "generated-llama #1",
    ]
    assert_evidence(
        report("summary", "--model", "generated-llama #1").facts, requests=1, load_ns=None
    )
    parts = [report("summary", "--process", row["pid"]).facts for row in whole.tables["requests"]]
    for key in ("load_ns", "dry_run_ns", "warmup_ns"):
        assert sum(part[key] for part in parts) == whole.facts[key]
