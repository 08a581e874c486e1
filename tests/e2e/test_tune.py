"""`sonde tune`, and `--traffic` for it and for `bench`, on real llama.cpp.

No test depends on which setting is faster on this machine. A script in front of the program sleeps
where a command is meant to lose, by far more than noise.
"""

import contextlib
import csv
import http.client
import json
import os
import re
import shlex
import signal
import socket
import threading
import time
from pathlib import Path

import pytest

from harness import (
    SONDE,
    TIMEOUT,
    Result,
    environment_for,
    in_terminal,
    is_gone,
    record,
    report,
    run,
    sonde,
    started,
    wait_until,
)
from llama import PROMPT, lavapipe, planted, program, slow_host, slow_worker
from servers import llama_server, stop

# On one CPU, the plan is the same on every machine.
ONE_CPU = ["taskset", "-c", min(os.sched_getaffinity(0))]
# A run may be too short to show its CPUs, and then Sonde's own count.
TUNE = [*ONE_CPU, SONDE, "tune"]
ONLY_PLAN = ["--time", "1ms"]
SLOW_UNLESS_FAST = '[ -n "$FAST" ] || sleep 0.7'
# A race between equals takes many runs.
NO_CLOSE_RACES = (
    'case "$*" in *"-fa off"* | *"-fa 1"* | *ngram* | *"-np 2"* | *"-ctk q4_0"*) exit 1;; esac'
)


def script(before="", name="llama-completion", build=None, after=""):
    """Runs these lines before each run of the program, and notes its arguments in `runs`."""
    real = f'exec {program(name, build)} "$@"'
    Path(name).write_text(
        f'#!/bin/sh\ncase $1 in --help | --list-devices) {real};; esac\necho "$*" >>runs\n'
        f"{NO_CLOSE_RACES}\n{before}\n{real} {after}\n"
    )
    Path(name).chmod(0o755)
    return [*ONE_CPU, f"./{name}"]


def exporting(variables):
    """A line for `script`, which keeps what Sonde preloads."""
    ahead = variables | {"LD_PRELOAD": f"{variables['LD_PRELOAD']} $LD_PRELOAD"}
    return "export " + " ".join(f'{name}="{value}"' for name, value in ahead.items())


def asking(model, prompt=PROMPT):
    return ["-m", model, "-p", prompt, "-n", 12, "-no-cnv", "-t", 1]


def tune(*command, flags=(), **options):
    return Result(run(*TUNE, "--format", "json", *flags, "--", *command, **options).stdout)


def outcomes(result):
    return {row["change"]: row["outcome"] for row in result.tables["changes"]}


def after(words, option):
    assert words.count(option) == 1
    return words[words.index(option) + 1]


def test_too_many_threads_are_found_and_the_gain_is_confirmed(model):
    """The second worker is slow, the seed is random, and the prompt looks like an option."""
    variables = [f"{name}={value}" for name, value in slow_worker(500_000).items()]
    command = ["env", *variables, *script(), "-m", model, "-t", 1]
    result = tune(*command, "-p", "-t", "--threads", 2, "-n", 12, "-no-cnv", "-c", 300)
    facts = result.facts
    assert facts["verdict"] == "faster"
    assert facts["low"] <= facts["ratio"] <= facts["high"] < 1 / 1.02
    assert facts["pairs"] >= 3
    assert 0 <= facts["kl_mean"] < 0.001
    pasted = shlex.split(facts["command"])
    kept = [*command, "-p", "-t", "-n", 12, "-no-cnv", "-c", 300]
    assert pasted[: len(kept)] == list(map(str, kept))
    assert "--threads" not in pasted
    assert "2 threads on 1 core" in result.by("changes", "change")["-t 1"]["why"]
    assert outcomes(result)["-t 1"] == "taken"
    run(*pasted)


def test_a_gain_that_only_the_search_saw_is_not_claimed(model):
    """Only the search's runs keep logits."""
    searching = "grep -q -e --logits /proc/$PPID/cmdline"
    command = script(
        f'if {searching}; then {SLOW_UNLESS_FAST}; elif [ "$FAST" ]; then sleep 0.2; fi'
    )
    result = tune(*command, *asking(model), flags=["--try", "FAST=1"])
    assert result.facts["verdict"] == "unchanged"
    assert result.facts["ratio"] is None
    assert shlex.split(result.facts["command"]) == list(map(str, [*command, *asking(model)]))
    assert outcomes(result)["FAST=1"] == "unconfirmed"
    assert result.findings["not-confirmed"]["command"].startswith("env FAST=1 ")


