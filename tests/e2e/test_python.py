"""The Python package marks code, records, reports steps and reads traces."""

import asyncio
import ctypes
import inspect
import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import sonde
from harness import BUILD, GOLDEN, ROOT, TRACE, events, report, run
from python_harness import IN_CHECKOUT, record_script, write
from sonde import Step, _abi

STRUCTS = {
    "sonde_arg": _abi.Arg,
    "sonde_batch_part": _abi.BatchPart,
    "sonde_event": _abi.Event,
    "sonde_field": _abi.Field,
    "sonde_io_interval": _abi.IoInterval,
    "sonde_io_options": _abi.IoOptions,
    "sonde_io_profile": _abi.IoProfile,
    "sonde_io_totals": _abi.IoTotals,
    "sonde_layer_info": _abi.LayerInfo,
    "sonde_layer_profile": _abi.LayerProfile,
    "sonde_model_info": _abi.ModelInfo,
    "sonde_op_info": _abi.OpInfo,
    "sonde_options": _abi.Options,
    "sonde_phase_stats": _abi.PhaseStats,
    "sonde_report_options": _abi.ReportOptions,
    "sonde_sampling": _abi.Sampling,
    "sonde_tensor": _abi.Tensor,
    "sonde_tensor_stats": _abi.TensorStats,
}


def nesting():
    """Such as "a( b( ) )"."""
    marks = (f"{one['name']}(" if one["type"] == "begin" else ")" for one in events("begin", "end"))
    return " ".join(marks)


def test_structs_and_constants_match_the_headers():
    claims = {
        name if name.startswith(("SLOT_", "UNKNOWN")) else f"SONDE_{name}": value
        for name, value in vars(_abi).items()
        if type(value) is int
    }
    claims |= {f"SONDE_STEP_{step.name}": step.value for step in Step}
    for name, struct in STRUCTS.items():
        claims[f"sizeof({name})"] = ctypes.sizeof(struct)
        for member, _ in struct._fields_:
            claims[f"offsetof({name}, {member})"] = getattr(struct, member).offset
            claims[f"sizeof((({name} *)0)->{member})"] = getattr(struct, member).size
    lines = [f'_Static_assert({claim} == {value}, "{claim}");' for claim, value in claims.items()]
    headers = ("sonde/sonde.h", "sonde/read.h", "core/format/events.h")
    write("\n".join([*(f"#include <{name}>" for name in headers), *lines]), "claims.c")
    run("cc", "-fsyntax-only", "-I", ROOT / "include", "-I", ROOT / "src", "claims.c")
    declared = {one for one in vars(_abi).values() if isinstance(one, type(ctypes.Structure))}
    assert declared == set(STRUCTS.values())


def test_importing_loads_no_library_numpy_or_torch():
    script = """
        import sys, sonde
        sonde.span("unused")
        print({"numpy", "torch"} & set(sys.modules), "libsonde" in open("/proc/self/maps").read())
    """
    assert run(sys.executable, write(script), env=IN_CHECKOUT).stdout == "set() False\n"


def test_the_library_that_record_loaded_is_the_only_one():
    shutil.copytree(ROOT / "python/sonde", "sonde")
    Path("sonde/_native/lib").mkdir(parents=True)
    shutil.copy(BUILD / "lib/libsonde.so.0", "sonde/_native/lib")
    script = """
        import sonde
        with sonde.span("once"):
            print(*{line.split()[-1] for line in open("/proc/self/maps") if "libsonde.so" in line})
    """
    assert record_script(script).stdout.split() == [str((BUILD / "lib/libsonde.so").resolve())]
    assert report().counts() == {"once": (1, 0)}
    assert run(sys.executable, "script.py").stdout.strip().endswith("_native/lib/libsonde.so.0")


def test_a_missing_library_is_explained():
    if run(sys.executable, "-c", "__import__('ctypes').CDLL('libsonde.so.0')", status=None).stderr:
        nowhere = IN_CHECKOUT | {"SONDE_BUILD": "nowhere"}
        done = run(sys.executable, "-c", "import sonde; sonde.pause()", env=nowhere, status=1)
        assert "cannot load libsonde.so.0" in done.stderr
        assert "pip install ." in done.stderr


def test_spans_nest_and_end_when_an_exception_leaves_them():
    @sonde.span("inner")
    def divide(by: int = 1) -> float:
        """Its own words."""
        return 1 / by

    with sonde.recording(TRACE), pytest.raises(ZeroDivisionError), sonde.span("outer"):
        divide(divide() - 1)
    assert nesting() == "outer( inner( ) inner( ) )"
    assert str(inspect.signature(divide)) == "(by: int = 1) -> float"
    assert divide.__doc__ == "Its own words."


def test_a_bare_decorator_names_the_span_after_the_function():
    record_script("""
        import sonde
        class Cache:
            @sonde.span
            def evict(self): return self.size()
            @sonde.span
            @staticmethod
            def size(): return 3
        assert Cache().evict() == 3
    """)
    assert nesting() == "Cache.evict( Cache.size( ) )"


