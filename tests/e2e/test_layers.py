"""Layer profiles and the roofline, against counts by hand."""

import os
from pathlib import Path

import gguf
import pytest

from harness import FIXTURES, UNSANITIZED, Result, events, record, report, run, sonde
from llama import completion, lavapipe, program

LAYERS = FIXTURES / "layers"
COUNTERS = {"LD_PRELOAD": str(FIXTURES / "libcounters.so")}
HIDDEN, FFN, KV_WIDTH, WINDOW = 128, 256, 64, 256


def generate_with(model, *flags):
    request = ["-m", model, "-p", "Once", "-n", 5, "-t", 2, "--ignore-eos", "-no-cnv"]
    return [program("llama-completion"), *request, *flags]


def test_flops_and_parameters_match_a_count_by_hand(model):
    record(*generate_with(model, "-fa", "on"))
    layers = report("layers", "--phase", "decode").by("layers", "layer")
    matrices = 2 * HIDDEN * HIDDEN + 2 * HIDDEN * KV_WIDTH + 3 * HIDDEN * FFN
    attention = 2 * 2 * HIDDEN * WINDOW
    norms, rope, swiglu, residuals = 2 * 4 * HIDDEN, 3 * (HIDDEN + KV_WIDTH), 4 * FFN, 2 * HIDDEN
    for number in range(4):
        layer = layers[number]
        assert layer["parameters"] == matrices + 2 * HIDDEN
        assert layer["flops"] == 4 * (2 * matrices + attention + norms + rope + swiglu + residuals)
        assert (layer["type"], layer["input"], layer["output"]) == (
            "attention+ffn",
            "f32[128]",
            "f32[128]",
        )
        # The most beside the weights is attention's: query, output, the window and its mask.
        beside = 2 * 4 * HIDDEN + 2 * WINDOW * (2 * KV_WIDTH + 1)
        assert layer["footprint_bytes"] == 4 * layer["parameters"] + beside
        assert layer["cpu_ns"] + layer["sync_ns"] == layer["total_ns"]
        assert [layer[key] for key in ("gpu_ns", "copy_ns", "cache_hit_rate")] == [None] * 3
    in_file = sum(int(tensor.n_elements) for tensor in gguf.GGUFReader(model).tensors)
    assert sum(layer["parameters"] for layer in layers.values()) == in_file


@pytest.mark.alone
def test_decoding_is_bound_by_memory_and_a_long_prompt_by_compute(model):
    record(*completion(model, 4, "Once upon a time " * 40, threads=1))
    rows = report("layers", "--layer", "0-2").tables["layers"]
    assert {(row["phase"], row["bound"]) for row in rows} == {
        ("prefill", "compute"),
        ("decode", "memory"),
    }


def test_an_engines_layers_are_classified_alike_by_the_api_and_the_report():
    names = [None, "compute", "memory", "copying", "waiting"]
    expected = {"dense": 1, "thin": 2, "upload": 3, "fence": 4, "kernel": 2, "vague": 0}
    lines = "".join(f"{name} {bound} -1\n" for name, bound in expected.items())
    assert (
        run(LAYERS, "has_every_bound", 0).stdout
        == record(LAYERS, "has_every_bound", 0).stdout
        == lines
    )
    layers = report("layers").by("layers")
    assert {name: row["bound"] for name, row in layers.items()} == {
        name: names[bound] for name, bound in expected.items()
    }
    kernel = layers["kernel"]
    assert (kernel["layer"], kernel["type"], kernel["input"], kernel["output"]) == (
        4,
        "linear",
        "[3,64]",
        "[3,32]",
    )
    assert (kernel["parameters"], kernel["flops"], kernel["footprint_bytes"]) == (
        2048,
        50_000,
        9000,
    )
    assert (kernel["gpu_ns"], kernel["copy_ns"], kernel["sync_ns"]) == (60e9, None, None)
    assert kernel["cpu_ns"] == kernel["total_ns"] >= 1e6
    assert layers["vague"]["flops"] is None


