"""The manual agrees with the code."""

import re
from pathlib import Path

import pytest

from harness import ROOT, run

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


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
