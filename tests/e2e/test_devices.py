"""sonde/device.h, the views and findings that follow from it, and --gpu without a GPU."""

import shutil
from pathlib import Path

import pytest

import sonde as binding
from gpu import fields, record_gpu
from harness import BUILD, FIXTURES, TRACE, Result, events, record, report, run, sonde

EMULATOR = FIXTURES / "emulator"
AGENT, POINTER, SIGNAL = hex(2**64 - 15), hex(2**63 + 1), hex(2**64 - 2)
MS = 10**6


def test_each_call_gives_its_event_with_every_digit():
    record(EMULATOR, "everything")
    profile = {"profile_id": "gfx1201", "profile_revision": "r3", "fidelity": "protocol"}
    memory = {"space": "global", "size": 4096, "pointer": POINTER, "outcome": "success"}
    good = {"queue": 3, "packet_index": 9, "packet_type": "kernel_dispatch"}
    bad = {"queue": 3, "packet_index": 10, "packet_type": "unknown", "detail": "no such type"}
    expected = {
        "runtime_init": {"reference_count": 1, **profile},
        "agent_iterate_begin": {"agent_count": 1},
        "agent_iterate_visit": {"handle": AGENT, "kind": "gpu"},
        "agent_get_info": {"handle": AGENT, "attribute": "isa", "outcome": "INVALID_ARGUMENT"},
        "memory_allocate": memory,
        "signal_create": {"handle": SIGNAL, "initial_value": -(2**63)},
        "queue_create": {"queue": 3, "size": 256, "agent": AGENT},
        "queue_index_store": {"queue": 3, "which": "read", "value": 9},
        "queue_doorbell": {"queue": 3, "value": 10},
        "packet_observed": good | {"warnings": ""},
        "dispatch_validated": good
        | {"dimensions": 3, "workgroup_size": [8, 4, 2], "grid_size": [64, 32, 16]}
        | {"private_segment_size": 48, "group_segment_size": 512, "kernarg_class": "null"}
        | {"kernel_object": hex(2**64 - 1), "completion_signal": SIGNAL},
        "diagnostic_complete": {"queue": 3, "packet_index": 9, "completion_signal": SIGNAL}
        | {"contract": "no-execution", "note": "not run"},
        "packet_validate_failed": bad,
        "dispatch_rejected": bad | {"contract": "strict"},
        "unsupported": {"api": "hsa_ext_image_create", "detail": "there are no images"},
        "queue_destroy": {"queue": 3},
        "signal_destroy": {"handle": SIGNAL},
        "memory_free": memory,
        "runtime_shutdown": {"reference_count": 0},
    }
    lines = events(*expected)
    assert fields(lines, "seq", "time_ns") == sorted(fields(lines, "seq", "time_ns"))
    for line, (kind, own) in zip(lines, expected.items(), strict=True):
        common = {key: line[key] for key in ("seq", "time_ns", "pid", "tid")}
        assert line == {"type": kind, "runtime": "Toy", **common, **own}
    assert [row["type"] for row in report("devices").tables["log"]] == list(expected)
    assert sum(
        e.type == "memory_free" and e.fields["pointer"] == 2**63 + 1 for e in binding.events(TRACE)
    )


@pytest.mark.alone
def test_a_dispatch_that_was_only_validated_and_retired_is_no_kernel():
    record(EMULATOR, "everything")
    result = report("kernels")
    assert result.tables["kernels"] == []
    assert fields([result.facts], "fidelity", "kernels", "kernel_ns") == [("protocol", 0, None)]
    assert result.findings.keys() == {"dispatch-rejected", "unsupported", "no-data"}
    (queue,) = report("devices").tables["queues"]
    keys = ("validated", "rejected", "diagnostic_completions", "kernels")
    assert fields([queue], *keys) == [(1, 1, 1, 0)]
    assert "no such type" in sonde("check", status=1).stdout
    for view in ("summary", "kernels", "devices"):
        text = sonde("report", "--view", view).stdout
        assert "fidelity protocol" in text
        assert "\x1b" not in text


