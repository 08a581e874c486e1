"""Hooks that are written into a program's memory, on stand-ins that stress the patcher."""

import itertools
import platform
import shutil
import sys
from pathlib import Path

import pytest

import forks
import patching
from harness import BUILD, ROOT, Result, need, record, report, run, sonde

IS_X86 = platform.machine() == "x86_64"
PROTECTION = "-fcf-protection=full" if IS_X86 else "-mbranch-protection=standard"
BUILDS = [
    *map(
        " ".join,
        itertools.product(
            ["-O0", "-O1", "-O2", "-O3"], ["-fPIE -pie", "-fno-pie -no-pie"], ["", PROTECTION]
        ),
    ),
    "-O2 -fno-plt -Wl,-z,now",
    "-O2 -flto",
]
CLANG_BUILDS = [f"{flags} -fuse-ld=lld" for flags in [*BUILDS, "-O2 -flto=thin"]]


def doctor(program):
    return Result(sonde("doctor", "--format", "json", program, status=None).stdout)


@pytest.mark.parametrize("start", patching.X86_STARTS if IS_X86 else patching.STARTS)
def test_a_start_is_moved_or_else_left_alone(start):
    program = patching.compile_start("cc", start)
    patching.check_start(start, record(program).stdout)
    assert doctor(program).facts["recordable"] == (patching.X86_STARTS[start][1] is None)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [*(("gcc", flags) for flags in BUILDS), *(("clang", flags) for flags in CLANG_BUILDS)],
)
def test_every_build_is_recorded_or_declined_and_computes_the_same(compiler, flags):
    program = patching.compile_whole(need(shutil.which(compiler) or compiler), flags)
    before = Path(program).read_bytes()
    assert record(program).stdout == run(program).stdout
    patching.check_whole(flags)
    assert Path(program).read_bytes() == before
    assert doctor(program).facts["recordable"] == ("-flto" not in flags)


def test_every_hooked_function_can_be_patched_and_gets_its_arguments():
    program = patching.compile_whole("cc", "-O1", forks.flags_for(BUILD, "EVERYTHING"))
    assert record(program).stdout == forks.OUTPUT
    assert report().counts()["transcribe"] == (128, 0)


def test_a_function_that_the_linker_left_out_is_named():
    program = patching.compile_whole("cc", "-O1 -ffunction-sections -Wl,--gc-sections")
    assert record(program).stdout == run(program).stdout
    assert "--gc-sections" in report().findings["static-ggml"]["hint"]
    assert not report().facts["prompt_tokens"]
    assert "--gc-sections" in doctor(program).findings["static-ggml"]["hint"]


def test_an_exception_passes_through_a_patch():
    sources = [ROOT / f"tests/fixtures/future_{name}.cpp" for name in ("ggml", "engine")]
    run("c++", "-O2", *sources, "-rdynamic", "-o", "engine")
    assert record("./engine").stdout.endswith("no memory\n")
    assert report().counts() == {"build graph": (1, 0)}


def strip(program, *, keeps_debug_file):
    run("objcopy", "--only-keep-debug", program, "symbols.debug")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=symbols.debug", program)
    if not keeps_debug_file:
        Path("symbols.debug").unlink()


def test_a_stripped_program_is_told_so_once_also_behind_a_script():
    program = patching.compile_start("cc", "CALLS")
    strip(program, keeps_debug_file=False)
    for command in ([program], ["sh", "-c", f"{program}; {program}"]):
        assert record(*command).stderr.count("static-ggml") == 1
        findings = report().findings
        assert "stripped" in findings["static-ggml"]["message"]
        assert "no-runtime" not in findings
    assert "stripped" in doctor(program).findings["static-ggml"]["message"]


def test_a_debug_file_gives_the_symbols_unless_it_is_of_another_build():
    program = patching.compile_start("cc", "CALLS", "-Wl,--build-id")
    strip(program, keeps_debug_file=True)
    patching.check_start("CALLS", record(program).stdout)

    shutil.copy(program, "first")
    run(
        "objcopy",
        "--only-keep-debug",
        patching.compile_start("cc", "BRANCHES", "-Wl,--build-id"),
        "symbols.debug",
    )
    assert record("./first").stdout == "1 3 5 7 "
    assert "stripped" in report().findings["static-ggml"]["message"]


def test_a_stripped_program_that_exports_its_functions_is_recorded():
    program = patching.compile_start("cc", "CALLS", "-rdynamic", "-s")
    patching.check_start("CALLS", record(program).stdout)


@pytest.mark.parametrize("binding", ["-Wl,-Bsymbolic-functions", "-fvisibility=hidden"])
def test_a_library_that_is_opened_later_is_patched_and_counts_each_call_once(binding):
    Path("outer.c").write_text("""
        int ggml_backend_sched_alloc_graph(long *);
        __attribute__((visibility("default"))) int outer(long n) {
            return ggml_backend_sched_alloc_graph(&n) + 1;
        }""")
    run(
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        binding,
        "outer.c",
        patching.SOURCES / "core.c",
        "-o",
        "libinner.so",
    )
    run("cc", "-shared", "-Wl,--no-as-needed", "./libinner.so", "-o", "libtop.so")
    script = """if True:
        import ctypes
        top = ctypes.CDLL("./libtop.so")
        print(top.outer(1), top.outer(2))
        if hasattr(top, "ggml_backend_sched_alloc_graph"):
            print(top.ggml_backend_sched_alloc_graph(ctypes.byref(ctypes.c_long(3))))
        """
    output = run(sys.executable, "-c", script).stdout
    assert "1004 1007\n" in output
    assert record(sys.executable, "-c", script).stdout == output
    # The calls in the library's constructor come before it is patched.
    assert report().counts() == {"build graph": (3 if "1009" in output else 2, 0)}


def test_no_patch_leaves_the_code_alone():
    program = patching.compile_start("cc", "CALLS")
    assert record(program, flags=["--no-patch"]).stdout == "1 3 5 7 "
    assert not report().tables.get("spans")
    assert "--no-patch" in report().findings["static-ggml"]["hint"]


def test_a_policy_against_changing_code_is_named_and_the_program_runs_on():
    """strace makes the kernel refuse, as systemd's MemoryDenyWriteExecute does."""
    program = patching.compile_start("cc", "CALLS")
    refusal = ["strace", "-o", "calls", "-e", "trace=mprotect"]
    record(*refusal, program)
    calls = Path("calls").read_text().splitlines()
    number = next(i for i, call in enumerate(calls, 1) if "PROT_WRITE|PROT_EXEC" in call)
    done = record(*refusal, "-e", f"inject=mprotect:error=EPERM:when={number}", program)
    assert done.stdout == "1 3 5 7 "
    assert "security policy" in report().findings["static-ggml"]["message"]
