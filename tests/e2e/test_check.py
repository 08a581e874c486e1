"""The values of one run: record --tensors, sonde check, the tensors view and dumps."""

import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import xxhash

import specification
from checking import DUMP, assert_evidence, check, read_dump
from comparing import diff, divergence
from harness import FIXTURES, TRACE, events, record, report, run, sonde
from llama import PROMPT, completion, lavapipe, program, sleeping_at_fences

LAYERS, PROMPT_TOKENS, TOKENS = 4, 10, 3
POSITIONS = list(range(PROMPT_TOKENS + TOKENS - 1))
ENGINE = FIXTURES / "toy_engine"
UP = "blk.2.ffn_up.weight"


def record_llama(model, *flags, options=(), **settings):
    return record(*completion(model, TOKENS, **settings), "-c", 256, *options, flags=flags)


def weights_of(model, mode="r"):
    return {tensor.name: tensor.data for tensor in gguf.GGUFReader(model, mode).tensors}


def editable(model):
    """The weights of a copy, which is named edited.gguf."""
    return weights_of(shutil.copy(model, "edited.gguf"), "r+")


def with_nan(model):
    weight = editable(model)[UP]
    if weight.dtype == np.uint8:
        weight[5, :2] = np.array([np.nan], np.float16).view(np.uint8)  # the scale of a block
    else:
        weight[5, 7] = np.nan
    return "edited.gguf"


