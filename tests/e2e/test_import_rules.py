"""What each of Chrome's events becomes, and what an import says of those that it leaves out."""

import json
import random
import sqlite3
from collections import Counter
from pathlib import Path

import pytest

from harness import events, report, sonde
from timelines import event, export, kernels_at, perfetto, write_chrome


def imported(listed, view="spans"):
    return report(view, trace=write_chrome(listed))


def microseconds(result, table="spans", key="name", column="total_ns"):
    return {row[key]: row[column] / 1000 for row in result.tables[table] if row["count"]}


def slices(listed):
    """The name, start and duration of each, in microseconds."""
    with sqlite3.connect(export("sqlite", trace=write_chrome(listed))) as database:
        sql = "SELECT name, start_ns / 1000, duration_ns / 1000 FROM slices WHERE finished"
        return sorted(database.execute(sql))


def node(op, ts, dur, name=None):
    """One of ONNX Runtime's."""
    return event("X", f"{name or op}_kernel_time", ts, dur, cat="Node", op_name=op)


def work(category, ts, dur, pid=0, tid=7, **args):
    return event("X", category, ts, dur, pid, tid, category, **args)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"id2": {"local": "0x1"}}, {"id2": {"local": "0x1"}, "pid": 2}),
        ({"id2": {"local": 1}}, {"id2": {"global": 1}}),
        ({"id": 1, "scope": "one"}, {"id": 1, "scope": "two"}),
        ({"id": 1, "cat": "one"}, {"id": 1, "cat": "two"}),
        ({"id": 1}, {"id": 1, "name": "other"}),
        ({"id": 1}, {"id": 2}),
    ],
)
@pytest.mark.parametrize("phases", ["be", "SF"])
def test_async_events_pair_within_their_process_scope_category_and_name(first, second, phases):
    begin, end = phases
    listed = [event(begin, "a", 0) | first, event(begin, "a", 10) | second]
    listed += [event(end, "a", 20) | first, event(end, "a", 1000) | second]
    assert sorted(own[1:] for own in slices(listed)) == [(0, 20), (10, 990)]


def test_an_async_id_holds_across_processes_and_what_never_ends_is_unfinished():
    result = imported(
        [
            event("e", "", 30, pid=2) | {"id2": {"global": 1}},
            event("b", "moves", 0) | {"id": 1},
            event("b", "open", 1) | {"id": 2},
            event("e", "stray", 2) | {"id": 2},
            event("T", "step", 2) | {"id": 3},
        ]
    )
    assert microseconds(result) == {"moves": 30}
    assert result.counts()["open"] == (0, 1)
    assert list(result.by("instants")) == ["step"]
    assert "never began (1)" in result.findings["skipped-events"]["message"]


def test_an_end_goes_by_its_name_and_adds_its_arguments():
    listed = [event("B", "a", 0, kept=1, changed=1), event("B", "b", 1)]
    listed += [event("E", "a", 3, changed="yes", added=0.5), event("E", "b", 8)]
    listed += [event("B", "c", 10), event("E", "a", 11), event("E", "any word", 12)]
    assert slices(listed) == [("a", 0, 3), ("b", 1, 7), ("c", 10, 2)]
    first = perfetto(trace="trace.json")[0][0]
    assert first.args == {"kept": 1, "changed": "yes", "added": 0.5}


@pytest.mark.parametrize("count", [256, 3000])
def test_slices_that_overlap_keep_their_time_and_their_children(count):
    listed = [event("X", "outer", number / 10, 1000) for number in range(count)]
    listed += [event("X", "inner", 1000 + count / 10 - 0.15, 0.05)]
    result = imported(listed)
    assert result.by("spans")["outer"]["total_ns"] == count * 1_000_000
    assert result.by("spans")["outer"]["self_ns"] == count * 1_000_000 - 50
    assert result.findings == {}


@pytest.mark.parametrize("seed", range(5))
def test_any_slices_in_any_order_come_out_as_they_went_in(seed):
    chance = random.Random(seed)
    expected, listed = [("first", 0, 0)], [event("X", "first", 0, 0)]
    for number in range(400):
        name, start, length = f"s{number}", chance.randrange(300), chance.randrange(1, 200)
        place = {"pid": chance.randrange(2), "tid": chance.randrange(2), "id2": {"local": 1}}
        phases = chance.choice(["X", "BE", "be", "SF"])
        listed += [event(phases[0], name, start, length if phases == "X" else None) | place]
        listed += [event(end, name, start + length) | place for end in phases[1:]]
        expected.append((name, start, length))
    chance.shuffle(listed)
    assert slices(listed) == sorted(expected)


