#!/usr/bin/env bash
# Installs whatever is missing: system packages with apt, and the rest under the cache folder.
#
# Each step that fills a folder writes a stamp there last. So an interrupted step runs again, and
# a finished one costs a comparison.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

usage() {
    cat <<END
usage: scripts/setup.sh WHAT...

  build         a C compiler, make, CMake, pkg-config, zstd, xxHash, libdw, Jansson, libyaml, zlib,
                SQLite, libcurl, ncurses and Capstone; and if they can be had, Vulkan's and OpenCL's
                headers
  python        CACHE/venv, with numpy, gguf, huggingface_hub and pytest
  llama         llama.cpp from PATH or conda-forge, linked as CACHE/llama-bin; else llama-native
  llama-native  CACHE/llama-native, with llama-cpp-python compiled for this CPU
  forks         CACHE/forks, with stable-diffusion.cpp and ik_llama.cpp
  torch         CACHE/torch, with transformers, and PyTorch from conda-forge; else from PyPI
  vllm          python, and CACHE/vllm, with vLLM but none of its packages for GPUs
  test          build, python, llama, ccache, and what the tests link and preload
  test-all      test, llama-native, forks, torch, three llama.cpp builds, whisper.cpp, two software
                Vulkan drivers, two old Pythons, ROCr, hipcc, PoCL, CUPTI, heaptrack, clang, an arm64 compiler, QEMU,
                Chromium, and CACHE/peers, with MLflow, Spark, DuckDB, ONNX Runtime and Perfetto's UI
  cupti         CACHE/cuda, with NVIDIA's headers and CUPTI
  gpu           llama.cpp for Vulkan and, if there is an NVIDIA driver, CACHE/llama-cuda
  lint          build, python, the linters, and the headers that tests and benchmarks include
  deb           what CPack needs for a Debian package
  fuzz          build, and clang with its sanitizers
  bench         build, python, three llama.cpp builds, torch, software Vulkan, uftrace, LTTng, strace,
                heaptrack and hyperfine

CACHE is $cache. Set SONDE_CACHE to move it. With SONDE_SETUP=off, nothing is installed.
END
}

log=$cache/setup.log

# System packages

# is_present NEED: see need_packages.
is_present() {
    local name=${1%%:*}
    case $1 in
    lib*:*) pkg-config --exists "$name" 2>/dev/null ;;
    *:*) have "$name" ;;
    *) [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
    esac
}