def test_a_generator_is_timed_only_while_it_runs():
    @sonde.span("step")
    def echo():
        try:
            yield (yield 1)
        except KeyError:
            return "caught"

    with sonde.recording(TRACE):
        generator = echo()
        assert next(generator) == 1
        with sonde.span("between"):
            assert generator.send(2) == 2
        with pytest.raises(StopIteration, match="caught"):
            generator.throw(KeyError())
    assert nesting() == "step( ) between( step( ) ) step( )"


def test_interleaved_coroutines_do_not_nest():
    closed = []

    @sonde.span("stream")
    async def stream():
        try:
            await asyncio.sleep(0)
            yield 7
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    @sonde.span("task")
    async def task():
        tokens = stream()
        first = await anext(tokens)
        await tokens.aclose()
        return first

    async def both():
        return await asyncio.gather(task(), task())

    with sonde.recording(TRACE):
        assert asyncio.run(both()) == [7, 7]
    assert closed == [True, True]
    assert inspect.iscoroutinefunction(task)
    assert nesting() == " ".join(
        ["task( stream( ) )"] * 2 + ["task( stream( ) stream( ) )"] * 2 + ["task( stream( ) )"] * 2
    )


def test_marks_keep_their_values():
    values = {"name": "x", "low": -(2**63), "high": 2**64 - 1, "real": 0.5, "numpy": np.int8(3)}

    def worker():
        sonde.thread_name("worker")
        with sonde.span("work"):
            sonde.flow_end("job", 9)

    with sonde.recording(TRACE):
        sonde.instant("moment", **values, huge=2**70, other=None)
        sonde.counter("used", np.float32(0.25))
        sonde.flow_begin("job", 9)
        thread = threading.Thread(target=worker)
        thread.start()
        thread.join()
    read = {event.type: event for event in sonde.events(TRACE)}
    assert read["instant"].arguments == values | {"huge": str(2**70), "other": "None"}
    assert read["counter"].fields == {"value": 0.25}
    assert (read["flow_end"].fields, read["flow_end"].tid) == ({"flow": 9}, thread.native_id)
    assert "worker" in report("threads").by("threads")


def test_awkward_names_and_paths_are_recorded():
    path = os.fsdecode(b"\xff.sonde")
    with sonde.recording(path), sonde.span("a\0b\ud800你", **{"\udcff": "\0"}):
        sonde.Model("\0", path=path)
    assert sonde.report(path, "spans").tables["spans"][0]["name"] == r"a\x00b\ud800你"


def test_a_span_from_before_the_recording_ends_nothing():
    early = sonde.span("early")
    early.__enter__()
    with sonde.recording(TRACE), sonde.span("outer"):
        early.__exit__()
        with sonde.span("inner"):
            pass
    assert nesting() == "outer( inner( ) )"


def test_pause_flush_and_snapshot():
    with sonde.recording(TRACE, paused=True):
        sonde.instant("paused")
        sonde.resume()
        sonde.instant("resumed")
        sonde.flush()
        assert [event["name"] for event in events("instant")] == ["resumed"]
    with sonde.recording("ring.sonde", ring=True, buffer_bytes=64 << 10):
        for number in range(20_000):
            sonde.counter("number", number)
        sonde.snapshot(TRACE)
    kept = [event["value"] for event in events("counter")]
    assert 0 < kept[0] < kept[-1] == 19_999
    assert not sonde.is_recording()


def test_phases_are_recorded_and_printed(monkeypatch, capfd):
    monkeypatch.setenv("LOOP_TIMING", "1")
    with sonde.recording(TRACE):
        timer = sonde.PhaseTimer("loop", "LOOP_TIMING", interval=0)
        for iteration in range(10):
            timer.start()
            timer.mark("lock")
            timer.mark("decode")
            timer.emit(iteration, 4)
    assert capfd.readouterr().err.count("[loop] iter=") == 6
    counts = [(name, phase.count) for name, phase in timer.stats().items()]
    assert counts == [("lock", 10), ("decode", 10), ("total", 10)]
    assert [event["name"] for event in events("phase")] == ["lock", "decode"] * 10
    assert not sonde.PhaseTimer("idle").enabled