def sketch_of(row):
    """As docs/format.md defines it."""
    groups = np.pad(row.astype(float), (0, -len(row) % 32)).reshape(-1, 32)
    bits = np.arange(1, len(groups) + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    bits = (bits ^ bits >> 15) * np.uint32(0x85EBCA77)
    bits ^= bits >> 13
    return np.where(bits[:, None] >> np.arange(32) & 1, -groups, groups).sum(axis=0)


def checksums():
    ops = {node["node"]: node["op"].split("+")[-1] for node in events("node")}
    return {(e["name"], ops[e["node"]], e["position"]): e["checksum"] for e in events("values")}


@pytest.mark.parametrize("attention", ["on", "off"])
def test_a_healthy_model_raises_nothing(model, attention):
    record_llama(model, "--tensors", options=["-fa", attention])
    result = check(0, "--strict")
    assert result.findings == {}
    assert result.facts["tensor_rows"] == len(events("values")) > 13 * LAYERS * PROMPT_TOKENS
    assert "RMS_NORM+MUL" in {row["op"] for row in report("tensors").tables["tensors"]}
    assert "times include the reading of tensors" in sonde("report").stdout


@pytest.mark.parametrize("threads", [1, 2])
def test_logits_keep_their_bits_and_are_dumped_as_they_are(model, threads):
    command = [program("llama-debug"), "-m", model, "-p", PROMPT, "-t", threads, "--save-logits"]
    run(*command, "--logits-output-dir", "plain")
    record(*command, "--logits-output-dir", "recorded", flags=["--dump", "result_output"])
    plain = Path("plain/llamacpp-model.bin").read_bytes()
    assert Path("recorded/llamacpp-model.bin").read_bytes() == plain
    assert read_dump()["result_output.MUL_MAT"][-1].tobytes() == plain


def test_the_text_is_that_of_a_plain_run(model):
    assert record(*completion(model), flags=["--tensors"]).stdout == run(*completion(model)).stdout


@pytest.mark.alone
def test_workers_read_the_same_values_as_the_eval_callback(model):
    """A worker that read too late would see what the next node wrote."""
    record_llama(model, "--tensors", "--ops", "callback")
    expected = checksums()
    for threads in (1, 2, 3):
        record_llama(model, "--tensors", threads=threads)
        found = checksums()
        assert found.items() <= expected.items()
        assert {op for _, op, _ in expected.keys() - found.keys()} == {"RMS_NORM"}


@pytest.mark.parametrize("ubatch", [512, 4])
def test_dumps_are_what_numpy_computes_from_the_weights(model, ubatch):
    record_llama(model, "--dump", f"embd,ffn_inp-2,ffn_norm-2,{UP}", options=["-ub", ubatch])
    dump, weights = read_dump(), weights_of(model)
    for name in ("embd.GET_ROWS", "ffn_inp-2.ADD", "ffn_norm-2.MUL", "ffn_up-2.MUL_MAT"):
        assert list(dump[f"{name}.positions"]) == POSITIONS
    assert len(dump) == 8
    parts = [part for part in events("sequence") if part["phase"] in {"prefill", "decode"}]
    tokens = [token for part in parts for token in part["tokens"]]
    assert np.array_equal(dump["embd.GET_ROWS"], weights["token_embd.weight"][tokens])
    x = dump["ffn_inp-2.ADD"]
    normed = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * weights["blk.2.ffn_norm.weight"]
    np.testing.assert_allclose(dump["ffn_norm-2.MUL"], normed, atol=1e-5)
    np.testing.assert_allclose(dump["ffn_up-2.MUL_MAT"], normed @ weights[UP].T, atol=1e-4)
    sonde("export", "-f", "safetensors", "-o", "again")
    assert Path("again").read_bytes() == DUMP.read_bytes()


@pytest.mark.parametrize("cache", [[], ["-np", 3]], ids=["unified", "apart"])
def test_requests_that_share_a_batch_keep_their_own_rows(model, cache):
    prompts = f"{PROMPT}\nhello world\na big red ball"
    command = [program("llama-embedding"), "-m", model, "-p", prompts, "--pooling", "mean"]
    record(*command, "-t", 2, *cache, flags=["--dump", "embd"])
    dump, table = read_dump(), weights_of(model)["token_embd.weight"]
    parts = [part for part in events("sequence") if part["phase"] == "prefill"]
    for prefix, part in zip(["", "request1.", "request2."], parts, strict=True):
        assert np.array_equal(dump[f"{prefix}embd.GET_ROWS"], table[part["tokens"]])
        assert list(dump[f"{prefix}embd.GET_ROWS.positions"]) == list(range(part["count"]))


def test_statistics_and_sketches_are_those_of_the_dumped_rows(model):
    """The logits do not fill their last group of 32."""
    record_llama(model, "--dump", "l_out-*,result_output", "--only", "l_out-*")
    dump, rows = read_dump(), events("values")
    assert len(rows) == (LAYERS - 1) * len(POSITIONS) + 2 * TOKENS
    for event in rows:
        name = event["name"] + (".ADD" if event["name"].startswith("l_out") else ".MUL_MAT")
        row = dump[name][list(dump[f"{name}.positions"]).index(event["position"])].astype(float)
        *figures, unit = event["figures"]
        expected = [row.min(), row.max(), row.mean(), row.std(), np.linalg.norm(row)]
        assert figures == pytest.approx(expected, rel=1e-5, abs=1e-6)
        assert event["count"] == len(row)
        assert max(map(abs, event["sketch"])) == 32767
        np.testing.assert_allclose(np.array(event["sketch"]) * unit, sketch_of(row), atol=unit)
    stored = [
        fields for name, _, fields in specification.read(TRACE.read_bytes()) if name == "values"
    ]
    assert [fields["sketch"] for fields in stored] == [event["sketch"] for event in rows]

    layers = report("tensors").by("tensor_layers", "layer")
    assert list(layers) == [*range(LAYERS), None]
    values = dump["l_out-1.ADD"].astype(float)
    found = [layers[1][key] for key in ("min", "max", "std", "f16_share")]
    expected = [values.min(), values.max(), values.std(), np.abs(values).max() / 65504]
    assert found == pytest.approx(expected, rel=1e-5)
    assert layers[1]["position"] == np.abs(values).max(axis=1).argmax()
    narrowed = report("tensors", "--layer", 1, "--tokens", "2-4").tables["tensor_layers"]
    assert [(row["layer"], row["rows"]) for row in narrowed] == [(1, 3)]


def test_weights_are_hashed_as_the_file_holds_them(generate):
    model = generate("--type", "q8_0")
    record_llama(model, "--tensors")
    hashes = {name: xxhash.xxh3_64_intdigest(w.tobytes()) for name, w in weights_of(model).items()}
    assert {event["name"]: event["hash"] for event in events("weight")} == hashes
    settings = {event["name"]: event["value"] for event in events("setting")}
    assert (settings["llama.block_count"], settings["context size"]) == ("4", "256")


@pytest.mark.parametrize("storage", ["f32", "q8_0"])
@pytest.mark.parametrize("ops", ["auto", "callback"])
def test_a_nan_weight_is_named_once(generate, storage, ops):
    record_llama(with_nan(generate("--type", storage)), "--tensors", "--ops", ops)
    result = check(1)
    codes = [row["code"] for row in result.tables["findings"]]
    assert [code for code in codes if code in {"nan", "inf", "bad-weight"}] == ["nan"]
    finding = result.findings["nan"]
    assert_evidence(finding, tensor="ffn_up-2", op="MUL_MAT", layer=2, position=0, weight=UP)
    # Quantising the next product's input turns NaN into a number.
    assert_evidence(finding, inputs_finite=True, vanishes=storage == "q8_0")


def test_a_nan_in_one_tokens_embedding(model):
    record_llama(model)
    token = next(part for part in events("sequence") if part["phase"] == "prefill")["tokens"][6]
    editable(model)["token_embd.weight"][token, 0] = np.nan
    record_llama("edited.gguf", "--tensors", options=["-ub", 4])
    assert_evidence(check(1).findings["nan"], tensor="embd", position=6, weight="token_embd.weight")

    # Later tokens meet it in the cache, so nothing can be said of their inputs.
    record_llama("edited.gguf", "--tensors", "--tokens", "8-9")
    assert_evidence(check(1).findings["nan"], layer=0, position=8, inputs_finite=None)


def test_a_nan_weight_that_no_token_met_is_reported(model):
    editable(model)["token_embd.weight"][100, 0] = np.nan
    record_llama("edited.gguf", "--tensors")
    findings = check(1).findings
    assert list(findings) == ["bad-weight"]
    assert_evidence(findings["bad-weight"], weight="token_embd.weight")


def test_an_overflow_with_finite_inputs(model):
    weights = editable(model)
    weights[UP] *= 1e20
    weights["blk.2.ffn_gate.weight"] *= 1e20
    record_llama("edited.gguf", "--tensors")
    assert_evidence(check(1).findings["inf"], op="SWIGLU", layer=2, position=0, weight=None)


def test_values_past_f16_warn_and_explain_an_overflow_in_the_cache(model):
    editable(model)["blk.1.attn_v.weight"] *= 1e5
    record_llama("edited.gguf", "--tensors", options=["-fa", "off", "-ctv", "f32"])
    assert_evidence(check(0).findings["f16-range"], tensor="Vcur-1", position=0)
    check(1, "--strict")

    record_llama("edited.gguf", "--tensors")
    findings = check(1).findings
    origin = findings.get("nan") or findings["inf"]
    assert_evidence(origin, op="FLASH_ATTN_EXT", layer=1, inputs_finite=None)
    assert "Vcur-1 (MUL_MAT, layer 1) does not fit f16" in origin["message"]


def test_a_nans_cause_is_sought_among_its_inputs(model):
    """The gate's values are past f16's limit, but the product that overflows does not read them."""
    weights = editable(model)
    weights["blk.2.ffn_gate.weight"] *= 1e6
    weights[UP][5] = 3e38
    for flags in (["--tensors"], ["--tensors", "--layer", 2]):
        record_llama("edited.gguf", *flags)
        findings = check(1).findings
        origin = findings.get("nan") or findings["inf"]
        assert_evidence(origin, tensor="ffn_up-2", inputs="ffn_norm-2", inputs_finite=True)
    record_llama("edited.gguf", "--tensors", "--only", "ffn_swiglu-*,ffn_gate-*")
    findings = check(1).findings
    origin = findings.get("nan") or findings["inf"]
    assert origin["inputs_finite"] is None
    assert "Its input ffn_up-2 (MUL_MAT, layer 2) was not recorded" in origin["message"]


def test_filters_choose_by_name_layer_and_position(model):
    record_llama(
        model, "--tensors", "--only", "*.ffn_up.*,l_out*", "--layer", "1-2", "--tokens", "9-10"
    )
    names = ["ffn_up-1", "ffn_up-2", "l_out-1", "l_out-2"]
    found = sorted((event["name"], event["position"]) for event in events("values"))
    assert found == [(name, position) for name in names for position in (9, 10)]


def test_a_trace_without_tensors_says_how_to_get_them(model):
    record_llama(model)
    assert "--tensors" in check(0).findings["no-tensors"]["hint"]
    assert "--dump" in sonde("export", "-f", "safetensors", "-o", DUMP, status=2).stderr
    assert "no whole tensors" in record_llama(model, "--dump", "x", "--only", "x").stderr
    assert "--only" in check(0).findings["no-tensors"]["hint"]
    assert not DUMP.exists()


def test_watching_takes_a_snapshot_at_the_first_nan(model):
    snapshot = Path("trace.1.sonde")
    record_llama(model, "--watch", "--ring", "1M")
    rows = events("values")
    assert {row["name"] for row in rows} == {
        "result_output",
        *(f"l_out-{n}" for n in range(LAYERS)),
    }
    assert not any(row["sketch"] for row in rows)
    assert not snapshot.exists()

    record_llama(with_nan(model), "--watch", "--ring", "1M", threads=1)
    findings = check(1, trace=snapshot).findings
    assert_evidence(findings["nan"], tensor="l_out-2", position=0, inputs_finite=None)
    assert_evidence(findings["bad-weight"], weight=UP)


def test_logits_from_before_a_nan_do_not_show_that_it_vanishes(model):
    record_llama(model)
    sampled = report("tokens").tables["tokens"][0]["id"]
    editable(model)["token_embd.weight"][sampled, 0] = np.nan
    record_llama("edited.gguf", "--tensors", "--ring", "4M")
    assert_evidence(check(1).findings["nan"], position=PROMPT_TOKENS, vanishes=False)
    early = check(1, trace="trace.1.sonde").findings["nan"]
    assert_evidence(early, tensor="embd", position=PROMPT_TOKENS)
    assert early["vanishes"] is not True


def test_a_ring_that_has_come_round_still_names_the_weight(model):
    record(*completion(with_nan(model), 300), flags=["--watch", "--ring", "256K"])
    result = check(1)
    assert result.facts["overwritten"] > 0
    assert result.findings["nan"]["position"] > PROMPT_TOKENS
    assert_evidence(result.findings["bad-weight"], weight=UP)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--only", "l_out-*"], "add --tensors"),
        (["--layer", "1"], "add --tensors"),
        (["--tokens", "1"], "add --tensors"),
        (["--tensors", "--layer", "many"], "--layer"),
        (["--tensors", "--tokens", "5-2"], "--tokens"),
        (["--tensors", "--watch"], "give one of them"),
        (["--tensors", "--ops", "off"], "--ops off"),
        (["--dump", "*", "--no-text"], "--no-text"),
        (["--logits", "--no-text"], "--no-text"),
    ],
)
def test_bad_flags_are_refused_before_the_command_runs(flags, complaint):
    assert complaint in record("touch", "ran", flags=flags, status=2).stderr
    assert not list(Path().iterdir())


