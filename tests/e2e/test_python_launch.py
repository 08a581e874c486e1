"""`sonde record` gets into any Python that imports a runtime, and leaves the rest as it was.

PyTorch takes seconds to import, so these use a stand-in. test_python_workers.py has the real one.
"""

import ast
import shutil
import sys
from pathlib import Path

import pytest

from harness import BUILD, CACHE, ROOT, Result, need, record, report, run, sonde, strict_json
from python_harness import IN_CHECKOUT, WHO_WATCHES, write, write_stand_in_for_torch

PYTHON = sys.executable
MODULE = "torch/distributed/distributed_c10d.py"


@pytest.fixture(autouse=True)
def _without_the_package(monkeypatch):
    for name in ("PYTHONPATH", "SONDE_PYTHON"):
        monkeypatch.delenv(name, raising=False)
    write_stand_in_for_torch()


def assert_unchanged(*command, env=None):
    plain = run(*command, env=env, status=None)
    ours = record(*command, flags=["-q"], env=env, status=plain.returncode)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    return plain


def doctor(*command, env=None):
    return Result(sonde("doctor", "--format", "json", *command, env=env).stdout)


@pytest.mark.parametrize(
    "command",
    [
        [PYTHON, "script.py"],
        [PYTHON, "-m", "script"],
        [PYTHON, "-c", WHO_WATCHES],
        [PYTHON, "-I", "script.py"],
        [PYTHON, "-E", "script.py"],
        [PYTHON, "-S", "script.py"],
        ["./script.py"],
        ["sh", "-c", f"PYTHONPATH=elsewhere exec '{PYTHON}' script.py"],
        [PYTHON, "-c", "import subprocess; subprocess.run('./script.py')"],
    ],
)
def test_python_is_watched_however_it_is_started(command):
    Path(write(f"#!{PYTHON}\n{WHO_WATCHES}")).chmod(0o755)
    assert record(*command).stdout == "_sonde\n"


def test_a_python_without_a_runtime_runs_none_of_sondes_code():
    script = """if True:
        import ctypes, os, sys
        print(sys.path, sorted(sys.modules), sys.meta_path[0].__class__, len(sys.meta_path))
        print([name for name in os.environ if name.startswith("PYTHON")])
    """
    assert_unchanged(PYTHON, "-c", script)
    finding = report().findings["no-runtime"]
    assert "Python ran no model" in finding["message"]
    assert "-m sonde" not in finding["hint"]


def test_the_programs_surroundings_and_its_sitecustomize_stay():
    write("print('customized'); mark = 7", "site/sitecustomize.py")
    script = """
        import importlib.util, os, pickle, sys
        probed = importlib.util.find_spec("torch")
        import torch, sitecustomize
        print(sitecustomize.mark, sys.path, os.environ["PYTHONPATH"], sorted(globals()))
        for module in (torch, torch.distributed.distributed_c10d):
            print(type(module.__spec__) is type(probed), sorted(vars(module.__loader__)))
        print(importlib.util.find_spec("sonde"), importlib.util.find_spec("torch.absent"))
    """
    done = assert_unchanged(PYTHON, write(script), env={"PYTHONPATH": "site"})
    assert done.stdout.startswith("customized\n7 ")


def test_a_module_that_is_probed_for_is_neither_run_nor_missed():
    Path("torch/distributed/__init__.py").write_text("")
    script = f"""if True:
        import importlib.util, sys, torch
        name = "torch.distributed.distributed_c10d"
        print(importlib.util.find_spec(name).name == name, name in sys.modules)
        {WHO_WATCHES}
    """
    assert record(PYTHON, "-c", script).stdout == "True False\n_sonde\n"


@pytest.mark.parametrize(
    "source",
    ["raise OSError('odd')", "def (", "import warnings; warnings.warn('old', stacklevel=2)"],
)
def test_tracebacks_and_warnings_of_an_import_stay(source):
    Path(MODULE).write_text(source)
    assert assert_unchanged(PYTHON, write("import torch")).stderr


def test_an_import_that_failed_is_watched_when_it_succeeds():
    Path(MODULE).write_text(f"import sys; sys.ready\n{Path(MODULE).read_text()}")
    script = f"import sys\ntry: import torch\nexcept AttributeError: sys.ready = 1\n{WHO_WATCHES}"
    assert record(PYTHON, "-c", script).stdout == "_sonde\n"


def test_a_module_that_itself_loads_the_runtime_is_watched_when_it_has_run():
    Path("torch/__init__.py").write_text("")
    Path(MODULE).write_text(f"import torch._C\n{Path(MODULE).read_text()}")
    assert record(PYTHON, "-c", WHO_WATCHES).stdout == "_sonde\n"


@pytest.mark.parametrize("file", ["sonde.py", "sonde/__init__.py"])
@pytest.mark.parametrize("first", ["sonde", "torch"])
def test_a_programs_own_module_may_be_called_sonde(file, first):
    write("print('own')", file)
    script = f"import {first}; print('next'); import sonde; {WHO_WATCHES}"
    expected = "own\nnext\n" if first == "sonde" else "next\nown\n"
    assert record(PYTHON, "-c", script).stdout == f"{expected}_sonde\n"


@pytest.mark.parametrize(("change", "watcher"), [("", "sonde"), ("version = 0", "_sonde")])
def test_an_installed_package_is_shared_only_if_it_is_the_same(change, watcher):
    shutil.copytree(ROOT / "python/sonde", "sonde")
    with Path("sonde/_spans.py").open("a") as file:
        file.write(change)
    script = f"{WHO_WATCHES}\nimport sonde\nwith sonde.span('own'): pass"
    assert record(PYTHON, "-c", script).stdout == f"{watcher}\n"
    assert report().counts() == {"own": (1, 0)}


