"""Whose an event is, for engines with several requests, threads, models and processes."""

import sys
import textwrap
from pathlib import Path

import pytest

from checking import assert_evidence, check
from comparing import diff, divergence
from harness import BUILD, TRACE, Result, record, report, sonde
from python_harness import write
from servers import spans_in
from timelines import export

ENGINE = {"PYTHONPATH": str(Path(__file__).parent), "SONDE_BUILD": str(BUILD)}
PREAMBLE = "import math, os, sys, threading, time\nfrom engine import *\n"


def played(script, *arguments, trace=TRACE, flags=("--tensors",)):
    """Returns what the script printed. It has its arguments as numbers in `given`."""
    path = write(f"{PREAMBLE}given = [*map(float, sys.argv[1:])]\n{textwrap.dedent(script)}")
    return record(sys.executable, path, *arguments, flags=["-o", trace, *flags], env=ENGINE).stdout


def compared(script, healthy, faulty):
    played(script, healthy, trace="a.sonde")
    played(script, healthy, trace="again.sonde")
    played(script, faulty, trace="b.sonde")
    diff("a.sonde", "again.sonde", "identical")
    return divergence(diff("a.sonde", "b.sonde", "diverged"))


def requests(*keys, flags=()):
    return [tuple(row[key] for key in keys) for row in report("tokens", *flags).tables["requests"]]


@pytest.mark.parametrize("faulty_prompt", [0, 1])
def test_a_fault_is_found_where_prompts_share_a_cached_prefix_and_nothing_is_sampled(faulty_prompt):
    script = f"""
        model = Model("m")
        slot = Request(model)
        faults = [None, None]
        faults[{faulty_prompt}] = (1, given[0])
        model.compute([Part(slot, [1, 2, 3, 4], 0, PREFILL)])
        model.compute([Part(slot, [5, 6, 7, 8], 4, PREFILL, faults[0])])
        model.compute([Part(slot, [15, 16, 17, 18], 4, PREFILL, faults[1])])
    """
    assert_evidence(compared(script, 1, 100), layer=1, request=faulty_prompt, position=4)


def test_prompts_that_differ_inside_a_cached_prefix_differ_there():
    script = """
        model = Model("m", layers=1)
        slot = Request(model)
        prompt = [*range(1, 41)]
        prompt[10] = int(given[0])
        model.compute([Part(slot, prompt, 0)])
        slot.sample(5)
        model.compute([Part(slot, [int(given[0])] * 3, 30)])
        slot.sample(5)
    """
    played(script, 500, trace="a.sonde")
    played(script, 600, trace="b.sonde")
    for flags in ([], ["--request", 1]):
        found = divergence(diff("a.sonde", "b.sonde", "diverged", flags=flags))
        assert_evidence(found, stage="prompt", position=10)


@pytest.mark.parametrize("inner", ['Model("vision", role="encoder")', "model"])
def test_a_fault_after_a_pass_inside_a_pass_is_found(inner):
    script = f"""
        model = Model("m")
        inner, request = {inner}, Request(model)

        def encode():
            with inner.batch(Part(request, [0] * 16, -1)):
                convolve()

        model.compute([Part(request, [1, 2, 3, 4], 0, fault=(2, given[0]))], inside=encode)
        request.sample(5)
    """
    assert_evidence(compared(script, 1, 100), layer=2, position=0)
    facts = report(trace="a.sonde").facts
    assert (facts["requests"], facts["prompt_tokens"], facts["generated_tokens"]) == (1, 4, 1)


@pytest.mark.parametrize("shares_handle", [False, True])
def test_a_request_may_be_sampled_on_another_thread(shares_handle):
    played(f"""
        model = Model("m")
        sampler, slot = ThreadPoolExecutor(1), Request(model)
        for first in (100, 200, 300):
            request = slot if {shares_handle} else Request(model)
            part = Part(request, [1, 2, 3], 0)
            for at in range(5):
                model.compute([part])
                part = Part(request, [sampler.submit(request.sample, first + at).result()], 3 + at)
    """)
    assert requests("prompt_tokens", "generated_tokens") == [(3, 5)] * 3
    assert all(time > 0 for (time,) in requests("ttft_ns"))
    tokens = sorted((row["request"], row["id"]) for row in report("tokens").tables["tokens"])
    assert tokens == [(number, 100 * number + 100 + at) for number in range(3) for at in range(5)]


