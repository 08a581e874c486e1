"""Stock Ollama, with its llama.cpp runner and with its engine in Go. Its own answers are the truth.

Its newer design is not packaged, so there a stand-in starts the real llama-server."""

import os
import re
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import llama
import ollama
from harness import (
    ROOT,
    SONDE,
    TIMEOUT,
    TRACE,
    Result,
    events,
    in_terminal,
    record,
    report,
    sonde,
    wait_until,
)
from ollama import LOG, Ollama
from passes import assert_covered, read_passes
from servers import free_port

SMOL, TINY = "smol:latest", "me/tiny:v1"
STORY = "Once upon a time there was a little dog who lived in a small house by the sea. " * 2
LONG = "one two " * 100

pytestmark = pytest.mark.heavy
engines = pytest.mark.parametrize("engine", ["0", "1"], ids=["llama.cpp", "go"])


@pytest.fixture(scope="module")
def home(tmp_path_factory, trained_model, generate, model):
    folder = tmp_path_factory.mktemp("ollama [home]")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with Ollama(folder).serving() as server:
            server.create(SMOL, trained_model)
            server.create(TINY, model)
            server.create("bert", ollama.write_bert(folder / "bert.gguf", model))
            server.create("mamba", generate("--recurrent"))
            twins = generate("--seed", 1)
            server.create("twin:a", twins)
            server.create("twin:b", twins)
    yield folder
    shutil.rmtree(folder / "models")


def check(status=0):
    return Result(sonde("check", TRACE, "--format", "json", status=status).stdout)


def counts(answer):
    return answer["model"], answer["prompt_eval_count"], answer["eval_count"]


def recorded_counts(row):
    return row["model"], row["cached_tokens"] + row["prompt_tokens"], row["generated_tokens"]


def let_finish(server, **options):
    """The engine in Go shows a last token only after its answer, which one more request awaits."""
    server.generate(SMOL, "Goodbye", 1, **options)


def take_turns(server):
    first = server.generate(SMOL, STORY, 5, num_batch=16)
    return [
        first,
        server.generate(SMOL, STORY + first["response"] + " And then", 3, num_batch=16),
        server.generate(SMOL, STORY, 1, num_batch=16),
        server.generate(SMOL, "1, 2, 3,", 20, num_batch=16, stop=["5"]),
    ]


@engines
def test_requests_and_tokens_are_ollamas_own_and_its_answers_are_unchanged(home, engine):
    with Ollama(home, OLLAMA_NEW_ENGINE=engine).serving() as server:
        plain = take_turns(server)
    with Ollama(home, OLLAMA_NEW_ENGINE=engine).serving([]) as server:
        answers = take_turns(server)
        let_finish(server, num_batch=16)
    assert ("--ollama-engine --model" in LOG.read_text()) == (engine == "1")
    assert [answer["logprobs"] for answer in answers] == [answer["logprobs"] for answer in plain]
    assert answers[3]["done_reason"] == "stop"

    result = report("requests")
    rows = result.tables["requests"][:-1]
    assert [recorded_counts(row) for row in rows] == [counts(answer) for answer in answers]
    story = answers[0]["prompt_eval_count"]
    assert [row["cached_tokens"] for row in rows[::2]] == [0, story - 1]
    assert rows[1]["cached_tokens"] >= story - 1
    assert [row["sampling_ns"] for row in rows] == [None] * 4
    assert "inferred-requests" in result.all_findings
    false_alarms = {"prompt-truncated", "model-reloaded", "unread-log", "static-ggml"}
    assert not false_alarms & result.all_findings.keys()

    # Only the engine in Go computes the last token, and so shows it.
    texts = [entry["token"] for entry in answers[0]["logprobs"]]
    tokens = report("tokens", "--request", 0).tables["tokens"]
    assert [token["text"] for token in tokens] == (texts if engine == "1" else [*texts[:-1], None])

    layers = report("layers", "--phase", "decode").tables["layers"]
    layers = [row for row in layers if row["phase"] == "decode"]
    assert [row["layer"] for row in layers] == [*range(30), None]
    # All layers are alike, but the first casts the mask, and the last picks rows for the logits.
    assert len({row["count"] for row in layers[1:29]}) == 1
    outside = {node["op"] for node in events("node") if node["layer"] is None}
    assert outside == {"GET_ROWS", "RMS_NORM", "MUL", "MUL_MAT"}


