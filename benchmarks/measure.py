"""What the benchmarks share: where things are, intervals, and the lines that they print."""

import json
import math
import os
import re
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("SONDE_BUILD", ROOT / "build"))
CACHE = Path(os.environ.get("SONDE_CACHE", ROOT / ".cache")).absolute()
SONDE = BUILD / "bin/sonde"
PROGRAMS = BUILD / "benchmarks"

Command = Sequence[str | Path]

# Student's t at 97.5%, by the least degrees of freedom that it may be used for.
T_QUANTILES = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 9: 2.26, 15: 2.13, 30: 2.04}


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float

    def show(self, digits: int, unit: str = "") -> str:
        return f"{self.mean:.{digits}f}{unit} [{self.low:.{digits}f}, {self.high:.{digits}f}]"


def estimate(values: Sequence[float]) -> Estimate:
    quantile = T_QUANTILES[max(n for n in T_QUANTILES if n < len(values))]
    margin = quantile * statistics.stdev(values) / math.sqrt(len(values))
    mean = statistics.fmean(values)
    return Estimate(mean, mean - margin, mean + margin)


@dataclass(frozen=True)
class Line:
    """One figure. `met` is None where there is no target."""

    what: str
    figure: str
    target: str = ""
    met: bool | None = None


def output_of(command: Command, cwd: Path | None = None) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout


def recorded(trace: Path, *flags: str) -> list[str | Path]:
    """What to put in front of a command."""
    return [SONDE, "record", "--quiet", "-o", trace, *flags, "--"]


def report(trace: Path, *flags: str) -> dict[str, Any]:
    command: Command = [SONDE, "report", trace, "--format", "json", *flags]
    result: dict[str, Any] = json.loads(
        subprocess.run(command, check=True, capture_output=True).stdout
    )
    return result


def processor_ticks() -> tuple[int, int]:
    """So far: those in which the processors had work, and those that a hypervisor took."""
    user, nice, system, _, _, hard, soft, stolen = map(
        int, Path("/proc/stat").read_text().split()[1:9]
    )
    return user + nice + system + hard + soft + stolen, stolen


def peak_memory(status: str) -> int:
    """In bytes, from the text of /proc/PID/status."""
    return int(re.findall(r"VmHWM:\s*(\d+) kB", status)[0]) * 1024
