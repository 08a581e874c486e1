"""The manual agrees with the code."""

import re
from pathlib import Path

import pytest

from harness import ROOT, run, sonde

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_index_lists_every_page_once():
    index = ROOT / "docs/README.md"
    listed = re.findall(r"(?m)^\| \[[^]]+\]\(([\w-]+\.md)\)", index.read_text())
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md") if page != index)
    assert "](docs/README.md)" in (ROOT / "README.md").read_text()


@pytest.fixture
def helps():
    commands = re.findall(r"(?m)^  (\w+)  +[A-Z]", sonde("--help").stdout)
    return {command: sonde(command, "--help").stdout for command in commands}


def options_in(help_text):
    """Each option's description, without the list of values that may follow it."""
    option = r"(?m)^  [-\w, ]{3} (--[\w-]+)(?: [A-Z]{1,9}\b(?= |\n))*\s+(.*(?:\n {24}.*)*)"
    return {name: " ".join(words.split()) for name, words in re.findall(option, help_text)}


def test_help_is_in_sentences_and_names_pages_that_exist(helps):
    for command, text in helps.items():
        assert options_in(text), command
        for name, words in options_in(text).items():
            assert re.fullmatch(r"[A-Z].*\.", words), (command, name)
    pages = set(re.findall(r"docs/[\w-]+\.md", "".join(helps.values())))
    assert len(pages) > 5
    assert [page for page in pages if not (ROOT / page).exists()] == []


def test_every_option_that_the_manual_gives_a_command_is_in_its_help(helps):
    manual = "".join(page.read_text() for page in PAGES)
    used = {
        (command, option)
        for command, rest in re.findall(rf"sonde ({'|'.join(helps)})( [^`'|\n]*)", manual)
        for option in re.findall(r" (--[a-z][\w-]*)", rest.partition(" -- ")[0])
    }
    known = {(name, option) for name in helps for option in [*options_in(helps[name]), "--help"]}
    assert len(used) > 30
    assert used - known == set()


def test_every_finding_has_its_cause_and_remedy():
    before = r"SEVERITY_\w+,|notice\(|warn\(file,|bottleneck\(\s*analysis,|diagnosis\)\{"
    raised = rf'(?:{before})\s*"([a-z0-9-]+)"'
    codes = {
        code for path in ROOT.glob("src/**/*.c") for code in re.findall(raised, path.read_text())
    }
    assert len(codes) > 70
    assert (
        codes - set(re.findall(r"`([a-z0-9-]+)`", (ROOT / "docs/findings.md").read_text())) == set()
    )


def test_the_examples_for_contributors_compile():
    examples = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text())
    assert examples
    for example in examples:
        Path("example.c").write_text(example)
        run(
            "cc",
            "-D_GNU_SOURCE",
            "-Wall",
            "-Werror",
            "-I",
            ROOT / "src",
            "-I",
            ROOT / "include",
            "-c",
            "example.c",
        )
