"""What a new user does first: the demo, and the tutorial."""

import re
from pathlib import Path

import pytest

from harness import BUILD, CACHE, ROOT, SONDE, need, report, run
from llama import program


def test_the_tutorials_commands_run(model):
    """In one shell, in a folder that looks like a clone where `make` has run."""
    commands = re.findall(r"(?m)^\$ (.*)", (ROOT / "docs/tutorial.md").read_text())
    assert commands.pop(0) == "make"
    program("llama-completion")
    Path("build/bin").mkdir(parents=True)
    for name, target in {
        "build/bin/sonde": SONDE,
        "scripts": ROOT / "scripts",
        ".cache": CACHE,
    }.items():
        Path(name).symlink_to(target)
    script = "".join(f"{command}\nprintf '\\000%d\\n' $?\n" for command in commands)
    variables = {"MODEL": str(model), "SONDE_SETUP": "off", "SONDE_CACHE": str(CACHE)}
    parts = re.split(r"\x00(\d+)\n", run("bash", "-c", script, env=variables, timeout=600).stdout)
    done = list(zip(commands, parts[:-1:2], map(int, parts[1::2]), strict=True))
    for command, output, status in done:
        is_bad_news = command.startswith("sonde diff") or "B is slower than A" in output
        assert status == is_bad_news, (command, output)
        assert "no-data" not in output

    def outputs(start):
        return [output for command, output, _ in done if command.startswith(start)]

    before, after = outputs("sonde report")[:2]
    assert re.search(r"(?s) in all: .*first token .*sonde doctor --roofline.*by operation", before)
    assert "of this machine's limit" in after
    assert Path("report.html").read_text().rstrip().endswith("</html>")
    assert "5 pairs" in outputs("sonde bench")[0]
    assert "Qcur-0 (ROPE, layer 0)" in " ".join(outputs("sonde diff")[0].split())


@pytest.mark.heavy
@pytest.mark.alone
def test_the_demo_finds_a_missed_cache_and_measures_the_remedy_in_few_lines(trained_model):
    need(CACHE / "llama-native/bin/python")
    (BUILD / "demo/chat.html").unlink(missing_ok=True)
    variables = {"MODEL": "", "MAKEFLAGS": "", "BUILD": str(BUILD), "SONDE_SETUP": "off"}
    done = run("make", "--no-print-directory", "demo", cwd=ROOT, env=variables, timeout=600)
    assert set(report(trace=BUILD / "demo/chat.sonde").findings) == {"cache-miss"}
    assert "warning  cache-miss: " in done.stdout
    assert "of this machine's limit" in done.stdout
    assert re.search(r"(?m)^B +ttft_ns .*%.* (faster|slower|equivalent|inconclusive)$", done.stdout)
    assert (BUILD / "demo/chat.html").exists()
    # A busy machine adds findings of its own. A fresh clone adds up to seven lines, which say what
    # is installed.
    shown = re.sub(r"(?m)^(warning|note)  (?!cache-miss).*\n( .*\n)*", "", done.stdout)
    assert len((shown + done.stderr).splitlines()) < 60 - 7
