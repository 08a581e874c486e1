"""llama.cpp on a real GPU, as `make test-gpu` runs it. GPU_MODEL is a large model, and
LLAMA_CUDA and LLAMA_VULKAN are folders of programs."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import cases
from gpu import counted_by_cupti, kernels_in_order, misfits, record_gpu, record_unchanged
from harness import BUILD, TRACE, Result, record, report, sonde
from llama import GREEDY, PROMPT

pytestmark = [pytest.mark.heavy, pytest.mark.alone]
DEVICES = {"LLAMA_CUDA": "CUDA0", "LLAMA_VULKAN": "Vulkan0"}
on_each = pytest.mark.parametrize("build", DEVICES)


def command(build, tokens, *more, model=None):
    if not os.environ.get(build) or not os.environ.get("GPU_MODEL"):
        pytest.skip(f"{build} or GPU_MODEL is not set: see `make test-gpu`")
    words = [Path(os.environ[build]) / "llama-completion", "-m", model or os.environ["GPU_MODEL"]]
    words += ["-p", PROMPT, "-n", tokens, "-c", 1024, "-no-cnv", *GREEDY]
    return [*words, "-dev", DEVICES[build], "-ngl", 99, *more]


@on_each
def test_the_text_is_the_same_and_98_percent_of_the_kernels_time_has_an_op(build):
    """Past 256 tokens, where CUDA's graph is updated."""
    record_unchanged(*command(build, int(os.environ.get("GPU_TOKENS", "300"))))
    result = report("kernels")
    assert result.facts["dropped"] == 0
    tied = sum(row["total_ns"] for row in result.tables["kernel_ops"] if row["op"])
    assert tied >= 0.98 * result.facts["kernel_ns"]
    assert not result.findings.keys() & {"untied-kernels", "kernels-missing", "never-completed"}
    if build == "LLAMA_CUDA":
        assert not misfits(kernels_in_order())


def test_the_kernels_are_as_many_as_cupti_counts_without_sonde():
    words = command("LLAMA_CUDA", 64)
    record_gpu(*words)
    assert report().facts["kernels"] == counted_by_cupti(words)


@on_each
def test_verify_finds_the_device_right_and_diff_finds_only_noise_against_the_cpu(build):
    record(*command(build, 4), flags=["--verify"])
    result = report()
    assert result.facts["verified"] == "right", result.all_findings
    for name, more in {"gpu": [], "cpu": ["-dev", "none"]}.items():
        record(*command(build, 1, *more), flags=["--tensors", "-o", f"{name}.sonde"])
    compared = Result(sonde("diff", "cpu.sonde", "gpu.sonde", "--format", "json").stdout)
    assert compared.facts["verdict"] == "noise"


@on_each
def test_replay_finds_a_product_right_on_the_device(build):
    random = np.random.default_rng(0)
    inputs = (random.standard_normal((rows, 256), np.float32) for rows in (64, 5))
    case = cases.write("product.safetensors", "MUL_MAT", (5, 64), *inputs)
    sonde("replay", case, "--backend", DEVICES[build], "--ggml", command(build, 1)[0])


@on_each
def test_a_small_trace_is_kept(build, model):
    record_gpu(*command(build, 8, model=model))
    assert report().facts["tied_share"] >= 0.98
    shutil.copy(TRACE, BUILD / f"{DEVICES[build]}.sonde")
