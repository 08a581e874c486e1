"""The I/O probe and the monitor, against known sizes, the kernel's totals and strace."""

import hashlib
import os
import random
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import gguf
import pytest

from harness import FIXTURES, events, jemalloc, need, record, report, run, sonde
from llama import completion, program

CALLS = FIXTURES / "io_calls"
MONITORED = FIXTURES / "monitored"
SIZE = 1_234_567


@pytest.fixture
def data():
    Path("in").write_bytes(random.Random(0).randbytes(SIZE))


def moved(*flags, column="bytes"):
    """By op and path, which is relative if it lies in the test's folder."""
    rows = Counter()
    for row in report("io", *flags).tables["io"]:
        rows[row["op"], row["path"].removeprefix(f"{Path.cwd()}/")] += row[column]
    return dict(rows)


@pytest.mark.parametrize("block", [7, 4096, "1M"])
def test_dd_is_counted_exactly(data, block):
    record("dd", "if=in", "of=out", f"bs={block}", "status=none")
    assert moved() == {("file_read", "in"): SIZE, ("file_write", "out"): SIZE}
    facts = report().facts
    assert (facts["kernel_written_bytes"], facts["unattributed_written_bytes"]) == (SIZE, 0)
    assert 0 < facts["unattributed_read_bytes"] < 20_000  # the loader's, and the locale


def test_sha256sum_is_counted_exactly(data):
    line = record("sha256sum", "in").stdout
    assert line == f"{hashlib.sha256(Path('in').read_bytes()).hexdigest()}  in\n"
    assert moved()["file_read", "in"] == SIZE
    assert moved()["file_write", "pipe (stdout)"] == len(line)


def test_a_python_script_is_counted_exactly(data):
    script = """if True:
        import os, shutil
        with open("in", "rb") as source, open("out", "wb") as copy:
            while piece := source.read(1000):
                copy.write(piece)
        shutil.copyfile("out", "sent")
        os.pread(os.open("sent", os.O_RDONLY), 99, 5)
    """
    record(sys.executable, "-B", "-c", script)
    ours = {key: size for key, size in moved().items() if key[1] in {"in", "out", "sent"}}
    whole = [
        ("file_read", "in"),
        ("file_write", "out"),
        ("file_read", "out"),
        ("file_write", "sent"),
    ]
    assert ours == dict.fromkeys(whole, SIZE) | {("file_read", "sent"): 99}


def test_every_form_of_reading_and_writing_is_seen():
    record(CALLS, "every_call")
    expected = {
        ("file_read" if re.search("read|get|source", path.name) else "file_write", path.name): 7
        for path in Path().iterdir()
        if path.suffix != ".sonde"
    }
    assert len(expected) == 41
    assert moved() == expected


def test_inline_stdio_is_counted(data):
    record(CALLS, "copies_by_bytes")
    assert Path("out").read_bytes() == Path("in").read_bytes()
    assert moved() == {("file_read", "in"): SIZE, ("file_write", "out"): SIZE}


def test_sockets_are_counted_without_peeks_and_polls_do_not_fail():
    record(CALLS, "uses_sockets")
    assert moved() == {("network_read", "socket"): 42, ("network_write", "socket"): 42}
    assert set(moved(column="failed").values()) == {0}
    assert report().facts["unattributed_written_bytes"] == 0


def test_mapping_advice_and_syncs_go_to_their_file():
    record(CALLS, "maps_and_syncs")
    ops = [("file_map", "mapped"), ("file_advise", "mapped"), ("file_sync", "mapped")]
    assert moved() == dict(zip(ops, [8192, 8192 + 4096, 0], strict=True))
    assert moved(column="count") == dict(zip(ops, [1, 2, 2], strict=True))
    assert report().facts["read_bytes"] == 0


def test_a_descriptor_that_is_reused_is_another_file():
    record(CALLS, "reuses_descriptors")
    assert moved() == {("file_write", str(size)): size for size in range(1, 8)}


def test_children_that_libc_does_not_know_of_are_left_out_and_show_as_unattributed():
    record(CALLS, "has_children")
    assert moved() == {("file_write", "parent"): 12}
    assert report().facts["unattributed_written_bytes"] == 2000


@pytest.mark.parametrize("flags", [[], ["--ring", "256K"]])
def test_small_calls_are_merged_and_survive_sigkill(flags):
    record(CALLS, "dies_in_a_run", 200_000, flags=flags, status=137)
    assert moved() == {("file_read", "/dev/zero"): 400_000, ("file_write", "idle"): 15}
    assert moved(column="count")["file_read", "/dev/zero"] == 200_000
    assert len(events("io")) < 20_000


