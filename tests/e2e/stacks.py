"""Recordings of tests/fixtures/call_stacks.c."""

import contextlib
import signal
import subprocess

from harness import FIXTURES, recording

PROGRAM = FIXTURES / "call_stacks"


@contextlib.contextmanager
def turns_when_sampled(bursts=1):
    """Gives the recorder's process, which was paused until the program waited for its line.
    However late the recorder is from here on, it gets the first samples of `after_line`."""
    flags = ["--stacks", "--paused"]
    with recording(PROGRAM, "turns", bursts, flags=flags, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGUSR2)
        while process.stderr.readline().strip() != "sonde: recording":
            assert process.poll() is None
        yield process
