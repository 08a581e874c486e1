"""What Sonde makes of PyTorch models that nobody has asked it to watch."""

import json
import shutil
from pathlib import Path

import pytest

from comparing import diff, divergence
from harness import CACHE, ROOT, TRACE, Result, events, need, report, run, sonde
from python_harness import IN_CHECKOUT, record_script

pytestmark = pytest.mark.heavy

PYTHON = CACHE / "torch/bin/python"
SCENARIOS = ROOT / "tests/fixtures/torch_unedited.py"
ENVIRONMENT = IN_CHECKOUT | {"OMP_NUM_THREADS": "1"}
# Those that do not depend on how busy the machine is.
OWN_FINDINGS = ("no-kv-cache", "autograd-on", "recompiles", "unwatched-model", "cache-miss")
# The prompt's tokens and the generated ones, of each request.
WAYS = {
    "greedy": [(18, 8)],
    "beams": [(18, 8)],
    "samples": [(18, 8), (18, 8)],
    "t5": [(18, 8), (7, 8)],
    "t5-beams": [(18, 8), (7, 8)],
}


def scenarios_in(folder):
    def take(name, trace=TRACE):
        """Makes a scenario's trace the test's own, and returns what torch said of it."""
        told = json.loads((folder / f"{name}.json").read_text())
        assert not isinstance(told, dict) or "traceback" not in told, told["traceback"]
        shutil.copy(folder / f"{name}.sonde", trace)
        return told

    return take


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unedited")
    run(need(PYTHON), SCENARIOS, cwd=folder, env=ENVIRONMENT)
    return scenarios_in(folder)


@pytest.fixture(scope="module")
def old_scenario(tmp_path_factory):
    folder, old = tmp_path_factory.mktemp("old"), need(CACHE / "transformers-4.40")
    path = {"PYTHONPATH": f"{IN_CHECKOUT['PYTHONPATH']}:{old}", "HF_HOME": str(folder)}
    run(PYTHON, SCENARIOS, *WAYS, cwd=folder, env=ENVIRONMENT | path)
    return scenarios_in(folder)


def requests():
    rows = sorted(report("requests").tables["requests"], key=lambda row: row["request"])
    return [(row["prompt_tokens"], row["generated_tokens"]) for row in rows]


def own_findings():
    findings = report().all_findings
    return [code for code in OWN_FINDINGS if code in findings]


def sampled():
    return [token for event in events("token") for token in event["id"]]


def compare(scenario, a, b, *verdicts):
    scenario(a, "a.sonde")
    scenario(b, "b.sonde")
    return diff("a.sonde", "b.sonde", *verdicts)


@pytest.mark.parametrize("name", WAYS)
@pytest.mark.parametrize("version", ["scenario", "old_scenario"])
def test_each_way_of_generating_counts_the_tokens_that_the_caller_sees(request, version, name):
    request.getfixturevalue(version)(name)
    assert requests() == WAYS[name]
    assert report().facts["ttft_ns"] > 0
    assert own_findings() == []


def test_a_plain_recording_has_the_tokens_and_works_out_the_steps(scenario):
    [tokens] = scenario("greedy")
    assert sampled() == tokens
    assert {event["name"] for event in events("step")} == {"SAMPLE"}
    shown = sonde("report", "--view", "steps").stdout
    assert all(step in shown for step in ("EMBED", "ATTENTION", "FFN", "LAYER_NORM", "LM_HEAD"))
    assert report("requests").tables["requests"][0]["ending"] == "limit"
    assert report().facts["threads"] == 1


def test_an_assistant_is_a_draft_model_whose_guesses_are_counted(scenario):
    told = scenario("assisted")
    assert sampled() == told["tokens"]
    [request] = report("requests").tables["requests"]
    first, *later = told["checked"]
    assert request["prompt_tokens"] == 18
    assert request["drafted_tokens"] == first - 18 + sum(count - 1 for count in later)
    assert 0 < request["accepted_tokens"] == len(told["tokens"]) - len(told["checked"])
    assert sorted(row["role"] for row in report().tables["models"]) == ["draft", "main"]


@pytest.mark.parametrize("name", ["uncached", "own-loop-uncached", "own-loop"])
def test_decoding_without_a_cache_is_one_request_and_is_named(scenario, name):
    scenario(name)
    result = report()
    assert [result.facts[key] for key in ("requests", "prompt_tokens", "decoded_tokens")] == [
        1,
        18,
        9,
    ]
    assert own_findings() == ([] if name == "own-loop" else ["no-kv-cache"])
    if name != "own-loop":
        assert result.findings["no-kv-cache"]["recomputed_tokens"] == sum(range(18, 27))


@pytest.mark.parametrize(("name", "counts"), [("own-cache", [1, 7, 3]), ("time-first", [4, 0, 0])])
def test_a_hand_written_decoder_is_followed_where_its_rows_are_known(scenario, name, counts):
    scenario(name)
    facts = report().facts
    assert [facts[key] for key in ("requests", "prompt_tokens", "decoded_tokens")] == counts


def test_a_model_without_tokens_has_passes_and_layers(scenario):
    scenario("net")
    result = report("ops")
    assert (result.facts["model"], result.facts["prompt_tokens_per_s"]) == ("Net", None)
    [conv] = [row for row in result.tables["ops"] if row["op"] == "aten::conv2d"]
    assert (conv["weight"], conv["count"], conv["flops"]) == ("conv", 3, 3 * 2 * 512 * 36)
    assert "prefill" not in sonde("report").stdout
    assert own_findings() == []


