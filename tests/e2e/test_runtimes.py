"""Other builds and backends, and a trained model."""

import statistics

import pytest

from harness import CACHE, FIXTURES, need, record, report, run
from llama import PROMPT, Timings, completion, lavapipe, program, python_completion
from passes import assert_covered, read_passes

pytestmark = pytest.mark.heavy

BATCH = 48  # so that a prompt takes several passes
IN_BATCHES = f"""
import functools, runpy, sys, llama_cpp
llama_cpp.Llama = functools.partial(llama_cpp.Llama, n_batch={BATCH})
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def completion_in_batches(build, *request):
    if build != "python":
        return [*completion(*request, build=build), "-b", BATCH]
    python, *script = python_completion(*request)
    return [python, "-c", IN_BATCHES, *script]


@pytest.mark.parametrize("build", ["5649", "9222", "python"])
@pytest.mark.alone
def test_a_trained_model_gives_llama_cpps_own_text_and_figures(build, trained_model):
    command = completion_in_batches(build, trained_model, 48, f"{PROMPT}. " * 12)
    done = record(*command)
    assert done.stdout == run(*command).stdout
    timings, result = Timings.in_log(done.stderr), report()
    assert result.facts["prompt_tokens"] == timings.prompt_tokens
    assert result.facts["generated_tokens"] == timings.runs + 1 == 48
    # Both figures are of the same run, so the machine's speed does not matter. llama.cpp's clock
    # runs on from the end of a batch until the program asks for the results.
    passes = read_passes()
    decodes = [own for own in passes if own.phase == "decode"]
    assert statistics.median(own.gap_ns / own.ns for own in decodes) < 0.02
    seconds = timings.runs / timings.tokens_per_s - sum(own.gap_ns for own in decodes) / 1e9
    assert result.facts["tokens_per_s"] == pytest.approx(timings.runs / seconds, rel=0.02)
    assert_covered(result.facts["prefill_op_coverage"], passes, "prefill")
    # This build makes its graph anew for every token, which alone is 4% of its decode time.
    decode = report("summary", "--phase", "decode").facts
    assert_covered(decode["op_coverage"], passes, "decode", with_building=build == "5649")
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
