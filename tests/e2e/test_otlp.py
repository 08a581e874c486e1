"""Requests as OpenTelemetry's spans and histograms."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from harness import FIXTURES, GOLDEN, TRACE, record, report, sonde, wait_until
from llama import PROMPT, completion
from python_harness import record_script
from servers import attributes, collector, free_port, llama_server, spans_in
from timelines import export

LLAMA = GOLDEN / "v1-llama.sonde"
CAPTURE = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}


def send(server, trace=LLAMA, status=0, **variables):
    return sonde("export", trace, "--format", "otlp", env=server.env | variables, status=status)


def usage(span):
    return tuple(attributes(span)[f"gen_ai.usage.{way}_tokens"] for way in ("input", "output"))


def test_a_request_is_a_span_with_prefill_and_decode_children():
    facts = report(trace=LLAMA).facts
    request, prefill, decode = spans_in(export("otlp", trace=LLAMA).read_bytes())
    assert request.name == f"text_completion {facts['model']}"
    assert usage(request) == (facts["prompt_tokens"], facts["generated_tokens"])
    assert attributes(request)["gen_ai.response.time_to_first_chunk"] == facts["ttft_ns"] / 1e9
    assert [(own.name, own.trace_id, own.parent_span_id) for own in (prefill, decode)] == [
        (name, request.trace_id, request.span_id) for name in ("prefill", "decode")
    ]
    assert prefill.start_time_unix_nano == request.start_time_unix_nano > facts["started_unix_ns"]
    assert prefill.end_time_unix_nano == decode.start_time_unix_nano
    assert decode.end_time_unix_nano == request.end_time_unix_nano


def test_histograms_and_the_standard_variables():
    with collector() as server:
        send(
            server,
            OTEL_SERVICE_NAME="chat",
            OTEL_RESOURCE_ATTRIBUTES="service.name=other, region = eu%2Cwest",
            OTEL_EXPORTER_OTLP_HEADERS="key=common",
            OTEL_EXPORTER_OTLP_TRACES_HEADERS="authorization=Bearer%20x=",
            OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=server.env["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/own",
            OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        )
    (path, headers, body), (_, common, _) = server.posts
    assert (path, headers["Content-Type"]) == ("/own", "application/x-protobuf")
    assert (headers["authorization"], headers["key"], common["key"]) == (
        "Bearer x=",
        None,
        "common",
    )
    assert headers["Content-Encoding"] == "gzip"
    resource = ExportTraceServiceRequest.FromString(body).resource_spans[0].resource
    assert attributes(resource) == {"service.name": "chat", "region": "eu,west"}
    histograms = server.histograms()
    assert len(histograms) == 3
    (point,) = histograms["gen_ai.server.time_to_first_token"].data_points
    assert (point.count, point.sum) == (1, report(trace=LLAMA).facts["ttft_ns"] / 1e9)
    assert point.bucket_counts[sum(bound < point.sum for bound in point.explicit_bounds)] == 1


@pytest.mark.parametrize(
    ("variables", "paths"),
    [
        ({"OTEL_SDK_DISABLED": "TRUE"}, []),
        ({"OTEL_METRICS_EXPORTER": "none"}, ["/v1/traces"]),
        ({"OTEL_TRACES_EXPORTER": "none"}, ["/v1/metrics"]),
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, ["/v1/metrics"]),
    ],
)
def test_each_signal_can_be_turned_off(variables, paths):
    with collector() as server:
        send(server, **variables)
    assert [path for path, _, _ in server.posts] == paths


@pytest.mark.parametrize(
    "setting",
    [
        "PROTOCOL=grpc",
        "TIMEOUT=soon",
        "ENDPOINT=file:///x",
        "HEADERS=hunter2",
        "HEADERS=a=b%0D%0Ac: d",
    ],
)
def test_a_bad_variable_is_named_before_the_program_starts(setting):
    name, value = f"OTEL_EXPORTER_OTLP_{setting}".split("=", 1)
    done = record("echo", "ran", flags=["--otlp"], env={name: value}, status=2)
    assert (done.stdout, name in done.stderr, "hunter2" in done.stderr) == ("", True, False)


@pytest.mark.parametrize(
    ("status", "tries"), [(429, 2), (502, 2), (503, 2), (504, 2), (400, 1), (500, 1)]
)
def test_only_what_the_protocol_allows_is_tried_again(status, tries):
    with collector((status, {}, b"")) as server:
        send(server, status=0 if tries > 1 else 2)
    assert server.bodies("/v1/traces") == [server.posts[0][2]] * tries


def test_a_wait_that_the_server_asks_for_is_not_cut_short():
    with collector((429, {"Retry-After": 3600}, b"")) as server:
        assert "429" in send(server, status=2).stderr
    assert len(server.posts) == 1


def test_a_partial_success_is_reported_and_not_repeated():
    answer = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 2, "error_message": "too old"}
    )
    with collector((200, {}, answer.SerializeToString())) as server:
        assert "rejected 2 of them: too old" in send(server, status=2).stderr
    assert len(server.posts) == 1


def test_text_is_sent_only_when_asked_for(model):
    record(*completion(model, 4))
    with collector() as server:
        send(server)
        assert not any(b"little" in body for _, _, body in server.posts)
        send(server, TRACE)
        assert not any(b"little" in body for _, _, body in server.posts)
        send(server, TRACE, **CAPTURE)
    own = attributes(server.requests()[-1])
    texts = [
        json.loads(own[f"gen_ai.{way}.messages"])[0]["parts"][0]["content"]
        for way in ("input", "output")
    ]
    assert texts == [PROMPT, "".join(row["text"] for row in report("tokens").tables["tokens"])]


def test_a_fault_is_an_event_of_its_own_request():
    record_script("""
        import numpy, sonde
        model = sonde.Model("toy", layers=1, hidden=2, vocabulary=2)
        for logit in (1, numpy.nan):
            with model.request() as request:
                with request.batch([0]):
                    request.logits(numpy.array([0, logit], "f"))
                request.sampled(1)
    """)
    good, bad = (own for own in spans_in(export("otlp").read_bytes()) if not own.parent_span_id)
    codes = [
        [attributes(event)["sonde.finding.code"] for event in own.events] for own in (good, bad)
    ]
    assert ("nan" in codes[0], "nan" in codes[1]) == (False, True)
    assert (good.status.code, bad.status.code) == (0, bad.status.STATUS_CODE_ERROR)


def test_a_trace_without_requests_says_so():
    record(FIXTURES / "shapes", "serial", 0.01)
    assert "no requests" in sonde("export", "-o", "a.otlp", status=2).stderr


def test_llama_servers_requests_arrive_while_it_runs_with_its_own_token_counts(model):
    asked = [(f"{PROMPT} number {index}", 3 + index) for index in range(6)]
    with (
        collector() as server,
        llama_server(model, ["--otlp"], env=os.environ | server.env | CAPTURE) as (
            process,
            complete,
        ),
    ):
        with ThreadPoolExecutor(3) as pool:
            answers = list(pool.map(lambda own: complete(*own), asked))
        wait_until(lambda: len(server.requests()) == len(asked))
        process.terminate()
        process.wait()
    live = sorted(server.requests(), key=lambda span: usage(span)[1])
    assert list(map(usage, live)) == [
        (own["tokens_evaluated"], own["tokens_predicted"]) for own in answers
    ]
    for span, (prompt, _) in zip(live, asked, strict=True):
        assert prompt in attributes(span)["gen_ai.input.messages"]
    assert server.histograms()["gen_ai.server.request.duration"].data_points[0].count == len(asked)
    again = {span.trace_id for span in spans_in(export("otlp").read_bytes())}
    assert again == {span.trace_id for span in live}


@pytest.mark.parametrize("back_end", ["refuses", "hangs"])
def test_a_dead_back_end_loses_nothing_of_the_local_trace(model, back_end):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if back_end == "hangs" else free_port()
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://me:hunter2@127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "300",
        }
        done = record(*completion(model, 4), flags=["--otlp"], env=variables)
    assert "the trace is whole" in done.stderr
    assert "hunter2" not in done.stderr
    assert (report().facts["complete"], report().facts["generated_tokens"]) == (True, 4)
