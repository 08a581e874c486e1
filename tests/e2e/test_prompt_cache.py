"""Each miss of llama-server's prompt cache is provoked, named, and cured by its remedy."""

import json
import random
import time
from pathlib import Path

import pytest

from clients import accounts, at_once, served
from harness import TRACE, events, report, sonde, wait_until
from other_models import write_mamba, write_sliding_window
from servers import fetch

pytestmark = pytest.mark.alone

# Each is one token of the generated models.
WORDS = "upon time there was little dog cat bird who lived the old house river and every day she"
NO_MEMORY = ["--cache-ram", 0]


def words(seed, count):
    return " ".join(random.Random(seed).choices(WORDS.split(), k=count))


def ids(seed, count):
    return random.Random(seed).choices(range(330, 430), k=count)


def misses():
    return [row["cache_miss"] for row in accounts()]


def finding(cause):
    found = report().findings["cache-miss"]
    assert found["cause"] == cause
    return found


def assert_no_miss():
    assert set(misses()) == {None}
    assert "cache-miss" not in report().findings


def reused(answers):
    return [answer.timings["cache_n"] for answer in answers]


def tokens_of(client, messages):
    prompt = client.post("/apply-template", {"messages": messages}).last["prompt"]
    return client.post("/tokenize", {"content": prompt, "add_special": True}).last["tokens"]


class Chat:
    def __init__(self, client, seed, system=None):
        self.client, self.seed = client, seed
        self.messages = [{"role": "system", "content": system or words(seed, 150)}]

    def say(self, count=8, **more):
        content = words(f"{self.seed} {len(self.messages)}", count)
        self.messages.append({"role": "user", "content": content})
        return self.ask(**more)

    def ask(self, **more):
        answer = self.client.chat(self.messages, 2, **more)
        self.messages.append(answer.last["choices"][0]["message"])
        return answer


STAMPS = ["a91f03", "07c2e5", "5be1d8"]


def stamped_chat(client, stamp_first=True):
    """Returns the answers, and each prompt's tokens as the server makes them."""
    chat, answers, prompts = Chat(client, 1), [], []
    for stamp in STAMPS:
        if stamp_first:
            chat.messages[0]["content"] = f"id={stamp} {words(1, 300)}"
        chat.messages.append({"role": "user", "content": f"{words(stamp, 8)} id={stamp}"})
        prompts.append(tokens_of(client, chat.messages))
        answers.append(chat.ask())
    return answers, prompts


@pytest.mark.parametrize("flags", [[], ["--no-text"]])
@pytest.mark.heavy
def test_a_hash_at_the_start_of_the_system_prompt_is_found(model, flags):
    with served(model, flags=flags) as client:
        answers, prompts = stamped_chat(client)
    assert misses() == [None, "changed prefix", "changed prefix"]
    found, rows = finding("changed prefix"), accounts()
    worst = found["request"]
    position = next(
        at for at, token in enumerate(prompts[worst]) if token != prompts[worst - 1][at]
    )
    assert found["position"] == position == reused(answers)[worst]
    assert (found["requests"], found["earlier_request"]) == (2, worst - 1)
    same = [len(prompt) - position - len(STAMPS[0]) for prompt in prompts[:-1]]
    assert found["recomputed_tokens"] == pytest.approx(sum(same), abs=2)
    shares = zip(rows[1:], same, answers[1:], strict=True)
    expected = sum(row["prefill_ns"] * n / answer.timings["prompt_n"] for row, n, answer in shares)
    assert found["cost_ns"] == pytest.approx(expected, rel=0.01)
    if flags:
        assert (found["text"], found["earlier_text"]) == (None, None)
        exported = sonde("export", TRACE, "--format", "jsonl").stdout
        assert not any(secret in exported for secret in [*STAMPS, words(1, 3)])
        assert not any(event["tokens"] for event in events("tokenized", "sequence"))
    else:
        assert f"id={STAMPS[worst]}" in found["text"]
        assert f"id={STAMPS[worst - 1]}" in found["earlier_text"]
        assert found["message"].index(STAMPS[worst]) < found["message"].index(STAMPS[worst - 1])


