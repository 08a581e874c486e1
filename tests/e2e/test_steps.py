"""An engine's steps, the checks on them, and the two ways of telling them."""

import re
from datetime import datetime, timezone

import numpy as np
import pytest

from harness import FIXTURES, SONDE, events, in_terminal, record, report, run, sonde, strict_json
from llama import PROMPT, completion, program

ENGINE = FIXTURES / "toy_engine"


def steps_text(*flags):
    return sonde("report", "--view", "steps", *flags).stdout


def history():
    return strict_json(sonde("export", "--format", "inference-json").stdout)


def exits(step):
    return [e for e in history()["events"] if (e["type"], e["step"]) == ("TaskStateExited", step)]


def faults():
    findings = report().findings
    return {code: f for code, f in findings.items() if f["severity"] != "note"}


@pytest.mark.parametrize(
    ("scenario", "code", "step"),
    [
        (["poisoned", "nan"], "nan", "FFN"),
        (["poisoned", "inf"], "inf", "FFN"),
        (["poisoned", "-inf"], "inf", "FFN"),
        (["too_wide"], "shape-mismatch", "ATTENTION"),
        (["fails"], "execution-failed", "ATTENTION"),
        (["prompted", 1, 100], "vocab-overflow", "TOKENIZE"),
        (["samples", 100], "vocab-overflow", "SAMPLE"),
        (["samples", -1], "vocab-overflow", "SAMPLE"),
        (["prompted", 1, 0], "unknown-token", "TOKENIZE"),
        (["says", "a", "\ufffd"], "garbage-output", "DECODE"),
        (["says", "a", b"\xef\xbf", b"\xbd"], "garbage-output", "DECODE"),
        (["says", "a", "\ue000"], "garbage-output", "DECODE"),
        (["says", "a", "\U000f0000"], "garbage-output", "DECODE"),
        (["says", "a", "\x1b"], "garbage-output", "DECODE"),
        (["says", "a", b"\xe4\xb8", "b"], "garbage-output", "DECODE"),
        (["says", "a", b"\x80"], "garbage-output", "DECODE"),
        (["prompted", 1, 1], "bos-doubled", "TOKENIZE"),
        (["prompted", 5, 6], "bos-missing", "TOKENIZE"),
        (["repeats", 48], "repeated-token", "SAMPLE"),
        (["flat"], "flat-logits", "LM_HEAD"),
    ],
)
@pytest.mark.alone
def test_a_fault_is_named_once_at_its_step_with_a_hint(scenario, code, step):
    record(ENGINE, *scenario)
    ((found, finding),) = faults().items()
    assert (found, finding["step"], finding["count"]) == (code, step, 1)
    if step in {"FFN", "ATTENTION"}:
        assert (finding["layer"], finding["token"]) == (4, 2)
    is_error = code not in {"bos-doubled", "bos-missing", "repeated-token", "flat-logits"}
    assert finding["severity"] == ("error" if is_error else "warning")

    text = steps_text()
    assert re.search(rf"{step} .* {code}: .*\n +{re.escape(finding['hint'])}\n", text)
    assert text.endswith("1 error, 0 warnings\n" if is_error else "0 errors, 1 warning\n")
    exported = history()
    assert (exported["error_count"], exported["warning_count"]) == (is_error, not is_error)
    failed = [e["step"] for e in exported["events"] if e["type"] == "ExecutionFailed"]
    assert failed == [step] * is_error


@pytest.mark.parametrize(
    "scenario",
    [
        ["healthy"],
        ["masked"],
        ["repeats", 47],
        ["samples", 99],
        ["says", *(bytes([byte]) for byte in "世界 😀 👨‍👩‍👧\n\tnaïve\r\n".encode())],
        ["says", b"\x96", "a", b"\xe4\xb8"],
        ["batched"],
    ],
)
@pytest.mark.alone
def test_a_healthy_run_raises_nothing(scenario):
    record(ENGINE, *scenario)
    assert report().findings == {}
    assert steps_text().endswith("0 errors, 0 warnings\n")