# need_packages NEED...: each is a Debian PACKAGE, or PROGRAM:PACKAGE or libNAME:PACKAGE where
# the program or pkg-config library will do wherever it came from.
need_packages() {
    local need missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=60)
    for need; do
        is_present "$need" || missing+=("${need#*:}")
    done
    ((${#missing[@]})) || return 0

    have apt-get || fail "there is no apt-get; install your system's version of: ${missing[*]}"
    say "installing with apt: ${missing[*]}"
    if ((EUID != 0)); then
        sudo true 2>/dev/null || fail "cannot use sudo; run as root: apt-get install ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    local install=("${apt[@]}" install --yes --no-install-recommends "${missing[@]}")
    if ! "${install[@]}" >"$log" 2>&1 </dev/null; then
        # The package lists are absent or stale. One broken source should not stop the others.
        "${apt[@]}" update >"$log" 2>&1 </dev/null || tail -n 5 "$log" >&2
        logged "$log" "${install[@]}"
    fi
}

# Python environments

# need_venv FOLDER
need_venv() {
    [[ -e $1/.created && -x $1/bin/python ]] && return
    need_packages python3:python3
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "python3 is $(python3 --version); put 3.10 or later first in PATH"
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    logged "$log" python3 -m venv --clear "$1"
    touch "$1/.created"
}

# has_requirements FOLDER FILE: the stamp is a copy of FILE, so that a changed pin is noticed.
has_requirements() {
    [[ -x $1/bin/python ]] && cmp --silent "$scripts/$2" "$1/.$2"
}

# need_requirements FOLDER FILE: most modules are never imported, so none is compiled beforehand.
need_requirements() {
    has_requirements "$1" "$2" && return
    say "installing from PyPI into $1: $(grep -v '^#' "$scripts/$2" | paste -s -d ' ')"
    need_venv "$1"
    rm -f "$1/.$2"
    logged "$log" "$1/bin/python" -m pip install --no-compile --requirement "$scripts/$2"
    cp "$scripts/$2" "$1/.$2"
}

# conda-forge

cuda_llama='llama.cpp=7880=cuda129*'
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

# need_conda_package NAME SPEC...: makes CACHE/NAME. Fails without conda, or without such a package.
need_conda_package() {
    local folder=$cache/$1 spec=${*:2}
    [[ -e $folder/.installed && $(<"$folder/.installed") == "$spec" ]] && return
    [[ $conda ]] || return 1
    say "installing from conda-forge into $folder: $spec"
    rm -rf "$folder"
    local create=("$conda" create --yes --prefix "$folder" --override-channels -c conda-forge)
    if ! (logged "$log" "${create[@]}" "${@:2}"); then
        rm -rf "$folder"
        return 1
    fi
    echo "$spec" >"$folder/.installed"
}

need_current_llama() {
    need_conda_package llama-9222 'llama.cpp=9222=cpu*'
}

# leave_out WHAT
leave_out() {
    local reason="conda-forge did not provide it"
    [[ $conda ]] || reason="it needs micromamba, mamba or conda"
    [[ -z ${CI:-} ]] || fail "CI is set, and $1 is missing: $reason"
    say "leaving out $1: $reason"
}

need_two_llamas() {
    need_current_llama || leave_out "llama.cpp build 9222"
    need_conda_package llama-5649 'llama.cpp=5649=cpu*' || leave_out "llama.cpp build 5649"
}

# Without its gigabyte of CUDA, which tests/fixtures/gpu/cuda_runtime stands in for.
need_cuda_llama_alone() {
    CONDA_OVERRIDE_CUDA=12.9 need_conda_package llama-7880 --no-deps "$cuda_llama" libstdcxx libgcc
}

# The steps

setup_build() {
    need_packages cc:gcc make:make cmake:cmake pkg-config:pkg-config \
        libzstd:libzstd-dev libxxhash:libxxhash-dev libdw:libdw-dev libjansson-dev libyaml-dev \
        zlib1g-dev libsqlite3-dev libcurl:libcurl4-openssl-dev libncurses-dev libcapstone-dev
    [[ -e /usr/include/stdio.h ]] || ! have apt-get || need_packages libc6-dev
    # Sonde builds without these, so they are asked for once.
    if [[ ! -e $cache/.gpu-headers ]]; then
        (need_packages libvulkan-dev opencl-c-headers) || say "going on without those headers"
        touch "$cache/.gpu-headers"
    fi
}

setup_python() {
    need_requirements "$cache/venv" requirements.txt
}

# Prints the llama.cpp program in PATH that completes text. In old builds that is llama-cli.
llama_in_path() {
    command -v llama-completion || command -v llama-cli
}

setup_llama() {
    local program folder
    if program=$(llama_in_path); then
        folder=$(cd "$(dirname "$program")" && pwd -P)
    elif need_current_llama; then
        folder=$cache/llama-9222/bin
    else
        rm -f "$cache/llama-bin"
        setup_llama_native
        return
    fi
    [[ $cache/llama-bin -ef $folder ]] || ln -sfn "$folder" "$cache/llama-bin"
}

setup_llama_native() {
    local stamp=$cache/llama-native/.llama_alone.cmake
    has_requirements "$cache/llama-native" requirements-native.txt &&
        cmp --silent "$scripts/llama_alone.cmake" "$stamp" && return
    rm -rf "$cache/llama-native"
    need_packages cc:gcc c++:g++ make:make cmake:cmake
    say "compiling llama.cpp for this CPU, which takes some minutes"
    SKBUILD_CMAKE_DEFINE="LLAVA_BUILD=OFF;CMAKE_PROJECT_llama.cpp_INCLUDE=$scripts/llama_alone.cmake" \
        CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)} PIP_NO_CACHE_DIR=1 \
        need_requirements "$cache/llama-native" requirements-native.txt
    cp "$scripts/llama_alone.cmake" "$stamp"
}

