"""What --gpu adds to llama.cpp's decode time on a device, with and without the eval callback."""

import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import CACHE, ROOT, Command, Line, estimate, output_of, recorded, report

ROUNDS = int(os.environ.get("PAIRS", "8"))


def on_software_vulkan(scratch: Path) -> Command:
    model = scratch / "model.gguf"
    output_of([sys.executable, ROOT / "scripts/generate_model.py", "-o", model])
    driver = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    return [
        *("env", f"VK_DRIVER_FILES={driver}", "GGML_VK_VISIBLE_DEVICES=0"),
        *(CACHE / "llama-9222/bin/llama-completion", "-m", model),
        *shlex.split("-p Once -n 32 -no-cnv --temp 0 --ignore-eos -dev Vulkan0 -ngl 99"),
    ]


def ms_per_token(command: Command) -> float:
    """By llama.cpp's own log."""
    done = subprocess.run(command, check=True, capture_output=True, input=b"")
    log = done.stdout + done.stderr
    total, runs = re.findall(rb"  eval time = +([\d.]+) ms / +(\d+) runs", log)[-1]
    return float(total) / int(runs)


def run(scratch: Path) -> Iterator[Line]:
    given = shlex.split(os.environ.get("GPU_COMMAND", ""))
    command = given or on_software_vulkan(scratch)
    trace = scratch / "gpu.sonde"
    contenders: dict[str, Command] = {
        "": [],
        "--gpu": recorded(trace, "--gpu"),
        "--gpu --ops callback": recorded(scratch / "other.sonde", "--gpu", "--ops", "callback"),
    }
    if given and shutil.which("nsys"):
        nsight = "nsys profile --trace cuda,vulkan --sample none --cuda-graph-trace node -f true -o"
        contenders["Nsight Systems"] = [*shlex.split(nsight), scratch / "nsight"]
    ms_per_token(command)  # fills the driver's cache of shaders
    shuffler = random.Random(0)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name in shuffler.sample(list(contenders), len(contenders)):
            times[name].append(ms_per_token([*contenders[name], *command]))
    facts = report(trace)["facts"]
    if not facts["kernels"] or facts["dropped"]:
        raise RuntimeError("the recording is incomplete")
    plain = times.pop("")
    yield Line("a token on the device", estimate(plain).show(2, " ms"))
    for name, own in times.items():
        added = estimate([100 * (a / b - 1) for a, b in zip(own, plain, strict=True)])
        line = Line(f"  added by {name}", added.show(1, "%"))
        has_target = given and name == "--gpu"
        yield Line(line.what, line.figure, "at most 2%", added.mean <= 2) if has_target else line