def test_calls_that_cannot_be_seen_are_explained(scenario):
    scenario("packed")
    assert "packed-requests" in report().findings
    assert report().facts["prompt_tokens"] == 0
    scenario("function")
    assert "compiled-function" in report().findings
    scenario("bare")
    assert "Net.forward()" in report().findings["forward-called"]["message"]


@pytest.mark.parametrize(("name", "expected"), [("autograd", ["autograd-on"]), ("saliency", [])])
def test_gradients_that_nobody_uses_are_named(scenario, name, expected):
    scenario(name)
    assert own_findings() == expected


def test_a_compiled_model_is_one_graph_and_has_only_the_ops_that_ran(scenario):
    assert scenario("compiled") == 1
    assert sum(row["count"] for row in report().tables["ops"] if row["op"] == "aten::conv2d") == 9
    assert (report().facts["requests"], own_findings()) == (3, [])


def test_recompiles_are_named(scenario):
    assert scenario("recompiled") == report().findings["recompiles"]["compilations"] == 6


def test_models_that_are_compiled_once_each_are_no_recompiles(scenario):
    scenario("several-compiled")
    assert (report().facts["models"], own_findings()) == (5, [])


def test_tensors_without_plain_memory_do_no_harm(scenario):
    scenario("odd")
    nodes = report("ops").tables["nodes"]
    assert {"f32[16,2,2,2]", "f32[3]"} <= {row["output"] for row in nodes}
    assert {"aten::_sparse_mm", "aten::layer_norm"} <= {row["op"] for row in nodes}


def test_a_tokenizer_keeps_its_padding_and_truncation(scenario):
    padding, truncation = scenario("tokenizer")
    assert (padding["length"], truncation["max_length"]) == (8, 8)
    assert "bos-doubled" in report().findings


def test_padding_is_named_only_where_it_is_most_of_the_work(scenario):
    scenario("padding")
    assert report().findings["padding-waste"]["pads"] == 6 * 8 * 120
    scenario("little-padding")
    assert "padding-waste" not in report().findings


@pytest.mark.alone
def test_half_precision_is_named_on_a_cpu_without_it():
    run(need(PYTHON), SCENARIOS, "float32", "float16", env=ENVIRONMENT)
    scenario = scenarios_in(Path())
    scenario("float32")
    assert "slow-dtype" not in report().findings
    scenario("float16")
    if "f16" in events("library")[0]["cpu_features"].split():
        assert "slow-dtype" not in report().findings
    else:
        assert report().findings["slow-dtype"]["dtype"] == "float16"


@pytest.mark.parametrize("name", ["gpt2", "t5", "bert"])
def test_a_prompt_alone_compares_with_itself_in_a_padded_batch(scenario, name):
    result = compare(scenario, f"{name}-alone", f"{name}-padded", "identical", "noise")
    alone = diff("a.sonde", "a.sonde", "identical")
    assert result.facts["rows_compared"] == alone.facts["rows_compared"] > 100
    assert result.facts["weights_compared"] == alone.facts["weights_compared"] > 0


@pytest.mark.parametrize("name", ["scored-padded", "scored-shifted"])
def test_wrong_positions_are_traced_to_the_position_embedding(scenario, name):
    found = divergence(compare(scenario, "scored-alone", name, "diverged"))
    assert found["tensor"] == "position_embd"
    assert "position_ids" in found["hint"]


def test_a_changed_weight_of_any_model_is_named(scenario):
    result = compare(scenario, "net-values", "net-scaled", "diverged")
    assert result.findings["weight-differs"]["weight"] == "blocks.1.conv.weight"
    assert (divergence(result)["tensor"], divergence(result)["layer"]) == ("blocks.1.conv", 1)


def test_autocast_is_noise(scenario):
    assert compare(scenario, "net-values", "net-autocast", "noise").facts["rows_compared"] > 10


def test_a_model_can_be_saved_while_its_values_are_recorded(scenario):
    scenario("net-saved")
    assert report().facts["tensor_rows"] > 10


def test_values_that_cannot_be_read_are_warned_of(scenario):
    scenario("vmap")
    assert own_findings() == []
    scenario("vmap-values")
    assert "vmap" in report().findings["unwatched-model"]["message"]
    assert "unwatched-model" in sonde("check").stdout


def test_a_nan_in_any_model_is_found_where_it_arises(scenario):
    scenario("net-nan")
    found = Result(sonde("check", "--format", "json", status=1).stdout).findings["nan"]
    assert (found["tensor"], found["layer"]) == ("blocks.2.norm", 2)


def test_prompts_that_an_encoder_reads_are_compared_first(scenario):
    found = divergence(compare(scenario, "t5-alone", "t5-other", "diverged"))
    assert (found["stage"], found["a_token"], found["b_token"]) == ("prompt", 30, 3)


@pytest.mark.parametrize(("backend", "waits"), [("CUDA0", 5), ("CUDA0", 1), ("CPU", 5)])
def test_frequent_waits_for_a_device_are_named(backend, waits):
    """A program stands in for the GPU, and tells of the ops that it would have."""
    record_script(f"""
        import ctypes, time, sonde
        from sonde import _abi
        library = ctypes.CDLL("libsonde.so.0")
        wait = _abi.OpInfo(ctypes.sizeof(_abi.OpInfo), b"aten::item", 0, backend=b"{backend}")
        with sonde.Model("m", runtime="PyTorch").request() as request:
            for token in range(4):
                with request.batch([token]):
                    for _ in range({waits}):
                        library.sonde_op_begin(ctypes.byref(wait))
                        time.sleep(0.03 / {waits})
                        library.sonde_end()
    """)
    assert ("host-sync" in report().findings) == (backend == "CUDA0" and waits == 5)
