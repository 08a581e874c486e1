"""Encoders, embeddings, T5, whisper.cpp and mixtures of experts, against what each program says."""

import base64
import collections
import functools
import math
import re

import gguf
import pytest

from clients import accounts, at_once, served
from harness import events, record, report, run
from llama import GREEDY, PROMPT, Timings, completion, program
from other_models import DECODER_LAYERS, LAYERS, SIDE, WIDTH, description, picture, sound

pytestmark = pytest.mark.alone

PARTS = ["queue", "load", "encoder", "prefill", "decode", "sampling", "stalled"]


def by_role(result):
    return result.by("models", "role")


def layers_of(model, phase):
    rows = report("layers").tables["layers"]
    return [row["layer"] for row in rows if (row["model"], row["phase"]) == (model, phase)]


def look(client, seeds, text="what is this", side=SIDE):
    images = [base64.b64encode(picture(seed, side).read_bytes()).decode() for seed in seeds]
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:image/ppm;base64,{image}"}}
        for image in images
    ]
    return functools.partial(
        client.chat, [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}], 3
    )


def counts_of(row):
    return row["cached_tokens"], row["prompt_tokens"], row["generated_tokens"]


def counts_told(answer):
    return tuple(answer.timings[key] for key in ("cache_n", "prompt_n", "predicted_n"))


def test_an_image_encoder_is_a_model_of_its_own(tiny):
    done = record(*description(tiny.llama, tiny.encoder, picture(0), picture(1)), "-v")
    result = report()
    encoder = by_role(result)["encoder"]
    assert encoder["path"] == str(tiny.encoder)
    assert result.facts["prompt_tokens"] == Timings.in_log(done.stderr).prompt_tokens
    assert result.counts()["load encoder"] == (1, 0)
    assert result.findings == {}
    [request] = accounts()
    assert request["prompt_tokens"] == result.facts["prompt_tokens"]
    assert request["encoder_ns"] == encoder["prefill_ns"] > 0
    assert layers_of(encoder["model"], "prefill") == [*range(LAYERS), None]
    [up] = [
        row
        for row in result.tables["ops"]
        if (row["model"], row["weight"]) == (encoder["model"], "ffn_up")
    ]
    assert up["count"] == 2 * LAYERS
    [about] = [event for event in events("model") if event["path"] == str(tiny.encoder)]
    weights = gguf.GGUFReader(tiny.encoder).tensors
    assert about["parameters"] == sum(weight.n_elements for weight in weights)
    assert (about["layers"], about["hidden"]) == (LAYERS, WIDTH)


@pytest.mark.heavy
def test_a_sound_is_encoded_for_its_request(tiny):
    command = [program("llama-mtmd-cli"), "-m", tiny.llama, "--mmproj", tiny.audio_encoder, "-v"]
    command += ["--audio", sound(), "-p", "what", "-n", 2, "-t", 1, "--no-warmup", *GREEDY]
    done = record(*command)
    [request] = accounts()
    encoder = by_role(report())["encoder"]
    assert encoder["model"] == "tiny audio"
    assert request["prompt_tokens"] == Timings.in_log(done.stderr).prompt_tokens
    assert request["encoder_ns"] == encoder["prefill_ns"]


@pytest.mark.parametrize(
    ("decoder", "encoder"),
    [("llama", "encoder"), pytest.param("qwen", "qwen_encoder", marks=pytest.mark.heavy)],
)
def test_a_servers_prompts_with_images_are_counted_as_it_counts_them(tiny, decoder, encoder):
    """Qwen's images take fewer positions than tokens, and come in two batches."""
    arguments = ["--mmproj", getattr(tiny, encoder), "-b", 8, "-c", 512]
    with served(getattr(tiny, decoder), *arguments) as client:
        answers = [
            look(client, [0])(),
            look(client, [0], "what is that")(),
            look(client, [0, 1])(),
            client.chat([{"role": "user", "content": PROMPT}], 3),
            look(client, [0, 1], "who is this")(),
        ]
    rows = accounts()
    assert list(map(counts_of, rows)) == list(map(counts_told, answers))
    assert [row["encoder_ns"] > 0 for row in rows[:4]] == [True, False, True, False]
    for row in rows:
        assert sum(row[f"{part}_ns"] for part in PARTS) == row["total_ns"]


