"""Trained models of many kinds, under the plain command."""

import collections
import json
import os
import shutil

import pytest

from harness import CACHE, ROOT, TRACE, need, record, report, run

pytestmark = pytest.mark.heavy

COMMAND = [CACHE / "torch/bin/python", ROOT / "tests/fixtures/torch_programs.py"]
ENVIRONMENT = {"OMP_NUM_THREADS": "1"}
SMOLLM2, MINILM = "SmolLM2-135M-Instruct", "all-MiniLM-L6-v2"
# From the models' config.json. A ResNet-50 has 3, 4, 6 and 3 blocks.
LAYERS = {
    SMOLLM2: 30,
    "distilgpt2": 6,
    "t5-small": 6,
    "whisper-tiny": 4,
    "resnet-50": 16,
    MINILM: 6,
}
ENCODERS = {"t5-small": "t5-small text", "whisper-tiny": "whisper-tiny encoder"}
PRODUCTS = ("aten::linear", "aten::conv2d")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    options = {"cwd": folder, "env": ENVIRONMENT, "timeout": 900}
    plain = run(need(COMMAND[0]), COMMAND[1], "truth.json", **options)
    return folder, plain, record(*COMMAND, flags=["--lossless"], **options)


@pytest.fixture
def truth(runs):
    shutil.copy(runs[0] / TRACE, TRACE)
    return json.loads((runs[0] / "truth.json").read_text())


def rows_of(view, table, name):
    rows = report(view).tables[table]
    return [row for row in rows if row["model"] in (name, ENCODERS.get(name))]


def test_the_program_prints_what_it_prints_without_sonde(runs):
    _, plain, recorded = runs
    assert recorded.stdout == plain.stdout
    assert "mat1 and mat2 shapes cannot be multiplied" in plain.stdout


@pytest.mark.parametrize("name", LAYERS)
def test_op_counts_are_torch_profilers(truth, name):
    counts = collections.Counter()
    for row in rows_of("ops", "ops", name):
        counts[row["op"]] += row["count"]
    assert counts == truth[name]["ops"] != {}


@pytest.mark.parametrize(("name", "calls"), [("resnet-50", 3), (MINILM, 1)])
def test_the_flops_of_products_are_those_that_pytorch_counts(truth, name, calls):
    products = [row for row in rows_of("ops", "ops", name) if row["op"] in PRODUCTS]
    assert sum(row["flops"] for row in products) == calls * truth[name]["flops"]


@pytest.mark.parametrize("name", LAYERS)
def test_each_model_has_its_layers(truth, name):
    rows = [row for row in rows_of("layers", "layers", name) if row["model"] == name]
    assert {row["layer"] for row in rows} - {None} == set(range(LAYERS[name]))
    assert name in truth


def test_requests_have_their_own_tokens_and_no_pads(truth):
    found = collections.defaultdict(list)
    for row in sorted(report("requests").tables["requests"], key=lambda row: row["request"]):
        found[row["model"]].append((row["prompt_tokens"], row["generated_tokens"] or 0))
    for name in (SMOLLM2, "distilgpt2", "t5-small"):
        assert found[name] == [(prompt, 3) for prompt in truth[name]["prompts"]]
    assert found[MINILM] == [(prompt, 0) for prompt in truth[MINILM]["prompts"]]
    assert [generated for _, generated in found["whisper-tiny"]] == [3]
    assert found["resnet-50"] == [(0, 0)] * 3
    roles = {row["model"]: row["role"] for row in report().tables["models"]}
    assert {roles[name] for name in ENCODERS.values()} == {"encoder"}
    assert roles[MINILM] == "embedding"


def test_a_node_has_its_module_its_weight_and_its_shapes(truth):
    [tokens] = truth[SMOLLM2]["prompts"]
    nodes = {(row["name"], row["phase"]): row for row in rows_of("ops", "nodes", SMOLLM2)}
    node = nodes["model.layers.3.mlp.up_proj", "prefill"]
    assert (node["op"], node["layer"]) == ("aten::linear", 3)
    assert node["weight"] == "model.layers.3.mlp.up_proj.weight"
    assert node["inputs"] == f"f32[1,{tokens},576] f32[1536,576]"
    assert node["output"] == f"f32[1,{tokens},1536]"
    assert node["bytes"] == 4 * (tokens * 576 + 1536 * 576 + tokens * 1536)
    weights = {row["weight"]: row["count"] for row in rows_of("ops", "ops", SMOLLM2)}
    assert weights["mlp.up_proj"] in (30, 60)


def test_too_many_threads_are_named_in_pytorchs_words():
    threads = os.cpu_count() + 1
    script = f"import torch; torch.set_num_threads({threads}); torch.nn.Linear(4, 4)(torch.ones(4))"
    record(need(COMMAND[0]), "-c", script)
    found = report().all_findings["oversubscribed"]
    assert found["threads"] == threads
    assert "torch.set_num_threads" in found["hint"]
