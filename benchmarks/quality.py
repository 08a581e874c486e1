"""The KL divergence that `sonde diff` gives, beside llama-perplexity's from the same two runs."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import CACHE, PROGRAMS, ROOT, SONDE, Command, Line, output_of, recorded

MODEL = os.environ.get("NAME", "HuggingFaceTB/SmolLM2-135M-Instruct")
TEXT = os.environ.get("TEXT", "/usr/share/common-licenses/GPL-3")
CONTEXT, CHUNKS = 512, 4
TARGET = 0.05
CHANGES = {
    "Q8_0": ["q8_0"],
    "Q4_K_M": ["q4_k_m"],
    "Q2_K": ["q2_k"],
    "a q4_0 cache": ["f16", "-fa", "on", "-ctk", "q4_0", "-ctv", "q4_0"],
}


def perplexity(trace: Path, storage: str, *options: str | Path) -> str:
    """Returns its log. It leaves the last position of a chunk out of its figures."""
    model = output_of([ROOT / "scripts/model.sh", storage, MODEL]).strip()
    command: Command = [
        *recorded(trace, "--logits", "--positions", f"0-{CONTEXT - 2}"),
        *(CACHE / "llama-bin/llama-perplexity", "-m", model, "-f", TEXT, "-t", "1"),
        *("-c", str(CONTEXT), "-b", str(CONTEXT), "--chunks", str(CHUNKS), *options),
    ]
    env = os.environ | {"LD_PRELOAD": str(PROGRAMS / "libllama-log.so"), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, check=True, capture_output=True, env=env)
    return (done.stdout + done.stderr).decode(errors="replace")


def figure_in(log: str, label: str) -> float:
    return float(re.findall(rf"{label}: +(-?[\d.]+)", log)[-1])


def run(scratch: Path) -> Iterator[Line]:
    base, a, b = scratch / "base.logits", scratch / "a.sonde", scratch / "b.sonde"
    perplexity(a, "f16", "--kl-divergence-base", base)
    sizes = f"{a.stat().st_size / 1e6:.2f} MB against {base.stat().st_size / 1e6:.0f} MB"
    yield Line("the trace, and the base file", sizes)
    for change, (storage, *options) in CHANGES.items():
        log = perplexity(b, storage, *options, "--kl-divergence-base", base, "--kl-divergence")
        command: Command = [SONDE, "diff", a, b, "--format", "json"]
        done = subprocess.run(command, check=False, capture_output=True)
        facts = json.loads(done.stdout)["facts"]
        for what, ours, theirs, has_target in (
            ("mean KL", facts["kl_mean"], figure_in(log, "Mean +KLD"), True),
            ("p99", facts["kl_p99"], figure_in(log, "99.0% +KLD"), False),
            ("top-1", facts["top1_agreement"], figure_in(log, "Same top p") / 100, False),
        ):
            off = ours / theirs - 1
            verdict = (f"{TARGET:.0%}", abs(off) <= TARGET) if has_target else ()
            yield Line(
                f"{change}: {what}", f"{ours:.4g} against {theirs:.4g}, {off:+.1%}", *verdict
            )
