"""Stands in for llama-server, which llama-cpp-python does not build: answers POST /completion with
the same calls to llama.cpp for each token.

usage: server_worker.py -m MODEL -t THREADS --port PORT
"""

import argparse
import contextlib
import json
from http.server import BaseHTTPRequestHandler, HTTPServer

import llama_cpp


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("-m", required=True)
    parser.add_argument("-t", type=int)
    parser.add_argument("--port", type=int)
    given, _ = parser.parse_known_args()
    model = llama_cpp.Llama(
        given.m, n_ctx=256, n_threads=given.t, n_threads_batch=given.t, verbose=False
    )
    chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
    for sampler in (
        llama_cpp.llama_sampler_init_top_k(40),
        llama_cpp.llama_sampler_init_top_p(0.95, 1),
        llama_cpp.llama_sampler_init_min_p(0.05, 1),
        llama_cpp.llama_sampler_init_temp(0.8),
        llama_cpp.llama_sampler_init_dist(1),
    ):
        llama_cpp.llama_sampler_chain_add(chain, sampler)

    def complete(prompt: str, count: int) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(model.ctx), False)
        tokens = model.tokenize(prompt.encode())
        for _ in range(count):
            ids = (llama_cpp.llama_token * len(tokens))(*tokens)
            if llama_cpp.llama_decode(model.ctx, llama_cpp.llama_batch_get_one(ids, len(tokens))):
                raise RuntimeError("llama_decode failed")
            llama_cpp.llama_get_logits_ith(model.ctx, -1)
            tokens = [llama_cpp.llama_sampler_sample(chain, model.ctx, -1)]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            complete(body["prompt"], body["n_predict"])
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with contextlib.suppress(KeyboardInterrupt):
        HTTPServer(("127.0.0.1", given.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
