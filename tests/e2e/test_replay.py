"""Case files, and `sonde replay`."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import cases
from harness import CACHE, ROOT, Result, need, record, run, sonde, strict_json
from llama import completion, planted, program, python_completion, sleeping_at_fences

STATUS = {"right": 0, "wrong": 1, "crashed": 1, "unchecked": 125}


def ggml(build=9222):
    if build == "native":
        folders = (CACHE / "llama-native").glob("lib/*/site-packages/llama_cpp/lib")
        return need(next(folders, CACHE / "llama-native/libggml.so"))
    return need(CACHE / f"llama-{build}")


def replay(case, verdict, *flags, build=9222, env=None):
    words = ["replay", case, "--ggml", ggml(build), "-t", 1, "--format", "json", *flags]
    result = Result(sonde(*words, status=STATUS[verdict], env=env).stdout)
    assert result.facts["verdict"] == verdict
    return result


def values(*shape, dtype="f4"):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def product(**changes):
    return cases.write("op.case", "MUL_MAT", (20, 48), values(48, 64), values(20, 64), **changes)


def rope(positions, rotated=16):
    parameters = [0, rotated, 0, 0, 2048, 1e4, 1.0, 0.0, 1.0, 32.0, 1.0]
    heads = values(len(positions), 4, 16)
    positions = np.array(positions, "i4")
    return cases.write("op.case", "ROPE", heads.shape, heads, positions, parameters=parameters)


def recorded(model, fault, *flags, build=9222, env=None, options=()):
    """The wrong-op findings, from a run with a planted fault or in that environment."""
    command = (
        python_completion(model, 1, threads=1)
        if build == "native"
        else [*completion(model, 1, threads=1, build=build), "-c", 256, "-fit", "off"]
    )
    extra = [] if build == "native" else ["--no-warmup", *flags]
    record(*command, *extra, flags=["--verify", *options], env=env or planted(fault))
    findings = strict_json(sonde("check", "--format", "json", status=1).stdout)["findings"]
    return [finding for finding in findings if finding["code"] == "wrong-op"]


def test_a_case_holds_what_numpy_needs_to_see_the_fault(model):
    fault = "factor by=1.02 op=MUL_MAT tensor=ffn_up-1"
    (found,) = recorded(model, fault)
    assert found["case"] == "trace.1.case"
    assert "sonde replay trace.1.case" in found["hint"]
    assert Path(found["case"]).stat().st_mode & 0o077 == 0
    metadata, arrays = cases.read(found["case"])
    right = arrays["input2"][0, 0].astype("f8") @ arrays["input1"][0, 0].astype("f8").T
    _, rows, columns = arrays["places"].T
    assert len(rows) > 100
    assert arrays["expected"] == pytest.approx(right[rows, columns], abs=1e-9)
    assert arrays["seen"] == pytest.approx(1.02 * right[rows, columns], abs=1e-4)
    # 256 by 128 weights, and 10 tokens of 128 values.
    assert (
        "131 kB of weights, and 5.12 kB of values that come from the prompt" in metadata["reveals"]
    )

    result = replay(found["case"], "wrong", env=planted(fault))
    assert (result.facts["pattern"], result.facts["reveals"]) == ("factor", metadata["reveals"])
    assert replay(found["case"], "right").facts["time_ns"] > 0
    advice = sonde("replay", found["case"], "--ggml", ggml()).stdout
    assert "record with --verify again" in " ".join(advice.split())


def test_a_case_of_embeddings_says_that_it_gives_the_text_away(model):
    (found,) = recorded(model, "factor by=1.02 op=GET_ROWS tensor=embd")
    assert "may be token ids" in cases.read(found["case"])[0]["reveals"]


def test_no_text_writes_no_case(model):
    (found,) = recorded(model, "factor by=1.02 op=ROPE", options=["--no-text"])
    assert found["case"] is None
    assert not list(Path().glob("*.case"))


def test_a_case_that_cannot_be_written_does_not_cost_the_finding(model):
    Path("trace.1.case").mkdir()
    (found,) = recorded(model, "factor by=1.02 op=ROPE")
    assert (found["op"], found["case"]) == ("ROPE", None)


@pytest.mark.parametrize(
    "family",
    [
        pytest.param("unary", marks=pytest.mark.heavy),
        "binary",
        "rows",
        "copies",
        "images",
        "attention",
        "products",
    ],
)
def test_a_case_of_each_op_fails_with_the_fault_alone(family):
    fault = planted("factor by=1.5 op=*")
    script = ROOT / "tests/fixtures/ggml_ops.py"
    record(sys.executable, script, ggml() / "lib", family, flags=["--verify"], env=fault)
    found = list(Path().glob("*.case"))
    assert found
    for case in found:
        replay(case, "wrong", "--quick", env=fault)
        replay(case, "right", "--quick")


def test_the_smallest_case_has_just_the_rows_that_the_fault_needs():
    fault = planted("factor by=1.5 op=MUL_MAT rows=7")
    result = replay(product(), "wrong", "--save", "small.case", env=fault)
    assert result.facts["smallest_shapes"] == "f32[1] \u00d7 f32[1,7] → f32[1,7]"
    assert result.facts["workaround"] is None
    replay("small.case", "wrong", "--quick", env=fault)
    replay("small.case", "right")
    assert set(cases.read("small.case")[1]["places"][:, 1]) == set(range(7))


def test_the_smallest_case_keeps_the_one_token_that_goes_wrong():
    fault = planted("off-by-one at=1 from=80 op=ROPE")
    replay(rope([*range(11), 90, *range(11, 30)]), "wrong", "--save", "small.case", env=fault)
    assert cases.read("small.case")[1]["input2"].ravel().tolist() == [90]


def test_nothing_is_saved_of_a_case_that_is_right():
    shown = sonde("replay", product(), "--ggml", ggml(), "--save", "small.case").stdout
    assert "nothing was saved" in shown
    assert not Path("small.case").exists()
    assert "op.case" in sonde("replay", "op.case", "--save", "op.case", status=2).stderr


def test_values_that_are_never_written_are_named_so():
    case = cases.write("op.case", "SWIGLU", (3, 40), values(3, 40), values(3, 40))
    assert replay(case, "wrong", "--quick", env=planted("swiglu-tail op=SWIGLU")).facts["unwritten"]
    fault = planted("nan at=3 op=SWIGLU")
    assert replay(case, "wrong", "--quick", env=fault).facts["unwritten"] is False


@pytest.mark.parametrize(
    ("fault", "words"),
    [("ignore-source at=1", "signal 11"), ("set-parameter at=1 by=3", "GGML_ASSERT(n_dims % 2")],
)
def test_a_crash_in_the_kernel_is_a_result(fault, words):
    env = planted(f"{fault} op=ROPE")
    env["ASAN_OPTIONS"] = f"{os.environ['ASAN_OPTIONS']}:handle_segv=0"
    result = replay(rope(range(9)), "crashed", env=env)
    assert words in result.findings["op-crashed"]["message"]
    assert result.facts["smallest_shapes"] == "f32[16] \u00d7 i32[1] → f32[16]"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--backend", "CUDA7"], "has no backend CUDA7 here; it has"),
        (["--ggml", "."], ". neither holds nor links libggml.so"),
        (["--ggml", "true"], "true neither holds nor links libggml.so"),
        (["--backend", "BLAS"], "BLAS does not support this MUL_MAT"),
        (["--timeout", "0.001ms"], "longer than the --timeout"),
    ],
)
def test_what_cannot_be_told_is_skipped_by_git_bisect(flags, words):
    assert words in replay(product(), "unchecked", *flags).findings["not-replayed"]["message"]


def test_inputs_that_are_not_finite_give_no_verdict():
    case = cases.write("op.case", "SILU", (8,), np.full(8, np.nan, "f4"))
    assert "finite" in replay(case, "unchecked").findings["not-replayed"]["message"]


def test_ggml_is_found_through_a_program_or_the_path():
    cli = program("llama-cli", 9222)
    library = (ggml() / "lib/libggml.so").resolve()
    for flags in ([], ["--ggml", cli], ["--ggml", library]):
        done = sonde("replay", product(), "-f", "json", *flags, env={"PATH": str(cli.parent)})
        assert Path(Result(done.stdout).facts["ggml"]).resolve() == library


def test_a_case_cannot_choose_a_library():
    """Not by its backend's name, nor by lying in the working directory."""
    source = b'#include <stdio.h>\n__attribute__((constructor)) void f(void){fopen("ran","w");}'
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", "libggml-cuda.so", stdin=source)
    shutil.copy("libggml-cuda.so", "libggml.so")
    case = product(node={"backend": "./libggml-cuda.so"})
    replay(case, "unchecked")
    sonde("replay", case, status=125)
    assert not Path("ran").exists()


