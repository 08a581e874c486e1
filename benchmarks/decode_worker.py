"""Decodes a burst of tokens for each line that it reads, and prints the nanoseconds of one.

usage: decode_worker.py MODEL THREADS TOKENS

More than 8 tokens are one batch, as a prompt is.
"""

import os
import sys
import time

import llama_cpp

PROMPT = b"Once upon a time there was a little dog who lived in a house by the sea"
LONGEST_DECODE = 8


def main() -> None:
    path, threads, burst = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    model = llama_cpp.Llama(
        path, n_ctx=256, n_threads=threads, n_threads_batch=threads, verbose=False
    )
    prompt = model.tokenize(PROMPT)
    model.eval(prompt)
    memory = llama_cpp.llama_get_memory(model.ctx)
    token = (llama_cpp.llama_token * 1)(prompt[-1])
    one = llama_cpp.llama_batch_get_one(token, 1)
    tokens = (llama_cpp.llama_token * burst)(*(prompt * burst)[:burst])
    batches = (
        [llama_cpp.llama_batch_get_one(tokens, burst)] if burst > LONGEST_DECODE else [one] * burst
    )

    def decode(batch: llama_cpp.llama_batch) -> None:
        llama_cpp.llama_get_logits_ith(model.ctx, -1)
        if llama_cpp.llama_decode(model.ctx, batch) != 0:
            sys.exit("llama_decode failed")

    print(os.getpid(), flush=True)
    for _ in sys.stdin:
        decode(
            one
        )  # Not timed: it wakes the threads, and takes the caches back from the other side.
        start = time.perf_counter_ns()
        for batch in batches:
            decode(batch)
        elapsed = time.perf_counter_ns() - start
        llama_cpp.llama_memory_seq_rm(memory, 0, len(prompt), -1)
        print(elapsed / burst, flush=True)


if __name__ == "__main__":
    main()
