# shellcheck shell=bash disable=SC2154  # common.sh sets the variables
# How model.sh makes a model of one type, and keeps it in the cache.

# run_llama PROGRAM ARGUMENT...: its output is shown only if it fails.
run_llama() {
    [[ -x $cache/llama-bin/$1 ]] || fail "this type needs $1, which 'make test-all' installs"
    logged "$cache/models/$1.log" "$cache/llama-bin/$1" "${@:2}"
}

# quantize TYPE F16_FILE OUTPUT
quantize() {
    local options=() importance=${2%-f16.gguf}.imatrix.gguf partial=$3.$$.partial
    # llama-quantize refuses the smallest types unless it is told which weights matter.
    if [[ $1 =~ ^(iq[1-3]_|q2_k_s) ]]; then
        if [[ ! -e $importance ]]; then
            run_llama llama-imatrix -m "$2" -f "$root/README.md" -o "$partial.gguf" \
                -c 128 --chunks 2 -t 1 --no-ppl
            mv "$partial.gguf" "$importance"
        fi
        options=(--imatrix "$importance")
    fi
    say "quantising ${2##*/} to $1"
    run_llama llama-quantize "${options[@]}" "$2" "$partial" "$1" 1
    mv "$partial" "$3"
}

# make_model TYPE NAME: prints the path. It returns 1 if the model cannot be fetched.
make_model() {
    local type=$1 name=$2 model=$cache/models/${2#*/}-$1.gguf source
    mkdir -p "$cache/models"
    if [[ -e $model && $name != generated ]]; then
        :
    elif [[ ! $type =~ ^(f32|b?f16|q8_0|q4_0)$ ]]; then
        source=$(make_model f16 "$name") || return
        quantize "$type" "$source" "$model"
    else
        local script=(generate_model.py)
        if [[ $name != generated ]]; then
            say "fetching $name from Hugging Face, to convert it to $type"
            script=(convert_model.py "$name")
        fi
        "$scripts/setup.sh" python >&2 || exit
        "$cache/venv/bin/python" "$scripts/${script[0]}" "${script[@]:1}" -o "$model" \
            --type "$type" >&2 || return
    fi
    printf '%s\n' "$model"
}
