"""What is a miss of the prompt cache and what is none, for an engine on the public calls."""

import textwrap

import pytest

from clients import accounts
from harness import events, report, sonde
from test_requests import played

ENGINE = """
    import random
    model = Model("m")

    def ids(seed, count):
        return random.Random(seed).choices(range(VOCABULARY), k=count)

    def serve(prompt, cached=0, text=None, arrives=True, ends=True):
        request = Request(model)
        if arrives:
            library().sonde_request_arrived(request.handle, c_int64(0))
        text = text or " ".join(map(str, prompt)).encode()
        tokens = (c_int32 * len(prompt))(*prompt)
        library().sonde_tokenized(request.handle, text, len(text), tokens, len(prompt))
        with model.batch(Part(request, prompt[cached:], cached, PREFILL)):
            pass
        request.sample(1)
        if ends:
            request.free()

    head, body, message, more = ids(1, 12), ids(2, 300), ids(3, 100), ids(4, 20)
"""


def misses(script, flags=()):
    played(textwrap.dedent(ENGINE) + textwrap.dedent(script), flags=flags)
    return [row["cache_miss"] for row in accounts()]


@pytest.mark.parametrize("flags", [[], ["--no-text"]])
def test_a_change_is_found_wherever_the_rest_has_moved(flags):
    script = """
        serve(head + [5, 6] + body + [7] + message)
        serve(head + [8, 9, 10] + body + [11, 12] + message + more, 12)
    """
    assert misses(script, flags) == [None, "changed prefix"]
    found = report().findings["cache-miss"]
    assert (found["position"], found["recomputed_tokens"]) == (12, 400)
    assert found["cost_ns"] == pytest.approx(accounts()[1]["prefill_ns"] * 400 / 425, abs=1)
    assert "--" not in found["hint"]


HEALTHY = {
    "a new conversation": "serve(head + body); serve(head + ids(9, 300), 12)",
    "two users": "serve(body + message); serve(ids(9, 99), 1); serve(body + more)",
    "an edit": """
        serve(body)
        serve(body + [5] + message, 300)
        serve(body + [6] + message, 300)
        serve(body + [7, 8] + message, 300)
    """,
    "an edit of the first message": "serve(body + [5] + message); serve(body + [6] + message, 300)",
    "a few tokens": "serve([5] + body[:63]); serve([6] + body[:63] + more)",
    "little of much": "serve([5] + message); serve([6] + message + ids(9, 400))",
    "two at once": "serve(head + body, 1, ends=False); serve(head + body + more, 1)",
    "a benchmark": "serve(body); serve(body)",
    "a program with no cache": "serve(body, arrives=False); serve(body + more, arrives=False)",
    "two chats that differ at the start": """
        serve([5] + body, ends=False)
        serve([6] + body)
        serve([5] + body + message, 301)
        serve([6] + body + message, 301)
    """,
}


@pytest.mark.parametrize("case", HEALTHY)
def test_no_miss(case):
    assert set(misses(HEALTHY[case])) == {None}


@pytest.mark.parametrize(
    ("script", "causes"),
    [
        ("serve(body); serve(body + more)", [None, "cache not used"]),
        ("serve(body); serve(message, 1); serve(body + more, 1)", [None, None, "evicted"]),
        # What changes in one place each time is no edit.
        (
            "for i in range(4): serve(body + [i] + message, 300 * (i > 0))",
            [None, None, None, "changed prefix"],
        ),
        # The conversation that is longest past is forgotten.
        (
            """
            serve(body); serve(message)
            for i in range(127): serve(ids(10 + i, 64), 1)
            serve(message + more); serve(body + more)
            """,
            [None] * 129 + ["evicted", None],
        ),
    ],
    ids=["unused", "evicted", "recurring", "forgotten"],
)
def test_causes(script, causes):
    assert misses(script) == causes


def test_a_rare_cheap_miss_is_listed_but_no_finding():
    script = "serve(message); serve(ids(9, 3000), 1); serve(message + more)"
    assert misses(script) == [None, None, "evicted"]
    assert "cache-miss" not in report().findings


def test_the_text_of_a_change_stays_text():
    script = r"""
        for i in (5, 6):
            serve([i] + body, text=("é" * 20 + f"a\x1b[2J\n{i}" + "€" * 40).encode() + b"\xff")
    """
    assert misses(script) == [None, "changed prefix"]
    assert report().findings["cache-miss"]["text"] == "é" * 5 + "a\x1b[2J\n6" + "€" * 9
    shown = sonde("report").stdout
    assert "\x1b" not in shown
    assert r"\x1b[2J\n5" in shown


def test_hashes_are_of_windows_and_have_a_new_key_each_time():
    def hashes():
        misses("serve([token for i in range(100) for token in (7, i)])", ["--no-text"])
        (event,) = events("tokenized")
        assert (event["text"], event["tokens"], len(event["hashes"])) == ("", [], 200)
        return event["hashes"]

    first, second = hashes(), hashes()
    assert len(set(first[::2])) > 90
    assert sum(a == b for a, b in zip(first, second, strict=True)) < 5


def test_a_miss_outlasts_its_events_under_keep():
    script = """
        serve([5] + body, text=b"id=5")
        serve([6] + body, text=b"id=6")
        for i in range(300):
            serve(ids(10 + i, 200), 199)
    """
    flags = ["--keep", "2M", "--buffer", "64K", "--lossless"]
    assert misses(script, flags) == [None, "changed prefix"] + [None] * 300
    assert "id=6" not in [event["text"] for event in events("tokenized")]
    found = report().findings["cache-miss"]
    assert "token 0 changed: `id=6` was `id=5` in request 0" in found["message"]
    assert found["recomputed_tokens"] == 300
