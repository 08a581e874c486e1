#!/usr/bin/env bash
# Runs the checks that need a real GPU: see docs/gpu.md.
#
# usage: [MODEL=FILE] [LLAMA_CUDA=FOLDER] [LLAMA_VULKAN=FOLDER] scripts/test_gpu.sh
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"
cd "$root"
python=$cache/venv/bin/python

if [[ -z ${LLAMA_CUDA:-}${LLAMA_VULKAN:-} ]]; then
    [[ -e /dev/nvidiactl ]] || compgen -G '/dev/dri/renderD*' >/dev/null ||
        fail "this machine has no GPU: neither /dev/nvidiactl nor /dev/dri/renderD128 exists"
    "$scripts/setup.sh" gpu
    if [[ -e /dev/nvidiactl ]]; then
        LLAMA_CUDA=$cache/llama-cuda/bin
        export SONDE_CUPTI=${SONDE_CUPTI:-$cache/llama-cuda/lib/libcupti.so.12}
    fi
    if "$cache/llama-9222/bin/llama-completion" --list-devices 2>&1 | grep Vulkan0: >/dev/null; then
        LLAMA_VULKAN=$cache/llama-9222/bin
    else
        say "leaving out Vulkan: llama.cpp finds no such device"
    fi
    [[ ${LLAMA_CUDA:-}${LLAMA_VULKAN:-} ]] || fail "llama.cpp can use no GPU here"
fi

# The shapes of Llama 3 8B, but for its vocabulary.
GPU_MODEL=${MODEL:-$cache/models/generated-7b-q8_0.gguf}
if [[ -z ${MODEL:-} && ! -f $GPU_MODEL ]]; then
    say "generating $GPU_MODEL, which takes minutes and 7.5 GB"
    mkdir -p "$cache/models"
    "$python" "$scripts/generate_model.py" -o "$GPU_MODEL" --type q8_0 \
        --layers 32 --hidden 4096 --ffn 14336 --heads 32 --kv-heads 8
fi
[[ -f $GPU_MODEL ]] || fail "MODEL=$GPU_MODEL is not a file; name a GGUF file, or unset MODEL"
GPU_MODEL=$(realpath "$GPU_MODEL")
LLAMA_CUDA=${LLAMA_CUDA:+$(realpath "$LLAMA_CUDA")}
LLAMA_VULKAN=${LLAMA_VULKAN:+$(realpath "$LLAMA_VULKAN")}
export GPU_MODEL LLAMA_CUDA LLAMA_VULKAN

status=0
"$python" -m pytest -rs tests/e2e/test_{llama,cuda}_hardware.py || status=1
for build in "CUDA0:$LLAMA_CUDA" "Vulkan0:$LLAMA_VULKAN"; do
    [[ ${build#*:} ]] || continue
    say "measuring the cost on ${build%%:*}"
    GPU_COMMAND=$(printf '%q ' "${build#*:}/llama-completion" -m "$GPU_MODEL" -p Once -c 1024 \
        -n "${GPU_TOKENS:-128}" -no-cnv --temp 0 --ignore-eos -dev "${build%%:*}" -ngl 99) \
        "$python" benchmarks/run.py gpu || status=1
done
exit $status
