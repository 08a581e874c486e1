"""What a build of Sonde says about the golden files, as plain data.

`SONDE_BUILD=RELEASE python tests/e2e/released.py` stores that for each file that has nothing yet.
"""

import json
import lzma
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from harness import GOLDEN, sonde, strict_json
from servers import attributes, spans_in

RELEASE = GOLDEN / "0.1.0"
SUBJECTS = sorted([*GOLDEN.glob("*.sonde"), GOLDEN / "v1-suite", *RELEASE.glob("*.sonde")])
# The heap view takes its symbols from the libraries of the machine that reads.
VIEWS = [
    *("summary", "tokens", "layers", "ops", "threads", "spans", "steps", "phases", "tensors"),
    *("io", "system", "kernels", "devices", "causal"),
]
FILTERS = ["ops --phase decode", "ops --layer 0", "ops --tokens 1-2", "tokens --tokens 1-2"]
COMPARED_WITH = {"tensors": ["tensors", "tensors-noise", "tensors-rope"], "api": ["api"]}
MOST_KEPT = 24


def abridged(rows):
    """All of a short list; of a long one its length, and rows from all along it."""
    step = -(-len(rows) // MOST_KEPT)
    return rows if step <= 1 else {"length": len(rows), "some": rows[::step]}


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return {name: abridged(group) for name, group in groups.items()}


def result(subject, *arguments):
    """The words of a finding are free to change."""
    done = sonde(*arguments, "--format", "json", cwd=subject.parent, status=None)
    whole = strict_json(done.stdout)
    return {
        "status": done.returncode,
        "facts": whole["facts"],
        "tables": {name: abridged(rows) for name, rows in whole["tables"].items()},
        "findings": grouped(
            (finding | {"message": "", "hint": ""} for finding in whole["findings"]),
            lambda finding: finding["code"],
        ),
    }


def read_jsonl(path):
    lines = path.read_text().split("\n")[:-1]
    return grouped(map(strict_json, lines), lambda event: event["type"])


def read_chrome(path):
    events = strict_json(path.read_text())["traceEvents"]
    return grouped(events, lambda event: f"{event['ph']} {event.get('cat', '')}".strip())


def read_sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        tokens, slices = (
            [dict(row) for row in database.execute(f"SELECT * FROM {table}")]
            for table in ("tokens", "slices")
        )
    for row in slices:
        row["args"] = row["args"] and json.loads(row["args"])
    return {"tokens": abridged(tokens), "slices": grouped(slices, lambda row: row["category"])}


def read_folded(path):
    return dict(line.rsplit(" ", 1) for line in path.read_text().splitlines())


def read_otlp(path):
    spans = [
        {"name": span.name, "start": span.start_time_unix_nano, "end": span.end_time_unix_nano}
        | attributes(span)
        for span in spans_in(path.read_bytes())
    ]
    return abridged(sorted(spans, key=lambda span: (span["start"], span["end"], span["name"])))


def read_steps(path):
    whole = strict_json(path.read_text())
    return whole | {"events": abridged(whole["events"])}


EXPORTS = {
    "jsonl": read_jsonl,
    "chrome": read_chrome,
    "sqlite": read_sqlite,
    "folded": read_folded,
    "otlp": read_otlp,
    "inference-json": read_steps,
    "safetensors": lambda path: path.read_bytes().hex(),
    "coz": lambda path: path.read_text().splitlines(),
}


def exported(subject, form):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export")
        done = sonde(
            "export", subject.name, "-f", form, "-o", path, cwd=subject.parent, status=None
        )
        assert done.returncode in (0, 2), done.stderr
        return {} if done.returncode else {"contents": EXPORTS[form](path)}


def answers(subject):
    name = subject.name
    found = {"check": result(subject, "check", name)}
    if subject.is_dir():
        found["report"] = result(subject, "report", name)
        return found | {"diff": result(subject, "diff", name, name)}
    for view in VIEWS + FILTERS:
        found[view] = result(subject, "report", name, "--view", *view.split())
    for other in COMPARED_WITH.get(subject.stem, []):
        found[f"diff {other}"] = result(subject, "diff", name, f"{other}.sonde")
    return found | {form: exported(subject, form) for form in EXPORTS}


def stored_path(subject):
    return RELEASE / f"{subject.stem}.json.xz"


def stored(subject):
    return json.loads(lzma.decompress(stored_path(subject).read_bytes()))


if __name__ == "__main__":
    for each in SUBJECTS:
        if not stored_path(each).exists():
            stored_path(each).write_bytes(lzma.compress(json.dumps(answers(each)).encode()))
