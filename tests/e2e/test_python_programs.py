"""`python -m sonde` leaves a program as it would be."""

import sys
from pathlib import Path

import pytest

from harness import run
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