def test_fast_settings_that_are_wrong_lossy_or_broken_are_refused(model):
    slight = "factor by=1.02 op=MUL_MAT tensor=ffn_up-2"
    tries = {
        f"FAST=1 KERNEL_FAULT='{slight}'": "wrong",
        "FAST=1 KERNEL_FAULT='factor by=-1 op=FLASH_ATTN_EXT'": "wrong",
        "FAST=1 KERNEL_FAULT='nan op=MUL_MAT tensor=result_output' --poll 1": "wrong",
        "FAST=1 -ctk q8_0": "lossy",
        "FAST=1 CRASH=1": "failed",
        "FAST=1 SHORT=1": "other work",
        "FAST=1 NARROW=1": "other work",
        "FAST=1 LLAMA_ARG_CACHE_TYPE_V=q8_0": "lossy",
        "FAST=1 --rope-freq-base 9999": "lossy",
    }
    command = script(
        f'[ -z "$CRASH" ] || kill -SEGV $$\n{SLOW_UNLESS_FAST}',
        after="${SHORT:+-n 6} ${NARROW:+-c 256}",
    )
    flags = [word for line in tries for word in ("--try", line)]
    fault = [f"{name}={value}" for name, value in planted("none op=ADD").items()]
    result = tune("env", *fault, *command, *asking(model), "--ignore-eos", flags=flags)
    rows = result.tables["changes"][: len(tries)]
    assert [row["outcome"] for row in rows] == list(tries.values())
    assert "FAST" not in result.facts["command"]
    assert rows[0]["ratio"] < 1
    assert rows[0]["kl_mean"] < 0.001, "the logits alone would have let it pass"
    assert re.search("MUL_MAT on CPU gives wrong values, first in ffn_up-2", rows[0]["why"])
    assert rows[1]["kl_mean"] > 0.1
    assert "139" in rows[4]["why"]
    assert "6 tokens, where that had 12" in rows[5]["why"]
    assert "context of 256 tokens" in rows[6]["why"]
    assert {"setting-wrong", "setting-dropped"} <= set(result.findings)


def test_a_gain_without_a_kl_divergence_says_so(model):
    command = [*script(SLOW_UNLESS_FAST, "llama-bench"), "-m", model, "-p", 8, "-n", 4, "-r", 1]
    result = tune(*command, "-t", 1, flags=["--try", "FAST=1"])
    assert (result.facts["verdict"], result.facts["kl_mean"]) == ("faster", None)
    assert "kl-unknown" in result.findings


def test_max_kl_allows_a_lossy_model_up_to_its_limit(model, generate):
    smaller, other = generate("--type", "q8_0"), generate("--seed", 1)
    command = script(f'case "$*" in *{model}*) sleep 0.7;; *-ctk*) exit 1;; esac')
    flags = ["--max-kl", 0.05, "--try", f"-m {other}", "--try", f"--model={smaller}"]
    result = tune(*command, *asking(model), "--temp", 0, flags=flags)
    rows = result.by("changes", "change")
    assert rows[f"-m {other}"]["outcome"] == "lossy"
    assert rows[f"-m {other}"]["kl_mean"] > 0.05
    assert "-ctk q8_0 -ctv q8_0" in rows
    pasted = shlex.split(result.facts["command"])
    assert after(pasted, "-m") == str(smaller)

    record(
        *ONE_CPU,
        program("llama-completion"),
        *asking(model),
        "--temp",
        0,
        flags=["--logits", "-o", "a"],
    )
    record(*pasted, flags=["--logits", "--follow", "a", "-o", "b"])
    measured = Result(sonde("diff", "a", "b", "--format", "json").stdout).facts["kl_mean"]
    assert result.facts["kl_mean"] == pytest.approx(measured) != 0


