"""`record --verify` on real ggml programs: what it covers, and that it leaves them as they were."""

import os
import re
import select
import shutil
import signal
import sys
from pathlib import Path

import pytest

from checking import assert_evidence, check
from clients import at_once, served
from harness import (
    BUILD,
    CACHE,
    ROOT,
    events,
    need,
    record,
    report,
    run,
    sonde,
    strict_json,
    wait_until,
)
from llama import PROMPT, completion, planted, program, python_completion
from other_models import description, sound
from servers import llama_server, stop

VERIFY, VERIFY_ALL = ["--verify"], ["--verify-all"]
FAMILIES = ["unary", "binary", "rows", "copies", "images", "attention", "products"]


def many_ops(family):
    folder = need(CACHE / "llama-9222/lib")
    return [sys.executable, ROOT / "tests/fixtures/ggml_ops.py", folder, family]


def assert_right():
    result = check(0)
    assert result.facts["verified"] == "right", result.findings
    assert 0 <= result.facts["share_of_allowed_error"] <= 1
    return result


def wrong_ops():
    found = strict_json(sonde("check", "--format", "json", status=1).stdout)["findings"]
    return [finding for finding in found if finding["code"] == "wrong-op"]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_reference_agrees_with_ggml_and_would_notice_if_it_did_not(family):
    record(*many_ops(family), flags=VERIFY_ALL)
    assert assert_right().facts["share_verified"] == 1
    ops = {row["op"] for row in report("ops").tables["ops"]}

    record(*many_ops(family), flags=VERIFY_ALL, env=planted("factor by=1.5 op=*"))
    assert {finding["op"] for finding in wrong_ops()} == ops


def test_no_value_is_counted_twice():
    """Seven types, each with a product of 40 by 3 by 4 and one of 40 by 2 by 3."""
    record(*many_ops("products"), flags=VERIFY)
    assert assert_right().facts["verified_values"] == 7 * (480 + 240)


def test_indexes_and_conversions_agree_with_ggml():
    record(*many_ops("others"), flags=VERIFY_ALL)
    assert assert_right().facts["share_verified"] == 1


def test_a_wrong_op_is_kept_when_a_later_one_ends_the_program():
    """The fault library exits at the first output that it cannot spoil."""
    record(*many_ops("fatal"), flags=VERIFY, env=planted("column at=0 op=*"), status=99)
    result = check(1)
    assert (result.findings["wrong-op"]["op"], result.facts["verified_nodes"]) == ("SQR", 1)


def test_a_run_that_ends_inside_a_kernel_is_not_called_right(model):
    fault = planted("factor op=SET_ROWS rows=1 tensor=cache_k_l3*")
    record(*completion(model, 2), flags=VERIFY, env=fault, status=99)
    result = check(0)
    assert result.facts["verified"] == "unchecked"
    assert "in which the program ended" in result.findings["unchecked-ops"]["message"]


def test_a_case_lies_beside_its_trace_and_never_beside_a_device(model):
    command, fault = completion(model, 1), planted("factor by=2 op=ROPE")
    Path("runs").mkdir()
    record(*command, flags=[*VERIFY, "-o", "runs/a.sonde"], env=fault)
    Path("runs").rename("moved")
    assert check(1, trace="moved/a.sonde").findings["wrong-op"]["case"] == "moved/a.1.case"
    assert Path("moved/a.1.case").exists()

    Path("null").symlink_to(os.devnull)
    record(*command, flags=[*VERIFY, "-o", "null"], env=fault)
    assert not list(Path().glob("*.case"))


def test_an_op_without_a_reference_is_named_and_the_run_is_not_called_right():
    record(*many_ops("unknown"), flags=VERIFY)
    result = check(0)
    assert (result.facts["verified"], result.facts["share_verified"]) == ("unchecked", 0.5)
    assert "GROUP_NORM on CPU" in result.findings["unchecked-ops"]["message"]
    check(1, "--strict")


def test_a_program_without_ggml_is_not_called_right():
    record("true", flags=VERIFY)
    result = check(0)
    assert (result.facts["verified"], result.facts["share_verified"]) == ("unchecked", None)
    assert "unchecked-ops" in result.findings


def computed():
    return {(row["op"], row["weight"], row["count"]) for row in report("ops").tables["ops"]}


@pytest.mark.parametrize("kind", [[], ["--experts", 4], ["--window", 4]], ids=str)
def test_the_run_keeps_its_fusions_its_batches_and_its_logits(generate, kind):
    command = completion(generate("--type", "q8_0", *kind), 6)
    record(*command)
    ops, logits = computed(), [event["logits"] for event in events("logits")]
    assert any("+" in op for op, _, _ in ops)

    done = record(*command, flags=VERIFY)
    assert computed() == ops
    assert [event["logits"] for event in events("logits")] == logits
    assert re.search(r"verified: right · [\d.]+% of [\d,]+ nodes checked", done.stderr)
    assert "verified: right" in sonde("check").stdout
    assert 0 < assert_right().facts["share_verified"] < 1


