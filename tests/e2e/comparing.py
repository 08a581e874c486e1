"""What the tests of sonde diff share."""

import os

from harness import CACHE, Result, need, record, sonde
from llama import PROMPT, completion

STATUSES = {"identical": 0, "noise": 0, "diverged": 1, "incomparable": 3}


def discard_output():
    """A model's text may end within a character."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def recorded(name, model, *options, flags=("--tensors",), follow=None, env=None, **request):
    """Returns the trace's path."""
    need(CACHE / "llama-bin")  # the options are not those of llama-cpp-python
    trace = f"{name}.sonde"
    command = completion(model, **{"tokens": 4, "prompt": PROMPT, "threads": 1} | request)
    flags = ["-o", trace, "--lossless", *flags, *(["--follow", follow] if follow else [])]
    command += ["-c", 256, "--no-warmup", *options]
    record(*command, flags=flags, env=env, preexec_fn=discard_output)
    return trace


def diff(a, b, *verdicts, flags=()):
    """Checks that the verdict is one of these, and the exit status its own."""
    done = sonde("diff", a, b, "--format", "json", *flags, status=None)
    assert done.stdout, done.stderr
    result = Result(done.stdout)
    assert result.facts["verdict"] in verdicts, result.findings
    assert done.returncode == STATUSES[result.facts["verdict"]]
    return result


def divergence(result):
    return result.findings["divergence"]


def place(evidence):
    return evidence["tensor"], evidence["op"], evidence["layer"]
