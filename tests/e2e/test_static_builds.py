"""llama.cpp, linked in ways that the loader cannot hook: see scripts/llama_alone.cmake."""

import shutil
from collections import Counter

import pytest

from harness import CACHE, Result, events, need, record, report, run, sonde
from llama import PROMPT, Timings, python_completion
from passes import assert_covered, read_passes

pytestmark = pytest.mark.heavy

TOKENS = 12


def built(path):
    package = CACHE.glob("llama-native/lib/*/site-packages/llama_cpp")
    return need(next(package, CACHE / "llama-native") / path)


def way_of_running(way, model):
    """Returns a command and its environment."""
    if way == "static program":
        command = [built("static/llama-simple"), "-m", model, "-n", TOKENS, PROMPT]
        return command, {"OMP_WAIT_POLICY": "passive"}  # it always takes four threads
    variables = {
        "shared": {},
        "static library": {"LLAMA_CPP_LIB_PATH": str(built("static"))},
        "hidden symbols": {"LD_LIBRARY_PATH": str(built("hidden"))},
    }
    return python_completion(model, TOKENS), variables[way]


def decoded_ops():
    counts = Counter()
    for row in report("summary", "--phase", "decode").tables["ops"]:
        counts[row["op"], row["weight"]] += row["count"]
    return counts


WAYS = pytest.mark.parametrize("way", ["static program", "static library", "hidden symbols"])


@WAYS
@pytest.mark.alone
def test_it_gives_the_same_text_and_llama_cpps_own_counts(way, trained_model):
    command, env = way_of_running(way, trained_model)
    done = record(*command, env=env)
    assert done.stdout == run(*command, env=env).stdout
    timings, result = Timings.in_log(done.stderr), report()
    assert result.facts["prompt_tokens"] == timings.prompt_tokens
    assert result.facts["generated_tokens"] == timings.runs + 1 == TOKENS
    assert_covered(result.facts["decode_op_coverage"], read_passes(), "decode")
    assert not {"static-ggml", "eval-callback", "missed-nodes"} & set(result.all_findings)
    assert decoded_ops()["MUL_MAT", "ffn_up"] == 30 * timings.runs
    assert [event["name"] for event in events("library")] == ["ggml"]
    assert all(row["wait_ns"] > 0 for row in report("threads").tables["workers"])


@pytest.mark.parametrize("way", ["static library", "hidden symbols"])
def test_its_ops_and_values_are_those_of_the_shared_build(way, model):
    ops = {}
    for name in ("shared", way):
        command, env = way_of_running(name, model)
        record(*command, env=env, flags=["--tensors"])
        ops[name] = decoded_ops()
        shutil.move("trace.sonde", f"{name}.sonde")
    assert ops[way] == ops["shared"]
    assert ops[way]["RMS_NORM+MUL", "attn_norm"] > 0
    compared = Result(sonde("diff", "shared.sonde", f"{way}.sonde", "--format", "json").stdout)
    assert compared.facts["verdict"] == "identical"


def test_without_patches_hidden_symbols_bring_in_the_eval_callback(model):
    command, env = way_of_running("hidden symbols", model)
    record(*command, env=env, flags=["--no-patch"])
    assert "eval-callback" in report().all_findings


def test_waits_at_a_barrier_that_cannot_be_hooked_are_not_called_zero(model):
    run(
        "objcopy",
        "--strip-symbol=ggml_barrier",
        built("hidden/libggml-cpu.so.1"),
        "libggml-cpu.so.1",
    )
    record(*python_completion(model, 24), env={"LD_LIBRARY_PATH": "."})
    assert {(event["workers"], event["unit_ns"]) for event in events("work")} == {(2, 0)}
    assert decoded_ops()["MUL_MAT", "ffn_up"] == 4 * 23
    assert not report("threads").tables.get("workers")


def test_a_static_program_is_verified(model):
    command, env = way_of_running("static program", model)
    record(*command, env=env, flags=["--verify"])
    assert Result(sonde("check", "--format", "json").stdout).facts["verified"] == "right"


def test_doctor_predicts_a_static_program_and_a_stripped_copy(model):
    command, env = way_of_running("static program", model)
    doctor = Result(sonde("doctor", "--format", "json", command[0]).stdout)
    checks = doctor.by("checks", "check")
    assert checks["tokens (llama.cpp)"]["available"]
    assert checks["operations (ggml)"]["available"]

    run("strip", command[0], "-o", "stripped")
    doctor = Result(sonde("doctor", "--format", "json", "./stripped", status=1).stdout)
    assert record("./stripped", *command[1:], env=env).stdout == run(*command, env=env).stdout
    assert report().findings["static-ggml"]["message"] == doctor.findings["static-ggml"]["message"]
    assert not report().tables.get("ops")
