"""A struct that is larger than Sonde knows is taken only if the rest of it is zero."""

import re
from collections import Counter

from harness import FIXTURES, GOLDEN, ROOT, events, record, report, run

SIZED = FIXTURES / "sized"
OPTIONAL_EVENTS = ("kernel_launch", "sampling", "enqueue", "kernel_execution")


def outcomes(added):
    done = run(SIZED, "calls_with_results", added, GOLDEN / "v1-spans.sonde")
    return dict(line.split(" ", 1) for line in done.stdout.splitlines())


def test_a_zero_tail_is_taken():
    assert list(outcomes(0).values()) == ["ok"] * 6
    assert "refused" not in record(SIZED, "calls_without", 0).stderr
    assert Counter(event["type"] for event in events(*OPTIONAL_EVENTS)) == dict.fromkeys(
        OPTIONAL_EVENTS, 3
    )
    assert report().counts()["block"] == (3, 0)
    assert "refused-struct" not in report().findings


def test_a_call_with_a_result_returns_the_refusal():
    found = outcomes(1)
    assert "sonde_report_options was refused" in found.pop("report")
    assert found.pop("aql") == "CONTEXT"
    assert found == dict.fromkeys(("start", "model", "runtime", "monitor"), "EINVAL")
    assert run(SIZED, "size_left_unset").stdout == "model EINVAL\n"


def test_a_call_without_one_says_so_once_and_keeps_spans_balanced():
    said = re.findall(
        r"(?m)^sonde: A sonde_(\w+) was refused", record(SIZED, "calls_without", 1).stderr
    )
    assert said == ["layer_info", "op_info", "kernel_info", "sampling", "device_work"]
    assert events(*OPTIONAL_EVENTS) == []
    assert len(events("token")) == 3
    assert "refused-struct" in report().findings
    assert {row["op"]: row["count"] for row in report("ops").tables["ops"]} == {"(refused)": 6}
    ended = [event["ends"] for event in events("end")]
    assert [name for name in ended if name != "(refused)"] == ["layer", "after", "round"] * 3


def test_the_fixture_tries_every_struct_with_a_size():
    headers = "".join(path.read_text() for path in ROOT.glob("include/sonde/*.h"))
    tried = re.findall(r"LATER\(\s*(sonde_\w+)", (ROOT / "tests/fixtures/sized.c").read_text())
    assert set(re.findall(r"struct (\w+) \{\n    size_t size;", headers)) == set(tried)
