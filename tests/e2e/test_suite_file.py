"""Reading a suite file, and choosing from it."""

import json
import re
from pathlib import Path

import pytest
import yaml

from harness import sonde
from suites import read, results, suite, workload, write_suite

PLAIN = """\
defaults:
  warmup: 1
workloads:
  - name: décode
    command: |
      true
      true
    direct: false   # a comment
    repeat: 3
    timeout: 30
    budgets: {max_memory: 1G}
"""


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace(": 3\n", ': "3"\n').replace(": 30", ": '30'").encode(),
        PLAIN.replace("false", '"false"').rstrip().encode(),
        f"---\n{PLAIN}...\n".encode(),
    ],
    ids=["crlf", "bom", "utf-16", "quoted-numbers", "quoted-switch", "markers"],
)
def test_other_spellings_read_the_same(data):
    for folder, text in {"plain": PLAIN.encode(), "other": data}.items():
        Path("suite.yaml").write_bytes(text)
        suite(folder=folder)
    plain, other = (read(f"{folder}/manifest.json")["workloads"] for folder in ("plain", "other"))
    assert plain == other
    assert (plain[0]["name"], plain[0]["repeat"], plain[0]["warmup"]) == ("décode", 3, 1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("repaet: 3", "repeat"),
        ("repeat: many", "many"),
        ("repeat: 2.5", "2.5"),
        ("repeat: 0", "repeat"),
        ("repeat: 1001", "1,?000"),
        ("repeat: [1]", "not a list"),
        ("direct: maybe", "true or false"),
        ("lanes: trace", "a list"),
        ("lanes: [tarce]", "trace"),
        ("surface: gui", "benchmark"),
        ("budgets: {max_p99: 20}", "unit"),
        ("budgets: {max_p50: 1ms}", "max_p99"),
        ("command: again", "twice"),
        ("env: [A]", "keys with values"),
        ("<<: word", "<< takes keys with values"),
        ("<<: [{cwd: a}, [b]]", "<< takes keys with values"),
        ("env: {<<: {A: 1}, <<: {B: 2}}", "give it a list"),
        ("<<: {repaet: 3}", "repeat"),
        ("<<: {cwd: a, cwd: b}", "twice"),
        ("'<<': {cwd: a}", "unknown key '<<'"),
        ("setup: a: b", "not allowed"),
        ("setup: \udcff", "UTF-8"),
    ],
)
def test_a_fault_is_refused_with_its_line_before_anything_runs(line, words):
    text = "workloads:\n  - {name: a, command: touch ran}\n  - name: b\n    command: x\n    " + line
    Path("suite.yaml").write_bytes(text.encode(errors="surrogateescape"))
    error = sonde("suite", "suite.yaml", "-o", "out", status=2).stderr
    assert re.search(f"(?s)suite.yaml, line 5: .*{words}", error)
    assert [path.name for path in Path().iterdir()] == ["suite.yaml"]


MERGED = """\
defaults: {<<: {command: echo $A$B >>said, repeat: 1}, warmup: 1, env: &shared {A: a, B: b}}
workloads:
  - &one {name: one, repeat: 2, tags: [one], timeout: 11}
  - &two {name: two, repeat: 3, tags: [two], cwd: ., env: {<<: *shared, B: other, "<<": c}}
  - {repeat: 4, <<: *one, name: own-keys-win}
  - &both {name: first-of-a-list-wins, <<: [*one, *two]}
  - {name: merges-nest, <<: [*both, *two]}
  - {name: null-unsets, <<: *two, repeat: null}
  - &self {name: cycle, <<: *self}
"""


def test_keys_merge_as_in_pyyaml():
    for folder, text in {"ours": MERGED, "theirs": json.dumps(yaml.safe_load(MERGED))}.items():
        Path("suite.yaml").write_text(text)
        suite(folder=folder)
    ours, theirs = (read(f"{folder}/manifest.json")["workloads"] for folder in ("ours", "theirs"))
    assert ours == theirs
    assert [own["repeat"] for own in ours] == [2, 3, 4, 2, 2, 1, 1]
    assert set(Path("said").read_text().split()) == {"ab", "aother"}