def test_an_engines_steps_are_recorded_and_masked_logits_are_healthy():
    record(ENGINE, "masked", flags=["--tensors"])
    assert check(0).findings == {}
    assert {tuple(e["not_finite"]) for e in events("values")} == {(), (0, 50, 50)}
    record(ENGINE, "poisoned", "inf", flags=["--tensors"])
    assert_evidence(check(1).findings["inf"], tensor="ffn_out-4", position=4, layer=4)
    record(ENGINE, "careless", flags=["--tensors"])


def test_an_engine_gives_the_values_of_an_operation():
    assert record(ENGINE, "divides", 0).stdout == "not wanted\n"
    assert events("values") == []
    assert record(ENGINE, "divides", 1, flags=["--dump", "ratio-*"]).stdout == "wanted\n"
    assert read_dump()["ratio-2.DIV"].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert run(ENGINE, "divides", 0, "own.sonde").stdout == "wanted\n"
    finding = check(1, trace="own.sonde").findings["inf"]
    assert_evidence(finding, tensor="ratio-2", op="DIV", layer=2, position=1)


def test_an_engine_names_the_inputs_of_its_operations():
    """It gives a sum and a quotient, but no values of the divisor that lies between them."""
    for name, divisor in {"a": 1, "b": 2, "trace.sonde": 0}.items():
        record(ENGINE, "names_inputs", divisor, flags=["--tensors", "-o", name])
    finding = check(1).findings["inf"]
    assert_evidence(finding, tensor="ratio-0", inputs="sum-0, divisor-0", inputs_finite=None)
    assert "Its input divisor-0 (SQRT, layer 0) was not recorded" in finding["message"]
    assert "not compared: divisor-0 (SQRT)." in divergence(diff("a", "b", "diverged"))["message"]


