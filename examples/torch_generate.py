"""Generates text with a Hugging Face model, and records every step of it.

    sonde record -- python examples/torch_generate.py "The capital of France is"
    sonde report --view steps

A script that does not mention Sonde is recorded too. This one adds a span, and names its tokenizer.
"""

import argparse

from transformers import AutoModelForCausalLM, AutoTokenizer

import sonde
import sonde.torch


def main() -> None:
    parser = argparse.ArgumentParser(description="Generates text with a Hugging Face model.")
    parser.add_argument("prompt", nargs="?", default="The capital of France is")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=16, help="the most to generate")
    options = parser.parse_args()

    with sonde.span("load", model=options.model):
        tokenizer = AutoTokenizer.from_pretrained(options.model)
        model = AutoModelForCausalLM.from_pretrained(options.model, dtype="float32")
    sonde.torch.watch(model, tokenizer)

    prompt = tokenizer(options.prompt, return_tensors="pt")
    output = model.generate(**prompt, max_new_tokens=options.tokens, do_sample=False)
    print(tokenizer.decode(output[0]))


if __name__ == "__main__":
    main()
