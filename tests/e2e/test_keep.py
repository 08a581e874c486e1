"""`record --keep`: weeks of requests in bounded room.

The truth for what was reduced is the raw events. The recorded program makes a second link to each
part, so that the same recording can also be read with nothing reduced.
"""

import contextlib
import os
import random
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from clients import accounts, at_once, served
from harness import (
    FIXTURES,
    ROOT,
    TIMEOUT,
    TRACE,
    UNSANITIZED,
    Result,
    events,
    record,
    recording,
    reply,
    report,
    run,
    sonde,
    wait_until,
)
from servers import collector

pytestmark = pytest.mark.alone

KEPT = Path("trace.sonde.kept")
RAW = Path("raw.sonde")
LIMIT = 2 << 20
UNTIMED, AFTER_SLOW = 1, 3
SMALL = ["--keep", "2M", "--buffer", "64K", "--lossless", "-q"]

# Two requests are always in flight, so no part begins between requests.
TRAFFIC = """
import contextlib, ctypes, os, random, signal, sys, time
from pathlib import Path
from engine import Model, Part, Request, library

count, length, *more = sys.argv[1:]
model, chance, running = Model("toy"), random.Random(1), []
Path("raw.sonde.kept").mkdir(exist_ok=True)
if "idle" in more:
    with model.batch(Part(Request(model), [1, 2, 3], 0)):
        pass
for number in range(int(count)):
    request = Request(model)
    library().sonde_request_arrived(request.handle, ctypes.c_uint64(chance.randrange(10**6)))
    if "fault" in more and number == 3:
        time.sleep(0.6)
    prompt = [chance.randrange(1000) for _ in range(chance.randrange(5, 40))]
    with model.batch(Part(request, prompt, 0)):
        pass
    running.append([request, request.sample(7), len(prompt)])
    for step in range(int(length)):
        with model.batch(*(Part(own, [token], at) for own, token, at in running)):
            if "slow" in more and (number, step) == (20, 2):
                time.sleep(0.5)
            if "fault" in more and (number, step) == (5, 0):
                library().sonde_execution_failed(request.handle, b"it broke", None)
        for each in running:
            each[1:] = each[0].sample(chance.randrange(1000)), each[2] + 1
    if len(running) == 2:
        running[0][0].end(chance.choice(["stop", "limit", "cancelled"]))
        running.pop(0)[0].free()
    for part in Path("trace.sonde.kept").glob("events-*") if "link" in more else []:
        with contextlib.suppress(OSError):
            os.link(part, f"raw.sonde.kept/{part.name}")
if "die" in more:
    os.kill(os.getpid(), signal.SIGKILL)
"""


def traffic(*arguments):
    Path("traffic.py").write_text(TRAFFIC)
    return ["env", f"PYTHONPATH={ROOT}/tests/e2e", sys.executable, "traffic.py", *arguments]


def link_parts():
    Path("raw.sonde.kept").mkdir(exist_ok=True)
    for part in KEPT.glob("events-*"):
        with contextlib.suppress(OSError):
            os.link(part, f"raw.sonde.kept/{part.name}")


def unreduced():
    link_parts()
    RAW.symlink_to("raw.sonde.kept/events-1.sonde")
    return RAW


def check(trace=TRACE):
    return Result(sonde("check", trace, "--format", "json", status=None).stdout)


def bytes_kept():
    return sum(path.stat().st_size for path in KEPT.iterdir())


SAME_FACTS = [
    *["requests", "cancelled_requests", "prompt_tokens", "generated_tokens", "decoded_tokens"],
    *["prefill_ns", "decode_ns", "sample_ns", "load_ns", "ttft_ns", "ttft_max_ns", "tokens_per_s"],
    *["token_p50_ns", "token_p99_ns", "token_max_ns", "queue_p50_ns", "request_tokens_per_s"],
    *["requests_per_s", "batch_fill", "events", "duration_ns", "dropped", "model"],
]


