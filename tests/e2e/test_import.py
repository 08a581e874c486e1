"""Reading Chrome's JSON, as profilers write it."""

import gzip
import json
import re
import resource
import sys
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from harness import CACHE, GOLDEN, SONDE, UNSANITIZED, Result, events, need, report, run, sonde
from python_harness import write
from timelines import event, export, kernels_at, write_chrome

NESTED = [
    event("X", "inner é😀", 2, 3),
    event("X", "outer", 0, 10),
    event("X", "inner é😀", 6, 1.5),
]
TEXT = json.dumps(NESTED)


def totals(trace="trace.json"):
    rows = report("spans", trace=trace).tables["spans"]
    return {row["name"]: (row["count"], row["total_ns"], row["self_ns"]) for row in rows}


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        json.dumps(NESTED, ensure_ascii=False, indent="\t").replace("\n", "\r\n").encode(),
        f" \n{TEXT}\n\n".encode(),
        gzip.compress(TEXT.encode()),
        gzip.compress(TEXT[:50].encode()) + gzip.compress(TEXT[50:].encode()),
        TEXT[:-1].encode(),
        f"{TEXT[:-1]},\n".encode(),
        f"{TEXT[:-1]},]".encode(),
        f"{TEXT[:-1]},{{}}]".encode(),
        f'{{"a": [[{{}}], NaN], "traceEvents": {TEXT}, "b": {{"traceEvents": 1}}}}'.encode(),
        TEXT.replace('"pid": 1', '"pid": "main"').replace('"tid": 1', '"tid": ""').encode(),
        TEXT.replace('"ts": 6', '"ts": "6"').replace('"dur": 10', '"dur": 1e1').encode(),
    ],
    ids=[
        "plain",
        "bom",
        "crlf",
        "spaces",
        "gzip",
        "members",
        "unclosed",
        "comma",
        "closed-comma",
        "empty-last",
        "object",
        "ids",
        "numbers",
    ],
)
def test_each_quirk_changes_nothing(data):
    Path("trace.json").write_bytes(data)
    assert totals() == {"outer": (1, 10000, 5500), "inner é😀": (2, 4500, 4500)}
    assert report(trace="trace.json").findings == {}