@pytest.mark.heavy
def test_the_large_activations_of_a_trained_model_raise_nothing(trained_model):
    record_llama(trained_model, "--tensors")
    assert check(0, "--strict").findings == {}
    assert report("tensors").tables["tensors"][0]["magnitude"] > 1000


@pytest.mark.heavy
def test_an_older_llama_cpp(model):
    record_llama(model, "--tensors", build=5649)
    assert check(0, "--strict").findings == {}
    record_llama(with_nan(model), "--tensors", build=5649)
    assert_evidence(check(1).findings["nan"], tensor="ffn_up-2", weight=UP)


@pytest.mark.heavy
def test_a_gpus_values_are_read_through_the_callback(model):
    command = [*completion(with_nan(model), 2, build=9222), "-dev", "Vulkan0", "-ngl", 99]
    record(*command, flags=["--tensors"], env=lavapipe() | sleeping_at_fences())
    findings = check(1).findings
    assert_evidence(findings["nan"], tensor="ffn_up-2", backend="Vulkan0", weight=UP)
    assert "fusion off" in findings["eval-callback"]["hint"]
    assert "untimed-backend" not in findings


@pytest.mark.heavy
def test_gpus_that_share_each_tensor_are_not_stopped_between_nodes(model):
    """ggml would leave their partial sums unadded, and abort if one were read."""
    split = ["-dev", "Vulkan0,Vulkan1", "-sm", "tensor", "-fit", "off", "-c", 256, "--no-warmup"]
    command = [*completion(model, 4, "Once", threads=1, build=9222), *split]
    env = lavapipe() | sleeping_at_fences() | {"GGML_VK_VISIBLE_DEVICES": "0,0"}
    text = run(*command, env=env).stdout
    assert record(*command, flags=["--verify"], env=env).stdout == text
    assert "-sm layer" in report().all_findings["untimed-backend"]["hint"]
    for flags in (["--ops", "callback"], ["--tensors"]):
        assert record(*command, flags=flags, env=env).stdout == text
        assert report().all_findings["tensor-parallel"]["severity"] == "warning"
    assert "eval-callback" not in check(1, "--strict").all_findings
