"""A trace's tables as Parquet, for questions that span many hosts and runs."""

import hashlib
import os
from pathlib import Path
from typing import Any

from sonde._library import FilePath
from sonde._reading import report

# The types are fixed, since a fleet's files must agree even where a column is all null.
# Each table has its view, and then its columns of text, of integers and of reals.
_TABLES = {
    "runs": (
        "summary",
        "command cpu model quantization runtime library_version backends",
        (
            "started_unix_ns duration_ns events dropped threads exit_status load_ns requests "
            "prompt_tokens generated_tokens decoded_tokens prefill_ns decode_ns ttft_ns "
            "token_p50_ns token_p99_ns peak_resident_bytes"
        ),
        "tokens_per_s prompt_tokens_per_s op_coverage",
    ),
    "findings": ("summary", "code severity message", "", ""),
    "ops": ("ops", "op weight backend phase model", "count total_ns gpu_ns flops bytes", "share"),
    "layers": (
        "layers",
        "phase name bound model",
        "layer count total_ns gpu_ns flops bytes",
        "share",
    ),
    "tokens": ("tokens", "phase model", "token request latency_ns", ""),
    "requests": (
        "requests",
        "model ending",
        (
            "request rank cached_tokens prompt_tokens generated_tokens ttft_ns mean_latency_ns "
            "drafted_tokens accepted_tokens start_ns queue_ns load_ns encoder_ns prefill_ns "
            "decode_ns sampling_ns stalled_ns total_ns"
        ),
        "",
    ),
    "models": (
        "summary",
        "model role quantization",
        "requests prompt_tokens generated_tokens prefill_ns decode_ns ttft_ns",
        "tokens_per_s prompt_tokens_per_s",
    ),
    "spans": (
        "summary",
        "name model",
        "count unfinished total_ns self_ns p50_ns p99_ns max_ns",
        "",
    ),
    "kernels": ("summary", "name model", "count total_ns", ""),
    "io": ("io", "path op device", "count bytes total_ns", ""),
}


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def write_parquet(
    path: FilePath, folder: FilePath, *, host: str | None = None, run: str | None = None
) -> str:
    """Writes FOLDER/TABLE/ID.parquet for each table, and returns the run's name.

    Each row begins with `host`, by default the one that recorded the trace, and `run`, by default
    a hash that is the same each time. So writing a trace again replaces its files.
    """
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError as error:
        raise ImportError("write_parquet needs pyarrow: pip install pyarrow") from error

    reports = {view: report(path, view) for view in {table[0] for table in _TABLES.values()}}
    summary = reports["summary"]
    host = summary.facts["host"] if host is None else host
    if run is None:
        run = _digest(
            host, *(summary.facts[key] for key in ("started_unix_ns", "duration_ns", "events"))
        )
    own_rows: dict[str, list[dict[str, Any]]] = {
        "runs": [summary.facts],
        "findings": summary.findings,
    }
    for name, (view, texts, integers, reals) in _TABLES.items():
        kinds = [(f"host run {texts}", pa.string()), (integers, pa.int64()), (reals, pa.float64())]
        schema = pa.schema([(key, kind) for keys, kind in kinds for key in keys.split()])
        rows = own_rows.get(name, reports[view].tables.get(name, []))
        table = pa.Table.from_pylist([row | {"host": host, "run": run} for row in rows], schema)
        target = Path(os.fsdecode(folder), name, f"{_digest(host, run)}.parquet")
        target.parent.mkdir(parents=True, exist_ok=True)
        # Readers of the folder pass over a name that begins with a dot, and ends otherwise.
        partial = target.with_name(f".{target.stem}.{os.getpid()}.partial")
        try:
            pq.write_table(table, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    return run
