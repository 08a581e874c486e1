"""Requests as OpenTelemetry's spans and histograms."""

import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from harness import FIXTURES, GOLDEN, TRACE, record, report, sonde, wait_until
from llama import PROMPT, completion
from python_harness import record_script
from servers import attributes, collector, free_port, llama_server, spans_in, stop
from timelines import export

LLAMA = GOLDEN / "v1-llama.sonde"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
ONE_BY_ONE = {"OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "1"}
CAPTURE = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}


def send(server, trace=LLAMA, status=0, **variables):
    return sonde("export", trace, "--format", "otlp", env=server.env | variables, status=status)


def partial_success(rejected, message):
    answer = ExportTraceServiceResponse(
        partial_success={"rejected_spans": rejected, "error_message": message}
    )
    return 200, PROTOBUF, answer.SerializeToString()


def three_requests(**options):
    script = """
        import sonde
        model = sonde.Model("toy", layers=1, hidden=2, vocabulary=2)
        for _ in range(3):
            with model.request() as request:
                with request.batch([0]):
                    pass
                request.sampled(1)
    """
    return record_script(script, **options)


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


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_that_would_pass_the_timeout_is_neither_made_nor_cut_short(as_date):
    wait = formatdate(time.time() + 3600, usegmt=True) if as_date else 3600
    with collector((429, {"Retry-After": wait}, b"")) as server:
        said = send(server, status=2).stderr
    assert "answered 429 and asks for a wait of 3" in said
    assert len(server.posts) == 1


@pytest.mark.parametrize("timeout", ["60000", "0"])
def test_a_wait_within_the_timeout_is_made(timeout):
    with collector((503, {"Retry-After": 1}, b"")) as server:
        send(server, OTEL_EXPORTER_OTLP_TIMEOUT=timeout)
    assert server.times[1] - server.times[0] >= 0.999
    assert len(server.bodies("/v1/traces")) == 2


def test_the_wait_holds_for_later_batches_too():
    with collector((429, {"Retry-After": 3600}, b"")) as server:
        said = three_requests(flags=["--otlp"], env=server.env | ONE_BY_ONE).stderr
    assert len(server.bodies("/v1/traces")) == 1
    assert "6 spans could not be sent" in said


@pytest.mark.parametrize("padding", [0, 100_000])
def test_a_partial_success_is_reported_and_not_repeated_and_the_rest_is_sent(padding):
    three_requests()
    with collector(partial_success(1, "too old" + "!" * padding)) as server:
        said = send(server, TRACE, status=2, **ONE_BY_ONE).stderr
    assert "rejected 1 of them: too old" in said
    assert "rejected 1 of 6 spans" in said
    assert len({span.trace_id for span in server.requests()}) == len(server.requests()) == 3
    assert server.histograms()


def test_a_partial_success_of_a_live_export_counts_only_what_was_rejected():
    with collector(partial_success(1, "too old")) as server:
        said = three_requests(flags=["--otlp"], env=server.env | ONE_BY_ONE).stderr
    assert "rejected 1 of 6 spans" in said
    assert "not all was sent" not in said


def test_a_rejection_is_found_among_unknown_fields_in_any_order():
    unknown = b"\x78\x01\x71" + bytes(8)
    inner = b"\x12\x03old" + unknown + b"\x08\x02"
    body = unknown + bytes([0x0A, len(inner)]) + inner
    assert ExportTraceServiceResponse.FromString(body).partial_success.rejected_spans == 2
    with collector((200, PROTOBUF, body)) as server:
        assert "rejected 2 of them: old" in send(server, status=2).stderr


def test_a_warning_is_shown_and_is_no_failure():
    with collector(partial_success(0, "use version 2")) as server:
        assert "warns: use version 2" in send(server).stderr


@pytest.mark.parametrize(
    ("size", "cut", "words"), [(5 << 20, None, "too long to read"), (100, 50, "cannot be read")]
)
def test_an_answer_that_cannot_be_read_is_no_success(size, cut, words):
    status, headers, body = partial_success(1, "!" * size)
    with collector((status, headers, body[:cut])) as server:
        assert words in send(server, status=2).stderr
    assert len(server.posts) == 1


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (PROTOBUF, b"\x08\x03\x12\x0eno such\x1btenant"),  # a google.rpc.Status: code, message
        ({"Content-Type": "text/plain"}, b"no such\x1btenant\n"),
    ],
)
def test_the_message_of_a_refusal_is_shown(headers, body):
    with collector((400, headers, body)) as server:
        assert send(server, status=2).stderr.endswith("answered 400: no such?tenant\n")


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_is_followed_and_secrets_stay_with_their_host(status):
    with collector() as other:
        elsewhere = other.env["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
        moves = [(status, {"Location": place}, b"") for place in ("/moved", elsewhere)]
        with collector(*moves) as server:
            send(server, OTEL_EXPORTER_OTLP_HEADERS="key=hunter2")
    posts = server.posts[:2] + other.posts
    assert [(path, headers["key"], body) for path, headers, body in posts] == [
        (path, key, posts[0][2])
        for path, key in [("/v1/traces", "hunter2"), ("/moved", "hunter2"), ("/v1/traces", None)]
    ]
    assert len(other.requests()) == 1


@pytest.mark.parametrize(
    ("status", "place", "posts"),
    [(302, "/login", 1), (307, "/v1/traces", 6), (307, "file:///x", 1)],
)
def test_a_redirect_that_cannot_be_followed_is_a_failure(status, place, posts):
    with collector(*[(status, {"Location": place}, b"")] * 10) as server:
        said = send(server, status=2).stderr
    assert f"answered {status}, a redirect that is not followed" in said
    assert len(server.posts) == posts


@pytest.mark.parametrize(
    ("setting", "warnings"),
    [
        ("EXPORTER_OTLP_TIMEOUT=0", 0),
        ("EXPORTER_OTLP_TIMEOUT=soon", 1),
        ("EXPORTER_OTLP_TIMEOUT=-1", 1),
        ("EXPORTER_OTLP_COMPRESSION=zstd", 1),
        ("RESOURCE_ATTRIBUTES=region=eu,oops", 1),
        ("RESOURCE_ATTRIBUTES=region=eu,share=50%", 1),
        ("TRACES_SAMPLER=sometimes", 1),
        ("TRACES_SAMPLER_ARG=2", 1),
        ("BSP_MAX_EXPORT_BATCH_SIZE=0", 1),
    ],
)
def test_a_variable_that_cannot_be_used_is_named_and_ignored(setting, warnings):
    name, value = f"OTEL_{setting}".split("=", 1)
    with collector() as server:
        variables = server.env | {"OTEL_TRACES_SAMPLER": "traceidratio", name: value}
        said = three_requests(flags=["--otlp"], env=variables).stderr
    assert said.count(f"ignoring {name},") == warnings
    assert len(server.requests()) == 3
    assert not any(b"region" in body for _, _, body in server.posts)


@pytest.mark.parametrize("sampler", ["always_off", "PARENTBASED_ALWAYS_OFF"])
def test_a_sampler_that_is_off_sends_no_span_and_says_so(sampler):
    with collector() as server:
        variables = server.env | {"OTEL_TRACES_SAMPLER": sampler}
        runs = [three_requests(flags=["--otlp"], env=variables), send(server, TRACE, **variables)]
    for done in runs:
        assert f"no spans are sent, because OTEL_TRACES_SAMPLER is {sampler}" in done.stderr
        assert "sent 3" not in done.stderr
    assert server.bodies("/v1/traces") == []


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
        stop(process)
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