def test_slices_that_end_together_between_nanoseconds_still_nest():
    result = imported([event("X", "outer", 0, 2.0012), event("X", "inner", 1.0006, 1.0006)])
    assert result.by("spans")["outer"]["self_ns"] == 1001


def test_what_did_not_end_stays_unfinished_through_an_export():
    listed = [event("X", "open", 0, -1), event("X", "done", 1, 5), event("B", "open", 2)]
    expected = {"open": (0, 2), "done": (1, 0)}
    assert imported(listed).counts() == expected
    assert report("spans", trace=export("chrome", trace="trace.json")).counts() == expected


def test_counters_are_told_apart_by_id_and_series():
    result = imported(
        [
            *[event("C", "cats", 0, n=number) | {"id": number} for number in (1, 2)],
            *[event("C", "memory", 1, used=5), event("C", "memory", 2, free="7")],
            event("C", "wide", 3, **{f"k{number}": number for number in range(100)}),
            event("C", "text", 4, value="high"),
        ]
    )
    rows = report("spans", "--top", "all", trace="trace.json").tables["counters"]
    assert {row["name"]: row["last"] for row in rows} == {
        "cats[1]": 1,
        "cats[2]": 2,
        "memory used": 5,
        "memory free": 7,
        **{f"wide k{number}": number for number in range(100)},
    }
    assert "no numbers (1)" in result.findings["skipped-events"]["message"]


def test_flows_go_by_category_and_id_or_by_what_a_slice_binds():
    write_chrome(
        [event(ph, "f", ts, cat=cat) | {"id": 1} for cat in "ab" for ts, ph in enumerate("sf")]
        + [event("X", "send", 2, 1) | {"bind_id": "0x1", "flow_out": True}]
        + [event("X", "take", 4, 1, tid=2) | {"bind_id": "0x1", "flow_in": True}]
    )
    begun, ended = (
        Counter(line["flow"] for line in events(kind, trace="trace.json"))
        for kind in ("flow_begin", "flow_end")
    )
    assert begun == ended
    assert list(begun.values()) == [1, 1, 1]


def test_the_operations_of_onnx_runtime_are_the_innermost_nodes():
    result = imported(
        [
            *[node("Shape", 1, 0), node("MatMul", 1, 60), node("Add", 62, 29), node("If", 0, 90)],
            *[node("Add", 101, 5), node("If", 100, 7), node("Loop", 100, 9), node("Scan", 110, 1)],
            *[node("MatMul", 120, 40), node("BeamSearch", 120, 40)][::-1],
            *[node("Relu", 170 + 2 * number, 100) for number in range(100)],
        ],
        "summary",
    )
    ops = {"Shape": 0, "MatMul": 100, "Add": 34, "Relu": 10_000}
    assert microseconds(result, "ops", "op") == ops
    assert microseconds(result) == {"If": 97, "Loop": 9, "Scan": 1, "BeamSearch": 40}
    assert result.findings == {}


def test_a_compiled_region_is_no_operation_and_says_when_it_hides_the_time():
    result = imported(
        [
            event("X", "Torch-Compiled Region: 0/0", 0, 900, cat="cpu_op"),
            event("X", "aten::addmm", 10, 100, cat="cpu_op"),
            event("X", "triton_fused_0", 200, 50, cat="cpu_op"),
            event("X", "MyAttention", 1000, 30, cat="cpu_op", **{"Sequence number": 1}),
            event("X", "aten::empty", 1001, 1, cat="cpu_op"),
            *[event("B", "aten::mul", 1100, cat="cpu_op"), event("E", "", 1105)],
        ],
        "ops",
    )
    ops = {"aten::addmm": 100, "triton_fused_0": 50, "MyAttention": 30, "aten::mul": 5}
    assert microseconds(result, "ops", "op") == ops
    assert "0/0, take another 750 µs" in result.findings["outside-operations"]["message"]


