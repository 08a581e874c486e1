"""The exports for viewers, for SQL and for flame graphs."""

import json
import re
import sqlite3
from collections import Counter
from pathlib import Path

import pytest

from harness import FIXTURES, GOLDEN, ROOT, SONDE, events, in_terminal, record, report, run, sonde
from python_harness import record_script
from timelines import HOSTILE, chrome, export, kernels_at, perfetto

LLAMA = GOLDEN / "v1-llama.sonde"
STORED = sorted(GOLDEN.glob("*.sonde"))
SPANS = {"span", "stage", "batch", "split", "step"}


def shapes(slices):
    return Counter((own.track, own.category, own.start, own.end) for own in slices)


def database(*flags, trace=LLAMA):
    return sqlite3.connect(export("sqlite", *flags, trace=trace))


def folded(*flags, trace=LLAMA):
    lines = export("folded", *flags, trace=trace).read_text().splitlines()
    return {path: int(ns) for path, ns in (line.rsplit(" ", 1) for line in lines)}


@pytest.mark.parametrize("trace", STORED, ids=lambda path: path.stem)
def test_every_format_has_the_spans_that_the_events_have(trace):
    ends = [line for line in events(trace=trace) if "ends" in line]
    expected = Counter((line["time_ns"] - line["duration_ns"], line["time_ns"]) for line in ends)
    slices, _ = perfetto(trace=trace)
    assert expected <= Counter((own.start, own.end) for own in slices)
    assert shapes(chrome(trace=trace)) == shapes(slices)
    query = "SELECT start_ns, start_ns + duration_ns FROM slices JOIN lanes ON lane = lanes.id"
    on_threads = database(trace=trace).execute(f"{query} WHERE kind = 'thread' AND finished")
    assert Counter(on_threads) == expected


def test_tracks_for_threads_workers_and_requests():
    slices, _ = perfetto(trace=LLAMA)
    tokens = report("tokens", trace=LLAMA).tables["tokens"]
    request, *own = (one for one in slices if one.track == "requests, sequence 0")
    assert (request.name, request.start, request.end) == ("request 0", own[0].start, own[-1].end)
    assert [one.end - one.start for one in own] == [row["latency_ns"] for row in tokens]
    assert {"worker 0", "worker 1"} <= {one.track for one in slices}
    product = next(one for one in slices if one.args.get("weight") == "blk.1.ffn_up.weight")
    assert (product.args["op"], product.args["layer"]) == ("MUL_MAT", 1)


def test_kernels_that_overlap_on_one_stream_both_appear_each_with_a_flow_from_its_launch():
    slices, _ = perfetto(trace=kernels_at((0, 10), (5, 15), (15, 16)))
    kernels = [own for own in slices if own.category == "kernel"]
    assert [(own.start, own.end) for own in kernels] == [
        (1000_000, 1010_000),
        (1005_000, 1015_000),
        (1015_000, 1016_000),
    ]
    launches = {own.flows[0]: own.start for own in slices if own.category == "launch"}
    assert [launches[own.flows[0]] for own in kernels] == [2000, 3000, 4000]


def test_counters_arguments_and_flows_of_a_program():
    record_script("""
        import sonde
        with sonde.span("outer", size=3, label="x"):
            for value in (0.5, float("nan"), 2):
                sonde.counter("used", value)
            sonde.flow_begin("item", 7)
        sonde.flow_end("item", 7)
    """)
    slices, counters = perfetto()
    assert counters["used"] == [0.5, 2]
    assert min(counters["resident memory"]) > 0
    for own in (slices, chrome()):
        assert next(one.args for one in own if one.name == "outer") == {"size": 3, "label": "x"}
    begin, end = (own.flows for own in slices if own.name == "item")
    assert begin == end != []


def test_a_span_that_never_ended_is_marked():
    record_script("import os, sonde\nsonde.span('open').__enter__()\nos._exit(0)")
    query = "SELECT finished FROM slices WHERE name = 'open'"
    assert database(trace="trace.sonde").execute(query).fetchall() == [(0,)]
    assert '"unfinished":1' in export("chrome").read_text()


def test_a_window_of_tokens():
    whole = [own for own in perfetto(trace=LLAMA)[0] if own.args.get("token") in (1, 2)]
    part = [own for own in perfetto("--tokens", "1-2", trace=LLAMA)[0] if own.category != "request"]
    assert shapes(part) == shapes(whole)
    lines = map(
        json.loads, export("jsonl", "--tokens", "1-2", trace=LLAMA).read_text().splitlines()
    )
    counts = Counter(line["type"] for line in lines)
    assert (counts["batch"], counts["batch_end"], counts["token"], counts["recording"]) == (
        2,
        2,
        2,
        1,
    )


