"""Real PyTorch programs that never mention Sonde, in an environment that does not have it."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import CACHE, ROOT, SONDE, need, record, report, run

pytestmark = pytest.mark.heavy

PYTHON = CACHE / "torch/bin/python"


@pytest.fixture(autouse=True)
def _surroundings(monkeypatch):
    """The workers meet through files, so nothing listens but gloo, on 127.0.0.1."""
    shutil.copy(ROOT / "tests/fixtures/torch_workers.py", "generate.py")
    variables = {
        "PATH": f"{SONDE.parent}:{need(PYTHON).parent}:{os.environ['PATH']}",
        "PYTHONPATH": "",
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "PET_RDZV_BACKEND": "c10d",
        "PET_RDZV_CONF": "store_type=file",
        "PET_RDZV_ENDPOINT": str(Path("rendezvous").absolute()),
        "PET_LOCAL_ADDR": "127.0.0.1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def commands_in_the_guide():
    return re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/python.md").read_text())


def requests(*flags):
    rows = report("requests", *flags).tables["requests"]
    return [(row["prompt_tokens"], row["generated_tokens"]) for row in rows]


def test_the_guide_begins_with_a_plain_script():
    first, _ = commands_in_the_guide()
    assert first.startswith("sonde record -- python generate.py")
    assert re.search(r"PyTorch +yes", run("bash", "-ec", first).stdout)
    assert len(requests()) == 1
    files = {row["path"] for row in report("io").tables["io"]}
    assert "(Python modules)" in files
    assert len(files) < 50, files


def test_the_guides_torchrun_prints_the_same_and_gives_each_rank_its_requests():
    _, second = commands_in_the_guide()
    recording, *reading = second.splitlines()
    plain = run("bash", "-ec", recording.removeprefix("sonde record -- ")).stdout
    assert plain.startswith("[[[[3, 4, ")
    for name in ("meeting", "rendezvous"):
        Path(name).unlink(missing_ok=True)
    assert run("bash", "-ec", recording).stdout == plain
    run("bash", "-ec", "\n".join(reading))
    for rank in range(2):
        assert requests("--process", f"rank={rank}") == [(rank + 2, rank + 3)] * (rank + 1)
    assert len(requests()) == 3


def test_forked_spawned_and_started_workers_have_the_ranks_of_their_group():
    record(PYTHON, "generate.py", "spread")
    assert [len(requests("--process", f"rank={rank}")) for rank in range(3)] == [1, 2, 3]
    assert len(requests()) == 1 + 6


@pytest.mark.parametrize(
    ("change", "first"),
    [("", "sonde.torch"), ("version = 0", "sonde.torch"), ("version = 0", "torch")],
)
def test_only_the_model_that_a_program_chooses_is_recorded_and_once(change, first):
    """With this version of the package in the program's folder, or with another."""
    shutil.copytree(ROOT / "python/sonde", "sonde")
    with Path("sonde/_spans.py").open("a") as file:
        file.write(change)
    script = f"""if True:
        import {first}, sonde.torch, torch
        model = torch.nn.Linear(4, 2)
        sonde.torch.watch(model)
        model(torch.ones(4))
        torch.nn.Linear(4, 3)(torch.ones(4))
    """
    record(PYTHON, "-c", script)
    assert len(requests()) == 1
    assert "unwatched-runtime" not in report().findings