@engines
def test_parallel_requests_of_two_models_are_told_apart(home, engine):
    def ask(number):
        return server.generate(SMOL, "Count: " + "one two " * number, 4 + number, num_batch=8)

    with Ollama(home, OLLAMA_NEW_ENGINE=engine, OLLAMA_NUM_PARALLEL="3").serving([]) as server:
        server.ask("generate", {"model": SMOL}, num_batch=8)
        with ThreadPoolExecutor(5) as clients:
            answers = list(clients.map(ask, range(1, 6)))
        other = server.generate(TINY, "Hello", 1)
    *rows, last = report("requests").tables["requests"]
    assert (last["model"], last["prompt_tokens"]) == counts(other)[:2]
    assert sorted(recorded_counts(row)[:2] for row in rows) == [counts(a)[:2] for a in answers]
    # The engine in Go hides a last token where another request's prompt fills the next pass.
    missing = [
        answer["eval_count"] - row["generated_tokens"]
        for answer, row in zip(answers, sorted(rows, key=recorded_counts), strict=True)
    ]
    assert set(missing) <= ({0, 1} if engine == "1" else {0})
    passes = "".join(event["type"][0] for event in events("batch", "sequence"))
    assert "bss" in passes


@pytest.mark.alone
@engines
def test_times_are_ollamas_own_and_a_queue_is_named(home, engine):
    with Ollama(home, OLLAMA_NEW_ENGINE=engine).serving([]) as server:
        first = server.generate(SMOL, "Hello, my", 4)
        with ThreadPoolExecutor(4) as clients:
            later = list(clients.map(lambda n: server.generate(SMOL, STORY, n), range(60, 64)))
        let_finish(server)
    assert [answer["eval_count"] for answer in later] == [60, 61, 62, 63]
    result = report("requests")
    rows = result.by("requests", "generated_tokens")
    assert rows[4]["load_ns"] == pytest.approx(first["load_duration"], abs=100e6)
    for answer in [first, *later]:
        row = rows[answer["eval_count"]]
        assert row["total_ns"] == pytest.approx(answer["total_duration"], abs=100e6)
    assert "OLLAMA_NUM_PARALLEL=4" in result.all_findings["queued"]["hint"]
    summary = report()
    assert_covered(summary.facts["op_coverage"], read_passes())
    assert summary.facts["ttft_max_ns"] == pytest.approx(
        max(row["ttft_ns"] or 0 for row in rows.values()), rel=0.05
    )
    seconds = re.search(r"started in ([\d.]+) seconds", LOG.read_text())[1]
    assert summary.facts["load_ns"] == pytest.approx(float(seconds) * 1e9)


@engines
def test_a_cut_prompt_and_a_reload_are_named_in_ollamas_words(home, engine):
    with Ollama(home, OLLAMA_NEW_ENGINE=engine, OLLAMA_NUM_PARALLEL="2").serving([]) as server:
        sent = server.generate(SMOL, LONG, 1, num_batch=32)["prompt_eval_count"]
        # At a shift the engine in Go may sample any token (docs/ollama.md), so the text is given.
        cut = server.generate(SMOL, LONG, 4, {"const": STORY}, num_batch=32, num_ctx=100)
        let_finish(server, num_batch=32, num_ctx=100)
    assert sent > cut["prompt_eval_count"] == 100
    findings = check().all_findings
    truncated, reloaded = findings["prompt-truncated"], findings["model-reloaded"]
    assert (truncated["request"], truncated["model"]) == (1, SMOL)
    assert f"prompt of {sent} tokens cut to 100, to fit its context of 100" in truncated["message"]
    # The full context is then shifted by half of what is not kept, which is 4 tokens.
    assert truncated["lost_tokens"] == sent - 100 + 48
    assert (
        sent < int(re.search(r"Raise num_ctx to more than (\d+)", truncated["hint"])[1]) < 2 * sent
    )
    assert recorded_counts(report("requests").tables["requests"][1]) == counts(cut)
    assert (reloaded["model"], reloaded["reloads"]) == (SMOL, 1)
    assert reloaded["changes"] == "num_ctx changed from 512 to 100"
    # A filter leaves the log out, and with it the cause.
    assert (
        "does not say why"
        in report("requests", "--model", SMOL).all_findings["model-reloaded"]["hint"]
    )
    assert not [f for f in findings.values() if re.search(r"(^| )-[a-z]", f["hint"] or "")]


def test_a_model_that_made_room_for_another_is_named_by_all_its_names(home):
    with Ollama(home, OLLAMA_MAX_LOADED_MODELS="1").serving([]) as server:
        for name in ["twin:a", TINY, "twin:b"]:
            server.generate(name, "Hello", 2)
    finding = check().all_findings["model-reloaded"]
    assert (finding["model"], finding["cause"]) == ("twin:a or twin:b", "other model")
    assert f"{TINY} had been loaded in between" in finding["message"]
    assert "OLLAMA_MAX_LOADED_MODELS to 2" in finding["hint"]


