#!/usr/bin/env bash
# Runs each fuzzer under AddressSanitizer and UndefinedBehaviorSanitizer, and reports how much of
# its parser all the inputs so far reach. `make fuzz` runs this.
#
# usage: scripts/fuzz.sh [SECONDS [NAME...]]    0 seconds only reports
#
# What it learns stays in CACHE/fuzz/NAME. An input that shows a fault is put beside that folder;
# once the fault is fixed, copy it into tests/fuzz/corpus.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"
cd "$root"
"$scripts/setup.sh" fuzz

seconds=${1:-60}
names=("${@:2}")
((${#names[@]})) || mapfile -t names < <(ls tests/fuzz/corpus)
fuzzers=${SONDE_BUILD:-build}/fuzz
counters=${SONDE_BUILD:-build}/coverage
learned=$cache/fuzz

# compile FOLDER CMAKE_OPTIONS...
compile() {
    cmake -S . -B "$1" -DSONDE_TESTS=ON "${@:2}" >/dev/null
    cmake --build "$1" --parallel "$(nproc)" --target "${names[@]/#/fuzz_}" >/dev/null
}

# Prints the string literals of a fuzzer's parser, which are the words that it looks for.
dictionary() (
    read -r -a files <<<"$(grep -oP 'Parser: \K[^*]+' "tests/fuzz/fuzz_$1.c" | tr '\n' ' ')"
    cd src
    grep -rhoP '^#include.*(*SKIP)(*FAIL)|"[\w.:/ -]{2,32}"' "${files[@]}" | sort -u || true
    printf '%s\n' '"\x00"' # libFuzzer refuses an empty one
)

run_fuzzer() {
    dictionary "$1" >"$learned/$1.dict"
    "$fuzzers/tests/fuzz_$1" "$learned/$1" "tests/fuzz/corpus/$1" -max_total_time="$seconds" \
        -dict="$learned/$1.dict" -max_len=16384 -timeout=10 -malloc_limit_mb=256 \
        -artifact_prefix="$learned/$1-" 2>"$learned/$1.log" || failed+=("$learned/$1.log")
    say "$1: $(tail -n 1 "$learned/$1.log")"
}

# GCC counts, because Clang takes the lines after a call that ends in fail() for reached.
report_coverage() {
    find "$counters" -name '*.gcda' -delete
    find -L "$learned/$1" "tests/fuzz/corpus/$1" -type f -exec "$counters/tests/fuzz_$1" {} +
    find "$counters" -name '*.gcda' -exec gcov --json-format --stdout {} + |
        python3 "$scripts/fuzz_coverage.py" "tests/fuzz/fuzz_$1.c"
}

((seconds == 0)) || CC=clang CXX=clang++ compile "$fuzzers" -DSONDE_FUZZ=ON \
    -DSONDE_SANITIZE=address,undefined,fuzzer-no-link -DCMAKE_C_FLAGS_RELWITHDEBINFO=-g1
CC=gcc CXX=g++ compile "$counters" -DCMAKE_BUILD_TYPE=None '-DCMAKE_C_FLAGS=--coverage -DSONDE_FUZZ'

failed=()
for name in "${names[@]}"; do
    mkdir -p "$learned/$name"
    ((seconds == 0)) || run_fuzzer "$name"
    report_coverage "$name"
done
((${#failed[@]} == 0)) || fail "see ${failed[*]}"
