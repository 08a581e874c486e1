"""Reads a prompt of 512 tokens and writes 64. Prints the seconds that took, and waits for a line.

usage: verify_worker.py MODEL THREADS
"""

import itertools
import sys
import time
from pathlib import Path

import llama_cpp

PROMPT_TOKENS, TOKENS = 512, 64


def main() -> None:
    threads = int(sys.argv[2])
    model = llama_cpp.Llama(
        sys.argv[1], n_ctx=1024, n_threads=threads, n_threads_batch=threads, verbose=False
    )
    prompt = model.tokenize((Path(__file__).parents[1] / "README.md").read_bytes())[:PROMPT_TOKENS]
    began = time.perf_counter()
    list(itertools.islice(model.generate(prompt, temp=0), TOKENS))
    print(time.perf_counter() - began, flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    main()
