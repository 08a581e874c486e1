"""Graphs without tokens, in stable-diffusion.cpp and in a bare ggml."""

import json
import re
import sys
import types

import pytest

import diffusion_model
from forks import fork_python
from harness import CACHE, ROOT, Result, need, record, report, run, sonde
from llama import completion
from passes import assert_covered, read_passes

pytestmark = pytest.mark.heavy

GUIDED = {"sample_steps": 3, "cfg_scale": 2}
TILED = {"sample_steps": 3, "sample_method": "heun", "width": 96}
TILED |= {"vae_tiling": True, "vae_tile_size": "8x8"}


@pytest.fixture(scope="module")
def painter(tmp_path_factory):
    folder = diffusion_model.write(tmp_path_factory.mktemp("diffusion"))
    script = ROOT / "tests/fixtures/diffusion_generate.py"
    return lambda *images: [fork_python(), script, folder, *map(json.dumps, images)]


def printed(done):
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def painted(painter, tmp_path_factory):
    trace = tmp_path_factory.mktemp("painted") / "trace.sonde"
    done = record(*painter(GUIDED, TILED), flags=["--lossless", "-o", trace])
    view = report("graphs", trace=trace)
    return types.SimpleNamespace(trace=trace, log=done.stderr, view=view, **printed(done))


def test_the_images_are_the_same_without_sonde(painter, painted):
    assert printed(run(*painter(GUIDED, TILED)))["hashes"] == painted.hashes


def test_graphs_have_the_programs_names_and_counts(painted):
    tiles = int(re.search(r"processing (\d+) tiles", painted.log)[1])
    prompts = painted.log.count("computing condition graph completed")
    found = {
        (row["graph"], row["inferred_role"], row["output"]): row["count"]
        for row in painted.view.tables["graphs"]
    }
    assert found == {
        ("clip", "text encoder", "768"): prompts,
        ("flux", "denoiser", "8\u00d78\u00d716"): 2 * 3,  # with the prompt and without
        ("flux", "denoiser", "12\u00d78\u00d716"): 2 + 2 + 1,  # Heun's last step is Euler's
        ("taesd", "VAE decoding", "64\u00d764\u00d73"): 1 + tiles,
    }
    assert "unknown-runtime" not in painted.view.findings


def test_steps_are_those_of_the_progress_callback(painted):
    steps = painted.view.tables["graph_steps"]
    told = [(done, of) for done, of, _ in painted.progress if done > 0]
    once = [step for step, before in zip(told, [None, *told], strict=False) if step != before]
    assert [(row["step"], row["steps"]) for row in steps] == once
    assert [(row["series"], row["graph"], row["graphs"]) for row in steps] == [
        *[(1, "flux", 2)] * 3,
        *[(2, "flux", count) for count in (2, 2, 1)],
        *[(3, "taesd", 1)] * (len(once) - 6),
    ]


def test_times_lie_within_those_that_the_program_logs(painted):
    """Each of these lies inside the next, however busy the machine is. The log rounds to 10 ms."""
    logged = [float(s) for s in re.findall(r"sampling completed, taking ([\d.]+)s", painted.log)]
    graphs = [row for row in painted.view.tables["graphs"] if row["graph"] == "flux"]
    steps = [row for row in painted.view.tables["graph_steps"] if row["graph"] == "flux"]
    ops = [row for row in painted.view.tables["graph_ops"] if row["graph"] == "flux"]
    ops_ns, graph_ns, step_ns = (sum(row["total_ns"] for row in t) for t in (ops, graphs, steps))
    assert graph_ns == sum(row["graph_ns"] for row in steps)
    assert 0 < ops_ns <= graph_ns <= step_ns <= (sum(logged) + 0.02) * 1e9
    assert sum(row["count"] for row in ops) == sum(row["count"] * row["nodes"] for row in graphs)


def test_the_summary_leads_with_the_graphs(painted):
    text = sonde("report", painted.trace).stdout
    titles = ["graphs, by time", "role (inferred)", "steps, as the program", "by operation"]
    assert sorted(titles, key=text.index) == titles
    assert "--view graphs" in text
    assert report(trace=painted.trace).facts["load_ns"] > 0


@pytest.mark.alone
def test_ops_cover_the_graphs_and_steps_take_what_the_program_says(painter):
    progress = printed(record(*painter({"sample_steps": 8})))["progress"]
    result = report()
    assert_covered(result.facts["op_coverage"], read_passes())
    _, steps, mean_seconds = progress[-1]
    total_ns = sum(row["total_ns"] for row in result.tables["graph_steps"])
    assert total_ns == pytest.approx(steps * mean_seconds * 1e9, rel=0.05)


def test_tensors_take_a_mask_for_one_and_verify_finds_the_kernels_right(painter):
    record(*painter({"sample_steps": 1}), flags=["--tensors", "--verify"])
    result = Result(sonde("check", "--format", "json").stdout)
    assert result.facts["tensor_rows"] > 1000
    assert "inf" not in result.findings  # CLIP's causal mask holds -Inf
    assert result.facts["share_verified"] > 0.5
    assert "wrong-op" not in result.findings
    assert "TIMESTEP_EMBEDDING" in result.findings["unchecked-ops"]["message"]


def test_a_graph_that_the_program_does_not_name_gets_a_number_and_no_role():
    script = ROOT / "tests/fixtures/ggml_ops.py"
    record(sys.executable, script, need(CACHE / "llama-9222/lib"), "unknown")
    result = report("graphs")
    (graph,) = result.tables["graphs"]
    assert (graph["graph"], graph["inferred_role"], graph["count"]) == ("graph 1", None, 1)
    assert {row["op"]: row["count"] for row in result.tables["graph_ops"]} == {
        "GROUP_NORM": 1,
        "SQR": 1,
    }
    assert result.tables["graph_steps"] == []


def test_the_graphs_of_a_language_model_are_left_to_its_passes(model):
    record(*completion(model, 2))
    assert report("graphs").findings["no-data"]
    assert "graphs" not in report().tables
