"""NVTX with NVIDIA's headers, and the CUDA probe with the real CUPTI's record iterator. The driver
and the rest of CUPTI are stand-ins; test_cuda_hardware.py uses a GPU."""

import signal
from pathlib import Path

import pytest

from gpu import fields, launchers, record_gpu
from harness import CACHE, FIXTURES, events, need, recording, reply, report, wait_until

pytestmark = [pytest.mark.heavy, pytest.mark.alone]


def stand_in(**more):
    return {"SONDE_CUPTI": str(need(FIXTURES / "libcupti-stand-in.so")), **more}


def play(scenario, env=None):
    return record_gpu(need(FIXTURES / "cuda-driver"), scenario, env=env or stand_in())


def test_nvtx_ranges_become_spans():
    assert record_gpu(need(FIXTURES / "nvtx-program"), "ranges").stdout == "0 1 1 -1\n"
    result = report("spans")
    once = ["outer", "innér 🚀", "with attributes", "across threads", "crossing"]
    once += ["NCCL:AllReduce", "NCCL:with attributes"]
    assert result.counts() == dict.fromkeys(once, (1, 0)) | {"(unnamed)": (100, 0)}
    assert result.by("spans")["across threads"]["total_ns"] >= 2_000_000
    assert fields(events("instant"), "name") == [("mark",)]


def test_cuptis_records_become_kernels_copies_and_waits_under_their_launches():
    play("records")
    result = report("kernels")
    keys = ("name", "count", "total_ns", "grid_size", "workgroup_size")
    assert fields(result.tables["kernels"], *keys) == [("saxpy", 4, 33000, "10240,3,1", "256,1,1")]
    assert fields(result.tables["launchers"], "span", "count") == [("compute", 1), ("replay", 3)]
    assert fields(result.tables["copies"], "name", "bytes", "total_ns") == [
        ("host to device", 4096, 2000),
        ("between devices", 128, 700),
        ("fill", 64, 500),
    ]
    assert launchers("copy") == {"upload": 3}
    assert launchers("synchronisation") == {"replay": 1}
    assert fields(result.tables["waits"], "name", "total_ns") == [("stream", 9000)]
    devices = report("devices").tables
    assert fields(devices["agents"], "name", "kernels") == [("Stand-in GPU", 4)]
    assert fields(devices["memory"], "peak_bytes", "live_bytes") == [(4096, 0)]
    assert result.findings == {}


def test_a_failed_launch_and_a_kernel_without_an_end_are_findings_not_kernels():
    play("faults")
    result = report("kernels")
    assert result.facts["kernels"] == 4
    assert result.findings.keys() == {"dispatch-rejected", "never-completed"}


def test_a_profiler_that_takes_cupti_over_gets_its_kernels_and_sonde_all_the_others():
    """With its own buffers and clock, also the second time, when it does not set the clock."""
    assert play("kineto").stdout == "1\n5 1\n10 1\n"
    result = report("kernels")
    assert result.facts["kernels"] == 2 * 4 + 2
    assert "profiled" not in launchers()
    assert result.findings.keys() == {"kernels-missing"}
    assert "torch.profiler" in result.findings["kernels-missing"]["message"]


def test_records_that_cupti_dropped_are_counted():
    play("overflow")
    assert report().facts["dropped"] == 12


def test_records_reach_the_trace_while_the_program_runs(monkeypatch):
    monkeypatch.setenv("SONDE_CUPTI", stand_in()["SONDE_CUPTI"])
    with recording(FIXTURES / "cuda-driver", "killed", flags=["--gpu"]) as process:
        assert [process.stdout.readline() for _ in range(2)] == ["1\n", "ready\n"]
        wait_until(lambda: Path("trace.sonde").exists() and report().facts["kernels"] == 4)
        reply(process)
        assert process.wait() == 128 + signal.SIGKILL
    assert report().facts["kernels"] == 4


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"STAND_IN_IS_TAKEN": "1"}, "one tool at a time"),
        ({"STAND_IN_VERSION": "140000"}, "CUPTI version 140000"),
        ({"STAND_IN_VERSION": "17"}, "CUPTI version 17"),
        ({"SONDE_CUPTI": "/no/libcupti.so"}, "/no/libcupti.so"),
        ({"SONDE_CUPTI": "libm.so.6"}, "has no cuptiGetVersion"),
    ],
)
def test_where_cupti_cannot_serve_there_is_a_cpu_trace_and_one_warning(variables, words):
    assert play("start", stand_in(**variables)).stderr.count("gpu-not-attached") == 1
    result = report()
    assert result.counts() == {"start": (1, 0)}
    assert words in result.findings["gpu-not-attached"]["message"]


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a driver")
def test_the_real_cupti_without_a_driver_is_a_warning_too():
    real = need(next(CACHE.glob("cuda/**/libcupti.so.13"), "libcupti"))
    play("start", {"SONDE_CUPTI": str(real)})
    assert "CUPTI_ERROR_" in report().findings["gpu-not-attached"]["message"]
