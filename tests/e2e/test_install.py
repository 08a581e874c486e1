"""An installed tree works after it is moved, and programs build against it."""

from pathlib import Path

import pytest

from harness import BUILD, ROOT, report, run
from python_harness import assert_brings_its_package

SOURCE = ROOT / "tests/fixtures/installed.c"
STRICT = ["-O2", "-Wall", "-Wextra", "-Wshadow", "-Wpedantic", "-Werror"]
LANGUAGES = [["cc", "-std=c11"], ["c++", "-std=c++11", "-x", "c++"]]
SPANS = dict.fromkeys(["attention", "layer", "ffn", "head", "sample", "FFN"], (1, 0))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.mark.parametrize("compiler", LANGUAGES)
def test_a_program_builds_with_pkg_config(prefix, compiler):
    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "sonde", env=search).stdout.split()
    run(*compiler, *STRICT, SOURCE, *flags, "-o", "program")
    assert run("./program").stdout == "0\n"
    assert run(prefix / "bin/sonde", "record", "./program").stdout == "1\n"
    assert report().counts() == SPANS


def test_a_program_builds_with_the_reading_library(prefix):
    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "sonde", "sonde-read", env=search).stdout
    run("cc", "-D_GNU_SOURCE", SOURCE.with_name("recorders.c"), *flags.split(), "-o", "program")
    assert '"schema": 1' in run("./program", "reads_itself").stdout


def test_a_program_builds_with_find_package(prefix):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(sonde 0.1 REQUIRED)
        add_executable(program "{SOURCE}")
        target_link_libraries(program sonde::sonde sonde::read)
    """)
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    run(prefix / "bin/sonde", "record", "build/program")
    assert report().counts() == SPANS


@pytest.mark.parametrize("compiler", LANGUAGES)
def test_sonde_can_be_compiled_out(prefix, compiler):
    run(*compiler, *STRICT, "-DSONDE_DISABLE", "-I", prefix / "include", SOURCE, "-o", "program")
    assert run(prefix / "bin/sonde", "record", "./program").stdout == "0\n"
    assert "sonde_" not in run("nm", "program").stdout


def test_the_tree_may_lie_in_a_folder_with_a_space(prefix):
    run("cp", "-a", prefix, "my tools")
    run("my tools/bin/sonde", "record", BUILD / "tests/future-engine")
    assert "unknown-runtime" in report().findings
    assert_brings_its_package("my tools/bin/sonde", "my tools")
