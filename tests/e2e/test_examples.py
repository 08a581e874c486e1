"""The C examples. The engine is held against a stock llama.cpp."""

import math
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import gguf
import pytest

from harness import BUILD, ROOT, TRACE, events, record, report, run, sonde
from llama import GREEDY, PROMPT, completion, program

ENGINE = BUILD / "examples/bin/engine"
BATCHING = BUILD / "examples/bin/batching"
THEIRS = Path("llama.sonde")
LAYERS = 4
CHINESE = "中国的首都是北京。日本的首都是"
EMOJI = "Fruit: 🍎🍌🍇🍓🍑"
AWKWARD = "  She's 12  years,old!\n\n\tdon't  42 café… こんにちは、世界 👩‍🔬  "
CHAT = "<|im_start|>user\nHi!<|im_end|>\n<|im_start|>assistant\nI"

# Without these, llama.cpp rounds keys and values to f16.
UNROUNDED = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-c", 256]


def engine(model, tokens=16, prompt=PROMPT):
    return [ENGINE, "-m", model, "-p", prompt, "-n", tokens, *GREEDY]


def record_both(model, tokens=16, prompt=PROMPT):
    """Returns the engine's output and llama.cpp's, as bytes: they may end in mid-character."""
    theirs = [program("llama-completion"), *completion(model, tokens, prompt, 1)[1:], *UNROUNDED]
    into_file = ["sh", "-c", 'exec "$@" >text', "sh"]
    texts = []
    for trace, command in [(TRACE, engine(model, tokens, prompt)), (THEIRS, theirs)]:
        record(*into_file, *command, flags=["-o", trace])
        texts.append(Path("text").read_bytes().strip())
    return texts


def assert_same_text(ours, theirs, prompt=PROMPT):
    """llama.cpp may exit before its logging thread has printed all, unrecorded too. So the whole of
    its text is taken from what its detokenizer returned."""
    pieces = bytes.fromhex("".join(generated(THEIRS, "text_hex")))
    assert ours == (prompt.encode() + pieces).strip()
    assert ours.startswith(theirs)


def prompt_ids(trace=TRACE):
    parts = events("sequence", trace=trace)
    return [token for part in parts if part["phase"] == "prefill" for token in part["tokens"]]


def generated(trace=TRACE, key="id"):
    return [row[key] for row in report("tokens", trace=trace).tables["tokens"]]


def assert_same_inference(tokens, tolerance):
    assert prompt_ids() == prompt_ids(THEIRS) != []
    assert generated() == generated(THEIRS)
    ours, theirs = events("logits"), events("logits", trace=THEIRS)
    assert len(ours) == len(theirs) == tokens
    for our, their in zip(ours, theirs, strict=True):
        assert our["logits"] == pytest.approx(their["logits"], abs=tolerance)


@pytest.fixture(scope="module")
def half_model(generate):
    return generate("--type", "f16")


# On f16 weights llama.cpp rounds activations too, which moves a logit by 0.002. After these prompts
# the best two logits stay 0.01 apart.
@pytest.mark.parametrize("prompt", [PROMPT, CHINESE, EMOJI, AWKWARD, "hello</s>world<s>"])
@pytest.mark.parametrize(("fixture", "tolerance"), [("model", 1e-3), ("half_model", 0.02)])
@pytest.mark.alone
def test_tokens_and_top_logits_are_llama_cpps(request, fixture, tolerance, prompt):
    record_both(request.getfixturevalue(fixture), 12, prompt)
    assert_same_inference(12, tolerance)
    assert generated(key="text") == generated(THEIRS, "text")
    assert not report().findings


@pytest.mark.parametrize(("heads", "kv_heads"), [(3, 3), (6, 1)])
def test_other_shapes_give_llama_cpps_tokens(generate, heads, kv_heads):
    sizes = ["--layers", 2, "--hidden", 60, "--ffn", 100, "--heads", heads, "--kv-heads", kv_heads]
    assert_same_text(*record_both(generate(*sizes)))
    assert_same_inference(16, 1e-3)


