"""llama.cpp with ggml's real CUDA backend, on a stand-in for CUDA's runtime. The stand-in's log has
each kernel that ran and the weight that it was given, which is the truth here."""

import os
import signal
from collections import Counter
from pathlib import Path

import gguf
import pytest

from gpu import counted_by_cupti, kernels_in_order, misfits, record_gpu
from harness import events, record, report, run, sonde
from llama import completion, cuda_stand_in, program
from servers import llama_server, stop

pytestmark = pytest.mark.heavy

SIZES = ["--hidden", 256, "--ffn", 512, "--type", "q8_0"]
# Enough for the KV cache to grow past 256 tokens, so that the graph is captured again.
LONG_PROMPT = "the dog " * 120


@pytest.fixture(scope="module")
def llama(generate):
    return generate(*SIZES)


def command(model, *more, tokens=8, prompt="Once upon a time there was a little dog"):
    """No logits are computed, so a bias chooses a token that can be printed."""
    return [*completion(model, tokens, prompt, threads=1, build=7880), "-l", "300+1e9", *more]


def on_cuda(*words, flags=(), env=None, status=0, **settings):
    variables = cuda_stand_in(log="cuda.log", **settings) | (env or {})
    return record_gpu(*words, flags=flags, env=variables, status=status)


def logged(kind=None):
    lines = [line.split() for line in Path("cuda.log").read_text().splitlines()]
    return [line[1:] for line in lines if line[0] == kind] if kind else lines


def assert_each_kernel_has_its_node(model):
    """Returns how many of them were seen to multiply by a weight of the model's."""
    names = {
        own.data.tobytes()[:8].hex(): own.name
        for own in gguf.GGUFReader(model).tensors
        if own.data.tobytes()[:8] != bytes(8)
    }
    kernels = kernels_in_order()
    assert not misfits(kernels)
    products = 0
    for kernel, (_, ns, weight) in zip(kernels, logged("kernel"), strict=True):
        assert kernel["duration_ns"] == int(ns)
        if weight in names:
            assert names[weight] in kernel["weight"].split("+"), kernel
            layers = [int(part) for part in names[weight].split(".") if part.isdigit()]
            assert [kernel["layer"]] == (layers or [None]), kernel
            products += 1
    result = report("kernels")
    assert result.facts["tied_share"] == 1
    assert "untied-kernels" not in result.all_findings
    return products


