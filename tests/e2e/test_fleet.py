"""Fleets, on the real MLflow, DuckDB and Spark."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness import CACHE, GOLDEN, ROOT, need, record, report, run, started, wait_until
from llama import PROMPT, completion
from python_harness import IN_CHECKOUT, write
from servers import fetch, free_port, llama_server, stop

pytestmark = pytest.mark.heavy

PEERS = CACHE / "peers/bin"


def test_mlflow_receives_llama_servers_requests_and_gives_their_token_counts(model):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    quiet = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    command = [
        need(PEERS / "mlflow"),
        "server",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--workers",
        1,
    ]
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-mlflow-experiment-id=0",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "60000",
    }
    with started(*command, env=os.environ | quiet, stdout=subprocess.DEVNULL):
        wait_until(lambda: fetch(f"{url}/health"))
        with llama_server(model, ["--otlp"], env=os.environ | variables) as (process, complete):
            answers = [complete(PROMPT * times, 2 * times) for times in (1, 2, 3)]
            stop(process)
            assert "not all was sent" not in process.stderr.read()
        place = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}
        traces = json.loads(fetch(f"{url}/api/3.0/mlflow/traces/search", {"locations": [place]}))[
            "traces"
        ]
    usages = [json.loads(trace["trace_metadata"]["mlflow.trace.tokenUsage"]) for trace in traces]
    assert sorted((own["input_tokens"], own["output_tokens"]) for own in usages) == [
        (own["tokens_evaluated"], own["tokens_predicted"]) for own in answers
    ]


def write_parquet(trace, **names):
    script = f"import sonde; print(sonde.write_parquet({str(trace)!r}, 'fleet', **{names!r}))"
    return run(sys.executable, "-c", script, env=IN_CHECKOUT).stdout.strip()


def test_tables_have_a_host_and_a_run_and_the_same_types_for_any_trace(model):
    parquet = pytest.importorskip("pyarrow.parquet")
    record(*completion(model, 4))
    name = write_parquet("trace.sonde")
    assert write_parquet("trace.sonde") == name
    rows = parquet.read_table("fleet/ops").to_pylist()
    assert {(row["host"], row["run"]) for row in rows} == {(os.uname().nodename, name)}
    assert [row["total_ns"] for row in rows] == [
        row["total_ns"] for row in report("ops").tables["ops"]
    ]
    for trace in GOLDEN.glob("*.sonde"):
        write_parquet(trace, host="../up", run=trace.stem)
    for table in Path("fleet").iterdir():
        assert len({str(parquet.read_schema(path)) for path in table.iterdir()}) == 1
        assert parquet.read_table(table).num_rows > 0


def slow_ops_by(engine):
    """Runs the manual's script for that engine."""
    manual = (ROOT / "docs/fleets.md").read_text()
    Path("fleet.sql").write_text((ROOT / "examples/fleet.sql").read_text())
    script = re.search(rf"(?s)```python\n((?:import|from) {engine}.*?)```", manual)[1]
    local = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_SUBMIT_ARGS": "--conf spark.ui.enabled=false pyspark-shell",
    }
    printing = write(f"{script}\nimport json; print(json.dumps(slow))")
    return json.loads(run(need(PEERS / "python"), printing, env=local).stdout.splitlines()[-1])


@pytest.fixture
def fleet(model, generate):
    """Two hosts have the same run, and the third has far wider layers."""
    record(*completion(model, 32, threads=1))
    for host in ("a", "b"):
        write_parquet("trace.sonde", host=host)
    record(*completion(generate("--ffn", 16384), 32, threads=1))
    write_parquet("trace.sonde", host="slow")


@pytest.mark.alone
def test_the_manuals_query_names_the_slow_host_and_its_operations(fleet):
    assert {tuple(row[:3]) for row in slow_ops_by("duckdb")} >= {
        ("slow", "MUL_MAT", f"ffn_{part}") for part in ("up", "gate", "down")
    }


def test_duckdb_and_spark_give_the_same_answer_to_the_manuals_query(fleet):
    assert slow_ops_by("duckdb") == [pytest.approx(row) for row in slow_ops_by("pyspark")] != []