def test_merges_that_double_at_each_level_are_read_once():
    levels = ", ".join(f"&m{n + 1} {{<<: [*m{n}, *m{n}]}}" for n in range(100))
    text = f"workloads: [{{name: w, command: 'true', <<: [&m0 {{repeat: 1}}, {levels}]}}]"
    Path("suite.yaml").write_text(text)
    suite()
    assert results()["w"]["process_count"] == 1


@pytest.mark.parametrize("space", ["\t", "\xa0", "\u202f"], ids=["tab", "no-break", "narrow"])
def test_a_space_of_another_kind_is_harmless_or_named_with_its_line(space):
    plain = (
        "workloads:\n  - name: w\n    repeat: 1\n    tags: [a, b]\n"
        "    command: 'true'\n    env:\n      A: 1\n      B: 2\n"
    )
    Path("suite.yaml").write_text(plain)
    suite(folder="plain")
    for at in (match.start() for match in re.finditer("[ \n]", plain)):
        Path("suite.yaml").write_text(plain[:at] + space + plain[at:].removeprefix(" "))
        done = sonde("suite", "suite.yaml", "-o", f"out{at}", status=None)
        if done.returncode == 0:
            assert (
                read(f"out{at}/manifest.json")["workloads"]
                == read("plain/manifest.json")["workloads"]
            )
        else:
            assert ("a tab" if space == "\t" else "a no-break space") in done.stderr
            assert f"line {len(plain[: at + 1].splitlines())}" in done.stderr.lower()


def test_a_no_break_space_may_stand_inside_a_value_or_in_quotes():
    text = "workloads: [{name: w, repeat: 1, command: echo a\xa0b$A >said, env: {A: '\xa0'}}]"
    Path("suite.yaml").write_text(text)
    suite()
    assert Path("said").read_text() == "a\xa0b\xa0\n"


@pytest.mark.parametrize(
    "name", ["../up", "..", ".", "/tmp/x", "a/b", "a\\b", "", "a\0b", "x" * 300]
)
def test_a_name_cannot_lead_outside_the_folder(name):
    write_suite(workload(name=name))
    assert "line 4: name" in sonde("suite", "suite.yaml", "-o", "out", status=2).stderr
    assert not Path("out").exists()


def test_nor_can_a_name_in_a_forged_manifest():
    suite(workload())
    manifest = Path("out/manifest.json")
    manifest.write_text(manifest.read_text().replace('"w"', '"../../w"'))
    assert "damaged" in sonde("report", "out", status=2).stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("```yaml\nworkloads: []\n```", "Markdown"),
        ("workloads: []", "no workloads"),
        ("- name: a", "not a list"),
        ("workloads: [{name: a}]", "no command"),
        ("workloads: [{name: a, command: b}, {name: a, command: c}]", "already"),
        ("workloads: &a [*a]", "not a list"),
        pytest.param("[" * 100_000, "limit", id="deep"),
        pytest.param("#" * 300_000, "limit", id="large"),
    ],
)
def test_a_file_that_is_no_suite_is_named_as_such(text, words):
    Path("suite.yaml").write_text(text)
    assert words in sonde("suite", "suite.yaml", "-o", "out", status=2).stderr


def test_workloads_are_chosen_by_name_or_tag():
    three = [workload(name="a", tags=["quick"]), workload(name="b"), workload(name="decode")]
    suite(*three, flags=["--tag", "quick", "--name", "decode", "--repeat", 1])
    assert {name: row["process_count"] for name, row in results().items()} == {"a": 1, "decode": 1}
    for flags, words in [(["--name", "decod"], "decode"), (["--repeat", 1001], "--repeat")]:
        assert words in sonde("suite", "suite.yaml", "-o", "other", *flags, status=2).stderr
    assert not Path("other").exists()


@pytest.mark.parametrize("under_dev", [False, True])  # as in /dev/shm
def test_commands_run_in_the_files_folder_with_its_variables(under_dev):
    Path("project/sub").mkdir(parents=True)
    write_suite(workload(["sh", "-c", 'echo "$A" >"a b"'], cwd="sub", env={"A": 1}))
    Path("suite.yaml").rename("project/suite.yaml")
    sonde("suite", f"/dev/..{Path.cwd()}/" * under_dev + "project/suite.yaml", "-o", "out")
    assert Path("project/sub/a b").read_text() == "1\n"
