"""Each test runs in an empty folder, with the same environment."""

import os
import signal
import sys
import types

import pytest

import machine
import other_models
from harness import BUILD, CACHE, ROOT, need, run

# OpenMP's threads spin at a barrier, which takes very long when they share a core. Unless the
# second is set, ggml sets it, and in LLVM's OpenMP it overrules the first.
SLEEP_AT_BARRIERS = {"OMP_WAIT_POLICY": "passive", "KMP_BLOCKTIME": "0"}

# A shell starts a job in the background with Ctrl-C ignored, and each command would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# readline sets these where os.environ does not see them.
for name in ("COLUMNS", "LINES"):
    os.unsetenv(name)

# Packages are installed without bytecode, so Python must be allowed to keep what it compiles.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False


def pytest_make_parametrize_id(val, argname):
    """Each worker must give a test the same name, and gzip's bytes hold the time."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A hook, since a module's fixtures are made before a test's own."""
    machine.is_shared = not item.get_closest_marker("alone")
    if machine.is_shared:
        os.environ.update(SLEEP_AT_BARRIERS)
    elif "PYTEST_XDIST_WORKER" in os.environ:
        pytest.fail("this test needs the machine to itself: with -n, pass -m 'not alone'")
    else:
        for name in SLEEP_AT_BARRIERS:
            os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def _clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
    # Shared, since lavapipe takes half a minute to compile llama.cpp's shaders.
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(BUILD / "shaders"))
    for name in ("COLUMNS", "NO_COLOR", "SONDE_CLOCK", "LD_PRELOAD"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _no_sanitizer_reports(tmp_path_factory, monkeypatch):
    """Also from a command whose status the test does not look at."""
    folder = tmp_path_factory.getbasetemp() / "sanitizers"
    folder.mkdir(exist_ok=True)
    for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS"):
        monkeypatch.setenv(name, f"log_path='{folder}/report'")
    yield
    reports = {path: path.read_text() for path in folder.iterdir()}
    for path in reports:
        path.unlink()
    assert not reports, "".join(reports.values())


@pytest.fixture(scope="session")
def generate(tmp_path_factory):
    def make(*flags):
        path = tmp_path_factory.mktemp("model") / "model.gguf"
        run(sys.executable, ROOT / "scripts/generate_model.py", "-o", path, *flags)
        return path

    return make


@pytest.fixture(scope="session")
def model(generate):
    """Four layers, 128 wide, with a feed-forward width of 256."""
    return generate()


@pytest.fixture(scope="session")
def trained_model():
    path = run(ROOT / "scripts/model.sh", env={"MODEL": ""}).stdout.strip()
    if "generated" in path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no trained model is in reach")
    return path


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, model):
    folder = tmp_path_factory.mktemp("kinds")
    made = {
        name: getattr(other_models, f"write_{name}")(folder / name, model)
        for name in ("qwen", "t5", "bert", "mamba")
    } | {
        name: getattr(other_models, f"write_{name}")(folder / name)
        for name in ("encoder", "qwen_encoder", "audio_encoder")
    }
    return types.SimpleNamespace(llama=model, **made)


@pytest.fixture(scope="session")
def whisper(tmp_path_factory):
    model, audio = (tmp_path_factory.mktemp("whisper") / name for name in ("model", "in.wav"))
    run(sys.executable, ROOT / "scripts/generate_whisper.py", "-o", model, "--audio", audio)
    command = [need(CACHE / "whisper/bin/whisper-cli"), "-m", model, "-f", audio]
    return [*command, "-nt", "-nf", "-bo", 1, "-ng", "-ac", 64, "-t", 1]