def assert_same_as_raw():
    kept, raw = report("requests"), report("requests", trace=unreduced())
    assert raw.facts["reduced_requests"] == 0 < kept.facts["reduced_requests"]
    assert kept.facts["reduced_requests"] < kept.facts["requests"]
    for table in "requests", "percentiles", "slowest_requests", "models":
        assert kept.tables[table] == raw.tables[table], table
    assert {key: kept.facts[key] for key in SAME_FACTS} == {
        key: raw.facts[key] for key in SAME_FACTS
    }
    assert sum(row["prompt_tokens"] for row in kept.tables["traffic"]) == raw.facts["prompt_tokens"]
    return kept, raw


def test_reduced_requests_give_the_figures_and_findings_that_their_events_gave():
    record(*traffic(700, 10, "link", "fault"), flags=SMALL)
    kept, raw = assert_same_as_raw()
    assert [row["request"] for row in kept.tables["requests"]] == list(range(700))
    assert kept.facts["generated_tokens"] == 700 * 21 - 10
    assert kept.facts["reduced_requests"] > 100
    assert check().findings["queued"] == raw.findings["queued"]
    failed = check().findings["execution-failed"]
    assert failed["severity"] == "error"
    assert raw.findings["execution-failed"]["message"] in failed["message"]
    assert report("requests", "--request", 3).tables["requests"] == [raw.tables["requests"][3]]
    for view in "summary", "tokens", "ops", "spans", "steps", "system":
        assert report(view).facts["requests"] == 700
    sonde("report", TRACE, "-o", "page.html")
    sonde("export", TRACE, "-o", "trace.pftrace")


def test_the_events_around_a_slow_request_outlast_their_part():
    record(*traffic(500, 10, "slow"), flags=[*SMALL, "--slow-token", "400ms"])
    assert report().facts["reduced_requests"] > 21
    assert report("requests", "--request", 20).findings["slow-requests-kept"]["request"] == 20
    tokens = report("tokens", "--request", 20, trace=KEPT / "request-20.sonde").tables["tokens"]
    assert tokens[3]["latency_ns"] >= 0.5e9


@pytest.mark.heavy
def test_the_oldest_accounts_go_at_the_limit_and_the_report_says_so():
    record(*traffic(32000, 1), flags=SMALL, timeout=5 * TIMEOUT)
    assert LIMIT / 2 < bytes_kept() <= LIMIT
    result = report("requests")
    gone = result.facts["forgotten_requests"]
    assert gone > 0
    assert [row["request"] for row in result.tables["requests"]] == list(range(gone, 32000))
    assert f"{gone:,} requests" in result.findings["oldest-forgotten"]["message"]
    refusal = report("requests", "--request", 0).findings["no-match"]["message"]
    assert f"numbered from {gone}." in refusal


def test_restarts_keep_the_history_in_few_files():
    for dies in (number == 1 for number in range(12)):
        record(*traffic(3, 2, *["die"] * dies), flags=SMALL, status=137 if dies else 0)
    result = report("requests")
    assert [row["request"] for row in result.tables["requests"]] == list(range(36))
    assert len({row["pid"] for row in result.tables["requests"]}) == result.facts["runs"] == 12
    starts = [row["start_ns"] for row in result.tables["requests"][::3]]
    assert starts == sorted(starts)
    assert "signal 9" in result.findings["killed"]["message"]
    assert len(list(KEPT.iterdir())) <= 10


def test_no_helper_can_inherit_a_lock_from_a_thread_of_the_recorder():
    with collector() as server:
        command = [UNSANITIZED, "record", *SMALL, "--gpu", "--otlp", "--", *traffic(300, 10)]
        done = run(*command, env=server.env | {"LD_PRELOAD": str(FIXTURES / "libheld_lock.so")})
    assert "wait for ever" not in done.stderr
    facts = report("requests").facts
    assert facts["requests"] == 300 > facts["reduced_requests"] > 0


def test_the_reducers_call_stacks_do_not_pass_for_the_programs():
    record(*traffic(600, 10), flags=[*SMALL, "--stacks"])
    assert report("requests").facts["reduced_requests"] > 0
    assert not [frame for frame in events("stack_frame") if frame["function"] == "reduce_all"]


