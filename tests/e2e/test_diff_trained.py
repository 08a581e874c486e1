"""sonde diff tells noise from faults on a trained model."""

import pytest

import damage
from comparing import diff, discard_output, divergence, place, recorded
from harness import CACHE, ROOT, need, record, report, sonde
from llama import python_completion, sleeping_at_fences

pytestmark = pytest.mark.heavy

PROMPTS = [
    "Once upon a time there was a little dog",
    "The capital of France is",
    "def fibonacci(n): return n if n < 2 else",
    "1, 1, 2, 3, 5, 8, 13, 21,",
    "Der schnelle braune Fuchs springt über den",
    "<|im_start|>user Why is the sky blue?",
    "SELECT name FROM users WHERE age >",
    "東京は日本の首都です",
    (
        "To be, or not to be, that is the question: whether 'tis nobler in the mind to suffer the "
        "slings and arrows of outrageous fortune, or to"
    ),
    "Hi",
]
UP = "blk.15.ffn_up.weight"
LAVAPIPE = "share/vulkan/icd.d/lvp_icd.x86_64.json"


def each_prompt(*in_ci):
    cases = [
        pytest.param(prompt, id=str(index), marks=() if index in in_ci else pytest.mark.more_cases)
        for index, prompt in enumerate(PROMPTS)
    ]
    return pytest.mark.parametrize("prompt", cases)


@pytest.fixture(scope="module")
def slightly_scaled(trained_model, tmp_path_factory):
    path = damage.scaled(trained_model, UP, 1.1, tmp_path_factory.mktemp("scaled") / "model.gguf")
    yield path
    path.unlink()


def on_native_build(model, prompt, follow):
    flags = ["-o", "native.sonde", "--tensors", "--follow", follow]
    record(*python_completion(model, 4, prompt, threads=1), flags=flags, preexec_fn=discard_output)
    return "native.sonde"


def assert_alike(a, b, findings=()):
    result = diff(a, b, "identical", "noise")
    assert set(result.findings) <= set(findings)
    assert result.facts["share_compared"] > 0.9


@each_prompt(0, 8, 9)
def test_other_settings_and_builds_are_noise(trained_model, prompt):
    a = recorded("a", trained_model, prompt=prompt)
    for options in (["-t", 2], ["-ub", 2], ["-fa", "off"]):
        assert_alike(a, recorded("b", trained_model, *options, prompt=prompt, follow=a))
    assert_alike(a, recorded("b", trained_model, prompt=prompt, follow=a, build=5649))
    assert_alike(a, on_native_build(trained_model, prompt, a))


@each_prompt(0, 8, 9)
def test_a_slightly_scaled_weight_shows_through_noise(trained_model, slightly_scaled, prompt):
    a = recorded("a", trained_model, prompt=prompt)
    b = on_native_build(slightly_scaled, prompt, a)
    found = divergence(diff(a, b, "diverged", flags=["--ignore-weights"]))
    assert place(found) == ("ffn_up-15", "MUL_MAT", 15)
    assert found["error_before"] > 0


def test_the_few_rows_that_need_logits_are_judged_against_themselves(trained_model):
    """Over a long prompt the two kinds of attention agree far better than in decode."""
    request = {"prompt": (ROOT / "scripts/model.sh").read_text().rstrip()}
    a = recorded("a", trained_model, "-c", 1024, **request)
    options = ["-c", 1024, "-fa", "off"]
    assert_alike(a, recorded("b", trained_model, *options, follow=a, **request))
    faulty = damage.scaled(trained_model, "blk.29.ffn_up.weight", 1.1)
    b = recorded("b", faulty, *options, follow=a, **request)
    found = divergence(diff(a, b, "diverged", flags=["--ignore-weights"]))
    assert place(found) == ("ffn_up-29", "MUL_MAT", 29)


def on_cpu_and_lavapipe(model, prefix, **request):
    env = {"VK_DRIVER_FILES": need(f"{prefix}/{LAVAPIPE}"), "GGML_VK_VISIBLE_DEVICES": "0"}
    env |= sleeping_at_fences()
    request |= {"tokens": 2, "build": 9222}
    a = recorded("a", model, **request)
    return a, recorded("b", model, "-dev", "Vulkan0", "-ngl", 99, follow=a, env=env, **request)


# Up to 8 tokens take one kind of kernel, and more take another.
@each_prompt(0, 9)
def test_debians_lavapipe_is_noise(trained_model, prompt):
    assert_alike(*on_cpu_and_lavapipe(trained_model, "/usr", prompt=prompt), ["eval-callback"])


def test_a_real_fault_of_a_vulkan_driver_is_traced(generate):
    """Mesa 26.2.3 gets it wrong for these shapes, which are stories260K's, and over 8 tokens."""
    model = generate("--hidden", "64", "--ffn", "172", "--heads", "8", "--kv-heads", "4")
    found = divergence(diff(*on_cpu_and_lavapipe(model, CACHE / "lavapipe"), "diverged"))
    assert place(found) == ("ffn_gate-0", "MUL_MAT", 0)
    assert (found["a_backend"], found["b_backend"]) == ("CPU", "Vulkan0")
    assert "ffn_gate-0 (MUL_MAT, layer 0)" in sonde("check", "b.sonde", status=1).stdout
    assert "Vulkan0" in report(trace="b.sonde").facts["backends"]
