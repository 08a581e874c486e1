"""The KL divergence of sonde diff, against numpy and llama-perplexity, and what adds the error."""

import os
import re
from pathlib import Path

import gguf
import numpy as np
import pytest
from scipy.special import log_softmax

from comparing import diff, recorded
from harness import ROOT, SONDE, events, record, run, sonde
from llama import program
from python_harness import record_script

TEXT = ROOT / "LICENSE"
VOCABULARY = 20_000
ANY_LOGITS = ["--tolerance", "1"]  # a toy engine has no type that explains noise
Q4_0_CACHE = ["-fa", "on", "-ctk", "q4_0", "-ctv", "q4_0"]

ENGINE = """
    import numpy, sonde

    logits = numpy.load("logits.npy")
    model = sonde.Model("toy", vocabulary=logits.shape[1])
    with model.request() as request:
        if {is_prompt}:
            with request.batch(range(len(logits))), request.step(sonde.Step.LM_HEAD) as head:
                head.output = logits
        for token, row in enumerate([] if {is_prompt} else logits):
            with request.batch([token]):
                request.logits(row)
            request.sampled(token + 1)
            request.decoded(token + 1, f" w{{token + 1}}")
"""


def engine_trace(name, logits, flags=("--logits",), is_prompt=True):
    np.save("logits.npy", logits)
    record_script(ENGINE.format(is_prompt=is_prompt), flags=["-o", f"{name}.sonde", *flags])
    return f"{name}.sonde"


def zipf_logits(positions):
    """As in a language model, some rows are nearly sure and some have a long tail."""
    random = np.random.default_rng(0)
    ranks = random.permuted(np.tile(np.arange(1, VOCABULARY + 1), (positions, 1)), axis=1)
    return (20 - random.uniform(1, 2.5, (positions, 1)) * np.log(ranks)).astype(np.float32)


def with_noise(logits, deviation):
    return logits + deviation * np.random.default_rng(1).standard_normal(logits.shape, np.float32)


def true_kl(a, b):
    a, b = (log_softmax(each.astype(np.float64), axis=1) for each in (a, b))
    return (np.exp(a) * (a - b)).sum(axis=1)


@pytest.mark.parametrize(("deviation", "findings"), [(0.02, set()), (0.8, {"quality-loss"})])
def test_a_kilobyte_a_position_gives_the_kl_of_the_whole_vocabulary(deviation, findings):
    a = zipf_logits(200)
    b = with_noise(a, deviation)
    result = diff(engine_trace("a", a), engine_trace("b", b), "noise", flags=ANY_LOGITS)
    truth = true_kl(a, b)
    assert result.facts["kl_positions"] == 200
    assert result.facts["kl_mean"] == pytest.approx(truth.mean(), rel=0.02)
    assert result.facts["kl_mean_error"] == pytest.approx(truth.std() / 200**0.5, rel=0.05)
    assert result.facts["kl_p99"] == pytest.approx(np.percentile(truth, 99), rel=0.05)
    assert result.facts["top1_agreement"] == np.mean(a.argmax(1) == b.argmax(1))
    assert set(result.findings) - {"no-tensors"} == findings
    closing = sonde("diff", "a.sonde", "b.sonde", *ANY_LOGITS).stdout.splitlines()[-1]
    assert ("costs quality" in closing) == bool(findings)
    assert Path("a.sonde").stat().st_size < 200 * 1000


def test_logits_that_differ_by_a_constant_or_only_in_the_tail_are_judged_by_probability():
    a = zipf_logits(40)
    trace = engine_trace("a", a)
    assert diff(trace, engine_trace("b", a + 0.25), "noise").facts["kl_mean"] < 1e-7
    b = np.where(a < np.sort(a)[:, [-300]], a + 1, a)
    assert diff(trace, engine_trace("b", b), "noise").facts["kl_mean"] == pytest.approx(
        true_kl(a, b).mean(), rel=0.1
    )


def test_the_worst_position_comes_with_its_text_and_what_each_run_expected():
    a = zipf_logits(30)
    b = a.copy()
    a[17, 5], b[17, 9] = 21, 21.5
    traces = [engine_trace(*each, is_prompt=False) for each in (("a", a), ("b", b))]
    worst, second, *_ = diff(*traces, "noise", flags=ANY_LOGITS).tables["worst_positions"]
    assert (worst["position"], worst["a_best"], worst["b_best"]) == (17, " w5", " w9")
    assert worst["text"] == "".join(f" w{token}" for token in range(10, 18))
    assert worst["b_probability"] == pytest.approx(np.exp(log_softmax(b[17])[9]), rel=1e-4)
    assert second["kl"] == 0


