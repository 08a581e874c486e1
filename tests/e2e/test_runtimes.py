"""Other builds and backends, and a trained model."""

import pytest

from harness import CACHE, FIXTURES, need, record, report, run
from llama import PROMPT, Timings, completion, lavapipe, program, python_completion

pytestmark = pytest.mark.heavy

BUILDS = {
    "5649": lambda *request: completion(*request, build=5649),
    "9222": lambda *request: completion(*request, build=9222),
    "python": python_completion,
}


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.alone
def test_a_trained_model_gives_llama_cpps_own_text_and_figures(build, trained_model):
    command = BUILDS[build](trained_model, 48, f"{PROMPT}. " * 12)
    done = record(*command)
    assert done.stdout == run(*command).stdout
    timings, result = Timings.in_log(done.stderr), report()
    assert result.facts["prompt_tokens"] == timings.prompt_tokens
    assert result.facts["generated_tokens"] == timings.runs + 1 == 48
    # Both figures are of the same run, so the machine's speed does not matter.
    assert result.facts["tokens_per_s"] == pytest.approx(timings.tokens_per_s, rel=0.02)
    assert result.facts["prefill_op_coverage"] >= 0.95
    decode = report("summary", "--phase", "decode").facts
    # This build makes its graph anew for every token, which alone is 4% of its decode time.
    building = decode["graph_build_ns"] / decode["decode_ns"] if build == "5649" else 0
    assert decode["op_coverage"] + building >= 0.95
    # That is also near the share from which Sonde warns of it, and rightly so.
    assert set(result.findings) <= ({"graph-rebuilds"} if build == "5649" else set())


@pytest.mark.parametrize("build", [5649, 9222])
def test_blas_splits_are_timed_node_by_node(build, model):
    command = completion(model, 4, f"{PROMPT} " * 8, build=build)
    done = record(*command)
    assert done.stdout == run(*command).stdout
    node = report("ops", "--phase", "prefill").by("nodes", "weight")["blk.0.ffn_up.weight"]
    assert node["backend"] == "BLAS"
    assert node["flops"] == 2 * 128 * 256 * Timings.in_log(done.stderr).prompt_tokens


def test_an_old_llama_bench_is_counted_without_its_warm_up(model):
    record(program("llama-bench", 5649), "-m", model, "-p", 24, "-n", 5, "-r", 2, "-t", 2)
    facts = report().facts
    assert (facts["prompt_tokens"], facts["decoded_tokens"]) == (48, 10)


def test_a_gpus_nodes_are_timed_only_on_request(model):
    software = lavapipe()
    command = [*completion(model, 4, build=9222), "-dev", "Vulkan0", "-ngl", 99]
    assert record(*command, env=software).stdout == run(*command, env=software).stdout
    result = report()
    assert "untimed-backend" in result.findings
    assert "Vulkan0" in result.counts()
    assert {row["backend"] for row in result.tables["ops"]} == {"CPU"}

    record(*command, env=software, flags=["--ops", "callback"])
    assert report().by("ops", "weight")["ffn_up"]["backend"] == "Vulkan0"


@pytest.mark.alone
def test_attach_times_a_ggml_that_no_hook_reaches_and_keeps_the_programs_callback():
    command = [need(FIXTURES / "attached"), need(CACHE / "llama-9222/lib/libggml-cpu.so")]
    assert run(*command).stdout == "20 1 0\n"
    assert record(*command).stdout == "20 1 1\n"
    result = report()
    assert {row["op"]: row["flops"] for row in result.tables["ops"]} == {"ADD": 2, "MUL_MAT": 4}
    assert list(result.findings) == ["eval-callback"]
