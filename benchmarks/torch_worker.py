"""Generates a burst of tokens with transformers for each line that it reads, and prints the
nanoseconds of one.

usage: torch_worker.py TOKENS [PROFILE]

With PROFILE, torch.profiler records shapes meanwhile, and its last burst is written there.
"""

import contextlib
import itertools
import os
import statistics
import sys
import time
from typing import Any

import torch
import transformers

SOURCE = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Clock:
    """generate() gives a streamer the prompt, and then each token."""

    def __init__(self) -> None:
        self.times: list[int] = []

    def put(self, _tokens: object) -> None:
        self.times.append(time.perf_counter_ns())

    def end(self) -> None:
        pass


def main() -> None:
    tokens, profile_path = int(sys.argv[1]), sys.argv[2:]
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(SOURCE, dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SOURCE)
    profile: Any = None
    print(os.getpid(), flush=True)
    for _ in sys.stdin:
        clock = Clock()
        inputs = tokenizer("Once upon a time", return_tensors="pt")
        with contextlib.ExitStack() as stack:
            if profile_path:
                profile = stack.enter_context(torch.profiler.profile(record_shapes=True))
            model.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens, streamer=clock)
        decoded = clock.times[1:]
        print(statistics.fmean(b - a for a, b in itertools.pairwise(decoded)), flush=True)
    if profile:
        profile.export_chrome_trace(profile_path[0])


if __name__ == "__main__":
    main()