def test_a_program_that_confines_itself_is_left_alone():
    record(CALLS, "confines_itself")
    assert Path("confined").stat().st_size == 5


def test_a_run_of_calls_stays_within_its_phase():
    record(CALLS, "reads_in_phases")
    phases = {row["phase"]: row["bytes"] for row in report("io").tables["io_phases"]}
    assert phases == {"load": 100, "prefill": 2, "decode": 3, "other": 1}
    assert moved("--phase", "decode") == {("file_read", "/dev/zero"): 3}


def test_a_files_device_is_that_of_the_file_system_and_sysfs(data):
    record("sha256sum", "in", "/proc/version")
    disk = Path("in").stat().st_dev
    folder = Path(f"/sys/dev/block/{os.major(disk)}:{os.minor(disk)}")
    flags = [path for up in (".", "..") if (path := folder / up / "queue/rotational").exists()]
    in_memory = run("stat", "-f", "-c", "%T", ".").stdout == "tmpfs\n"
    kind = ["ssd", "hdd"][int(flags[0].read_text())] if flags else "unknown"
    devices = {Path(row["path"]).name: row["device"] for row in report("io").tables["io"]}
    assert (devices["in"], devices["version"]) == ("memory" if in_memory else kind, "memory")


def test_pythons_imports_share_a_row_and_other_files_keep_their_names():
    folded = ["own.py", "site-packages/a.pth", "site-packages/a-1.dist-info/METADATA"]
    named = ["weights.pth", "site-packages/a/model.pth", "site-packages/a/model.onnx"]
    for name in folded + named:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("#" * 1000)

    def read(*names):
        script = "import json, sys\nfor name in sys.argv[1:]: open(name).read()"
        record(sys.executable, "-B", "-c", script, *names)
        return {path: size for (op, path), size in moved().items() if op == "file_read"}

    before, after = read(), read(*folded, *named)
    assert after["(Python modules)"] - before["(Python modules)"] == 1000 * len(folded)
    assert {path: after[path] for path in after.keys() - before} == dict.fromkeys(named, 1000)
    assert not [path for path in before if ".py" in Path(path).suffix]
    assert report().facts["read_bytes"] == sum(after.values())
    record("sha256sum", "own.py")
    assert moved()["file_read", "own.py"] == 1000


def test_more_paths_than_fit_still_add_up():
    script = "for i in range(9000): open(f'{i:0>250}', 'w').write('x')"
    record(sys.executable, "-B", "-c", script)
    written = {path: size for (op, path), size in moved().items() if op == "file_write"}
    assert sum(written.values()) == 9000
    assert 1 < written["(further paths)"] < 4000


def test_a_path_stays_text_and_keeps_its_end():
    name = "long" * 40 + "\x1b[31m\udcffend"
    Path(name).write_text("text")
    record("cat", os.fsencode(name))
    shown = sonde("report", "--view", "io", env={"COLUMNS": "80"}).stdout
    assert "\x1b" not in shown
    assert re.search(r"^….*end +file_read", shown, re.MULTILINE)


@pytest.mark.parametrize("flags", [[], ["--heap"]])
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc"])
class TestTheProgramIsNotHarmed:
    @pytest.fixture
    def options(self, flags, allocator):
        return {"flags": flags, "env": {"LD_PRELOAD": jemalloc()} if allocator != "glibc" else {}}

    def test_results_and_errno(self, options):
        plain = run(CALLS, "shows_errno", 0, env=options["env"]).stdout
        assert record(CALLS, "shows_errno", 0, **options).stdout == plain
        failed = moved(column="failed")
        assert (failed["file_write", "/dev/full"], failed["file_read", str(Path.cwd())]) == (1, 1)

    @pytest.mark.usefixtures("data")
    def test_a_shell_pipeline(self, options):
        script = "od in | sort | tee sorted | sed -n 1,3p; yes | head -n 1; cat none || echo $?"
        plain = run("bash", "-c", script)
        done = record("bash", "-c", script, **options | {"flags": ["-q", *options["flags"]]})
        assert (done.stdout, done.stderr) == (plain.stdout, plain.stderr)
        assert moved()["file_read", "in"] == SIZE
        assert moved()["file_write", "sorted"] == Path("sorted").stat().st_size

    def test_a_threaded_server(self, options):
        service = f"socket 127.0.0.1:{int(record(CALLS, 'serves', **options).stdout)}"
        both_ends = 2 * 8 * 200 * 7
        assert moved()["network_read", service] == moved()["network_write", service] == both_ends


