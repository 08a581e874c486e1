"""What ships: the wheel, a git URL, the .deb, the manual pages, the completions and the ABI."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Result, in_terminal, need, run, sonde
from llama import completion

COMMANDS = [
    "record",
    "report",
    "top",
    "check",
    "replay",
    "diff",
    "bench",
    "suite",
    "export",
    "doctor",
]
SHARE = BUILD / "share"
USER = ROOT / "tests/fixtures/installed.c"
OUTSIDE = {"SONDE_BUILD": "/nowhere", "PYTHONPATH": ""}


def tool(name):
    return need(shutil.which(name) or name)


def assert_records_llama_cpp(command, model):
    run(command, "record", "--", *completion(model, 3), env=OUTSIDE)
    facts = Result(run(command, "report", "-f", "json", env=OUTSIDE).stdout).facts
    assert (facts["generated_tokens"], facts["op_coverage"] > 0, facts["read_bytes"] > 0) == (
        3,
        True,
        True,
    )
    assert run(command, "--version").stdout == sonde("--version").stdout


@pytest.mark.heavy
@pytest.mark.alone
def test_pip_installs_from_a_git_url_and_from_the_wheel_that_it_built(model):
    need(ROOT / ".git")
    # Unoptimised, since this is the third compilation of the same source.
    quick = {
        "PIP_CACHE_DIR": str(Path("cache").absolute()),
        "SKBUILD_CMAKE_BUILD_TYPE": "None",
        "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count()),
    }
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    for name in ("from git", "from wheel"):
        run(sys.executable, "-m", "venv", name)
        source = (
            f"git+{ROOT.as_uri()}@{commit}"
            if name == "from git"
            else next(Path("cache").rglob("sonde*.whl"))
        )
        run(f"{name}/bin/python", "-m", "pip", "install", source, env=quick, timeout=600)
        assert_records_llama_cpp(f"{name}/bin/sonde", model)
        script = "import sonde; print(sonde.report('trace.sonde').facts['generated_tokens'])"
        assert run(f"{name}/bin/python", "-c", script, env=OUTSIDE).stdout == "3\n"
        assert Path(name, "share/man/man1/sonde-record.1").exists()


@pytest.mark.heavy
@pytest.mark.alone
def test_the_deb_has_the_command_and_the_library(model):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "made")
    (package,) = Path("made").glob("sonde_*.deb")
    assert "libzstd1" in run("dpkg-deb", "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, "root")
    prefix = Path("root/usr").absolute()
    assert_records_llama_cpp(prefix / "bin/sonde", model)
    flags = run(
        "pkg-config",
        "--cflags",
        "--libs",
        "sonde",
        env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")},
    )
    run("cc", USER, *flags.stdout.split(), "-o", "program")
    Path("CMakeLists.txt").write_text(
        f'project(user C)\nfind_package(sonde REQUIRED)\nadd_executable(program "{USER}")\n'
        "target_link_libraries(program sonde::sonde)"
    )
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    for program in ("./program", "build/program"):
        assert run(prefix / "bin/sonde", "record", program).stdout == "1\n"


@pytest.mark.heavy
@pytest.mark.parametrize("command", COMMANDS)
def test_a_manual_page_renders_cleanly_and_has_every_option(command):
    assert f"sonde-{command}(1)" in run(tool("man"), "-l", SHARE / "man/man1/sonde.1").stdout
    page = run(
        tool("man"),
        "--warnings",
        "-l",
        SHARE / f"man/man1/sonde-{command}.1",
        env={"MANWIDTH": "200"},
    )
    assert page.stderr == ""
    options = re.findall(r"(?m)^  [-\w, ]{3} (--[\w-]+)", sonde(command, "--help").stdout)
    listed = page.stdout.partition("\nOPTIONS\n")[2]
    assert options == re.findall(r"(?m)^ {7}(?:-\w, )?(--[\w-]+)", listed) != []


SHELLS = {
    "bash": ["bash", "--rcfile", SHARE / "bash-completion/completions/sonde"],
    "zsh": ["zsh", "--no-rcs"],
    "fish": ["fish", "--no-config", "-C", f"source {SHARE}/fish/vendor_completions.d/sonde.fish"],
}


@pytest.mark.parametrize(
    "shell", ["bash", *(pytest.param(name, marks=pytest.mark.heavy) for name in ("zsh", "fish"))]
)
def test_completion_in_a_real_shell(shell):
    tool(shell)
    Path("first.sonde").touch()
    own = {"HOME": str(Path.cwd()), "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    Path("sonde").write_text('#!/bin/sh\necho "<$*>"')
    Path("sonde").chmod(0o755)
    with in_terminal(*SHELLS[shell], columns=200, env=own) as terminal:
        if shell == "zsh":
            terminal.type(
                f"fpath+={SHARE}/zsh/vendor-completions\n"
                "autoload compinit; compinit -u; sonde ready\n"
            )
            terminal.read_until("<ready>")
        terminal.type("sonde repo\t--vi\troof\tfir\t\n")
        terminal.read_until("<report --view roofline first.sonde>")


@pytest.mark.parametrize(
    ("library", "listing"), [("sonde", "target/recorder"), ("sonde-read", "tool/library")]
)
def test_a_library_exports_what_the_headers_declare_and_its_list_has(library, listing):
    headers = [
        path
        for path in (ROOT / "include/sonde").iterdir()
        if (path.name == "read.h") == (library == "sonde-read")
    ]
    text = "".join(path.read_text() for path in headers)
    declared = set(re.findall(r"(?m)^SONDE_(?:API|EXTERN) [^(;]*?(sonde_\w+)[(;]", text))
    listed = {
        name: version
        for version, names in re.findall(
            r"(?m)^(SONDE_[\d.]+) {([^}]*)}", (ROOT / "src" / listing / "exports.map").read_text()
        )
        for name in re.findall(r"(sonde_\w+);", names)
    }
    symbols = run(
        "nm", "-D", "--defined-only", "--format=just-symbols", BUILD / f"lib/lib{library}.so"
    ).stdout.split()
    public = {
        symbol
        for symbol in symbols
        if not symbol.startswith("SONDE_") and not symbol.endswith("@@SONDE_PRIVATE")
    }
    assert public == {f"{name}@@{version}" for name, version in listed.items()}
    assert declared == set(listed)
