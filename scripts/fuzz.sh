#!/usr/bin/env bash
# Runs each fuzzer under AddressSanitizer and UndefinedBehaviorSanitizer. `make fuzz` runs this.
#
# usage: scripts/fuzz.sh [SECONDS [NAME...]]
#
# What it learns stays in BUILD/fuzz/corpus. Once a fault is fixed, copy its file from there into
# tests/fuzz/corpus.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"
cd "$root"
"$scripts/setup.sh" fuzz

seconds=${1:-60}
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(ls tests/fuzz/corpus)
build=${SONDE_BUILD:-build}/fuzz
CC=clang CXX=clang++ cmake -S . -B "$build" -DSONDE_TESTS=ON -DSONDE_FUZZ=ON \
    -DSONDE_SANITIZE=address,undefined,fuzzer-no-link >/dev/null
cmake --build "$build" --parallel "$(nproc)" --target "${names[@]/#/fuzz_}" >/dev/null

failed=()
for name in "${names[@]}"; do
    mkdir -p "$build/corpus/$name"
    "$build/tests/fuzz_$name" "$build/corpus/$name" "tests/fuzz/corpus/$name" \
        -max_total_time="$seconds" -max_len=8192 -timeout=10 -malloc_limit_mb=256 \
        -artifact_prefix="$build/corpus/$name-" 2>"$build/$name.log" || failed+=("$build/$name.log")
    say "$name: $(tail -n 1 "$build/$name.log")"
done
((${#failed[@]} == 0)) || fail "see ${failed[*]}"