def test_the_story_has_eight_numbered_steps_that_end_in_ok():
    record(ENGINE, "healthy")
    lines = re.findall(r"^\[(\d)/8\] (\w+).*?(\S+)$", steps_text("--tokens", "0"), re.MULTILINE)
    names = "TOKENIZE EMBED TRANSFORMER_BLOCK LM_HEAD SAMPLE DECODE KERNEL_LAUNCH BRICK_PROFILE"
    expected = [(str(number), name, "OK") for number, name in enumerate(names.split(), 1)]
    assert list(dict.fromkeys(lines)) == expected


def test_three_layers_are_shown_and_any_that_fails():
    def layers(*flags):
        return re.findall(r"TRANSFORMER_BLOCK (\d)", steps_text("--tokens", "2", *flags))

    record(ENGINE, "poisoned", "nan")
    assert layers() == ["0", "1", "2", "4"]
    assert layers("--verbose") == list("012345")
    assert layers("--layer", "5") == ["4", "5"]
    assert "all 6 layers" in steps_text()


def test_attention_and_the_ffn_each_have_their_own_status():
    record(ENGINE, "poisoned", "nan")
    rows = report("steps", "--tokens", "2", "--layer", "4").by("steps", "step")
    statuses = [rows[step]["status"] for step in ("TRANSFORMER_BLOCK", "ATTENTION", "FFN")]
    assert statuses == ["error", "ok", "error"]
    assert "though the input is finite" in rows["FFN"]["message"]


def test_a_nan_that_spreads_is_an_error_only_where_it_began():
    record(ENGINE, "spreads")
    rows = report("steps", "--tokens", "2", "--steps", "ffn").tables["steps"]
    assert [row["status"] for row in rows] == [*["ok"] * 4, "error", "not finite"]
    assert history()["error_count"] == 1


def test_a_tensor_without_data_is_not_captured():
    record(ENGINE, "without_data")
    rows = report("steps").by("steps", "step")
    for step in ("EMBED", "TRANSFORMER_BLOCK", "ATTENTION", "FFN", "LM_HEAD"):
        assert (rows[step]["status"], rows[step]["mean"]) == ("not captured", None)
    assert re.search(r"FFN .*\[1,8\]  not captured", steps_text())


def test_the_step_in_which_the_engine_died_is_shown():
    record(ENGINE, "dies", status=134)
    assert re.search(r"BLOCK 4 .*unfinished\n.*OK\n +ATTENTION .*unfinished", steps_text())
    assert "decode › TRANSFORMER_BLOCK › ATTENTION" in steps_text().replace("\n      ", " ")


def test_long_text_is_cut_between_characters():
    record(ENGINE, "says", "a" + "世" * 900)
    assert f'"a{"世" * 19}…"' in steps_text()
    assert exits("TOKENIZE")[0]["details"]["text"] == "a" + "世" * 900


@pytest.mark.parametrize("columns", [40, 80])
def test_the_story_fits_the_terminal(columns):
    record(ENGINE, "fails")
    with in_terminal(SONDE, "report", "-v", "steps", columns=columns, env={"NO_COLOR": "1"}) as t:
        assert max(map(len, t.read_until().splitlines())) <= columns


