"""Each finding on why a run is slow, provoked for real, and the system's figures behind them."""

import mmap
import os
import re
from pathlib import Path

import gguf
import pytest

import machine
from harness import BUILD, CACHE, FIXTURES, ROOT, events, need, record, report, run
from llama import completion, lavapipe, program, python_completion, slow_worker
from python_harness import record_script

pytestmark = pytest.mark.alone

PAGED = "blk.2.ffn_up.weight"
CPUS = len(os.sched_getaffinity(0))


def warm(model, start=0):
    """In the page cache for as long as it is open: a kernel may drop what nobody has mapped."""
    with Path(model).open("rb") as file:
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        return mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ, offset=start)


def evict(model):
    with model.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if run("stat", "-f", "-c", "%T", model).stdout == "tmpfs\n":
        pytest.skip("a file in memory cannot be evicted")


def bottleneck(code):
    found = report().all_findings[code]
    assert found["severity"] == "warning"
    assert found["hint"]
    assert found["share"] is None if code == "memory-growth" else 0 <= found["share"] <= 1
    return found


@pytest.mark.heavy
@pytest.mark.parametrize("threads", [1, 2])
def test_a_healthy_run_on_a_native_build_has_none(trained_model, threads):
    with warm(trained_model):
        record(*python_completion(trained_model, 64, threads=threads))
    assert report().findings == {}


@pytest.mark.heavy
def test_conda_forges_build_is_slow(trained_model):
    if "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has no AVX2")
    record(*completion(trained_model, 8, build=9222))
    found = bottleneck("slow-build")
    assert found["feature"] == "AVX2"
    assert "SSE3" in found["build_features"]


@pytest.mark.heavy
@pytest.mark.parametrize("ops", ["auto", "callback"])
def test_operations_that_leave_the_gpu_are_named(model, ops):
    command = [*completion(model, 4, build=9222), "-dev", "Vulkan0", "-ngl"]
    options = {"flags": ["--ops", ops], "env": lavapipe()}
    for layers in (2, 99):
        record(*command, layers, **options)
        assert "cpu-fallback" not in report().all_findings
    log = record(*command, 99, "-ot", "ffn_up=CPU", "-v", **options).stderr
    found = report().all_findings["cpu-fallback"]
    assert found["severity"] == "note"  # since it was asked for
    assert (found["op"], found["weight"], found["backend"]) == ("MUL_MAT", "ffn_up", "Vulkan0")
    if ops == "auto":
        assert found["splits"] == int(re.findall(r"graph splits = (\d+)", log)[-1])
        there_and_back = 4 * 4 * (128 + 256)
        inputs = 4 * 128 + 4 * 256 + 4 + 2 * 8 + 4  # embedding, mask, and indexes
        assert found["copied_bytes"] == there_and_back + inputs


def test_too_many_threads_are_oversubscribed(model):
    record("taskset", "-c", min(os.sched_getaffinity(0)), *completion(model, 16, threads=3))
    found = bottleneck("oversubscribed")
    assert (found["threads"], found["cpus"]) == (3, 1)


def test_a_busy_neighbour_is_noticed_too(generate):
    hog = "while :; do :; done & trap 'kill $!' EXIT; \"$@\""
    command = completion(generate("--layers", 30), 200, threads=1)
    record("taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", hog, "sh", *command)
    assert bottleneck("oversubscribed")["queued_share"] > 0.25


@pytest.mark.skipif(CPUS < 2, reason="it takes two cores")
@pytest.mark.parametrize("ops", ["auto", "waits"])
def test_a_slow_worker_keeps_the_other_at_barriers(generate, ops):
    """With nearly all the work on one of two, the mean wait is half the time on any machine."""
    hollow = generate("--layers", 8, "--hidden", 8, "--ffn", 8, "--heads", 1, "--kv-heads", 1)
    record(*completion(hollow, 60), flags=["--ops", ops], env=slow_worker(200_000))
    result = report()
    # A wait for a CPU is not the finding's, and counts up to four times in what is left out.
    was_busy = machine.recorded_by(result.facts).rise.contended_ns > result.facts["decode_ns"] / 40
    if was_busy and "barrier-wait" not in result.all_findings:
        pytest.skip("the machine was busy, so they waited because one of them had no CPU")
    found = bottleneck("barrier-wait")
    assert found["busiest_worker"] == 1
    assert ("estimated from a sample" in found["message"]) == (ops == "auto")
    if ops == "waits":
        waits = [row["wait_ns"] for row in report("threads").tables["workers"]]
        assert found["time_ns"] == pytest.approx(sum(waits) / 2, rel=0.02)


