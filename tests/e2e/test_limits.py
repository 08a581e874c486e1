"""At and past the limits of docs/format.md, for a user who is not root."""

import os
import resource
import shutil
import struct
import tempfile
from pathlib import Path

import pytest
import zstandard

from harness import BUILD, FIXTURES, GOLDEN, TRACE, UNSANITIZED, Result, report, run, sonde
from specification import BLOCK_HEADER, checksum

THREAD, NAME, BEGIN, END = 1, 16, 17, 19


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def block(events, claimed=None):
    """Of (tag, payload) pairs. `claimed` replaces the size of its first column."""
    columns = [
        b"".join(struct.pack("<I", tag | 128 * bool(payload)) for tag, payload in events),
        bytes(len(events)),
        b"".join(varint(len(payload)) + payload for _, payload in events if payload),
    ]
    stored = [min(zstandard.compress(column), column, key=len) for column in columns]
    sizes = [claimed or len(columns[0]), *map(len, columns[1:]), *map(len, stored)]
    body = b"".join(stored)
    header = BLOCK_HEADER.pack(b"\xb7SND", 2, *sizes, 1 << 32, 0, 0, checksum(body), 0)[:60]
    return header + struct.pack("<I", checksum(header)) + body


def thread(number, process=1):
    return THREAD, varint(process) + varint(number)


def name(number):
    return NAME | number % 1000 << 8, varint(1000) + b"%01000d" % number


FORGERIES = {
    "threads alive at once": lambda: [
        block([thread(at + n) for n in range(1, 40001)]) for at in (0, 40000)
    ],
    "spans open at once": lambda: [
        block([thread(n), *[(BEGIN, b"")] * 60000]) for n in range(1, 100)
    ],
    "MiB of names": lambda: [
        block([thread(0), *map(name, range(at, at + 1000))]) for at in range(0, 300000, 1000)
    ],
}


def capped(*arguments, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return run(UNSANITIZED, *arguments, preexec_fn=cap, **options)


def forge(blocks):
    TRACE.write_bytes((GOLDEN / "v1-llama.sonde").read_bytes()[:64] + b"".join(blocks))


@pytest.mark.parametrize("what", FORGERIES)
def test_a_reader_refuses_under_256_mb_and_names_the_limit(what):
    forge(FORGERIES[what]())
    for command in (["report"], ["export", "-o", "out.pftrace"]):
        assert f"{what}, which is Sonde's limit" in capped(*command, status=2).stderr


@pytest.mark.parametrize(
    ("blocks", "finding"),
    [
        (lambda: [block([thread(1), *[(BEGIN, b"")] * 60000])] * 3, "nested-too-deep"),
        (
            lambda: [block([thread(1)] * 100, claimed=0xFFFFFFF0), block([thread(1)])],
            "damaged-trace",
        ),
        (lambda: [block([thread(1), (NAME, varint(9000) + bytes(9000))])], "damaged-trace"),
    ],
    ids=["depth", "block", "name"],
)
def test_past_the_other_limits_it_reads_on_and_says_so(blocks, finding):
    forge(blocks())
    assert finding in Result(capped("report", "-f", "json").stdout).findings


def test_the_recorder_counts_the_names_that_it_has_no_room_for():
    sonde("record", "--lossless", "--", FIXTURES / "processes", "many_names", 200_000)
    result = report("spans")
    assert sum(row["count"] for row in result.tables["spans"]) == 200_000
    assert 0 < result.counts()["(unknown)"][0] < 100_000
    assert "shortened" in result.findings


@pytest.fixture
def as_a_user():
    """Runs a copy of Sonde, as nobody if the tests run as root."""
    with tempfile.TemporaryDirectory() as folder:
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, Path(folder, part), symlinks=True)
        shutil.copy(FIXTURES / "processes", folder)
        Path(folder).chmod(0o777)
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
        own = {"TMPDIR": folder, "HOME": folder, "LD_LIBRARY_PATH": f"{folder}/lib"}

        def record_and_report(*command, flags=()):
            before = (
                set(Path("/dev/shm").iterdir()),
                {*Path(folder).iterdir(), Path(folder) / TRACE},
            )
            run("bin/sonde", "record", *flags, "--", *command, cwd=folder, env=own, **user)
            assert (set(Path("/dev/shm").iterdir()), set(Path(folder).iterdir())) == before
            return Result(
                run("bin/sonde", "report", "-f", "json", cwd=folder, env=own, **user).stdout
            )

        yield record_and_report


# Short threads fill the buffer whenever the recorder is held up. --lossless waits only for chunks
# that were given back, so it still drops events if threads that have ended keep theirs.
@pytest.mark.parametrize(
    ("scenario", "threads", "spans", "flags"),
    [("many_threads", 200, 200_000, []), ("short_threads", 10_000, 10_000, ["--lossless"])],
)
@pytest.mark.alone
def test_many_threads_lose_nothing_and_leave_nothing(as_a_user, scenario, threads, spans, flags):
    result = as_a_user("./processes", scenario, threads, flags=flags)
    assert (result.counts(), result.facts["dropped"], result.findings) == (
        {"brief": (spans, 0)},
        0,
        {},
    )
