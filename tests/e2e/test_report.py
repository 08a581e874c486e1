"""`sonde report`: formats, terminals, and bad input."""

import csv
import io
import os
import re
import shutil
import unicodedata
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness import FIXTURES, GOLDEN, SONDE, TRACE, events, in_terminal, record, report, sonde
from llama import PROMPT, completion, program

LLAMA = GOLDEN / "v1-llama.sonde"
VIEWS = ["summary", "tokens", "layers", "ops", "threads", "spans"]
ESCAPE = re.compile(r"\x1b\[[\d;]*m")

AWKWARD = [b"\xff", b"\x01", b"\xe4\xb8", b"\x1b[2J\x1b]0;x\x07", b"a\nb", b"\xc2\x9b"]
MARKUP = ['say "hi", \\', "a|b", "<img src=x>", "*b* _i_ `c` [l](u)", "=1+1", "世界 😀", "&amp;"]


def columns_of(line):
    return sum(1 + (unicodedata.east_asian_width(character) == "W") for character in line)


@pytest.fixture
def _awkward_names():
    record(FIXTURES / "spans", "named", *AWKWARD, *MARKUP)


@pytest.mark.usefixtures("_awkward_names")
class TestAwkwardNames:
    @pytest.mark.parametrize("form", ["text", "json", "csv", "markdown"])
    @pytest.mark.parametrize("view", ["summary", "spans", "threads"])
    def test_no_control_character_is_printed(self, form, view):
        text = sonde("report", "--view", view, "--format", form).stdout
        assert {c for c in text if unicodedata.category(c) == "Cc"} == {"\n"}

    def test_json_keeps_every_character(self):
        expected = {*MARKUP, "\x01", "a\nb", "\x9b", "\ufffd"}
        assert expected <= set(report().counts())
        assert expected <= {event["name"] for event in events("begin")}

    def test_csv_keeps_fields_apart_and_runs_no_formula(self):
        text = sonde("report", "--view", "spans", "--format", "csv").stdout
        rows = list(csv.DictReader(io.StringIO(text)))
        assert {row["count"] for row in rows} == {"1"}
        assert {*MARKUP, "'=1+1"} - {row["name"] for row in rows} == {"=1+1"}

    def test_markdown_shows_markup_as_text(self):
        text = sonde("report", "--view", "spans", "--format", "markdown").stdout
        blocks = MarkdownIt().enable("table").parse(text)
        parts = [part for block in blocks for part in block.children or []]
        assert {part.type for part in parts} == {"text"}
        assert set(MARKUP) <= {part.content for part in parts}

    def test_wide_characters_fit_the_terminal(self):
        text = sonde("report", "--view", "spans", env={"COLUMNS": "50"}).stdout
        assert max(map(columns_of, text.splitlines())) <= 50


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("columns", [40, 80])
def test_text_fits_the_terminal_in_colour(view, columns):
    with in_terminal(SONDE, "report", LLAMA, "--view", view, columns=columns) as terminal:
        text = terminal.read_until()
    assert ESCAPE.search(text)
    assert max(map(columns_of, ESCAPE.sub("", text).splitlines())) <= columns


def test_pipes_and_no_color_get_bars_but_no_colour():
    with in_terminal(SONDE, "report", LLAMA, env={"NO_COLOR": "1"}) as terminal:
        shown = terminal.read_until()
    for text in (shown, sonde("report", LLAMA).stdout):
        assert "█" in text
        assert "\x1b" not in text


def test_the_summary_fits_one_screen():
    shutil.copy(LLAMA, TRACE)
    assert len(sonde("report", env={"COLUMNS": "80"}).stdout.splitlines()) <= 24


@pytest.mark.parametrize("view", VIEWS[1:])
def test_csv_holds_the_figures_of_json(view):
    sonde("report", LLAMA, "--view", view, "-o", "table.csv")
    rows = list(csv.DictReader(io.StringIO(Path("table.csv").read_text())))
    expected = next(iter(report(view, trace=LLAMA).tables.values()))
    assert len(rows) == len(expected) > 0
    for row, values in zip(rows, expected, strict=True):
        for key, value in values.items():
            assert row[key] == "" if value is None else type(value)(row[key]) == value


def test_filters_split_the_whole_into_parts():
    def time_in(*flags):
        return sum(row["total_ns"] for row in report("ops", *flags, trace=LLAMA).tables["ops"])

    prefill, decode = time_in("--phase", "prefill"), time_in("--phase", "decode")
    assert time_in() == prefill + decode
    assert time_in("--tokens", "0") == prefill > 0
    assert time_in("--tokens", "1-2") + time_in("--tokens", "3-") == decode
    assert time_in("--layer", "0") + time_in("--layer", "1") == time_in("--layer", "0-") < time_in()
    assert "no-match" in report("ops", "--layer", "99", trace=LLAMA).findings


