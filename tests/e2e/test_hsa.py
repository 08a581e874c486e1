"""The HSA probe in the real ROCr. Its kernel driver is a stand-in, so no kernel runs."""

import re
import sys
from collections import Counter

import pytest

from gpu import SOURCES, assert_on_one_clock, fields, launchers, record_gpu, record_unchanged, tool
from harness import BUILD, CACHE, FIXTURES, events, need, report, run, sonde

pytestmark = [pytest.mark.heavy, pytest.mark.alone]


def stand_in():
    libraries = [need(FIXTURES / name) for name in ("libhsakmt.so.1", "libamdgpu-stand-in.so")]
    return {"LD_PRELOAD": ":".join(map(str, libraries)), "HSA_ENABLE_SDMA": "0"}


@pytest.fixture(params=["table 1.400", "table 2.560"], ids=["5.2", "6.1"])
def rocr(request):
    newer = request.param.endswith("560")
    yield stand_in() | ({"LD_LIBRARY_PATH": str(need(CACHE / "rocr-6.1/lib"))} if newer else {})
    assert events("runtime_init")[0]["profile_revision"] == request.param


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    path = tmp_path_factory.mktemp("hsa") / "kernel.hsaco"
    target = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib", "-O2"]
    run(tool("clang-15"), *target, SOURCES / "kernel.cl", "-o", path)
    return path


def program(scenario, code):
    return [need(FIXTURES / "hsa-program"), scenario, code]


def test_rocminfo_runs_unchanged_and_its_questions_are_logged(rocr):
    done = record_unchanged(tool("rocminfo"), env=rocr)
    agents = report("devices").tables["agents"]
    assert [agent["name"] for agent in agents] == re.findall(
        r"^  Name: +(.*?) *$", done.stdout, re.MULTILINE
    )
    assert fields(events("agent_iterate_visit"), "kind") == [("cpu",), ("gpu",)]
    assert events("agent_iterate_begin")[0]["agent_count"] == 2
    asked = fields(events("agent_get_info"), "handle", "attribute", "outcome")
    assert (agents[1]["handle"], "wavefront_size", "success") in asked
    assert fields(events("runtime_init", "runtime_shutdown"), "reference_count") == [(1,), (0,)]
    assert report().findings == {}


def test_a_healthy_program_gives_each_event_and_no_finding(rocr, code):
    done = record_gpu(*program("healthy", code), env=rocr)
    counts = fields(events("runtime_init", "runtime_shutdown"), "reference_count")
    assert counts == [(1,), (2,), (1,), (0,)]
    assert events("agent_get_info")[-1]["outcome"] == "HSA_STATUS_ERROR_INVALID_ARGUMENT"
    assert (
        fields(events("memory_allocate", "memory_free"), "space", "size") == [("kernarg", 4096)] * 2
    )
    (created,) = [line for line in events("signal_create") if line["initial_value"] == 7]
    assert (created["handle"],) in fields(events("signal_destroy"), "handle")
    assert events("queue_create")[0]["size"] == 64
    assert len(events("queue_destroy")) == 1
    assert fields(events("queue_index_store"), "which", "value") == [("write", i) for i in range(5)]
    assert fields(events("queue_doorbell"), "value") == [(i,) for i in range(4)]
    packets = events("packet_observed")
    assert [packet["packet_type"] for packet in packets] == ["kernel_dispatch"] * 3 + [
        "barrier_and"
    ]
    assert [bool(packet["warnings"]) for packet in packets] == [False, False, True, False]
    assert fields(
        events("dispatch_validated"), "kernarg_class", "grid_size", "completion_signal"
    ) == [
        ("runtime-owned", [640, 6, 1], created["handle"]),
        ("null", [640, 6, 1], "0x0"),
        ("foreign", [640, 1, 1], "0x0"),
    ]
    kernels = sorted(events("kernel_execution"), key=lambda line: line["correlation"])
    assert fields(kernels, "name", "workgroup_size") == [("reverse", [64, 2, 1])] * 3
    # The program's own profiling sees the time that Sonde does.
    assert kernels[0]["duration_ns"] == pytest.approx(int(done.stdout), rel=0.01)
    assert launchers() == {"first": 1, "others": 2}
    assert_on_one_clock()
    assert report().facts["fidelity"] == "protocol"
    assert report().findings == {}


def test_a_copy_is_timed_for_sonde_and_for_the_program(rocr, code):
    done = record_gpu(*program("copies", code), env=rocr)
    (copy,) = events("copy")
    assert (copy["name"], copy["bytes"]) == ("host to device", 1024)
    assert copy["duration_ns"] == pytest.approx(int(done.stdout), abs=2)