def test_output_that_is_ruined_is_an_error():
    a = zipf_logits(40)
    result = diff(engine_trace("a", a), engine_trace("b", a[::-1]), "diverged")
    assert result.findings["quality-loss"]["severity"] == "error"
    assert 3 < result.facts["kl_mean"] < true_kl(a, a[::-1]).mean()


def test_logits_that_are_not_finite_give_no_mean():
    a = zipf_logits(8)
    a[:, :100] = -np.inf
    b = a.copy()
    b[3, 777] = np.nan
    result = diff(engine_trace("a", a), engine_trace("b", b), "diverged")
    assert (result.facts["kl_mean"], result.facts["kl_p99"]) == (None, None)
    assert result.findings["quality-loss"]["position"] == 3
    assert [row["kl"] for row in result.tables["worst_positions"]][1:] == [0] * 7


def test_without_samples_other_best_tokens_are_still_no_bare_noise(model, generate):
    a = recorded("a", model, flags=[], tokens=40)
    b = recorded("b", generate("--type", "q4_0"), flags=[], follow=a, tokens=40)
    result = diff(a, b, "noise")
    assert result.facts["kl_mean"] is None
    assert "--logits" in result.findings["quality-unknown"]["hint"]


@pytest.mark.parametrize("is_rising", [False, True])
def test_a_sample_is_what_the_format_says(is_rising):
    logits = np.sort(zipf_logits(4)) if is_rising else zipf_logits(4)
    sample = events("logit_sample", trace=engine_trace("a", logits))[3]
    bits = np.arange(VOCABULARY, dtype=np.uint32) * 0x9E3779B1 + 3 * 0x27D4EB2F
    bits = (bits ^ bits >> 15) * 0x85EBCA77
    bits = (bits ^ bits >> 13) * 0xC2B2AE3D
    lowered = logits[3].astype(np.float64) - logits[3].max()
    scores = np.exp(lowered) / (((bits >> 12) + 0.5) / 2**20)
    [kept] = np.nonzero(scores > sample["threshold"])
    next_lower = (np.float32(sample["threshold"]).view(np.int32) - np.int32(2**21)).view(np.float32)
    assert 200 < len(kept) <= 256 < np.sum(scores > next_lower)
    assert np.cumsum(sample["gaps"]).tolist() == kept.tolist()
    assert sample["logits"] == pytest.approx(lowered[kept] * 1024, abs=0.51)
    assert sample["total"] == pytest.approx(np.exp(lowered).sum(), rel=1e-5)


def test_no_text_keeps_no_logits(model):
    trace = recorded("a", model, flags=["--tensors", "--no-text"])
    assert events("values", trace=trace)
    assert not events("logit_sample", "token_text", trace=trace)


def perplexity(name, model, *options, text=TEXT):
    """Returns its log. It leaves a chunk's last position out, and gives no figures under 100."""
    command = [program("llama-perplexity"), "-m", model, "-f", text, "-t", 1, "-c", 104]
    flags = ["-o", f"{name}.sonde", "--positions", "0-102", "--logits"]
    command += ["--chunks", 2, "--kl-divergence-base", "base", *options]
    done = record(*command, flags=flags)
    return done.stdout + done.stderr


def assert_agrees_with(log, facts):
    mean, top = (re.search(rf"{label}: +([\d.]+)", log)[1] for label in ("Mean +KLD", "Same top p"))
    assert facts["kl_mean"] == pytest.approx(float(mean), rel=0.05)
    assert facts["top1_agreement"] == pytest.approx(float(top) / 100, abs=1e-4)


@pytest.mark.parametrize("batch", [32, 208], ids=["several batches", "several sequences"])
def test_every_position_of_llama_perplexity_is_compared(model, generate, batch):
    perplexity("a", model, "-b", batch)
    log = perplexity("b", generate("--type", "q4_0"), "-b", batch, "--kl-divergence")
    result = diff("a.sonde", "b.sonde", "noise", flags=["--top", "all"])
    assert_agrees_with(log, result.facts)
    assert len(result.tables["worst_positions"]) == result.facts["kl_positions"] == 2 * 51
    for row in result.tables["worst_positions"]:
        assert len(row["text"]) >= 8
        assert row["text"] in TEXT.read_text()


