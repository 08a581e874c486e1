"""What `sonde check` says of output that loops, and of a run in which it finds nothing."""

import json
import random
import string

import pytest

from checking import assert_evidence, check
from harness import FIXTURES, TRACE, events, record, report, sonde
from llama import completion, python_completion

ENGINE = FIXTURES / "toy_engine"


def letters(count, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_lowercase, k=count))


def loop_in(*answers):
    record(ENGINE, "spells", *answers, flags=["--lossless"])
    return check(0).findings.get("loop")


@pytest.mark.parametrize(
    ("before", "period", "length", "after"),
    [
        (0, 2, 64, 0),
        (5, 21, 64, 0),
        (9000, 512, 1536, 0),
        (37, 11, 9000, 0),
        (37, 11, 1024, 5000),
    ],
)
def test_a_loop_is_noted_with_its_start_and_its_period(before, period, length, after):
    one_round = letters(period - 1, 1) + "."
    looping = (one_round * length)[:length]
    answer = letters(before).upper() + looping + letters(after).upper()
    loop = loop_in(answer)
    assert_evidence(loop, severity="note", requests=1, request=0, period=period, tokens=length)
    assert_evidence(loop, tokens_before=before, token=before, text=one_round)
    assert ("to its end" in loop["message"]) == (after == 0)
    assert one_round[:100] in loop["message"]


@pytest.mark.parametrize(
    "answer",
    [
        "".join(f"{number}. Another item of the list. " for number in range(60)),
        "int table[] = {" + "0, " * 256 + "};",
        "| a | b |" + "|---" * 15,
        letters(200) * 2 + letters(199),
        "".join(letters(40, verse) + "and the chorus goes like this, " * 4 for verse in range(9))
        + "The end.",
    ],
    ids=["list", "array", "rule", "twice", "song"],
)
def test_text_that_merely_repeats_is_no_loop(answer):
    assert loop_in(answer) is None


def test_a_loop_is_found_whole_though_its_round_repeats_itself():
    one_round = "row: " + "0, " * 40
    assert_evidence(loop_in("A" + one_round * 20 + "row"), tokens_before=1, text=one_round)


def test_requests_that_take_turns_are_judged_apart_and_summed_up():
    loop = loop_in("ab" * 40, letters(300), "X" + "again " * 30)
    assert_evidence(loop, requests=2, request=2, period=6, tokens_before=1, text="again ")
    assert "loop" not in check(0, "--request", 1).findings
    assert_evidence(check(0, "--request", 0).findings["loop"], requests=1, text="ab")
    assert "loop" not in report().findings


@pytest.mark.alone
def test_one_token_over_and_over_is_one_finding():
    record(ENGINE, "repeats", 100)
    assert check(0).findings.keys() & {"repeated-token", "loop"} == {"repeated-token"}


def test_without_the_tokens_ids_no_loop_is_claimed_and_no_check_either():
    record(ENGINE, "spells", "abc" * 40, flags=["--no-text"])
    result = check(0)
    assert "loop" not in result.findings
    assert not result.by("checked", "check")["output"]["was_checked"]


@pytest.mark.heavy
def test_a_trained_model_that_loops_is_noted_with_the_text_that_it_printed(trained_model):
    command = python_completion(trained_model, 72, "The cat sat on the mat. The", threads=1)
    printed = record(*command).stdout.rstrip("\n")
    loop = check(0).findings["loop"]
    assert loop["text"] * (loop["tokens"] // loop["period"]) in printed
    ids = [token["id"] for token in report("tokens").tables["tokens"]]
    start, period = loop["tokens_before"], loop["period"]
    assert ids[start + period :] == ids[start:-period]
    assert start == 0 or ids[start - 1] != ids[start - 1 + period]


def test_a_run_without_errors_says_what_was_looked_at_and_what_to_try(model):
    def checked(*flags):
        record(*completion(model, 3, threads=1), "-c", 256, flags=flags)
        result = check(0)
        looked = {row["check"]: row["looked_at"] for row in result.tables["checked"]}
        commands = " ".join(row["command"] for row in result.tables["next_steps"])
        return looked, [word for word in ("--verify", "--tensors", "diff") if word in commands]

    unchecked = dict.fromkeys(["tensors", "weights", "arithmetic"], "not checked")
    seen = {"output": "3 tokens", "logits": "3 rows"}
    assert checked() == (seen | unchecked, ["--verify", "--tensors", "diff"])
    text = sonde("check", TRACE).stdout
    assert "not checked" in text
    assert "sonde record --verify" in text

    looked, to_try = checked("--tensors")
    assert looked["tensors"] == f"{len(events('values')):,} rows"
    assert looked["weights"] == f"{len(events('weight'))} weights"
    assert to_try == ["--verify", "diff"]


def test_only_what_can_help_is_suggested():
    record(ENGINE, "healthy")
    assert "--verify" not in json.dumps(check(0).tables["next_steps"])
    record(ENGINE, "poisoned", "nan")
    assert "next_steps" not in check(1).tables
    assert "what was checked" not in sonde("check", TRACE, status=1).stdout
