"""Random runs through the public API, against the count that their plan keeps."""

import re
import sqlite3
import sys
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import pytest

import random_runs
from checking import assert_evidence, check, read_dump
from comparing import diff, divergence
from engine import DECODE, PREFILL
from harness import BUILD, TRACE, events, record, report, sonde, strict_json
from random_runs import DRAFT, ENCODER, Plan
from servers import attributes, spans_in
from timelines import chrome, export, perfetto

MORE_SEEDS = (pytest.param(seed, marks=pytest.mark.more_cases) for seed in range(6, 12))
pytestmark = pytest.mark.parametrize("seed", [*range(6), *MORE_SEEDS])


def play(seed, factor=1, trace=TRACE):
    flags = ["-o", trace, "--dump", "l_out-0"]
    command = [sys.executable, random_runs.__file__, seed, factor]
    assert "Traceback" not in record(*command, flags=flags, env={"SONDE_BUILD": str(BUILD)}).stderr
    return Plan(seed)


def as_planned(asked):
    counts = asked.cached, asked.computed(PREFILL), len(asked.generated()) or None
    return asked.rank, asked.model.name, *counts, asked.ending, tuple(asked.generated())


def as_listed(requests, tokens):
    """By the requests' numbers."""
    ids = defaultdict(list)
    for row in tokens:
        ids[row["request"]] += [] if row["id"] is None else [row["id"]]
    keys = "rank", "model", "cached_tokens", "prompt_tokens", "generated_tokens", "ending"
    return {row["request"]: (*map(row.get, keys), tuple(ids[row["request"]])) for row in requests}


def listed(*flags):
    tables = report("tokens", *flags).tables
    return as_listed(tables["requests"], tables["tokens"])


def operations(passes):
    return {model.name: count * model.layers for model, count in passes.items()}


def total(rows, key, value):
    sums = Counter()
    for row in rows:
        sums[row[key]] += row[value] or 0
    return +sums


def rows_of(plan):
    """How many token rows each model that has them computes in one layer."""
    rows = Counter()
    for asked in plan.requests:
        rows[asked.model] += asked.computed(PREFILL) + asked.computed(DECODE)
        rows[DRAFT] += sum(map(random_runs.has_draft, asked.pieces))
        rows[ENCODER] += 4 * sum(piece.has_image for piece in asked.pieces)
    return +rows


def assert_counts(facts, requests):
    assert_evidence(
        facts,
        requests=len(requests),
        cancelled_requests=sum(asked.ending == "cancelled" for asked in requests),
        prompt_tokens=sum(asked.computed(PREFILL) for asked in requests),
        generated_tokens=sum(len(asked.generated()) for asked in requests) or None,
    )


def test_every_view_agrees_with_the_count(seed):
    plan = play(seed)
    passes = plan.passes()
    assert Counter(listed().values()) == Counter(map(as_planned, plan.requests))

    summary = report()
    models = summary.by("models", "model")
    assert {(name, row["role"]) for name, row in models.items()} == {
        (m.name, m.role) for m in passes
    }
    for model in {asked.model for asked in plan.requests}:
        assert_counts(
            models[model.name], [asked for asked in plan.requests if asked.model == model]
        )
    assert summary.facts["requests"] == len(plan.requests)
    assert summary.facts["generated_tokens"] == (
        sum(len(a.generated()) for a in plan.requests) or None
    )
    assert check(0).facts["error_count"] == 0

    def counted(view, table, value="count", holds=lambda _: True):
        rows = [{"model": next(iter(models))} | row for row in report(view).tables[table]]
        return total((row | {"one": 1} for row in rows if holds(row)), "model", value)

    assert counted("ops", "ops") == operations(passes)
    assert counted("layers", "layers") == operations(passes)
    assert counted(
        "steps", "steps", "one", lambda row: row["step"] == "TRANSFORMER_BLOCK"
    ) == operations(passes)
    assert counted("spans", "spans", holds=lambda row: row["name"] in ("prefill", "decode")) == {
        model.name: count for model, count in passes.items()
    }
    assert counted("tensors", "tensors", "rows") == operations(rows_of(plan))
    steps = [row for row in report("steps").tables["steps"] if row["step"] == "SAMPLE"]
    assert Counter(row["request"] for row in steps) == +Counter(
        {n: len(own[-1]) for n, own in listed().items()}
    )

    sonde("report", "-o", "page.html")
    page = strict_json(re.search(r'id="data">(.*?)</script>', Path("page.html").read_text())[1])
    shown = {}
    for section in (own for own in page["sections"] if own["name"].startswith("ops")):
        table = next(own for own in section["result"]["tables"] if own["key"] == "ops")
        keys = [column["key"] for column in table["columns"]]
        starts = range(0, len(table["cells"]), len(keys))
        rows = [dict(zip(keys, table["cells"][at:], strict=False)) for at in starts]
        shown |= total(rows, "op", "count")
        assert section["result"]["facts"]["requests"] == models[rows[0]["op"]]["requests"]
    assert shown == operations(passes)