setup_forks() {
    has_requirements "$cache/forks" requirements-forks.txt && return
    need_packages cc:gcc c++:g++ make:make cmake:cmake
    say "compiling stable-diffusion.cpp, which takes some minutes"
    local quickly=CMAKE_PROJECT_stable-diffusion_INCLUDE=$scripts/diffusion_quickly.cmake
    SKBUILD_CMAKE_DEFINE="SD_WEBP=OFF;SD_WEBM=OFF;SD_BUILD_EXAMPLES=OFF;$quickly" \
        CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)} \
        need_requirements "$cache/forks" requirements-forks.txt
}

# PyPI's torch brings gigabytes of CUDA with it, so it is the second choice.
setup_torch() {
    has_requirements "$cache/torch" requirements-torch.txt && return
    local version
    version=$(sed -n 's/^torch==//p' "$scripts/requirements-torch.txt")
    # A conda environment serves as the venv, where pip then finds torch installed.
    if need_conda_package torch "pytorch-cpu==$version" pip; then
        touch "$cache/torch/.created"
    fi
    need_requirements "$cache/torch" requirements-torch.txt
}

# Its requirements for a GPU take gigabytes, so requirements-vllm.txt lists the others.
setup_vllm() {
    setup_python
    has_requirements "$cache/vllm" requirements-vllm.txt && return
    need_conda_package vllm pytorch-cpu==2.14.1 python=3.13 pip ||
        fail "vLLM's PyTorch comes from conda-forge; install micromamba"
    touch "$cache/vllm/.created"
    logged "$log" "$cache/vllm/bin/python" -m pip install --no-deps \
        "$(sed -n 's/^# For //p' "$scripts/requirements-vllm.txt")"
    need_requirements "$cache/vllm" requirements-vllm.txt
}

# need_other_onnx_runtime FOLDER SPEC: tests put CACHE/FOLDER before the version in CACHE/peers.
need_other_onnx_runtime() {
    local folder=$cache/$1
    [[ -e $folder/.installed && $(<"$folder/.installed") == "$2" ]] && return
    say "installing from PyPI into $folder: $2"
    rm -rf "$folder"
    (logged "$log" "$cache/peers/bin/python" -m pip install --no-deps --no-compile \
        --target "$folder" "$2") || return
    printf '%s\n' "$2" >"$folder/.installed"
}

# It would refuse the newer tokenizers, since its own has no wheel for this Python. No test uses one.
need_old_transformers() {
    local folder=$cache/transformers-4.40 list=requirements-old-transformers.txt
    cmp --silent "$scripts/$list" "$folder/.$list" && return
    say "installing from PyPI into $folder: transformers 4.40"
    rm -rf "$folder"
    logged "$log" "$cache/torch/bin/python" -m pip install --no-deps --no-compile \
        --target "$folder" --requirement "$scripts/$list"
    echo 'def dep_version_check(*_): pass' >"$folder/transformers/dependency_versions_check.py"
    cp "$scripts/$list" "$folder/.$list"
}

setup_test() {
    setup_build
    need_packages libcmocka-dev g++:g++ libjemalloc2 locales strace:strace curl:curl perf:linux-perf \
        tmux:tmux ccache:ccache
    setup_python
    setup_llama
}

# What the programs in tests/fixtures/gpu are built with.
need_gpu_libraries() {
    need_packages libvulkan-dev opencl-c-headers ocl-icd-opencl-dev libhsa-runtime-dev libhsakmt-dev
    setup_cupti
}

