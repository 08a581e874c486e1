"""ONNX Runtime in an unedited Python program."""

import itertools
import json
import re
import resource
import shutil
import statistics
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from harness import CACHE, ROOT, events, need, record, report, run

pytestmark = pytest.mark.heavy

PYTHON = CACHE / "peers/bin/python"
SCENARIOS = ROOT / "tests/fixtures/onnx_scenarios.py"
QUIET = {"ORT_DISABLE_TELEMETRY": "1"}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    run(need(PYTHON), SCENARIOS, "make_models", env=QUIET, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def minilm():
    import huggingface_hub

    return huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(autouse=True)
def _models(generated, tmp_path):
    shutil.copytree(generated, tmp_path, dirs_exist_ok=True)


def recorded(*scenario, env=None, **options):
    return record(PYTHON, SCENARIOS, *scenario, env=QUIET | (env or {}), **options)


def unharmed(*scenario, env=None, **options):
    """It prints what it prints without Sonde, and leaves no file but the trace."""
    plain = run(PYTHON, SCENARIOS, *scenario, env=QUIET | (env or {}))
    files = set(Path().iterdir())
    assert recorded(*scenario, env=env, **options).stdout == plain.stdout != ""
    assert set(Path().iterdir()) - files <= {Path("trace.sonde")}


def their_counts(*scenario, env=None):
    """By op and provider, in ONNX Runtime's profile of a run without Sonde."""
    run(PYTHON, SCENARIOS, *scenario, env=QUIET | (env or {}) | {"PROFILE": "profile.json"})
    lines = [line for line in Path("profile.json").read_text().split("\n") if "op_name" in line]
    patterns = (r'"op_name" : "([^"]+)"', r'"provider" : "(\w+)ExecutionProvider"')
    return Counter(tuple(re.findall(one, line)[0] for one in patterns) for line in lines)


def our_counts():
    counts = Counter()
    for row in report("ops").tables["ops"]:
        counts[row["op"], row["backend"]] += row["count"]
    return counts


def requests():
    return report("requests", "--top", "all").tables["requests"]


def notes():
    return {code: found["message"] for code, found in report().all_findings.items()}


def test_minilm_has_its_ops_layers_and_a_request_for_each_row(minilm):
    unharmed("minilm", minilm)
    assert our_counts() == their_counts("minilm", minilm)
    [model] = events("model")
    assert (model["name"], model["role"]) == ("model.onnx", "embedding")
    assert sorted(row["prompt_tokens"] for row in requests()) == [3] * 3 + [5] * 4
    assert events("sequence")[1]["tokens"] == [101, 2748, 102]

    # Padding is computed too: three runs of 10 positions, and one of 5.
    nodes = report("ops", "--top", "all").tables["nodes"]
    widening = [row for row in nodes if row["weight"] == "intermediate.dense"]
    assert sorted(row["layer"] for row in widening) == list(range(6))
    for row in widening:
        assert (row["count"], row["flops"]) == (4, 2 * 35 * 384 * 1536)
        assert row["bytes"] == 4 * (35 * (384 + 1536) + 4 * 384 * 1536)
        assert (row["inputs"], row["output"]) == ("f32[1,5,384]", "f32[1,5,1536]")


def test_a_convolutional_model_has_passes_without_tokens_that_hold_its_nodes():
    unharmed("conv")
    assert our_counts() == their_counts("conv")
    assert [row["prompt_tokens"] for row in requests()] == [0] * 3
    result = report("ops")
    flops = {row["weight"]: row["flops"] for row in result.tables["ops"] if row["weight"]}
    assert flops == {
        "32x16x3x3": 3 * 2 * (2 * 32 * 8 * 8) * (16 * 3 * 3),
        "64x16x1x1": 3 * 2 * (2 * 64 * 8 * 8) * 16,
        "64x10": 3 * 2 * 2 * 64 * 10,
    }
    assert result.by("nodes")['the "last"\none\\']["op"] == "Softmax"
    assert not {"untimed-nodes", "cpu-fallback"} & notes().keys()
    assert not [row for row in report("io").tables["io"] if "memfd" in row["path"]]

    order = "".join(line["type"][0] for line in events("batch", "node_begin", "batch_end"))
    assert order == 3 * f"b{'n' * (our_counts().total() // 3)}b"


@pytest.mark.parametrize("clock", ["counter", "monotonic"])
def test_nodes_are_on_the_clock_of_the_trace(clock):
    """The profile counts whole microseconds, so a wrong rate would leave fractions."""
    recorded("conv", env={"SONDE_CLOCK": clock})
    starts = [line["time_ns"] for line in events("node_begin")]
    gaps = [later - earlier for earlier, later in itertools.pairwise(starts)]
    assert statistics.median(abs(gap - round(gap, -3)) for gap in gaps) < 20
    assert min(gaps) > 0


def test_a_loop_is_a_span_around_its_nodes():
    unharmed("loop")
    theirs = their_counts("loop")
    assert theirs.pop(("Loop", "CPU")) == 1
    assert our_counts() == theirs
    assert theirs["Tanh", "CPU"] == 5
    assert report("spans").counts()["repeat"] == (1, 0)


def test_a_decoder_continues_its_requests_through_its_cache():
    unharmed("decoder")
    assert events("model")[0]["role"] == "main"
    assert sorted(row["prompt_tokens"] for row in requests()) == [2, 2, 4, 4]
    parts = [(line["request"], line["position"]) for line in events("sequence")]
    assert parts[:8] == [(0, 0), (1, 0), (0, 4), (1, 2), (0, 5), (1, 3), (0, 6), (1, 4)]
    products = [row for row in report("ops").tables["ops"] if row["op"] == "MatMul"]
    assert {row["phase"]: row["count"] for row in products} == {"prefill": 2, "decode": 6}


def test_threads_that_share_a_session_and_its_options_each_get_their_own_nodes():
    unharmed("threads", flags=["--lossless"])
    assert our_counts()["Softmax", "CPU"] == 200
    batch_sizes = defaultdict(set)
    for line in events("shape"):
        if line["name"].startswith("the"):
            batch_sizes[line["tid"]].add(line["output_shape"][1])
    assert set().union(*batch_sizes.values()) == {1, 2, 3, 4}
    # A thread that took another's profile would have changed its shapes back and forth.
    changes = [line for line in events("shape") if line["name"].startswith("the")]
    assert len(changes) == 4


def test_the_programs_options_still_end_a_run_and_failures_are_filed():
    unharmed("stopped", flags=["--lossless"])
    assert [line["status"] for line in events("batch_end")] == [1, 1, 0]
    assert "execution-failed" in notes()


def test_the_programs_own_profile_stays_its_own():
    unharmed("own_profile")
    assert len(requests()) == 3
    assert our_counts()["Softmax", "CPU"] == 1
    assert "profiles conv.onnx itself" in notes()["untimed-nodes"]


def test_an_asynchronous_run_is_left_alone_and_that_is_said():
    unharmed("later")
    assert our_counts()["Softmax", "CPU"] == len(requests()) == 1
    assert "run_async" in notes()["untimed-nodes"]


def test_sigkill_loses_no_run_that_has_returned():
    files = set(Path().iterdir())
    recorded("killed", status=128 + 9)
    assert our_counts()["Softmax", "CPU"] == 3
    assert set(Path().iterdir()) - files == {Path("trace.sonde")}


def test_memory_and_open_files_do_not_grow():
    (size, files), (later_size, later_files) = json.loads(recorded("memory").stdout)
    # A session's profile takes about a KiB for each node, which would be 16,000.
    assert later_size - size < 500
    assert later_files == files


@pytest.mark.parametrize(
    ("flags", "passes_with_nodes", "note"),
    [(["--ops", "off"], 0, None), (["--heap"], 0, "--heap"), (["--keep", "100M"], 2, None)],
)
def test_flags_that_leave_nodes_out_keep_the_passes(flags, passes_with_nodes, note):
    recorded("conv", "40", flags=flags)
    assert len(requests()) == 40
    assert our_counts()["Softmax", "CPU"] == passes_with_nodes
    assert note in notes()["untimed-nodes"] if note else "untimed-nodes" not in notes()


def test_a_profile_that_is_cut_short_gives_no_nodes():
    limited = f"""
import resource, runpy, sys, onnxruntime
sys.dont_write_bytecode = True  # the limit would cut it short too
resource.setrlimit({resource.RLIMIT_FSIZE}, (2000, 2000))
sys.argv[1:] = ["conv"]
runpy.run_path({str(SCENARIOS)!r})"""
    assert len(record(PYTHON, "-c", limited, env=QUIET).stdout.splitlines()) == 3
    assert (len(requests()), our_counts()) == (3, {})
    assert "no whole profile" in notes()["untimed-nodes"]


def test_an_old_version_has_passes_and_a_note():
    unharmed("conv", env={"PYTHONPATH": str(need(CACHE / "onnxruntime-old"))})
    assert (len(requests()), our_counts()) == (3, {})
    assert "ONNX Runtime 1.20.1" in notes()["untimed-nodes"]


def test_a_provider_that_did_not_load_is_named():
    unharmed("absent")
    assert "asked for CUDA" in notes()["cpu-fallback"]


def test_a_session_need_not_be_hashable():
    recorded("unhashable")
    assert len(events("batch")) == 1


def on_webgpu():
    """Debian's lavapipe lacks a feature that this provider needs."""
    package = need(CACHE / "onnxruntime-webgpu")
    driver = need(CACHE / "lavapipe/share/vulkan/icd.d/lvp_icd.x86_64.json")
    return {"PYTHONPATH": str(package), "VK_DRIVER_FILES": str(driver)}


def test_nodes_that_a_provider_leaves_to_the_cpu_are_named():
    unharmed("webgpu", "split.onnx", env=on_webgpu())
    assert our_counts() == their_counts("webgpu", "split.onnx", env=on_webgpu())
    findings = report().all_findings
    assert [findings["cpu-fallback"][key] for key in ("op", "backend")] == ["Det", "WebGpu"]
    assert "provider" in findings["cpu-fallback"]["hint"]
    assert "host-time" in findings
    nodes = report("ops", "--top", "all").tables["nodes"]
    on_cpu = [row for row in nodes if row["backend"] == "CPU"]
    assert {row["name"] for row in on_cpu} == {"det 1", "det 2", "det 3"}
    assert findings["cpu-fallback"]["time_ns"] == sum(row["total_ns"] for row in on_cpu)
    assert {row["flops"] for row in nodes if row["op"] == "Add"} == {None}


def test_a_version_that_does_not_escape_names_has_them_too():
    recorded("conv", env={"PYTHONPATH": on_webgpu()["PYTHONPATH"]})
    assert report("ops").by("nodes")['the "last"\none\\']["op"] == "Softmax"


def test_arithmetic_on_shapes_is_no_fallback():
    recorded("webgpu", "shapes.onnx", env=on_webgpu())
    assert our_counts()["ReduceProd", "CPU (shapes)"] == 6
    assert "cpu-fallback" not in notes()


def test_a_provider_that_takes_no_node_is_named():
    recorded("webgpu", "refused.onnx", env=on_webgpu())
    assert "none on WebGpu" in notes()["cpu-fallback"]


def test_a_provider_that_fails_to_start_is_named():
    recorded("webgpu", "refused.onnx", env=on_webgpu() | {"VK_DRIVER_FILES": "/dev/null"})
    assert "asked for WebGpu" in notes()["cpu-fallback"]