def test_verify_all_checks_every_node_beside_tensors(model):
    record(*completion(model, 2), flags=[*VERIFY_ALL, "--tensors"])
    facts = assert_right().facts
    assert facts["share_verified"] == 1
    assert facts["tensor_rows"] > 0


def test_a_vision_encoder_is_verified_as_its_own_model(tiny):
    command = description(tiny.llama, tiny.encoder)
    record(*command, flags=VERIFY)
    assert_right()

    record(*command, flags=VERIFY, env=planted("factor by=1.1 op=MUL_MAT weight=v.blk.1.ffn_up*"))
    [wrong] = wrong_ops()
    assert_evidence(wrong, model="tiny vision", layer=1, weight="v.blk.1.ffn_up.weight")
    assert check(0, "--model", "main").facts["verified"] == "right"


def test_a_servers_parallel_clients_and_its_draft_are_verified(model, generate):
    arguments = ["-np", 2, "-md", generate("--layers", 1), "--spec-type", "draft-simple"]
    with served(model, *arguments, flags=VERIFY) as client:
        at_once(lambda: client.complete(PROMPT, 8), lambda: client.complete(f"{PROMPT} " * 9, 8))
    assert assert_right().facts["requests"] == 2


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def verifiers_of(pid):
    """The one that listens, and then those that check."""
    named = [c for c in children_of(pid) if Path(f"/proc/{c}/comm").read_text() == "sonde-verify\n"]
    return named + [below for child in named for below in verifiers_of(child)]


def test_a_server_runs_on_if_its_verifier_is_killed_and_the_trace_says_so(model):
    with llama_server(model, VERIFY) as (process, complete):
        before = complete(PROMPT, 8, cache_prompt=False)["content"]
        os.kill(verifiers_of(process.pid)[1], signal.SIGKILL)
        assert complete(PROMPT, 8, cache_prompt=False)["content"] == before
        stop(process)
    result = check(0)
    assert result.facts["verified"] == "unchecked"
    assert "the verifier did not answer" in result.findings["unchecked-ops"]["message"]


def test_a_server_runs_on_and_no_verifier_is_left_if_the_recorder_is_killed(model):
    with llama_server(model, VERIFY) as (process, complete):
        before = complete(PROMPT, 8, cache_prompt=False)["content"]
        verifiers = [os.pidfd_open(pid) for pid in verifiers_of(process.pid)]
        process.kill()
        wait_until(lambda: len(select.select(verifiers, [], [], 0)[0]) == len(verifiers) == 2)
        assert complete(PROMPT, 8, cache_prompt=False)["content"] == before


def test_a_model_file_that_is_replaced_after_loading_raises_no_alarm(model, generate):
    shutil.copy(model, "model.gguf")
    with served("model.gguf", flags=VERIFY) as client:
        Path(shutil.copy(generate("--seed", 1), "other.gguf")).replace("model.gguf")
        client.complete(PROMPT, 4)
    assert_right()


@pytest.mark.parametrize("other", [["--ring", "1M"], ["--keep", "2M"], ["--ops", "off"]], ids=str)
def test_options_that_would_hide_a_verdict_are_refused(other):
    assert "--verify" in record("true", flags=[*VERIFY, *other], status=2).stderr


def test_the_garbage_guide_starts_with_verify_and_its_commands_run(model):
    guide = (ROOT / "docs/debugging.md").read_text().partition("\n## What check finds")[0]
    commands = "".join(re.findall(r"(?s)```sh\n(.*?)```", guide)).splitlines()
    assert commands[0].startswith("sonde record --verify ")
    Path("model.gguf").symlink_to(model)
    path = f"{BUILD / 'bin'}:{program('llama-completion').parent}:{os.environ['PATH']}"
    outputs = [run("sh", "-c", command, env={"PATH": path}).stdout for command in commands]
    assert "verified: right" in outputs[1]
    assert "--verify-all" in outputs[1]
    assert "rows of values" in outputs[-1]


@pytest.mark.heavy
@pytest.mark.parametrize("build", ["5649", "native"])
def test_other_builds_are_verified(generate, build):
    """A build for this CPU repacks Q4_0."""
    model = generate("--type", "q4_0")
    record(
        *(python_completion(model, 4) if build == "native" else completion(model, 4, build=build)),
        flags=VERIFY,
    )
    assert_right()


@pytest.mark.heavy
def test_other_kinds_of_model_are_verified(tiny, whisper):
    listening = [program("llama-mtmd-cli"), "-m", tiny.llama, "--mmproj", tiny.audio_encoder]
    for command in (
        description(tiny.qwen, tiny.qwen_encoder),
        [*listening, "--audio", sound(), "-p", "what", "-n", 2, "-t", 1, "--no-warmup"],
        [program("llama-embedding"), "-m", tiny.bert, "-p", PROMPT, "-t", 1],
        completion(tiny.t5, 3),
        [*whisper, "-bs", 1],
    ):
        record(*command, flags=VERIFY)
        assert_right()
