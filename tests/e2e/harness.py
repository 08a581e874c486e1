"""Runs Sonde as a user would, and reads what it prints."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

import machine

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SONDE_BUILD", ROOT / "build"))
CACHE = Path(os.environ.get("SONDE_CACHE", ROOT / ".cache")).absolute()
# The sanitizers' own allocator and address space rule out tests that limit or measure either.
UNSANITIZED = BUILD / "bin/sonde"
SONDE = BUILD / "sanitized/sonde" if os.environ.get("SANITIZED") else UNSANITIZED
FIXTURES = BUILD / "tests"
GOLDEN = ROOT / "tests/golden"
TRACE = Path("trace.sonde")

# Only against hangs: no test judges speed.
TIMEOUT = 300


def need(path):
    if not Path(path).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"there is no {path}")
    return path


def environment_for(command, given):
    """llama.cpp's programs lose their last lines on a busy machine, unless this is preloaded."""
    env = os.environ | (given or {})
    if any(re.search(r"/llama-(bin|\d+/bin)/llama-[\w-]+$", str(word)) for word in command):
        env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')} {FIXTURES}/libwhole_log.so".strip()
    return env


def run(*command, status=0, env=None, stdin=b"", timeout=None, **options):
    """Output is decoded strictly, so each test also checks that it is UTF-8."""
    with machine.watching(command):
        done = subprocess.run(
            [word if isinstance(word, bytes) else str(word) for word in command],
            input=stdin,
            capture_output=True,
            timeout=timeout or TIMEOUT,
            env=environment_for(command, env),
            check=False,
            **options,
        )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
    assert status is None or done.returncode == status, done.stderr
    return done


def sonde(*arguments, **options):
    return run(SONDE, *arguments, **options)


def record(*command, flags=(), **options):
    return sonde("record", *flags, "--", *command, **options)


def jemalloc():
    return str(need(next(Path("/usr/lib").glob("*/libjemalloc.so.2"), "libjemalloc.so.2")))


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


class Result:
    """`findings` lacks only those that are shown to be true of the machine: see machine.py."""

    def __init__(self, text):
        whole = strict_json(text)
        assert whole["schema"] == 1
        self.facts, self.tables = whole["facts"], whole["tables"]
        self.all_findings = {finding["code"]: finding for finding in whole["findings"]}
        self.findings = {
            code: finding
            for code, finding in self.all_findings.items()
            if not machine.excuse(finding, self.facts)
        }
        if machine.depends_on_others(self.facts):
            self.findings = machine.FindingsOfSharedRun(self.findings)

    def by(self, table, key="name"):
        return {row[key]: row for row in self.tables[table]}

    def counts(self):
        return {row["name"]: (row["count"], row["unfinished"]) for row in self.tables["spans"]}


def report(view="summary", *flags, trace=TRACE):
    return Result(sonde("report", trace, "--view", view, "--format", "json", *flags).stdout)


def events(*types, trace=TRACE):
    lines = map(strict_json, sonde("export", trace, "--format", "jsonl").stdout.split("\n")[:-1])
    return [line for line in lines if not types or line["type"] in types]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


def is_gone(pid_file):
    """A zombie that nothing reaps is gone too."""
    try:
        return ") Z " in Path(f"/proc/{int(Path(pid_file).read_text())}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return Path(pid_file).exists()


@contextlib.contextmanager
def started(*command, **options):
    """In a process group of its own, which is ended afterwards."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True} | options
    with (
        machine.watching(command),
        subprocess.Popen(list(map(str, command)), start_new_session=True, **streams) as process,
    ):
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def recording(*command, flags=(), **options):
    return started(SONDE, "record", *flags, "--", *command, **options)


def reply(process):
    process.stdin.write("\n")
    process.stdin.flush()


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.seen = descriptor, process, b""

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def is_silent_for(self, seconds):
        return not select.select([self.descriptor], [], [], seconds)[0]

    def read_until(self, text=None):
        """Returns what came before `text`, or before the end."""
        while text is None or text.encode() not in self.seen:
            assert select.select([self.descriptor], [], [], TIMEOUT)[0], self.seen
            try:
                self.seen += os.read(self.descriptor, 65536)
            except OSError:
                assert text is None, self.seen
                return self.seen.decode()
        before, _, self.seen = self.seen.partition(text.encode())
        return before.decode(errors="replace")


@contextlib.contextmanager
def in_terminal(*command, columns=80, env=None):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    variables = os.environ | {"TERM": "xterm"} | (env or {})
    with started(*command, preexec_fn=take_terminal, env=variables, **streams) as process:
        os.close(theirs)
        try:
            yield Terminal(ours, process)
        finally:
            os.close(ours)
