#!/usr/bin/env python3
"""Continues a prompt greedily with llama-cpp-python, where there is no llama-completion."""

import argparse
import itertools
import sys

import llama_cpp

# ggml's numbers for them.
CACHE_TYPES = {
    "f32": 0,
    "f16": 1,
    "bf16": 30,
    "q8_0": 8,
    "q5_1": 7,
    "q5_0": 6,
    "q4_1": 3,
    "q4_0": 2,
    "iq4_nl": 20,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", required=True, help="a GGUF file")
    parser.add_argument("-p", "--prompt", required=True)
    parser.add_argument("-n", "--tokens", type=int, required=True, help="exactly this many")
    parser.add_argument("-t", "--threads", type=int, help="default: llama-cpp-python's")
    parser.add_argument("-c", "--context", type=int, default=0, help="default: the model's")
    parser.add_argument("-fa", "--flash-attn", choices=["on", "off"], default="off")
    parser.add_argument("-ctk", "--cache-type-k", choices=CACHE_TYPES, default="f16")
    parser.add_argument("-ctv", "--cache-type-v", choices=CACHE_TYPES, default="f16")
    parser.add_argument("--verbose", action="store_true", help="show llama.cpp's log and timings")
    arguments = parser.parse_args()
    if arguments.tokens < 1 or (arguments.threads is not None and arguments.threads < 1):
        parser.error("-n and -t must be positive")
    if arguments.context < 0:
        parser.error("-c must not be negative")

    try:
        model = llama_cpp.Llama(
            arguments.model,
            n_ctx=arguments.context,
            flash_attn=arguments.flash_attn == "on",
            type_k=CACHE_TYPES[arguments.cache_type_k],
            type_v=CACHE_TYPES[arguments.cache_type_v],
            n_threads=arguments.threads,
            n_threads_batch=arguments.threads,
            verbose=arguments.verbose,
        )
    except ValueError as error:
        sys.exit(f"{parser.prog}: {error}")

    prompt = model.tokenize(arguments.prompt.encode(), special=True) or [model.token_bos()]
    if len(prompt) + arguments.tokens > model.n_ctx():
        sys.exit(f"{parser.prog}: the prompt and -n exceed the context of {model.n_ctx()} tokens")

    # Unlike create_completion, generate does not stop at the end-of-text token.
    print(arguments.prompt, end="", flush=True)
    for token in itertools.islice(model.generate(prompt, temp=0), arguments.tokens):
        sys.stdout.buffer.write(model.detokenize([token]))
        sys.stdout.buffer.flush()
    print(flush=True)
    if arguments.verbose:
        llama_cpp.llama_perf_context_print(model.ctx)
    model.close()


if __name__ == "__main__":
    main()