@pytest.mark.heavy
def test_a_recorder_that_is_killed_leaves_each_request_once():
    known = 0
    for more_parts in 4, 2, 3:
        # The last recording may have begun several parts before the signal reached it.
        parts = part_of_link() + more_parts
        with recording(*traffic(10**6, 10), flags=SMALL) as process:
            wait_until(lambda n=parts: (KEPT / f"events-{n}.sonde").exists() or part_of_link() > n)
            assert report().facts["requests"] > known
            os.killpg(process.pid, signal.SIGKILL)
        result = report("requests")
        assert result.facts["requests"] > known
        known = result.facts["requests"]
        assert [row["request"] for row in result.tables["requests"]] == list(range(known))
        assert not {"damaged-trace", "parts-lost"} & set(result.findings)


def part_of_link():
    return int(re.findall(r"\d+", TRACE.readlink().name)[0]) if TRACE.is_symlink() else 0


def test_a_request_that_is_left_open_for_many_parts_is_not_lost():
    record(*traffic(500, 10, "idle"), flags=SMALL)
    result = report("requests")
    assert result.facts["reduced_requests"] > 100
    assert [row["request"] for row in result.tables["requests"]] == list(range(501))


def test_a_request_that_outlasts_its_parts_is_left_out_with_a_warning():
    record(*traffic(1, 20000), flags=SMALL)
    assert part_of_link() > 3
    result = report("requests")
    assert result.tables["requests"] == []
    assert result.findings["requests-left-out"]["severity"] == "warning"


def test_a_follower_goes_on_from_part_to_part():
    with collector() as server:
        record(*traffic(150, 10), flags=[*SMALL, "--otlp"], env=server.env)
        assert part_of_link() > 1
        assert len(server.requests()) == 150


@contextlib.contextmanager
def with_stopped_follower(*program):
    """Yields the recorder, the collector and the follower's pid. The program waits for a cue."""
    command = ["sh", "-c", 'echo $$; read cue; exec "$@"', "sh", *program]
    flags = [*(flag for flag in SMALL if flag != "-q"), "--otlp"]
    with (
        collector() as server,
        recording(
            *command, flags=flags, env=os.environ | server.env, stderr=subprocess.PIPE
        ) as own,
    ):
        waiting = own.stdout.readline().strip()
        children = Path(f"/proc/{own.pid}/task/{own.pid}/children").read_text().split()
        (follower,) = (int(child) for child in children if child != waiting)
        wait_until(lambda: Path(f"/proc/{follower}/fd/1").resolve() == Path("/dev/null"))
        os.kill(follower, signal.SIGSTOP)
        yield own, server, follower


def test_a_follower_says_when_parts_went_before_it_had_sent_them():
    with with_stopped_follower(*traffic(800, 10)) as (own, server, follower):
        reply(own)
        assert any("next:" in line for line in own.stderr)
        os.kill(follower, signal.SIGCONT)
        assert "went before the requests there were sent" in own.stderr.read()
        assert 0 < len(server.requests()) < 800


def test_the_follower_of_a_killed_recorder_does_not_hold_up_a_restart():
    with with_stopped_follower("true") as (own, _, _):
        own.kill()
        own.wait()
        record(*traffic(2, 2), flags=SMALL)
    assert report().facts["requests"] == 2


def test_a_command_that_cannot_start_leaves_the_recording_whole():
    record(*traffic(2, 2), flags=SMALL)
    record("./missing", flags=SMALL, status=127)
    facts = report().facts
    assert (facts["requests"], facts["complete"]) == (2, True)


def test_a_missing_part_is_reported():
    for _ in range(3):
        record(*traffic(2, 2), flags=SMALL)
    (KEPT / "events-2.sonde").unlink()
    result = report("requests")
    assert (result.facts["requests"], "parts-lost" in result.findings) == (4, True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--keep", "1K"], "at least 2M"),
        (["--keep", "lots"], "not 'lots'"),
        (["--keep", "1G", "--ring", "1M"], "--ring does not apply"),
        (["--keep", "1G", "--tensors"], "--tensors does not apply"),
    ],
)
def test_bad_flags_are_refused(flags, words):
    assert words in record("true", flags=flags, status=2).stderr
    assert not KEPT.exists()


