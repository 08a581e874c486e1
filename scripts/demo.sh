#!/usr/bin/env bash
# `make demo`: records a chat that is slow, lets Sonde say why, and measures what the remedy gains.
#
# MODEL names a GGUF file to use.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

# Prints a path relative to the current folder if it lies inside, to keep the commands short.
short() {
    realpath --canonicalize-missing --no-symlinks --relative-base=. "$1"
}

# Prints a command so that it can be pasted into a shell.
quoted() {
    local word words=()
    for word; do
        [[ $word =~ ^[[:alnum:]_./=,-]+$ ]] || word=${word@Q}
        words+=("$word")
    done
    printf '%s' "${words[*]}"
}

show() {
    printf '$ %s\n' "$(quoted "$@")"
}

build=${SONDE_BUILD:-$root/build}
folder=$(short "$build/demo")
sonde=$(short "$build/bin/sonde")
mkdir -p "$folder"

"$scripts/setup.sh" build
say "building Sonde, with its log in $folder/build.log"
logged "$folder/build.log" make -C "$root" all
# A llama.cpp that is compiled for this CPU leaves the report nothing to say about the build.
"$scripts/setup.sh" llama-native
model=$("$scripts/model.sh")
cat "$model" >/dev/null # or the first run would wait for the disk

# The machine may be busy now, so these limits do not go where the user's own are kept.
XDG_CACHE_HOME=$(realpath "$folder")
export XDG_CACHE_HOME
say "measuring this machine's limits"
"$sonde" doctor --roofline >"$folder/doctor.log" 2>&1 ||
    say "going on without them; see $folder/doctor.log"

# One thread is enough for a small model, and runs well in any container and beside other work.
chat=("$(short "$cache/llama-native/bin/python")" "$(short "$scripts/chat.py")" "$(short "$model")")
[[ -z ${MODEL:-} ]] || chat+=(-t $((($(nproc) + 1) / 2)))
trace=$folder/chat.sonde

printf '\n%s\n' "1. A help desk on llama.cpp is slow to begin each of its three answers. Why?"
rm -f "$trace"
record=("$sonde" record -o "$trace" -- "${chat[@]}" --time first)
show "${record[@]}"
logged "$folder/record.log" "${record[@]}"
show "$sonde" report "$trace" --top 3
"$sonde" report "$trace" --top 3

printf '\n%s\n' "2. Each prompt begins with the time of day. Does it help to put that last?"
bench=("$sonde" bench --runs 4 --metric ttft -n "time first" -n "time last" -L place "first,last"
    "$(quoted "${chat[@]}") --time {place}")
show "${bench[@]}"
# A verdict of "slower" exits with 1 too, and is an answer like any other.
log=$folder/bench.log
if ! "${bench[@]}" </dev/null >"$log" 2>&1 && ! grep --quiet ' regression: ' "$log"; then
    tail -n 25 "$log" >&2
    fail "the comparison failed; its output is in $log"
fi
grep --invert-match --extended-regexp '^$|^against A|^B +(cpu_ns|peak_bytes|tokens_per_s) ' "$log"

logged "$folder/page.log" "$sonde" report "$trace" -o "$folder/chat.html"
printf '\n%s\n' "3. Open $folder/chat.html in a browser, and go on with docs/tutorial.md."
