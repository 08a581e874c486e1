"""Runs the benchmarks, and exits with 1 if a target is missed. See docs/benchmarks.md."""

import argparse
import sys
import tempfile
from pathlib import Path

import causal
import decode
import divergence
import floors
import gpu
import healthy
import importing
import memory
import onnx_runs
import phases
import probes
import pytorch
import quality
import reading
import servers
import soak
import spans
import stacks
import starting
import static_build
import tensors
import tune
import values
import verdicts
import verify
import workers
from measure import processor_ticks

BENCHMARKS = {
    "spans": spans.run,
    "phases": phases.run,
    "io": probes.run_io,
    "heap": probes.run_heap,
    "reading": reading.run,
    "importing": importing.run,
    "start": starting.run,
    "memory": memory.run,
    "decode": decode.run,
    "floors": floors.run,
    "large": decode.run_large,
    "static": static_build.run,
    "workers": workers.run,
    "servers": servers.run,
    "tensors": tensors.run,
    "values": values.run,
    "stacks": stacks.run,
    "pytorch": pytorch.run,
    "quality": quality.run,
    "verify": verify.run,
    "gpu": gpu.run,
    "onnx": onnx_runs.run,
    "verdicts": verdicts.run,
    "causal": causal.run,
    "healthy": healthy.run,
    "diff": divergence.run,
    "soak": soak.run,
    "tune": tune.run,
}
ONLY_BY_NAME = ["healthy", "diff", "soak", "tune"]
NOTABLE_STEAL = 0.02


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"any of: {', '.join(BENCHMARKS)} (default: all but the last four)",
    )
    names = parser.parse_args().names or [name for name in BENCHMARKS if name not in ONLY_BY_NAME]
    if unknown := set(names) - set(BENCHMARKS):
        parser.error(f"unknown benchmark: {', '.join(sorted(unknown))}")

    print("Means, with 95% intervals in brackets. A span's ratio is to two clock reads.")
    missed = False
    for name in names:
        before = processor_ticks()
        with tempfile.TemporaryDirectory(prefix="sonde-bench-") as scratch:
            for line in BENCHMARKS[name](Path(scratch)):
                verdict = "" if line.met is None else "meets" if line.met else "MISSES"
                print(
                    f"{line.what:<38}{line.figure:<42}{verdict} {line.target}".rstrip(), flush=True
                )
                missed |= line.met is False
        busy, stolen = (now - then for now, then in zip(processor_ticks(), before, strict=True))
        if stolen > NOTABLE_STEAL * busy:
            print(f"  (the hypervisor took {stolen / busy:.0%} of the processors' time)")
    sys.exit(missed)


if __name__ == "__main__":
    main()
