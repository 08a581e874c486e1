"""Servers on 127.0.0.1: llama-server, and a collector of OTLP that answers as it is told."""

import contextlib
import gzip
import http.server
import json
import signal
import socket
import subprocess
import threading
import time
import urllib.request

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness import TIMEOUT, recording, wait_until
from llama import program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def fetch(url, body=None):
    """None while nothing answers there."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return answer.read()
    except OSError:
        return None


@contextlib.contextmanager
def llama_server(model, flags=(), arguments=(), build=None, **options):
    """Gives the recorder's process, and a function that asks for a completion at its `port`."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program("llama-server", build), "-m", model, "--host", "127.0.0.1", "--port", port]

    def complete(prompt, tokens, **more):
        body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True, "temperature": 0}
        return json.loads(fetch(f"{url}/completion", body | more))

    complete.port = port

    quiet = ["-t", 1, "-np", 2, "--log-disable", *arguments]
    with recording(*command, *quiet, flags=flags, stderr=subprocess.PIPE, **options) as process:
        wait_until(lambda: fetch(f"{url}/health"))
        yield process, complete


def stop(process):
    """llama-server's handler takes a lock, which the thread that it interrupts may hold. A second
    signal ends it then."""
    process.send_signal(signal.SIGTERM)
    try:
        process.wait(TIMEOUT / 6)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGTERM)
        process.wait(TIMEOUT)


def attributes(holder):
    return {
        pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes
    }


def parsed(kind, body):
    message = kind.FromString(body)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size
    return message


def spans_in(body):
    whole = parsed(ExportTraceServiceRequest, body)
    return [span for own in whole.resource_spans for span in own.scope_spans[0].spans]


class Collector(http.server.ThreadingHTTPServer):
    """`answers` are (status, headers, body) for the first posts; the rest are accepted."""

    def __init__(self, answers):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.posts, self.times = list(answers), [], []
        self.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}

    def bodies(self, path):
        return [body for own, _, body in self.posts if own == path]

    def requests(self):
        spans = (span for body in self.bodies("/v1/traces") for span in spans_in(body))
        return [span for span in spans if not span.parent_span_id]

    def histograms(self):
        whole = parsed(ExportMetricsServiceRequest, self.bodies("/v1/metrics")[-1])
        return {
            own.name: own.histogram for own in whole.resource_metrics[0].scope_metrics[0].metrics
        }


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.times.append(time.monotonic())
        self.server.posts.append((self.path, self.headers, body))
        status, headers, answer = (
            self.server.answers.pop(0) if self.server.answers else (200, {}, b"")
        )
        self.send_response(status)
        for pair in (headers | {"Content-Length": len(answer)}).items():
            self.send_header(*pair)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(answer)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def collector(*answers):
    with Collector(answers) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
