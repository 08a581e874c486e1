"""What ships: the wheel, a git URL, the .deb, the manual pages, the completions and the ABI."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import BUILD, FIXTURES, ROOT, Result, in_terminal, need, report, run, sonde
from llama import completion
from python_harness import WHO_WATCHES, assert_brings_its_package, write

COMMANDS = [
    "record",
    "report",
    "top",
    "check",
    "replay",
    "diff",
    "bench",
    "tune",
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


def pip_install(venv, source, **env):
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", source, env=env, timeout=900)


@pytest.fixture(scope="module")
def venvs(tmp_path_factory):
    """One has Sonde from a git URL, and one from the wheel that pip built for that. The repository
    holds only what a build may need, and is gone afterwards."""
    folder = tmp_path_factory.mktemp("pip")
    source = folder / "source"
    for name in ("cmake", "include", "python", "src"):
        shutil.copytree(ROOT / name, source / name)
    for name in (".gitignore", "CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "all"]):
        run(*git, *words)
    commit = run(*git, "rev-parse", "HEAD").stdout.strip()
    pip_install(
        folder / "from git",
        f"git+{source.as_uri()}@{commit}",
        PIP_CACHE_DIR=str(folder / "cache"),
        # It halves the time, and all other tests run the optimized code.
        SKBUILD_CMAKE_DEFINE="CMAKE_C_FLAGS_RELEASE=-O0 -DNDEBUG",
    )
    shutil.rmtree(source)
    pip_install(folder / "from wheel", next(folder.glob("cache/**/sonde*.whl")))
    return folder


@pytest.fixture(params=["from git", "from wheel"])
def venv(request, venvs, monkeypatch):
    for name in ("PYTHONPATH", "SONDE_BUILD", "LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    return venvs / request.param


@pytest.mark.heavy
def test_pip_installs_the_command_with_its_probes_and_its_manual(venv, model):
    python, command = venv / "bin/python", venv / "bin/sonde"
    assert_records_llama_cpp(command, model)
    script = "import sonde; print(sonde.report('trace.sonde').facts['generated_tokens'])"
    assert run(python, "-c", script, env=OUTSIDE).stdout == "3\n"
    assert (venv / "share/man/man1/sonde-record.1").exists()

    run(command, "record", FIXTURES / "future-engine")
    assert "unknown-runtime" in report().findings

    inherited = ["sh", "-c", "grep SigIgn /proc/self/status; echo ${LC_CTYPE-unset}"]
    plain = run(*inherited, env={"LANG": "C"}).stdout
    assert run(command, "record", "--", *inherited, env={"LANG": "C"}).stdout == plain


@pytest.mark.heavy
def test_pip_installs_the_package(venv):
    python, command = venv / "bin/python", venv / "bin/sonde"
    script = """
        import importlib.metadata, importlib.resources, sonde
        assert (importlib.resources.files("sonde") / "py.typed").is_file()
        with sonde.span("installed"):
            print(importlib.metadata.version("sonde-profiler"))
    """
    [version] = re.findall(r'SONDE_VERSION "(.*)"', (ROOT / "include/sonde/base.h").read_text())
    assert run(command, "record", python, "-m", "sonde", write(script)).stdout == f"{version}\n"
    assert report().counts() == {"installed": (1, 0)}
    reading = "import sonde; print(sonde.report('trace.sonde').tables['spans'][0]['name'])"
    assert run(python, "-c", reading).stdout == "installed\n"

    assert_brings_its_package(command, venv)
    assert run(command, "record", python, "-c", WHO_WATCHES).stdout == "sonde\n"


@pytest.mark.heavy
def test_the_deb_has_the_command_and_the_library(model):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "made")
    (package,) = Path("made").glob("sonde_*.deb")
    assert "libzstd1" in run("dpkg-deb", "--field", package, "Depends").stdout
    run("dpkg-deb", "--extract", package, "root")
    prefix = Path("root/usr").absolute()
    assert_records_llama_cpp(prefix / "bin/sonde", model)
    assert_brings_its_package(prefix / "bin/sonde", prefix)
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
