"""What release 0.1.0 wrote reads as it did then, and a program built for it still runs."""

import re

import pytest

import released
from harness import BUILD, TRACE, report, run
from released import RELEASE

# Where the release was wrong: patterns for SUBJECT/COMMAND/KEY…, each with its reason.
CORRECTED = [
    # Sequences that share a prompt: their first tokens all went to the one that computed it, whose
    # next token was then timed from the last of them. In OTLP the others had no prompt.
    r"batched/.*/facts/token_(p\d+|max)_ns",
    r"batched/tokens.*/tables/(slowest_tokens|tokens/\d+/latency_ns|requests/0/mean_latency_ns)",
    r"batched/(chrome/contents/B token/3/ts|sqlite/contents/(tokens|slices/token)/3/\w+_ns)",
    r"batched/(sqlite/contents/slices/request/0/self_ns|otlp/contents)",
    # A token got the number of the latest pass, even if that was another request's.
    r"engine-threads/.*/some/\d+(/args)?/token",
    r"engine-threads/tokens.*/tables/slowest_tokens/\d+/(token|cause|cause_ns)",
    # A request whose beginning was overwritten was in OTLP, but not in the count.
    r"v1-memory/.*/facts/requests",
    # Each process had a request 0 here, and only here.
    r"two-processes/jsonl/contents/sequence/\d+/request",
]
# The words of a finding are free to change.
WORDS = r".*/check/tables/findings/\d+/message"


def differences(now, then, path):
    """Later versions may add keys."""
    if any(re.fullmatch(pattern, path) for pattern in (*CORRECTED, WORDS)):
        return
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(now.get(key, "(absent)"), value, f"{path}/{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(now) == len(then):
        for index, pair in enumerate(zip(now, then, strict=True)):
            yield from differences(*pair, f"{path}/{index}")
    elif now != (pytest.approx(then) if isinstance(then, float) else then):
        yield f"{path}: was {then!r:.200}, is {now!r:.200}"


@pytest.mark.parametrize("subject", released.SUBJECTS, ids=lambda path: path.stem)
def test_every_released_key_keeps_its_value(subject):
    changed = list(differences(released.answers(subject), released.stored(subject), subject.stem))
    assert not changed, "\n".join(changed)


def compile_program():
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsonde", "-lsonde-read"]
    run("cc", "-I", RELEASE / "include", RELEASE / "program.c", *libraries, "-o", "program")
    return "./program"


def test_the_program_calls_all_that_the_release_declared():
    headers = [path for path in RELEASE.glob("include/sonde/*.h") if path.name != "ggml.h"]
    declared = r"(?m)^SONDE_(?:API|EXTERN) [^(;]*?(sonde_\w+)\("
    names = {name for path in headers for name in re.findall(declared, path.read_text())}
    assert len(names) > 100
    called = re.findall(r"sonde_\w+", run("nm", "--undefined-only", compile_program()).stdout)
    assert names - set(called) == set()


def timeless(trace):
    columns = {
        ("tokens", "tokens"): ("token", "request", "phase", "id", "text"),
        ("tokens", "requests"): ("request", "sequence", "prompt_tokens", "generated_tokens"),
        ("ops", "ops"): ("op", "weight", "backend", "phase", "count", "flops", "bytes"),
        ("spans", "spans"): ("name", "count", "unfinished"),
        ("io", "io"): ("path", "op", "device", "count", "bytes"),
        ("kernels", "kernels"): ("name", "count"),
        ("steps", "steps"): ("request", "step", "layer"),
    }
    return {
        table: sorted(
            repr([row[key] for key in keys]) for row in report(view, trace=trace).tables[table]
        )
        for (view, table), keys in columns.items()
    }


def test_a_program_built_against_the_released_headers_runs_unchanged():
    assert run(compile_program()).stdout == (RELEASE / "program.txt").read_text()
    then = timeless(RELEASE / "api.sonde")
    assert all(then.values())
    assert timeless(TRACE) == then
