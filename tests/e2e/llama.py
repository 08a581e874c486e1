"""Commands for llama.cpp, and the figures in its own log."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import CACHE, FIXTURES, ROOT, need

PROMPT = "Once upon a time there was a little dog"
GREEDY = ["--temp", "0", "--ignore-eos"]


def program(name, build=None):
    return need(CACHE / (f"llama-{build}/bin" if build else "llama-bin") / name)


def python_completion(model, tokens=16, prompt=PROMPT, threads=2):
    command = [need(CACHE / "llama-native/bin/python"), ROOT / "scripts/complete.py", "--verbose"]
    return [*command, "-m", model, "-p", prompt, "-n", tokens, "-t", threads]


def completion(model, tokens=16, prompt=PROMPT, threads=2, build=None):
    """With whichever llama.cpp the set-up found, unless a build is named."""
    folder = CACHE / (f"llama-{build}/bin" if build else "llama-bin")
    if not build and not folder.exists():
        return python_completion(model, tokens, prompt, threads)
    name = "llama-completion" if (folder / "llama-completion").exists() else "llama-cli"
    request = ["-m", model, "-p", prompt, "-n", tokens, "-t", threads]
    return [program(name, build), *request, "-no-cnv", *GREEDY]


def lavapipe():
    """The environment in which Vulkan0 is Mesa's software driver. With its default of a thread for
    each CPU, beside the one that waits for them, every run would be `oversubscribed`."""
    driver = need(next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), "lavapipe"))
    return {"VK_DRIVER_FILES": str(driver), "GGML_VK_VISIBLE_DEVICES": "0", "LP_NUM_THREADS": "1"}


def sleeping_at_fences():
    """For a test that does not time lavapipe. ggml would spin on a core that the driver needs."""
    return {"LD_PRELOAD": str(need(FIXTURES / "libfence-sleep.so"))}


def cuda_stand_in(**settings):
    """The environment in which CUDA0 is a stand-in: see tests/fixtures/gpu/cuda_runtime."""
    return {
        "LD_LIBRARY_PATH": str(need(FIXTURES / "cuda")),
        "SONDE_CUPTI": str(need(FIXTURES / "libcupti-stand-in.so")),
    } | {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}


def planted(fault):
    """The environment in which a CPU kernel has this fault: see tests/fixtures/faults/faults.h."""
    return {"LD_PRELOAD": str(FIXTURES / "libfaults.so"), "KERNEL_FAULT": fault}


def slow_worker(ns, at=0, worker=1):
    """The environment in which a worker, from 0, takes so much longer in every node, or in one."""
    preload = str(FIXTURES / "libslow_worker.so")
    return {
        "LD_PRELOAD": preload,
        "SLOW_NS": str(ns),
        "SLOW_AT": str(at),
        "SLOW_WORKER": str(worker),
    }


def slow_host(ns, **more):
    """The environment in which calls of llama_decode come later: see tests/fixtures/slow_host.c."""
    variables = {f"SLOW_{name.upper()}": str(value) for name, value in more.items()}
    return {"LD_PRELOAD": str(FIXTURES / "libslow_host.so"), "SLOW_NS": str(ns)} | variables


@dataclass
class Timings:
    prompt_tokens: int
    runs: int
    tokens_per_s: float

    @classmethod
    def in_log(cls, log):
        prompt = re.findall(r"prompt eval time =.*?/ +(\d+) tokens", log)[-1]
        runs, speed = re.findall(r"  eval time =.*?/ +(\d+) runs.*?([\d.]+) tokens per", log)[-1]
        return cls(int(prompt), int(runs), float(speed))