@pytest.mark.parametrize(
    "around", ["model.batch(Part(Request(model), [1, 2, 3], 0))", "open(__file__)"]
)
def test_a_nan_in_an_image_is_found(around):
    played(f"""
        model = Model("m")
        with {around}:
            convolve(math.nan)
    """)
    assert_evidence(check(1).findings["nan"], tensor="patches", position=None)


TWO_MODELS = """
    def serve(name, count, pause):
        model = Model(name)
        request = Request(model)
        part, decoding = Part(request, [1, 2, 3], 0), 0
        for at in range(count):
            began = time.perf_counter()
            model.compute([part], inside=lambda: time.sleep(pause))
            decoding += (time.perf_counter() - began) * (at > 0)
            part = Part(request, [request.sample(100 + at)], 3 + at)
        os.write(1, f"{name} {(count - 1) / decoding} {1 / pause}\\n".encode())

    for arguments in (("fast", 21, 0.002), ("slow", 6, 0.04)):
        threading.Thread(target=serve, args=arguments).start()
"""


@pytest.mark.alone
def test_two_models_on_two_threads_each_have_their_own_speed():
    """A pass takes longer than its pause, and less than the engine's own clock gives it."""
    lines = played(TWO_MODELS, flags=()).splitlines()
    whole = report()
    assert (whole.facts["tokens_per_s"], whole.facts["generated_tokens"]) == (None, 27)
    assert set(whole.by("models", "model")) == {"fast", "slow"}
    for name, least, most in map(str.split, lines):
        speed = whole.by("models", "model")[name]["tokens_per_s"]
        assert float(least) * 0.999 < speed < float(most)
        assert report("summary", "--model", name).facts["tokens_per_s"] == speed
    assert "latency-spike" not in whole.findings


def test_a_pipe_says_that_it_cannot_give_each_models_tables():
    played(TWO_MODELS, flags=())
    piped = ["report", "/dev/stdin", "--view", "ops", "--format", "json"]
    whole = Result(sonde(*piped, stdin=TRACE.read_bytes()).stdout)
    assert "several-models" in whole.findings
    assert not whole.tables.get("ops")
    slow = Result(sonde(*piped, "--model", "slow", stdin=TRACE.read_bytes()).stdout)
    assert {row["op"] for row in slow.tables["ops"]} == {"slow"}


RANKS = """
    for rank in (2, 0, 1):
        if os.fork() == 0:
            os.environ["RANK"] = str(rank)
            fault = (2, given[0]) if rank == 1 else None
            tokens = generate(Model("m"), [1, 2, 10 + rank], 3, fault, int(given[1]) + 10 * rank)
            os.write(1, f"{rank} {tokens}\\n".encode())
            sys.exit()
        os.wait()
"""


def test_a_nan_is_blamed_on_its_own_rank_and_layer():
    played(RANKS, "nan", 100)
    assert_evidence(
        check(1).findings["nan"], rank=1, layer=2, request=dict(requests("rank", "request"))[1]
    )
    assert "rank 1" in check(1).findings["nan"]["message"]
    assert check(0, "--process", "rank=0").findings == {}
    assert_evidence(check(1, "--process", 1).findings["nan"], rank=1, layer=2)


def test_each_process_follows_its_own_request():
    first = played(RANKS, 1, 100, trace="a.sonde")
    assert "1 [110, 111, 112]" in first
    assert played(RANKS, 1, 500, flags=["--tensors", "--follow", "a.sonde"]) == first
    assert diff("a.sonde", TRACE, "identical").facts["tokens_compared"] == 9