def test_dropped_messages_are_named_where_ollama_logs_them(home):
    messages = [{"role": "user", "content": text} for text in (LONG, "Hello")]
    with Ollama(home, OLLAMA_DEBUG="1").serving([]) as server:
        server.ask("chat", {"model": TINY, "messages": messages}, num_ctx=64, num_predict=2)
    assert "oldest messages out of 1 chat" in check().all_findings["prompt-truncated"]["message"]


def test_embeddings_are_requests_without_tokens(home):
    with Ollama(home).serving([]) as server:
        answers = [server.ask("embed", {"model": "bert", "input": text}) for text in ("a b", "c")]
    rows = report("requests").tables["requests"]
    assert [recorded_counts(row) for row in rows] == [
        ("bert:latest", answer["prompt_eval_count"], 0) for answer in answers
    ]


def test_a_model_whose_requests_cannot_be_seen_says_so_and_keeps_its_findings(home):
    with Ollama(home).serving([]) as server:
        sent = server.generate("mamba", LONG, 1, num_ctx=2048)["prompt_eval_count"]
        server.generate("mamba", LONG, 1, num_ctx=64)
    result = report()
    assert result.facts["generated_tokens"] is None
    assert result.tables["ops"]
    assert "does not show where each token" in result.all_findings["unseen-requests"]["message"]
    assert f"from {sent} tokens to 64" in result.all_findings["prompt-truncated"]["message"]
    assert result.all_findings["model-reloaded"]["model"] == "mamba:latest"


@engines
def test_values_and_verdicts_reach_the_trace(home, engine):
    with Ollama(home, OLLAMA_NEW_ENGINE=engine).serving(["--tensors", "--verify-all"]) as server:
        answer = server.generate(TINY, "Hello there", 3, num_thread=2)
    result = check()
    assert (result.facts["verified"], result.facts["share_verified"]) == ("right", 1)
    assert not {"nan", "inf"} & result.all_findings.keys()
    positions = {row["position"] for row in events("values") if row["request"] == 0}
    assert positions >= set(range(answer["prompt_eval_count"] + 2))


@engines
def test_a_wrong_kernel_is_found(home, engine):
    fault = llama.planted("factor by=1.1 op=MUL_MAT weight=blk.2.ffn_up*")
    with Ollama(home, OLLAMA_NEW_ENGINE=engine, **fault).serving(["--verify"]) as server:
        server.generate(TINY, "Hello there", 2)
    wrong = check(1).all_findings["wrong-op"]
    assert (wrong["model"], wrong["layer"], wrong["weight"]) == (TINY, 2, "blk.2.ffn_up.weight")


def test_top_shows_a_kept_recording_of_a_running_server(home):
    def shown():
        return Result(sonde("top", TRACE, "--once", "--format", "json").stdout).tables["requests"]

    with Ollama(home).serving(["--keep", "64M", "--no-text"], launcher=["env", "A=b"]) as server:
        answer = server.generate(TINY, LONG, 3, num_ctx=64)
        wait_until(lambda: [row["generated_tokens"] for row in shown()] == [3])
    [row] = report("requests").tables["requests"]
    assert recorded_counts(row) == counts(answer)
    assert "cut to 64" in check().all_findings["prompt-truncated"]["message"]


def test_a_kept_recording_has_each_request_once_across_its_parts(home):
    answers = []
    with Ollama(home).serving(["--keep", "2M"]) as server:
        while not list(Path().glob("trace.sonde*/events-5.sonde")):
            answers.append(server.generate(TINY, f"{len(answers)} one two", 400))
    rows = report("requests").tables["requests"]
    assert len({row["request"] for row in rows}) == len(rows) > 0
    assert {row["generated_tokens"] for row in rows} == {400}


# Ollama polls its runner, and logs what state it happens to find. ggml complains if the loader
# happens to put it where it had been before.
BY_CHANCE = re.compile("waitingfor|doubleregistration")


def lines_of(path):
    """Without what differs from run to run."""
    return sorted(re.sub(r"\d[\d.]*\S*| +", "", line) for line in path.read_text().splitlines())