def test_no_dispatch_is_lost_when_the_queue_fills_or_the_runtime_starts_again(rocr, code):
    record_gpu(*program("many", code), env=rocr)
    assert fields(report("kernels").tables["kernels"], "name", "count") == [("reverse", 300)]
    assert report().findings == {}


def test_bad_packets_are_rejected_and_still_reach_the_device(rocr, code):
    done = record_unchanged(*program("bad", code), env=rocr | {"STAND_IN_LOG": "1"})
    assert Counter(re.findall(r"type (\d+)", done.stdout))["77"] == 1
    reasons = ["packet type 77", "fence scope", "dimensions", "is zero", "unused axis", "limit"]
    reasons += ["kernel object", "signal 0x1234", "kernel needs 256", "not aligned"]
    for kind in ("packet_validate_failed", "dispatch_rejected"):
        for index, (line, reason) in enumerate(zip(events(kind), reasons, strict=True)):
            assert line["packet_index"] == index
            assert reason in line["detail"]
    assert report().facts["kernels"] == 1
    assert list(report().findings) == ["dispatch-rejected"]
    sonde("check", status=1)


def test_a_leak_a_double_free_and_a_stuck_dispatch_are_found(rocr, code):
    pointer = record_gpu(*program("misuse", code), env=rocr).stdout.split()[0]
    findings = report().findings
    assert findings["double-free"]["pointer"] == pointer
    assert findings["device-leak"]["bytes"] == 12288
    assert "reverse" in findings["never-completed"]["message"]


def newer_rocr():
    """The real 6.1, with the table of a later one."""
    return stand_in() | {
        "LD_LIBRARY_PATH": str(need(CACHE / "rocr-6.1/lib")),
        "HSA_TOOLS_LIB": str(need(FIXTURES / "libnewer-rocr.so")),
    }


def test_queues_from_descriptors_and_extended_dispatches_are_recorded(code):
    done = record_gpu(*program("newer", code), env=newer_rocr())
    assert done.stdout.splitlines() == ["priority 2", "32 bits of mask 0xf0", "0x1001 0 128"]
    kernels = sorted(events("kernel_execution"), key=lambda line: line["time_ns"])
    assert fields(kernels, "name", "grid_size", "workgroup_size") == [
        ("reverse", [640, 6, 1], [64, 2, 1]),
        ("reverse", [70000 * 2 * 64, 5 * 3 * 2, 7 * 4], [64, 2, 1]),
        ("reverse", [640, 6, 1], [64, 2, 1]),
    ]
    # The last has a signal that Sonde did not see being made.
    assert [line["duration_ns"] is not None for line in kernels] == [True, True, False]
    assert report().findings == {}


def test_work_on_a_queue_that_is_not_intercepted_is_a_warning_and_an_idle_one_is_none(code):
    direct = newer_rocr() | {"DEBUG_CLR_DIRECT_DOORBELL": "1"}
    record_gpu(*program("newer", code), env=direct)
    assert report().facts["kernels"] == 0
    assert "on a queue" in report().findings["kernels-missing"]["message"]
    record_gpu(*program("copies", code), env=direct)
    assert report().findings.keys() == {"unsupported"}


def test_a_kernel_in_an_unknown_vendor_packet_is_a_warning(code):
    record_gpu(*program("unknown_packet", code), env=stand_in())
    assert "vendor packet" in report().findings["kernels-missing"]["message"]


def test_a_hip_program_gives_its_kernels():
    run(tool("hipcc"), "--offload-arch=gfx900", SOURCES / "hip_program.hip", "-o", "hip")
    assert record_unchanged("./hip", env=stand_in()).stdout == "timed\n"
    kernel = report("kernels").by("kernels")["scale"]
    assert fields([kernel], "count", "grid_size", "workgroup_size") == [(5, "1024,1,1", "128,1,1")]
    assert (2**20,) in fields(events("memory_free"), "size")
    assert report().findings == {}


@pytest.mark.parametrize(("major", "size"), [(9, 560), (1, 440)])
def test_a_table_of_an_unknown_layout_is_left_alone(major, size):
    script = f"""
import ctypes, struct
heads = (struct.pack("2I", {major}, n) for n in (1016, {size}))
core, amd = (ctypes.create_string_buffer(head, 2000) for head in heads)
before = core.raw + amd.raw
tables = struct.pack("4I2P", 1, 48, 0, 0, ctypes.addressof(core), ctypes.addressof(amd))
ctypes.CDLL("{BUILD}/lib/sonde/libsonde-hsa.so").OnLoad(tables)
print(before == core.raw + amd.raw)
"""
    assert record_gpu(sys.executable, "-c", script).stdout == "True\n"
    assert "HSA: its table" in report().findings["gpu-not-attached"]["message"]