def test_the_manuals_commands_run_as_written(generate):
    Path("model-f16.gguf").symlink_to(generate("--type", "f16"))
    Path("model-q4.gguf").symlink_to(generate("--type", "q4_0"))
    Path("text.txt").write_text(TEXT.read_text() * 3)
    path = f"{SONDE.parent}:{program('llama-perplexity').parent}:{os.environ['PATH']}"
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/quality.md").read_text())
    outputs = [
        run("sh", "-ec", block, env={"PATH": path, "LLAMA_ARG_THREADS": "1"}) for block in blocks
    ]
    weights, cache, tensors = (done.stdout for done in outputs)
    assert "the next token at 1,024 positions" in weights
    assert re.search(r"KL divergence [\d.e-]+ ±", cache)
    assert "the tensors that add the most error" in tensors


@pytest.mark.parametrize("flags", [[], ["--logits"]], ids=["plain", "logits"])
def test_a_coarse_cache_is_no_fault_without_tensors(model, flags):
    a = recorded("a", model, flags=flags, tokens=16)
    b = recorded("b", model, *Q4_0_CACHE, flags=flags, follow=a, tokens=16)
    assert bool(diff(a, b, "noise").facts["kl_mean"]) == bool(flags)
    diff(a, b, "diverged", flags=["--tolerance", "0.02"])


def test_a_plain_recording_keeps_no_samples(model):
    trace = recorded("a", model, flags=[])
    assert events("logits", trace=trace)
    assert not events("logit_sample", "token_text", trace=trace)


def requantized(model, base, *overrides):
    options = [word for each in overrides for word in ("--tensor-type", each)]
    run(program("llama-quantize"), *options, model, "mixed.gguf", base, 1)
    return "mixed.gguf"


@pytest.mark.parametrize("weight", ["blk.1.ffn_down.weight", "blk.2.attn_v.weight"])
def test_the_one_coarse_weight_adds_the_most_error(model, weight):
    a = recorded("a", model)
    b = recorded("b", requantized(model, "q8_0", f"{weight}=q4_0"), follow=a)
    result = diff(a, b, "noise")
    first = result.tables["tensors_ranked"][0]
    assert (first["reads"], first["a_type"], first["b_type"]) == (weight, "f32", "q4_0")
    assert result.tables["layers_ranked"][0]["layer"] == first["layer"]
    matrices = [each.name for each in gguf.GGUFReader(model).tensors if len(each.shape) == 2]
    assert sorted(result.by("tensors_ranked", "reads")) == sorted(matrices)
    assert result.facts["kl_positions"] == 4


@pytest.mark.parametrize("heads", ["2", "4"], ids=["rotated", "plain"])
def test_a_coarse_cache_is_named_in_each_layer(generate, heads):
    model = generate("--heads", heads)
    a = recorded("a", model)
    result = diff(a, recorded("b", model, *Q4_0_CACHE, follow=a), "noise")
    ranked = result.tables["tensors_ranked"]
    assert sorted((row["layer"], row["b_type"]) for row in ranked) == [
        (layer, "q4_0") for layer in range(4)
    ]
    assert all(row["added"] > 0.01 for row in ranked)
    assert len(result.tables["layers_ranked"]) == 4


@pytest.mark.heavy
def test_the_kl_of_a_trained_model_is_llama_perplexitys(trained_model):
    def trained(storage):
        return run(ROOT / "scripts/model.sh", storage, env={"MODEL": ""}).stdout.strip()

    request = {"text": "/usr/share/common-licenses/GPL-3"}
    perplexity("a", trained("f16"), **request)
    for model, options, costs_quality in (
        (trained_model, [], False),
        (trained("q2_k"), [], True),
        (trained("f16"), Q4_0_CACHE, False),
    ):
        log = perplexity("b", model, "--kl-divergence", *options, **request)
        result = diff("a.sonde", "b.sonde", "noise")
        assert_agrees_with(log, result.facts)
        assert ("quality-loss" in result.findings) == costs_quality
