"""The CUDA probe on a real GPU, where the machine has one, with nvcc and PyTorch."""

import sys
from pathlib import Path

import pytest

from gpu import SOURCES, assert_on_one_clock, fields, launchers, record_gpu, record_unchanged, tool
from harness import events, report, run
from python_harness import IN_CHECKOUT

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.alone,
    pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="there is no NVIDIA GPU"),
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "program"
    run(tool("nvcc"), "-arch=native", SOURCES / "cuda_program.cu", "-o", path)
    return path


def test_a_cuda_program_gives_every_kernel_and_its_graphs_stay_on(program):
    assert record_unchanged(program).stdout == "1200\n"
    assert launchers() == {"eager": 1000, "graph": 200, "spin": 1}
    assert sum(line["name"].startswith("cudaGraphLaunch") for line in events("enqueue")) == 20
    result = report("kernels")
    assert result.by("kernels")["spin"]["total_ns"] == pytest.approx(20e6, rel=0.01)
    assert result.by("kernels")["increment"]["grid_size"] == "16384,1,1"
    assert sorted(fields(result.tables["copies"], "name", "bytes")) == [
        ("device to host", 65536),
        ("host to device", 65536),
    ]
    assert launchers("synchronisation")["spin"] == 1
    assert_on_one_clock()
    assert result.facts["fidelity"] == "hardware-conformant"
    assert (result.facts["device_peak_bytes"], result.facts["device_live_bytes"]) == (65536, 0)
    assert result.findings == {}


def test_a_cuda_programs_faults_are_found(program):
    record_gpu(program, "faults")
    findings = report().findings
    assert findings.keys() == {"double-free", "dispatch-rejected", "never-completed"}
    assert "spin" in findings["never-completed"]["message"]


def test_pytorch_gives_as_many_kernels_as_its_own_profiler_counts():
    pytest.importorskip("torch")
    command = [sys.executable, SOURCES / "torch_cuda.py"]
    record_unchanged(*command)
    assert report().facts["kernels"] == int(run(*command, "--profile").stdout)
    assert min(launchers()["eager"], launchers()["graph"]) >= 100
    assert_on_one_clock()
    assert report().findings == {}


def test_a_watched_model_has_device_time_for_each_token_and_layer():
    pytest.importorskip("transformers")
    record_unchanged(sys.executable, SOURCES / "torch_model.py", env=IN_CHECKOUT)
    tokens = report("kernels").tables["tokens"]
    assert [row["token"] for row in tokens] == list(range(6))
    assert all(row["kernels"] > 0 for row in tokens)
    layers = report("layers", "--phase", "decode").by("layers", "layer")
    assert all(0 < layers[layer]["gpu_ns"] < layers[layer]["total_ns"] for layer in range(4))
