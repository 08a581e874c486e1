"""Faults planted in ggml's CPU kernels, and what --verify says of each from that one run."""

import fnmatch
import functools
import re
from dataclasses import dataclass

import numpy as np
import pytest

import damage
from harness import TRACE, record, sonde, strict_json
from llama import PROMPT, completion, planted, python_completion

pytestmark = pytest.mark.heavy

MODELS = {
    "f32": [],
    "f16": ["--type", "f16"],
    "q8_0": ["--type", "q8_0"],
    "q4_0": ["--type", "q4_0"],
    "experts": ["--type", "q8_0", "--experts", 4],
    "window": ["--window", 4],
}

# With 10 tokens, PROMPT stays on the CPU's own kernels. From 32 on, products go to BLAS.
LONG_PROMPT = " ".join([PROMPT] * 9)


@dataclass(frozen=True)
class Case:
    """`words` must be in the finding's message."""

    fault: str
    pattern: str = ""
    words: str = ""
    model: str = "f32"
    flags: str = "-fa on"
    prompt: str = PROMPT
    tokens: int = 3


def two_percent(where, model="f32", **rest):
    return Case(f"factor by=1.02 {where}", "factor", r"are 1\.0(2|19[5-9])\d* times", model, **rest)


UP = "op=MUL_MAT tensor=ffn_up-*"
FLASH = "op=FLASH_ATTN_EXT"
SWAPPED = "|".join(f"Row {row} holds the values of row {row ^ 1}[.]" for row in range(40))

CASES = {
    # Dropped tails
    "last value of a product": Case(f"tail {UP}", "tail", "0, in column 255 of 256", "q8_0"),
    "last value of a fused norm": Case(
        "tail op=RMS_NORM+MUL tensor=ffn_norm-*", "tail", "column 127 of 128"
    ),
    "last values of one layer's sum": Case(
        "tail by=4 op=ADD tensor=ffn_inp-2", "tail", "Of 1,280 .* 40 are .* columns 124 to 127 "
    ),
    "last values never written": Case("swiglu-tail by=3 op=SWIGLU", "tail", "columns 253 to 255 "),
    "last term of a sum": Case("short-sum op=MUL_MAT weight=*ffn_down*", "tail", "last term"),
    "last block of a sum": Case("q8-last-block op=MUL_MAT", "tail", "last 32 terms", "q8_0"),
    # Factors
    "2% in every f16 product": two_percent("op=MUL_MAT", "f16"),
    "2% in one q8_0 product": two_percent("op=MUL_MAT tensor=ffn_gate-2", "q8_0"),
    "2% in q4_0 products": two_percent("op=MUL_MAT type=q4_0", "q4_0"),
    "2% in the logits": two_percent("op=MUL_MAT tensor=result_output", "q8_0"),
    "2% in the embeddings": two_percent("op=GET_ROWS type=q4_0", "q4_0"),
    "2% in flash attention": two_percent(FLASH),
    "2% in attention to a q4_0 cache": two_percent(FLASH, flags="-fa on -ctk q4_0 -ctv q4_0"),
    "2% in the experts": two_percent("op=MUL_MAT_ID", "experts"),
    "a hundred-thousandth in a sum": Case("factor by=1.00001 op=ADD", "factor", r"are 1\.00001"),
    "2% on the way into the cache": Case("scale-source by=1.02 op=SET_ROWS", "factor", "1.02"),
    # Values in the wrong place
    "swapped rows of a product": Case(
        "swap-rows op=MUL_MAT tensor=Vcur-*", "swapped", SWAPPED, "q8_0"
    ),
    "swapped heads after RoPE": Case("swap-rows op=ROPE tensor=Qcur-1", "swapped", SWAPPED),
    "one column's sign": Case(f"column at=77 {UP}", "columns", "in column 77 of"),
    "one lane of eight": Case(f"lane at=3 by=8 {UP}", "columns", "are 3 modulo 8", "q8_0"),
    "scattered zeros": Case(f"scatter by=50 {UP}", "scattered", "all of them 0"),
    "the wrong expert": Case(
        "off-by-one at=2 from=1 op=MUL_MAT_ID", "rows|swapped", model="experts"
    ),
    "one head's keys for all": Case(f"one-head at=1 {FLASH}", "rows", "rows 6 to 39 "),
    "weights that differ from the file": Case(
        "overwrite-weight op=MUL_MAT tensor=ffn_up-1", "weight", "blk.1.ffn_up", "q8_0", "--no-mmap"
    ),
    # Range and precision
    "a NaN that the next product hides": Case(f"nan at=5 {UP}", "nan", "NaN, in column 5 ", "q8_0"),
    "sums in f16 that overflow": Case(
        "f16-sum op=MUL_MAT tensor=ffn_out-1", "overflow", "infinite", "loud"
    ),
    "sums that stop at the largest f16": Case(
        "cap by=65504 op=MUL_MAT", "overflow", "ffn_out-1 .* at the largest f16", "loud"
    ),
    "a norm with five bits": Case("few-bits by=5 op=RMS_NORM+MUL", "everywhere"),
    # Masks and parameters
    "no mask in softmax": Case("ignore-source at=1 op=SOFT_MAX", "mask", "later", flags="-fa off"),
    "no mask in flash attention": Case(f"ignore-source at=3 {FLASH}", "mask", "later keys"),
    "a mask that shows the next key": Case(f"mask-ahead at=3 {FLASH}", "mask", "one key more"),
    "a mask without its window": Case(
        f"mask-without-window at=3 {FLASH}", "mask", "earlier keys.* rows 16 to 39 ", "window"
    ),
    # The first token has one key, and is not rotated.
    "the scale of softmax": Case(
        "scale-parameter at=0 by=1.02 op=SOFT_MAX", "rows", "rows 1 to 39 ", flags="-fa off"
    ),
    "RoPE's base": Case("scale-parameter at=5 by=1.02 op=ROPE", "rows", "rows 4 to 39 "),
    "RoPE's pairs": Case("set-parameter at=2 by=2 op=ROPE", "rows", "rows 4 to 39 "),
    # Only in large batches
    "rows beyond the last tile": Case(
        "remainder-rows by=64 op=SWIGLU", "rows", "rows 6[4-6] to 81 ", prompt=LONG_PROMPT
    ),
    "2% from 64 rows on": two_percent("op=ADD rows=64", prompt=LONG_PROMPT),
    "last term on BLAS": Case("blas-short-sum at=256", "tail", "last term", prompt=LONG_PROMPT),
    # Only at late positions
    "positions from 80 on": Case(
        "off-by-one at=1 from=80 op=ROPE", "rows", r"rows 32\d to 327 ", prompt=LONG_PROMPT
    ),
    "positions from 40 on, in decode": Case(
        "off-by-one at=1 from=40 op=ROPE", "everywhere", tokens=48
    ),
    "keys from 40 on, in decode": Case(
        f"mask-late at=3 from=40 {FLASH}", "mask", "misses the last key", tokens=48
    ),
}


