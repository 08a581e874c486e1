"""`python -m sonde` and the command that pip installs leave a program as it would be."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import FIXTURES, ROOT, report, run
from python_harness import IN_CHECKOUT, write

SURROUNDINGS = """
    import atexit, pickle, sys
    class Own: pass
    def show():
        print(sys.argv, sys.path, __name__, __spec__ and __spec__.name, sorted(globals()))
        print(len(pickle.dumps(Own())), {"numpy", "torch", "transformers"} & set(sys.modules))
    print(__file__)
    show()
    atexit.register(lambda: print(len(pickle.dumps(Own()))))
"""
ENDINGS = {
    "return": "",
    "status": "sys.exit(7)",
    "message": "sys.exit('words')",
    "exception": "def fail(): raise KeyError(1) from OSError()\n    fail()",
    "interrupt": "raise KeyboardInterrupt",
    "syntax": "def (",
}


def assert_runs_alike(*words):
    options = {"env": IN_CHECKOUT | {"SONDE_OUTPUT": "trace.sonde"}, "status": None}
    plain = run(sys.executable, *words, **options)
    ours = run(sys.executable, "-m", "sonde", *words, **options)
    assert ours.stdout == plain.stdout
    assert ours.stderr == plain.stderr
    assert ours.returncode == plain.returncode


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("words", [["./tools/script.py"], ["-m", "tools.script"]])
def test_a_program_ends_as_under_python(words, ending):
    write(f"{SURROUNDINGS}    {ENDINGS[ending]}\n", "tools/script.py")
    assert_runs_alike(*words, "--help", "-m", "two words")


@pytest.mark.parametrize("words", [["tools"], ["link.py"], ["-m", "tools"], ["-m", "absent"]])
def test_a_program_is_found_as_by_python(words):
    Path("link.py").symlink_to(write(SURROUNDINGS, "tools/__main__.py"))
    assert_runs_alike(*words)


@pytest.mark.parametrize(
    ("words", "message"), [([], "usage:"), (["-m"], "usage:"), (["absent.py"], "absent.py")]
)
def test_bad_usage_is_explained(words, message):
    assert message in run(sys.executable, "-m", "sonde", *words, env=IN_CHECKOUT, status=2).stderr


@pytest.mark.heavy
@pytest.mark.alone
def test_pip_installs_the_package_and_the_command(monkeypatch):
    for name in ("PYTHONPATH", "SONDE_BUILD", "LC_ALL", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    Path("source").mkdir()
    for name in ("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, "source")
    for name in ("cmake", "include", "python", "src"):
        shutil.copytree(ROOT / name, Path("source", name))
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python, command = "venv/bin/python", "venv/bin/sonde"
    run(sys.executable, "-m", "pip", "--python", python, "install", "./source", timeout=600)
    shutil.rmtree("source")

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

    run(command, "record", FIXTURES / "future-engine")
    assert "unknown-runtime" in report().findings

    inherited = ["sh", "-c", "grep SigIgn /proc/self/status; echo ${LC_CTYPE-unset}"]
    plain = run(*inherited, env={"LANG": "C"}).stdout
    assert run(command, "record", "--", *inherited, env={"LANG": "C"}).stdout == plain
