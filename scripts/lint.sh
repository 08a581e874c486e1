#!/usr/bin/env bash
# Runs every linter on every file, and says at the end which ones objected.
#
# usage: scripts/lint.sh [--fix]    --fix only reformats
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"
cd "$root"
"$scripts/setup.sh" lint
PATH=$cache/venv/bin:$PATH:$cache/web/bin
export SONDE_CACHE=$cache

mapfile -t c_files < <(find include src tests benchmarks examples -name '*.[ch]' -o -name '*.[ch]pp')
build=${SONDE_LINT_BUILD:-${SONDE_BUILD:-build}/lint}

if [[ ${1:-} == --fix ]]; then
    clang-format -i "${c_files[@]}"
    ruff check --quiet --select I --fix
    ruff format --quiet
    biome check --write
    exit
fi

compiles_without_warnings() {
    cmake -S . -B "$build" -DSONDE_WERROR=ON -DSONDE_TESTS=ON -DSONDE_BENCHMARKS=ON \
        -DCMAKE_RULE_MESSAGES=OFF >/dev/null &&
        cmake --build "$build" --parallel "$(nproc)" >/dev/null
}

clang_tidy() {
    python scripts/tidy.py "$build" "$cache/tidy"
}

# conda-forge's launcher finds the compiler by this variable.
typescript() {
    CONDA_PREFIX=$cache/web "$cache/web/bin/tsc"
}

failed=()
check() {
    say "$1"
    "$@" || failed+=("$1")
}

check clang-format --dry-run --Werror "${c_files[@]}"
check python scripts/check_layers.py
check shellcheck --external-sources scripts/*.sh .ci/run
check ruff check --quiet
check ruff format --quiet --diff
check mypy --no-error-summary
check biome check --error-on-warnings
check typescript
check compiles_without_warnings
check clang_tidy
((${#failed[@]} == 0)) || fail "failed: ${failed[*]}"
