"""`sonde record --stacks`: the functions that take the time outside the graph."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (
    CACHE,
    SONDE,
    TIMEOUT,
    TRACE,
    Result,
    events,
    need,
    record,
    recording,
    reply,
    report,
    run,
    sonde,
    started,
    wait_until,
)
from llama import completion, slow_host
from servers import fetch, llama_server, stop
from stacks import PROGRAM, turns_when_sampled

STACKS = ["--stacks"]
PERIOD_NS = 1e9 / 499
UNKNOWN = "(callers unknown)"


@pytest.fixture(scope="module", autouse=True)
def _perf_events_are_allowed():
    """By perf's word, so that a fault of Sonde's cannot skip these tests."""
    perf = need(shutil.which("perf") or "perf")
    if run(perf, "stat", "-e", "task-clock:u", "true", status=None).returncode != 0:
        pytest.skip("this machine forbids perf events")


def sampled_stacks(trace=TRACE):
    """Each sample, and its functions from the outermost on."""
    frames, samples = {0: ()}, []
    for event in events("stack_frame", "stack_sample", trace=trace):
        if event["type"] == "stack_frame":
            frames[event["frame"]] = (*frames[event["caller"]], event["function"])
        else:
            samples.append((event, frames[event["frame"]]))
    return samples


def functions(result, phase):
    return {row["function"]: row for row in result.tables["functions"] if row["phase"] == phase}


@pytest.fixture(scope="module")
def wide_model(generate):
    """A token takes it some milliseconds."""
    return generate("--layers", 4, "--hidden", 512, "--ffn", 1024)


def test_a_slow_function_between_tokens_is_named_with_its_share(wide_model):
    command = completion(wide_model, tokens=161, build=9222)
    done = record(*command, flags=STACKS, env=slow_host(4_000_000, counted=160))
    told = re.search(r"planted (\d+) to (\d+) ns in (\d+)", done.stderr)
    least_ns, most_ns, elapsed_ns = map(int, told.groups())
    result = report("stacks")
    hottest = result.tables["functions"][0]
    assert (hottest["phase"], hottest["function"]) == ("decode", "planted_slow_function")
    assert hottest["library"] == "libslow_host.so"
    assert hottest["callers"] == "planted_caller ← llama_decode ← common_prompt_batch_decode"
    assert least_ns / elapsed_ns - 0.03 < hottest["share"] < most_ns / elapsed_ns + 0.03
    assert (
        0.9 * least_ns < hottest["time_ns"] < 1.1 * most_ns
    )  # since a busy machine shrinks shares
    (request,) = result.tables["stack_requests"]
    assert request["function"] == "planted_slow_function"

    # The graphs were sampled too, and are left out. So is the worker, which waits between them.
    assert result.facts["stack_samples"] > 1.2 * len(sampled_stacks())
    libraries = {row["library"] for row in result.tables["functions"] if row["phase"] == "decode"}
    assert not [name for name in libraries if re.match(r"libg?omp", name or "")]
    assert not [row for row in result.tables["functions"] if "vec_dot" in row["function"]]

    assert re.search(
        r"outside the graph: .*% of decode · .*% in planted_slow_function", done.stderr
    )
    finding = result.all_findings.get("outside-graph")
    assert bool(finding) == (result.facts["decode_outside_graph"] >= 0.1)
    assert not finding or finding["function"] == "planted_slow_function"


def test_a_healthy_run_has_no_finding_and_the_same_output(model):
    command = completion(model, tokens=100, threads=1)
    assert record(*command, flags=STACKS).stdout == run(*command).stdout
    result = report()
    assert result.facts["stack_samples"] > 0
    assert "outside-graph" not in result.all_findings


def test_the_function_that_held_up_one_token_is_its_cause(model):
    command, env = completion(model, threads=1, build=9222), slow_host(300_000_000, at=10)
    record(*command, flags=STACKS, env=env)
    slowest = report("tokens").tables["slowest_tokens"][0]
    # On a busy machine, the thread may have waited for a CPU even longer.
    assert slowest["cause"] in {"the program, in planted_slow_function", "waiting for a CPU"}
    token = str(slowest["token"])
    inside = functions(report("stacks", "--tokens", token), "decode")
    assert inside["planted_slow_function"]["time_ns"] > 200e6
    before = report("stacks", "--tokens", f"0-{slowest['token'] - 1}")
    assert "planted_slow_function" not in functions(before, "decode")


def test_a_grammar_and_a_template_are_charged_to_their_requests(trained_model):
    letters = {"grammar": 'root ::= ([qxz] [0-9] "~")+', "temperature": 1, "seed": 1}
    chat = {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}
    with llama_server(trained_model, STACKS, ["-c", 512], build=9222) as (process, complete):
        complete("One", 3)
        complete("Two", 6, ignore_eos=False, **letters)
        complete("Three", 1, much_to_parse=[0.5] * 200_000)
        # This is far too long for the context, so its client does all that is done for it.
        long_chat = {"messages": chat["messages"] * 300 + chat["messages"][:1]}
        fetch(f"http://127.0.0.1:{complete.port}/v1/chat/completions", long_chat)
        stop(process)

    def names(phase, *flags):
        return " ".join(functions(report("stacks", *flags), phase))

    assert "llama_grammar_apply_impl" in names("decode", "--request", 1)
    assert "llama_grammar_apply_impl" not in names("decode", "--request", 0)
    assert "common_chat_templates_apply" in names("clients")
    assert "common_chat_templates_apply" not in names("decode") + names("prefill")
    by_request = report("stacks").by("stack_requests", "request")
    assert by_request[1]["decode_ns"] > by_request[0]["decode_ns"]
    assert by_request[2]["client_ns"] > by_request[0]["client_ns"] + by_request[1]["client_ns"]
    assert "nlohmann" in names("clients", "--request", 2)


def paths_to(leaf):
    return {stack[: stack.index(leaf)] for _, stack in sampled_stacks() if leaf in stack}


def own(path):
    """Without libc's functions, whose names depend on its debug file."""
    known = {UNKNOWN, *re.findall(r" [Tt] (\w+)", run("nm", PROGRAM).stdout)}
    return tuple(name for name in path if name in known)