def test_each_stream_of_the_log_is_passed_on_even_when_the_recorder_is_killed(home):
    def serve(name, flags):
        paths = Path(f"{name}.out"), Path(f"{name}.err")
        with (
            paths[0].open("w") as output,
            paths[1].open("w") as errors,
            Ollama(home).serving(flags, stdout=output, stderr=errors) as server,
        ):
            if flags is not None:
                os.kill(server.process.pid, signal.SIGKILL)
                server.process.wait(TIMEOUT)
            answer = server.generate(TINY, LONG, 3, num_ctx=64)["response"]
            wait_until(lambda: "/api/generate" in paths[0].read_text())
            wait_until(lambda: "truncating input prompt" in paths[1].read_text())
        return answer, [{line for line in lines_of(p) if not BY_CHANCE.search(line)} for p in paths]

    assert serve("recorded", []) == serve("plain", None)


def test_a_log_on_a_terminal_keeps_its_colours_and_is_read(home):
    server = Ollama(home)
    with in_terminal(SONDE, "record", "--", ollama.program(), "serve", env=server.env) as terminal:
        terminal.read_until("Listening on")
        server.generate(TINY, "Hello", 2)
        assert "\x1b[97;42m 200 \x1b[0m" in terminal.read_until('"/api/generate"\r\n')
        terminal.type("\x03")
        assert "sonde: wrote" in terminal.read_until()
    assert len(events("logged_answer")) == 1


def test_behind_a_script_requests_are_recorded_and_the_unread_log_is_named(home):
    with Ollama(home).serving([], script='exec "$0" serve') as server:
        answer = server.generate(TINY, "Hello", 3)
    result = report("requests")
    [row] = result.tables["requests"]
    assert (recorded_counts(row), row["queue_ns"], row["load_ns"]) == (counts(answer), None, None)
    assert "unread-log" in result.all_findings


def test_the_doctor_knows_ollama_and_a_client_is_sent_to_the_server(tmp_path):
    result = Result(sonde("doctor", "--format", "json", "--", ollama.program()).stdout)
    checks = result.by("checks", "check")
    assert result.facts["recordable"]
    assert checks["tokens (llama.cpp)"]["available"]
    assert checks["operations (ggml)"]["available"]
    assert "static-ggml" not in result.all_findings
    assert "Only its server" in record(ollama.program(), "help", env=Ollama(tmp_path).env).stderr


STAND_IN = """#!{python}
# Logs what Ollama 0.33's llm/llama_server.go would.
import subprocess, sys, time
sys.path.insert(0, "{tests}")
from harness import wait_until
from servers import fetch

def log(message):
    print("time=2026-01-01T00:00:00.000Z level=INFO source=a.go:1 msg=" + message, flush=True)

for size in (512, 256):
    began = time.monotonic()
    command = "{server} --model {blob} --port {port} --host 127.0.0.1 --no-webui --offline"
    command += f" -c {{2 * size}} -np 2 -t 1"
    log(f'"starting llama-server" cmd="{{command}}"')
    with subprocess.Popen(command.split()) as runner:
        wait_until(lambda: fetch("http://127.0.0.1:{port}/health"))
        log(f'"llama-server started in {{time.monotonic() - began:.2f}} seconds"')
        if size == 256:
            log('"truncating input prompt" limit=130 prompt=400 keep=4 new=130')
        body = {{"prompt": [1] + [300] * 129, "n_predict": 3, "ignore_eos": True}}
        fetch("http://127.0.0.1:{port}/completion", body)
        took = time.monotonic() - began
        print(f'[GIN] 2026/01/01 - 00:00:00 | 200 | {{took}}s | ::1 | POST "/api/chat"', flush=True)
        runner.kill()
"""


def test_a_llama_server_that_ollama_starts_has_its_names_and_remedies(home):
    Path("store").symlink_to(home / "models")
    manifest = Path("store/manifests/registry.ollama.ai/me/tiny/v1").read_text()
    digest = re.search(r'image\.model","digest":"sha256:(\w+)', manifest)[1]
    Path("ollama").write_text(
        STAND_IN.format(
            python=sys.executable,
            tests=ROOT / "tests/e2e",
            server=llama.program("llama-server"),
            blob=f"store/blobs/sha256-{digest}",
            port=free_port(),
        )
    )
    Path("ollama").chmod(0o755)
    record("./ollama", "serve")
    result = report("requests")
    assert [recorded_counts(row) for row in result.tables["requests"]] == [(TINY, 130, 3)] * 2
    truncated, reloaded = (result.all_findings[c] for c in ("prompt-truncated", "model-reloaded"))
    assert "Request 1 had its prompt of 400 tokens cut to 130" in truncated["message"]
    assert "Raise num_ctx to more than 402" in truncated["hint"]
    assert reloaded["changes"] == "num_ctx changed from 512 to 256"
