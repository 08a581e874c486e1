"""`sonde top --tail` on a llama-server's trace, with the tail beginning at each event in turn."""

import threading
from pathlib import Path

import pytest

import tails
from clients import at_once, served
from harness import TIMEOUT, TRACE, Result, report, sonde

pytestmark = pytest.mark.heavy

FEW_EVENTS = ["--ops", "off", "--lossless"]
WORK = ("cached_tokens", "prompt_tokens", "generated_tokens", "prefill_ns", "decode_ns")


def requests_of_tails(*names):
    """Yields each request of each tail, and the same request of the whole trace."""
    rows = report("requests").tables["requests"]
    whole = {row["start_ns"] + row["total_ns"]: row for row in rows}
    for data in tails.cuts(TRACE.read_bytes(), names):
        Path("cut.sonde").write_bytes(data)
        shown = sonde("top", "cut.sonde", "--once", "--format", "json", "--tail", tails.TAIL)
        tail = Result(shown.stdout)
        assert tail.facts["unread_ns"] > 0
        for row in tail.tables["requests"]:
            yield row, whole[row["start_ns"] + row["total_ns"]]


def test_a_request_whose_first_pass_is_cut_has_no_figures(model):
    with served(model, "-b", 4, flags=FEW_EVENTS) as client:
        for prompt in ("a dog asks", "the cat ran far", "once upon a time"):
            client.complete(prompt, 2)
    pairs = list(requests_of_tails("slot", "batch", "request", "sequence"))
    assert len({whole["request"] for _, whole in pairs}) == 3
    for row, whole in pairs:
        assert [row[key] for key in WORK] == [whole[key] for key in WORK]


def test_prompts_that_differ_only_in_a_restored_cache_do_not_swap_their_waits(model):
    """Three clients wait behind a long answer, and each has its own prompt in the RAM cache."""
    streaming = threading.Event()

    def ask(name):
        assert streaming.wait(TIMEOUT)
        client.complete(f"{name} 1 asks", 2)

    with served(model, "--threads-http", 6, flags=FEW_EVENTS) as client:
        for name in "abc":
            client.complete(f"{name} 0 asks", 2)
        at_once(
            lambda: client.complete("Once upon a time", 200, streaming=streaming),
            *(lambda name=name: ask(name) for name in "abc"),
        )
    pairs = list(requests_of_tails("arrival", "answer"))
    assert any(row["queue_ns"] for row, _ in pairs)
    for row, whole in pairs:
        assert row["queue_ns"] in {None, whole["queue_ns"]}