ALL_PATHS = {
    ("main", "call_in_all_ways", "plain"),
    ("main", "call_in_all_ways", "realigned"),
    ("main", "call_in_all_ways", "raises", "in_handler"),
    ("main", "call_in_all_ways", "in_child"),
    ("in_thread",),
    (UNKNOWN, "huge_frame"),
    (UNKNOWN, "without_tables"),
}
RECORD = [SONDE, "record", *STACKS]


def run_until_sampled(*command, leaf="leaf", paths=ALL_PATHS):
    """A recorder that is held up misses a call, so the program goes on until the trace has as many
    paths as there are. Returns what the recorder said."""
    with started(*command, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == "running\n"
        wait_until(lambda: len(paths_to(leaf)) >= len(paths))
        said = process.communicate("\n", TIMEOUT)[1]
        assert process.returncode == 0, said
    return said


def test_callers_are_right_or_unknown_in_threads_and_children():
    said = run_until_sampled(*RECORD, "--", "sh", "-c", f"{PROGRAM}; true")
    assert set(map(own, paths_to("leaf"))) == ALL_PATHS
    assert "nothing was recorded" not in said


def test_a_worker_is_left_alone_once_it_is_known():
    paths = {("main", "work_with_worker", "plain")}
    run_until_sampled(*RECORD, "--", PROGRAM, "worker", paths=paths)
    assert paths_to("leaf") == paths
    assert not paths_to("ggml_graph_compute_secondary_thread")
    assert report().facts["stack_samples"] - len(sampled_stacks()) == 1


def test_a_stripped_function_gets_its_offset_and_the_trace_needs_no_files():
    start = int(re.search(r"(\w+) t leaf\n", run("nm", PROGRAM).stdout)[1], 16)
    run("strip", "-o", "stripped", PROGRAM)
    leaf = f"stripped+{start:#x}"
    run_until_sampled(*RECORD, "--no-text", "--", "./stripped", leaf=leaf)
    Path("stripped").unlink()
    hottest = report("stacks").tables["functions"][0]
    assert (hottest["function"], hottest["library"]) == (leaf, "stripped")
    assert {"plain", "realigned"} < {path[-1] for path in paths_to(hottest["function"])}


def test_a_user_without_privileges_gets_the_same_stacks():
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("this machine does not have the usual setting")
    # Without its capabilities, root is like any other user to perf events.
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    run_until_sampled(*drop, *RECORD, "--", PROGRAM)
    assert set(map(own, paths_to("leaf"))) == ALL_PATHS
    assert report("stacks").facts["stacks_include_kernel"] is False


def test_where_perf_events_are_forbidden_the_recording_goes_on_and_says_what_allows_them():
    """strace refuses the call as Docker's usual seccomp profile does."""
    refusing = ["strace", "-o", "/dev/null", "-e", "inject=perf_event_open:error=EPERM", SONDE]
    env = {"ASAN_OPTIONS": f"{os.environ['ASAN_OPTIONS']}:detect_leaks=0"}
    done = run(*refusing, "record", *STACKS, "--", PROGRAM, "turns", env=env)
    assert "--cap-add PERFMON" in done.stderr
    result = report()
    assert result.counts() == {"turns": (1, 0)}
    assert "perf_event_paranoid" in result.findings["no-stacks"]["hint"]

    refused = Result(run(*refusing, "doctor", "--format", "json", env=env).stdout)
    assert refused.by("checks", "check")["call stacks"]["available"] is False
    allowed = Result(sonde("doctor", "--format", "json").stdout)
    assert allowed.by("checks", "check")["call stacks"]["available"] is True


def total_ns(result, function):
    return functions(result, "other").get(function, {"total_ns": 0})["total_ns"]


@pytest.mark.skipif(
    tuple(map(int, re.findall(r"\d+", os.uname().release)[:1])) < (6,),
    reason="older kernels tell of lost samples only before the next one",
)
def test_samples_that_find_no_room_are_counted():
    with turns_when_sampled(bursts=10) as process:
        process.send_signal(signal.SIGSTOP)
        reply(process)
        burnt_ns = int(process.stdout.readline())
        process.send_signal(signal.SIGCONT)
        process.wait()
    result = report("stacks")
    lost_ns = result.facts["lost_stack_samples"] * PERIOD_NS
    assert total_ns(result, "after_line") < 0.6 * burnt_ns
    assert total_ns(result, "after_line") + lost_ns > 0.8 * burnt_ns
    assert result.findings["lost-samples"]["severity"] == "warning"


def test_nothing_is_sampled_while_the_recording_is_paused():
    with turns_when_sampled() as process:
        process.communicate("\n")
    result = report("stacks")
    assert total_ns(result, "before_line") == 0 < total_ns(result, "after_line")


def snapshot_once_waiting(process):
    process.stdout.readline()
    process.send_signal(signal.SIGUSR1)
    while not (told := re.search(r"wrote the snapshot (\S+)", process.stderr.readline())):
        assert process.poll() is None
    return told[1]


def test_a_flight_recorder_puts_the_samples_so_far_into_each_file():
    with recording(
        PROGRAM, "turns", flags=[*STACKS, "--ring", "1M"], stderr=subprocess.PIPE
    ) as process:
        snapshot_once_waiting(process)  # by which the recorder has heard of the program
        process.stdin.write("+")
        process.stdin.flush()
        path = snapshot_once_waiting(process)
        process.communicate("\n")
    snapshot, whole = report("stacks", trace=path), report("stacks")
    assert total_ns(snapshot, "after_line") == 0 < total_ns(whole, "after_line")
    assert total_ns(snapshot, "before_line") == total_ns(whole, "before_line") > 0


def test_each_part_of_a_kept_recording_names_its_own_samples(model):
    flags, env = [*STACKS, "--keep", "2M"], slow_host(500_000)
    with llama_server(model, flags, build=9222, env=env) as (process, complete):
        wait_until(lambda: complete("Once", 100) and list(Path().glob("*.kept/events-3.sonde")))
        complete("Once", 200)
        stop(process)
    last = Path(TRACE).resolve()
    shutil.copy(last, "alone.sonde")
    assert any("planted_slow_function" in stack for _, stack in sampled_stacks("alone.sonde"))
    result = report("stacks")
    assert result.tables["functions"][0]["function"] == "planted_slow_function"
    assert "(unknown code)" not in functions(result, "decode")


SCRIPT = """
import os, time
def render_template():
    end = time.process_time() + 0.2
    while time.process_time() < end:
        sum(range(10000))
def serve():
    render_template()
serve()
print(os.getpid())
"""


def test_python_functions_are_named_where_python_writes_its_map():
    Path("server.py").write_text(SCRIPT)
    python = need(CACHE / "torch/bin/python3")
    done = record(python, "-S", "server.py", flags=STACKS, env={"PYTHONPERFSUPPORT": "1"})
    Path(f"/tmp/perf-{int(done.stdout)}.map").unlink()
    hottest = report("stacks").tables["functions"][0]
    assert (hottest["function"], hottest["library"]) == ("render_template", "server.py")
    assert hottest["callers"].startswith("serve ← <module>")
