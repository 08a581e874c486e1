"""Decodes a token with each WORK of floors.c, in random order, and prints the times for each.

usage: floors_worker.py LIBRARY MODEL THREADS ROUNDS WORK...
"""

import ctypes
import json
import random
import sys
import time

import llama_cpp

from decode_worker import Decoder


def main() -> None:
    floors = ctypes.CDLL(sys.argv[1])
    threads, rounds, *works = map(int, sys.argv[3:])
    decoder = Decoder(sys.argv[2], threads)
    vocabulary = ctypes.c_size_t(decoder.model.n_vocab())
    times: list[list[int]] = [[] for _ in works]
    for _ in range(rounds):
        for turn in random.sample(range(len(works)), len(works)):
            floors.floor_choose(works[turn])
            start = time.perf_counter_ns()
            floors.floor_read(llama_cpp.llama_get_logits_ith(decoder.model.ctx, -1), vocabulary)
            decoder.decode(decoder.one)
            times[turn].append(time.perf_counter_ns() - start)
            decoder.rewind()
    print(json.dumps(times))


if __name__ == "__main__":
    main()
