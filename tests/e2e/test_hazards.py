"""Programs that do what has broken other profilers."""

from pathlib import Path

import pytest

import forks
from harness import BUILD, FIXTURES, TRACE, record, report, run, sonde

HAZARDS = FIXTURES / "hazards"


def test_names_survive_their_plugin():
    assert record(HAZARDS, "unloads_a_plugin", FIXTURES / "libplugin.so").stdout == "unloaded\n"
    assert report().counts() == {"in the plugin": (1, 0)}


def test_a_locale_with_decimal_commas_changes_no_figure(tmp_path):
    run("localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8")
    german = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    assert record(HAZARDS, "sets_a_locale", env=german).stdout == "0,5\n"
    for form in ("text", "json"):
        command = ["report", TRACE, "--view", "spans", "--format", form]
        assert sonde(*command, env=german).stdout == sonde(*command).stdout
    assert report("spans").by("counters")["half"]["last"] == 0.5


def test_a_clock_that_steps_back_gives_no_negative_duration():
    record(HAZARDS, "steps_the_clock_back", env={"SONDE_CLOCK": "monotonic"})
    assert {row["name"]: row["total_ns"] for row in report().tables["spans"]} == {
        "across": 0,
        "after": 0,
    }
    assert "0 ns" in sonde("report").stdout


def test_errno_is_left_alone():
    flags = ["--lossless", "--buffer", "64K"]
    assert record(HAZARDS, "keeps_errno", flags=flags).stdout == "kept\n"


def test_events_of_signal_handlers_are_written_or_counted():
    emitted = int(record(HAZARDS, "records_in_handlers", flags=["--lossless", "--no-io"]).stdout)
    result = report()
    assert result.facts["events"] + result.facts["dropped"] == emitted
    assert result.counts()["span"][1] == 0


@pytest.mark.parametrize("seed", range(5))
def test_a_program_that_overwrites_its_ring_does_not_take_the_recorder_down(seed):
    record(HAZARDS, "scribbles", seed, flags=["--buffer", "1M"])
    assert report().facts["exit_status"] == 0


def test_a_preloaded_allocator_is_kept():
    script = 'grep -c jemalloc /proc/self/maps; exec "$0" everything'
    done = record("sh", "-c", script, FIXTURES / "spans", env={"LD_PRELOAD": "libjemalloc.so.2"})
    assert int(done.stdout) > 0
    assert report().counts()["layer"] == (3, 0)


def test_a_program_built_with_a_sanitizer_is_recorded():
    record(FIXTURES / "spans-asan", "everything")
    assert report().counts()["layer"] == (3, 0)


@pytest.mark.alone
def test_a_ggml_with_an_unknown_layout_is_passed_through_with_one_warning():
    assert record(FIXTURES / "future-engine").stdout == "42\n42\n42\nno memory\n"
    result = report()
    assert list(result.findings) == ["unknown-runtime"]
    assert "layout" in result.findings["unknown-runtime"]["message"]
    # The exception that passed through this span ended it.
    assert result.counts() == {"build graph": (1, 0)}


@pytest.mark.parametrize("change", forks.CHANGES)
def test_a_fork_gets_its_arguments_and_results_untouched(change):
    program = forks.compile_fork("cc", BUILD, change)
    preloads = {"LD_PRELOAD": ":".join(map(str, forks.probes_in(BUILD)))}
    assert run(program).stdout == run(program, env=preloads).stdout == forks.OUTPUT
    assert record(program).stdout == forks.OUTPUT
    forks.check_trace(change)


@pytest.mark.parametrize("library", ["libsonde.so", "sonde/libsonde-ggml.so"])
def test_what_runs_inside_the_program_needs_libc_alone(library):
    lines = run("readelf", "--dynamic", BUILD / "lib" / library).stdout.splitlines()
    needed = {Path(line.split("[")[1]).name.split(".")[0] for line in lines if "NEEDED" in line}
    assert "libc" in needed
    assert all(
        name.startswith("ld-linux") for name in needed - {"libc", "libdl", "libpthread", "libsonde"}
    )


@pytest.mark.parametrize(
    "library", ["libsonde.so", "sonde/libsonde-ggml.so", "sonde/libsonde-io.so"]
)
def test_what_every_process_loads_has_two_mappings_and_asks_the_cpu_nothing(library):
    listing = run("readelf", "--wide", "--segments", "--symbols", BUILD / "lib" / library).stdout
    assert listing.count("\n  LOAD ") == 2
    assert "__cpu_indicator_init" not in listing
