"""Each pass of a trace, added up from its events.

A machine that pauses once between two nodes spoils the coverage of a whole short run. It spoils
only one of its passes, so tests judge the median pass, and hold the report's figure to the sums.
"""

import json
import statistics
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter

from harness import TRACE, sonde

GRAPH = 5  # a stage: see docs/format.md
LONG_NS = 100e6  # from which Sonde may leave a stretch off the CPU out: see docs/slow.md


@dataclass
class Pass:
    """A batch with the waits for its results, or else a graph, which has no phase."""

    phase: str
    ns: int
    node_ns: int
    build_ns: int
    absent_ns: float  # the most that Sonde may have left out
    gap_ns: int  # from its end until the program asked for the results


def start_of(end):
    return end["time_ns"] - end["duration_ns"]


def add_up(first, *rest):
    """Takes the events from the start of a pass until that of the next. None if it never ended."""
    ends = [own for own in rest if own["type"] in {"end", "batch_end"}]
    last = next((own for own in ends if own["ends"] == first["name"]), None)
    if not last:
        return None
    waits = [own for own in ends if own["ends"] == "wait for results"]

    def is_in(end, event):
        return event["tid"] == end["tid"] and start_of(end) < event["time_ns"] <= end["time_ns"]

    inside = [own for own in rest if own["type"] in {"node_begin", "node_next", "end"}]
    inside = [own for own in inside if own["tid"] == last["tid"] and own["seq"] < last["seq"]]
    nodes = [end for start, end in pairwise(inside) if start["type"] in {"node_begin", "node_next"}]
    absences = [
        max(own["gap_ns"] - (own["thread_cpu_ns"] or 0), 0)
        for own in rest
        if own["type"] == "off_cpu" and own["gap_ns"] >= LONG_NS
        if any(is_in(end, own) for end in [last, *waits])
    ]
    return Pass(
        first.get("phase"),
        sum(own["duration_ns"] for own in [last, *waits]),
        sum(own["duration_ns"] for own in nodes),
        sum(own["duration_ns"] for own in inside if own.get("ends") == "build graph"),
        sum(absences),
        start_of(waits[0]) - last["time_ns"] if waits else None,
    )


def read_passes():
    """Those that ended, but for warm-ups, of a program that runs one at a time."""
    # One call of the parser is much faster than harness.events().
    lines = sonde("export", TRACE, "--format", "jsonl").stdout.rstrip("\n")
    events = sorted(json.loads("[" + lines.replace("\n", ",") + "]"), key=itemgetter("time_ns"))
    starts = [at for at, own in enumerate(events) if own["type"] == "batch"]
    starts = starts or [at for at, own in enumerate(events) if own.get("stage") == GRAPH]
    passes = [add_up(*events[at:until]) for at, until in pairwise([*starts, None])]
    return [own for own in passes if own and own.phase != "warmup"]


def assert_covered(reported, passes, phase=None, with_building=False):
    """That nodes fill 95% of the median pass, and that `reported` is their share of all passes."""
    passes = [own for own in passes if phase in {None, own.phase}]
    assert len(passes) >= 3
    assert all(own.node_ns for own in passes)
    shares = [(own.node_ns + with_building * own.build_ns) / own.ns for own in passes]
    assert statistics.median(shares) >= 0.95, shares
    nodes = sum(own.node_ns for own in passes)
    absent = sum(own.absent_ns for own in passes)
    present = sum(own.ns for own in passes) - absent
    assert (nodes - absent) / present - 1e-6 <= reported <= nodes / present + 1e-6