def test_the_history_pairs_each_exit_with_its_entry():
    before = datetime.now(timezone.utc)
    record(ENGINE, "fails")
    exported = history()
    assert exported["model"] | {"quantization": None} == {
        "name": "toy",
        "num_layers": 6,
        "hidden_dim": 8,
        "vocab_size": 100,
        "num_heads": 2,
        "quantization": None,
    }
    events, entered = exported["events"], []
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))
    for event in events:
        assert (
            before
            <= datetime.strptime(event["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z")
            <= datetime.now(timezone.utc)
        )
        if event["type"] == "TaskStateEntered":
            entered.append(event)
            continue
        entry = entered.pop() if event["type"] == "TaskStateExited" else entered[-1]
        assert event["previous_event_id"] == entry["id"]
        assert all(event[key] == entry[key] for key in ("step", "layer", "iteration"))
    assert entered == []
    (failure,) = [event for event in events if event["type"] == "ExecutionFailed"]
    assert (failure["error"], failure["cause"]) == ('launch "failed"', "out of memory\ufffd")
    assert (failure["iteration"], failure["layer"]) == (2, 4)


def test_the_history_holds_what_came_of_each_step():
    record(ENGINE, "healthy")
    values = np.arange(1, 9)
    attention = exits("ATTENTION")[0]
    assert attention["output_shape"] == [1, 8]
    assert attention["stats"] == pytest.approx(
        {"count": 8, "min": 1, "max": 8, "mean": 4.5, "std": values.std()}
        | {"l2": np.linalg.norm(values), "has_nan": False, "has_inf": False}
    )
    assert exits("TOKENIZE")[0]["details"]["token_ids"] == [1, 10, 11]
    top = [{"token_id": token, "logit": token / 4} for token in range(99, 94, -1)]
    assert exits("LM_HEAD")[0]["details"]["top_logits"] == top
    sample = exits("SAMPLE")[1]["details"]
    assert (sample["temperature"], sample["top_k"], sample["token_id"]) == (0.7, 3, 21)
    likeliest = [tuple(entry.values()) for entry in sample["top_probabilities"]]
    assert likeliest == [(21, 0.625), (7, 0.25), (9, 0.125)]
    assert exits("KERNEL_LAUNCH")[0]["details"] == {
        "request": 0,
        "model": "toy",
        "kernel": "flash",
        "grid": [4, 2, 1],
        "block": [128, 1, 1],
        "shared_bytes": 4096,
        "strategy": "split-k",
    }
    bricks = exits("BRICK_PROFILE")[0]["details"]["bricks"]
    counts = {name: brick["count"] for name, brick in bricks.items()}
    assert counts == {"norm": 6, "attention": 6, "ffn": 6, "lm_head": 1, "other": 1}


def test_steps_alone_fill_the_other_views():
    record(ENGINE, "healthy")
    facts = report().facts
    assert [facts[f"{kind}_tokens"] for kind in ("prompt", "generated", "decoded")] == [3, 3, 2]
    assert report("ops", "--phase", "decode").by("ops", "op")["ATTENTION"]["count"] == 12
    assert {row["layer"] for row in report("layers").tables["layers"]} == {*range(6), None}


def test_an_engine_need_not_mark_its_batches():
    record(ENGINE, "without_batches")
    assert [event["iteration"] for event in exits("SAMPLE")] == [0, 1, 2]
    assert [event["iteration"] for event in exits("TOKENIZE")] == [0]
    assert [row["text"] for row in report("tokens").tables["tokens"]] == ["a"] * 3


def test_requests_on_several_threads_stay_apart():
    record(ENGINE, "threads")
    by_request = {}
    for event in exits("SAMPLE"):
        tokens = by_request.setdefault(event["details"]["request"], {})
        tokens[event["iteration"]] = event["details"]["token_id"]
    expected = [dict(enumerate(range(first, first + 20))) for first in (20, 40, 60, 80)]
    assert sorted(by_request.values(), key=lambda tokens: tokens[0]) == expected


def test_requests_in_one_batch_stay_apart():
    record(ENGINE, "batched")
    heads = {
        (e["details"]["request"], e["iteration"]): e["details"]["top_logits"][0]["token_id"]
        for e in exits("LM_HEAD")
    }
    assert heads == {(0, 0): 30, (0, 1): 31, (1, 0): 40, (1, 1): 41}
    assert {event["details"]["request"] for event in exits("FFN")} == {None}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("attn,MLP", {"ATTENTION", "FFN"}),
        (" Norm , lm-head", {"LAYER_NORM", "LM_HEAD"}),
        ("block", {"TRANSFORMER_BLOCK", "LAYER_NORM", "ATTENTION", "FFN"}),
        ("Tokenize,decode", {"TOKENIZE", "DECODE"}),
    ],
)
def test_a_filter_keeps_the_steps_that_it_names(names, expected):
    record(ENGINE, "healthy")
    assert set(report("steps", "--steps", names).by("steps", "step")) == expected
    for options in ({"flags": ["--steps", names]}, {"env": {"SONDE_STEPS": names}}):
        record(ENGINE, "healthy", **options)
        assert {event["step"] for event in history()["events"]} == expected
        assert "not captured" not in steps_text()
        assert report().facts["generated_tokens"] == 3
    record(ENGINE, "filters", names)
    assert {event["step"] for event in history()["events"]} == expected