@pytest.mark.parametrize("maker", ["cuda", "xpu", "mtia", "privateuse1"])
def test_any_accelerators_launch_leads_to_its_work_on_every_queue(maker):
    listed = [event("X", "aten::mm", 0, 9, cat="cpu_op")]
    listed += [work(f"{maker}_runtime", 1, 1, pid=1, tid=1, correlation=5)]
    listed += [work("kernel", 10, 20, tid=tid, correlation=5, device=1) for tid in (7, 8)]
    listed += [event("s", "ac2g", 1, cat="ac2g") | {"id": number} for number in (5, 6)]
    devices = [{"id": 0, "name": "small"}, {"id": 1, "name": "large"}]
    result = imported({"traceEvents": listed, "deviceProperties": devices}, "ops")
    assert microseconds(result, "ops", "op", "gpu_ns") == {"aten::mm": 40}
    assert "on large" in sonde("report", "trace.json").stdout
    assert report("spans", trace="trace.json").by("flows")["ac2g"]["begun"] == 1


def test_a_kernel_is_never_tied_to_another_processs_launch():
    listed = []
    for rank in (1, 2):
        listed += [event("X", f"aten::op{rank}", 0, 9, pid=rank, cat="cpu_op")]
        listed += [work("cuda_runtime", 1, 1, pid=rank, tid=1, correlation=5)]
        listed += [work("kernel", 10, rank, pid=10 + rank, correlation=5)]
    result = imported(listed, "ops")
    assert [row["gpu_ns"] for row in result.tables["ops"]] == [None, None]
    assert "2 pieces" in result.findings["untied-kernels"]["message"]


def many_launches(count, delay):
    """Two threads share a stream, and each kernel of 2 µs comes `delay` after its launch."""
    with Path("many.json").open("w") as file:
        ops = [event("X", f"aten::op{tid}", 0, 3 * count, 1, tid, "cpu_op") for tid in (1, 2)]
        file.write(json.dumps(ops).removesuffix("]") + ",")
        line = '{"ph":"X","cat":"%s","ts":%d,"dur":2,"tid":%d,"pid":%d,"args":{"correlation":%d}},'
        for i in range(count):
            file.write(line % ("cuda_runtime", 3 * i, 1 + i % 2, 1, i + 1))
            file.write(line % ("kernel", 3 * i + delay, 7, 0, i + 1))
    return report("ops", trace="many.json")


def test_more_launches_than_a_reader_remembers_are_all_tied_to_their_kernels():
    result = many_launches(280_000, delay=1000)
    gpu_time = microseconds(result, "ops", "op", "gpu_ns")
    assert gpu_time == {"aten::op1": 280_000, "aten::op2": 280_000}
    assert "untied-kernels" not in result.all_findings


def test_kernels_that_are_too_far_from_their_launches_are_counted():
    result = many_launches(560_000, delay=3_000_000)
    tied = sum(row["gpu_ns"] or 0 for row in result.tables["ops"]) // 2000
    assert f"for {560_000 - tied:,} pieces" in result.findings["untied-kernels"]["message"]


def test_onnx_runtimes_copies_are_no_kernels():
    listed = [
        event("X", name, 0, 5, -1, -1, "Kernel", stream="7", op_name="Add")
        for name in ("add", "MemcpyHostToDevice")
    ]
    result = imported(listed, "kernels")
    assert [*result.by("kernels"), *result.by("copies")] == ["add", "MemcpyHostToDevice"]
    assert result.facts["kernels"] == 1


@pytest.mark.parametrize(
    ("others", "args"),
    [([], {"correlation": 1}), ([event("X", "aten::mm", 0, 9, cat="cpu_op")], {})],
)
def test_an_unknown_accelerators_events_are_spans_and_named(others, args):
    result = imported([*others, work("npu_task", 0, 5, **args)], "kernels")
    assert "1 event of the category 'npu_task'" in result.findings["unknown-category"]["message"]
    assert "--view spans" in result.findings["no-data"]["hint"]
    assert microseconds(report("spans", trace="trace.json")) == {"npu_task": 5}
    sonde("report", "trace.json", "-o", "page.html")
    assert "with --gpu" not in Path("page.html").read_text()


def test_a_known_profile_has_nothing_to_report():
    assert report(trace=kernels_at((0, 10))).findings == {}


@pytest.mark.parametrize("rest", [{}, {"traceEvents": []}])
def test_a_file_of_samples_alone_says_so(rest):
    samples = [{"cpu": 0, "tid": 1, "ts": ts, "name": "cycles", "sf": 1} for ts in range(3)]
    finding = imported(rest | {"samples": samples}, "summary").findings["skipped-events"]
    assert (finding["severity"], "samples (3)" in finding["message"]) == ("warning", True)


