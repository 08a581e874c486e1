"""A stock llama.cpp, on generated models."""

import json
import re
import socket
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import machine
from harness import (
    CACHE,
    FIXTURES,
    ROOT,
    SONDE,
    TRACE,
    events,
    in_terminal,
    need,
    record,
    report,
    run,
    sonde,
    wait_until,
)
from llama import GREEDY, PROMPT, Timings, completion, program, slow_worker

LAYERS, HIDDEN, FFN = 4, 128, 256


@pytest.mark.parametrize("ops", ["auto", "callback", "off"])
@pytest.mark.alone
def test_output_and_token_counts_are_llama_cpps_own(model, ops):
    done = record(*completion(model), flags=["--ops", ops])
    assert done.stdout == run(*completion(model)).stdout
    timings, result = Timings.in_log(done.stderr), report("tokens")
    assert result.facts["prompt_tokens"] == timings.prompt_tokens
    assert result.facts["generated_tokens"] == timings.runs + 1 == 16
    text = "".join(token["text"] for token in result.tables["tokens"])
    assert done.stdout.strip() == PROMPT + text
    assert (result.facts["op_coverage"] is None) == (ops == "off")
    assert list(result.findings) == ["eval-callback"] * (ops == "callback")


def test_a_node_has_its_layer_weight_shapes_and_cost(model):
    record(*completion(model))
    nodes = report("ops", "--phase", "decode").by("nodes", "weight")
    node = nodes["blk.2.ffn_up.weight"]
    expected = {
        "name": "ffn_up-2",
        "op": "MUL_MAT",
        "layer": 2,
        "backend": "CPU",
        "weight_type": "f32",
        "count": 15,
        "inputs": f"f32[{HIDDEN},{FFN}] f32[{HIDDEN}]",
        "output": f"f32[{FFN}]",
        "flops": 15 * 2 * HIDDEN * FFN,
        "bytes": 15 * 4 * (HIDDEN * FFN + HIDDEN + FFN),
    }
    assert {key: node[key] for key in expected} == expected
    assert nodes["output.weight"]["layer"] is None
    layers = report("layers", "--phase", "decode").tables["layers"]
    assert [row["layer"] for row in layers] == [*range(LAYERS), None]


def test_the_nodes_are_those_that_llama_cpps_own_callback_prints(model):
    done = record(program("llama-eval-callback"), "-m", model, "-p", PROMPT)
    nodes = re.findall(r"cb_eval: +(.+?) = \(\w+\) +([A-Z_]+)\(", done.stdout)
    theirs = [n for n in nodes if n[1] not in {"VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"}]
    defined = {event["node"]: (event["name"], event["op"]) for event in events("node")}
    ours = [defined[event["node"]] for event in events("node_begin", "node_next")]
    assert ours == theirs
    assert Counter(op for _, op in ours)["MUL_MAT"] == 7 * LAYERS + 1


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.alone
def test_each_workers_work_and_wait_fill_the_nodes(model, threads):
    record(*completion(model, threads=threads))
    ops = report("ops", "--phase", "decode").tables["ops"]
    workers = report("threads", "--phase", "decode").tables["workers"]
    assert [row["worker"] for row in workers] == list(range(threads))
    assert {row["nodes"] for row in workers} == {sum(row["count"] for row in ops)}
    assert all((row["wait_ns"] > 0) == (threads > 1) for row in workers)
    leader = workers[0]["work_ns"] + workers[0]["wait_ns"]
    assert leader == pytest.approx(sum(row["total_ns"] for row in ops), rel=0.01)
    assert all(row["work_ns"] > 0 for row in workers)