def test_a_memory_limit_is_kept_or_said_to_be_out_of_reach(model):
    """A token takes 1 kB of KV cache, and about half of that in q8_0."""
    command = [*script(), *asking(model), "-c", 100_000]
    record(*command)
    limit = report().facts["peak_resident_bytes"] - 25_000_000
    flags = ["--max-memory", f"{limit // 1024}K"]
    refused = tune(*command, flags=[*flags, *ONLY_PLAN], status=1)
    assert "over-memory" in refused.findings
    assert refused.facts["verdict"] == "unchanged"
    result = tune(*command, flags=[*flags, "--max-kl", 0.01])
    assert result.facts["verdict"] in {"smaller", "faster"}
    assert result.facts["peak_bytes"] <= limit
    assert after(shlex.split(result.facts["command"]), "-ctk") == "q8_0"


def test_the_command_can_be_pasted_from_a_narrow_terminal_and_has_no_secret(model):
    prompt = 'it\'s  "a" <b>\n\t$HOME `date` \\ é the key: lost'
    command = [*script(SLOW_UNLESS_FAST, after="-lv 0"), *asking(model, prompt), "-hft", "hunter2"]
    with in_terminal(*TUNE, "--try", "FAST=1", "--", *command, columns=70) as terminal:
        shown = terminal.read_until()
    assert re.search(r"\d+:\d\d left · confirming", shown)
    assert "hunter2" not in shown
    line = shown.splitlines()[-1]
    assert "é" in line
    words = run("bash", "-c", f"printf '%s\\0' {line}", env={"HF_TOKEN": "hunter2"}).stdout
    assert words.split("\0")[: len(command) + 2] == ["env", "FAST=1", *map(str, command)]
    assert "HF_TOKEN" in run("bash", "-c", line, status=None, env={"HF_TOKEN": ""}).stderr


def interrupted(model, *flags):
    """Ctrl-C comes during the confirmation, whose runs keep no logits."""
    hang = "grep -q -e --logits /proc/$PPID/cmdline || { echo $$ >pid; exec sleep 300; }"
    command = [*script(f"{hang}\n{SLOW_UNLESS_FAST}"), *asking(model, "<b>")]
    with started(*TUNE, "--try", "FAST=1", *flags, "--", *command) as process:
        wait_until(lambda: process.poll() or (Path("pid").exists() and Path("pid").read_text()))
        process.send_signal(signal.SIGINT)
        shown = process.communicate(timeout=TIMEOUT)[0]
        assert process.returncode == 130
        assert is_gone("pid")
    return shown


@pytest.mark.parametrize("form", ["csv", "markdown", "html"])
def test_ctrl_c_gives_the_best_so_far_in_every_format(model, form):
    shown = interrupted(model, "--format", form)
    if form == "csv":
        facts = next(csv.DictReader(shown.splitlines()))
        assert (facts["verdict"], facts["ratio"]) == ("unconfirmed", "")
        assert facts["command"].startswith("env FAST=")
    elif form == "markdown":
        assert re.search(r"no new runs have confirmed:\*\*\n\n    env FAST=.* -p '<b>' ", shown)
    else:
        assert re.search(r'"command":"env FAST=[^"<]*"', shown)


def plan(*command, flags=(), **options):
    result = tune(*command, flags=[*ONLY_PLAN, *flags], **options)
    assert "out-of-time" in result.findings
    assert result.facts["verdict"] == "unchanged"
    return list(outcomes(result))


def test_the_plan_follows_the_profile_and_the_variables(model):
    command = [*ONE_CPU, program("llama-completion"), *asking(model, PROMPT * 4)]
    assert plan(*command) == ["-fa off"]
    assert plan(*command, "--batch_size", 8, "-fa", "off") == ["-b 512", "-fa on"]
    variables = {"LLAMA_ARG_UBATCH": "2", "LLAMA_ARG_REPACK": "0"}
    assert plan(*command, env=variables) == ["-ub 512", "without LLAMA_ARG_REPACK", "-fa off"]


def test_a_chat_gets_one_turn_and_a_program_without_logits_is_planned_too(model):
    assert "-fa off" in plan(*ONE_CPU, program("llama-cli"), "-m", model, "-p", "Hi", "-n", 4)
    bench = [program("llama-bench"), "-m", model, "-p", 8, "-n", 4, "-r", 1, "-t", 1]
    assert plan(*ONE_CPU, *bench) == ["-fa 1"]