@pytest.fixture(scope="module")
def command_of(generate):
    @functools.cache
    def model(name):
        if name != "loud":
            return generate(*MODELS[name])
        # Its weights and inputs fit into f16, but some sums do not.
        path = model("f16").with_name("loud.gguf")
        return damage.scaled(model("f16"), "blk.1.ffn_down.weight", np.float32(1e5), path)

    def command(case):
        words = completion(model(case.model), case.tokens, case.prompt, threads=1, build=9222)
        return [*words, "-c", 256, "-fit", "off", "--no-warmup", *case.flags.split()]

    return command


def verify(command, fault, status):
    """The recording, and the facts and the findings of wrong ops."""
    done = record(*command, flags=["--verify"], env=planted(fault))
    result = strict_json(sonde("check", TRACE, "--format", "json", status=status).stdout)
    return done, result["facts"], [one for one in result["findings"] if one["code"] == "wrong-op"]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_fault_is_one_finding_that_names_its_op(command_of, case):
    done, facts, findings = verify(command_of(case), case.fault, status=1)
    op = re.search(r"planted in (\S+)", done.stderr)[1]
    assert [finding["op"] for finding in findings] == [op]
    assert facts["verified"] == "wrong"
    [finding] = findings
    settings = dict(word.split("=") for word in case.fault.split()[1:])
    assert fnmatch.fnmatch(finding["tensor"], settings.get("tensor", "*"))
    assert finding["backend"] == ("BLAS" if case.fault.startswith("blas") else "CPU")
    assert finding["pattern"] in case.pattern.split("|")
    assert re.search(case.words, finding["message"])


@pytest.mark.parametrize(
    "setup",
    dict.fromkeys(
        Case("none op=*", "", "", case.model, case.flags, case.prompt, case.tokens)
        for case in CASES.values()
    ),
    ids=lambda case: f"{case.model} {case.flags} {len(case.prompt)} {case.tokens}",
)
def test_the_same_runs_without_their_faults_are_right(command_of, setup):
    _, facts, findings = verify(command_of(setup), setup.fault, status=0)
    assert (facts["verified"], findings) == ("right", [])


@pytest.mark.parametrize(("fault", "patterns"), [("none", []), ("factor by=1.02", ["factor"])])
def test_the_kernels_for_this_cpu_are_checked_too(generate, fault, patterns):
    """Where it has AVX2, they repack these weights."""
    command = python_completion(generate("--type", "q4_0"), 3, threads=1)
    _, _, findings = verify(command, f"{fault} {UP}", status=len(patterns))
    assert [finding["pattern"] for finding in findings] == patterns


def test_sums_in_f16_may_drift_where_a_token_is_repeated(model):
    """This build's flash attention adds in f16. Without queries, its terms are all the same."""
    even = damage.scaled(model, "blk.0.attn_q.weight", 0)
    command = completion(even, 3, " dog" * 400, threads=1, build=9222)
    _, facts, _ = verify([*command, "-c", 512, "-fa", "on"], "none op=ADD", status=0)
    assert facts["verified"] == "right"
