"""What recording adds to decode time where the hooks are patches, against a shared build.

Both are made of the same objects. Two differences of whole runs cannot resolve the target, so it is
held against perf's share of the leading thread.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from decode import PAIRS, TURNS, profile_leader, sample_pair
from measure import CACHE, ROOT, Estimate, Line, estimate, output_of

TARGET_POINTS = 0.2
ROUNDS = 3


def count_samples(data: Path) -> tuple[int, int]:
    """Returns Sonde's and all. The patches' own code lies in memory that has no file."""
    libraries = output_of(["perf", "script", "-i", data, "-F", "ip,dso"]).split()[1::2]
    return sum("/libsonde" in name or "/perf-" in name for name in libraries), len(libraries)


def run(scratch: Path) -> Iterator[Line]:
    model = Path(output_of([ROOT / "scripts/model.sh"]).strip())
    package = next(CACHE.glob("llama-native/lib/*/site-packages/llama_cpp"))
    trace = scratch / "static.sonde"
    folders = {"shared": package / "lib", "static": package / "static"}
    added: dict[str, list[float]] = {name: [] for name in folders}
    own, total = dict.fromkeys(folders, 0), dict.fromkeys(folders, 0)
    for seed in range(max(PAIRS // 2, ROUNDS)):
        for name, folder in sorted(folders.items(), reverse=seed % 2 == 1):
            with patch.dict(os.environ, LLAMA_CPP_LIB_PATH=str(folder)):
                added[name].append(sample_pair(model, 2, 3, trace, seed).percent())
                if seed < ROUNDS:
                    counts = count_samples(profile_leader(model, 2, 3, 3 * TURNS, trace))
                    own[name] += counts[0]
                    total[name] += counts[1]

    shares = {name: 100 * own[name] / total[name] for name in folders}
    for name in folders:
        yield Line(f"decode, 2 threads, {name} build", estimate(added[name]).show(2, "%"))
        yield Line("  leading thread in Sonde's code", f"{shares[name]:.2f}%")
    more = shares["static"] - shares["shared"]
    margin = 2 * math.hypot(*(shares[name] / math.sqrt(own[name]) for name in folders))
    figure = Estimate(more, more - margin, more + margin).show(2)
    yield Line("  points more than shared", figure, f"{TARGET_POINTS:g}", more <= TARGET_POINTS)
