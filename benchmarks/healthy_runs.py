"""The healthy runs that --verify is held to. Allowances are set on the first half alone."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import CACHE, ROOT, Command, output_of

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "distilbert/distilgpt2"
PYTHIA = "EleutherAI/pythia-160m"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"

CPU_BUILDS = ["5649", "9222", "native"]
VULKAN = "lavapipe"  # under build 9222
# It is slow, and so it gets only the last two layers and the logits.
ON_VULKAN = ["-dev", "Vulkan0", "-ngl", "3", "--no-op-offload"]

# Flash attention, and the types of the keys and the values. Only it can read quantised values.
ATTENTION = [
    *(f"on {name} {name}" for name in ("f16", "q8_0", "q4_0", "bf16", "q5_1", "iq4_nl")),
    *("off f16 f16", "off q8_0 f16", "off f32 f32", "off bf16 bf16", "off q4_0 f16"),
    *(f"on {name} {name}" for name in ("f32", "q4_1", "q5_0")),
    *("on q8_0 q4_0", "on f16 f16", "off f16 f16"),
]


@dataclass(frozen=True)
class Half:
    """The last prompt is long enough for BLAS and for the tiled kernels."""

    prompts: list[str]
    sentence: str  # is numbered and repeated to make a prompt of over 512 tokens
    word: str  # is repeated as it is, so that sums are of equal terms
    weights: dict[str, str]
    on_vulkan: list[tuple[str, str, str]]


HALVES = {
    "first": Half(
        prompts=[
            "Once upon a time there was a little dog",
            "def mean(values):\n    return",
            "Hi",
            "17 + 25 = 42, 8 * 9 =",
            (
                "The ferry left at dawn with forty passengers, two goats and a piano. By noon the"
                " wind had turned, and the captain, who had never liked music, asked whether"
                " anybody on board knew how much a piano weighs. Nobody answered, so he asked"
                " again, more loudly, and this time one of the goats looked up at him and then out"
                " at the grey sea."
            ),
        ],
        sentence="On day {} the river rose again.",
        word=" the",
        weights={
            SMOLLM: "f32 f16 bf16 q8_0 q4_0 q4_k_m",
            GPT2: "f16 q4_1 q5_0 q5_1 q6_k q5_k_m q4_k_m q3_k_m q2_k iq4_xs",
        },
        on_vulkan=[
            (SMOLLM, "q8_0", "on f16 f16"),
            (SMOLLM, "q8_0", "off f16 f16"),
            (GPT2, "f16", "off f16 f16"),
            (GPT2, "f16", "on q8_0 q8_0"),
            (GPT2, "q4_k_m", "on f16 f16"),
            (SMOLLM, "q4_0", "on q4_0 q4_0"),
            (SMOLLM, "bf16", "off q8_0 f16"),
            (SMOLLM, "f32", "off f32 f32"),
            (GPT2, "q5_1", "on q5_1 q5_1"),
            (SMOLLM, "f16", "on f16 f16"),
        ],
    ),
    "second": Half(
        prompts=[
            "The capital of Australia is",
            "Über den Wolken, 雲の上で",
            "no no no no no no no no no no no",
            '{"id": 7, "tags": [',
            (
                "SELECT name, count(*) FROM orders JOIN customers USING (customer_id) WHERE"
                " placed > '2021-03-04' GROUP BY name ORDER BY 2 DESC LIMIT 10;\n\nThis query"
                " lists the ten customers who have ordered most often since March. It is slow"
                " because the table has no index on the date, and so the first thing to try is"
            ),
        ],
        sentence="Invoice {} is overdue; please pay.",
        word=" ha",
        weights={
            PYTHIA: "f32 f16 bf16 q8_0 q4_0 q4_1 q5_0 q5_1 q6_k q5_k_m q4_k_m q3_k_m q2_k iq4_nl",
            GRANITE: "q8_0 q4_0",
        },
        on_vulkan=[
            (PYTHIA, "f16", "on f16 f16"),
            (PYTHIA, "q8_0", "off f16 f16"),
            (PYTHIA, "q4_0", "on q4_0 q4_0"),
            (PYTHIA, "q4_k_m", "on q8_0 q8_0"),
            (PYTHIA, "q6_k", "off f16 f16"),
            (GRANITE, "q8_0", "on f16 f16"),
            (GRANITE, "q4_0", "off f16 f16"),
            (PYTHIA, "q2_k", "on f32 f32"),
            (PYTHIA, "bf16", "off bf16 bf16"),
            (PYTHIA, "iq4_nl", "on q4_1 q4_1"),
        ],
    ),
}


@functools.cache
def model_file(model: str, weights: str) -> str:
    return output_of([ROOT / "scripts/model.sh", weights, model]).strip()


@dataclass(frozen=True)
class Run:
    model: str
    weights: str
    build: str
    attention: str
    prompt: str
    threads: int = 1

    def command(self) -> Command:
        flash, keys, values = self.attention.split()
        words = ["-m", model_file(self.model, self.weights), "-p", self.prompt, "-n", "3"]
        words += ["-t", str(self.threads), "-c", "1024", "-ctk", keys, "-ctv", values]
        if self.build == "native":
            python = CACHE / "llama-native/bin/python"
            return [python, ROOT / "scripts/complete.py", *words, "-fa", flash]
        words += ["-no-cnv", "--no-warmup", "--temp", "0", "--ignore-eos"]
        if self.build == "5649":
            return [CACHE / "llama-5649/bin/llama-cli", *words, *(["-fa"] if flash == "on" else [])]
        words += ["-fa", flash, "-fit", "off"]
        words += ON_VULKAN if self.build == VULKAN else ["-dev", "none"]
        return [CACHE / "llama-9222/bin/llama-completion", *words]

    def environment(self) -> dict[str, str]:
        # llama.cpp aborts if it has to rotate this model's quantised cache: the graph is too large.
        variables = {"LLAMA_ATTN_ROT_DISABLE": "1"} if self.model == GRANITE else {}
        if self.build != VULKAN:
            return variables
        driver = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
        # With cooperative matrices, some versions of lavapipe are really wrong.
        switches = {"GGML_VK_VISIBLE_DEVICES": "0", "GGML_VK_DISABLE_COOPMAT": "1"}
        return {"VK_DRIVER_FILES": str(driver), **switches, **variables}


def runs_of(half: Half) -> Iterator[Run]:
    """The lengths of the cycles share no factor, so the settings keep meeting in new ways."""
    attention, prompts = itertools.cycle(ATTENTION), itertools.cycle(half.prompts)
    long_prompt = " ".join(half.sentence.format(number) for number in range(66))
    for model, types in half.weights.items():
        for weights, build in itertools.product(types.split(), CPU_BUILDS):
            for _ in range(2):
                yield Run(model, weights, build, next(attention), next(prompts))
        if model != GRANITE:
            # With two threads, decode splits a long cache between them.
            yield Run(model, "q4_k_m", "native", "on f16 f16", long_prompt, threads=2)
            yield Run(model, "q4_k_m", "native", "off f16 f16", long_prompt)
            yield Run(model, "q4_k_m", "5649", "on f16 f16", half.word * 150)
            yield Run(model, "q4_k_m", "9222", "on f16 f16", half.word * 520)
    for (model, weights, setting), prompt in zip(half.on_vulkan, itertools.cycle(half.prompts)):
        yield Run(model, weights, VULKAN, setting, prompt)