@pytest.mark.heavy
def test_an_idle_gpu_is_offered_layers(generate):
    command = [*ONE_CPU, program("llama-completion", 9222), *asking(generate("--experts", 4))]
    offered = plan(*command, "-ngl", 0, env=lavapipe())
    assert {"-ngl 5", "-ngl 3", "-ngl 5 --cpu-moe"} <= set(offered)
    assert plan(*command, "-ngl", 0, env={"GGML_VK_VISIBLE_DEVICES": ""}) == ["-fa off"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "no command to tune"),
        ("--goal speed -- true", 2, "unknown goal"),
        ("--max-kl lots -- true", 2, "in nats"),
        ("--max-memory lots -- true", 2, "takes a size"),
        ("-- true", 2, "does not list llama.cpp's options"),
        ("-- ./missing", 2, "could not start ./missing"),
        ("-- llama-server -m model.gguf", 2, "needs --traffic"),
        ("-- llama-cli -m model.gguf", 2, "would wait for you to type"),
        ("--traffic missing -- llama-server", 2, "cannot open missing"),
        ("--try=--warp -- llama-completion -p Hi", 2, "has no option '--warp'"),
        ("--try=-fa -- llama-completion -p Hi", 2, "takes [on|off|auto] after -fa"),
        ("--try '--temp 0' -- llama-completion -p Hi", 2, "may not change --temp"),
        ("--try LLAMA_ARG_TOP_K=1 -- llama-completion -p Hi", 2, "may not change LLAMA_ARG_TOP_K"),
        ("--try '!--warp' -- llama-completion -p Hi", 2, "has no option '--warp'"),
        ("-- llama-completion -f /dev/stdin", 2, "can be read only once"),
        ("-- llama-completion -f pipe", 2, "pipe can be read only once"),
        ("-- 'llama-completion -p Hi'", 2, "without quotes"),
        ("--try '-c 64' -- llama-completion -p Hi", 2, "may not change -c"),
        ("--goal tokens -- llama-completion -m model.gguf -p Hi -n 1", 2, "gives no tokens_per_s"),
        ("-- llama-completion -m missing.gguf -p Hi", 1, "missing.gguf"),
        ("-- llama-completion --model=model.gguf -p Hi", 1, "invalid argument: --model="),
    ],
)
def test_what_cannot_be_tuned_is_named(model, words, status, message):
    Path("model.gguf").symlink_to(model)
    os.mkfifo("pipe")
    server = program("llama-server")
    env = environment_for([server], {"PATH": f"{server.parent}:{os.environ['PATH']}"})
    done = sonde("tune", *shlex.split(words), status=status, env=env)
    assert message in done.stdout + done.stderr


def recorded_traffic(folder, model, clients, **options):
    trace = folder / "traffic.sonde"
    with llama_server(model, ["-o", trace], ["-np", 1], **options) as (process, complete):
        answers = clients(complete)
        stop(process)
    return trace, answers


# Of llama_decode: after the first token of a server's first request, and before its fortieth.
EARLY_CALL = 20


@pytest.fixture(scope="module")
def crowd(tmp_path_factory, model):
    """Three clients call while a fourth has the one slot, in which it is held up for a second."""

    def clients(complete):
        def ask(word, tokens):
            call = http.client.HTTPConnection("127.0.0.1", complete.port, timeout=TIMEOUT)
            body = {"prompt": word, "n_predict": tokens, "ignore_eos": True, "stream": True}
            call.request("POST", "/completion", json.dumps(body))
            return calls.enter_context(contextlib.closing(call))

        with contextlib.ExitStack() as calls:
            first = ask("Once", 300).getresponse()
            assert first.readline().startswith(b"data: ")
            others = [ask(word, 40) for word in ("dog", "cat", "bird")]
            first.read()
            for call in others:
                call.getresponse().read()

    held = os.environ | slow_host(10**9, at=EARLY_CALL)
    trace, _ = recorded_traffic(tmp_path_factory.mktemp("crowd"), model, clients, env=held)
    rows = sorted(
        report("requests", trace=trace).tables["requests"], key=lambda row: row["start_ns"]
    )
    assert [row["generated_tokens"] for row in rows] == [300, 40, 40, 40]
    assert rows[-1]["start_ns"] < rows[0]["start_ns"] + rows[0]["total_ns"]
    return trace