@pytest.mark.parametrize("flags", [[], pytest.param(["--no-text"], marks=pytest.mark.heavy)])
def test_clients_that_send_images_at_once_each_get_their_own_account(tiny, flags):
    with served(tiny.llama, "--mmproj", tiny.encoder, "-np", 2, "-c", 1024, flags=flags) as client:
        answers = at_once(look(client, [0]), look(client, [1, 2]), look(client, [3, 4, 5], "who"))
    rows = sorted(accounts(), key=lambda row: row["cached_tokens"] + row["prompt_tokens"])
    assert list(map(counts_of, rows)) == list(map(counts_told, answers))
    assert {row["ending"] for row in rows} == {"limit"}
    for images, (row, answer) in enumerate(zip(rows, answers, strict=True), 1):
        assert 0 < row["queue_ns"] < row["total_ns"] <= answer.done - answer.sent + 20_000_000
        passes = report("summary", "--request", row["request"], "--model", "encoder").counts()
        assert passes["prefill"] == (images, 0)


@pytest.mark.heavy
@pytest.mark.parametrize("flags", [[], ["--no-text"]])
def test_another_image_is_no_miss_of_the_cache_unless_much_follows_it(tiny, flags):
    """Each image has 64 tokens."""
    arguments = ["--mmproj", tiny.qwen_encoder, "-c", 1024]
    with served(tiny.qwen, *arguments, flags=flags) as client:
        for seed in range(4):
            look(client, [seed], side=64)()
    assert report().findings == {}

    with served(tiny.qwen, *arguments, flags=flags) as client:
        for seed in range(4):
            look(client, [seed], f"{PROMPT} " * 30, side=64)()
    assert report().findings["cache-miss"]["cause"] == "changed prefix"


def test_each_input_of_llama_embedding_is_a_request(tiny):
    texts = [PROMPT, "hello world", "the cat ran home"]
    command = [program("llama-embedding"), "-m", tiny.bert, "-p", "\n".join(texts), "-t", 1]
    done = record(*command, "--verbose-prompt")
    lengths = list(map(int, re.findall(r"number of tokens in prompt = (\d+)", done.stderr)))
    rows = sorted(accounts(), key=lambda row: row["request"])
    assert [(*counts_of(row), row["ending"]) for row in rows] == [
        (0, length, 0, "stop") for length in lengths
    ]
    assert "each (median of 3 inputs)" in done.stderr
    assert report().findings == {}


def test_a_server_embeds_each_input_as_a_request(tiny):
    inputs = [[PROMPT, "hello world", "the cat ran home"], ["good night"], ["a key", "a key"]]
    with served(tiny.bert, "--embeddings", "-np", 2) as client:
        answers = at_once(
            *(functools.partial(client.post, "/v1/embeddings", {"input": own}) for own in inputs)
        )
    assert_accounts_by_client(answers, inputs)


@pytest.mark.parametrize("flags", [[], pytest.param(["--no-text"], marks=pytest.mark.heavy)])
def test_each_document_that_is_reranked_is_tied_to_its_client(tiny, flags):
    documents = [[PROMPT, f"{PROMPT} and a cat", PROMPT], [f"{PROMPT} " * 4, f"{PROMPT} " * 5]]
    with served(tiny.bert, "--reranking", "-np", 2, flags=flags) as client:
        bodies = [{"query": "a dog", "documents": own} for own in documents]
        answers = at_once(*(functools.partial(client.post, "/rerank", body) for body in bodies))
    assert_accounts_by_client(answers, documents)


def assert_accounts_by_client(answers, inputs):
    """A client's requests all have its time of arrival."""
    by_arrival = collections.defaultdict(list)
    for row in accounts():
        assert (row["ending"], row["generated_tokens"]) == ("stop", 0)
        assert row["queue_ns"] > 0
        by_arrival[row["start_ns"]].append(row["prompt_tokens"])
    told = [
        (len(own), answer.last["usage"]["prompt_tokens"])
        for own, answer in zip(inputs, answers, strict=True)
    ]
    assert sorted((len(own), sum(own)) for own in by_arrival.values()) == sorted(told)
    assert report().findings == {}


