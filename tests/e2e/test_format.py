"""Stored traces keep their meaning, and docs/format.md is enough to read one."""

import json
import math
import re

import pytest

import specification
from harness import FIXTURES, GOLDEN, ROOT, TRACE, events, record, report

STORED = sorted(GOLDEN.glob("*.sonde"))
# These are exported by name.
ENUMS = {"phase", "step", "of", "op", "via", "device", "outcome", "role", "ending"}
# These have no time.
DEFINITIONS = {
    "model",
    "library",
    "node",
    "weight",
    "setting",
    "module",
    "context",
    "runtime",
    "agent",
}


def assert_holds(actual, expected):
    """Later versions may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value)
    elif isinstance(expected, list):
        for found, value in zip(actual, expected, strict=True):
            assert_holds(found, value)
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("trace", STORED, ids=lambda path: path.stem)
def test_a_stored_trace_gives_the_stored_report(trace):
    for view, expected in json.loads(trace.with_suffix(".json").read_text()).items():
        result = report(view, trace=trace)
        assert_holds({"facts": result.facts, "tables": result.tables}, expected)


def test_the_specification_lists_every_event_and_field():
    source = (ROOT / "src/core/format/events.def").read_text()
    declared = {
        int(number): (
            name,
            [(key, kind.lower()) for kind, key in re.findall(r"\((\w+), (\w+)\)", rest)],
        )
        for number, name, rest in re.findall(
            r"^EVENT\((\d+), \w+, (\w+),((?:.|\n )*)", source, re.MULTILINE
        )
    }
    assert specification.documented_events() == declared


@pytest.mark.parametrize("trace", [TRACE, *STORED], ids=lambda path: path.stem)
def test_a_reader_written_from_the_specification_finds_the_same_events(trace):
    record(FIXTURES / "spans", "everything")
    theirs = [e for e in specification.read(trace.read_bytes()) if e[0] not in {"thread", "name"}]
    ours = [event for event in events(trace=trace) if event["type"] != "unfinished"]
    assert len(ours) > 30
    for (name, time, fields), event in zip(theirs, ours, strict=True):
        assert name == event["type"]
        assert name in DEFINITIONS or time == pytest.approx(event["time_ns"], rel=1e-4)
        for key in fields.keys() & event.keys() - ENUMS:
            assert event[key] == as_exported(fields[key])


def as_exported(value):
    if isinstance(value, list):
        return pytest.approx(value)
    if isinstance(value, dict):
        return {key: as_exported(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