@pytest.mark.heavy
def test_healthy_use_is_no_miss(model):
    with served(model, "-np", 2, "-c", 8192) as client:
        answers, prompts = stamped_chat(client, stamp_first=False)
        assert all(n >= len(own) for n, own in zip(reused(answers[1:]), prompts[:-1], strict=True))

        long = Chat(client, 2)
        for _ in range(3):
            long.say(100)
        del long.messages[-1]
        long.ask()  # regenerated
        del long.messages[-1]
        long.messages[-1]["content"] = "hello " + long.messages[-1]["content"]
        long.ask()  # edited
        for user in (3, 4, 5):
            Chat(client, user, words("shared", 200)).say(20)

        def turns(seed):
            chat = Chat(client, seed)
            return [chat.say(40) for _ in range(3)]

        at_once(lambda: turns(6), lambda: turns(7))
        at_once(*[lambda: client.complete(words(8, 200), 2)] * 3)
        for _ in range(2):
            client.complete(words(9, 200), 2, cache_prompt=False)
    assert_no_miss()


@pytest.mark.heavy
def test_a_chat_of_50_turns_has_no_finding(generate):
    with served(generate("--layers", "1", "--hidden", "32", "--ffn", "32")) as client:
        prompt = words(0, 70)
        for turn in range(50):
            prompt += f" {words(turn + 1, 20)}"
            prompt += "".join(own["content"] for own in client.complete(prompt, 4).messages)
    assert misses() == [None] * 50
    assert report().findings == {}


def in_turns(client, system=None, slots=(-1, -1)):
    """Chats that take turns. Returns how much of each one's first turn was computed again."""
    chats = [Chat(client, seed, system) for seed in range(len(slots))]
    first = [chat.say(60, id_slot=slot) for chat, slot in zip(chats, slots, strict=True)]
    second = [chat.say(id_slot=slot) for chat, slot in zip(chats, slots, strict=True)]
    lengths = [answer.timings["cache_n"] + answer.timings["prompt_n"] for answer in first]
    return [max(length - kept, 0) for length, kept in zip(lengths, reused(second), strict=True)]


@pytest.mark.heavy
def test_an_eviction_is_cured_by_the_servers_memory(model):
    with served(model, *NO_MEMORY) as client:
        lost = in_turns(client)
    found = finding("evicted")
    assert misses() == [None, None, "evicted", "evicted"]
    assert found["recomputed_tokens"] == sum(lost)
    assert found["evicted_by"] == found["request"] - 1 == found["earlier_request"] + 1
    assert "--cache-ram 8192" in found["hint"]
    with served(model, "--cache-ram", 8192) as client:
        assert in_turns(client, slots=[-1] * 5) == [0] * 5
    assert_no_miss()


@pytest.mark.heavy
def test_a_conversation_that_does_not_fit_the_servers_memory_is_evicted(model):
    with served(model, "--cache-ram", 1) as client:
        lost = in_turns(client, slots=[-1] * 5)
    found = finding("evicted")
    assert found["recomputed_tokens"] == sum(lost)
    assert found["hint"].startswith("Raise --cache-ram")


@pytest.mark.heavy
def test_chats_that_begin_alike_need_slots_of_their_own(model):
    with served(model, "-np", 2) as client:
        lost = in_turns(client, words("shared", 300))
    found = finding("evicted")
    assert found["recomputed_tokens"] == sum(lost)
    assert "began alike" in found["message"]
    with served(model, "-np", 2) as client:
        assert in_turns(client, words("shared", 300), slots=(0, 1)) == [0, 0]
    assert_no_miss()


@pytest.mark.heavy
def test_another_slot_and_a_cache_that_is_turned_off(model):
    with served(model, "-np", 2) as client:
        chat = Chat(client, 1)
        answers = [chat.say(id_slot=0), chat.say(id_slot=1), chat.say(id_slot=1), chat.say()]
        answers += [chat.say(cache_prompt=False), chat.say()]
    assert [count > 0 for count in reused(answers)] == [False, False, True, True, False, True]
    assert misses() == [None, "other slot", None, None, "cache not used", None]
    message = report().findings["cache-miss"]["message"]
    assert "it ran in slot 1, and another slot held them" in message
    assert "no use of the prompt cache" in message


def with_two_ends(client, **more):
    client.complete(f"{words(1, 300)} {words(2, 600)}", 2, **more)
    return client.complete(f"{words(1, 300)} dog dog dog {words(3, 20)}", 2, **more).timings


@pytest.mark.heavy
def test_a_sliding_window_is_cured_by_swa_full(model):
    gemma = write_sliding_window(Path("gemma.gguf"), model, 32)
    with served(gemma, "-ub", 64) as client:
        assert with_two_ends(client)["cache_n"] == 0
    found = finding("no rollback")
    assert "sliding window of 32 tokens" in found["message"]
    assert "--swa-full" in found["hint"]
    with served(gemma, "-ub", 64, "--swa-full") as client:
        assert with_two_ends(client)["cache_n"] == found["recomputed_tokens"]
        client.complete(f"{words(1, 300)} dog dog dog {words(3, 40)}", 2, cache_prompt=False)
    assert misses() == [None, None, "cache not used"]