def test_a_pipe_will_do():
    done = sonde("report", "/dev/stdin", "-f", "json", stdin=gzip.compress(TEXT.encode()))
    assert Result(done.stdout).counts() == {"outer": (1, 0), "inner é😀": (2, 0)}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('[{"ph": "X" ', '"ts": 1}]'),
        ('[{"ph": ', "X}]"),
        ('[{"ph": "X", "ts": ', "1.2.3}]"),
        ('[{"ph": "X"} ', "{}]"),
        ("[{", "ph: 1}]"),
        ('[{"name": "a\\', 'q"}]'),
        ('[{"name": "open', '\n}, {"ph": "X"}]'),
        ('\ufeff[{"ph": "i", "ts": 1}] ', "x"),
        ('[{"args": {"a": [' + "[" * 256, "[" * 100_000),
    ],
    ids=range(9),
)
def test_malformed_json_gets_its_byte_offset(before, after):
    Path("trace.json").write_text(before + after)
    error = sonde("report", "trace.json", status=2).stderr
    assert f"malformed JSON at byte {len(before.encode())}:" in error


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"[]", "none of Chrome's"),
        (gzip.compress(b"GGUF"), "holds no JSON"),
        (b"\x1f\x8b\x08\xff" + bytes(20), "cannot decompress"),
        (TEXT.encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_no_such_trace_is_named(data, words):
    Path("trace.json").write_bytes(data)
    assert words in sonde("report", "trace.json", status=2).stderr


def test_a_file_cut_within_an_event_gives_the_rest_and_says_so():
    for size in range(TEXT.rindex('{"ph') + 1, len(TEXT) - 1, 7):
        Path("trace.json").write_text(TEXT[:size])
        result = report(trace="trace.json")
        assert result.counts() == {"outer": (1, 0), "inner é😀": (1, 0)}
        assert "truncated-trace" in result.findings


def test_nanoseconds_survive_a_time_since_1970_and_a_base_is_added():
    late = '{"ph":"X","name":"a","ts":1695835542514261.001,"dur":0.002}'
    Path("trace.json").write_text(f"[{late},{late.replace('.001', '.004')}]")
    assert [line["time_ns"] for line in events("begin", "end", trace="trace.json")] == [0, 2, 3, 5]
    assert report(trace="trace.json").facts["started_unix_ns"] == 1695835542514261001
    write_chrome({"traceEvents": [event("i", "a", 5)], "baseTimeNanoseconds": 1735632360000000000})
    assert report(trace="trace.json").facts["started_unix_ns"] == 1735632360000005000


def test_pairs_overlaps_async_events_counters_and_loose_ends():
    write_chrome(
        [
            *[event("E", "", 0), event("B", "pair", 1), event("E", "", 4), event("B", "open", 30)],
            *[
                event("X", "first", 10, 10),
                event("X", "second", 15, 10),
                event("X", "no length", 1),
            ],
            *[
                event("b", "async", 2) | {"id": "0x1"},
                event("e", "async", 9, tid=2) | {"id": "0x1"},
            ],
            *[event("C", "memory", 3, used=5, free=7), event("f", "unpaired", 3) | {"id": 1}],
        ]
    )
    result = report("spans", trace="trace.json")
    finished = {name: row["total_ns"] for name, row in result.by("spans").items() if row["count"]}
    assert finished == {"pair": 3000, "first": 10000, "second": 10000, "async": 7000}
    assert result.counts()["open"] == (0, 1)
    assert result.by("counters").keys() == {"memory used", "memory free"}
    assert "2 events" in result.findings["skipped-events"]["message"]


def test_pytorchs_kernels_belong_to_the_outermost_operation():
    trace = kernels_at((0, 10), (5, 15))
    (operation,) = report("ops", trace=trace).tables["ops"]
    assert [operation[key] for key in ("op", "total_ns", "gpu_ns")] == [
        "aten::linear",
        900_000,
        20_000,
    ]
    result = report("kernels", trace=trace)
    assert [result.by("kernels")["gemm"][key] for key in ("count", "grid_size")] == [2, "128,1,1"]
    assert (result.facts["device_busy_ns"], list(result.by("launchers", "span"))) == (
        15_000,
        ["aten::addmm"],
    )


def test_onnx_runtimes_unescaped_names():
    name = 'say "hi" to C:\\models\\users'
    Path("trace.json").write_text(
        '[{"cat" : "Node","pid" :1,"tid" :1,"dur" :5,"ts" :1,"ph" : "X",'
        f'"name" :"{name}_kernel_time",'
        '"args" : {"op_name" : "Add","provider" : "CPUExecutionProvider"}}]'
    )
    (node,) = report("ops", trace="trace.json").tables["nodes"]
    assert [node[key] for key in ("name", "op", "backend", "total_ns")] == [
        name,
        "Add",
        "CPU",
        5000,
    ]


def test_sondes_own_export_comes_back_and_diff_takes_two_imports():
    original = GOLDEN / "v1-llama.sonde"
    back = totals(export("chrome", trace=original))
    assert back["decode"][:2] == totals(original)["decode"][:2]
    slower = write_chrome([event("X", "aten::linear", 0, 1800, cat="cpu_op")], "slower.json")
    done = run(SONDE, "diff", kernels_at(), slower, "-f", "json", status=None)
    assert Result(done.stdout).by("time_by_op")["aten::linear"]["change_ns"] == 900_000


# A child's peak begins at its parent's size, so the parent must be a small one.
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


def write_backwards(count):
    """Pairs of a parent and its child on three threads, the latest first."""
    with Path("trace.json").open("w") as file:
        file.write("[")
        for i in reversed(range(count)):
            where = f'"pid":1,"tid":{i % 3},"ts":'
            file.write(
                f'{{"ph":"E",{where}{10 * i + 9}}},{{"ph":"B","name":"outer",{where}{10 * i}}},'
                f'{{"ph":"X","name":"inner","dur":2,{where}{10 * i + 1}}},'
            )
        file.write("]")


def test_a_large_file_is_sorted_on_disk_in_memory_that_does_not_grow():
    Path("scratch").mkdir()
    peaks = []
    for count in (300_000, 900_000):
        write_backwards(count)
        command = [UNSANITIZED, "report", "trace.json", "--format", "json"]
        done = run(sys.executable, "-c", PEAK_OF, *command, env={"TMPDIR": "scratch"})
        rows = Result(done.stdout).tables["spans"]
        assert {row["name"]: (row["count"], row["self_ns"]) for row in rows} == {
            "outer": (count, 7000 * count),
            "inner": (count, 2000 * count),
        }
        peaks.append(int(done.stderr.split()[-1]) << 10)
    # In memory, the 600,000 further pairs would take 48 bytes for each of their three events.
    assert peaks[1] - peaks[0] < 600_000 * 48
    assert list(Path("scratch").iterdir()) == []


def test_a_temporary_folder_that_is_missing_or_full_is_named_if_it_is_needed():
    def fill_early():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    write_backwards(1000)
    sonde("report", "trace.json", env={"TMPDIR": "missing"})
    write_backwards(200_000)
    missing = sonde("report", "trace.json", env={"TMPDIR": "missing"}, status=2)
    assert "cannot make a temporary file in missing: No such file" in missing.stderr
    full = sonde("report", "trace.json", env={"TMPDIR": "."}, preexec_fn=fill_early, status=2)
    assert "cannot write a temporary file in .: File too large" in full.stderr
    for done in (missing, full):
        assert (done.stdout, "TMPDIR names another place" in done.stderr) == ("", True)


def slices_in(path):
    whole = json.loads(Path(path).read_text(), parse_float=Decimal)
    listed = whole if isinstance(whole, list) else whole["traceEvents"]
    return [own for own in listed if own["ph"] == "X"]


@pytest.mark.heavy
def test_a_real_pytorch_profile():
    script = """
        import torch
        from torch import nn
        model = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8))
        with torch.profiler.profile(record_shapes=True) as profile:
            for _ in range(5):
                model(torch.ones(4, 64)).sum().backward()
        profile.export_chrome_trace("trace.json")
    """
    run(need(CACHE / "torch/bin/python"), write(script))
    theirs, ours = Counter(), Counter()
    for own in slices_in("trace.json"):
        theirs.update(
            {(own["name"], "count"): 1, (own["name"], "total_ns"): int(own["dur"] * 1000)}
        )
    result = report(trace="trace.json")
    for row in result.tables["ops"] + result.tables["spans"]:
        ours.update(
            {(row.get("op") or row["name"], key): row[key] for key in ("count", "total_ns")}
        )
    assert ours == theirs
    linear = [row for row in result.tables["ops"] if row["op"] == "aten::linear"]
    assert {row["weight"]: row["count"] for row in linear} == {"64x64": 5, "8x64": 5}


@pytest.mark.heavy
def test_a_real_pytorch_profile_has_the_profilers_own_groups_of_shapes():
    script = """
        import json, torch
        from torch import nn
        mlp = nn.Sequential(nn.Linear(16, 48), nn.GELU(), nn.Linear(48, 16, bias=False)).bfloat16()
        embed, convolve = nn.Embedding(100, 16).bfloat16(), nn.Conv2d(3, 8, 5)
        ids, image = torch.ones(2, 7, dtype=torch.long), torch.ones(1, 3, 9, 9)
        inputs = [ids, ids[:, :1], ids[:, :1]]
        profiler = torch.profiler.profile(record_shapes=True, with_flops=True)
        with torch.no_grad(), profiler as profile:
            for given in inputs:
                x = mlp(embed(given))
                torch.cat([x, x], 1)
            convolve(image)
        profile.export_chrome_trace("trace.json")
        groups = profile.key_averages(group_by_input_shape=True)
        print(json.dumps([[one.key, one.input_shapes, one.count, one.flops] for one in groups]))
    """
    groups = json.loads(run(need(CACHE / "torch/bin/python"), write(script)).stdout)
    result = report("ops", "--top", "all", trace="trace.json")
    ours = {
        (row["op"], str(re.findall(r"\[[\d,]+\]", row["name"]))): row["count"]
        for row in result.tables["nodes"]
    }
    outermost = {"aten::embedding", "aten::linear", "aten::gelu", "aten::conv2d"}
    assert {op for op, _ in ours} == outermost | {"aten::cat"}
    assert {key: count for key, count in ours.items() if key[0] in outermost} == {
        (op, str([str(one).replace(" ", "") for one in shapes if one])): count
        for op, shapes, count, _ in groups
        if op in outermost
    }
    assert result.by("nodes")["aten::embedding(bf16[100,16], i64[2,7])"]["count"] == 1
    assert result.by("nodes")["aten::cat([[2,1,16],[2,1,16]])"]["count"] == 2
    linear = [row for row in result.tables["ops"] if row["op"] == "aten::linear"]
    assert {row["weight"]: row["count"] for row in linear} == {"48x16": 3, "16x48": 3}
    products = [flops for op, _, _, flops in groups if op in ("aten::addmm", "aten::mm")]
    assert sum(row["flops"] for row in linear) == sum(products) > 0


@pytest.mark.heavy
def test_a_real_onnx_runtime_profile():
    script = """
        import os, numpy, onnx, onnxruntime
        graph = "<ir_version: 8, opset_import: [\\"\\": 17]> g (float[64,64] x) => (float[64,64] z)"
        model = onnx.parser.parse_model(graph + "{ y = MatMul(x, x) z = Softmax(y) }")
        model.graph.node[0].name = 'the "first" one'
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        onnxruntime.disable_telemetry_events()
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        for _ in range(7):
            session.run(None, {"x": numpy.ones((64, 64), "f")})
        os.rename(session.end_profiling(), "trace.json")
    """
    run(need(CACHE / "peers/bin/python"), write(script), env={"ORT_DISABLE_TELEMETRY": "1"})
    result = report("ops", trace="trace.json")
    assert 'the "first" one' in result.by("nodes")
    Path("strict.json").write_text(Path("trace.json").read_text().replace(' "first" ', " "))
    for op in ("MatMul", "Softmax"):
        times = [own["dur"] for own in slices_in("strict.json") if own["args"].get("op_name") == op]
        row = result.by("ops", "op")[op]
        assert (row["count"], row["total_ns"], row["backend"]) == (7, 1000 * sum(times), "CPU")


@pytest.mark.heavy
@pytest.mark.parametrize("mode", ["ORT_SEQUENTIAL", "ORT_PARALLEL"])
@pytest.mark.alone
def test_a_real_onnx_runtime_profile_with_if_loop_and_scan(mode):
    script = f"""
        import os, numpy, onnx, onnxruntime
        model = onnx.parser.parse_model(open("model.txt").read())
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        options.execution_mode = onnxruntime.ExecutionMode.{mode}
        onnxruntime.disable_telemetry_events()
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        inputs = dict(x=numpy.ones((64, 64), "f"), xs=numpy.ones((3, 64, 64), "f"))
        for _ in range(20):
            session.run(None, inputs | dict(c=numpy.array(True), n=numpy.array(4)))
        os.rename(session.end_profiling(), "trace.json")
    """
    Path("model.txt").write_text("""
        <ir_version: 8, opset_import: ["": 17]>
        g (float[64,64] x, bool c, int64 n, float[3,64,64] xs) => (float[64,64] z) {
          a = If(c) <then_branch = t () => (float[64,64] r) { r = MatMul(x, x) },
                     else_branch = e () => (float[64,64] s) { s = Relu(x) }>
          b = Loop(n, c, a) <body = l (int64 i, bool go, float[64,64] v)
                                   => (bool on, float[64,64] w) {
            on = Identity(go)
            w = If(go) <then_branch = t2 () => (float[64,64] p) { p = Tanh(v) },
                        else_branch = e2 () => (float[64,64] q) { q = Neg(v) }> }>
          z = Scan(b, xs) <num_scan_inputs = 1, body = s (float[64,64] sum, float[64,64] one)
                                   => (float[64,64] more) { more = Add(sum, one) }>
        }""")
    run(need(CACHE / "peers/bin/python"), write(script), env={"ORT_DISABLE_TELEMETRY": "1"})
    theirs = Counter()
    for own in slices_in("trace.json"):
        theirs[own["args"].get("op_name")] += own["dur"] * 1000
    rows = report("ops", trace="trace.json").tables["ops"]
    assert {row["op"]: (row["count"], row["total_ns"]) for row in rows} == {
        op: (20 * count, theirs[op])
        for op, count in {"MatMul": 1, "Identity": 4, "Tanh": 4, "Add": 3}.items()
    }


@pytest.mark.heavy
def test_a_real_pytorch_profile_of_a_compiled_and_a_traced_model():
    script = """
        import torch
        model, x = torch.nn.GELU(), torch.ones(4, 64)
        forms = [torch.compile(model, backend="aot_eager"), torch.jit.trace(model, x)]
        for _ in range(2):
            with torch.profiler.profile() as profile:
                for form in forms:
                    form(x)
        profile.export_chrome_trace("trace.json")
    """
    run(need(CACHE / "torch/bin/python"), write(script))
    result = report(trace="trace.json")
    assert result.by("ops", "op")["aten::gelu"]["count"] == 2
    assert "unknown-category" not in result.findings