@pytest.mark.parametrize(
    "ends", ['request.end("cancelled")', "pass", "request.free(); request = Request(model)"]
)
def test_a_request_that_is_given_up_in_prefill_is_not_a_part_of_the_next(ends):
    played(f"""
        model = Model("m", layers=1)
        request = Request(model)
        for start in range(0, 192, 64):
            model.compute([Part(request, [7] * 64, start)])
        {ends}
        model.compute([Part(request, [1, 2, 3, 4], 0)])
        model.compute([Part(request, [request.sample(5)], 4)])
        request.sample(6)
    """)
    assert requests("prompt_tokens", "generated_tokens", "ending") == [
        (192, None, "cancelled"),
        (4, 2, None),
    ]
    assert "(4 in prompt)" in sonde("report").stdout
    assert report().facts["cancelled_requests"] == 1
    spans = spans_in(export("otlp").read_bytes())
    assert sum(not span.parent_span_id for span in spans) == report().facts["requests"] == 2


def test_a_handle_starts_afresh_once_its_request_has_ended():
    played("""
        model = Model("m", layers=1)
        slot = Request(model)
        for ending in ("stop", None, None):
            model.compute([Part(slot, [1, 2, 3], -1)])
            slot.sample(5)
            if ending:
                slot.end(ending)
    """)
    assert requests("cached_tokens", "prompt_tokens") == [(0, 3), (0, 3), (3, 3)]


@pytest.mark.alone
def test_tokens_that_were_accepted_together_make_no_pass_a_spike():
    played(
        """
        model = Model("m", layers=1)
        request = Request(model)
        model.compute([Part(request, [1], 0)])
        request.sample(2)
        for start in range(1, 37, 4):
            model.compute([Part(request, [2, 3, 4, 5], start, DECODE)], lambda: time.sleep(0.12))
            for token in (3, 4, 5, 2):
                request.sample(token)
    """,
        flags=(),
    )
    result = report("tokens", "--top", "all")
    assert "latency-spike" not in result.findings
    assert [row["id"] for row in result.tables["slowest_tokens"]] == [3] * 9


@pytest.mark.parametrize("command", [["report"], ["check"], ["diff", TRACE], ["export"]])
@pytest.mark.parametrize(
    ("flag", "value", "has"),
    [
        ("--model", "other", '0 "m" (main)'),
        ("--process", "rank=7", "rank 2"),
        ("--request", 9, "3 requests"),
    ],
)
def test_a_filter_that_matches_nothing_says_what_there_is(command, flag, value, has):
    played(RANKS, 1, 100)
    done = sonde(*command, TRACE, flag, value, status=0 if command == ["report"] else 2)
    assert has in " ".join((done.stdout if command == ["report"] else done.stderr).split())


@pytest.mark.alone
def test_an_engines_requests_have_the_times_that_its_own_clock_saw():
    script = """
        model, clock, saw = Model("m"), time.monotonic_ns, {}

        def timed(name, *parts, seconds=0.01):
            began = clock()
            with model.batch(*parts):
                time.sleep(seconds)
            saw[name] = saw.get(name, 0) + clock() - began

        stream, long, left = Request(model), Request(model), Request(model)
        stream.arrived(0)
        timed("own", Part(stream, [1, 2], 0, PREFILL))
        token = stream.sample(7)
        time.sleep(0.05)
        long.arrived(40_000_000)
        left.arrived(0)
        long.truncated(9)
        timed("prompt", Part(long, [5] * 200, 30, PREFILL), seconds=0.7)
        long.sample(8)
        long.end("limit")
        left.end("cancelled")
        timed("decode", Part(stream, [token], 2, DECODE), seconds=0.001)
        for at in range(30):
            with model.batch(Part(stream, [stream.sample(9 + at)], 3 + at, DECODE)):
                pass
        stream.end("stop")
        print(saw["prompt"])
    """
    prompt_ns = int(played(script, flags=()))
    result = report("requests")
    stream, long, left = result.tables["requests"]
    for ns in (stream["stalled_ns"], long["prefill_ns"], left["queue_ns"]):
        assert ns == pytest.approx(prompt_ns, rel=0.1)
    assert long["queue_ns"] >= 40e6
    assert_evidence(long, cached_tokens=30, prompt_tokens=200, lost_tokens=9, ending="limit")
    assert_evidence(left, prompt_tokens=0, ttft_ns=None, ending="cancelled")
    assert_evidence(result.findings["stalled"], request=0, stalled_by=1)
    assert_evidence(result.findings["queued"], request=2, requests=1)
    assert_evidence(result.findings["prompt-truncated"], request=1, lost_tokens=9)
    assert "-b" not in result.findings["stalled"]["hint"]
