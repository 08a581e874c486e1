"""sonde diff and record --follow, on a stock llama.cpp with generated models."""

import re
import shlex
from pathlib import Path

import pytest

import damage
from comparing import diff, discard_output, divergence, place, recorded
from harness import events, record, run, sonde
from llama import PROMPT, completion, program

UP = "blk.2.ffn_up.weight"
UP_PLACE = ("ffn_up-2", "MUL_MAT", 2)
EPSILON = "attention.layer_norm_rms_epsilon"
RANDOM = ["--temp", "5", "--seed"]


@pytest.fixture(scope="module")
def quantized(generate):
    return generate("--type", "q8_0")


def sampled(trace):
    return [event["id"] for event in events("token", trace=trace)]


@pytest.mark.parametrize("options", [[], ["-t", "3"]])
def test_the_same_computation_is_identical(model, options):
    result = diff(recorded("a", model), recorded("b", model, *options), "identical")
    assert not result.findings
    assert result.facts["share_compared"] == result.facts["top1_agreement"] == 1
    assert result.facts["tokens_compared"] == 4
    assert result.facts["weights_compared"] == 4 * 9 + 3


@pytest.mark.parametrize(
    "options", [["-ub", "2"], ["-fa", "off"], ["-ctk", "q8_0", "-ctv", "q8_0"]], ids=" ".join
)
def test_other_settings_are_no_fault(generate, options):
    model = generate("--heads", "2")  # llama.cpp rotates a quantized cache if heads are 64 wide
    a = recorded("a", model)
    result = diff(a, recorded("b", model, *options, follow=a), "identical", "noise")
    assert not result.findings
    assert result.facts["share_compared"] > 0.9
    assert result.by("settings")["command"]["b"] == "… " + " ".join(options)


@pytest.mark.parametrize("flags", [[], ["--ignore-weights"]])
@pytest.mark.parametrize("factor", [1.1, 100, -1])
def test_a_scaled_weight_is_named(quantized, factor, flags):
    a = recorded("a", quantized)
    result = diff(a, recorded("b", damage.scaled(quantized, UP, factor)), "diverged", flags=flags)
    found = divergence(result)
    assert place(found) == UP_PLACE
    assert (found["weight"], found["error_before"]) == (UP, 0)
    assert found["gain"] == pytest.approx(abs(factor), rel=0.01)
    assert list(result.by("weights")) == ([] if flags else [UP])


@pytest.mark.parametrize("storage", ["f32", "q8_0"])
def test_a_nan_weight_is_named(generate, storage):
    model = generate("--type", storage)
    a, b = recorded("a", model), recorded("b", damage.with_nan(model, UP))
    result = diff(a, b, "diverged", flags=["--ignore-weights"])
    assert place(divergence(result)) == UP_PLACE
    assert "Only A's values are finite" in divergence(result)["message"]


def test_a_wrong_rope_base_is_named_with_both_bases(model):
    a, b = recorded("a", model), recorded("b", model, "--rope-freq-base", "500000")
    found = divergence(diff(a, b, "diverged"))
    assert (*place(found), found["position"]) == ("Qcur-0", "ROPE", 0, 1)
    assert "freq_base=10000" in found["a_parameters"].split()
    assert "freq_base=500000" in found["b_parameters"].split()


def test_a_fault_in_what_is_not_compared_is_named_by_its_parameters(generate):
    """Attention's scores have no sketch."""
    model = generate("--granite")
    a = recorded("a", model, "-fa", "off")
    scale = ["--override-kv", "granite.attention.scale=float:0.5"]
    found = divergence(diff(a, recorded("b", model, "-fa", "off", *scale), "diverged"))
    assert (*place(found), found["shows_in"]) == ("kq_soft_max-0", "SOFT_MAX", 0, "kqv-0")
    assert "scale=0.5" in found["b_parameters"].split()
    result = diff(recorded("c", model), "b.sonde", "diverged")
    found = divergence(result)
    assert (found["tensor"], found["shows_in"]) == ("kq_soft_max-0", "kqv_out-0")
    assert (found["setting"], found["b_setting"]) == ("attention.scale", "0.5")


@pytest.fixture(scope="module")
def four_bits(generate):
    return generate("--type", "q4_0")