def test_t5_has_one_request_and_its_encoders_layers_apart(tiny):
    command = completion(tiny.t5, 5, threads=1, build=9222)
    done = record(*command)
    timings, result = Timings.in_log(done.stderr), report()
    [request] = accounts()
    # llama.cpp counts the decoder's start token as a run.
    assert (
        counts_of(request)
        == (0, timings.prompt_tokens, timings.runs)
        == (0, result.facts["prompt_tokens"], 5)
    )
    assert request["encoder_ns"] == by_role(result)["encoder"]["prefill_ns"]
    assert layers_of("t5 text", "prefill") == [*range(LAYERS), None]
    assert layers_of("t5", "decode") == [*range(DECODER_LAYERS), None]
    assert result.findings == {}


def runs_in(log):
    return {name: int(runs) for name, runs in re.findall(r"(\w+) time = .*/ +(\d+) runs", log)}


@pytest.mark.heavy
def test_whisper_cpp_has_requests_tokens_and_layers(whisper):
    done = record(*whisper, "-bs", 1)
    assert done.stdout == run(*whisper, "-bs", 1).stdout
    runs, result = runs_in(done.stderr), report()
    [request] = accounts()
    assert counts_of(request) == (0, runs["batchd"], runs["decode"] + 1)
    assert (request["ending"], result.facts["runtime"]) == ("stop", "whisper.cpp")
    assert request["encoder_ns"] == by_role(result)["encoder"]["prefill_ns"]
    assert "".join(token["text"] for token in events("decoded")).strip() == done.stdout.strip()
    assert result.findings == {}

    # Four square matrices for each attention, and two of four times that size.
    layers = {
        (row["model"], row["phase"], row["layer"]): row for row in report("layers").tables["layers"]
    }
    for model, phase, matrices in (("model audio", "prefill", 12), ("model", "decode", 14)):
        assert layers_of(model, phase) == [0, 1, None]
        assert [layers[model, phase, layer]["parameters"] // 64**2 for layer in (0, 1)] == [
            matrices
        ] * 2


@pytest.mark.heavy
def test_whisper_cpps_beams_take_one_step_together(whisper):
    runs = runs_in(record(*whisper, "-bs", 2, flags=["--ops", "off"]).stderr)
    [request] = accounts()
    steps = (runs["batchd"] - request["prompt_tokens"]) // 2
    assert (request["generated_tokens"], request["drafted_tokens"]) == (steps + 1, 0)


@pytest.fixture(scope="module")
def mixture(generate):
    return generate("--experts", 16, "--layers", 2, "--ffn", 32)


@pytest.mark.parametrize("flags", [[], ["--ops", "callback"]])
def test_the_load_of_experts_is_what_the_routers_chose(mixture, flags):
    command = completion(mixture, 4, "hello world hello", threads=1)
    record(*command, flags=["--tensors", "-o", "ranks"])
    chosen = collections.Counter()
    in_prompt = collections.defaultdict(set)
    length = report(trace="ranks").facts["prompt_tokens"]
    for ranking in events("experts", trace="ranks"):
        layer = int(ranking["name"].rpartition("-")[2])
        chosen.update((layer, expert) for expert in ranking["experts"][:2])
        in_prompt[layer].update(ranking["experts"][:2] if ranking["position"] < length else [])

    record(*command, flags=flags)
    tables = report("layers").tables
    assert len(tables["experts"]) == 2 * 16
    assert {
        (row["layer"], row["expert"]): row["tokens"] for row in tables["experts"] if row["tokens"]
    } == chosen
    assert tables["routers"][0]["choices"] == 2 * (length + 3)

    up = report("ops", "--phase", "prefill").by("nodes", "weight")["blk.0.ffn_up_exps.weight"]
    assert len(in_prompt[0]) < 2 * length
    assert up["flops"] == 2 * 128 * 32 * 2 * length
    assert up["bytes"] == 4 * (len(in_prompt[0]) * 128 * 32 + length * (128 + 2 + 2 * 32))


def test_a_recurrence_has_flops(tiny):
    record(*completion(tiny.mamba, 2, threads=1))
    flops = {row["op"]: row["flops"] for row in report("ops", "--phase", "decode").tables["ops"]}
    assert flops["SSM_SCAN"] == math.prod([5, LAYERS, 2 * WIDTH, 16])
    assert flops["SSM_CONV"] == math.prod([2, LAYERS, 2 * WIDTH, 4])
