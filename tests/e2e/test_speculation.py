"""Speculative decoding, against the counts of llama.cpp's own programs, and in a toy engine."""

from functools import partial

import pytest

from checking import assert_evidence
from clients import accounts, at_once, served
from harness import record, report, sonde
from llama import GREEDY, PROMPT, program
from test_requests import played

pytestmark = pytest.mark.alone

BOS, EOS = 1, 2
NGRAMS = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 2]
NGRAMS += ["--spec-ngram-simple-size-m", 6]


def drafting(model, most):
    always = ["--spec-type", "draft-simple", "--spec-draft-p-min", 0]
    return ["-md", model, "-td", 1, *always, "--spec-draft-n-max", most]


def dictated(client, prompt, answer, **more):
    """A grammar has the model write these tokens, and then end."""
    grammar = "root ::= " + " ".join(f"<[{token}]>" for token in answer)
    return client.complete([BOS, *prompt], 200, grammar=grammar, ignore_eos=False, **more)


def counts(*answers):
    keys = "predicted_n", "draft_n", "draft_n_accepted"
    return [tuple(answer.timings.get(key, 0) for key in keys) for answer in answers]


def counted():
    keys = "generated_tokens", "drafted_tokens", "accepted_tokens"
    return [tuple(row[key] for key in keys) for row in accounts()]


def positions():
    rows = report("requests").tables["draft_positions"]
    return [(row["drafted_tokens"], row["accepted_tokens"]) for row in rows]


# These are single letters: 259 is "a".
TEXT = [*range(259, 279)]


def test_drafts_from_ngrams_are_counted_as_the_server_counts_them(model):
    with served(model, *NGRAMS) as client:
        answers = [
            dictated(client, TEXT, [*TEXT[:4], 290, 291]),
            dictated(client, TEXT, TEXT[:12], stop=["e"]),
            dictated(client, [*TEXT[:5], EOS, *TEXT[5:]], TEXT[:5]),
        ]
    assert [answer.last["stop_type"] for answer in answers] == ["eos", "word", "eos"]
    assert counted() == counts(*answers)
    # Each has one draft, from "c" on. The second is accepted beyond the stop word.
    assert [own[:2] for own in counted()] == [(7, 6), (5, 6), (6, 6)]
    assert [sum(column) for column in zip(*positions(), strict=True)] == [
        sum(column) for column in [*zip(*counts(*answers), strict=True)][1:]
    ]
    assert positions()[:3] == [(3, 3), (3, 3), (3, 2)]
    result = report("tokens")
    assert [row["id"] for row in result.tables["tokens"] if row["request"] == 1] == TEXT[:5]
    assert_evidence(result.facts, generated_tokens=18, decoded_tokens=15, drafted_tokens=18)
    assert "ngram-simple" in report("spans").by("spans")


def test_a_draft_model_works_for_the_requests_of_parallel_slots(model, generate):
    with served(model, *drafting(generate("--layers", 3), 3), "-np", 3) as client:
        answers = at_once(*(partial(client.complete, PROMPT[n:], 20 + n) for n in range(4)))
    assert sorted(counted()) == sorted(counts(*answers))
    assert all(0 < row["draft_ns"] + row["verify_ns"] < row["total_ns"] for row in accounts())
    result = report()
    assert_evidence(result.facts, requests=4, generated_tokens=86, models=2)
    assert_evidence(result.by("models", "role")["draft"], requests=None, generated_tokens=None)
    assert "graph-rebuilds" not in result.all_findings


@pytest.mark.heavy
def test_a_draft_that_is_computed_again_counts_once(generate):
    """A recurrent model's cache cannot drop the rejected part of a draft."""
    with served(generate("--recurrent"), *NGRAMS) as client:
        answers = [
            dictated(client, TEXT, [*TEXT[:4], 290, 291]),
            dictated(client, TEXT, [*TEXT[:6], 290], stop=["d"]),
        ]
    assert [own[:2] for own in counted()] == [own[:2] for own in counts(*answers)]
    assert [own[2] for own in counted()] == [2, 4]
    ids = [row["id"] for row in report("tokens").tables["tokens"]]
    assert ids == [*TEXT[:4], 290, 291, EOS, *TEXT[:4]]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "told"),
    [("speculative-simple", (28, 21, 21)), ("speculative", (25, 18, 18)), ("lookup", (27, 18, 18))],
)
def test_the_other_programs_have_one_request_with_their_own_counts(model, name, told):
    """The counts are those of their logs, whose last lines they often lose as they exit."""
    request = ["-m", model, "-p", f"{PROMPT} " * 4, "-n", 24, "-t", 1, "-c", 256, *GREEDY]
    flags = ["-l", "259+50", "--spec-draft-n-max", 3] if name == "lookup" else drafting(model, 3)
    record(program(f"llama-{name}"), *request, *flags)
    assert counted() == [told]
    row = accounts()[0]
    assert row["prompt_tokens"] == 38
    assert row["ttft_ns"] > 0
    assert row["draft_ns"] > 0


@pytest.mark.heavy
def test_a_draft_model_that_costs_more_than_it_saves_is_a_loss_until_it_is_left_out(
    model, generate
):
    heavy = generate("--hidden", 256, "--ffn", 1024, "--seed", 1)
    with served(model, *drafting(heavy, 8)) as client:
        answer = client.complete(PROMPT, 32)
    result = report()
    finding = result.findings["speculation-loss"]
    _, drafted, accepted = counts(answer)[0]
    assert f"{accepted} of {drafted} drafted tokens accepted" in finding["message"]
    assert "leave out -md and --spec-type" in finding["hint"]
    assert f"{accepted} of {drafted} drafted tokens accepted" in sonde("report").stdout

    with served(model) as client:
        client.complete(PROMPT, 32)
    result = report()
    assert "speculation-loss" not in result.findings
    assert_evidence(result.facts, drafted_tokens=None, estimated_speculation_speedup=None)


@pytest.mark.heavy
def test_a_server_with_a_draft_context_for_each_slot_is_counted_too(model):
    draft = ["-md", model, "--draft-p-min", 0, "--draft-min", 0, "--draft-max", 3]
    with served(model, *draft, "-np", 2, build=5649) as client:
        answers = at_once(*(partial(client.complete, PROMPT[n:], 20 + n) for n in range(2)))
    assert sorted(counted()) == sorted(counts(*answers))
    assert all(row["draft_ns"] > 0 and row["accepted_tokens"] > 0 for row in accounts())


def test_an_engine_reports_its_drafts_with_the_public_calls():
    played(
        """
        model, small = Model("m"), Model("small", layers=1, role="draft")
        request = Request(model)
        model.compute([Part(request, [1, 2, 3], 0)])
        last, position = request.sample(4), 3
        for kept in (3, 0, 1):
            draft = [position * 10 + at for at in range(3)]
            for at, token in enumerate([last, *draft[:-1]]):
                small.compute([Part(request, [token], position + at)])
            model.compute([Part(request, [last, *draft], position, DECODE)])
            for token in [*draft[:kept], 900 + kept]:
                last = request.sample(token)
            position += kept + 1
        request.free()
        """,
        flags=(),
    )
    assert counted() == [(8, 9, 4)]
    assert positions() == [(3, 2), (3, 1), (3, 1)]
    result = report()
    models = result.by("models", "role")
    assert_evidence(
        result.facts,
        decoded_tokens=7,
        draft_ns=models["draft"]["decode_ns"],
        verify_ns=models["main"]["decode_ns"],
    )
    assert "speculation-loss" not in result.findings