@pytest.mark.alone
def test_an_engine_reports_its_steps():
    logits = np.arange(100, dtype=np.float64) * 1e37
    model = sonde.Model("tiny", layers=1, hidden=8, vocabulary=100, bos_token=1)
    with sonde.recording(TRACE), model.request() as request:
        tokens = np.array([1, 5, 6])
        request.tokenized("hi", tokens)
        for piece in (b"\xe4\xbd", b"\xa0"):
            with request.batch(tokens):
                with request.step(Step.FFN, 0, np.ones((len(tokens), 8))) as step:
                    step.output = np.full((len(tokens), 8), 2, np.float16)
                with request.step(Step.LM_HEAD) as step:
                    step.output = np.stack([logits, np.where(logits > 3e38, -np.inf, logits)])
            request.sampled(30, temperature=0.5, probabilities=np.eye(100)[30])
            request.decoded(30, piece)
            tokens = [30]
    result = report("steps")
    assert not result.findings
    assert (result.facts["prompt_tokens"], result.facts["generated_tokens"]) == (3, 2)
    assert [event["mean"] for event in events("tensor")[:2]] == [1, 2]
    assert events("logits")[0]["tokens"] == [30, 29, 28, 27, 26]
    assert (events("sampling")[0]["tokens"], events("sampling")[0]["temperature"]) == ([30], 0.5)
    pieces = [event.fields["text"] for event in sonde.events(TRACE) if event.type == "decoded"]
    assert "".join(pieces).encode(errors="surrogateescape").decode() == "你"


def test_requests_share_a_batch():
    model = sonde.Model("tiny", vocabulary=4)
    first, second = model.request(), model.request()
    with sonde.recording(TRACE):
        with model.batch({first: [1, 2], second: [2**32 + 1]}), model.step(Step.LM_HEAD):
            pass
        second.logits(np.broadcast_to(np.float32(np.nan), 4))
    assert [event["count"] for event in events("sequence")] == [2, 1]
    faults = [(event["code"], event["sequence"]) for event in events("fault")]
    assert faults == [("vocab-overflow", 1), ("nan", 1)]


def test_an_exception_is_filed_once_under_the_innermost_step():
    with sonde.recording(TRACE), sonde.Model("tiny").request() as request:
        with (
            pytest.raises(MemoryError),
            request.batch([1]),
            request.step(Step.TRANSFORMER_BLOCK, 2),
            request.step(Step.ATTENTION, 2),
        ):
            raise MemoryError("no room")
        with pytest.raises(TypeError, match="real numbers"), request.step(Step.FFN) as step:
            step.output = "text"
    [fault] = events("fault")
    filed = [fault[key] for key in ("code", "step", "layer", "message", "cause")]
    assert filed == ["execution-failed", "ATTENTION", 2, "MemoryError", "no room"]
    assert not events("unfinished")


def test_reading_agrees_with_the_command():
    trace = GOLDEN / "v1-llama.sonde"
    ours = sonde.report(trace, "ops", phase="decode", layer=1)
    theirs = report("ops", "--phase", "decode", "--layer", "1", trace=trace)
    assert (ours.facts, ours.tables) == (theirs.facts, theirs.tables)
    assert [(event.type, event.time_ns, event.tid) for event in sonde.events(trace)] == [
        (event["type"], event["time_ns"], event.get("tid", 0)) for event in events(trace=trace)
    ]


def test_reading_may_stop_early():
    with sonde.recording(TRACE, lossless=True):
        for _ in range(10_000):
            sonde.instant("tick")
    stream = sonde.events(TRACE)
    next(stream)
    [reading] = (one for one in threading.enumerate() if one.name == "sonde.events")
    stream.close()
    reading.join(60)
    assert not reading.is_alive()
    script = "import sonde; unfinished = sonde.events('trace.sonde'); next(unfinished)"
    assert run(sys.executable, "-c", script, env=IN_CHECKOUT).stderr == ""


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (lambda: sonde.span(3), TypeError, "expected a str, not int"),
        (lambda: sonde.start("no/folder"), FileNotFoundError, "no/folder"),
        (lambda: sonde.start("a\0b"), ValueError, "NUL"),
        (lambda: sonde.start(TRACE, buffer_bytes=1), ValueError, "64 KiB"),
        (sonde.stop, sonde.Error, "not recording"),
        (lambda: sonde.snapshot(TRACE), sonde.Error, "ring=True"),
        (lambda: sonde.Model("tiny", steps="atention"), ValueError, "'atention'.*attention"),
        (lambda: sonde.Model("tiny").request().batch([[1]]).__enter__(), TypeError, "one row"),
        (lambda: sonde.report("absent"), sonde.Error, "absent"),
        (lambda: sonde.report(GOLDEN / "v1-spans.sonde", "spams"), sonde.Error, "spams"),
        (lambda: list(sonde.events(__file__)), sonde.Error, "test_python.py"),
        (lambda: sonde.stats(np.array([1j])), TypeError, "complex128"),
    ],
)
def test_bad_input_is_named(action, kind, words):
    with pytest.raises(kind, match=words):
        action()


def test_a_models_bad_steps_are_named_and_not_the_environments(monkeypatch):
    monkeypatch.setenv("SONDE_STEPS", "ffn")
    with pytest.raises(ValueError, match="'atention' is not"):
        sonde.Model("tiny", steps="atention")


def test_a_second_recording_is_refused():
    done = record_script("import sonde; sonde.start('own.sonde')", status=1)
    assert "being recorded already" in done.stderr
