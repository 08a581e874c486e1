#!/usr/bin/env bash
# Records llama.cpp writing a story, and reports on it. `make demo` builds Sonde and runs this.
#
# MODEL names a GGUF file to use, and SONDE another sonde than build/bin/sonde.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

# Prints a path relative to the current folder if it lies inside, to keep the commands short.
short() {
    realpath --canonicalize-missing --no-symlinks --relative-base=. "$1"
}

# Prints a command so that it can be pasted into a shell.
show() {
    local word line=$'\n$'
    for word; do
        [[ $word =~ ^[[:alnum:]_./=-]+$ ]] || word=${word@Q}
        line+=" $word"
    done
    printf '%s\n' "$line"
}

sonde=${SONDE:-$(short "$root/build/bin/sonde")}
trace=$(short "$root/build/demo.sonde")
log=$(short "$root/build/demo.log")
have "$sonde" || fail "there is no $sonde; run make demo"

model=$("$scripts/model.sh")
"$scripts/setup.sh" python llama

request=(-m "$(short "$model")" -p "Once upon a time" -n 64)
if [[ -d $cache/llama-bin ]]; then
    program=$cache/llama-bin/llama-completion
    [[ -x $program ]] || program=$cache/llama-bin/llama-cli
    generate=("$(short "$program")" "${request[@]}" -no-cnv --temp 0)
else
    python=$cache/llama-native/bin/python
    generate=("$(short "$python")" "$(short "$scripts/complete.py")" "${request[@]}")
fi

mkdir -p "$root/build"
record=("$sonde" record -o "$trace" -- "${generate[@]}")
show "${record[@]}"
if ! "${record[@]}" </dev/null 2>"$log"; then
    tail -n 25 "$log" >&2
    fail "the recording failed; the whole log is in $log"
fi
# Sonde's own messages, with their indented further lines, share the log with llama.cpp's.
awk '!/^       [^ ]/ { ours = /^sonde: / } ours' "$log" >&2

show "$sonde" report "$trace"
"$sonde" report "$trace"

page=$(short "$root/build/demo.html")
show "$sonde" report "$trace" -o "$page"
"$sonde" report "$trace" -o "$page" 2>>"$log"
echo "Open $page in a browser."
