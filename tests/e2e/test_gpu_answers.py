"""What the gpu view says of llama.cpp on Mesa's software device and on the stand-in for CUDA,
against its log, its model's file and the device's own copies."""

import re

import gguf
import pytest

from gpu import fields, record_gpu
from harness import report
from llama import completion, cuda_stand_in, lavapipe

pytestmark = pytest.mark.heavy

HIDDEN_BYTES = 4 * 128


def record_on_vulkan(model, *more):
    command = [*completion(model, 5, "Once", 1, build=9222), "-dev", "Vulkan0", "-v", *more]
    return record_gpu(*command, env=lavapipe()).stderr


def logged_bytes(log, kind):
    mib = float(re.findall(rf"{kind} buffer size = +([\d.]+) MiB", log)[-1])
    return pytest.approx(mib * 2**20, abs=0.006 * 2**20)


def file_bytes(model, pattern):
    tensors = gguf.GGUFReader(model).tensors
    return sum(int(tensor.n_bytes) for tensor in tensors if re.match(pattern, tensor.name))


def test_layers_that_stay_on_the_cpu_have_their_cost_and_size(model):
    log = record_on_vulkan(model, "-ngl", 3)
    result = report("gpu")
    device = result.by("device_buffers", "device")["Vulkan0"]
    for key, kind in (("weight", "model"), ("cache", "KV"), ("compute", "compute")):
        assert device[f"{key}_bytes"] == logged_bytes(log, f"Vulkan0 {kind}")
    total_mib = int(re.findall(r"Vulkan0 \(.*\) +\| +(\d+) =", log)[-1])
    assert device["total_bytes"] // 2**20 == total_mib
    assert 0 < device["free_bytes"] <= device["total_bytes"] - device["held_bytes"]
    (loaded,) = (row for row in result.tables["transfers"] if row["phase"] == "load")
    assert loaded["direction"] == "host to device"
    assert loaded["bytes"] == file_bytes(model, r"blk\.[23]\.|output")

    (part,) = result.tables["on_cpu"]
    assert (part["part"], part["layers"]) == ("layers", "0-1")
    assert part["weight_bytes"] == file_bytes(model, r"blk\.[01]\.")
    assert part["cache_bytes"] == logged_bytes(log, "CPU KV")
    layers = report("layers", "--phase", "decode").by("layers", "layer")
    # Four tokens are decoded. By the clock, layers take their ops' time and the gaps between those.
    moved = part["estimated_device_ns"]
    assert (layers[2]["gpu_ns"] + layers[3]["gpu_ns"]) // 4 - 1 <= moved
    assert (
        part["per_token_ns"]
        <= part["layers_ns"]
        == pytest.approx(moved + part["estimated_gain_ns"], abs=2)
    )
    assert moved + part["layers_ns"] < result.facts["decode_ns"] / 4
    note = result.all_findings["partly-on-cpu"]
    assert (note["severity"], note["layers_that_fit"]) == ("note", 2)
    assert ("would lose" in note["message"]) == (part["layers_ns"] < moved)

    tokens = report("kernels").tables["tokens"]
    idle = result.tables["idle"]
    in_all = sum(row["idle_ns"] + row["idle_before_ns"] for row in tokens)
    assert sum(row["idle_ns"] for row in idle) == in_all
    by_host = {row["host"]: row["per_token_ns"] for row in idle if row["phase"] == "decode"}
    assert by_host.keys() >= {"sampling", "launching kernels", "in the program's own code"}
    assert by_host["computing on the CPU"] >= part["per_token_ns"]


def test_experts_on_the_cpu_are_a_choice_and_only_the_chosen_ones_are_read(generate):
    model = generate("--experts", 8)
    record_on_vulkan(model, "-ngl", 99, "--n-cpu-moe", 2)
    result = report("gpu")
    assert fields(result.tables["on_cpu"], "part", "layers", "weight_bytes", "cache_bytes") == [
        ("experts", "0-1", file_bytes(model, r"blk\.[01]\..*_exps"), 0)
    ]
    assert result.tables["on_cpu"][0]["estimated_device_ns"] > 0
    assert result.all_findings["cpu-fallback"]["severity"] == "note"

    read = {
        row["tensor"]: row["bytes_per_token"]
        for row in result.tables["transferred_tensors"]
        if (row["phase"], row["direction"]) == ("decode", "device to host")
    }
    logits = file_bytes(model, r"output\.weight") // 128
    assert read == {
        "result_output": logits,
        "ffn_norm-* (reshaped)": 2 * HIDDEN_BYTES,
        "ffn_moe_topk-*": 2 * 2 * 4,
    }
    both_ways = [row for row in result.tables["transfers"] if row["phase"] == "decode"]
    between_splits = result.all_findings["cpu-fallback"]["copied_bytes"]
    assert sum(row["bytes_per_token"] for row in both_ways) == between_splits + logits

    rows = {
        row["phase"]: row
        for row in report("roofline").tables["roofline"]
        if (row["weight"], row["backend"]) == ("ffn_up_exps", "Vulkan0")
    }
    two_of_eight = file_bytes(model, r"blk\.[23]\.ffn_up_exps") / 4
    moved = rows["decode"]["bytes_per_s"] * rows["decode"]["total_ns"] / 1e9
    assert moved == pytest.approx(4 * two_of_eight, rel=0.02)
    assert fields(
        [rows["decode"], rows["prefill"]], "bandwidth_share", "bytes_are_upper_bound"
    ) == [
        (None, False),
        (None, True),
    ]


def test_on_two_cuda_cards_the_copies_are_those_that_cupti_saw(generate):
    model = generate("--hidden", 256, "--ffn", 512, "--type", "q8_0")
    command = [*completion(model, 5, "Once", 1, build=7880), "-l", "300+1e9", "-ngl", 4, "-v"]
    log = record_gpu(*command, env=cuda_stand_in(devices=2)).stderr
    result = report("gpu", "--phase", "decode")
    seen = report("kernels", "--phase", "decode").by("copies")
    seen["device to device"] = seen.pop("between devices")
    assert {
        row["direction"]: (row["bytes"], row["device_ns"]) for row in result.tables["transfers"]
    } == {name: (row["bytes"], row["total_ns"]) for name, row in seen.items()}
    for card in ("CUDA0", "CUDA1"):
        row = result.by("device_buffers", "device")[card]
        for key, kind in (("weight", "model"), ("cache", "KV"), ("compute", "compute")):
            assert row[f"{key}_bytes"] == logged_bytes(log, f"{card} {kind}")
        assert row["free_bytes"] + row["held_bytes"] + row["outside_bytes"] == row["total_bytes"]
    (part,) = result.tables["on_cpu"]
    assert (part["layers"], part["weight_bytes"]) == ("0", file_bytes(model, r"blk\.0\."))
    assert part["estimated_device_ns"] > 0