def test_a_server_gets_slots_for_its_clients_and_keeps_its_address(model, crowd):
    """With one slot, the first request is held up, and so the others wait for their first token."""
    held = f'case "$*" in *"-np 1 "*) {exporting(slow_host(400_000_000, at=EARLY_CALL))};; esac'
    Path("server.log").write_text("the log of the server that is in use")
    with socket.create_server(("127.0.0.1", 0)) as in_use:
        port = str(in_use.getsockname()[1])
        command = [*script(held, "llama-server"), "-m", model, "-t", 1, "-np", 1, "-c", 4096]
        own = [
            "--port",
            port,
            "--api-key",
            "hunter2",
            "--api-prefix",
            "/a",
            "--log-file",
            "server.log",
        ]
        variables = {"LLAMA_ARG_HOST": "localhost", "http_proxy": f"http://127.0.0.1:{port}"}
        flags = ["--traffic", crowd, "--goal", "ttft"]
        result = tune(*command, *own, flags=flags, env=variables)
    assert result.facts["verdict"] == "faster"
    assert (result.facts["metric"], result.facts["replayed_requests"]) == ("ttft_ns", 4)
    pasted = shlex.split(result.facts["command"])[len(ONE_CPU) :]
    assert [after(pasted, name) for name in ("-np", "-c", "--port")] == ["4", "4096", port]
    assert "--kv-unified" in pasted
    assert after(pasted, "--api-key") == "${LLAMA_API_KEY:?}"
    for line in Path("runs").read_text().splitlines():
        assert after(line.split(), "--host") == "127.0.0.1"
        assert after(line.split(), "--port") != port
    assert Path("server.log").read_text() == "the log of the server that is in use"


def test_slots_that_cannot_share_the_context_each_keep_theirs(model, crowd):
    command = [*ONE_CPU, program("llama-server"), "-m", model, "-t", 1, "-np", 1, "-c", 512]
    assert plan(*command, flags=["--traffic", crowd])[0] == "-np 4 -c 2048"


@pytest.mark.heavy
def test_an_old_build_is_tuned_in_its_own_spellings(model, crowd):
    command = [*ONE_CPU, program("llama-server", 5649), "-m", model, "-t", 1, "-c", 2048]
    offered = plan(*command, "-md", model, flags=["--traffic", crowd])
    assert {"without -md", "-np 4 -c 8192", "--flash-attn"} <= set(offered)
    assert any(change.startswith("--draft-max ") for change in offered)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_server_is_left_behind(model, crowd, ending):
    """`deaf` outlives SIGTERM, as llama-server does when its handler deadlocks."""
    deaf = "(trap '' TERM; exec sleep 400) & echo $! >deaf" if ending == signal.SIGKILL else ""
    server = script(f"echo $$ >pid; {deaf}", "llama-server", after="2>log")
    command = [*server, "-m", model, "-t", 1]
    with started(
        *TUNE, "--traffic", crowd, "--", *command, env=os.environ | {"TMPDIR": "."}
    ) as process:
        log = Path("log")
        wait_until(
            lambda: process.poll() or (log.exists() and "processing task" in log.read_text())
        )
        process.send_signal(ending)
        assert process.wait(TIMEOUT) == (130 if ending == signal.SIGINT else -ending)
        if ending == signal.SIGKILL:
            wait_until(lambda: is_gone("pid") and is_gone("deaf"))
        assert is_gone("pid")


def bench(*words, **options):
    return Result(sonde("bench", "--format", "json", *words, **options).stdout)


@pytest.fixture(scope="module")
def chat(tmp_path_factory, model):
    """Each turn has all before it, with answers that were drawn at random."""

    def clients(complete):
        prompt, answers = PROMPT * 3, []
        for tokens in 5, 9, 7:
            answers.append(complete(prompt, tokens, temperature=1, return_tokens=True))
            prompt += answers[-1]["content"] + " and then"
            time.sleep(0.1)
        return answers

    return recorded_traffic(tmp_path_factory.mktemp("chat"), model, clients)