def test_the_runner_and_the_automatic_way_attach_once():
    script = (
        f"{WHO_WATCHES}; print(module._update_default_pg.__closure__[0].cell_contents.__name__)"
    )
    done = record(PYTHON, "-m", "sonde", write(script), env=IN_CHECKOUT)
    assert done.stdout == "sonde\n_update_default_pg\n"


def test_the_package_imports_itself_only_in_the_way_that_can_be_renamed():
    for file in (ROOT / "python/sonde").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            names = [one.name for one in node.names] if isinstance(node, ast.Import) else []
            assert "sonde" not in [name.partition(".")[0] for name in names], file


@pytest.mark.parametrize(("flags", "env"), [(["--no-python"], {}), ([], {"SONDE_PYTHON": "off"})])
def test_it_can_be_turned_off(flags, env):
    assert record(PYTHON, "-c", WHO_WATCHES, flags=flags, env=env).stdout == "torch\n"
    assert "--no-python" in report().findings["no-runtime"]["hint"]


def test_a_switch_that_means_nothing_is_refused():
    assert "not '0'" in record("true", env={"SONDE_PYTHON": "0"}, status=2).stderr


def test_a_failure_to_start_is_reported_and_harms_nothing():
    write("raise RuntimeError('not the real one')", "ctypes.py")
    assert assert_unchanged(PYTHON, "-c", WHO_WATCHES).stdout == "torch\n"
    message = report().findings["unwatched-runtime"]["message"]
    assert "PyTorch" in message
    assert "RuntimeError('not the real one')" in message


def test_a_failure_to_attach_is_reported_and_harms_nothing():
    Path(MODULE).write_text("import sys; sys.modules[__name__] = 7")
    assert_unchanged(PYTHON, "-c", "import torch; print('on')")
    # The stand-in lacks most of PyTorch, and so may give further ones.
    findings = strict_json(sonde("report", "--format", "json").stdout)["findings"]
    assert "unwatched-runtime" in [one["code"] for one in findings if "c10d" in one["message"]]


def test_ctrl_c_while_sonde_starts_reaches_the_program():
    write("raise KeyboardInterrupt", "ctypes.py")
    script = "try: import torch\nexcept KeyboardInterrupt: print('interrupted')"
    assert record(PYTHON, "-c", script).stdout == "interrupted\n"


@pytest.mark.heavy
@pytest.mark.parametrize("version", ["2.7", "3.9"])
def test_an_old_python_runs_unwatched_and_the_report_says_why(version):
    python = need(CACHE / f"python-{version}/bin/python")
    assert assert_unchanged(python, "-c", WHO_WATCHES).stdout == "torch\n"
    for result in (report(), doctor(python)):
        assert f"is Python {version}." in result.findings["unwatched-runtime"]["message"]
        assert "3.10" in result.findings["unwatched-runtime"]["hint"]


def test_doctor_asks_a_python_for_its_runtimes_and_runs_neither_them_nor_the_script():
    run(PYTHON, "-m", "venv", "--without-pip", "venv")
    Path(write(f"#!{Path.cwd()}/venv/bin/python\nopen('ran', 'w')")).chmod(0o755)
    bare = doctor("./script.py")
    assert bare.facts["recordable"] is None
    assert "among the packages" in bare.findings["no-runtime"]["message"]

    [packages] = Path("venv").absolute().glob("lib/python*/site-packages")
    write("open('ran', 'w')", packages / "torch/__init__.py")
    result = doctor("./script.py")
    checks = result.by("checks", "check")
    assert (result.facts["recordable"], "no-runtime" in result.findings) == (True, False)
    assert checks["Python"]["detail"] == "{}.{}.{}".format(*sys.version_info)
    assert (checks["PyTorch"]["available"], checks["ONNX Runtime"]["available"]) == (True, False)
    assert checks["PyTorch"]["detail"] == str(packages / "torch")
    assert not Path("ran").exists()

    turned_off = doctor("venv/bin/python", env={"SONDE_PYTHON": "off"})
    assert not turned_off.by("checks", "check")["PyTorch"]["available"]


def test_doctor_quotes_a_python_that_does_not_start():
    Path(write("#!/bin/sh\necho 'no such version' >&2", "python3")).chmod(0o755)
    assert "no such version" in doctor("./python3").findings["no-runtime"]["message"]


def test_doctor_stops_a_python_that_hangs_and_takes_no_half_answer():
    script = "#!/bin/sh\necho $$ > pid\nprintf '\\nsonde version=3.12.0\\n'\nexec sleep 1000"
    Path(write(script, "python3")).chmod(0o755)
    result = doctor("./python3")
    assert "within 20 s" in result.findings["no-runtime"]["message"]
    assert "PyTorch" not in result.by("checks", "check")
    assert not Path("/proc", Path("pid").read_text().strip()).exists()


def test_a_tree_without_the_package_says_so():
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, part, symlinks=True, ignore=shutil.ignore_patterns("python"))
    assert run("bin/sonde", "record", PYTHON, "-c", WHO_WATCHES).stdout == "torch\n"
    assert "FileNotFoundError" in report().findings["unwatched-runtime"]["message"]
    findings = Result(run("bin/sonde", "doctor", "--format", "json", PYTHON).stdout).findings
    assert "_launch.py" in findings["unwatched-runtime"]["message"]