def with_bytes(offset, replacement):
    whole = LLAMA.read_bytes()
    return whole[:offset] + replacement + whole[offset + len(replacement) :]


@pytest.mark.parametrize("command", ["report", "export"])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: None, "No such file"),
        (TRACE.touch, "is empty"),
        (TRACE.mkdir, "s a directory"),
        (lambda: TRACE.write_text("GGUF\3\0\0\0"), "GGUF model"),
        (lambda: TRACE.write_text('{"a": 1}'), "not a Sonde trace"),
        (lambda: TRACE.write_bytes(with_bytes(8, b"\x63")), "format version 99"),
        (lambda: TRACE.write_bytes(with_bytes(12, b"\1\0\0\x80zstd warp")), "warp"),
    ],
)
def test_an_unreadable_file_gets_one_line_that_names_the_cause(command, make, cause):
    make()
    done = sonde(command, TRACE, "-o", "out", status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert cause in done.stderr
    assert not list(Path().glob("out*"))


def test_a_cut_trace_gives_a_beginning_of_the_events_and_a_warning():
    whole, all_events = LLAMA.read_bytes(), events("node_next", trace=LLAMA)
    found = []
    for size in range(1, len(whole), len(whole) // 40):
        TRACE.write_bytes(whole[:size])
        assert "cut short" in sonde("report", "--format", "json").stderr
        found.append(len(some := events("node_next")))
        assert some == all_events[: len(some)]
    assert found == sorted(found)
    assert found[-1] > len(all_events) / 2


def test_reading_goes_on_after_damage():
    TRACE.write_bytes(with_bytes(LLAMA.stat().st_size * 2 // 3, bytes(20)))
    result = report()
    assert "damaged-trace" in result.findings
    assert (result.facts["complete"], result.facts["exit_status"]) == (False, 0)


def test_a_trace_can_come_through_a_pipe():
    done = sonde("report", "/dev/stdin", "--format", "json", stdin=LLAMA.read_bytes())
    assert done.stdout == sonde("report", LLAMA, "--format", "json").stdout


def test_a_report_replaces_a_file_under_dev_but_adds_to_a_descriptor():
    whole = sonde("report", LLAMA, "--format", "json").stdout
    out = Path("out")
    out.write_text("earlier")
    sonde("report", LLAMA, "--format", "json", "-o", f"/dev/..{out.resolve()}")  # as in /dev/shm
    assert out.read_text() == whole
    with out.open("a") as file:
        path = f"/dev/fd/{file.fileno()}"
        sonde("report", LLAMA, "--format", "json", "-o", path, pass_fds=[file.fileno()])
    assert out.read_text() == 2 * whole


def test_the_trace_is_not_overwritten_with_its_report():
    shutil.copy(LLAMA, TRACE)
    os.link(TRACE, "same")
    assert "it is the input" in sonde("report", "-o", "same", status=2).stderr


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("reprot", "did you mean 'report'"),
        ("report --veiw ops", "did you mean '--view'"),
        ("report --view layer", "did you mean 'layers'"),
        ("report --format jsno", "did you mean 'json'"),
        ("report --phase decoed", "did you mean 'decode'"),
        ("report --tokens 9-3", "rising range"),
        ("report --view", "needs a value"),
        ("record --losless true", "did you mean '--lossless'"),
        ("record --buffer 1 true", "between 64K and 1G"),
        ("record", "no command"),
    ],
)
def test_a_slip_gets_advice(words, advice):
    assert advice in sonde(*words.split(), status=2).stderr


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  (\w+)  +[A-Z]", sonde("--help").stdout, re.MULTILINE)
    assert {"record", "report", "export", "doctor"} <= set(commands)
    for command in commands:
        assert f"examples:\n  sonde {command}" in sonde(command, "--help").stdout


def page_of(*command):
    record(*command)
    sonde("report", "-o", "page.html")
    return Path("page.html").read_text()


def test_the_page_names_nodes_that_were_defined_before_others(generate):
    """A long prompt runs on other backends than a token, and so the nodes double midway."""
    model = generate("--layers", 5, "--hidden", 64, "--ffn", 172, "--heads", 8, "--kv-heads", 4)
    assert "MUL_MAT ffn_up" in page_of(*completion(model, 8, f"{PROMPT} " * 28, threads=1))


@pytest.mark.parametrize("trace", sorted(GOLDEN.glob("*/*.sonde")), ids=lambda path: path.stem)
def test_the_page_of_a_stored_trace_is_written(trace):
    assert sonde("report", trace, "--format", "html").stdout.rstrip().endswith("</html>")


def test_the_page_of_parallel_requests_is_written(model):
    requests = ["-np", 2, "-ns", 3, "-n", 3, "-t", 1, "-c", 4096]
    assert "MUL_MAT ffn_up" in page_of(program("llama-parallel"), "-m", model, *requests)
