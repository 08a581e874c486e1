"""Causal profiles of real programs. Their accuracy is a benchmark: benchmarks/causal.py."""

import re

import pytest

from harness import FIXTURES, events, record, report, sonde
from llama import completion
from python_harness import record_script

pytestmark = pytest.mark.alone

SHAPES = FIXTURES / "shapes"
QUICK = ["--causal", "--experiment", "5ms"]


@pytest.mark.parametrize("shape", ["serial", "pipeline", "lock", "fork-join", "futex", "spawn"])
def test_experiments_come_in_pairs_with_a_control_and_the_same_work(shape):
    done = record(SHAPES, shape, 1.5, flags=[*QUICK, "--speedup", "20%,50%"])
    assert "--view causal" in done.stderr
    lines = sorted(events("experiment"), key=lambda line: line["time_ns"])
    pairs = list(zip(lines[::2], lines[1::2], strict=False))
    for first, second in pairs:
        assert (first["pair"], first["name"]) == (second["pair"], second["name"])
        assert sorted([first["speedup"], second["speedup"]]) in ([0, 0.2], [0, 0.5])
    # Where two threads pass the point, one may do so while the other ends the experiment.
    points = [line["points"] for line in lines]
    assert max(points) - min(points) <= (shape == "lock")
    assert all(line["delay_ns"] == 0 for line in lines if line["speedup"] == 0)
    result = report("causal")
    assert result.facts["method"] == "live"
    assert sum(row["pairs"] for row in result.tables["causal"]) == len(pairs) > 0


def test_the_control_comes_first_or_second_at_random_and_spans_can_be_chosen():
    record(SHAPES, "serial", 2, flags=[*QUICK, "--spans", "parse"])
    lines = events("experiment")
    assert {line["speedup"] == 0 for line in lines[::2]} == {True, False}
    assert {line["name"] for line in lines} == {"parse"}


def test_the_coz_export_has_every_experiment():
    record(SHAPES, "serial", 0.5, flags=QUICK)
    text = sonde("export", "--format", "coz").stdout
    experiment = (
        r"experiment\tselected=\w+\tspeedup=\d\.\d\d\tduration=(\d+)\tselected-samples=\d+\n"
        r"progress-point\tname=unit\ttype=source\tdelta=\d+\n"
    )
    assert re.fullmatch(rf"startup\ttime=\d+\n({experiment})+runtime\ttime=\d+\n", text)
    assert list(map(int, re.findall(experiment, text))) == [
        line["duration_ns"] - line["delay_ns"] for line in events("experiment")
    ]


def test_a_trace_without_experiments_has_a_what_if_and_no_coz_profile():
    record(SHAPES, "serial", 0.2)
    result = report("causal", "--speedup", "50%")
    assert result.facts["method"] == "trace"
    spans, rows = report("spans").by("spans"), result.by("causal")
    assert rows["compute"]["gain"] / rows["parse"]["gain"] == pytest.approx(
        spans["compute"]["total_ns"] / spans["parse"]["total_ns"], rel=1e-3
    )
    assert "--causal" in sonde("export", "--format", "coz", status=2).stderr


def test_ggml_spins_so_it_gets_the_what_if_in_which_an_operation_gains_its_share(model):
    record(*completion(model, 16), flags=["--causal"])
    result = report("causal", "--phase", "decode", "--top", "all")
    assert "spin" in result.findings["causal-invalid"]["message"]
    assert events("experiment") == []
    ops = report("ops", "--phase", "decode")
    products = [row for row in ops.tables["ops"] if row["op"] == "MUL_MAT"]
    # An operation's share is of the batches. A gain is of those and the sampling.
    whole_ns = products[0]["total_ns"] / products[0]["share"] + ops.facts["sample_ns"]
    share = sum(row["total_ns"] for row in products) / whole_ns
    assert result.by("causal")["MUL_MAT"]["gain"] == pytest.approx(0.2 * share, rel=0.001)


def test_a_program_without_a_progress_point_is_told_so():
    assert "SONDE_PROGRESS" in record(FIXTURES / "plain", flags=["--causal"], status=None).stderr


def test_python_marks_progress_too():
    record_script("import sonde\nfor _ in range(3): sonde.progress('request')")
    assert [line["name"] for line in events("progress")] == ["request"] * 3


@pytest.mark.parametrize(
    "flags",
    [["--spans", "a"], ["--causal", "--speedup", "150%"], ["--causal", "--experiment", "5"]],
)
def test_bad_flags_are_named(flags):
    assert flags[-2] in record("true", flags=flags, status=2).stderr
