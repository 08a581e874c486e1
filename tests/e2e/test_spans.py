"""What a program says through sonde/span.h reaches the trace."""

import pytest

from harness import FIXTURES, events, record, report, run

SPANS = FIXTURES / "spans"


def test_spans_are_counted_by_name():
    record(SPANS, "everything")
    result = report("spans")
    once = dict.fromkeys(["main", "consume", "made 0", "made 1"], (1, 0))
    assert result.counts() == once | dict.fromkeys(["layer", "attention", "ffn"], (3, 0))
    assert (result.facts["complete"], result.facts["dropped"], result.findings) == (True, 0, {})
    assert result.facts["tokens_per_s"] is None


def test_a_span_calls_the_library_only_when_the_layout_is_another():
    calls = int(record(FIXTURES / "inline_spans").stdout)
    assert report().counts() == {"span": (10000, 0)}
    assert calls < 50 or report().facts["clock"] == "monotonic"  # one for each chunk, at most
    assert int(record(FIXTURES / "inline_spans", "another").stdout) == 10000
    assert report().counts() == {"span": (10000, 0)}


def test_arguments_keep_their_types_and_digits():
    record(SPANS, "everything")
    layers = [event["args"] for event in events("begin") if event["name"] == "layer"]
    assert layers[2] == {"number": -2, "handle": 2**64 - 1, "scale": 0.1, "kind": "dense"}
    assert events("instant")[0]["args"] == {"nan": None}


def test_back_to_back_spans_share_a_moment():
    record(SPANS, "everything")
    begin, follow, end = [
        e for e in events() if {e.get("name"), e.get("ends")} & {"attention", "ffn"}
    ][:3]
    assert (follow["ends"], follow["name"]) == ("attention", "ffn")
    assert follow["duration_ns"] + end["duration_ns"] == end["time_ns"] - begin["time_ns"]


def test_counters_that_are_not_finite_stay_out_of_the_figures():
    record(SPANS, "everything")
    counters = report("spans").by("counters")
    assert [counters["kv_used"][key] for key in ("min", "mean", "max")] == [0, 0.25, 0.5]
    assert [counters["loss"][key] for key in ("count", "not_finite", "mean")] == [2, 2, None]


def test_a_flow_links_two_threads():
    record(SPANS, "everything")
    (begin,), (end,) = events("flow_begin"), events("flow_end")
    assert begin["flow"] == end["flow"] == 2**64 - 1
    assert begin["time_ns"] <= end["time_ns"]
    assert report("threads").by("threads")["consumer"]["tid"] == end["tid"] != begin["tid"]


@pytest.mark.parametrize("clock", ["", "monotonic"])
@pytest.mark.parametrize("milliseconds", [30, 2500])
@pytest.mark.alone
def test_durations_agree_with_the_kernels_clock(clock, milliseconds):
    """The longer sleep is more than 2^32 ticks."""
    output = record(SPANS, "sleeps", milliseconds, env={"SONDE_CLOCK": clock}).stdout
    inside, outside = map(int, output.split())
    assert inside * 0.999 <= report().by("spans")["sleep"]["total_ns"] <= outside * 1.001


def test_a_program_that_is_not_recorded_leaves_no_sign(tmp_path):
    done = run(SPANS, "everything")
    assert (done.stdout, done.stderr, list(tmp_path.iterdir())) == ("", "", [])


def test_a_name_past_the_limit_is_cut_and_the_cut_reported():
    record(SPANS, "named", "x" * 5000)
    result = report()
    assert result.counts() == {"x" * 1024: (1, 0)}
    assert "shortened" in result.findings
