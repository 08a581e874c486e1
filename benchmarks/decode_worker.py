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


class Decoder:
    """A model that has read the prompt, and a batch of one token for it."""

    def __init__(self, path: str, threads: int) -> None:
        self.model = llama_cpp.Llama(
            path, n_ctx=256, n_threads=threads, n_threads_batch=threads, verbose=False
        )
        self.prompt = self.model.tokenize(PROMPT)
        self.model.eval(self.prompt)
        self.token = (llama_cpp.llama_token * 1)(self.prompt[-1])
        self.one = llama_cpp.llama_batch_get_one(self.token, 1)

    def decode(self, batch: llama_cpp.llama_batch) -> None:
        llama_cpp.llama_get_logits_ith(self.model.ctx, -1)
        if llama_cpp.llama_decode(self.model.ctx, batch) != 0:
            sys.exit("llama_decode failed")

    def rewind(self) -> None:
        memory = llama_cpp.llama_get_memory(self.model.ctx)
        llama_cpp.llama_memory_seq_rm(memory, 0, len(self.prompt), -1)


def main() -> None:
    decoder, burst = Decoder(sys.argv[1], int(sys.argv[2])), int(sys.argv[3])
    tokens = (llama_cpp.llama_token * burst)(*(decoder.prompt * burst)[:burst])
    whole = llama_cpp.llama_batch_get_one(tokens, burst)
    batches = [whole] if burst > LONGEST_DECODE else [decoder.one] * burst

    print(os.getpid(), flush=True)
    for _ in sys.stdin:
        # Not timed: it wakes the threads, and takes the caches back from the other side.
        decoder.decode(decoder.one)
        start = time.perf_counter_ns()
        for batch in batches:
            decoder.decode(batch)
        elapsed = time.perf_counter_ns() - start
        decoder.rewind()
        print(elapsed / burst, flush=True)


if __name__ == "__main__":
    main()
