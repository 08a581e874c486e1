"""Whether --verify calls any healthy run wrong, and the smallest fault that it sees."""

import bisect
import json
import math
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from healthy_runs import HALVES, PYTHIA, Run, runs_of
from measure import PROGRAMS, SONDE, Command, Line, recorded

CHOSEN_HALVES = os.environ.get("HALF", " ".join(HALVES)).split()

WEIGHT_TYPES = ["f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "q6_k", "q4_k_m", "q2_k"]
CACHE_TYPES = ["f32", "f16", "bf16", "q8_0", "q5_1", "q4_0"]
EXCESSES = [step * 10.0**power for power in range(-7, 0) for step in (1, 2, 5)]
TARGET_EXCESS = 0.02


def verify(scratch: Path, run: Run, fault: str = "") -> dict[str, Any]:
    trace = scratch / "trace.sonde"
    variables = os.environ | run.environment()
    if fault:
        variables |= {"LD_PRELOAD": str(PROGRAMS / "libfaults.so"), "KERNEL_FAULT": fault}
    command = [*recorded(trace, "--verify"), *run.command()]
    done = subprocess.run(command, check=False, capture_output=True, input=b"", env=variables)
    log = done.stderr.decode(errors="replace")
    if done.returncode or (fault and "planted in" not in log):
        raise RuntimeError(f"{run} failed:\n{log[-2000:]}")
    check: Command = [SONDE, "check", trace, "--format", "json"]
    result: dict[str, Any] = json.loads(
        subprocess.run(check, check=False, capture_output=True).stdout
    )
    return result


def false_alarms(scratch: Path, half: str) -> Iterator[Line]:
    """A run with an op that could not be checked is a miss too."""
    all_facts = []
    for run in runs_of(HALVES[half]):
        result = verify(scratch, run)
        facts = result["facts"]
        all_facts.append(facts)
        share = facts["share_of_allowed_error"]
        yield Line(
            f"  {run.model.split('/')[1][:12]} {run.weights} {run.build}",
            f"-fa {run.attention}, {len(run.prompt)} characters",
            facts["verified"] + ("" if share is None else f", {share:.2f} of the allowance"),
        )
        for finding in result["findings"]:
            if finding["code"] in ("wrong-op", "unchecked-ops"):
                yield Line("", finding["message"])
    right = [facts for facts in all_facts if facts["verified"] == "right"]
    count = f"{len(right)} of {len(all_facts)} right"
    yield Line(f"the {half} half", count, "all", len(right) == len(all_facts))
    if right:
        shares = sorted(facts["share_of_allowed_error"] for facts in right)
        spread = f"median {shares[len(shares) // 2]:.2f}, at most {shares[-1]:.2f}"
        yield Line("  their largest error over allowed", spread)
        least = min(facts["share_verified"] for facts in right)
        yield Line("  their nodes that were checked", f"at least {least:.0%}")


def smallest_factor(
    scratch: Path, what: str, run: Run, fault: str, target: float | None = None
) -> Line:
    op = fault.split("op=")[1].split(maxsplit=1)[0]

    def is_seen(excess: float) -> bool:
        findings = verify(scratch, run, f"{fault} by={1 + excess}")["findings"]
        return any(one["code"] == "wrong-op" and one["op"] == op for one in findings)

    place = bisect.bisect_left(EXCESSES, True, key=is_seen)
    excess = EXCESSES[place] if place < len(EXCESSES) else math.inf
    figure = f"{1 + excess:.8g}" if place < len(EXCESSES) else f"none up to {1 + EXCESSES[-1]}"
    return Line(what, figure, f"{1 + target}", excess <= target) if target else Line(what, figure)


def smallest_factors(scratch: Path) -> Iterator[Line]:
    yield Line("the smallest factor that is seen", "")
    prompt = HALVES["second"].prompts[0]
    for weights in WEIGHT_TYPES:
        run = Run(PYTHIA, weights, "9222", "on f16 f16", prompt)
        for where, layer, target in [("all layers", "*", TARGET_EXCESS), ("one layer", "5", None)]:
            fault = f"factor op=MUL_MAT weight=blk.{layer}.ffn_up.weight"
            yield smallest_factor(scratch, f"  {weights} product, {where}", run, fault, target)
    for cache in CACHE_TYPES:
        run = Run(PYTHIA, "q8_0", "9222", f"on {cache} {cache}", prompt)
        yield smallest_factor(scratch, f"  {cache} cache, stores", run, "scale-source op=SET_ROWS")
        fault = "scale-parameter at=0 op=FLASH_ATTN_EXT"
        yield smallest_factor(scratch, f"  {cache} cache, scores", run, fault)


def run(scratch: Path) -> Iterator[Line]:
    for half in CHOSEN_HALVES:
        yield from false_alarms(scratch, half)
    if "second" in CHOSEN_HALVES:
        yield from smallest_factors(scratch)