@pytest.fixture
def small_cgroup():
    """Below the test's own, with a quarter of a CPU."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().split())
    old = next((path for names, path in groups.items() if "cpu" in names.split(",")), None)
    folder = Path(f"/sys/fs/cgroup{'/cpu' + old if old else groups.get('')}/sonde-{os.getpid()}")
    try:
        folder.mkdir()
        (folder / ("cpu.cfs_quota_us" if old else "cpu.max")).write_text("25000")
    except OSError as error:
        pytest.skip(f"no cgroup can be made here: {error}")
    else:
        yield folder
    finally:
        if folder.exists():
            folder.rmdir()


def test_a_cgroups_quota_throttles(generate, small_cgroup):
    join = f'echo $$ >{small_cgroup}/cgroup.procs && exec "$@"'
    record("sh", "-c", join, "sh", *completion(generate("--layers", 30), 100, threads=1))
    found = bottleneck("throttled")
    assert found["cpu_quota"] == report().facts["cpu_quota"] == 0.25
    assert "oversubscribed" not in report().findings


def test_a_quota_that_comes_after_the_start_is_found(small_cgroup):
    script = f"""
        import os, time
        time.sleep(0.3)
        with open("{small_cgroup}/cgroup.procs", "w") as file:
            file.write(str(os.getpid()))
        end = time.monotonic() + 2
        while time.monotonic() < end:
            pass
    """
    record_script(script)
    quotas = [sample["quota"] for sample in events("system")]
    assert quotas[-1] == 250


def test_an_evicted_model_loads_cold(generate):
    model = generate("--layers", 16)
    evict(model)
    record(*completion(model, 4))
    found = bottleneck("cold-load")
    assert found["cached_share"] == 0
    assert found["disk_read_bytes"] >= model.stat().st_size
    # The report has one load time, in its header.
    assert re.findall(r"(\w+ \w+) [\d.]+ [nµm]?s\b", found["message"]) == ["wait took"]
    with warm(model):
        record(*completion(model, 4))
    result = report("system")
    assert (
        result.facts["model_cached_share"] == result.tables["model_files"][0]["cached_share"] == 1
    )
    assert "cold-load" not in result.all_findings


def record_paging(generate, evicted=None):
    """Unmaps a weight before token 5, and evicts so many of its bytes. Returns its size."""
    model = generate("--hidden", 512, "--ffn", 2048)
    evict(model)
    with model.open("rb", buffering=0) as file:
        # Readahead would bring in large folios, which can only be evicted whole.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        file.read()
    weight = next(one for one in gguf.GGUFReader(model).tensors if one.name == PAGED)
    script = [need(CACHE / "llama-native/bin/python"), ROOT / "tests/fixtures/page_out.py"]
    evicted = evicted or weight.n_bytes
    end = weight.data_offset + evicted
    with warm(model, start=end + -end % mmap.PAGESIZE):
        record(*script, model, weight.data_offset, weight.n_bytes, evicted, 5)
    return weight.n_bytes


@pytest.mark.heavy
def test_a_weight_that_is_paged_in_is_named_with_its_token(generate):
    size = record_paging(generate)
    found = bottleneck("paging")
    assert (found["weight"], found["token"]) == (PAGED, 5)
    assert found["time_ns"] < report("tokens").by("tokens", "token")[5]["latency_ns"]
    result = report("system")
    assert {row["token"] for row in result.tables["paged_weights"]} == {5}
    assert result.by("paged_weights", "weight")[PAGED]["bytes"] > size * 0.4
    assert result.by("system_phases", "phase")["decode"]["major_faults"] > 0


@pytest.mark.heavy
def test_a_small_read_is_no_paging_though_a_whole_weight_is_mapped(generate):
    size = record_paging(generate, 94_000)
    result = report("system")
    assert result.by("system_phases", "phase")["decode"]["major_faults"] > 0
    assert result.by("paged_weights", "weight")[PAGED]["bytes"] > size * 0.4
    assert "paging" not in result.all_findings


def test_a_graph_that_is_not_reused_is_noticed(model):
    record(*completion(model, 200, threads=1), env={"LLAMA_GRAPH_REUSE_DISABLE": "1"})
    assert bottleneck("graph-rebuilds")["builds"] == 199
    record(*completion(model, 20, threads=1))
    assert "graph-rebuilds" not in report().all_findings


@pytest.mark.heavy
def test_a_sampler_on_the_whole_vocabulary_is_slow(trained_model):
    request = ["-m", trained_model, "-p", "Once", "-n", 16, "-t", 2, "--ignore-eos", "-no-cnv"]
    record(program("llama-completion", 9222), *request, "--samplers", "typ_p", "--typical", 0.99)
    assert bottleneck("slow-sampler")["sampler"] == "typical"


def test_a_leak_is_growth_and_the_heap_names_it():
    record(FIXTURES / "layers", "leaks", 500, flags=["--heap"])
    found = bottleneck("memory-growth")
    assert 60e6 < found["growth_bytes"] < 105e6
    assert (found["site"].split()[0], found["cause"]) == ("leaks", None)
    assert report("heap").tables["heap_stacks"][0]["function"] == "leaks"
    result = report("system")
    assert 100e6 < result.facts["peak_resident_bytes"] < 130e6
    assert result.by("system_phases", "phase")["decode"]["context_switches"] >= 200
    timeline = result.tables["timeline"]
    assert 0 < sum(row["minor_faults"] for row in timeline) <= result.facts["minor_faults"]
    record(FIXTURES / "layers", "leaks", 0)
    assert "memory-growth" not in report().all_findings


def test_the_guides_commands_run(model):
    guide = (ROOT / "docs/slow.md").read_text()
    commands = re.findall(r"^\$ (.*)", guide, re.MULTILINE)
    Path("model.gguf").symlink_to(model)
    path = f"{BUILD / 'bin'}:{program('llama-completion').parent}:{os.environ['PATH']}"
    assert len(commands) > 8
    for command in commands:
        shown = run("sh", "-c", command, env={"PATH": path}).stdout
        assert "no-data" not in shown
    assert commands[-1].startswith("sonde tune ")
    assert re.search(r"(?m)^(faster: |nothing )", shown)
