"""What the tests of GPU runtimes share."""

import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

from harness import FIXTURES, ROOT, events, need, record, run, sonde

SOURCES = ROOT / "tests/fixtures/gpu"


# What each kernel of ggml's CUDA backend computes, by its source. The first match counts.
OPS_OF_KERNELS = {
    "mul_mat|quantize_(mmq_)?q8_1|mm_ids_helper|k_compute_batched_ptrs": "MUL_MAT(_ID)?",
    ".*(gemm|gemv|nvjet|splitK)": "MUL_MAT(_ID)?",
    "flash_attn": "FLASH_ATTN_EXT",
    "dequantize|convert_unary": "MUL_MAT(_ID)?|FLASH_ATTN_EXT",
    "rms_norm": "RMS_NORM",
    "rope": "ROPE",
    "k_set_rows": "SET_ROWS",
    "k_get_rows": "GET_ROWS",
    "k_bin_bcast.*op_add": "ADD",
    "k_bin_bcast.*op_mul": "MUL",
    "k_bin_bcast.*op_div": "DIV",
    "unary_gated_op_kernel.*silu": "SWIGLU|SILU",
    "unary_gated_op_kernel.*gelu": "GEGLU",
    "unary_op_kernel.*silu": "SILU",
    "soft_max|topk_moe": "SOFT_MAX",
    "moe_weighted_reduction": "MUL",
    "k_argsort": "ARGSORT",
    "reduce_rows": "SUM_ROWS",
    "op_clamp": "CLAMP",
    "cpy_": "CPY|CONT|DUP",
    "scale_f32|softcap": "SCALE",
    "concat": "CONCAT",
    "ssm_conv": "SSM_CONV",
    "ssm_scan": "SSM_SCAN",
}


def kernels_in_order():
    sonde("export", "trace.sonde", "--format", "sqlite", "-o", "trace.db")
    with closing(sqlite3.connect("trace.db")) as database:
        database.row_factory = sqlite3.Row
        query = "SELECT * FROM slices WHERE category = 'kernel' ORDER BY start_ns"
        return [dict(row) for row in database.execute(query)]


def misfits(kernels):
    """The kernels' names and ops, where a name is not known to fit the first op of its group."""
    return {
        (name, op)
        for name, op in {(kernel["name"], kernel["op"]) for kernel in kernels}
        if not re.fullmatch(
            next((ops for own, ops in OPS_OF_KERNELS.items() if re.match(own, name)), "unknown"),
            (op or "none").split("+")[0],
        )
    }


def counted_by_cupti(command, env=None):
    counter = {"CUDA_INJECTION64_PATH": str(need(FIXTURES / "libcupti-count.so"))}
    log = run(*command, env=counter | (env or {})).stderr
    return int(re.findall(r"CUPTI counted (\d+) kernels", log)[0])


def tool(name):
    return need(shutil.which(name) or name)


def record_gpu(*command, flags=(), **options):
    return record(*command, flags=["--gpu", *flags], **options)


def record_unchanged(*command, flags=(), **options):
    done = record_gpu(*command, flags=flags, **options)
    assert done.stdout == run(*command, **options).stdout
    return done


def fields(lines, *keys):
    return [tuple(line[key] for key in keys) for line in lines]


def launchers(kind="kernel_execution"):
    """How many executions each span launched, by the exported events alone."""
    lines = events("enqueue", kind)
    spans = {line["correlation"]: line["span"] for line in lines if line["type"] == "enqueue"}
    return Counter(spans[line["correlation"]] for line in lines if line["type"] == kind)


def assert_on_one_clock(slack_ns=20_000):
    """Work starts after it was asked for, and ends before it is reported."""
    lines = events("enqueue", "kernel_execution", "copy")
    asked = {line["correlation"]: line["start_ns"] for line in lines if line["type"] == "enqueue"}
    timed = [line for line in lines if line["type"] != "enqueue" and line["start_ns"] is not None]
    assert timed
    for line in timed:
        assert asked[line["correlation"]] - slack_ns <= line["start_ns"], line
        assert line["start_ns"] + line["duration_ns"] <= line["time_ns"] + slack_ns, line