@pytest.mark.alone
def test_waits_are_timed_in_a_sample_of_a_long_run_and_nodes_in_all(generate):
    model = generate("--layers", 1)
    record(*completion(model, 200), flags=["--ops", "waits"])
    counts = {(row["op"], row["weight"]): row["count"] for row in decode_ops()}
    rows = report("threads", "--phase", "decode").tables["workers"]
    assert [(row["nodes"], row["timed_share"]) for row in rows] == [(sum(counts.values()), 1)] * 2
    assert "sample" not in sonde("report", TRACE, "--view", "threads").stdout

    record(*completion(model, 200))
    assert {(row["op"], row["weight"]): row["count"] for row in decode_ops()} == counts
    rows = {(row["phase"], row["worker"]): row for row in report("threads").tables["workers"]}
    assert rows["prefill", 1]["timed_share"] == 1
    share = rows["decode", 1]["timed_share"]
    assert 16 / 199 < share < 0.25
    assert rows["decode", 1]["nodes"] == round(share * sum(counts.values()))
    assert "in a sample of" in sonde("report", TRACE, "--view", "threads").stdout
    assert "--ops waits" in report("threads", "--tokens", "20").findings["no-data"]["hint"]


@pytest.mark.parametrize("flags", [["--ops", "nodes"], ["--watch"]])
def test_a_recording_without_waits_claims_no_sample_of_them(model, flags):
    record(*completion(model, 4), flags=flags)
    assert report("threads").tables["workers"] == []
    assert "a sample of" not in sonde("report", TRACE, "--view", "threads").stdout


def decode_ops():
    return report("ops", "--phase", "decode").tables["ops"]


@pytest.mark.alone
def test_a_token_that_another_worker_holds_up_is_no_ops_fault_outside_the_sample(generate):
    model = generate("--layers", 1)
    record(*completion(model, 40))
    unfused = [row for row in report("ops").tables["ops"] if "+" not in row["op"]]
    each = sum(row["count"] for row in unfused) // 40
    record(*completion(model, 40), env=slow_worker(2 * 10**9, at=25 * each))
    spike = report().all_findings["latency-spike"]
    assert report("threads", "--tokens", spike["token"]).tables["workers"] == []
    # On a busy machine either of the two may have no CPU meanwhile, which is another kind of wait.
    assert spike["cause"].startswith(machine.WAITS)


def test_a_model_that_does_not_load_is_reported():
    record(*completion("missing.gguf"), status=1)
    assert report().findings["load-failed"]["severity"] == "warning"


def read_logits(model, case):
    python = need(CACHE / "llama-native/bin/python")
    return record(python, ROOT / "tests/fixtures/logit_reads.py", model, case).stdout


@pytest.mark.heavy
def test_logits_are_those_of_their_position_where_embeddings_make_all_tokens_outputs(model):
    largest = float(read_logits(model, "embeddings"))
    [row] = events("logits")
    assert (row["position"], row["logits"][0]) == (2, pytest.approx(largest))


@pytest.mark.heavy
def test_the_logits_of_a_batch_that_was_refused_are_not_read(model):
    assert read_logits(model, "refused").startswith("0 1\n")
    assert [event["status"] for event in events("batch_end")] == [0, 1]
    assert events("logits") == []


def test_the_stages_around_the_graph_are_labelled(model):
    record(program("llama-completion"), "-m", model, "-p", PROMPT, "-n", 8, "-no-cnv")
    result = report()
    counts = {name: count for name, (count, _) in result.counts().items()}
    assert {"load model", "create context", "TOKENIZE", "build graph", "warm-up"} <= counts.keys()
    assert [counts[name] for name in ("prefill", "decode", "top-k", "dist")] == [1, 7, 8, 8]
    assert result.facts["warmup_ns"] > 0 < result.facts["dry_run_ns"]
    assert (result.facts["model"], result.facts["quantization"]) == ("generated-llama", "F32")
    assert PROMPT in [event["text"] for event in events("tokenized")]


def test_a_prompt_in_several_batches_is_one_request(model):
    request = ["-m", model, "-p", PROMPT, "-n", 3, "-b", 3, "-no-cnv", *GREEDY]
    record(program("llama-completion"), *request)
    (only,) = report("tokens").tables["requests"]
    # With BOS, each word is a token.
    assert (only["prompt_tokens"], only["generated_tokens"]) == (len(PROMPT.split()) + 1, 3)


