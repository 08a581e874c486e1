"""The Vulkan layer, on Mesa's software device."""

import re
from collections import Counter

import pytest

from gpu import SOURCES, assert_on_one_clock, fields, launchers, record_gpu, record_unchanged, tool
from harness import FIXTURES, events, need, report, run
from llama import completion, lavapipe

pytestmark = [pytest.mark.heavy, pytest.mark.alone]


def on_vulkan(model, *more, build=9222):
    return [*completion(model, 5, build=build), "-dev", "Vulkan0", "-ngl", 99, *more]


def test_every_way_of_submitting_is_timed_and_khronos_validation_has_no_complaint():
    need("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")
    run(tool("glslangValidator"), "-V", SOURCES / "shader.comp", "-o", "shader.spv")
    checked = lavapipe() | {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}
    done = record_gpu(need(FIXTURES / "vulkan-program"), "healthy", "shader.spv", env=checked)
    kernels = events("kernel_execution")
    # The shader counts its invocations, and validation prints its complaints.
    assert (
        done.stdout == f"{sum(line['grid_size'][0] * line['grid_size'][1] for line in kernels)}\n"
    )
    assert launchers() == {"again": 300, "secondary": 2, "simultaneous": 5}
    result = report("kernels")
    named, unnamed = sorted(result.tables["kernels"], key=lambda row: row["name"])
    assert fields([named], "name", "workgroup_size", "grid_size") == [("count", "16,2,1", "64,6,1")]
    assert re.fullmatch("main#[0-9a-f]{8}", unnamed["name"])
    assert all(line["duration_ns"] > 0 for line in kernels[:302])
    assert fields(result.tables["copies"], "count", "bytes") == [(3, 1536)]
    assert result.by("waits")["vkWaitForFences"]["count"] == 3
    assert_on_one_clock()
    assert (result.facts["fidelity"], result.facts["device_peak_bytes"]) == ("functional", 4096)
    assert result.findings == {}


def test_memory_that_outlives_its_device_is_a_leak():
    record_gpu(need(FIXTURES / "vulkan-program"), "leak", env=lavapipe())
    assert report().findings["device-leak"]["bytes"] == 4096


def test_llama_cpps_text_is_unchanged_and_each_dispatch_has_its_token_and_node(model):
    record_unchanged(*on_vulkan(model), env=lavapipe())
    result = report("kernels")
    enqueued = {line["correlation"]: line for line in events("enqueue")}
    kernels = [(line, enqueued[line["correlation"]]) for line in events("kernel_execution")]
    by_token = Counter(launch["token"] for _, launch in kernels if launch["phase"] != "warmup")
    assert by_token == dict(fields(result.tables["tokens"], "token", "kernels"))
    assert list(by_token) == list(range(5))
    # By the device's own clock, each lies between its token's sampling and the one before.
    sampled = [0] + [line["time_ns"] for line in events("token")]
    for kernel, launch in kernels:
        if launch["token"] is not None:
            assert sampled[launch["token"]] < kernel["start_ns"]
            assert kernel["start_ns"] + kernel["duration_ns"] < sampled[launch["token"] + 1]
    assert_on_one_clock()

    decode = report("kernels", "--phase", "decode")
    ops = report("ops", "--phase", "decode").tables["ops"]
    on_device = [row for row in ops if row["backend"] == "Vulkan0"]
    assert sum(row["gpu_ns"] for row in on_device) == decode.facts["kernel_ns"]
    products = sum(row["gpu_ns"] for row in on_device if row["op"].startswith("MUL_MAT"))
    by_name = decode.tables["kernels"]
    assert products == sum(row["total_ns"] for row in by_name if row["name"].startswith("mul_mat"))
    layers = report("layers", "--phase", "decode").tables["layers"]
    assert sum(row["gpu_ns"] for row in layers) == decode.facts["kernel_ns"]
    assert all(row["gpu_ns"] > 0 and row["flops"] > 0 for row in layers)
    assert min(layers[-1]["copy_ns"], layers[-1]["sync_ns"]) > 0
    assert result.findings == {}


def test_the_nodes_on_the_device_are_those_that_ggml_itself_counts(model):
    log = record_gpu(*on_vulkan(model), env=lavapipe() | {"GGML_VK_PERF_LOGGER": "1"}).stderr
    graphs = log.split("Vulkan Timings:")[1:]
    theirs = sum(int(count) for graph in graphs for count in re.findall(r": (\d+) x ", graph))
    assert len(events("node_queued")) == theirs > 300


def test_verify_finds_the_device_right_and_leaves_it_the_same_kernels(model):
    """Fused ones among them. The driver may not use a freed buffer: see late_buffers.c."""
    kernels = []
    guarded = lavapipe() | {"LD_PRELOAD": str(FIXTURES / "libfreed-pages.so")}
    for flags in ([], ["--verify"]):
        record_gpu(*on_vulkan(model), env=guarded, flags=flags)
        kernels.append(Counter(line["name"] for line in events("kernel_execution")))
    assert kernels[0] == kernels[1]
    assert any("rms_norm_mul" in name for name in kernels[1])
    assert report().facts["verified"] == "right"


def test_under_the_eval_callback_device_time_is_kept_apart_from_the_hosts(model):
    record_gpu(*on_vulkan(model), env=lavapipe(), flags=["--ops", "callback"])
    row = report("ops", "--phase", "decode").by("ops", "weight")["ffn_up"]
    assert 0 < row["gpu_ns"] < row["total_ns"]


def test_a_layer_split_between_cpu_and_device_has_all_four_times(model):
    record_gpu(*on_vulkan(model, "-ot", "ffn_up=CPU"), env=lavapipe())
    layer = report("layers", "--phase", "decode").by("layers", "layer")[1]
    assert min(layer[key] for key in ("cpu_ns", "gpu_ns", "copy_ns", "sync_ns", "flops")) > 0