@pytest.mark.parametrize(
    ("options", "op", "setting", "values"),
    [
        ("--rope-freq-base 10200", "ROPE", "rope.freq_base", ("10000", "10200")),
        ("--rope-scale 2", "ROPE", "rope.scaling.type", ("none", "linear")),
        (f"--override-kv llama.{EPSILON}=float:1e-6", "RMS_NORM+MUL", EPSILON, ("1e-05", "1e-06")),
    ],
)
def test_no_noise_hides_what_an_op_was_given(model, four_bits, options, op, setting, values):
    a = recorded("a", model)
    result = diff(a, recorded("b", four_bits, *options.split(), follow=a), "diverged")
    assert list(result.findings) == ["divergence"]
    found = divergence(result)
    assert (found["op"], found["layer"], found["setting"]) == (op, 0, setting)
    assert (found["a_setting"], found["b_setting"]) == values
    result = diff(a, "b.sonde", "noise", flags=["--tolerance", "10"])
    assert result.findings["config-differs"]["severity"] == "warning"


def test_another_window_is_a_fault_once_it_is_full(generate):
    narrow, wide = generate("--window", "12"), generate("--window", "64")
    result = diff(recorded("a", narrow, tokens=1), recorded("b", wide, tokens=1), "identical")
    assert "will part at position 12" in result.findings["config-differs"]["message"]
    a = recorded("a", narrow, tokens=12)
    found = divergence(diff(a, recorded("b", wide, tokens=12, follow=a), "diverged"))
    assert (found["op"], found["layer"], found["position"]) == ("FLASH_ATTN_EXT", 0, 12)
    assert (found["a_setting"], found["b_setting"]) == ("12", "64")


def test_a_sum_is_held_to_the_errors_of_its_terms(generate):
    """With a fifth of each branch, the error is less than twice that of four bits."""
    a = recorded("a", generate("--granite"))
    quantized = generate("--granite", "--type", "q4_0")
    diff(a, recorded("b", quantized, follow=a), "noise")
    scale = ["--override-kv", "granite.residual_scale=float:0.2"]
    found = divergence(diff(a, recorded("b", quantized, *scale, follow=a), "diverged"))
    assert place(found) == ("ffn_inp-0", "ADD", 0)


def test_large_scores_of_attention_may_magnify_noise(model, generate):
    def sharpened(path, name):
        return damage.scaled(path, "blk.0.attn_q.weight", 40, f"{name}.gguf")

    a = recorded("a", sharpened(model, "a"), tokens=16)
    b = recorded("b", sharpened(generate("--type", "q8_0"), "b"), tokens=16, follow=a)
    rows = [row for row in diff(a, b, "noise").tables["tensors"] if row["layer"] == 0]
    errors = {row["key"]: row["error"] for row in rows}
    assert errors["attention"] > 8 * errors["Qcur ROPE"]


def test_a_split_file_is_compared_in_all_its_parts(model):
    def split(path, name):
        run(program("llama-gguf-split"), "--split-max-tensors", 15, path, name)
        return f"{name}-00001-of-00003.gguf"

    a = recorded("a", model)
    Path("model-00001-of-00003").mkdir()
    result = diff(a, recorded("b", split(model, "model-00001-of-00003/whole")), "identical")
    assert result.facts["weights_compared"] == 4 * 9 + 3
    last = "blk.3.ffn_down.weight"
    result = diff(a, recorded("b", split(damage.scaled(model, last, 1.1), "bad")), "diverged")
    assert list(result.by("weights")) == [divergence(result)["weight"]] == [last]


def test_operations_that_a_filter_left_out_are_named_and_their_noise_allowed(model, quantized):
    flags = ["--tensors", "--only", "l_out-*"]
    a = recorded("a", model, flags=flags)
    diff(a, recorded("b", quantized, flags=flags, follow=a), "noise")
    b = recorded("b", damage.scaled(model, UP, 3), flags=flags)
    assert place(divergence(diff(a, b, "diverged"))) == UP_PLACE
    result = diff(a, b, "diverged", flags=["--ignore-weights"])
    assert divergence(result)["tensor"] == "l_out-2"
    assert "from attn_norm-2 (RMS_NORM+MUL, layer 2) to ffn_out-2" in divergence(result)["message"]
    assert {row["layer"] for row in result.tables["not_compared"]} == {2, None}
    assert "ffn_up-2" in result.by("not_compared", "tensor")