def test_bench_replays_prompts_lengths_and_turns(model, chat):
    trace, answers = chat
    server = shlex.join(
        map(str, [*script(name="llama-server", after="2>>$LOG"), "-m", model, "-t", 1])
    )
    commands = [f"LOG=a {server}", f"LOG=$NAME {server} --no-cache-prompt"]
    result = bench(
        "--traffic",
        trace,
        "--runs",
        2,
        "--metric",
        "total",
        *commands,
        env={"NAME": "b"},
        status=None,
    )
    assert (result.facts["metric"], result.facts["pairs"]) == ("total_ns", 2)
    measured = {row["metric"] for row in result.tables["comparisons"]}
    assert {"total_ns", "ttft_ns", "tokens_per_s", "throughput", "peak_bytes"} <= measured

    def counts(log, phase):
        return list(
            map(int, re.findall(rf"{phase} eval time =.*?/ +(\d+) tokens", Path(log).read_text()))
        )

    assert counts("a", "prompt") == [answer["timings"]["prompt_n"] for answer in answers] * 2
    assert counts("b", "prompt") == [answer["tokens_evaluated"] for answer in answers] * 2
    assert counts("a", " ") == counts("b", " ") == [5, 9, 7] * 2


def test_a_request_that_came_during_another_is_sent_as_late_again(model):
    """The first takes over a second, in which one worker is kept busy."""
    slow, arguments = slow_worker(1_500_000_000, at=400), ["-t", 2, "-np", 3]
    with llama_server(model, arguments=arguments, env=os.environ | slow) as (process, complete):
        later = threading.Timer(0.8, complete, ["dog", 1])
        later.start()
        complete("Once", 12)
        later.join()
        stop(process)
    # The log's own times show when the server's threads read each request.
    server = [*script(name="llama-server", after="-v 2>log"), "-m", model, *arguments]
    bench("--traffic", "trace.sonde", "--runs", 1, shlex.join(map(str, server)), env=slow)
    posted = re.findall(r"(?m)^0\.(\d+\.\d+).* new task, id = \d+/1,", Path("log").read_text())
    assert len(posted) == 2
    assert float(posted[1]) - float(posted[0]) > 0.2


def test_a_cache_that_is_off_and_a_draft_are_tried_first(model, chat):
    command = [*ONE_CPU, program("llama-server"), "-m", model, "-t", 1, "--no-cache-prompt"]
    draft = ["-md", model, "--spec-type", "draft-simple", "--spec-draft-p-min", 0]
    offered = plan(*command, *draft, flags=["--traffic", chat[0]])
    assert offered[:2] == ["without --no-cache-prompt", "without -md and --spec-type"]


def test_drafting_that_drafts_nothing_is_not_raced_and_nothing_beats_the_command(model, chat):
    """Drafts are tried only if decoding has a tenth of the time, so each token is slowed."""
    command = [
        *script(exporting(slow_worker(50_000, worker=0)), "llama-server"),
        "-m",
        model,
        "-t",
        1,
    ]
    Path("llama-server").write_text(Path("llama-server").read_text().replace("*ngram* | ", ""))
    shown = run(*TUNE, "--traffic", chat[0], "--", *command).stdout
    assert re.search(r"--spec-type ngram-simple +no effect +\S+ +1 ", shown)
    assert shown.endswith("nothing beats your command, of 2 changes\n")


def test_a_server_that_refuses_a_request_gets_no_verdict(model, crowd):
    server = f"{program('llama-server')} -m {model} -t 1 -np 1 -c 256"
    result = bench("--traffic", crowd, server, status=1)
    assert re.search(
        r"gave \d+ of the 300 tokens of request \d", result.findings["run-failed"]["message"]
    )


def test_traffic_that_cannot_be_replayed_is_named(model, crowd):
    server = f"{program('llama-server')} -m {model}"

    def refusal(trace, command=server):
        return sonde("bench", "--traffic", trace, command, status=2).stderr

    record("true")
    assert "has no requests" in refusal("trace.sonde")
    record(program("llama-completion"), *asking(model), flags=["--no-text"])
    assert "without --no-text" in refusal("trace.sonde")
    assert "is no server" in refusal(crowd, str(program("llama-completion")))
    assert "leave out pipes" in refusal(crowd, "llama-server | tee log")


@pytest.mark.heavy
def test_traffic_is_not_sent_to_a_model_with_another_vocabulary(crowd, trained_model):
    server = f"{program('llama-server')} -m {trained_model} -c 512 --no-warmup"
    message = bench("--traffic", crowd, server, status=1).findings["run-failed"]["message"]
    assert "a vocabulary of 49152 tokens" in message