def test_every_launch_has_its_node_through_capture_update_and_replay(llama):
    words = command(llama, tokens=30, prompt=LONG_PROMPT)
    done = on_cuda(*words)
    calls = Counter(line[0] for line in logged())
    assert calls["launch"] >= 25
    assert calls["launch"] > 5 * calls["capture"] >= 5 * 2
    assert calls["update"] > calls["instantiate"] > 0
    assert assert_each_kernel_has_its_node(llama) >= 29 * 4 * 6

    # Sonde changes nothing in what the backend asks of CUDA.
    with_sonde = logged()
    assert run(*words, env=cuda_stand_in(log="cuda.log")).stdout == done.stdout
    assert logged() == with_sonde

    assert report().facts["kernels"] == counted_by_cupti(words, cuda_stand_in())

    decode = report("ops", "--phase", "decode")
    on_device = [row for row in decode.tables["ops"] if row["backend"] == "CUDA0"]
    assert sum(row["gpu_ns"] for row in on_device) == decode.facts["kernel_ns"]
    fused = decode.by("ops", "weight")["ffn_gate+ffn_up"]
    assert (fused["op"], fused["count"]) == ("MUL_MAT+MUL_MAT+SWIGLU", 29 * 4)
    # Two matrices of Q8_0, the input for each, and one output.
    assert fused["bytes"] == fused["count"] * (2 * 256 * 512 * 34 // 32 + 4 * (2 * 256 + 512))
    assert fused["flops"] == fused["count"] * (2 * 2 * 256 * 512 + 4 * 512)
    layers = report("layers").tables["layers"]
    in_file = sum(own.n_elements for own in gguf.GGUFReader(llama).tensors if "blk.1." in own.name)
    assert {row["parameters"] for row in layers if row["layer"] == 1} == {in_file}
    assert not report().all_findings.keys() & {"graph-recaptured", "kernels-missing"}
    assert not report().all_findings.keys() & {"never-completed", "untimed-backend"}


@pytest.mark.parametrize(
    ("kind", "more", "env"),
    [
        ([], ["-fa", "off"], {}),
        ([], ["-ngl", 2], {}),
        ([], ["-ot", "ffn_up=CPU"], {}),
        ([], ["-ctk", "q8_0", "-ctv", "q8_0"], {}),
        ([], [], {"GGML_CUDA_DISABLE_GRAPHS": "1"}),
        ([], [], {"GGML_CUDA_DISABLE_FUSION": "1"}),
        (["--family", "qwen3"], [], {"GGML_CUDA_GRAPH_OPT": "1"}),
        (["--family", "qwen2"], [], {}),
        (["--experts", 8], [], {}),
    ],
    ids=lambda value: " ".join(map(str, value)),
)
def test_every_launch_has_its_node_in_other_settings(generate, llama, kind, more, env):
    model = generate(*SIZES, *kind) if kind else llama
    on_cuda(*command(model, *more), env=env)
    assert assert_each_kernel_has_its_node(model) >= 7 * 6


def test_two_cards_have_their_own_layers(llama):
    on_cuda(*command(llama), devices=2)
    assert report().facts["tied_share"] == 1
    assert not misfits(kernels_in_order())
    nodes = report("ops", "--phase", "decode").tables["nodes"]
    places = {row["layer"]: row["backend"] for row in nodes if "attn_q" in (row["weight"] or "")}
    assert (places[0], places[3]) == ("CUDA0", "CUDA1")


def test_a_layer_is_held_against_the_balance_of_what_computed_it(llama):
    """Not layer 1, where the GPU takes over: a pause during its copy makes it bound by copying."""
    on_cuda(*command(llama, "-ngl", 3, tokens=3))
    decode = ["report", "--view", "layers", "--phase", "decode", "--layer"]
    on_cpu, on_gpu = sonde(*decode, 0).stdout, sonde(*decode, 3).stdout
    assert "assuming 10 FLOPs a byte for this CPU" in on_cpu
    assert "for the GPU" not in on_cpu
    assert "assuming 100 FLOPs a byte for the GPU" in on_gpu
    assert "this CPU" not in on_gpu


def test_kernels_that_overlap_count_once(llama):
    on_cuda(*command(llama), kernel=100_000, overlap=40_000)
    decode = report("ops", "--phase", "decode")
    covered = reached = 0
    for kernel in kernels_in_order():
        end = kernel["start_ns"] + kernel["duration_ns"]
        if kernel["phase"] == "decode":
            covered += end - max(kernel["start_ns"], reached)
        reached = end
    assert sum(row["gpu_ns"] or 0 for row in decode.tables["ops"]) == covered
    assert covered < 0.9 * decode.facts["kernel_ns"]


def test_a_kernel_whose_name_does_not_fit_its_node_gets_none_and_is_a_warning(llama):
    on_cuda(*command(llama), shift=1)
    result = report("kernels")
    assert result.facts["tied_share"] < 0.7
    finding = result.all_findings["untied-kernels"]
    assert finding["severity"] == "warning"
    assert "wrong op" in finding["message"]
    untied = [row for row in result.tables["kernel_ops"] if row["op"] is None]
    assert sum(row["count"] for row in untied) == finding["count"]
    tied = [kernel for kernel in kernels_in_order() if kernel["op"]]
    assert all("RMS_NORM" in kernel["op"] for kernel in tied if "rms_norm" in kernel["name"])


def test_a_server_whose_batches_keep_changing_has_its_graph_captured_again_and_again(llama):
    """Each request for two tokens is a prompt, and then a pass of another shape."""
    env = os.environ | cuda_stand_in(log="cuda.log", capture=20_000_000)
    with llama_server(llama, ["--gpu"], build=7880, env=env) as (process, complete):
        for i in range(12):
            complete(f"{i} was a little dog", 2, logit_bias=[[300, 1e9]], cache_prompt=False)
        stop(process)
    assert assert_each_kernel_has_its_node(llama) > 0
    finding = report().all_findings["graph-recaptured"]
    assert finding["count"] == finding["passes"] == 12
    assert finding["time_ns"] >= 12 * 20_000_000


def test_a_graph_that_was_captured_while_no_nodes_were_recorded_has_its_nodes_later(llama):
    """--keep records the nodes of only some passes."""
    on_cuda(*command(llama, tokens=600), flags=["--keep", "64M", "-o", "kept.sonde"])
    result = report("ops", "--phase", "decode", trace="kept.sonde")
    assert result.facts["tied_share"] == 1
    assert 0 < result.by("ops", "weight")["attn_q"]["count"] < 4 * 300


def bench(model, *more):
    return [program("llama-bench", 7880), "-m", model, "-t", 1, "-r", 2, "-o", "json", *more]


@pytest.mark.alone
def test_a_request_without_tokens_lasts_until_the_device_is_done(llama):
    on_cuda(*bench(llama, "-p", 32, "-n", 0), kernel=500_000)
    on_device = report("kernels", "--phase", "prefill").facts["kernel_ns"]
    requests = report("requests").tables["requests"]
    assert len(requests) == 2
    assert sum(row["prefill_ns"] for row in requests) > 0.7 * on_device


def test_a_sweep_over_ngl_is_not_taken_for_one_placement(llama):
    on_cuda(*bench(llama, "-p", 0, "-n", 4, "-ngl", 3))
    assert "layers 0-1" in report().all_findings["partly-on-cpu"]["message"]
    on_cuda(*bench(llama, "-p", 0, "-n", 4, "-ngl", "99,3"))
    assert "partly-on-cpu" not in report().all_findings


def test_tokens_whose_kernels_died_with_the_program_are_named_and_are_not_idle(llama):
    on_cuda(*command(llama, tokens=20), status=128 + signal.SIGKILL, killed=12)
    result = report("kernels")
    tokens = result.tables["tokens"]
    assert all(row["kernels"] > 0 for row in tokens)
    assert f"from token {len(tokens)} on" in result.all_findings["kernels-missing"]["message"]


def test_the_devices_tokens_are_told_once_for_a_model_with_a_draft(generate, llama):
    words = [program("llama-speculative-simple", 7880), "-m", llama, "-md", generate(*SIZES)]
    on_cuda(*words, "-p", "the dog", "-n", 8, "-t", 1, "-l", "300+1e9", "-ngld", 99, "--temp", 0)
    assert assert_each_kernel_has_its_node(llama) > 0
    numbers = [row["token"] for row in report("kernels").tables["tokens"]]
    assert sorted(set(numbers)) == numbers != []


def test_without_gpu_the_note_names_the_flag(llama):
    record(*command(llama), env=cuda_stand_in())
    assert report().all_findings["untimed-backend"]["hint"].startswith("`sonde record --gpu` times")


def test_under_the_eval_callback_each_kernel_lies_in_its_node(llama):
    on_cuda(*command(llama), flags=["--ops", "callback"])
    assert not misfits(kernel for kernel in kernels_in_order() if kernel["phase"] == "decode")
    assert not events("node_queued")


def test_verify_reads_a_cards_tensors_and_finds_that_nothing_was_computed(llama):
    on_cuda(*command(llama, tokens=2), flags=["--verify"])
    result = report()
    assert result.facts["verified"] == "wrong"
    assert "CUDA0" in result.all_findings["wrong-op"]["message"]
