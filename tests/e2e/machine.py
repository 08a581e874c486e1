"""What the kernel says of the machine while a test's commands run, asked without Sonde.

Some findings on speed are true of a healthy program on a busy machine. `excuse` lets one of those
pass only if this evidence bears it out. Any other is a false alarm, and fails its test.

Tests that run side by side make the machine busy themselves, and would excuse each other. So one
that looks at all of a run's findings must be marked `alone`. `FindingsOfSharedRun` sees to that.
"""

import contextlib
import os
import resource
import time
from dataclasses import dataclass
from pathlib import Path

JIFFY_NS = 10**9 // os.sysconf("SC_CLK_TCK")
BLOCK_SIZE = 512

# What a busy machine does to a token. It never makes an operation the cause.
WAITS = ("waiting for a CPU", "waiting for another worker", "time off the CPU")


@dataclass
class Counters:
    contended_ns: int  # some thread waited for a CPU, or the hypervisor had one
    throttled_ns: int
    disk_bytes: int  # that the tests' own commands read


@dataclass
class Command:
    words: list
    began: int
    ended: int
    rise: Counters


commands = []
is_shared = False  # other tests may run beside the present one; conftest.py sets it
BEGAN = time.time_ns()


class FindingsOfSharedRun(dict):
    """Each can be asked for by its code. Which there are in all depends on the other tests."""

    def _refuse(self, *_):
        raise AssertionError("these may include findings on speed: mark the test `alone`")

    __iter__ = __len__ = __eq__ = __ne__ = keys = values = items = _refuse
    __hash__ = None


def depends_on_others(facts):
    """Whether other tests may have run during a recording whose speed Sonde judges."""
    return (
        is_shared
        and (facts.get("started_unix_ns") or 0) >= BEGAN
        and any(facts.get(key) for key in ("prefill_ns", "decode_ns", "op_coverage", "kernels"))
        and not any(facts.get(key) for key in ("tensor_rows", "verified"))
    )


def read(path):
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def contended_ns(children):
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [row for row in map(str.split, read("/proc/stat").splitlines()) if row[0] in ours]
    stolen = sum(int(row[8]) for row in rows) * JIFFY_NS
    if pressure := read("/proc/pressure/cpu"):
        return stolen + 1000 * int(pressure.split("total=")[1].split()[0])
    # Without the kernel's figure, the time that other programs had on these CPUs bounds it.
    busy = sum(int(row[column]) for row in rows for column in (1, 2, 3, 6, 7)) * JIFFY_NS
    return stolen + busy - round(1e9 * (children.ru_utime + children.ru_stime))


def throttled_ns():
    words = (read("/sys/fs/cgroup/cpu/cpu.stat") or read("/sys/fs/cgroup/cpu.stat")).split()
    stat = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    return stat.get("throttled_time", 1000 * stat.get("throttled_usec", 0))


def counters():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return contended_ns(children), throttled_ns(), children.ru_inblock * BLOCK_SIZE


@contextlib.contextmanager
def watching(words):
    began, before = time.time_ns(), counters()
    try:
        yield
    finally:
        rise = Counters(*(new - old for old, new in zip(before, counters(), strict=True)))
        commands.append(Command(list(map(str, words)), began, time.time_ns(), rise))


def recorded_by(facts):
    """The command during which a trace began, if it is of this run of the tests."""
    start = facts.get("started_unix_ns") or 0
    return next((one for one in reversed(commands) if one.began <= start <= one.ended), None)


def is_conda_forges(word):
    """Its builds of ggml use SSE3 alone."""
    return word.startswith("/") and any(
        (folder / "conda-meta").is_dir() for folder in Path(os.path.realpath(word)).parents
    )


def least_read(finding):
    """Sonde counts no reads for an engine's own load, which needs half of the uncached bytes."""
    if finding["disk_read_bytes"] is not None:
        return finding["disk_read_bytes"]
    return Path(finding["path"]).stat().st_size * (1 - finding["cached_share"]) / 2


def excuse(finding, facts):
    """Whether the finding is true of the set-up or of the machine, rather than of the program."""
    if not (command := recorded_by(facts)):
        return False
    if finding["message"].startswith("In ") and "older_parts" in finding:
        return False  # its evidence went with the events
    rise, ns = command.rise, finding.get("time_ns") or 0
    # Half, since the kernel averages its figure over the CPUs.
    was_busy = rise.contended_ns + rise.throttled_ns >= max(ns, 50e6) / 2
    match finding["code"]:
        case "slow-build":
            return any(map(is_conda_forges, command.words))
        case "oversubscribed":
            return was_busy
        case "gpu-idle":
            return rise.contended_ns + rise.throttled_ns >= ns / 2
        case "throttled":
            return rise.throttled_ns > 0
        case "latency-spike":
            others = (finding["other_spikes"] or "").split("; ")
            causes = [finding["cause"] or "", *filter(None, others)]
            waits = WAITS * was_busy + ("waiting for the disk",) * (rise.disk_bytes > 0)
            return all(any(wait in cause for wait in waits) for cause in causes)
        case "cold-load" | "paging":
            return 0 < least_read(finding) <= rise.disk_bytes
    return False