def test_no_text_keeps_the_prompt_and_the_tokens_out(model):
    record(*completion(model), flags=["--no-text"])
    assert "little" not in sonde("export").stdout
    assert not any(event["tokens"] for event in events("sequence"))
    tokens = report("tokens").tables["tokens"]
    assert [(token["id"], token["text"]) for token in tokens] == [(None, None)] * 16


def test_nodes_that_bypass_the_hooks_bring_in_the_eval_callback(model):
    command = [program("llama-completion"), *completion(model)[1:]]
    done = record(*command, env={"LD_PRELOAD": str(FIXTURES / "libbypass.so")})
    assert done.stdout == run(*command).stdout
    result = report("ops", "--phase", "decode")
    assert result.findings["eval-callback"]["severity"] == "warning"
    norms = sum(row["count"] for row in result.tables["ops"] if row["op"] == "RMS_NORM")
    assert norms == 15 * (2 * LAYERS + 1)


def test_llama_bench_is_counted_without_its_warm_up(model):
    record(program("llama-bench"), "-m", model, "-p", 24, "-n", 5, "-r", 2, "-t", 2)
    facts = report().facts
    assert (facts["prompt_tokens"], facts["decoded_tokens"]) == (48, 10)
    assert (facts["generated_tokens"], facts["ttft_ns"]) == (None, None)


@pytest.mark.parametrize(
    ("sizes", "prompts"),
    [(["-p", 8], [8, 8, 8, None, None, None]), (["-p", 0, "-d", 8], [8, None, None])],
)
def test_each_repetition_of_llama_bench_is_a_request(model, sizes, prompts):
    record(program("llama-bench"), "-m", model, *sizes, "-n", 4, "-r", 3, "-t", 1)
    assert [row["prompt_tokens"] for row in report("requests").tables["requests"]] == prompts


