"""`sonde diff` between transformers and llama.cpp, which run the same generated weights."""

import json
from pathlib import Path

import gguf
import numpy as np
import pytest

from comparing import diff, divergence, place, recorded
from harness import CACHE, ROOT, events, need, run
from llama import PROMPT
from python_harness import IN_CHECKOUT

pytestmark = pytest.mark.heavy

REQUEST = {"prompt": " ".join([PROMPT] * 3), "tokens": 1}
PLAIN_FAMILIES = ["qwen2", "qwen3", "gemma2"]
PORTS = {"llama": [], "mixtral": ["--experts", "16"], "gemma3_text": ["--window", "8"]}
PORTS |= {family: ["--family", family] for family in PLAIN_FAMILIES}


def rope(kind="default", theta=10000, **more):
    return {"rope_type": kind, "rope_theta": theta, **more}


def gemma(theta):
    kinds = {"sliding_attention": rope(), "full_attention": rope(theta=theta)}
    settings = {"sliding_window": 8, "query_pre_attn_scalar": 32}
    return settings | {"layer_types": list(kinds) * 2, "rope_parameters": kinds}


YARN = rope("yarn", factor=4.0, original_max_position_embeddings=512)
LLAMA3 = rope(
    "llama3",
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=512,
)
TWINS = {
    "yarn": ("llama", {"rope_parameters": YARN}),
    "llama3": ("llama", {"rope_parameters": LLAMA3}),
    "mixtral": ("mixtral", {"num_local_experts": 16, "rope_parameters": rope()}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {}),
    # Only transformers' own attention caps the scores.
    "gemma2": ("gemma2", {"query_pre_attn_scalar": 32, "attn_implementation": "eager"}),
    "gemma": ("gemma3_text", gemma(10000)),
    "gemma-global": ("gemma3_text", gemma(1000000)),
    "gemma-window": ("gemma3_text", gemma(10000) | {"sliding_window": 9}),
}


@pytest.fixture(scope="module")
def ports(generate):
    return {family: generate(*flags) for family, flags in PORTS.items()}


@pytest.fixture(scope="module")
def original(ports, tmp_path_factory):
    """The trace of each twin, by name."""
    python, folder = need(CACHE / "torch/bin/python"), tmp_path_factory.mktemp("twins")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for family, port in ports.items():
            np.savez(family, **{one.name: one.data for one in gguf.GGUFReader(port).tensors})
        [fed] = events("sequence", trace=recorded("port", ports["llama"], **REQUEST))
        twins = {
            name: {"family": family, "config": config, "prompt": fed["tokens"], "tensors": True}
            for name, (family, config) in TWINS.items()
        }
        twins["gemma2-plain"] = twins["gemma2"] | {"tensors": False}
        Path("twins.json").write_text(json.dumps(twins))
        run(python, ROOT / "tests/fixtures/torch_twins.py", "twins.json", env=IN_CHECKOUT)
    return {name: folder / f"{name}.sonde" for name in twins}


@pytest.mark.parametrize("family", PLAIN_FAMILIES)
def test_a_family_is_compared_after_rope_and_at_its_logits(original, ports, family):
    result = diff(original[family], recorded("b", ports[family], **REQUEST), "noise")
    assert not result.findings
    tensors = result.by("tensors", "key")
    assert {"Qcur ROPE", "Kcur ROPE", "attention", "activation", "logits"} < set(tensors)
    assert max(row["error"] for row in result.tables["tensors"]) < 0.02


def test_logits_are_capped_without_tensors_too(original):
    traces = (original["gemma2"], original["gemma2-plain"])
    [full], [plain] = (events("logits", trace=trace) for trace in traces)
    assert plain["logits"] == full["logits"]


def test_gemmas_head_norms_and_windows_are_compared(original, ports):
    result = diff(original["gemma"], recorded("b", ports["gemma3_text"], **REQUEST), "noise")
    assert not result.findings
    assert {"attn_q_norm", "Qcur ROPE", "Kcur ROPE", "attention"} < set(result.by("tensors", "key"))

    found = divergence(diff(original["gemma-global"], "b.sonde", "diverged"))
    assert (*place(found), found["a_setting"]) == ("Qcur-1", "ROPE", 1, "1000000")
    found = divergence(diff(original["gemma-window"], "b.sonde", "diverged"))
    assert (found["op"], found["layer"], found["position"]) == ("FLASH_ATTN_EXT", 0, 8)
    assert (found["a_setting"], found["b_setting"]) == ("9", "8")


def test_a_port_must_scale_rope_as_its_original_does(original, ports):
    yarn = ["--rope-scaling", "yarn", "--rope-scale", 4, "--yarn-orig-ctx", 512]
    faithful = recorded("b", ports["llama"], *yarn, **REQUEST)
    assert not diff(original["yarn"], faithful, "noise").findings
    plain = recorded("c", ports["llama"], **REQUEST)
    for name, scaling in (("yarn", "yarn"), ("llama3", "factors")):
        found = divergence(diff(original[name], plain, "diverged"))
        assert (found["op"], found["a_setting"], found["b_setting"]) == ("ROPE", scaling, "none")


def test_experts_that_flip_between_runtimes_are_no_fault(original, generate):
    port = generate(*PORTS["mixtral"], "--type", "q8_0")
    result = diff(original["mixtral"], recorded("b", port, **REQUEST), "noise")
    assert list(result.findings) == ["expert-flip"]
    assert result.facts["share_compared"] > 0.8