def test_the_same_views_work_on_both_traces_and_agree(model):
    record_both(model)

    def described(trace):
        keys = ["name", "architecture", "quantization", "layers", "hidden", "heads", "vocabulary"]
        return [events("model", trace=trace)[-1][key] for key in [*keys, "parameters", "bytes"]]

    def counted(trace):
        keys = ["prompt_tokens", "generated_tokens", "decoded_tokens", "requests"]
        facts = report(trace=trace).facts
        return [facts[key] for key in keys]

    def layers(trace):
        return [(r["phase"], r["layer"]) for r in report("layers", trace=trace).tables["layers"]]

    def products(trace):
        """In a prefill, llama.cpp gives its last FFN only the last token."""
        nodes = report("ops", "--phase", "decode", trace=trace).tables["nodes"]
        keys = ["layer", "weight_type", "count", "output", "flops", "bytes"]
        weighted = [node for node in nodes if node["op"] == "MUL_MAT" and node["weight"]]
        assert len(weighted) == 7 * LAYERS + 1
        return {node["weight"]: [node[key] for key in keys] for node in weighted}

    def steps(trace):
        rows = report("steps", trace=trace).tables["steps"]
        return [(row["token"], row["step"], row["layer"], row["depth"]) for row in rows]

    def bricks(trace):
        return list(report("steps", trace=trace).by("bricks"))

    for aspect in (described, counted, layers, products, steps, bricks):
        assert aspect(TRACE) == aspect(THEIRS), aspect.__name__
    expected = ["norm", "qkv", "rope", "attention", "projections", "activation", "lm_head", "other"]
    assert bricks(TRACE) == expected
    assert {row["status"] for row in report("steps").tables["steps"]} == {"ok"}
    for view in ("summary", "tokens", "layers", "ops", "steps", "threads", "spans"):
        for trace in (TRACE, THEIRS):
            assert len(sonde("report", trace, "--view", view).stdout.splitlines()) > 5


@pytest.mark.parametrize(
    ("fixture", "weight", "step", "layer"),
    [
        ("model", "blk.2.ffn_up.weight", "FFN", 2),
        ("model", "blk.1.attn_k.weight", "ATTENTION", 1),
        ("model", "blk.3.ffn_norm.weight", "LAYER_NORM", 3),
        ("model", "output.weight", "LM_HEAD", None),
        ("half_model", "blk.0.ffn_down.weight", "FFN", 0),
    ],
)
def test_a_nan_in_a_weight_is_named_at_its_step_and_layer(request, fixture, weight, step, layer):
    shutil.copy(request.getfixturevalue(fixture), "broken.gguf")
    reader = gguf.GGUFReader("broken.gguf", "r+")
    next(tensor for tensor in reader.tensors if tensor.name == weight).data.flat[-1] = math.nan
    reader.data.flush()
    record(*engine("broken.gguf", 2))

    first = events("fault")[0]
    assert (first["code"], first["step"], first["layer"]) == ("nan", step, layer)
    assert "though the input is finite" in first["message"]
    result = report("steps")
    assert result.findings["nan"]["severity"] == "error"
    failed = [row for row in result.tables["steps"] if row["code"]]
    innermost = next(row for row in failed if row["step"] != "TRANSFORMER_BLOCK")
    assert (innermost["token"], innermost["step"], innermost["layer"]) == (0, step, layer)
    assert first["message"] in " ".join(sonde("report", "--view", "steps").stdout.split())


@pytest.mark.parametrize(("prompt", "code"), [("<s>a", "bos-doubled"), ("<unk>", "unknown-token")])
@pytest.mark.alone
def test_sonde_is_told_the_special_tokens(model, prompt, code):
    record(*engine(model, 1, prompt))
    assert list(report().findings) == [code]


@pytest.mark.alone
def test_an_unknown_token_that_is_also_eos_is_no_error(model):
    Path("shared.gguf").write_bytes(with_number(model.read_bytes(), "eos_token_id", 0))
    record(*engine("shared.gguf", 1, "hello<unk>"))
    assert prompt_ids()[-1] == 0
    assert not report().findings


def test_the_text_ends_at_eos_unless_that_is_ignored(model):
    record(*engine(model, 3))
    *_, third = unbroken = generated()
    Path("short.gguf").write_bytes(with_number(model.read_bytes(), "eos_token_id", third))
    record(ENGINE, "-m", "short.gguf", "-p", PROMPT, "--temp", 0)
    assert generated() == unbroken
    record(*engine("short.gguf", 8))
    assert len(generated()) == 8
    assert third not in generated()


