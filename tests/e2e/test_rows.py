"""Whose each row of a ggml graph is, which rows hold masks, and what each node reads."""

import re
import shutil
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest

import damage
from checking import assert_evidence, check, read_dump
from comparing import diff, discard_output, divergence, recorded
from harness import CACHE, ROOT, events, need, record, report, run
from llama import PROMPT, completion, lavapipe, program, sleeping_at_fences
from other_models import SIDE, description, picture, write_encoder, write_mamba

NO_TOKEN = 4
UP = "blk.2.ffn_up.weight"


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder") / "encoder.gguf")


def rows_of_tokens():
    """The size of each row that is said to be a token's. Nameless nodes go by their order."""
    ops = {node["node"]: node["op"] for node in events("node")}
    rows = {}
    for row in sorted(events("values"), key=lambda row: (row["pass"], row["order"])):
        # Until they are masked, a token's scores take in the later tokens of its graph.
        if not row["flags"] & NO_TOKEN and not row["name"].startswith("kq-"):
            name = re.sub(r"node_\d+", "node", row["name"])
            key = (name, ops[row["node"]], row["request"], row["position"])
            rows.setdefault(key, []).append(row["figures"][4])
    return rows


def assert_same_rows(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for key, sizes in expected.items():
        assert found[key] == pytest.approx(sizes, rel=tolerance), key


@pytest.mark.parametrize(
    ("shape", "options", "tolerance"),
    [
        ([], ["-fa", "off"], 1e-3),
        (["--experts", "4"], [], 1e-2),
        (["--heads", "2"], ["-ctk", "q8_0", "-ctv", "q8_0"], 3e-2),
    ],
    ids=["scores", "experts", "rotations"],
)
def test_a_tokens_rows_are_those_that_it_has_alone(generate, shape, options, tolerance):
    """Graphs of 4 and of 2 tokens have as many tokens as heads, or as experts."""
    command = [*completion(generate("--layers", "2", *shape), 2), "-c", 256, *options]
    flags = ["--tensors", "--layer", 0]
    record(*command, "-ub", 1, flags=flags)
    alone = rows_of_tokens()
    record(*command, "-ub", 4, flags=flags)
    assert_same_rows(rows_of_tokens(), alone, tolerance)
    assert not any(row["flags"] & NO_TOKEN for row in events("values"))


def perplexity(model):
    """Of two sequences that repeat tokens. Only the second half of each needs logits."""
    words = np.random.default_rng(0).choice(["dog", "cat", "bird"], 600)
    Path("text").write_text(" ".join(words))
    command = [program("llama-perplexity"), "-m", model, "-f", "text"]
    return [*command, "-c", 256, "--chunks", 2, "-t", 1]


@pytest.mark.parametrize("cache", ["--no-kv-unified", "--kv-unified"])
def test_sequences_that_repeat_tokens_keep_their_own_rows(model, cache):
    flags = ["--dump", "l_out-*", "--only", "l_out-*"]
    record(*perplexity(model), "-b", 256, flags=flags)
    in_turn = read_dump()
    record(*perplexity(model), "-b", 512, "-ub", 96, cache, flags=flags)
    together = read_dump()
    assert together.keys() == in_turn.keys()
    assert list(together["request1.l_out-3.ADD.positions"]) == list(range(128, 256))
    for name, rows in in_turn.items():
        np.testing.assert_allclose(together[name], rows, atol=0.05, err_msg=name)


def test_a_recurrent_models_rows_do_not_depend_on_how_its_batch_is_cut(model):
    command = perplexity(write_mamba("mamba.gguf", model))
    record(*command, "-b", 256, flags=["--tensors", "-o", "a"])
    record(*command, "-b", 512, "-ub", 96, flags=["--tensors", "-o", "b"])
    result = diff("a", "b", "identical", "noise")
    assert result.facts["share_compared"] == 1
    assert result.by("tensors", "op")["SSM_CONV"]["rows"] == 512


@pytest.mark.parametrize(
    ("pooling", "positions"), [("cls", [0, 0]), ("last", [9, 2]), ("mean", [])]
)
def test_a_pooled_row_is_its_tokens_or_nobodys(model, pooling, positions):
    command = [program("llama-embedding"), "-m", model, "-p", f"{PROMPT}\nhello world", "-t", 1]
    record(*command, "--pooling", pooling, flags=["--tensors", "--only", "result_embd_pooled"])
    rows = events("values")
    assert sum(row["count"] for row in rows) == 2 * 128
    assert [row["position"] for row in rows if not row["flags"] & NO_TOKEN] == positions


@pytest.mark.parametrize("ops", ["auto", "callback"])
def test_a_nodes_inputs_are_seen_through_views_fusions_and_the_cache(model, ops):
    record(*completion(model, 1), "-fa", "off", flags=["--tensors", "--ops", ops])
    kinds = {node["node"]: node["op"] for node in events("node")}
    told = events("inputs")
    names = {e["order"]: f"{e['name'].split()[0]} {kinds[e['node']]}" for e in told}
    inputs = {names[e["order"]]: [names[e["order"] - back] for back in e["earlier"]] for e in told}
    assert inputs["embd GET_ROWS"] == []
    assert inputs["Qcur-1 ROPE"] == ["Qcur-1 MUL_MAT"]
    assert inputs["cache_k_l1 SET_ROWS"] == ["Kcur-1 ROPE"]
    assert inputs["kq-1 MUL_MAT"] == ["cache_k_l1 SET_ROWS", "Qcur-1 ROPE"]
    assert inputs["kq_soft_max-1 SOFT_MAX"] == ["kq-1 MUL_MAT", "attn_inp_kq_mask INPUT"]
    assert inputs["ffn_inp-1 ADD"] == ["attn_out-1 MUL_MAT", "l_out-0 ADD"]
    if ops == "auto":
        assert inputs["attn_norm-1 RMS_NORM+MUL"] == ["l_out-0 ADD"]
    else:
        assert inputs["attn_norm-1 MUL"] == ["norm-1 RMS_NORM"]


def test_a_graph_that_runs_again_keeps_its_inputs(model):
    """The third token's pass repeats the second's graph, and has the first NaN."""
    record(*completion(model, 3))
    tokens = [row["id"] for row in report("tokens").tables["tokens"]]
    weights = gguf.GGUFReader(shutil.copy(model, "edited.gguf"), "r+").tensors
    next(w for w in weights if w.name == "token_embd.weight").data[tokens[1], 0] = np.inf
    record(*completion("edited.gguf", 3), flags=["--tensors", "--only", "attn_norm-0"])
    assert len(events("same_inputs")) == 1
    assert_evidence(check(1).findings["nan"], position=11, inputs="embd")


@pytest.mark.parametrize("flags", [[], ["--watch"]])
def test_inputs_are_recorded_under_tensors_alone(model, flags):
    record(*completion(model, 2), flags=flags)
    assert events("inputs") == []


SAMPLERS = {
    "defaults": [],
    "greedy": ["--temp", 0],
    "all": ["--top-k", 0, "--top-p", 0.5, "--min-p", 0.2, "--dynatemp-range", 0.5],
    "bias": ["--top-k", 0, "--logit-bias", "300-inf", "--logit-bias", "301+2"],
}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_masks_of_backend_samplers_raise_nothing(model, sampler):
    command = [*completion(model, 3), "--temp", 0.8, "--seed", 1, "-bs", *SAMPLERS[sampler]]
    record(*command, flags=["--tensors"], preexec_fn=discard_output)
    assert check(None).findings.keys() <= {"garbage-output"}  # it may draw a bare byte
    assert any(row["not_finite"] and "kq_mask" not in row["name"] for row in events("values"))


def test_a_backend_samplers_choices_are_no_divergence(model):
    options = ["-bs", "--temp", 0.8, "--seed"]
    a = recorded("a", model, *options, 1, tokens=1)
    diff(a, recorded("b", model, *options, 2, "-fa", "off", tokens=1), "noise")


@pytest.mark.parametrize(
    ("options", "code", "evidence"),
    [
        (["--logit-bias", "300+inf"], "inf", {"tensor": "logit_bias", "position": None}),
        (["--temp", 1e-37, "--logit-bias", "300+100"], "inf", {"op": "SCALE", "position": 9}),
        (["-m", "damaged.gguf"], "nan", {"tensor": "ffn_up-2", "weight": UP}),
    ],
)
def test_a_fault_is_found_within_and_before_a_backend_sampler(model, options, code, evidence):
    """llama.cpp aborts when it then draws no token."""
    damage.with_nan(model, UP)
    command = [*completion(model, 2, threads=1), "--temp", 0.8, "-bs", "--no-warmup", *options]
    record(*command, flags=["--tensors"], status=None, env={"GGML_NO_BACKTRACE": "1"})
    assert_evidence(check(1).findings[code], **evidence)


def test_an_encoders_rows_have_no_position_and_the_images_tokens_do(model, encoder):
    record(*description(model, encoder), flags=["--tensors"])
    assert check(0, "--strict").findings == {}
    rows = events("values")
    [image] = {row["pass"] for row in rows if row["name"] == "inp_raw"}
    assert all(row["flags"] & NO_TOKEN for row in rows if row["pass"] == image)
    computed = {e["order"] for e in events("inputs") if e["pass"] == image}
    assert {row["order"] for row in rows if row["pass"] == image} == computed
    assert sum(row["count"] for row in rows if row["name"] == "inp_raw") == 3 * SIDE**2
    fed = [row["position"] for row in rows if row["name"] == "l_out-0"]
    assert sorted(fed) == list(range(len(fed)))


@pytest.mark.parametrize(
    ("weight", "op"), [("v.patch_embd.weight", "MUL_MAT"), ("v.blk.1.ffn_up.weight", "MUL_MAT")]
)
def test_a_nan_in_an_encoder_is_named_without_a_position(model, encoder, weight, op):
    command = description(model, damage.with_nan(encoder, weight))
    record(*command, flags=["--tensors"], status=None, preexec_fn=discard_output)
    finding = check(1).findings["nan"]
    assert_evidence(finding, op=op, position=None, request=None)
    assert "at position" not in finding["message"]
    assert f"Its weight {weight} (f32) holds 1 NaN" in finding["message"]


def test_encoders_are_compared_image_by_image(model, encoder):
    def described(name, encoder, second, *options):
        command = description(model, encoder, picture(), picture(second))
        follow = ["--follow", "a"] if name != "a" else []
        record(*command, *options, flags=["--tensors", "-o", name, *follow])
        return name

    a = described("a", encoder, 1)
    assert diff(a, described("b", encoder, 1, "-fa", "off"), "noise").facts["share_compared"] > 0.9
    found = divergence(diff(a, described("b", encoder, 2), "diverged"))
    assert_evidence(found, tensor="inp_raw", op="INPUT", position=None)
    scaled = damage.scaled(encoder, "v.blk.1.ffn_up.weight", 1.1)
    found = divergence(diff(a, described("b", scaled, 1), "diverged"))
    assert_evidence(found, weight="v.blk.1.ffn_up.weight", layer=1, position=None)


@pytest.mark.heavy
def test_whisper_cpps_rows_have_no_position():
    run(sys.executable, ROOT / "scripts/generate_whisper.py", "-o", "model", "--audio", "in.wav")
    command = [need(CACHE / "whisper/bin/whisper-cli"), "-m", "model", "-f", "in.wav"]
    command += ["-nt", "-nf", "-bs", 1, "-bo", 1, "-ng", "-ac", 64]
    record(*command, "-t", 2, flags=["--tensors"])
    assert check(0, "--strict").findings == {}
    tensors = report("tensors").tables["tensors"]
    assert {row["position"] for row in tensors} == {None}
    assert {"INPUT", "IM2COL", "GELU", "MUL_MAT"} <= {row["op"] for row in tensors}
    record(*command, "-t", 1, flags=["--tensors", "-o", "b"])
    assert diff("trace.sonde", "b", "identical", "noise").facts["share_compared"] == 1


@pytest.mark.heavy
def test_tokens_and_inputs_are_followed_onto_a_gpu(model):
    command = [*completion(model, 2, build=9222), "-fa", "off", "-ub", 4]
    flags = ["--tensors", "--ops", "callback", "--only", "l_out-*,kq_soft_max-*,result_output"]
    record(*command, flags=flags)
    on_cpu, inputs = rows_of_tokens(), {(e["name"], *e["earlier"]) for e in events("inputs")}
    software = lavapipe() | sleeping_at_fences()
    record(*command, "-dev", "Vulkan0", "-ngl", 3, flags=flags, env=software)
    assert_same_rows(rows_of_tokens(), on_cpu, 2e-2)
    assert {(e["name"], *e["earlier"]) for e in events("inputs")} == inputs
