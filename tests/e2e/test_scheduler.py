"""What a scheduler with a KV cache of blocks tells, on a toy engine. See also test_vllm.py."""

import sys
import textwrap
from pathlib import Path

import pytest

from checking import assert_evidence
from harness import BUILD, TRACE, Result, record, recording, report, sonde, wait_until
from python_harness import record_script, write

ENGINE = {"PYTHONPATH": str(Path(__file__).parent), "SONDE_BUILD": str(BUILD)}
PREAMBLE = """
import sys, time
from engine import *
WAITED, WAITED_FOR_CACHE, PREEMPTED, CACHE_BLOCK, CACHE_IN_USE = range(10, 15)
model = Model("toy")
library().recorder_describe_limits(model.handle, *map(c_int64, (1000, 900, 512, 2)))

def arrive(waited_ns=0):
    request = Request(model)
    request.arrived(waited_ns)
    return request

def compute(request, tokens, position, phase=PREFILL):
    with model.batch(Part(request, tokens, position, phase)):
        pass
"""


def script(text):
    return sys.executable, write(PREAMBLE + textwrap.dedent(text))


def played(text):
    record(*script(text), env=ENGINE)
    return report("requests")


def test_a_preempted_request_stays_one_request_and_its_tokens_count_once():
    result = played("""
        request = arrive()
        compute(request, [1] * 30, 10)
        request.tell(PREEMPTED)
        compute(request, [1] * 300, 0)
        compute(request, [request.sample(2)], 300, DECODE)
        request.sample(3)
        request.tell(PREEMPTED)
        time.sleep(0.5)
        request.tell(CACHE_IN_USE, 250)
        compute(request, [1] * 100, 16)
        compute(request, [1] * 184 + [2, 3], 116)
        compute(request, [request.sample(4)], 302, DECODE)
        request.sample(5)
        request.end("limit")
    """)
    (row,) = result.tables["requests"]
    again = 40 + (301 - 16)
    assert_evidence(row, cached_tokens=10, prompt_tokens=290, generated_tokens=4, ending="limit")
    assert_evidence(row, preemptions=2, recomputed_tokens=again, drafted_tokens=0)
    assert row["preempted_ns"] >= 0.49e9
    assert row["total_ns"] - row["ttft_ns"] >= 0.49e9
    assert_evidence(
        result.findings["preempted"], severity="warning", preemptions=2, recomputed_tokens=again
    )
    assert result.tables["traffic"][-1]["cache_fill"] == 0.25


def test_top_counts_a_preempted_request_as_waiting(monkeypatch):
    for name, value in ENGINE.items():
        monkeypatch.setenv(name, value)
    command = script("""
        request = arrive()
        compute(request, [1] * 30, 0)
        request.sample(2)
        request.tell(PREEMPTED)
        input()
    """)

    def screen():
        shown = sonde("top", TRACE, "--format", "json", status=None)
        result = shown.returncode == 0 and Result(shown.stdout)
        return result and result.facts["waiting_requests"] and result.tables["in_flight"]

    with recording(*command):
        wait_until(lambda: [row["state"] for row in screen() or ()] == ["preempted"])


@pytest.mark.parametrize(
    ("for_slot", "for_cache", "cause"),
    [(2e9, 1e9, "no free slot"), (1e9, 2e9, "full cache"), (0, 0, None), (-1, 0, None)],
)
def test_a_wait_has_the_cause_that_the_scheduler_gives(for_slot, for_cache, cause):
    result = played(f"""
        request = arrive(3_000_000_000)
        request.tell(WAITED, int({for_slot}))
        request.tell(WAITED_FOR_CACHE, int({for_cache}))
        compute(request, [1] * 30, 0)
        request.sample(2)
        request.end("stop")
    """)
    assert "preempted" not in result.findings
    assert result.findings.get("queued", {}).get("cause") == cause
    assert result.findings.get("queued", {}).get("cost_ns") == (cause and 2e9)


@pytest.mark.parametrize(
    ("block", "cached", "miss"), [(128, 128, None), (128, 0, "evicted"), (0, 0, None)]
)
def test_only_whole_blocks_can_miss_the_cache(block, cached, miss):
    result = played(f"""
        for cached, length in ((0, 250), ({cached}, 270)):
            request, prompt = arrive(), list(range(length))
            request.tell(CACHE_BLOCK, {block})
            request.tokenized(prompt)
            compute(request, prompt[cached:], cached)
            request.sample(2)
            request.end("stop")
    """)
    assert [row["cache_miss"] for row in result.tables["requests"]] == [None, miss]


@pytest.mark.parametrize(
    "engine",
    ["class Other: pass", "class EngineCore:\n    def __init__(self): self.planner = 1"],
    ids=["without an engine", "without a scheduler"],
)
def test_a_vllm_that_is_not_understood_runs_on_with_a_warning(engine):
    Path("vllm/v1/engine").mkdir(parents=True)
    write("__version__ = '99.0'", "vllm/__init__.py")
    write(engine, "vllm/v1/engine/core.py")
    done = record_script("""
        import sonde._attach
        sonde._attach.install()
        from vllm.v1.engine import core
        getattr(core, "EngineCore", object)()
        print("served")
    """)
    assert done.stdout == "served\n"
    assert "Traceback" not in done.stderr
    assert "vllm" in report().findings["unwatched-runtime"]["message"].lower()
