"""Stand-ins for forks of llama.cpp, and what holds for them on every architecture."""

from harness import CACHE, ROOT, events, need, report, run

SOURCES = ROOT / "tests/fixtures/fork"
WRITTEN_OUT = {
    *("llama_decode", "llama_encode", "whisper_pcm_to_mel_with_state", "whisper_full_with_state"),
    *("dlsym", "sonde_probe_ggml_attach", "recv", "__recv_chk", "send", "shutdown"),
}
OUTPUT = "0.25 0.75\n0\n0\n"

# What the fork changes, and what the warning names. Those without a warning are recorded.
CHANGES = {
    "MORE_ARGUMENTS_ONLY": None,
    "EARLY_BATCH": None,
    "LONGER_BATCH": "llama_batch",
    "LONGER_BATCH_IN_FULL": None,
    "LONGER_CANDIDATE": "llama_token_data",
    "EVERYTHING": "it lacks",
}
# The sequence and the first position of the batch, where it gives them.
PLACES = {"EARLY_BATCH": (7, 5), "LONGER_BATCH_IN_FULL": (2, 20)}


def fork_python():
    """It has stable-diffusion-cpp-python and ik-llama-cpp-python."""
    return need(CACHE / "forks/bin/python")


def probes_in(build):
    return [build / f"lib/sonde/libsonde-{name}.so" for name in ("ggml", "nodes")]


def flags_for(build, change):
    flags = ["-O1", "-Wno-psabi", f"-D{change}"]
    if "BATCH" in change:
        flags += ["-DLONGER_BATCH"]
    if change == "EVERYTHING":
        symbols = run("nm", "--dynamic", "--defined-only", *probes_in(build)).stdout.splitlines()
        names = {line.split()[2] for line in symbols if " T " in line} - WRITTEN_OUT
        assert {"ggml_barrier", "ggml_is_empty", "llama_init_from_model"} < names
        flags += ["-DLONGER_BATCH", "-DFUNCTIONS(F)=" + " ".join(f"F({name})" for name in names)]
    return flags


def compile_fork(compiler, build, change):
    flags = flags_for(build, change)
    run(compiler, *flags, "-shared", "-fPIC", SOURCES / "library.c", "-o", "libfork.so")
    run(compiler, *flags, SOURCES / "program.c", "./libfork.so", "-o", "fork")
    return "./fork"


def check_trace(change):
    result = report()
    assert result.counts()["transcribe"] == (128, 0)
    if CHANGES[change]:
        assert not result.facts["prompt_tokens"]
        assert CHANGES[change] in result.findings["unknown-runtime"]["message"]
    else:
        assert result.facts["prompt_tokens"] == 6
        assert "unknown-runtime" not in result.findings
        first = events("sequence")[0]
        assert (first["sequence"], first["position"]) == PLACES.get(change, (0, 0))