@pytest.mark.heavy
def test_a_recurrent_model_is_cured_by_checkpoints(model):
    mamba = write_mamba(Path("mamba.gguf"), model)
    printable = {"logit_bias": [[300, 100]]}

    def three_turns(client):
        prompts = [ids(1, count) for count in (200, 220, 240)]
        return reused(client.complete(prompt, 4, **printable) for prompt in prompts)

    with served(mamba, "--ctx-checkpoints", 0) as client:
        assert three_turns(client) == [0, 0, 0]
    found = finding("no rollback")
    assert found["recomputed_tokens"] == 200 + 220
    assert "--ctx-checkpoints" in found["hint"]
    with served(mamba) as client:
        assert min(three_turns(client)[1:]) > 190
        client.complete(ids(1, 260), 4, cache_prompt=False, **printable)
    assert misses() == [None, None, None, "cache not used"]


@pytest.mark.heavy
def test_token_arrays_are_followed_through_the_servers_memory(model):
    first, other = ids(1, 200), ids(2, 150)
    changed = [*first[:10], 300, *first[11:], *ids(3, 120)]
    with served(model) as client:
        prompts = [first, other, [*first, *ids(3, 100)], changed]
        assert reused(client.complete(prompt, 1) for prompt in prompts) == [0, 0, 200, 10]
    found = finding("changed prefix")
    assert (found["position"], found["recomputed_tokens"]) == (10, 289)
    assert (found["earlier_request"], found["text"]) == (2, None)
    assert f"{first[9]} 300 {first[11]}" in found["message"]


@pytest.mark.heavy
def test_dropped_turns_are_cured_by_cache_reuse(model):
    def sliding(client):
        client.complete([*ids(1, 30), *ids(2, 50), *ids(3, 200)], 1)
        return client.complete([*ids(1, 30), *ids(3, 200), *ids(4, 20)], 1).timings["prompt_n"]

    with served(model) as client:
        assert sliding(client) == 220
    found = finding("changed prefix")
    assert (found["position"], found["recomputed_tokens"]) == (30, 200)
    assert "--cache-reuse 32" in found["hint"]
    with served(model, "--cache-reuse", 32) as client:
        assert sliding(client) == 20
    assert_no_miss()


@pytest.mark.heavy
def test_a_server_that_has_slept_has_lost_its_cache(model):
    with served(model, "--sleep-idle-seconds", 1) as client:
        chat = Chat(client, 1)
        chat.say()
        wait_until(
            lambda: json.loads(fetch(f"http://127.0.0.1:{client.port}/props"))["is_sleeping"]
        )
        assert reused([chat.say()]) == [0]
    assert misses() == [None, "reloaded"]
    assert "--sleep-idle-seconds" in finding("reloaded")["hint"]


@pytest.mark.heavy
def test_memory_growth_names_the_prompt_cache(generate):
    """Without slot similarity, each request has the last one's 3 MB saved."""
    deep = generate("--layers=64", "--hidden=32", "--ffn=32", "--heads=1", "--kv-heads=1")
    arguments = ["-c", 256, "-ctk", "f32", "-ctv", "f32", "-fa", "off", "-sps", 0]

    def serve(*more, flags=(), pace=0):
        """Memory is sampled ever more rarely, so the pauses are a share of the time to start."""
        began, pause = time.monotonic(), 0
        with served(deep, *arguments, *more, flags=flags) as client:
            for last in range(24):
                client.complete([*ids(1, 200), 330 + last], 2)
                pause = pause or pace * (time.monotonic() - began)
                time.sleep(pause)
        return report()

    grown = serve(flags=["--heap"], pace=1 / 8)
    found, state = grown.findings["memory-growth"], 64 * 2 * 32 * 4 * 202
    assert found["cause"] == "prompt cache"
    assert 15 * state < found["cache_bytes"] < 24 * state
    assert "--cache-ram" in found["hint"]
    assert "server" in found["site"]
    cured = serve("--cache-ram", 8)
    assert "memory-growth" not in cured.findings
    assert cured.facts["peak_resident_bytes"] < grown.facts["peak_resident_bytes"] - 15 * state