def test_rows_without_sketches_that_agree_hide_no_fault(model):
    a = recorded("a", model, flags=["--watch"])
    diff(a, recorded("b", model, flags=["--watch"]), "identical")
    diff(
        a,
        recorded("b", damage.scaled(model, UP, 100), flags=["--watch"]),
        "diverged",
        flags=["--ignore-weights"],
    )


def test_a_doubled_bos_is_named_at_its_token(model):
    result = diff(recorded("a", model), recorded("b", model, prompt="<s>" + PROMPT), "diverged")
    found = divergence(result)
    assert (found["stage"], found["position"], found["b_token"]) == ("prompt", 1, 1)
    assert "B has its first token, BOS, twice" in divergence(result)["message"]


def test_dumps_give_exact_errors_and_the_worst_element(model):
    flags = ["--tensors", "--dump", "ffn_up-2"]
    a, b = (
        recorded("a", model, flags=flags),
        recorded("b", damage.scaled(model, UP, 3), flags=flags),
    )
    found = divergence(diff(a, b, "diverged"))
    assert found["is_exact"]
    assert found["error_after"] == pytest.approx(2, rel=1e-4)
    assert found["b_value"] == pytest.approx(3 * found["a_value"], rel=1e-4)


def test_layers_are_ranked_between_two_quantizations(model, four_bits):
    a = recorded("a", model)
    result = diff(a, recorded("b", four_bits, follow=a), "noise")
    added = [row["added"] for row in result.tables["layers_ranked"]]
    assert len(added) == 4
    assert added == sorted(added, reverse=True)
    assert min(added) > 0.01


def test_a_tolerance_or_a_third_run_sets_the_noise(model, quantized):
    a = recorded("a", model)
    b, other = recorded("b", quantized, follow=a), recorded("c", model, "-fa", "off", follow=a)
    diff(a, b, "noise")
    diff(a, b, "noise", flags=["--tolerance", "50%"])
    diff(a, b, "noise", flags=["--baseline", b])
    for flags in (["--tolerance", "1e-4"], ["--baseline", other]):
        assert divergence(diff(a, b, "diverged", flags=flags))["op"] == "GET_ROWS"


def test_comparison_stops_where_tokens_part_unless_they_are_followed(model):
    a, b = recorded("a", model, *RANDOM, 1), recorded("b", model, *RANDOM, 2)
    assert sampled(a) != sampled(b)
    parted = diff(a, b, "noise")
    assert f"--follow {a}" in parted.findings["tokens-part"]["hint"]

    followed = diff(a, recorded("c", model, *RANDOM, 2, follow=a), "identical")
    assert sampled("c.sonde") == sampled(a)
    assert followed.facts["rows_compared"] > parted.facts["rows_compared"]


def test_a_trace_without_token_ids_cannot_be_followed(model):
    a = recorded("a", model, flags=["--no-text"])
    assert "--no-text" in record(*completion(model), flags=["--follow", a], status=2).stderr
    assert "absent" in record(*completion(model), flags=["--follow", "absent"], status=2).stderr


def test_a_flip_between_experts_is_no_fault_but_a_wrong_router_is(generate):
    model = generate("--experts", "16", "--type", "q8_0")
    a = recorded("a", model, tokens=64)
    result = diff(a, recorded("b", model, "-fa", "off", tokens=64, follow=a), "noise")
    assert list(result.findings) == ["expert-flip"]
    assert 0.8 < result.facts["share_compared"] < 1

    c = recorded("c", damage.scaled(model, "blk.0.ffn_gate_inp.weight", -1), follow=a)
    found = divergence(diff(a, c, "diverged", flags=["--ignore-weights"]))
    assert place(found) == ("ffn_moe_logits-0", "MUL_MAT", 0)


@pytest.mark.parametrize(
    ("flags", "reason"), [(["--layers", "2"], "number of layers"), (["--seed", "1"], "one shape")]
)
def test_unrelated_models_are_incomparable(model, generate, flags, reason):
    result = diff(recorded("a", model), recorded("b", generate(*flags)), "incomparable")
    assert reason in result.findings["incomparable"]["message"]


