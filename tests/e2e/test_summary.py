"""The default report: what took the time, and how near the machine's limit that is."""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest

from harness import GOLDEN, TRACE, UNSANITIZED, record, report, run, sonde
from llama import completion, program
from python_harness import record_script

LLAMA = GOLDEN / "v1-llama.sonde"
UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


def summary(*arguments, columns=200):
    return sonde("report", *arguments, env={"COLUMNS": str(columns)}).stdout


def times_in(text):
    """A long line is broken between its parts."""
    line = re.search(r"(?s)(?:in all|time): (.*?)\n(?:load [^\n]* · )?first token", text)[1]
    found = re.findall(r"([a-z][a-z -]*) ([\d.]+) (\w+)", line)
    return {name: float(number) * UNITS[unit] for name, number, unit in found}


def test_it_leads_with_the_parts_of_the_run_and_they_add_up():
    facts, text = report(trace=LLAMA).facts, summary(LLAMA)
    assert text.splitlines()[1].startswith("85.1 ms in all: prefill ")
    times = times_in(text)
    assert list(times) == ["prefill", "load", "warm-up", "dry run", "other"]
    for name in list(times)[:-1]:
        key = name.replace("-", "").replace(" ", "_") + "_ns"
        assert times[name] == pytest.approx(facts[key], rel=0.01)
    assert sum(times.values()) == pytest.approx(facts["duration_ns"], rel=0.01)
    assert " in all:" not in summary(LLAMA, "--phase", "decode")


def test_parts_that_may_overlap_have_no_total():
    text = summary(GOLDEN / "0.1.0/two-processes.sonde")
    assert text.splitlines()[1].startswith("time: ")
    assert "other" not in text


@pytest.mark.alone
def test_the_longest_phase_comes_first_however_little_its_operations_explain():
    record_script(
        """
        import time, sonde
        model = sonde.Model("toy", layers=1)
        with model.request() as request:
            with request.batch([1, 2, 3]):
                with request.step(sonde.Step.ATTENTION, layer=0):
                    pass
                time.sleep(0.09)
            request.sampled(1)
            with request.batch([1]), request.step(sonde.Step.ATTENTION, layer=0):
                time.sleep(0.02)
            request.sampled(1)
    """
    )
    facts = report().facts
    longest = max(("prefill", "decode"), key=lambda phase: facts[f"{phase}_ns"])
    assert re.findall(r"(?m)^(\w+), .* by operation", summary())[0] == longest
    assert re.findall(r"(?m)^(\w+), .* by operation", summary(LLAMA)) == ["prefill", "decode"]


def test_a_tied_output_head_is_shown_as_the_output_and_keeps_its_weight_in_json(generate):
    record(*completion(generate("--family", "gemma2"), 4))
    for view in ("summary", "ops", "roofline"):
        text = summary("--view", view, "--top", "all")
        assert re.search(r"MUL_MAT +output \(tied\)", text)
        assert re.search(r"GET_ROWS +token_embd", text)
        assert not re.search(r"MUL_MAT +token_embd", text)
    rows = [row for row in report().tables["ops"] if row["weight"] == "token_embd"]
    assert {(row["op"], row["weight_label"]) for row in rows} == {
        ("GET_ROWS", "token_embd"),
        ("MUL_MAT", "output (tied)"),
    }


def keep_limits(*roofs):
    """As if `doctor --roofline` had measured these. It takes the file's name from the CPU's."""
    if not (kept := list(Path(os.environ["XDG_CACHE_HOME"]).glob("sonde/*"))):
        run(UNSANITIZED, "doctor", "--roofline")
        kept = list(Path(os.environ["XDG_CACHE_HOME"]).glob("sonde/*"))
    lines = [f"{threads} {int(rate)} {10**15}" for threads, rate in roofs]
    kept[0].write_text("\n".join(["threads bytes_per_s flops_per_s", *lines, "end\n"]))


@pytest.mark.alone
def test_it_says_how_near_the_limit_a_run_is_only_once_that_was_measured(model):
    record(*completion(model, 33, threads=1))
    decode = ("--phase", "decode")
    assert "sonde doctor --roofline" in summary()
    assert "reaches" not in summary()
    assert report().facts["tokens_per_s_limit"] is None

    result = report("ops", *decode)
    moved = sum(row["bytes"] for row in result.tables["ops"])
    achieved = moved / result.facts["decode_ns"] * 1e9
    keep_limits((1, 4 * achieved), (8, 12 * achieved))
    text, speed = summary(*decode), result.facts["tokens_per_s"]
    words = r"decode reaches 25.0% of this machine's limit on 1 thread \(([\d.]+) tokens/s\)"
    assert float(re.search(words, text)[1]) == pytest.approx(4 * speed, rel=0.01)
    widest = re.search(r"8 threads would allow ([\d.]+)", text)[1]
    assert float(widest) == pytest.approx(12 * speed, rel=0.01)
    assert text.endswith("--view roofline\n")
    assert report().facts["tokens_per_s_limit"] == pytest.approx(4 * speed)

    keep_limits((1, achieved / 0.8), (8, achieved / 0.8))
    text = summary(*decode)
    assert "reaches 80.0%" in text
    assert not re.search("would allow|roofline", text)

    record(*completion(model, 4, threads=1), flags=["--tensors"])
    assert not re.search("reaches|roofline", summary())


def test_a_trace_from_another_host_is_not_held_against_this_machine():
    trace = GOLDEN / "0.1.0/server.sonde"
    assert report(trace=trace).facts["host"] != socket.gethostname()
    assert not re.search("reaches|roofline", summary(trace))


@pytest.mark.parametrize("columns", [50, 80])
@pytest.mark.parametrize("view", ["summary", "requests"])
def test_a_narrow_list_of_requests_keeps_the_first_token_and_the_total(view, columns):
    shutil.copy(GOLDEN / "0.1.0/server.sonde", TRACE)
    assert re.search(
        r"(?m)^request .* total  first token$", summary("--view", view, columns=columns)
    )


def test_it_says_when_its_figures_mix_several_settings_of_llama_bench(model):
    bench = [program("llama-bench"), "-m", model, "-p", 4, "-n", 2, "-t", 1]
    record(*bench, "-r", 2, "-d", 4)
    assert "several settings" not in summary()
    assert "mixes_settings" not in report("summary", "--phase", "prefill").facts

    record(*bench, "-r", 1, "-fa", "0,1")
    assert "these figures mix several settings of llama-bench" in summary()
    assert report().facts["mixes_settings"] is True
    # Each setting has one request for the prompt, and one for the decoding.
    assert "mixes_settings" not in report("summary", "--request", "2-3").facts
    assert "mixes_settings" in report("summary", "--request", "1-3").facts
