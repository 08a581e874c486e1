"""Programs that are marked for Tracy build against an installed tree, and are recorded."""

import re
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, ROOT, events, record, report, run
from suites import read, results, statuses, suite, workload
from timelines import chrome

SOURCES = ROOT / "tests/fixtures/tracy"
STRICT = ["-O2", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wpedantic", "-Werror"]
IN_C = [
    ["gcc", "-std=c11"],
    ["g++", "-std=c++11", "-x", "c++"],
    pytest.param(["clang", "-std=c99"], marks=pytest.mark.heavy),
]
IN_CPP = [["g++", "-std=c++11"], pytest.param(["clang++", "-std=c++17"], marks=pytest.mark.heavy)]


def place(function, source, text):
    lines = (SOURCES / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if text in line]
    return f"{function} ({source}:{number})"


C_SPANS = {
    place("forward", "engine.c", "TracyCZone(zone"): 15,
    "attention": 15,
    **dict.fromkeys(["layer 0", "layer 1", "layer 2", "first layer"], 5),
    **dict.fromkeys(["MUL_MAT", "by_hand (b.c:9)", "request", "frame:request"], 1),
}
CPP_SPANS = {
    place("forward", "engine.cpp", "/* attention */"): 4,
    place("forward", "engine.cpp", "/* mlp */"): 8,
    **dict.fromkeys(["op", "kernel", "outer", "by hand"], 4),
    "ADD": 3,
    **dict.fromkeys(["token 0", "token 1"], 2),
    **dict.fromkeys(["ROPE", "throws", "4 tokens", "main", "try"], 1),
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def flags(prefix, package="sonde-tracy"):
    search = {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    return run("pkg-config", "--cflags", "--libs", package, env=search).stdout.split()


@pytest.fixture(scope="module")
def scenarios(prefix):
    program = prefix.with_name("scenarios")
    run("cc", SOURCES / "scenarios.c", *flags(prefix), "-pthread", "-o", program)
    return program


def finished(result):
    assert not any(unfinished for _, unfinished in result.counts().values())
    return {name: count for name, (count, _) in result.counts().items()}


def frames():
    rows = report("loops").tables["phases"]
    return {row["label"]: row["count"] for row in rows if row["name"] == "total"}


def instants():
    return Counter((line["name"], *line.get("args", {}).values()) for line in events("instant"))


def outline():
    """Each span's name, and the number of spans around it."""
    depths, spans = Counter(), []
    for line in events("begin", "end"):
        if line["type"] == "begin":
            spans.append((line["name"], depths[line["tid"]]))
        depths[line["tid"]] += 1 if line["type"] == "begin" else -1
    return sorted(spans)


@pytest.mark.parametrize("compiler", IN_C, ids=" ".join)
def test_the_c_api_is_recorded(prefix, compiler):
    run(*compiler, *STRICT, SOURCES / "engine.c", *flags(prefix), "-pthread", "-o", "engine")
    assert run("./engine").stdout == "a worker with a, errno 1, evaluated 2, connected 0\n"
    assert record("./engine").stdout == "a worker with a, errno 1, evaluated 2, connected 1\n"
    result = report("spans", "--top", "all")
    assert finished(result) == C_SPANS
    assert frames() == {"frame:main": 4}
    assert "zone-mismatch" not in report().findings
    assert {row["name"]: (row["count"], row["mean"]) for row in result.tables["counters"]} == {
        "position": (5, 2),
        "load": (2, 1),
    }
    assert instants() == {
        ("zone value", 7): 5,
        ("zone text", "cut"): 5,
        ("message", "100% <done>"): 1,
        ("message", "two"): 1,
    }
    assert Counter(line["name"] for line in events("progress")) == {
        "frame:main": 5,
        "frame:request": 1,
    }
    slices = chrome()
    [request] = [own for own in slices if own.name == "request"]
    [frame] = [own for own in slices if own.name == "frame:request" and own.end > own.start]
    assert "a worker with a long name" in request.track
    assert frame.start <= request.start <= request.end <= frame.end


@pytest.mark.parametrize("compiler", IN_CPP, ids=" ".join)
def test_the_cpp_api_is_recorded(prefix, compiler):
    strict = [*STRICT, "-Wold-style-cast"]
    run(*compiler, *strict, SOURCES / "engine.cpp", *flags(prefix), "-pthread", "-o", "engine")
    assert run("./engine").stdout == "free 0, active 0\n"
    assert record("./engine").stdout == "free 0, active 1\n"
    result = report("spans", "--top", "all")
    assert finished(result) == CPP_SPANS
    assert frames() == {"frame:token": 3}
    assert "zone-mismatch" not in report().findings
    assert result.by("counters")["position"]["mean"] == 1.5
    assert instants() == {
        ("zone text", "ROPE of 64"): 1,
        ("zone text", "ADD of 64"): 3,
        ("late",): 4,
        ("message", "caught"): 1,
        ("message", "log"): 1,
    }
    assert {("op", 0), ("ADD", 1), ("kernel", 2), ("token 1", 1), ("main", 0)} <= set(outline())
    assert ["worker" in own.track for own in chrome() if own.name == "try"] == [True]


@pytest.mark.parametrize(
    ("compiler", "source", "output"),
    [
        ("cc", "engine.c", "a worker with a, errno 1, evaluated 0, connected 0\n"),
        ("c++", "engine.cpp", "free 0, active 0\n"),
    ],
)
def test_without_tracy_enable_the_macros_vanish_and_no_library_is_needed(
    prefix, compiler, source, output
):
    include = prefix / "include/sonde-tracy"
    run(compiler, *STRICT, "-I", include, SOURCES / source, "-pthread", "-o", "engine")
    assert record("./engine").stdout == output
    assert events("begin", "range", "instant", "counter", "progress") == []


def test_every_spelling_is_found_but_only_with_the_flags_for_it(prefix):
    spellings = ["Tracy.hpp", "TracyC.h", "common/TracySystem.hpp", "TracyClient.cpp"]
    spellings += ["tracy/Tracy.hpp", "tracy/tracy/Tracy.hpp", "public/tracy/TracyC.h"]
    spellings += ["tracy/public/tracy/Tracy.hpp", "tracy/client/TracyScoped.hpp"]
    spellings += [f"tracy/Tracy{api}.hpp" for api in ("OpenCL", "OpenGL", "CUDA")]
    for number, spelling in enumerate(spellings):
        Path(f"{number}.cpp").write_text(f"#include <{spelling}>\nvoid f() {{ TracyCFrameMark }}\n")
    sources = list(Path().glob("*.cpp"))
    run("c++", "-fsyntax-only", *STRICT, *sources, *flags(prefix))
    refused = run("c++", "-fsyntax-only", "-nostdinc", *sources, *flags(prefix, "sonde"), status=1)
    assert re.findall(r"error: (\S+): No such", refused.stderr) == [
        spellings[int(source.stem)] for source in sources
    ]


def test_no_symbol_of_tracy_is_exported_to_meet_a_real_one(prefix):
    run("c++", "-shared", "-fPIC", SOURCES / "engine.cpp", *flags(prefix), "-o", "engine.so")
    symbols = run("nm", "-DC", "engine.so", prefix / "lib/libsonde.so").stdout
    assert "sonde_tracy_begin" in symbols
    assert re.findall(r".*(?:tracy::|___tracy).*", symbols) == []


def test_cmake_gives_sonde_for_tracy_only_when_it_is_asked_to(prefix):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(Tracy 0.11 CONFIG REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH)
        find_package(sonde REQUIRED)
        add_executable(unchanged "{SOURCES}/engine.c")
        target_link_libraries(unchanged Tracy::TracyClient pthread)
        add_executable(changed "{SOURCES}/engine.c")
        target_link_libraries(changed sonde::tracy pthread)
    """)
    configure = ["cmake", "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"]
    assert "TracyConfig.cmake" in run(*configure, status=1).stderr
    run(*configure, f"-DTracy_DIR={prefix}/lib/cmake/sonde/tracy")
    run("cmake", "--build", "build")
    for program in ("build/unchanged", "build/changed"):
        record(program)
        assert finished(report("spans", "--top", "all")) == C_SPANS


@pytest.mark.parametrize(
    ("scenario", "spans"),
    [
        ("inner_left_open", [("after", 0), ("inner", 1), ("named", 2), ("outer", 0)]),
        ("ended_twice", [("after", 1), ("outer", 0), ("twice", 1)]),
        ("other_thread", [("inner", 1), ("innermost", 2), ("moved", 0), ("outer", 0)]),
        ("frames_overlap", []),
    ],
)
def test_a_wrong_end_is_reported_and_shifts_no_other_span(scenarios, scenario, spans):
    record(scenarios, scenario)
    assert report().findings["zone-mismatch"]["severity"] == "warning"
    assert outline() == spans


def test_zones_of_fibers_may_cross(scenarios):
    record(scenarios, "fibers")
    assert "zone-mismatch" not in report().findings
    first, second = sorted(chrome(), key=lambda own: own.name)
    assert (first.name, second.name) == ("first", "second")
    assert first.start <= second.start <= first.end <= second.end


def test_what_passes_a_limit_is_counted(scenarios):
    record(scenarios, "too_many", flags=["--lossless"])
    result = report()
    assert "too-many-zones" in result.findings
    assert result.facts["dropped"] == 2 * (1030 - 1024) + 260 - 256
    names = Counter(line["name"] for line in events("range"))
    assert names == {"waits": 2 * 1024} | {f"frame:{number}": 1 for number in range(256)}


def test_a_name_follows_the_one_before_and_is_an_instant_in_a_very_deep_zone(scenarios):
    record(scenarios, "deep_names")
    assert finished(report("spans")) == {"level": 70, "first": 64, "second": 64}
    assert instants() == {("first",): 6, ("second",): 6}


def test_a_long_message_is_cut_between_characters(scenarios):
    record(scenarios, "long_text")
    assert instants() == {("message", "é" * 200): 1}
    assert "shortened" in report().findings


def test_no_frame_reaches_from_one_recording_into_the_next(scenarios):
    run(scenarios, "two_recordings")
    assert finished(report("spans")) == {"frame:request": 1}
    assert frames() == {}
    assert "zone-mismatch" not in report().findings


def test_a_suite_has_its_timeline_and_experiments_that_go_by_its_frames(scenarios):
    lanes = ["trace", "causal"]
    suite(workload([str(scenarios), "serve"], repeat=1, lanes=lanes, progress="frame:token"))
    assert statuses() == ["captured"] * 2
    folders = {own["lane"]: Path("out", own["path"]) for own in results()["w"]["executions"]}
    slices = chrome(trace=folders["trace"] / "trace.sonde")
    assert Counter(own.name for own in slices if own.category != "progress") == {
        "decode": 600,
        "sample": 600,
        "frame:token": 599,
        "frame:load": 1,
    }
    [whole] = [
        row
        for row in read(folders["trace"] / "summary.json")["tables"]["phases"]
        if row["name"] == "total"
    ]
    marks = [own.start for own in slices if (own.name, own.category) == ("frame:token", "progress")]
    decodes = [own for own in slices if own.name == "decode"]
    assert decodes[-1].end - decodes[1].start <= whole["total_ns"] <= marks[-1] - decodes[0].end
    causal = read(folders["causal"] / "summary.json")
    assert causal["facts"]["method"] == "live"
    assert {row["name"] for row in causal["tables"]["causal"]} <= {"decode", "sample"}
    assert sum(row["pairs"] for row in causal["tables"]["causal"]) > 0
