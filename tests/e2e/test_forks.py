"""Real programs whose structs are not upstream's.

ik_llama.cpp's tensors have `grad` and 16 sources, and its batch three more members.
stable-diffusion.cpp's ggml has names of 128 bytes, as koboldcpp's does.
"""

import json
import platform
import re
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

import cases
from forks import fork_python
from harness import CACHE, ROOT, Result, events, need, record, report, run, sonde
from llama import completion
from passes import assert_covered, read_passes

pytestmark = pytest.mark.heavy
needs_ik = pytest.mark.skipif(platform.machine() != "x86_64", reason="its wheel is for x86-64")


def ik(model):
    return [fork_python(), ROOT / "tests/fixtures/ik_generate.py", model]


def check():
    return Result(sonde("check", "--format", "json").stdout)


@needs_ik
def test_ik_llama_makes_the_same_tokens_and_they_are_counted_as_it_counts_them(model):
    output = run(*ik(model)).stdout
    assert record(*ik(model), flags=["--lossless"]).stdout == output
    own, result = json.loads(output), report()
    assert result.facts["prompt_tokens"] == own["prompt"]
    assert result.facts["generated_tokens"] == own["runs"] + 1
    assert result.facts["requests"] == 1
    assert "unknown-runtime" not in result.findings
    assert [event["id"][0] for event in events("token")] == own["tokens"]
    assert "".join(event["text"] for event in events("decoded")) == own["text"]
    places = [(part["sequence"], part["position"]) for part in events("sequence")[1:]]
    assert places == [(1, 0), *((1, own["prompt"] + run) for run in range(own["runs"]))]


@needs_ik
def test_ik_llamas_nodes_have_the_weights_of_the_models_file(model):
    runs = json.loads(record(*ik(model), flags=["--lossless"]).stdout)["runs"]
    nodes = [row for row in report("ops").tables["nodes"] if row["phase"] == "decode"]
    used = {row["weight"]: row for row in nodes if row["weight"]}
    weights = {tensor.name: tensor for tensor in gguf.GGUFReader(model).tensors}
    assert set(used) == set(weights)
    down = used["blk.2.ffn_down.weight"]
    assert (down["layer"], down["count"]) == (2, runs)
    assert down["flops"] == runs * 2 * weights["blk.2.ffn_down.weight"].n_elements


@needs_ik
@pytest.mark.alone
def test_ops_cover_ik_llamas_decoding(generate):
    """The eval callback takes some 2 µs between nodes, so the layer is as wide as a 1B model's."""
    record(*ik(generate("--layers", 1, "--hidden", 2048, "--ffn", 8192, "--type", "f16")))
    assert_covered(report().facts["op_coverage"], read_passes())


@needs_ik
def test_ik_llamas_tensors_agree_with_upstreams(model):
    record(*ik(model), flags=["--tensors", "-o", "ik.sonde"])
    record(*completion(model, 12, "Once upon a time"), flags=["--tensors"])
    result = Result(sonde("diff", "trace.sonde", "ik.sonde", "--format", "json").stdout)
    assert result.facts["verdict"] == "noise"


@needs_ik
def test_verify_says_that_it_does_not_know_ik_llamas_ops(model):
    record(*ik(model), flags=["--verify"])
    result = check()
    assert (result.facts["verified"], result.facts["share_verified"]) == ("unchecked", 0)
    assert "a fork of ggml" in result.findings["unchecked-ops"]["message"]


def library(pattern):
    return need(next((CACHE / "forks").glob(f"lib/*/site-packages/{pattern}"), CACHE / pattern))


@pytest.fixture
def long_names():
    Path("libggml.so").symlink_to(library("stable_diffusion_cpp/lib/libstable-diffusion.so"))
    return Path.cwd()


def test_verify_checks_a_ggml_with_longer_names(long_names):
    script = ROOT / "tests/fixtures/ggml_ops.py"
    record(sys.executable, script, long_names, "binary", flags=["--verify-all"])
    result = check()
    assert (result.facts["verified"], result.facts["share_verified"]) == ("right", 1)


def product():
    left, right = np.random.default_rng(0).normal(size=(2, 20, 64)).astype("f4")
    return cases.write("op.case", "MUL_MAT", (20, 20), left, right)


def test_a_case_is_replayed_on_a_ggml_with_longer_names(long_names):
    words = ["replay", product(), "--ggml", long_names / "libggml.so", "--format", "json"]
    assert Result(sonde(*words).stdout).facts["verdict"] == "right"


@needs_ik
def test_replay_names_what_ik_llama_lacks():
    done = sonde("replay", product(), "--ggml", library("ik_llama_cpp/lib/libggml.so"), status=125)
    assert re.search(r"lacks\s+ggml_get_type_traits", done.stdout)
