"""Runs MiniLM on ONNX Runtime for each line of input, and prints the nanoseconds that runs took.

usage: onnx_worker.py MODEL ROWS TOKENS RUNS [profiled]
"""

import importlib
import sys
import time

import numpy as np

ort = importlib.import_module("onnxruntime")
model, rows, tokens, runs = sys.argv[1], *map(int, sys.argv[2:5])
ort.disable_telemetry_events()
options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.enable_profiling = len(sys.argv) > 5
session = ort.InferenceSession(model, options)
ids = np.full((rows, tokens), 2000)
inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
for _ in sys.stdin:
    times = []
    for _ in range(runs):
        began = time.perf_counter_ns()
        session.run(None, inputs)
        times.append(time.perf_counter_ns() - began)
    print(sorted(times)[runs // 2], flush=True)