def test_a_window_of_time_has_what_touches_it_whole():
    slices = [own for own in perfetto(trace=LLAMA)[0] if own.category in {*SPANS, "op"}]
    start, end = (
        own.start + 1 for own in [own for own in slices if own.category == "op"][-20:-5:10]
    )
    part = [
        own
        for own in chrome("--time", f"{start}ns-{end}ns", trace=LLAMA)
        if own.category in {*SPANS, "op"}
    ]
    assert shapes(part) == shapes(own for own in slices if own.start <= end and own.end >= start)
    assert sum(folded("--time", f"{start}ns-{end}ns").values()) == end - start
    assert chrome("--time", "100s-", trace=LLAMA) == []


@pytest.mark.parametrize(
    "flags",
    [["--time", "5"], ["--time", "2s-1s"], ["--time", "1-2s"], ["-f", "coz", "--tokens", "1"]],
)
def test_a_bad_window_is_refused(flags):
    assert flags[-2] in sonde("export", LLAMA, *flags, status=2).stderr


def test_folded_stacks_add_up_to_the_reports_totals():
    stacks = folded()
    ops = report("ops", "--phase", "decode", trace=LLAMA).tables["ops"]
    row = next(row for row in ops if row["weight"] == "ffn_up")
    paths = [path for path in stacks if re.search(";decode;.*;MUL_MAT ffn_up$", path)]
    assert [stacks[path] for path in paths] == [row["total_ns"]]
    in_decode = sum(ns for path, ns in stacks.items() if "decode" in path.split(";"))
    assert in_decode == report("spans", trace=LLAMA).by("spans")["decode"]["total_ns"]


def test_the_queries_in_the_manual_run_and_the_first_agrees_with_the_report():
    block = re.search(r"(?s)```sql\n(.*?)```", (ROOT / "docs/exports.md").read_text())[1]
    own = database()
    answers = [own.execute(query).fetchall() for query in block.strip().rstrip(";").split(";")]
    assert all(answers)
    totals = Counter()
    for row in report("ops", "--phase", "decode", trace=LLAMA).tables["ops"]:
        totals[row["op"]] += row["total_ns"]
    assert answers[0] == totals.most_common()
    assert own.execute("PRAGMA foreign_key_check").fetchall() == []


def test_a_database_can_go_down_a_pipe_and_replaces_an_earlier_one():
    run("sh", "-c", '"$0" export "$1" -f sqlite | cat >piped.db', SONDE, LLAMA)
    count = "SELECT count(*) FROM slices"
    counts = [
        own.execute(count).fetchone()
        for own in (sqlite3.connect("piped.db"), database(), database())
    ]
    assert counts == [counts[0]] * 3


def test_a_hostile_name_stays_text():
    Path("trace.json").write_bytes(
        b'[{"ph":"X","ts":0,"dur":1,"name":%s\xff;\\u0001"}]' % json.dumps(HOSTILE).encode()[:-1]
    )
    assert chrome(trace="trace.json")[0].name == f"{HOSTILE}\ufffd;\x01"
    assert perfetto(trace="trace.json")[0][0].name == HOSTILE + r"\xff;\x01"
    names = database(trace="trace.json").execute("SELECT name, typeof(name) FROM slices")
    assert names.fetchall() == [(f"{HOSTILE}\ufffd;\x01", "text")]
    assert [path.count(";") for path in folded(trace="trace.json")] == [1]
    table = sonde("report", "trace.json", "-v", "spans", "-f", "csv").stdout
    assert table.splitlines()[1].startswith("\"'=1+1")
    assert "<img" not in sonde("report", "trace.json", "-f", "markdown").stdout.replace("\\<", "")


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.pftrace", b"\n"), ("a.json", b'{"traceE'), ("a.db", b"SQLite"), ("a", b'{"seq')],
)
def test_the_format_follows_the_files_name(name, start):
    sonde("export", LLAMA, "-o", name)
    assert Path(name).read_bytes().startswith(start)


@pytest.mark.alone
def test_a_terminal_gets_no_binary_and_a_slow_export_gets_a_progress_bar():
    for binary in "perfetto", "sqlite", "safetensors":
        with in_terminal(SONDE, "export", LLAMA, "-f", binary) as terminal:
            assert "name a file with -o" in terminal.read_until()
    record(FIXTURES / "shapes", "serial", 2.5)
    # The reader of its output is late, so the export is slow on any machine.
    with in_terminal("sh", "-c", '"$0" export | (sleep 1; cat >out)', SONDE) as terminal:
        assert "/100" in terminal.read_until()


def test_bench_results_go_out_for_github_action_benchmark():
    command = """echo '{"tokens_per_s": 50, "step_ms": 3, "layers": 4}'"""
    rows = json.loads(sonde("bench", "-r", 3, "-n", "q8", "-f", "github-benchmark", command).stdout)
    assert all(row.keys() == {"name", "unit", "value", "range", "extra"} for row in rows)
    assert [(row["name"], row["unit"], row["value"]) for row in rows[3:]] == [
        ("q8: 1 / tokens_per_s", "ns", 2e7),
        ("q8: step_ms", "ms", 3),
    ]
    assert "sonde bench" in sonde("report", LLAMA, "-f", "github-benchmark", status=2).stderr