def test_no_recording_is_written_over():
    TRACE.write_text("notes")
    with recording("cat", flags=SMALL, stderr=subprocess.PIPE):
        wait_until(TRACE.is_symlink)
        assert "another `sonde record`" in record("true", flags=SMALL, status=125).stderr
    assert Path("trace.sonde.old").read_text() == "notes"
    assert "made with --keep" in record("true", status=125).stderr


def test_every_number_of_an_account_is_stored_and_documented():
    model = ROOT / "src/tool/model"
    stored = re.findall(r"(?m)^    [A-Z]+\(([\w.]+)", (model / "account_events.c").read_text())
    documented = (ROOT / "docs/format.md").read_text().split("### Accounts")[1].split("###")[0]
    listed = re.findall(r"`([\w.]+)`", documented.split("in this order:")[1].split("\n\n")[1])
    assert listed == [name.removeprefix("account.") for name in stored]
    headers = "".join(path.read_text() for path in model.glob("*account.h"))
    structs = dict(re.findall(r"^struct (\w+) \{(.*?)^\};", headers, re.MULTILINE | re.DOTALL))

    def members(struct):
        for kind, name in re.findall(r"(?m)^    [\w ]*?(\w+) (\w+)[\[;]", structs[struct]):
            yield from (f"{name}.{inner}" for inner in members(kind)) if kind in structs else [name]

    assert len(list(members("request_account"))) > 20
    texts = {
        f"cache_miss.{side}.{part}" for side in ("now", "before") for part in ("bytes", "size")
    }
    assert set(members("request_account")) - texts <= set(listed)


def test_llama_server_has_its_operations_timed_in_a_sample(model):
    with served(model, flags=["--keep", "1G", "--slow-token", "100s"]) as client:
        answers = [client.complete(f"Story {number}", 100) for number in range(2)]
    for row, answer in zip(accounts(), answers, strict=True):
        assert row["generated_tokens"] == answer.timings["predicted_n"]
        assert row["queue_ns"] is not None
        assert row["sampling_ns"] > 0
    result = report("ops")
    assert (result.facts["passes"], result.facts["timed_passes"]) == (200, 3)
    head = next(
        row for row in result.tables["ops"] if row["phase"] == "decode" and row["count"] == 2
    )
    assert head["per_token_ns"] == head["total_ns"] // 2
    shares = sum(row["share"] for row in result.tables["ops"] if row["phase"] == "decode")
    assert shares == pytest.approx(result.facts["decode_op_coverage"], rel=0.01)
    assert "a sample: 3 of 200 passes" in sonde("report", TRACE).stdout


def test_a_token_that_is_slow_for_its_model_has_the_next_passes_timed():
    record(*traffic(30, 10, "slow"), flags=["--keep", "1G"])
    details = [event["detail"] for event in events("batch")]
    slow = 20 * 11 + 3
    assert details[slow + 1 : slow + 9] == [AFTER_SLOW] * 8
    assert details.count(UNTIMED) > len(details) / 2


@pytest.mark.heavy
def test_a_real_servers_accounts_survive_being_reduced(model):
    """With drafts, and prompts whose start changes. What it only tokenizes fills the parts."""
    sent, chance = [], random.Random(0)
    drafts = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 2]
    with served(model, "-np", 2, *drafts, flags=["--keep", "2M", "-q"]) as client:
        while part_of_link() < 5:
            prompts = [f"Turn {len(sent)}. " + f"{who} b c d " * 20 for who in "AB"]
            sent += at_once(*(partial(client.complete, prompt, 20) for prompt in prompts))
            client.post("/tokenize", {"content": chance.randbytes(4000).hex()})
            link_parts()
    kept, raw = assert_same_as_raw()
    assert [row["generated_tokens"] for row in kept.tables["requests"]] == [20] * len(sent)
    assert kept.findings["cache-miss"] == raw.findings["cache-miss"]
    assert kept.findings.get("speculation-loss") == raw.findings.get("speculation-loss")


def test_top_and_report_know_that_a_recording_in_its_fourth_part_is_running():
    with recording(*traffic(10**6, 10), flags=SMALL):
        wait_until(lambda: part_of_link() > 3)
        now = Result(sonde("top", TRACE, "--once", "--format", "json").stdout)
        assert now.facts["running"]
        assert report().facts["running"]
