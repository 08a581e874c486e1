#!/usr/bin/env bash
# Prints the path of the model for demos and benchmarks, making it first if need be.
#
# usage: [MODEL=FILE] scripts/model.sh [f32|f16|q8_0|q4_0]
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

type=${1:-q8_0}
[[ $type =~ ^(f32|f16|q8_0|q4_0)$ ]] || fail "the type must be f32, f16, q8_0 or q4_0, not $type"

if [[ ${MODEL:-} ]]; then
    [[ -f $MODEL ]] || fail "MODEL=$MODEL is not a file; name a GGUF file, or unset MODEL"
    printf '%s\n' "$MODEL"
    exit
fi

# run_script NAME ARGUMENT...
run_script() {
    "$scripts/setup.sh" python || exit
    "$cache/venv/bin/python" "$scripts/$1" "${@:2}" --type "$type" >&2
}

mkdir -p "$cache/models"
for name in HuggingFaceTB/SmolLM2-135M-Instruct distilbert/distilgpt2; do
    model=$cache/models/${name#*/}-$type.gguf
    if [[ ! -e $model ]]; then
        say "fetching $name from Hugging Face, to convert it to $type"
        run_script convert_model.py "$name" -o "$model" || continue
    fi
    printf '%s\n' "$model"
    exit
done

say "no trained model is in reach: using a generated one, which writes nonsense"
model=$cache/models/generated-$type.gguf
run_script generate_model.py -o "$model"
printf '%s\n' "$model"