@pytest.mark.alone
def test_an_interactive_llama_cli_works_in_a_terminal(model):
    command = [program("llama-cli"), "-m", model, "-n", 6, "-t", 2, *GREEDY]
    with in_terminal(SONDE, "record", "--", *command) as terminal:
        for line in ("hello world\n", "good night\n"):
            terminal.read_until("\n> ")
            terminal.type(line)
        terminal.read_until("\n> ")
        # llama-cli misses a Ctrl-C that comes between its prompt and its read.
        while terminal.is_silent_for(0.5):
            terminal.type("\x03")
        terminal.read_until("wrote trace.sonde")
        terminal.process.wait()
    result = report("tokens")
    assert [row["generated_tokens"] for row in result.tables["requests"]] == [6, 6]
    assert result.facts["complete"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def ask(port, path, body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    data = body and json.dumps(body).encode()
    try:
        with opener.open(f"http://127.0.0.1:{port}/{path}", data) as answer:
            return json.load(answer)
    except urllib.error.URLError:
        return None


@pytest.mark.alone
def test_a_server_counts_parallel_requests_by_sequence_and_stops_at_ctrl_c(model):
    port = free_port()
    server = [program("llama-server"), "-m", model, "-np", 3, "-t", 1, "--log-disable"]
    requests = [
        {"prompt": prompt, "n_predict": tokens, "temperature": 0, "cache_prompt": False}
        for prompt, tokens in [(PROMPT, 400), ("hello world", 300), ("a big red ball", 350)]
    ]
    with in_terminal(SONDE, "record", *server, "--host", "127.0.0.1", "--port", port) as terminal:
        wait_until(lambda: ask(port, "health"))
        with ThreadPoolExecutor(len(requests)) as pool:
            answers = list(pool.map(lambda request: ask(port, "completion", request), requests))
        terminal.type("\x03")
        terminal.read_until("wrote trace.sonde")
        assert terminal.process.wait() == 0

    theirs = [(a["id_slot"], a["timings"]["prompt_n"], a["tokens_predicted"]) for a in answers]
    result = report("tokens")
    rows = result.tables["requests"]
    ours = [(row["sequence"], row["prompt_tokens"], row["generated_tokens"]) for row in rows]
    assert sorted(ours) == sorted(theirs)
    for answer in answers:
        tokens = [row for row in result.tables["tokens"] if row["sequence"] == answer["id_slot"]]
        assert "".join(token["text"] for token in tokens) == answer["content"]
    assert any(event["tokens"] > 1 for event in events("batch") if event["phase"] == "decode")
    steps = report("steps", "--phase", "prefill").tables["steps"]
    assert sorted(row["request"] for row in steps if row["step"] == "TOKENIZE") == [0, 1, 2]


def counts_by_request():
    rows = report("tokens").tables["requests"]
    return sorted((row["sequence"], row["prompt_tokens"], row["generated_tokens"]) for row in rows)


@pytest.mark.parametrize("flags", [[], ["--no-text"]])
def test_sequences_that_share_a_prompt_are_a_request_each(model, flags):
    request = ["-m", model, "-p", PROMPT, "-np", 3, "-n", 30, "-t", 1, "-kvu", "--seed", 1]
    record(program("llama-batched"), *request, flags=flags)
    decoded = sum(batch["tokens"] for batch in list(events("batch"))[1:])
    facts, rows = report().facts, counts_by_request()
    assert (facts["requests"], facts["decoded_tokens"]) == (3, decoded)
    assert facts["prompt_tokens"] == next(iter(events("tokenized")))["count"]
    assert rows == [(i, facts["prompt_tokens"], decoded // 3 + 1) for i in range(3)]


@pytest.mark.alone
def test_two_answers_to_one_request_of_a_server_stay_apart(model):
    port = free_port()
    server = [program("llama-server"), "-m", model, "-np", 2, "-t", 1, "--log-disable"]
    request = {"prompt": PROMPT, "n_predict": 6, "n_cmpl": 2, "ignore_eos": True, "temperature": 0}
    with in_terminal(SONDE, "record", *server, "--host", "127.0.0.1", "--port", port) as terminal:
        wait_until(lambda: ask(port, "health"))
        for _ in range(2):
            assert len(ask(port, "completion", request | {"cache_prompt": False})) == 2
        terminal.type("\x03")
        terminal.read_until("wrote trace.sonde")
    assert [generated for _, _, generated in counts_by_request()] == [6] * 4


def test_the_batched_benchmark_has_all_its_sequences_and_no_warm_up(model):
    sizes = ["-npp", 8, "-ntg", 8, "-npl", "1,2", "-c", 256]
    record(program("llama-batched-bench"), "-m", model, "-t", 1, *sizes)
    assert report().facts["prompt_tokens"] == 24
    assert counts_by_request() == [(0, 8, None), (0, 8, None), (1, 8, None)]


def test_nodes_alone_leaves_out_the_waits_and_nothing_else(model):
    def recorded(*flags):
        record(*completion(model, 3), flags=flags)
        counts = {
            (row["op"], row["weight"], row["phase"]): row["count"]
            for row in report("ops").tables["ops"]
        }
        return counts, report().facts["threads"], report("threads").tables["waits"] != []

    counts, threads, has_waits = recorded()
    assert (threads, has_waits) == (2, True)
    assert recorded("--ops", "nodes") == (counts, 2, False)


def test_only_a_server_limits_a_context_to_what_the_model_was_trained_for(model):
    trained = ["--override-kv", "llama.context_length=int:64"]
    record(*completion(model, 1), "-c", 256, *trained)
    assert {event["slot_size"] for event in events("context")} == {256}


def test_a_backend_that_samples_cannot_follow_and_the_trace_says_so(model):
    command = [*completion(model, 8), "--temp", 9, "--seed"]
    record(*command, 1, flags=["-o", "a.sonde"])
    record(*command, 2, "-bs", flags=["--follow", "a.sonde"])
    assert "-bs" in report().findings["not-followed"]["hint"]