def test_a_program_without_a_runtime_is_told_that_only_io_was_seen(data):
    assert "Only I/O was recorded" in record("sha256sum", "in").stderr
    assert report().findings["no-runtime"]["severity"] == "note"
    assert report().by("io", "path")[str(Path("in").absolute())]["count"] > 0
    assert "nothing was recorded" in record("sha256sum", "in", flags=["--no-io"]).stderr


def test_sondes_own_io_stays_out(model):
    def seen(*flags):
        record(*completion(model, 4), flags=flags)
        return moved()["file_read", str(model)], report().facts["unattributed_read_bytes"]

    plain, hashing = seen(), seen("--tensors")
    assert plain[0] == hashing[0]
    assert hashing[1] == pytest.approx(plain[1], abs=20_000)
    assert not any(re.search("pagemap|rotational|sonde", path) for _, path in moved())


def strace_calls(log, path):
    """Name, arguments and result of each call on a file."""
    pattern = rf"(\w+)\((.*<{re.escape(str(path))}>.*)\) = (\w+)"
    return [(name, words, int(result, 0)) for name, words, result in re.findall(pattern, log)]


@pytest.mark.parametrize("flags", [[], ["--no-mmap"]])
def test_llama_cpp_agrees_with_strace(model, flags):
    command = [program("llama-completion"), "-m", model, "-p", "Once", "-n", 4, "-no-cnv", *flags]
    strace = need(shutil.which("strace") or "strace")
    run(strace, "-y", "-s", 0, "-e", "read,pread64,mmap,lseek,openat", "-o", "log", *command)
    calls = strace_calls(Path("log").read_text(), model)
    record(*command)

    fetched = sum(result for name, _, result in calls if "read" in name)
    mapped = sum(int(words.split(", ")[1]) for name, words, _ in calls if name == "mmap")
    ours = moved()["file_read", str(model)]
    assert (
        moved().get(("file_map", str(model)), 0) == mapped == (0 if flags else model.stat().st_size)
    )
    # Each seek, and the last read through each stream, can leave one buffer's worth unused.
    streams = Path("log").read_text().count(f'"{model}"')
    read_ahead = (
        streams + 2 * sum(name == "lseek" for name, _, _ in calls)
    ) * model.stat().st_blksize
    assert 0 <= fetched - ours <= read_ahead
    assert fetched - ours <= report().facts["unattributed_read_bytes"]

    # What is delivered is known to the byte: the weights once, and the header for each load.
    reader = gguf.GGUFReader(model)
    weights = sum(int(tensor.n_bytes) for tensor in reader.tensors) if flags else 0
    last = reader.tensors[-1].field
    header = last.offset + sum(part.nbytes for part in last.parts)
    assert divmod(ours - weights, header) in {(1, 0), (2, 0)}


@pytest.mark.parametrize("dies", [0, 1])
def test_a_monitors_operations_are_in_the_report(dies):
    record(MONITORED, "has_every_outcome", dies, status=137 * dies)
    result = report("io")
    rows = result.by("io", "path")
    assert {row["source"] for row in rows.values()} == {"monitor"}
    assert (rows["weights"]["device"], rows["weights"]["short_transfers"]) == ("ssd", 1)
    assert rows["weights"]["queued_ns"] >= 2e6
    assert (rows["hub"]["failed"], rows["hub"]["queued_ns"]) == (1, None)
    assert (rows["secret"]["op"], rows["secret"]["cancelled"]) == ("database_query", 1)
    assert rows["kv"]["abandoned"] == 1
    assert {"short-transfer", "abandoned-io"} <= set(result.findings)


def test_a_query_stays_out_of_a_trace_without_text():
    record(MONITORED, "has_every_outcome", 0, flags=["--no-text"])
    assert "secret" not in sonde("export", "--format", "jsonl").stdout


def test_any_thread_may_end_an_operation():
    done = run(
        "setarch", "-R", f"{MONITORED}-tsan", "has_threads", env={"SONDE_OUTPUT": "trace.sonde"}
    )
    assert (done.stdout, done.stderr) == ("8000 24000 0\n", "")
    assert moved() == {("cache_load", "shared"): 24_000}