def test_all_that_is_left_out_is_counted():
    many = {f"k{number}": number for number in range(70)}
    listed = [event("X", "x" * 2000, 0, 1, nested={"a": 1}, **many), event("i", "a", None)]
    listed += [event(phase, "a", 1) for phase in "PNOD()vVc=bsX"]
    result = imported({"traceEvents": listed, "systemTraceEvents": "# tracer: nop"})
    assert result.findings["skipped-events"]["message"] == (
        "The import left out 14 events: samples (1), objects and contexts (5), memory dumps (2), "
        "those with another `ph` or none (2), those without a usable `ts` (1), those without a "
        "usable `dur` (1), async events and flows without an `id` (2), and the section "
        "`systemTraceEvents`."
    )
    assert "1 event" in result.findings["shortened"]["message"]
    assert result.facts["skipped_arguments"] == 71 - 16
    assert "without 55 arguments" in sonde("report", "trace.json").stdout


def test_names_past_the_limit_are_counted():
    lines = ",".join(f'{{"ph":"i","ts":0,"name":"{number}"}}' for number in range((1 << 18) + 4))
    Path("trace.json").write_text(f"[{lines}]")
    assert "5 names" in report(trace="trace.json").findings["shortened"]["message"]


def shaped(op, ts, dur, dims, types, tid=1):
    """One of PyTorch's, under record_shapes."""
    args = {"Input type": types, "Input Dims": dims, "Input Strides": dims}
    return event("X", f"aten::{op}", ts, dur, tid=tid, cat="cpu_op", **args)


def test_pytorchs_ops_have_a_row_for_each_weight_and_a_node_for_each_set_of_shapes():
    types = ["c10::Half", "c10::Half", ""]
    result = imported(
        [
            shaped("linear", 0, 10, [[1, 18, 6], [4, 6], []], types),
            shaped("mm", 1, 8, [[18, 6], [6, 4]], types[:2]),
            shaped("linear", 20, 2, [[1, 1, 6], [4, 6], []], types),
            shaped("linear", 20, 3, [[1, 1, 6], [4, 6], []], types, tid=2),
            shaped("linear", 30, 1, [[1, 1, 4], [6, 4], []], types),
            shaped("add", 40, 1, [[3], [], []], ["long int", "double", "Scalar"]),
        ],
        "ops",
    )
    figures = ("op", "weight", "count", "total_ns", "flops", "bytes")
    assert {tuple(row[key] for key in figures) for row in result.tables["ops"]} == {
        ("aten::linear", "4x6", 3, 15000, 2 * 20 * 6 * 4, 2 * (20 * (6 + 4) + 3 * 4 * 6)),
        ("aten::linear", "6x4", 1, 1000, 2 * 6 * 4, 2 * (4 + 6 + 4 * 6)),
        ("aten::add", None, 1, 1000, None, None),
    }
    assert {name: row["count"] for name, row in result.by("nodes").items()} == {
        "aten::linear(f16[1,18,6], f16[4,6])": 1,
        "aten::linear(f16[1,1,6], f16[4,6])": 2,
        "aten::linear(f16[1,1,4], f16[6,4])": 1,
        "aten::add(i64[3], f64[])": 1,
    }
    assert result.by("nodes")["aten::add(i64[3], f64[])"]["inputs"] == "i64[3] f64[]"
    assert report("spans", trace="trace.json").counts() == {"aten::mm": (1, 0)}
    assert result.facts["skipped_arguments"] == 5 + 3


@pytest.mark.parametrize(
    ("dims", "types"),
    [
        ([[2**70, 2**62], [2**62, 2**62]], ["float", "float"]),
        ([[-1, 2], [1.5, "x]"], None, {}], ["float", "float"]),
        ([[[[[[1]]]]], [1] * 40], [["float"], 7]),
        ([[2, 3], [4, 3]], []),
        ([[2, 3]] * 20, ["a\nb"] * 30),
        ([], "float"),
        ("[[2, 3]]", ["float"]),
    ],
)
def test_shapes_that_make_no_sense_give_no_bytes_and_lose_no_op(dims, types):
    (row,) = imported([shaped("linear", 0, 7, dims, types)], "ops").tables["ops"]
    assert (row["op"], row["total_ns"], row["bytes"]) == ("aten::linear", 7000, None)


def test_shapes_past_a_limit_are_left_out_and_counted():
    listed = [shaped("neg", size, 1, [[size]], ["float"]) for size in range((1 << 16) + 2)]
    result = imported([*listed, shaped("cat", -5, 1, [[[7]] * 300], ["TensorList"])], "ops")
    assert result.by("ops", "op")["aten::neg"]["count"] == len(listed)
    assert "the shapes of 3 ops" in result.findings["shortened"]["message"]