def test_an_unknown_step_is_an_error():
    wrong = {"SONDE_STEPS": "attn,atention"}
    for done in (
        record(ENGINE, "healthy", flags=["--steps", "atention"], status=2),
        record(ENGINE, "healthy", env=wrong, status=2),
        run(ENGINE, "healthy", env=wrong),
        run(ENGINE, "filters", "atention", status=3),
        sonde("report", "--view", "steps", "--steps", "atention", status=2),
    ):
        assert "unknown step 'atention'; choose from" in done.stderr


@pytest.mark.alone
def test_faults_are_found_under_no_text_without_giving_it_away():
    record(ENGINE, "says", "secret", "\ue123", flags=["--no-text"])
    assert list(faults()) == ["garbage-output"]
    exported = sonde("export").stdout
    assert "secret" not in exported
    assert "E123" not in exported
    assert exits("TOKENIZE")[0]["details"]["token_count"] == 3


def test_careless_calls_harm_nothing():
    record(ENGINE, "careless")
    assert report().counts()["afterwards"] == (1, 0)
    assert "unfinished-spans" not in report("steps").findings
    assert history()["error_count"] == 1


def test_a_stock_llama_cpp_is_told_as_steps(model):
    record(*completion(model, tokens=3))
    rows = report("steps", "--tokens", "0").tables["steps"]
    block = ["TRANSFORMER_BLOCK", "LAYER_NORM", "ATTENTION", "LAYER_NORM", "FFN"]
    ending = ["LAYER_NORM", "LM_HEAD", "SAMPLE", "DECODE"]
    assert [row["step"] for row in rows] == ["TOKENIZE", "EMBED", *block * 4, *ending]
    assert [row["status"] for row in rows] == ["ok", *["not captured"] * 22, "ok", "ok", "ok"]
    assert PROMPT in rows[0]["details"]
    greedy = [event["details"]["top_logits"][0]["token_id"] for event in exits("LM_HEAD")]
    assert greedy == [token["id"] for token in report("tokens").tables["tokens"]]

    bricks = report("steps").by("bricks")
    assert [bricks[name]["count"] for name in ("qkv", "rope", "projections")] == [36, 24, 48]
    total = sum(row["total_ns"] for row in report("ops").tables["ops"])
    assert sum(row["total_ns"] for row in report("steps").tables["categories"]) == total


@pytest.mark.alone
def test_llama_cpps_sampler_is_seen_as_it_was_set(model):
    request = ["-m", model, "-p", "<s>Once", "-n", 1, "-no-cnv"]
    record(program("llama-completion"), *request, "--temp", 0.5, "--top-k", 3, "--top-p", 1)
    (head,), (sample,) = exits("LM_HEAD"), exits("SAMPLE")
    assert (sample["details"]["temperature"], sample["details"]["top_k"]) == (0.5, 3)
    weights = np.exp([entry["logit"] / 0.5 for entry in head["details"]["top_logits"][:3]])
    probabilities = [entry["probability"] for entry in sample["details"]["top_probabilities"]]
    assert probabilities == pytest.approx(weights / weights.sum(), rel=1e-4)
    assert list(faults()) == ["bos-doubled"]


def test_a_failed_batch_is_named_and_adds_nothing_to_its_phase():
    record(ENGINE, "fails")
    ends = list(events("batch_end"))
    assert ends[-1]["status"] == 1
    assert report().findings["failed-batches"]["message"] == "1 batch failed."
    assert steps_text().count(" · failed") == 1
    by_phase = {}
    for row in report("ops").tables["ops"]:
        by_phase[row["phase"]] = by_phase.get(row["phase"], 0) + row["total_ns"]
    assert 0 < by_phase["other"] <= ends[-1]["duration_ns"]
    assert by_phase.get("decode", 0) <= (report().facts["decode_ns"] or 0)
