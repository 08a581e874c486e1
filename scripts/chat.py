#!/usr/bin/env python3
"""The demo's help desk: llama-cpp-python answers three questions about one notice.

Each prompt also says what time it is. Before the notice, that spoils the prompt cache.
"""

import argparse
import datetime
import itertools
import sys

import llama_cpp

NOTICE = """You answer questions at the desk of the town library, from this notice.
The library opens at nine in the morning and closes at six in the evening. It is closed on Sundays.
A card is free for anyone who lives or works in the town. Bring a letter that shows your address.
You may borrow eight books at a time, and keep each for three weeks.
A late book costs ten cents a day.
Books can be returned at any hour through the slot beside the main door.
The reading room is on the second floor, and has twelve desks with lamps.
Food is not allowed there.
Story hour for children is on Wednesday afternoons, in the room behind the picture books."""
# Each with the words that its answer begins with.
QUESTIONS = (
    "When does the library open?\nAnswer: The library opens at",
    "How many books may I borrow?\nAnswer: You may borrow",
    "Where is the reading room?\nAnswer: The reading room is",
)
CONTEXT = 2048
ANSWER_TOKENS = 3


def prompt_for(question: str, time_is_first: bool) -> str:
    clock = f"It is {datetime.datetime.now().astimezone():%H:%M:%S.%f}."
    parts = [clock, NOTICE] if time_is_first else [NOTICE, clock]
    return "\n".join([*parts, f"Question: {question}"])


def answer(model: llama_cpp.Llama, prompt: str) -> str:
    tokens = model.generate(model.tokenize(prompt.encode()), temp=0)
    text = model.detokenize(list(itertools.islice(tokens, ANSWER_TOKENS)))
    return " ".join(text.decode(errors="replace").split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--time", choices=["first", "last"], required=True, help="in the prompt")
    parser.add_argument("-t", "--threads", type=int, default=1, help="default: 1")
    arguments = parser.parse_args()
    if arguments.threads < 1:
        parser.error("-t must be positive")
    try:
        model = llama_cpp.Llama(
            arguments.model,
            n_ctx=CONTEXT,
            n_threads=arguments.threads,
            n_threads_batch=arguments.threads,
            verbose=False,
        )
    except ValueError as error:
        sys.exit(f"{parser.prog}: {error}")
    for question in QUESTIONS:
        print(question, answer(model, prompt_for(question, arguments.time == "first")), flush=True)
    model.close()


if __name__ == "__main__":
    main()
