# shellcheck shell=bash
# What the shell scripts share: where things are kept, and how to speak to the user.

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(dirname "$scripts")
cache=$(realpath --canonicalize-missing --no-symlinks "${SONDE_CACHE:-$root/.cache}")

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

fail() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# logged FILE COMMAND...: runs the command with its output in FILE, whose end is shown on failure.
logged() {
    local log=$1
    shift
    "$@" >"$log" 2>&1 </dev/null && return
    tail -n 25 "$log" >&2
    fail "'$*' failed; its output is in $log"
}

mkdir -p "$cache" || fail "cannot create $cache; set SONDE_CACHE to a folder you can write"