def test_a_model_that_agrees_does_not_speak_for_one_that_cannot_be_compared(model, generate):
    def beside(trace, other, only):
        commands = [[*completion(own, 2, threads=1), "-c", 256] for own in (model, other)]
        script = "; ".join(shlex.join(map(str, command)) for command in commands)
        flags = ["--tensors", "-o", trace, "--only", f"l_out-3,{only}"]
        record("sh", "-c", script, flags=flags, preexec_fn=discard_output)
        return trace

    shallow = generate("--layers", "2")
    a = beside("a.sonde", shallow, "ffn_up-*")
    unrelated = beside("b.sonde", generate("--seed", "1"), "ffn_up-*")
    unpaired = beside("c.sonde", shallow, "ffn_gate-*")
    for b in (unrelated, unpaired):
        models = diff(a, b, "incomparable").tables["models"]
        assert [row["verdict"] for row in models] == ["identical", "incomparable"]


@pytest.mark.parametrize("shared", ["", ",embd"])
def test_traces_whose_tensors_pair_nowhere_are_incomparable(model, quantized, shared):
    a = recorded("a", model, flags=["--tensors", "--only", f"ffn_up-*{shared}"])
    b = recorded("b", quantized, flags=["--tensors", "--only", f"ffn_gate-*{shared}"], follow=a)
    assert list(diff(a, b, "incomparable").findings) == ["no-shared-tensors"]


def test_traces_of_nothing_are_not_alike():
    record("true")
    diff("trace.sonde", "trace.sonde", "incomparable")


def test_without_tensors_tokens_and_times_are_compared(model):
    a, b = recorded("a", model, flags=[]), recorded("b", model, flags=[])
    result = diff(a, b, "identical")
    assert (result.facts["tensors_compared"], result.facts["tokens_compared"]) == (0, 4)
    assert "--tensors" in result.findings["no-tensors"]["hint"]
    assert re.search(r"by op: one run each.*\n.*\n[A-Z]+", sonde("diff", a, b).stdout)
    diff(a, recorded("c", damage.scaled(model, UP, 100), flags=[]), "diverged")


@pytest.mark.parametrize(
    "text", ["ffn_up = -\n", "\ufeff# ours\r\n\r\n  'ffn_up'\t=\t-  # not this one"]
)
def test_a_map_may_leave_a_tensor_out(model, text):
    a, b = recorded("a", model), recorded("b", damage.scaled(model, UP, 100))
    Path("names.map").write_text(text)
    result = diff(a, b, "diverged", flags=["--ignore-weights", "--map", "names.map"])
    assert "ffn_up" not in result.by("tensors", "key")
    assert (divergence(result)["op"], divergence(result)["not_compared"]) == ("SWIGLU", 1)
    assert "was not compared: ffn_up-2 (MUL_MAT)." in divergence(result)["message"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a = b\nc\n", "line 2: expected NAME = NAME"),
        (b"a =\n", "line 1"),
        (b"a = b = c\n", "line 1"),
        (b"a = b\ra = c\r", "line 1"),
        (b"a = b\n\na = c\n", "line 3: a is already mapped to b"),
        (b"a = b\0c\n", "UTF-8"),
        ("a = b\n".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_map_is_named(content, words):
    Path("names.map").write_bytes(content)
    assert words in sonde("diff", "a", "b", "--map", "names.map", status=2).stderr


def test_a_name_in_the_map_that_no_tensor_has_is_named(model):
    a = recorded("a", model)
    Path("names.map").write_text("ffn_up = up\nfnn_gate = gate\n")
    result = diff(a, a, "identical", flags=["--map", "names.map"])
    assert "fnn_gate" in result.findings["unused-name"]["message"]
    assert "ffn_up" not in result.findings["unused-name"]["message"]
    sonde("diff", a, a, "--map", "names.map", "--strict", status=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a"], "two traces"),
        (["a", "b"], "cannot open a"),
        (["a", "b", "--map", "absent"], "cannot open absent"),
        (["a", "b", "--map", "."], "cannot read ."),
        (["a", "b", "--tolerance", "-1"], "relative error"),
        (["a", "b", "--tolerance", "1", "--baseline", "c"], "give one"),
    ],
)
def test_bad_usage_is_named(arguments, words):
    assert words in sonde("diff", *arguments, status=2).stderr
