"""`record --heap`, against counts by hand and against heaptrack."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import CACHE, FIXTURES, ROOT, jemalloc, need, record, report, run, sonde
from llama import completion, program

HEAP = FIXTURES / "heap"
SOURCE = ROOT / "tests/fixtures/heap.cpp"


def heap_of(*command, flags=(), **options):
    record(*command, flags=["--heap", *flags], **options)
    return report("heap")


def uses(result):
    keys = ("allocations", "allocated_bytes", "frees", "freed_bytes")
    return {row["name"]: tuple(row[key] for key in keys) for row in result.tables["heap_spans"]}


def line_of(comment):
    return next(n for n, line in enumerate(SOURCE.read_text().split("\n"), 1) if comment in line)


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
def test_every_function_is_counted_once(allocator):
    huge = 2**31 + 5
    env = {"LD_PRELOAD": jemalloc()} if allocator == "jemalloc" else {}
    result = heap_of(HEAP, "every_function", huge, env=env)
    found = uses(result)
    before_main = found.pop("(none)", (0, 0, 0, 0))  # the C++ library's own
    assert found == {
        "c": (9, 9236, 9, 9236),
        "c++": (5, 684, 5, 684),
        "failures": (1, 10, 1, 10),
        "huge": (1, huge, 1, huge),
    }
    assert before_main[0] <= 1
    assert result.facts["allocations"] == 16 + before_main[0]
    assert result.facts["allocated_bytes"] == 9930 + huge + before_main[1]
    assert result.facts["peak_bytes"] == huge + before_main[1]
    assert result.facts["live_bytes"] == before_main[1]
    assert result.by("heap_spans")["c"]["peak_bytes"] == 8236 + before_main[1]
    assert result.findings == {}


def test_cpp_that_is_loaded_later_is_counted_and_still_throws():
    script = """if True:
        import ctypes, sys
        main = ctypes.CDLL(sys.argv[1]).main
        for scenario in (b"every_function", b"throws"):
            main(3, (ctypes.c_char_p * 3)(b"", scenario, b"1"))
    """
    done = record(sys.executable, "-c", script, FIXTURES / "liblate-heap.so", flags=["--heap"])
    assert done.stdout == "caught\n"
    assert uses(report("heap"))["c++"] == (5, 684, 5, 684)


@pytest.mark.heavy
def test_pytorchs_constructors_run_in_their_order():
    script = "import torch; torch.ones(25_000_000)"
    assert heap_of(need(CACHE / "torch/bin/python"), "-c", script).facts["peak_bytes"] > 100e6


def test_without_the_flag_the_figures_are_null():
    record(HEAP, "every_function", 1)
    result = report("heap")
    assert [result.facts[key] for key in ("allocations", "peak_bytes", "live_bytes")] == [None] * 3
    assert "--heap" in result.findings["no-data"]["hint"]


@pytest.mark.alone
def test_threads_that_come_and_go_lose_nothing_in_a_small_buffer():
    result = heap_of(HEAP, "has_threads", 100, flags=["--buffer", "256K"])
    assert uses(result)["worker"] == (400 * 1001, 400 * 7050, 400 * 1001 - 4, 400 * 7050 - 200)
    assert result.facts["dropped"] == 0


def test_a_child_counts_only_its_own_blocks_and_sigkill_loses_none():
    found = uses(heap_of(HEAP, "forks_and_dies", status=137))
    assert (found["parent"], found["child"]) == ((2, 5_000_007, 0, 0), (1, 30, 0, 0))


@pytest.mark.parametrize("command", [[HEAP, "throws", 0], [FIXTURES / "spans-asan", "many", 5]])
def test_exceptions_and_sanitizers_work_as_before(command):
    assert record(*command, flags=["--heap"]).stdout == run(*command).stdout


def test_stacks_name_the_line_through_inlining_and_the_standard_library():
    stacks = heap_of(HEAP, "leaks", 30).by("heap_stacks", "line")
    leak, churn = stacks[line_of("// the leak")], stacks[line_of("// the churn")]
    assert (leak["function"], Path(leak["file"]).name) == ("make_block", SOURCE.name)
    assert leak["stack"].split("\n")[1].startswith("cache::fill ")
    assert (leak["allocations"], leak["live_bytes"]) == (30, 30_000_000)
    assert (churn["function"], churn["live_bytes"]) == ("leaks", 0)
    assert churn["allocations"] == pytest.approx(1_000_000, rel=0.2)  # over five deviations
    assert re.search(
        r"live at exit.*\n.*\nmake_block heap.cpp", sonde("report", "-v", "heap").stdout
    )


def test_names_are_not_taken_from_another_build():
    shutil.copy(HEAP, "program")
    record("./program", "leaks", 1, flags=["--heap"])
    shutil.copy(FIXTURES / "spans", "program")
    result = report("heap")
    assert "program" in result.findings["no-symbols"]["message"]
    assert {
        row["function"] for row in result.tables["heap_stacks"] if row["module"] == "program"
    } == {None}


def test_a_program_with_its_own_malloc_is_told_so():
    Path("own.c").write_text("""
        static char pool[1 << 24], *next = pool;
        void *malloc(unsigned long size) { return next += 1 << 17; }
        void free(void *block) {}
        int main(void) { return !malloc(1); }
    """)
    run("cc", "own.c", "-o", "own")
    assert "own-allocator" in heap_of("./own").findings


def test_ggmls_buffers_are_those_in_llama_cpps_log(model):
    command = [program("llama-completion"), "-m", model, "-p", "Once", "-n", 9, "--ignore-eos"]
    log = record(*command, "-no-cnv", "-v", flags=["--heap"]).stderr
    result = report("heap")
    for use, word in {"weights": "model", "KV cache": "KV", "compute": "compute"}.items():
        mebibytes = float(re.findall(rf"{word} buffer size = +([\d.]+)", log)[-1])
        assert result.by("buffers", "use")[use]["peak_bytes"] / 2**20 == pytest.approx(
            mebibytes, abs=0.005
        )
    phases = result.by("heap_phases", "phase")
    assert result.facts["allocations_per_token"] == phases["decode"]["allocations"] / 8
    assert sum(row["allocations"] for row in phases.values()) == result.facts["allocations"]


@pytest.mark.heavy
def test_llama_cpp_agrees_with_heaptrack(trained_model):
    command = completion(trained_model, 16, build=9222)
    env = {"VK_DRIVER_FILES": "none"}
    facts = heap_of(*command, env=env).facts
    run(need(shutil.which("heaptrack") or "heaptrack"), "-o", "theirs", *command, env=env)
    theirs = run("heaptrack_print", "-H", "sizes", next(Path().glob("theirs.*"))).stdout
    sizes = [
        [int(word) for word in line.split()] for line in Path("sizes").read_text().splitlines()
    ]
    peak = float(re.findall(r"peak heap memory consumption: ([\d.]+)M", theirs)[0]) * 1e6
    assert facts["allocations"] == pytest.approx(sum(count for _, count in sizes), rel=1e-3)
    assert facts["allocated_bytes"] == pytest.approx(
        sum(size * count for size, count in sizes), rel=1e-3
    )
    assert facts["peak_bytes"] == pytest.approx(peak, rel=1e-3)
