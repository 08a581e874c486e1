"""`sonde diff` between Hugging Face models and their llama.cpp ports."""

import sys
from pathlib import Path

import pytest

import damage
from comparing import diff, divergence, place, recorded
from harness import CACHE, ROOT, SONDE, need, report, run
from llama import PROMPT
from python_harness import IN_CHECKOUT

pytestmark = pytest.mark.heavy

PROMPTS = [
    PROMPT,
    "The capital of France is",
    "def add(a, b):",
    "1, 1, 2, 3, 5, 8,",
    "Dear Sir or Madam,",
    "Water boils at",
    "Il était une fois",
    "SELECT name FROM",
    "To be, or not to be",
    "Hello",
]
ORIGINALS = {"llama": "HuggingFaceTB/SmolLM2-135M-Instruct", "gpt2": "distilbert/distilgpt2"}


@pytest.fixture(scope="module", autouse=True)
def _time_for_downloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.TIMEOUT", 900)
        yield


def record_original(family, prompts, prefix=(), variants="float32"):
    command = [need(CACHE / "torch/bin/python"), ROOT / "tests/fixtures/torch_original.py"]
    env = IN_CHECKOUT | {"OMP_NUM_THREADS": "1"}
    run(*prefix, *command, ORIGINALS[family], 3, variants, *prompts, env=env)


@pytest.fixture(scope="module", params=ORIGINALS)
def ported(request, tmp_path_factory):
    """The family, its f32 port, and a folder with the original's trace for each prompt."""
    folder, name = tmp_path_factory.mktemp(request.param), ORIGINALS[request.param]
    port = CACHE / "models" / f"{name.partition('/')[2]}-f32.gguf"
    if not port.exists():
        run(sys.executable, ROOT / "scripts/convert_model.py", name, "-o", port, "--type", "f32")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        record_original(request.param, PROMPTS)
    return request.param, port, folder


def test_a_faithful_port_differs_from_its_original_by_noise(ported):
    _, port, folder = ported
    for number, prompt in enumerate(PROMPTS):
        original = folder / f"float32-{number}.sonde"
        trace = recorded("port", port, prompt=prompt, tokens=3, follow=original)
        assert diff(original, trace, "noise").facts["share_compared"] > 0.9


def test_a_scaled_weight_of_a_port_is_named(ported):
    family, port, folder = ported
    weight = {"llama": "blk.3.attn_k.weight", "gpt2": "blk.3.ffn_up.weight"}[family]
    faulty = damage.scaled(port, weight, 1.1)
    trace = recorded("port", faulty)
    Path(faulty).unlink()
    found = divergence(diff(folder / "float32-0.sonde", trace, "diverged"))
    assert found["layer"] == 3
    assert weight.removesuffix("weight") in found["message"]


def test_a_wrong_rope_base_is_named_through_the_noise_of_both_types(trained_model):
    record_original("llama", [PROMPT], variants="bfloat16,float32x0.1")
    original = "bfloat16-0.sonde"
    healthy = recorded("healthy", trained_model, tokens=3, follow=original)
    assert not diff(original, healthy, "noise").findings
    for base in (10_000, 102_000):
        trace = recorded("port", trained_model, "--rope-freq-base", base, tokens=1)
        found = divergence(diff(original, trace, "diverged"))
        assert place(found) == ("Qcur-0", "ROPE", 0)
        assert (found["a_setting"], found["b_setting"]) == ("100000", str(base))
        assert "B's file has 100000" in found["message"]

    found = divergence(diff("float32x0.1-0.sonde", healthy, "diverged"))
    assert place(found) == ("Qcur-0", "ROPE", 0)
    assert found["grows_with_position"]
    assert "setting" not in found


def test_the_original_follows_the_tokens_of_another_run(trained_model):
    wild = recorded("wild", trained_model, "--temp", 5, "--top-k", 0, "--seed", 1, tokens=3)
    record_original("llama", [PROMPT], [SONDE, "record", "--follow", wild, "-o", "b.sonde", "--"])
    tokens = [
        [row["id"] for row in report("tokens", trace=trace).tables["tokens"]]
        for trace in (wild, "b.sonde")
    ]
    assert tokens[0] == tokens[1]
