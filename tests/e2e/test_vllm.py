"""A real vLLM, on the CPU, against its own metrics. `make test-vllm` runs these."""

import contextlib
import http.client
import json
import re
import signal
import string
import subprocess
from pathlib import Path

import pytest

from checking import assert_evidence
from harness import (
    CACHE,
    ROOT,
    TIMEOUT,
    TRACE,
    Result,
    need,
    record,
    recording,
    report,
    run,
    sonde,
    wait_until,
)
from servers import fetch, free_port

pytestmark = [pytest.mark.vllm, pytest.mark.heavy]

FIXTURES = ROOT / "tests/fixtures"
ENDINGS = {"stop": "stop", "length": "limit"}
IN_ONE_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}


@pytest.fixture(scope="module")
def tiny_llama(tmp_path_factory):
    """Each letter is a token. vLLM makes the weights up."""
    folder = tmp_path_factory.mktemp("vllm") / "tiny-llama"
    folder.mkdir()
    pieces = [*string.ascii_letters, "Ġ"]
    end = {"id": len(pieces), "content": "<end>", "special": True}
    end |= dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    files = {
        "config": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "num_hidden_layers": 2,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_attention_heads": 2,
            "vocab_size": len(pieces) + 1,
            "eos_token_id": end["id"],
            "dtype": "bfloat16",
        },
        "tokenizer": {
            "added_tokens": [end],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {
                "type": "BPE",
                "vocab": {piece: id_ for id_, piece in enumerate(pieces)},
                "merges": [],
            },
        },
        "tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<end>"},
    }
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))
    return folder


