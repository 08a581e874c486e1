"""How near healthy pairs of runs come to a finding of `sonde diff`, and which faults it names."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from measure import BUILD, CACHE, ROOT, SONDE, Command, Line, output_of, recorded

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "distilbert/distilgpt2"
PYTHIA = "EleutherAI/pythia-160m"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
ROPE_BASES = {SMOLLM: 100_000, PYTHIA: 10_000}

# The released headers never change.
HEADERS = ROOT / "tests/golden/0.1.0/include/sonde"
PROMPTS = {
    "story": "Once upon a time there was a little dog who lived in an old house by the river",
    "code": "def fibonacci(n): return n if n < 2 else fibonacci(n - 1) +",
    "licence": (ROOT / "LICENSE").read_text().strip(),
    "header": (HEADERS / "inference.h").read_text().strip(),
}
SHORT = ("story", "code")
USUAL = (*SHORT, "licence")
TOKENS = 3
DTYPES = ("float32", "bfloat16")
PORTS = ("f16", "q8_0", "q4_k_m")
TYPES = {
    GPT2: ("q6_k", "q5_k_m", "q4_k_m", "q3_k_m", "q2_k", "iq4_xs", "iq3_s", "iq2_xxs"),
    PYTHIA: ("bf16", "q6_k", "q5_k_m", "q4_k_m", "q3_k_m", "q2_k", "iq4_nl"),
}
# These are true of healthy runs too: Pythia's scores of attention do not fit in f16.
HARMLESS = {"expert-flip", "quality-loss", "quality-unknown", "f16-range"}

NATIVE: Command = [CACHE / "llama-native/bin/python", ROOT / "scripts/complete.py", "-fa", "on"]
GENERIC: Command = [
    CACHE / "llama-bin/llama-completion",
    *("-no-cnv", "--no-escape", "--no-warmup", "--ignore-eos", "--temp", "0"),
]

Result = dict[str, Any]


@cache
def model_file(name: str, storage: str) -> str:
    return output_of([ROOT / "scripts/model.sh", storage, name]).strip()


def record(trace: Path, leader: Path, command: Command) -> None:
    follow = [] if trace == leader else ["--follow", str(leader)]
    variables = {"PYTHONPATH": str(ROOT / "python"), "SONDE_BUILD": str(BUILD)}
    done = subprocess.run(
        [*recorded(trace, "--tensors", "--lossless", *follow), *command],
        check=False,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | variables | {"OMP_NUM_THREADS": "1"},
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace"))


@dataclass(frozen=True)
class Runs:
    """Of one model. Each is recorded once, and all take the tokens of its Q8_0 port."""

    scratch: Path
    name: str

    @property
    def label(self) -> str:
        return self.name.partition("/")[2].partition("-")[0]

    def trace(self, prompt: str, variant: str) -> Path:
        return self.scratch / f"{self.label}-{prompt}-{variant}.sonde"

    def original(self, prompt: str, variant: str) -> Path:
        trace = self.trace(prompt, variant)
        if not trace.exists():
            program = [CACHE / "torch/bin/python", ROOT / "tests/fixtures/torch_original.py"]
            request = [self.name, str(TOKENS), variant, PROMPTS[prompt]]
            record(trace, self.port(prompt, "q8_0"), [*program, *request])
        return trace

    def port(self, prompt: str, storage: str, *options: str) -> Path:
        """With options it runs on the generic build, and else on the one for this CPU."""
        trace = self.trace(prompt, "".join((storage, *options)))
        if not trace.exists():
            leader = trace if (storage, options) == ("q8_0", ()) else self.port(prompt, "q8_0")
            program = [*(GENERIC if options else NATIVE), "-m", model_file(self.name, storage)]
            context = "2560" if prompt == "header" else "512"
            request = ["-p", PROMPTS[prompt], "-n", str(TOKENS), "-c", context, "-t", "1"]
            record(trace, leader, [*program, *request, *options])
        return trace


def diff(a: Path, b: Path) -> Result:
    command: Command = [SONDE, "diff", a, b, "--format", "json"]
    result: Result = json.loads(subprocess.run(command, check=False, capture_output=True).stdout)
    return result


def healthy(what: str, results: Sequence[Result]) -> Line:
    facts = [result["facts"] for result in results]
    alarms = sum(
        any(finding["code"] not in HARMLESS for finding in result["findings"]) for result in results
    )
    nearest = max(one["share_of_allowed_noise"] or 0 for one in facts)
    compared = min(one["share_compared"] for one in facts)
    figure = f"{alarms} of {len(results)}; share {nearest:.2f}; {compared:.0%} compared"
    return Line(what, figure, "no alarm", alarms == 0)


def faulty(what: str, results: Sequence[Result], *, is_required: bool = True) -> Line:
    named = sum(
        any(one["code"] == "divergence" and one.get("op") == "ROPE" for one in result["findings"])
        for result in results
    )
    figure = f"{named} of {len(results)} named as RoPE"
    return Line(what, figure, "all", named == len(results)) if is_required else Line(what, figure)


def ports(runs: Runs, prompts: Sequence[str], storages: Sequence[str]) -> Iterator[Line]:
    for dtype in DTYPES:
        yield healthy(
            f"{runs.label} {dtype} to its ports",
            [
                diff(runs.original(prompt, dtype), runs.port(prompt, storage))
                for prompt in prompts
                for storage in storages
            ],
        )


def wrong_bases(runs: Runs) -> Iterator[Line]:
    for factor in (0.1, 1.02):
        option = ("--rope-freq-base", f"{ROPE_BASES[runs.name] * factor:g}")
        yield faulty(
            f"{runs.label}, base times {factor}",
            [
                diff(runs.original("story", dtype), runs.port("story", storage, *option))
                for dtype in DTYPES
                for storage in PORTS
            ],
        )
        for prompt in ("story", "licence"):
            original = runs.original(prompt, f"float32x{factor}")
            for storage in PORTS:
                result = diff(original, runs.port(prompt, storage))
                yield faulty(f"  by values: {prompt}, {storage}", [result], is_required=False)


def types(runs: Runs, storages: Sequence[str]) -> Iterator[Line]:
    yield healthy(
        f"{runs.label} f16 to {len(storages)} types",
        [
            diff(runs.port(prompt, "f16"), runs.port(prompt, storage))
            for prompt in USUAL
            for storage in storages
        ],
    )
    yield builds(runs, storages)


def builds(runs: Runs, storages: Sequence[str]) -> Line:
    return healthy(
        f"{runs.label} on two builds",
        [
            diff(runs.port(prompt, storage), runs.port(prompt, storage, "-fa", "off"))
            for prompt in SHORT
            for storage in storages
        ],
    )


def run(scratch: Path) -> Iterator[Line]:
    subprocess.run([ROOT / "scripts/setup.sh", "torch"], check=True)
    smollm, gpt2, pythia, granite = (Runs(scratch, one) for one in (SMOLLM, GPT2, PYTHIA, GRANITE))
    yield from ports(smollm, list(PROMPTS), PORTS)
    yield from ports(gpt2, USUAL, PORTS)
    yield from ports(pythia, USUAL, PORTS)
    yield from ports(granite, SHORT, ("q8_0", "q4_0"))
    yield from wrong_bases(smollm)
    yield from wrong_bases(pythia)
    yield from types(gpt2, TYPES[GPT2])
    yield from types(pythia, TYPES[PYTHIA])
    yield builds(granite, ("q8_0", "q4_0"))
