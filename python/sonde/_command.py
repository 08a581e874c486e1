"""The `sonde` that pip installs: it becomes the real command, which lies in this package."""

import os
import signal
import sys
from pathlib import Path

from sonde._library import own_trees


def _first_environment() -> dict[bytes, bytes]:
    """As it was before Python set LC_CTYPE, which it does in the C locale."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return dict(os.environb)
    pairs = (entry.partition(b"=") for entry in entries)
    return {name: value for name, equals, value in pairs if name and equals}


def main() -> None:
    paths = [tree / "bin/sonde" for tree in own_trees()]
    command = next((path for path in paths if path.exists()), paths[0])
    # Python ignores these, and the recorded program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(command, [str(command), *sys.argv[1:]], _first_environment())
    except OSError as error:
        print(f"sonde: cannot run {command}: {error.strerror}", file=sys.stderr)
        print("       Install the package again.", file=sys.stderr)
        sys.exit(125)