def test_draws_follow_the_seed_and_the_softmax_of_the_top_logits(model):
    command = [ENGINE, "-m", model, "--temp", 0.5, "--top-k", 3, "--seed"]
    assert record(*command, 7).stdout == run(*command, 7).stdout != run(*command, 8).stdout
    ranks = Counter()
    for logits, told, token in zip(events("logits"), events("sampling"), generated(), strict=True):
        odds = [math.exp(logit / 0.5) for logit in logits["logits"][:3]]
        assert (told["temperature"], told["top_k"]) == (0.5, 3)
        assert told["tokens"] == logits["tokens"][:3]
        assert told["probabilities"] == pytest.approx([o / sum(odds) for o in odds], rel=1e-4)
        ranks[told["tokens"].index(token)] += 1
    assert ranks[0] > ranks[2] > 0


def test_the_engine_prints_its_own_steps(model):
    done = run(*engine(model), "--trace", "own.sonde")
    assert done.stdout == run(*engine(model)).stdout
    assert done.stderr == sonde("report", "own.sonde", "--view", "steps").stdout
    assert "[8/8] BRICK_PROFILE" in done.stderr
    assert "leave out --trace" in record(*engine(model), "--trace", "own.sonde", status=2).stderr


def refusal(*command):
    (line,) = run(*command, status=2).stderr.splitlines()
    assert line.startswith("engine: ")
    return line


def overwritten(content, after, skipped, new):
    at = content.index(after.encode()) + len(after) + skipped
    return content[:at] + new + content[at + len(new) :]


def with_number(content, key, value):
    """A key is followed by four bytes of type."""
    return overwritten(content, key, 4, struct.pack("<I", value))