def test_cache_hits_come_from_the_counters(model):
    assert run(LAYERS, "has_every_bound", 1, env=COUNTERS).stdout.count(" 0.75\n") == 6
    for command in (
        [LAYERS, "has_every_bound", 0],
        completion(model, 3),
        [FIXTURES / "toy_engine", "healthy"],
    ):
        record(*command, flags=["--counters"], env=COUNTERS)
        rows = [row for row in report("layers").tables["layers"] if row["layer"] is not None]
        assert {row["cache_hit_rate"] for row in rows} == {0.75}


def test_this_machines_counters_are_used_or_said_to_be_missing(model):
    checks = Result(sonde("doctor", "--format", "json").stdout).by("checks", "check")
    record(*completion(model, 3), flags=["--counters"])
    result = report("layers")
    assert ("no-counters" in result.findings) != checks["cache counters"]["available"]
    assert bool(events("cache")) == checks["cache counters"]["available"]


@pytest.mark.heavy
def test_a_gpus_layers_have_copies_and_waits_and_no_partial_sizes(model):
    command = generate_with(model, "-dev", "Vulkan0", "-ngl", 99, "-ot", "ffn_up=CPU")
    record(*command, env=lavapipe())
    layer = report("layers", "--phase", "decode").by("layers", "layer")[1]
    assert min(layer["cpu_ns"], layer["copy_ns"], layer["sync_ns"]) > 0
    assert [layer[key] for key in ("gpu_ns", "parameters", "flops")] == [None] * 3
    record(*command, env=lavapipe(), flags=["--ops", "callback"])
    layer = report("layers", "--phase", "decode").by("layers", "layer")[1]
    assert min(layer["cpu_ns"], layer["flops"]) > 0
    assert (layer["gpu_ns"], layer["bound"]) == (None, None)  # the host's time is not the GPU's


@pytest.mark.alone
def test_the_roofline_is_measured_on_request_and_then_kept(model):
    record(*completion(model, 9, threads=1))
    result = report("roofline")
    assert "no-roofline" in result.findings
    assert result.facts["tokens_per_s_limit"] is None
    assert result.by("roofline", "weight")["ffn_up"]["bytes_per_s"] > 0

    doctor = run(UNSANITIZED, "doctor", "--roofline", "--format", "json")
    measured = Result(doctor.stdout).tables["roofline"]
    assert measured[-1]["threads"] == len(os.sched_getaffinity(0))
    assert Result(sonde("doctor", "--format", "json").stdout).tables["roofline"] == measured
    assert report("roofline").facts["peak_flops_per_s"] == measured[0]["flops_per_s"] > 1e8

    (kept,) = Path(os.environ["XDG_CACHE_HOME"]).glob("sonde/*")
    whole = f"threads bytes_per_s flops_per_s\n1 {10**9} {10**11}\n2 {10**10} {10**12}\nend\n"
    kept.write_text(whole)
    result = report("roofline", "--phase", "decode")
    moved = sum(row["bytes"] for row in report("ops", "--phase", "decode").tables["ops"])
    assert result.facts["tokens_per_s_limit"] == pytest.approx(1e9 / (moved / 8))
    row = result.by("roofline", "weight")["ffn_up"]
    assert row["bandwidth_share"] == pytest.approx(row["bytes_per_s"] / 1e9)
    assert report("layers").facts["flops_per_byte_at_balance"] == 100

    for size in range(len(whole) - 1):
        kept.write_text(whole[:size])
        assert report("roofline").facts["peak_bytes_per_s"] is None


def test_limits_that_were_measured_beside_other_work_say_so():
    hog = "for _ in 1 2; do (while :; do :; done) & hogs=\"$hogs $!\"; done; trap 'kill $hogs' EXIT"
    command = ["sh", "-c", f'{hog}; "$@"', "sh", UNSANITIZED, "doctor", "--roofline"]
    done = run("taskset", "-c", min(os.sched_getaffinity(0)), *command, "--format", "json")
    assert "idle" in Result(done.stdout).findings["busy-machine"]["hint"]