def test_every_filter_keeps_its_own(seed):
    plan = play(seed)
    everything = listed()

    def assert_keeps(flags, holds, holds_listed):
        assert listed(*flags) == {n: own for n, own in everything.items() if holds_listed(n, own)}
        assert report("summary", *flags).facts["requests"] == sum(map(holds, plan.requests))
        return total(report("ops", *flags).tables["ops"], "op", "count")

    asked = plan.faulty_request
    holds = lambda other: other.rank == asked.rank  # noqa: E731
    found = assert_keeps(
        ["--process", f"rank={asked.rank}"], holds, lambda _, own: own[0] == asked.rank
    )
    assert found == operations(plan.passes(holds))

    name = asked.model.name
    found = assert_keeps(
        ["--model", name], lambda other: other.model == asked.model, lambda _, own: own[1] == name
    )
    assert found == {name: operations(plan.passes())[name]}

    number = next(n for n, own in everything.items() if own == as_planned(asked))
    found = assert_keeps(
        ["--request", number], lambda other: other is asked, lambda n, _: n == number
    )
    twins = [other for other in plan.requests if as_planned(other) == as_planned(asked)]
    assert found in [operations(plan.passes(lambda other, own=own: other is own)) for own in twins]


def test_every_export_agrees_with_the_count(seed):
    plan = play(seed)
    passes, requests = plan.passes(), listed()
    sampled = Counter((number, token) for number, own in requests.items() for token in own[-1])
    assert Counter(requests.values()) == Counter(map(as_planned, plan.requests))

    with closing(sqlite3.connect(export("sqlite"))) as database:
        database.row_factory = sqlite3.Row
        tables = [
            [*map(dict, database.execute(f"SELECT * FROM {name}"))]
            for name in ("requests", "tokens")
        ]
        assert as_listed(*tables) == requests
        query = "SELECT model, count(*) FROM slices WHERE category = 'op' GROUP BY model"
        assert dict(map(tuple, database.execute(query))) == operations(passes)

    assert Counter((line["request"], *line["id"]) for line in events("token")) == sampled
    assert {line["request"]: line["model_name"] for line in events("request")} == {
        n: own[1] for n, own in requests.items()
    }

    for slices in (chrome(), perfetto()[0]):
        assert sorted(own.name for own in slices if own.category == "request") == sorted(
            f"request {n}" for n in requests
        )
        assert Counter(own.args["model_name"] for own in slices if own.category == "batch") == {
            m.name: n for m, n in passes.items()
        }

    steps = strict_json(export("inference-json").read_text())["events"]
    details = [
        own["details"] for own in steps if own["step"] == "SAMPLE" and "Exited" in own["type"]
    ]
    assert Counter((own["request"], own["token_id"]) for own in details) == sampled

    for name in operations(passes):
        label = re.escape(f" ({name})") * (len(passes) > 1)
        stack = rf"(prefill|decode){label};TRANSFORMER_BLOCK;{name} "
        assert re.search(stack, export("folded").read_text())

    spans = [
        attributes(span)
        for span in spans_in(export("otlp").read_bytes())
        if not span.parent_span_id
    ]
    assert len(spans) == len(requests)
    for span in spans:
        rank, model, cached, computed, generated, ending, _ = requests[span["sonde.request"]]
        assert (span["sonde.rank"], span["gen_ai.request.model"], span.get("sonde.ending")) == (
            rank,
            model,
            ending,
        )
        assert span["gen_ai.usage.input_tokens"] == cached + computed
        assert span.get("gen_ai.usage.cache_read.input_tokens", 0) == cached
        assert span.get("gen_ai.usage.output_tokens", 0) == generated or not generated

    dump = read_dump(export("safetensors"))
    for asked in plan.requests:
        computed = {
            piece.position + at for piece in asked.pieces for at in range(len(piece.tokens))
        }
        numbers = [n for n, own in requests.items() if own == as_planned(asked)]
        names = [rf"(model\d\.)?{f'request{n}.' * (n > 0)}l_out-0\.\w+\.positions" for n in numbers]
        assert computed in [
            set(rows) for name, rows in dump.items() if re.fullmatch("|".join(names), name)
        ]


def test_a_planted_fault_is_named(seed):
    plan = play(seed, trace="healthy.sonde")
    asked = plan.faulty_request
    where = {
        "layer": plan.faulty_layer,
        "position": plan.faulty_piece.position,
        "model": asked.model.name,
    }
    play(seed)
    assert diff("healthy.sonde", TRACE, "identical").facts["share_compared"] == 1

    play(seed, "nan")
    found = check(1).findings["nan"]
    assert_evidence(found, rank=asked.rank, **where)
    assert listed()[found["request"]] == as_planned(asked)
    diff("healthy.sonde", TRACE, "diverged")

    play(seed, 100)
    found = divergence(diff(TRACE, "healthy.sonde", "diverged"))
    assert_evidence(found, rank=asked.rank, **where)
    assert listed()[found["request"]] == as_planned(asked)
