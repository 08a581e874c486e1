"""What the tests of GPU runtimes share."""

import shutil
from collections import Counter

from harness import ROOT, events, need, record, run

SOURCES = ROOT / "tests/fixtures/gpu"


def tool(name):
    return need(shutil.which(name) or name)


def record_gpu(*command, flags=(), **options):
    return record(*command, flags=["--gpu", *flags], **options)


def record_unchanged(*command, flags=(), **options):
    done = record_gpu(*command, flags=flags, **options)
    assert done.stdout == run(*command, **options).stdout
    return done


def fields(lines, *keys):
    return [tuple(line[key] for key in keys) for line in lines]


def launchers(kind="kernel_execution"):
    """How many executions each span launched, by the exported events alone."""
    lines = events("enqueue", kind)
    spans = {line["correlation"]: line["span"] for line in lines if line["type"] == "enqueue"}
    return Counter(spans[line["correlation"]] for line in lines if line["type"] == kind)


def assert_on_one_clock(slack_ns=20_000):
    """Work starts after it was asked for, and ends before it is reported."""
    lines = events("enqueue", "kernel_execution", "copy")
    asked = {line["correlation"]: line["start_ns"] for line in lines if line["type"] == "enqueue"}
    timed = [line for line in lines if line["type"] != "enqueue" and line["start_ns"] is not None]
    assert timed
    for line in timed:
        assert asked[line["correlation"]] - slack_ns <= line["start_ns"], line
        assert line["start_ns"] + line["duration_ns"] <= line["time_ns"] + slack_ns, line