@pytest.mark.alone
def test_work_reported_later_by_another_thread_belongs_to_its_token_and_layer():
    record(EMULATOR, "tokens", 10)
    result = report("kernels")
    kernels = result.tables["kernels"]
    assert fields(kernels, "name", "count", "total_ns") == [
        ("matmul<4>", 20, 200 * MS),
        ("norm", 20, 5 * MS),
    ]
    assert kernels[0]["launch_delay_ns"] == pytest.approx(MS / 2, rel=0.01)
    assert fields(result.tables["tokens"], "token", "kernels", "kernel_ns") == [
        (token, 2, 10.25 * MS) for token in range(20)
    ]
    for token in result.tables["tokens"]:
        assert 9.99 * MS <= token["busy_ns"] <= 10.26 * MS
        assert token["busy_ns"] + token["idle_ns"] == token["total_ns"] >= 12 * MS
    layers = report("layers", "--phase", "decode").tables["layers"]
    assert fields(layers, "layer", "gpu_ns") == [(0, 19 * MS / 4), (1, 190 * MS)]
    assert report("kernels", "--layer", 0, "--tokens", "3-4").facts["kernel_ns"] == MS / 2
    assert result.findings == {}


def test_a_device_that_waits_for_the_host_is_found_idle():
    record(EMULATOR, "tokens", 1)
    found = report().all_findings["gpu-idle"]
    assert found["share"] > 0.89
    assert found["host"] == "in the rest of the pass"  # where it sleeps


def test_without_ggml_the_copies_are_the_devices_own():
    record(EMULATOR, "unfinished")
    rows = report("gpu").tables["transfers"]
    assert fields(rows, "direction", "count", "host_ns", "device_ns") == [(None, 1, None, MS)]


def test_memory_that_piles_up_with_the_tokens_is_a_leak():
    record(EMULATOR, "tokens", 10, "leaking")
    assert fields([report().findings["device-leak"]], "count", "bytes") == [(19, 19000)]


def test_work_without_a_completion_is_named():
    record(EMULATOR, "unfinished")
    result = report("kernels")
    assert fields(result.tables["copies"], "name", "bytes_per_s") == [("upload", 1e9)]
    assert result.findings["never-completed"]["count"] == 1
    assert "spin" in result.findings["never-completed"]["message"]
    assert "in attention" in result.findings["never-completed"]["message"]


def test_the_flight_recorder_keeps_the_calls_before_a_rejection_and_the_fidelity():
    record(EMULATOR, "flood", flags=["--ring", "128K"])
    (snapshot,) = set(Path().glob("*.sonde")) - {TRACE}
    result = report("devices", trace=snapshot)
    assert result.facts["overwritten"] > 0
    assert result.facts["fidelity"] == "protocol"
    assert [row["fields"] for row in result.tables["log"][-2:]] == [
        "queue=1 value=199999",
        "queue=1 packet_index=200000 packet_type=kernel_dispatch detail=the last straw",
    ]


def test_careless_calls_do_no_harm_and_make_no_time_up():
    assert record(EMULATOR, "careless").stdout == run(EMULATOR, "careless").stdout == "1\n"
    assert fields(report("kernels").tables["kernels"], "count", "total_ns") == [(1, None)]


def test_without_a_runtime_the_program_runs_and_gpu_says_so():
    done = record_gpu("sh", "-c", "echo same; exit 3", status=3)
    assert done.stdout == "same\n"
    assert "gpu-not-attached" in done.stderr
    message = report().findings["gpu-not-attached"]["message"]
    assert all(f"{runtime}: " in message for runtime in ("HSA", "Vulkan", "OpenCL", "CUDA"))
    assert report().facts["kernels"] is None


def test_the_users_own_tools_are_kept():
    lists = {"HSA_TOOLS_LIB": "a.so", "OPENCL_LAYERS": "b.so", "VK_INSTANCE_LAYERS": "c"}
    theirs = lists | {"CUDA_INJECTION64_PATH": "d.so"}
    lines = record_gpu("env", env=theirs).stdout.splitlines()
    seen = dict(line.split("=", 1) for line in lines if "=" in line)
    assert all(value in seen[name] for name, value in lists.items())
    assert seen["CUDA_INJECTION64_PATH"] == "d.so"
    assert "names another tool" in report().findings["gpu-not-attached"]["message"]


def test_a_build_without_headers_says_which_probes_it_lacks():
    for folder in ("bin", "lib"):
        ignore = shutil.ignore_patterns("*vulkan*", "*opencl*")
        shutil.copytree(BUILD / folder, Path("bare") / folder, ignore=ignore)
    run("bare/bin/sonde", "record", "--gpu", "--", EMULATOR, "careless")
    assert (
        "Vulkan: this Sonde was built without" in report().findings["gpu-not-attached"]["message"]
    )
    checks = Result(run("bare/bin/sonde", "doctor", "--format", "json").stdout).by(
        "checks", "check"
    )
    assert not checks["OpenCL"]["available"]
