"""Sonde, cross-compiled for arm64 and run under QEMU."""

import os
import platform
import shutil

import pytest

import forks
import patching
from harness import CACHE, GOLDEN, ROOT, Result, need, record, report, run

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="all other tests are on arm64 here"),
]

UNPACKED = CACHE / "arm64"
LIBRARIES = f"{UNPACKED}/usr/lib/aarch64-linux-gnu:{UNPACKED}/lib/aarch64-linux-gnu"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={LIBRARIES}"]


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm64")
    need(shutil.which("aarch64-linux-gnu-g++") or "aarch64-linux-gnu-g++")
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_C_COMPILER": "aarch64-linux-gnu-gcc",
        "CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++",
        "CMAKE_CROSSCOMPILING_EMULATOR": ";".join(QEMU),
        "CMAKE_FIND_ROOT_PATH": need(UNPACKED),
        "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
        "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
        "CMAKE_EXE_LINKER_FLAGS": f"-Wl,-rpath-link,{LIBRARIES}",
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_C_FLAGS": "-O1",
        "CMAKE_RULE_MESSAGES": "OFF",
        "SONDE_TESTS": "ON",
        "SONDE_WERROR": "ON",
    }
    search = {
        "PKG_CONFIG_LIBDIR": f"{UNPACKED}/usr/lib/aarch64-linux-gnu/pkgconfig",
        "PKG_CONFIG_SYSROOT_DIR": str(UNPACKED),
    }
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        folder,
        *(f"-D{key}={value}" for key, value in settings.items()),
        env=search,
    )
    targets = ["probes", "units", "spans", "future-engine", "sonde-cli"]
    run("cmake", "--build", folder, "--parallel", os.cpu_count(), "--target", *targets, timeout=900)
    return folder


def test_the_probes_compile(build):
    probes = sorted((build / "lib/sonde").glob("*.so"))
    assert len(probes) >= 8
    assert all("AArch64" in run("readelf", "-h", probe).stdout for probe in probes)


@pytest.mark.parametrize(
    "choice", ["--exclude-regex", pytest.param("--tests-regex", marks=pytest.mark.more_cases)]
)
def test_the_unit_tests_pass(build, choice):
    """Those that try every fault in turn or simulate many benchmarks take QEMU longest."""
    done = run(
        "ctest",
        choice,
        "test_(damage|failures|nonsense|ratio)",
        "--no-tests=error",
        "--parallel",
        os.cpu_count(),
        "--output-on-failure",
        cwd=build,
        timeout=600,
        status=None,
    )
    assert done.returncode == 0, done.stdout


def run_with_probes(build, program):
    preloads = ":".join(map(str, forks.probes_in(build)))
    return run(*QEMU, "-E", f"LD_PRELOAD={preloads}", program, env={"SONDE_OUTPUT": "trace.sonde"})


@pytest.mark.parametrize("change", forks.CHANGES)
def test_a_fork_gets_its_arguments_and_results_untouched(build, change):
    program = forks.compile_fork("aarch64-linux-gnu-gcc", build, change)
    assert run_with_probes(build, program).stdout == forks.OUTPUT
    forks.check_trace(change)


def record_with_patches(build, program):
    """The recorder is this machine's own. Capstone reads arm64's code on any CPU."""
    probe = build / "lib/sonde/libsonde-ggml.so"
    command = [*QEMU, "-E", f"LD_PRELOAD={probe}", program]
    return record(*command, env={"SONDE_CLOCK": "monotonic"})


@pytest.mark.parametrize("start", patching.STARTS)
def test_a_start_is_moved_or_else_left_alone(build, start):
    program = patching.compile_start("aarch64-linux-gnu-gcc", start)
    patching.check_start(start, record_with_patches(build, program).stdout)


@pytest.mark.parametrize(
    "compiler", ["aarch64-linux-gnu-gcc", "clang --target=aarch64-linux-gnu -fuse-ld=lld"]
)
@pytest.mark.parametrize(
    "flags",
    [
        "-O0",
        "-O1 -fno-pie -no-pie",
        "-O2 -mbranch-protection=standard",
        "-O3",
        "-O2 -flto",
    ],
)
def test_every_build_is_recorded_or_declined_and_computes_the_same(build, compiler, flags):
    program = patching.compile_whole(compiler, flags)
    assert record_with_patches(build, program).stdout == run(*QEMU, program).stdout
    patching.check_whole(flags)


def test_an_exception_passes_through_a_hook(build):
    assert run_with_probes(build, build / "tests/future-engine").stdout.endswith("no memory\n")
    assert report().counts() == {"build graph": (1, 0)}


def test_a_trace_recorded_there_reads_the_same_on_both(build):
    run(*QEMU, build / "tests/spans", "everything", env={"SONDE_OUTPUT": "trace.sonde"})
    theirs = run(*QEMU, build / "bin/sonde", "report", "-v", "spans", "-f", "json").stdout
    assert Result(theirs).tables == report("spans").tables
    assert report().counts() == report(trace=GOLDEN / "v1-spans.sonde").counts()