# A tensor's name is followed by its rank (4 bytes), two sizes (16), its type (4) and its offset.
HUGE = struct.pack("<Q", 2**63)
DAMAGE = {
    "empty": (lambda file: file[:0], "not a GGUF file"),
    "foreign": (lambda file: b"PK" + file, "not a GGUF file"),
    "future": (lambda file: overwritten(file, "GGUF", 0, b"\x09"), "version 9"),
    "tensor count": (lambda file: overwritten(file, "GGUF", 4, HUGE), "damaged"),
    "key count": (lambda file: overwritten(file, "GGUF", 12, HUGE), "damaged"),
    "token count": (lambda file: overwritten(file, "ggml.tokens", 8, HUGE), "damaged"),
    "columns": (lambda file: overwritten(file, "token_embd.weight", 4, HUGE), "damaged"),
    "rows": (lambda file: overwritten(file, "token_embd.weight", 12, HUGE), "damaged"),
    "offset": (lambda file: overwritten(file, "token_embd.weight", 24, HUGE), "damaged"),
    "odd offset": (lambda file: overwritten(file, "token_embd.weight", 24, b"\x01"), "misaligned"),
    "architecture": (lambda file: file.replace(b"llama", b"mamba"), "not a Llama"),
    "tokenizer": (lambda file: overwritten(file, "ggml.model", 12, b"other"), "tokenizer is not"),
    "renamed": (
        lambda file: file.replace(b"3.ffn_up", b"3.ffn_on"),
        "no tensor blk.3.ffn_up.weight",
    ),
    "layers": (lambda file: with_number(file, "block_count", 2**30), "has 39 tensors"),
    "no heads": (
        lambda file: with_number(file, "head_count", 0),
        "head_count is missing or out of",
    ),
    "odd heads": (lambda file: with_number(file, "head_count", 3), "do not fit"),
    "width": (
        lambda file: with_number(file, "feed_forward_length", 512),
        "256 by 128, not 512 by 128",
    ),
    "rope": (lambda file: with_number(file, "rope.dimension_count", 16), "RoPE"),
    "bos": (lambda file: with_number(file, "bos_token_id", 9999), "not in the vocabulary"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_bad_model_gets_one_line(model, name):
    damage, expected = DAMAGE[name]
    Path("bad.gguf").write_bytes(damage(model.read_bytes()))
    assert expected in refusal(*engine("bad.gguf"))


def test_a_model_that_is_cut_anywhere_gets_one_line(model):
    content = model.read_bytes()
    for size in [*range(4, 64), *range(64, 16000, 97), len(content) // 2, len(content) - 1]:
        Path("cut.gguf").write_bytes(content[:size])
        assert "cut short" in refusal(*engine("cut.gguf"))


def test_a_missing_or_quantised_model_or_a_bad_flag_gets_one_line(model, generate):
    assert "No such file" in refusal(*engine("missing.gguf"))
    assert "not a GGUF file" in refusal(*engine("."))
    assert "use an f32 or f16 model" in refusal(*engine(generate("--type", "q8_0")))
    assert "-m FILE" in refusal(ENGINE)
    assert "cannot record to" in refusal(*engine(model), "--trace", "missing/trace.sonde")
    for flags in (["-n"], ["-n", "-3"], ["-n", "1.5"], ["--temp", "nan"], ["--fast", "1"]):
        assert flags[0] in refusal(*engine(model), *flags)


def test_a_context_overflow_gets_one_line_and_an_error_in_the_trace(model):
    Path("small.gguf").write_bytes(with_number(model.read_bytes(), "context_length", 12))
    # The prompt has 10 tokens, and the last one sampled needs no room.
    run(*engine("small.gguf", 3))
    assert "context of 12 tokens is full" in refusal(*engine("small.gguf", 4))
    assert "context of 12 tokens is full" in refusal(*engine("small.gguf", 1, PROMPT * 2))
    record(*engine("small.gguf", 4), status=2)
    assert len(generated()) == 3
    assert report().findings["execution-failed"]["severity"] == "error"


PHASES = ["admit", "gather", "forward", "sample", "retire", "total"]


def test_batching_prints_its_phases_only_when_asked():
    quiet = run(BATCHING, env={"BATCHING_TIMING": ""})
    timed = run(BATCHING, env={"BATCHING_TIMING": "1"})
    assert quiet.stderr == ""
    assert timed.stderr.startswith("[scheduler] iter=0, m=1: admit=")
    served, table = timed.stdout.split("\n\n")
    assert served + "\n" == quiet.stdout
    rows = [line.split() for line in table.splitlines()[1:]]
    assert [row[0] for row in rows] == PHASES
    assert len({row[1] for row in rows}) == 1
    assert all(float(p50) <= float(p99) <= float(most) for *_, p50, p99, most in rows)


@pytest.mark.alone
def test_batching_keeps_concurrent_requests_apart():
    printed = re.findall(
        r"request (\d+): (\d+) tokens in, (\d+) out.* (\d+)", record(BATCHING).stdout
    )
    result = report("tokens")
    last = {row["request"]: row["id"] for row in result.tables["tokens"]}
    traced = [
        (row["request"], row["prompt_tokens"], row["generated_tokens"], last[row["request"]])
        for row in result.tables["requests"]
    ]
    assert traced == sorted(tuple(map(int, line)) for line in printed)
    assert len(traced) == 40
    assert not result.findings

    sizes = [event["batch_size"] for event in events("iteration")]
    assert set(sizes) == {1, 2, 3, 4, 5, 6}
    assert sum(sizes) == result.facts["generated_tokens"]
    phases = report("phases").tables["phases"]
    assert [(row["name"], row["count"]) for row in phases] == [(p, len(sizes)) for p in PHASES]


def test_the_examples_build_against_an_installed_sonde(model):
    prefix = Path("prefix").absolute()
    run("cmake", "--install", BUILD, "--prefix", prefix)
    run("cmake", "-S", ROOT / "examples", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    done = run("build/bin/engine", *engine(model)[1:], "--trace", TRACE)
    assert done.stdout == run(*engine(model)).stdout
    assert len(generated()) == 16
    assert run("build/bin/batching").stdout == run(BATCHING).stdout


@pytest.fixture(scope="module")
def trained_llama(trained_model):
    if "SmolLM2" not in trained_model:
        pytest.skip("SmolLM2 is not in reach")
    return run(ROOT / "scripts/model.sh", "f32", env={"MODEL": ""}).stdout.strip()


@pytest.mark.heavy
@pytest.mark.parametrize(
    "prompt", [pytest.param(PROMPT, marks=pytest.mark.alone), CHINESE, EMOJI, AWKWARD, CHAT]
)
def test_a_trained_model_gives_llama_cpps_tokens_and_no_finding(trained_llama, prompt):
    ours, theirs = record_both(trained_llama, 24, prompt)
    assert_same_inference(24, 0.01)
    # llama.cpp leaves special tokens out when it echoes a prompt.
    if "<|" not in prompt:
        assert_same_text(ours, theirs, prompt)
    for trace in (TRACE, THEIRS):
        result = report("steps", trace=trace)
        assert (result.facts["error_count"], result.facts["warning_count"]) == (0, 0)
        # A filter leaves out the findings on speed, for which one prompt is enough.
        assert not report("steps", "--tokens", "0-", trace=trace).all_findings
        if prompt == PROMPT:
            assert not result.findings
        if prompt in (CHINESE, EMOJI):
            # JSON has U+FFFD for a part of a character. The last may stay unfinished.
            assert "\ufffd" in "".join(generated(trace, "text")[:-3])
