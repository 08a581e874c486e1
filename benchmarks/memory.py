"""The most memory that recording can add to a program."""

from collections.abc import Iterator
from pathlib import Path

from decode import MEMORY_TARGET_MB
from measure import PROGRAMS, Line, output_of, peak_memory, recorded, report


def run(scratch: Path) -> Iterator[Line]:
    trace = scratch / "flood.sonde"
    plain = peak_memory(output_of([PROGRAMS / "flood"]))
    traced = peak_memory(output_of([*recorded(trace), PROGRAMS / "flood"]))
    if report(trace)["facts"]["dropped"] == 0:
        raise RuntimeError("the buffer did not fill")
    megabytes = (traced - plain) / 1e6
    met = megabytes <= MEMORY_TARGET_MB
    yield Line("memory added, buffers full", f"{megabytes:.1f} MB", f"{MEMORY_TARGET_MB} MB", met)