# Unpacked under the cache, with package lists of their own, so that the system stays as it is.
need_arm64_libraries() (
    local folder=$cache/arm64 package
    local packages=(libcmocka{0,-dev} libzstd{1,-dev} libdw{1,-dev} libelf{1,-dev}
        libjansson{4,-dev} libyaml-{0-2,dev} zlib1g{,-dev} libsqlite3-{0,dev} liblzma{5,-dev}
        libbz2-1.0 libxxhash-dev libcurl4-openssl-dev libncurses-dev libvulkan-dev opencl-c-headers
        libcapstone-dev)
    [[ -e $folder/.installed && $(<"$folder/.installed") == "${packages[*]}" ]] && return
    say "unpacking Debian's libraries for arm64 into $folder"
    mkdir -p "$folder/lists/partial" && cd "$folder" || return
    local apt=(apt-get -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State::Lists="$folder/lists" -o Dir::Cache="$folder")
    "${apt[@]}" update >"$log" 2>&1
    "${apt[@]}" download "${packages[@]}" >"$log" 2>&1 || return
    for package in *.deb; do
        dpkg-deb --extract "$package" . || return
    done
    rm -r lists ./*.deb && echo "${packages[*]}" >.installed
)

setup_test_all() {
    setup_test
    need_gpu_libraries
    need_packages rocminfo hipcc libamdhip64-dev clpeak pocl-opencl-icd glslang-tools \
        vulkan-validationlayers
    need_conda_package rocr-6.1 'rocr-runtime=6.1.0' || leave_out "ROCr 6.1"
    need_packages mesa-vulkan-drivers qemu-aarch64:qemu-user heaptrack:heaptrack
    if [[ $(uname -m) != aarch64 ]]; then
        need_packages g++-aarch64-linux-gnu libc6-dev-arm64-cross
        need_arm64_libraries || [[ -z ${CI:-} ]] || fail "apt has no packages for arm64; see $log"
    fi
    need_two_llamas
    need_cuda_llama_alone || leave_out "llama.cpp build 7880 for CUDA"
    need_conda_package lavapipe 'mesa-lavapipe=26.2.3' || leave_out "Mesa 26.2.3's lavapipe"
    need_conda_package whisper 'whisper.cpp=1.8.3' || leave_out whisper.cpp
    need_conda_package ollama 'ollama=0.24.0=cpu*' || leave_out Ollama
    setup_llama_native
    setup_forks
    setup_torch
    need_old_transformers
    need_conda_package python-2.7 --no-deps python=2.7 || leave_out "Python 2.7"
    need_conda_package python-3.9 --no-deps python=3.9 || leave_out "Python 3.9"
    setup_deb
    need_packages man:man-db zsh:zsh fish:fish git:git clang:clang ld.lld:lld
    need_packages chromium:chromium fonts-dejavu-core java:default-jre-headless
    need_requirements "$cache/venv" requirements-heavy.txt
    need_requirements "$cache/peers" requirements-peers.txt
    need_other_onnx_runtime onnxruntime-old onnxruntime==1.20.1
    need_other_onnx_runtime onnxruntime-webgpu onnxruntime-webgpu==1.27.0 ||
        leave_out "ONNX Runtime's WebGPU provider"
}

setup_cupti() {
    need_requirements "$cache/cuda" requirements-cuda.txt
}

setup_gpu() {
    need_current_llama || fail "llama.cpp comes from conda-forge; install micromamba"
    [[ ! -e /dev/nvidiactl ]] || need_conda_package llama-cuda "$cuda_llama" 'cuda-cupti=12.9' ||
        fail "conda-forge has no llama.cpp for this driver; set LLAMA_CUDA to your own build's folder"
}

setup_lint() {
    setup_build
    need_packages clang-format:clang-format clang-tidy:clang-tidy shellcheck:shellcheck \
        g++:g++ libcmocka-dev liblttng-ust-dev
    need_gpu_libraries
    setup_python
    need_requirements "$cache/venv" requirements-lint.txt
    need_conda_package web biome=2.4.10 typescript=5.9.3 ||
        fail "the linters of the HTML report come from conda-forge; install micromamba"
}

setup_deb() {
    need_packages dpkg-shlibdeps:dpkg-dev file:file
}

setup_fuzz() {
    setup_build
    need_packages clang:clang g++:g++ python3:python3 libclang-rt-dev libcmocka-dev
}

setup_bench() {
    setup_build
    need_packages uftrace:uftrace liblttng-ust-dev lttng:lttng-tools strace:strace \
        heaptrack:heaptrack mesa-vulkan-drivers hyperfine:hyperfine babeltrace2:babeltrace2 time \
        perf:linux-perf valgrind:valgrind
    setup_python
    need_two_llamas
    setup_llama
    setup_llama_native
    setup_torch
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    usage
    exit
fi
for what in "${@:-nothing}"; do
    if ! declare -F "setup_${what//-/_}" >/dev/null; then
        say "cannot set up $what"
        usage >&2
        exit 2
    fi
done

[[ ${SONDE_SETUP:-} != off ]] || exit 0

# Parallel make targets take turns.
exec {lock}>"$cache/setup.lock"
flock "$lock"
for what; do
    # The lock is closed for the step, so that a daemon that apt starts cannot keep it.
    "setup_${what//-/_}" {lock}>&-
done
