"""The OpenCL layer, on PoCL."""

import re
from pathlib import Path

import pytest

from gpu import assert_on_one_clock, fields, launchers, record_gpu, record_unchanged, tool
from harness import FIXTURES, events, need, report

pytestmark = [pytest.mark.heavy, pytest.mark.alone]


def test_clpeaks_kernels_are_as_many_as_pocl_itself_ran():
    trace = {"POCL_TRACING": "text", "POCL_TRACING_OPT": "pocl.log"}
    record_gpu(tool("clpeak"), "--kernel-latency", env=trace)
    theirs = re.findall(r"(?i)ndrange_kernel \| complete", Path("pocl.log").read_text())
    result = report("kernels")
    assert sum(row["count"] for row in result.tables["kernels"]) == len(theirs) == 20002
    assert_on_one_clock()
    # It waits for each of its tiny kernels before it launches the next, so the device may be idle.
    assert result.findings.keys() <= {"gpu-idle"}


def test_queues_without_profiling_are_timed_and_still_seem_to_lack_it():
    done = record_unchanged(need(FIXTURES / "opencl-program"), "healthy")
    assert done.stdout == "0 -7 0 -7 1 -7 300\n"
    assert launchers() == {"round": 300}
    assert all(line["duration_ns"] > 0 for line in events("kernel_execution"))
    assert_on_one_clock()
    result = report("kernels")
    assert fields(result.tables["kernels"], "name", "grid_size", "workgroup_size") == [
        ("increment", "256,1,1", "32,1,1")
    ]
    assert sorted(fields(result.tables["copies"], "name", "bytes")) == [
        ("device to host", 1024),
        ("host to device", 1024),
    ]
    assert result.by("waits")["clFinish"]["count"] == 3
    assert fields(report("devices").tables["queues"], "kernels") == [(100,)] * 3
    assert (result.facts["device_peak_bytes"], result.facts["device_live_bytes"]) == (1024, 0)
    assert result.findings == {}


def test_a_refused_kernel_a_stuck_one_and_a_leak_are_found():
    error = record_unchanged(need(FIXTURES / "opencl-program"), "faults").stdout.strip()
    findings = report().findings
    assert f"error {error} for increment" in findings["dispatch-rejected"]["message"]
    assert findings["never-completed"]["count"] == 1
    assert findings["device-leak"]["bytes"] == 1024
