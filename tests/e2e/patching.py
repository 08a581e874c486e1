"""Programs that hold their hooked functions themselves, and what holds on every architecture."""

import forks
from harness import ROOT, report, run

SOURCES = ROOT / "tests/fixtures/patched"

# How the function begins, what it returns for 0 to 3, and why Sonde leaves it alone if it does.
STARTS = {
    "READS_A_VARIABLE": ("1 2 3 4 ", None),
    "BRANCHES": ("20 20 10 10 ", None),
    "CALLS": ("1 3 5 7 ", None),
    "ONLY_JUMPS": ("0 2 4 6 ", None),
    "KEEPS_REGISTERS": ("0 0 0 0 ", None),
    "LOOPS_BACK": ("1 2 3 4 ", "jumps back"),
    "CANNOT_BE_MOVED": ("0 2 3 4 ", "cannot be moved"),
}
X86_STARTS = STARTS | {
    "LOOPS_BACK_FROM_AFAR": ("1 2 3 4 ", "jumps back"),
    "LOOPS_BACK_BY_TABLE": ("1 2 3 4 ", "jumps back"),
    "IS_TOO_SHORT": ("0 1 2 3 ", "too short"),
}


def compile_start(compiler, start, *flags):
    sources = [SOURCES / name for name in ("core.c", "caller.c", "starts.S")]
    run(
        *compiler.split(),
        "-DHAS_OWN_HOOKED_FUNCTION",
        f"-D{start}",
        *sources,
        *flags,
        "-o",
        "start",
    )
    return "./start"


def check_start(start, output):
    expected, reason = X86_STARTS[start]
    assert output == expected
    result = report()
    if reason:
        assert reason in result.findings["static-ggml"]["message"]
        assert not result.tables.get("spans")
    else:
        assert result.counts() == {"build graph": (4, 0)}
        assert "static-ggml" not in result.findings


def compile_whole(compiler, flags, changes=()):
    """The stand-in for a fork, whose functions check their arguments, as one program."""
    sources = [forks.SOURCES / "library.c", forks.SOURCES / "program.c", SOURCES / "core.c"]
    changes = [*changes, "-DHAS_OWN_HOOKED_FUNCTION"] if changes else []
    run(*compiler.split(), *flags.split(), *changes, "-Wno-psabi", *sources, "-o", "whole")
    return "./whole"


def check_whole(flags):
    result = report()
    if "-flto" in flags:
        assert "link-time optimization" in result.findings["static-ggml"]["message"]
        assert not result.tables.get("spans")
    else:
        assert result.counts()["build graph"] == (5, 0)
        forks.check_trace("MORE_ARGUMENTS_ONLY")
