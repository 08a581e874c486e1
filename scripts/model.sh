#!/usr/bin/env bash
# Prints the path of a model for demos, tests and benchmarks, making it first if need be.
#
# usage: [MODEL=FILE] scripts/model.sh [TYPE]
#        scripts/model.sh TYPE NAME
#
# TYPE is f32, f16, bf16, q8_0 (the default), q4_0, or another type of llama-quantize, in lower case.
# NAME is a model on Hugging Face. These have been run:
#   HuggingFaceTB/SmolLM2-135M-Instruct   distilbert/distilgpt2
#   EleutherAI/pythia-160m                ibm-granite/granite-3.1-1b-a400m-instruct
# Without a NAME it takes the first of two that is in reach, or else generates a model.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source-path=SCRIPTDIR source=make_model.sh
source "$scripts/make_model.sh"

type=${1:-q8_0}
[[ $type =~ ^(f32|b?f16|i?q[1-8]_[a-z01_]+|mxfp4_moe)$ ]] ||
    fail "the type must be f32, f16, bf16 or a quantised one such as q8_0 or q4_k_m, not $type"

if [[ ${2:-} ]]; then
    make_model "$type" "$2"
elif [[ ${MODEL:-} ]]; then
    [[ -f $MODEL ]] || fail "MODEL=$MODEL is not a file; name a GGUF file, or unset MODEL"
    printf '%s\n' "$MODEL"
else
    make_model "$type" HuggingFaceTB/SmolLM2-135M-Instruct && exit
    make_model "$type" distilbert/distilgpt2 && exit
    say "no trained model is in reach: using a generated one, which writes nonsense"
    make_model "$type" generated
fi