def rows_of_a_table(*indexes):
    return cases.write("op.case", "GET_ROWS", (2, 8), values(5, 8), np.array(indexes, "i4"))


BAD = {
    "a larger result": (
        lambda: cases.write("op.case", "MUL_MAT", (20, 40), values(48, 64), values(20, 64)),
        "do not fit together",
    ),
    "a narrow result": (lambda: product(dtype="f2"), "do not fit together"),
    "rotation past the row": (lambda: rope([0], rotated=18), "do not fit together"),
    "an index past the table": (lambda: rows_of_a_table(0, 5), "out of range"),
    "a negative index": (lambda: rows_of_a_table(-1, 0), "out of range"),
    "rows that a kernel would misread": (
        lambda: cases.write("op.case", "SILU", (8,), values(8), first={"strides": [8, 64, 64, 64]}),
        "do not fit together",
    ),
    "an op that calls a pointer": (lambda: product(node={"op": "MAP_CUSTOM2"}), "no reference"),
    "such an op as a view": (
        lambda: product(node={"op": "MAP_CUSTOM2", "view_offset": 0}),
        "must begin with an op",
    ),
    "rows that overlap": (lambda: product(node={"strides": [4, 4, 4, 4]}), "layout"),
    "terabytes": (lambda: product(first={"shape": [2**20, 2**20, 1, 1]}), "larger than"),
    "another block size": (lambda: product(node={"block_size": 1}), "impossible size"),
    "its own source": (lambda: product(node={"sources": [0] * 10}), "does not come before"),
    "no such source": (lambda: product(node={"sources": [3] * 10}), "must lie from -1 to 2"),
    "bytes past the tensor": (lambda: product(ranges=[[4, 48 * 64 * 4]]), "out of bounds"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_case_that_would_take_a_kernel_out_of_bounds_is_refused(name):
    write, words = BAD[name]
    assert words in sonde("replay", write(), status=2).stderr


def test_a_file_that_is_cut_or_no_case_is_refused():
    whole = Path(product()).read_bytes()
    for size in (0, 7, 100, len(whole) // 2, len(whole) - 1):
        Path("cut.case").write_bytes(whole[:size])
        assert "cut.case is " in sonde("replay", "cut.case", status=2).stderr
    assert b"\n" in whole
    Path("text.case").write_bytes(whole.replace(b"\n", b"\r\n"))
    assert "copied as text" in sonde("replay", "text.case", status=2).stderr
    assert "No such file" in sonde("replay", "absent.case", status=2).stderr
    assert "name a case file" in sonde("replay", status=2).stderr


# The model, the fault, llama.cpp's flags, and whether build 5649 has the op.
PLANTED = {
    "product": ("q8_0", "short-sum op=MUL_MAT weight=*ffn_down*", "", True),
    "product of views": ("q8_0", "swap-rows op=MUL_MAT tensor=kq-*", "-fa off", True),
    "experts": ("experts", "factor by=1.05 op=MUL_MAT_ID", "", True),
    "fused norm": ("q8_0", "tail op=RMS_NORM+MUL", "", True),
    "RoPE": ("q8_0", "scale-parameter at=5 by=1.02 op=ROPE", "", True),
    "softmax": ("q8_0", "ignore-source at=1 op=SOFT_MAX", "-fa off", True),
    "flash attention": ("q8_0", "one-head at=1 op=FLASH_ATTN_EXT", "-fa on -ctk q8_0", True),
    "cache": ("q8_0", "scale-source by=1.02 op=SET_ROWS", "", False),
    "gate": ("q8_0", "factor by=1.02 op=SWIGLU", "", False),
}


@pytest.fixture(scope="module")
def models(generate):
    small = ["--layers", 2, "--type"]
    return {
        "q8_0": generate(*small, "q8_0"),
        "q4_0": generate(*small, "q4_0"),
        "experts": generate(*small, "q8_0", "--experts", 4),
    }


@pytest.mark.heavy
@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_replays_on_each_build_and_passes_without_it(name, models):
    model, fault, flags, is_old = PLANTED[name]
    case = recorded(models[model], fault, *flags.split())[0]["case"]
    for build in (9222, "native"):
        facts = replay(case, "wrong", "--save", "small.case", build=build, env=planted(fault)).facts
        assert f"op={facts['op']}" in fault.split()
        assert facts["workaround"] == ("GGML_CPU_DISABLE_FUSION=1" if "+" in fault else None)
        assert Path("small.case").stat().st_size < Path(case).stat().st_size / 4
        replay("small.case", "wrong", "--quick", build=build, env=planted(fault))
        for healthy in (case, "small.case"):
            replay(healthy, "right", "--quick", build=build)
    replay(case, "right" if is_old else "unchecked", "--quick", build=5649)


@pytest.mark.heavy
def test_a_repacked_weight_is_repacked_again(models):
    fault = "factor by=1.1 op=MUL_MAT tensor=ffn_up-0"
    (found,) = recorded(models["q4_0"], fault, build="native")
    facts = replay(found["case"], "wrong", build="native", env=planted(fault)).facts
    assert f"blk.0.ffn_up.weight in {facts['buffer'].removesuffix('_Mapped')}" in found["message"]
    for build in ("native", 9222, 5649):
        replay(found["case"], "right", "--quick", build=build)


@pytest.mark.heavy
def test_the_case_of_a_large_weight_is_small(generate):
    model = generate("--layers", 1, "--hidden", 512, "--ffn", 8192)
    fault = "tail op=MUL_MAT tensor=ffn_up-0"
    (found,) = recorded(model, fault)
    assert Path(found["case"]).stat().st_size < 8e6 < 512 * 8192 * 4
    replay(found["case"], "wrong", "--quick", env=planted(fault))
    replay(found["case"], "right", "--quick")


@pytest.mark.heavy
def test_a_real_fault_of_a_vulkan_driver_is_named_and_worked_around(generate):
    """Mesa 26.2.3 does not write the corner of a product that fills no whole tile. What was there
    before is -inf with flash attention, and finite without it."""
    driver = need(CACHE / "lavapipe/share/vulkan/icd.d/lvp_icd.x86_64.json")
    env = {"VK_DRIVER_FILES": str(driver), "GGML_VK_VISIBLE_DEVICES": "0"} | sleeping_at_fences()
    model = generate("--hidden", "64", "--ffn", "172", "--heads", "8", "--kv-heads", "4")
    for attention, is_finite in [("on", False), ("off", True)]:
        # An f32 cache saves compiling more shaders.
        flags = ["-fa", attention, *(["-ctk", "f32", "-ctv", "f32"] if is_finite else [])]
        (found,) = recorded(model, None, "-dev", "Vulkan0", "-ngl", 99, *flags, env=env)
        assert (found["tensor"], found["op"], found["backend"]) == (
            "ffn_gate-0",
            "MUL_MAT",
            "Vulkan0",
        )
        assert (found["seen"] is not None) == is_finite
        shutil.move(found["case"], f"{attention}.case")
    model.unlink()
    replay("off.case", "wrong", "--quick", env=env)
    facts = replay("on.case", "wrong", env=env).facts
    assert (facts["cpu_verdict"], facts["workaround"]) == ("right", "GGML_VK_DISABLE_COOPMAT=1")
    assert facts["smallest_shapes"].endswith(",9]")  # up to 8 tokens have another kernel
    replay("off.case", "right", "--quick", env=env | {"GGML_VK_DISABLE_COOPMAT": "1"})