@pytest.fixture(autouse=True)
def _on_this_cpu_alone(tiny_llama, monkeypatch):
    """vLLM must send no statistics, and must not ask the network for its own address."""
    plugin = tiny_llama.parent / "plugin/kernels-0.dist-info"
    plugin.mkdir(parents=True, exist_ok=True)
    (plugin / "METADATA").write_text("Name: kernels\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text("[vllm.general_plugins]\nk = vllm_kernels:register\n")
    for name, value in {
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_CACHE_ROOT": str(CACHE / "vllm/cache"),
        "VLLM_TARGET_DEVICE": "cpu",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
        "TRITON_INTERPRET": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONPATH": f"{plugin.parent}:{FIXTURES}",
    }.items():
        monkeypatch.setenv(name, value)


def offline(model, file, *more):
    return need(CACHE / "vllm/bin/python"), FIXTURES / "vllm_offline.py", model, file, *more


def total(rows, *keys):
    return sum(row[key] for row in rows for key in keys)


def assert_totals(rows, metrics):
    assert total(rows, "cached_tokens", "prompt_tokens") == metrics["vllm:prompt_tokens"]
    assert total(rows, "cached_tokens") == metrics["vllm:prompt_tokens_cached"] > 0
    assert total(rows, "generated_tokens") == metrics["vllm:generation_tokens"]
    assert total(rows, "preemptions") == metrics["vllm:num_preemptions"]


def assert_as_vllm_says(file, overlaps):
    said = json.loads(Path(file).read_text())
    assert said["overlaps"] == overlaps
    result = report("requests")
    rows = result.tables["requests"]
    assert_totals(rows, said["metrics"])
    for row, theirs in zip(rows, said["requests"], strict=True):
        assert_evidence(
            row,
            model="tiny-llama",
            cached_tokens=theirs["cached"],
            prompt_tokens=theirs["prompt"] - theirs["cached"],
            generated_tokens=len(theirs["tokens"]),
            ending=ENDINGS[theirs["reason"]],
            preemptions=theirs["preemptions"],
            drafted_tokens=0,
            cache_miss=None,
        )
        # vLLM's queue begins later than Sonde's, and its first token comes later.
        assert theirs["queue"] - 0.001 <= row["queue_ns"] / 1e9 < theirs["first_token"]
        assert (row["recomputed_tokens"] > 0) == (theirs["preemptions"] > 0)
    assert [row["ending"] for row in rows].count("stop") == 2
    assert result.facts["peak_cache_fill"] == 1
    assert "queued" not in result.findings
    assert "--kv-cache-memory-bytes" in result.findings["preempted"]["hint"]
    assert "--max-model-len to more than 256," in result.findings["prompt-truncated"]["hint"]
    assert not {"unwatched-runtime", "no-runtime"} & {*report().all_findings}
    assert report().facts["generated_tokens"] == said["metrics"]["vllm:generation_tokens"]
    return said["requests"]


def test_a_script_has_the_counts_that_vllm_gives_it(tiny_llama):
    record(*offline(tiny_llama, "said.json", "plain"))
    assert_as_vllm_says("said.json", overlaps=False)


def test_steps_may_overlap_and_the_answers_are_those_without_sonde(tiny_llama):
    run(*offline(tiny_llama, "plain.json", "overlapping"), env=IN_ONE_PROCESS)
    record(*offline(tiny_llama, "said.json", "overlapping"), env=IN_ONE_PROCESS)
    plain = json.loads(Path("plain.json").read_text())["requests"]
    recorded = assert_as_vllm_says("said.json", overlaps=True)
    assert [one["text"] for one in recorded] == [one["text"] for one in plain]


def test_drafts_are_counted_as_vllm_counts_them(tiny_llama):
    record(*offline(tiny_llama, "said.json", "drafting"), env=IN_ONE_PROCESS)
    metrics = json.loads(Path("said.json").read_text())["metrics"]
    rows = report("requests").tables["requests"]
    assert total(rows, "generated_tokens") == metrics["vllm:generation_tokens"]
    assert total(rows, "drafted_tokens") == metrics["vllm:spec_decode_num_draft_tokens"]
    assert total(rows, "accepted_tokens") == metrics["vllm:spec_decode_num_accepted_tokens"] > 0


def test_a_small_cache_evicts_a_conversation_and_keeps_a_request_waiting(tiny_llama):
    record(*offline(tiny_llama, "said.json", "crowding"), env=IN_ONE_PROCESS)
    result = report("requests")
    misses = [row["cache_miss"] for row in result.tables["requests"]]
    assert misses == [None, None, None, "evicted", None, None]
    assert_evidence(result.findings["queued"], cause="full cache", request=5)
    assert "computed 192 tokens of request 0's" in result.findings["cache-miss"]["message"]
    assert "--kv-cache-memory-bytes" in result.findings["cache-miss"]["hint"]


def test_a_step_that_raises_ends_its_requests_with_an_error(tiny_llama):
    record(*offline(tiny_llama, "said.json", "failing"), env=IN_ONE_PROCESS, status=1)
    result = report("requests")
    assert [row["ending"] for row in result.tables["requests"]] == ["error"]
    assert "TypeError" in result.findings["execution-failed"]["message"]


@contextlib.contextmanager
def streaming(port, **body):
    """The client leaves at the end of the block."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    body |= {"stream": True, "ignore_eos": True}
    connection.request(
        "POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"}
    )
    with contextlib.closing(connection), connection.getresponse() as answer:
        yield answer


def top():
    return Result(sonde("top", TRACE, "--format", "json").stdout)


def in_flight_once(*states):
    def shown():
        rows = top().tables["in_flight"]
        return tuple(row["state"] for row in rows) == states and [rows]

    return wait_until(shown)[0]


def test_a_server_shows_its_queue_and_its_clients_that_left(tiny_llama):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [need(CACHE / "vllm/bin/vllm"), "serve", tiny_llama, "--host", "127.0.0.1"]
    command += ["--port", port, "--load-format", "dummy", "--enforce-eager", "--max-num-seqs", 1]
    command += ["--compilation-config", '{"custom_ops": ["none"]}', "--block-size", 32]
    command += ["--kv-cache-memory-bytes", 1 << 24, "--max-model-len", 2048]
    prompt = string.ascii_letters * 2

    def complete(**body):
        body |= {"prompt": prompt, "max_tokens": 8, "seed": 1, "ignore_eos": True}
        return json.loads(fetch(f"{url}/v1/completions", body))["choices"]

    with (
        Path("log").open("w") as log,
        recording(*command, stdout=log, stderr=subprocess.STDOUT) as server,
    ):
        wait_until(lambda: server.poll() is not None or fetch(f"{url}/health") is not None)
        assert server.poll() is None, Path("log").read_text()
        (first,) = complete()
        assert complete(stop=first["text"][2:5])[0]["finish_reason"] == "stop"
        complete(n=2)
        lines = re.findall(
            r"(?m)^(vllm:\w+?)(?:_total)?\{.*\} (\S+)", fetch(f"{url}/metrics").decode()
        )
        metrics = {name: float(value) for name, value in lines}

        with streaming(port, prompt="Once", max_tokens=2000) as stream:
            stream.readline()
            with streaming(port, prompt="Twice", max_tokens=5):
                in_flight_once("decoding", "queued")
                wait_until(lambda: top().tables["in_flight"][1]["queue_ns"] > 1.5e9)
                assert top().tables["in_flight"][0]["text"]
            in_flight_once("decoding")
        in_flight_once()
        server.send_signal(signal.SIGTERM)
        server.wait(TIMEOUT)

    result = report("requests")
    *answered, cut, unserved = result.tables["requests"]
    assert_totals(answered, metrics)
    assert [row["ending"] for row in answered] == ["limit", "stop", "limit", "limit"]
    assert_evidence(cut, ending="cancelled", prompt_tokens=4)
    assert_evidence(unserved, ending="cancelled", prompt_tokens=0, ttft_ns=None)
    assert_evidence(result.findings["queued"], cause="no free slot")
    assert "--max-num-seqs 2" in result.findings["queued"]["hint"]
