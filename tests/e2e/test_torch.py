"""sonde.torch tells what real models do, and changes none of it."""

import collections
import json
import shutil
from pathlib import Path

import pytest

import sonde
from harness import CACHE, ROOT, TRACE, events, need, record, report, run
from python_harness import IN_CHECKOUT, write

pytestmark = [pytest.mark.heavy, pytest.mark.alone]

PYTHON = CACHE / "torch/bin/python"
# Threads that spin are very slow on a busy machine.
ENVIRONMENT = IN_CHECKOUT | {"OMP_NUM_THREADS": "1"}
PROMPT = "The capital of France is"
BLOCK = ["TRANSFORMER_BLOCK", "LAYER_NORM", "ATTENTION", "LAYER_NORM", "FFN"]
# From the models' config.json: layers, hidden, heads and vocabulary.
SIZES = {"llama": [30, 576, 9, 49152], "gpt2": [6, 768, 12, 50257]}


@pytest.fixture(scope="module", autouse=True)
def _time_for_downloads():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.TIMEOUT", 900)
        yield


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """Makes a scenario's trace the test's own, and returns what torch said of it."""
    folder = tmp_path_factory.mktemp("scenarios")
    run(need(PYTHON), ROOT / "tests/fixtures/torch_scenarios.py", cwd=folder, env=ENVIRONMENT)

    def take(name):
        told = json.loads((folder / f"{name}.json").read_text())
        assert "traceback" not in (told or {}), told["traceback"]
        shutil.copy(folder / f"{name}.sonde", TRACE)
        return told

    return take


def by_sequence(kind, field):
    found = collections.defaultdict(list)
    for event in events(kind):
        found[event["sequence"]].append(event[field])
    return [found[sequence] for sequence in sorted(found)]


def sampled_tokens():
    return [[token for [token] in row] for row in by_sequence("token", "id")]


def decoded_bytes():
    pieces = (event.fields["text"] for event in sonde.events(TRACE) if event.type == "decoded")
    return [piece.encode(errors="surrogateescape") for piece in pieces]


def token_counts():
    facts = report().facts
    return [facts[f"{kind}_tokens"] for kind in ("prompt", "generated", "decoded")]


def first_outputs():
    """The figures of the first output of each step and layer."""
    outputs, open_steps = {}, []
    for event in events("step", "step_end", "tensor"):
        if event["type"] == "step":
            open_steps.append((event["name"], event["layer"]))
        elif event["type"] == "step_end":
            open_steps.pop()
        elif event["of"] == "output":
            figures = [event[name] for name in ("count", "min", "max", "std")]
            outputs.setdefault(open_steps[-1], figures)
    return outputs


@pytest.mark.parametrize("name", SIZES)
def test_generate_yields_every_step(scenario, name):
    told = scenario(name)
    model = events("model")[-1]
    assert [model[key] for key in ("layers", "hidden", "heads", "vocabulary")] == SIZES[name]
    [prompt] = events("tokenized")
    assert (prompt["text"], [prompt["tokens"]]) == (PROMPT, told["prompts"])
    assert [event["name"] for event in events("batch")] == ["prefill", *["decode"] * 3]
    fed = [*told["prompts"], *([token] for token in told["tokens"][0][:-1])]
    assert by_sequence("sequence", "tokens") == [fed]
    one_pass = ["EMBED", *BLOCK * model["layers"], "LAYER_NORM", "LM_HEAD", "SAMPLE", "DECODE"]
    assert [event["name"] for event in events("step")] == one_pass * 4
    assert b"".join(decoded_bytes()).decode() == told["text"]
    assert not report("steps").findings


@pytest.mark.parametrize("name", ["llama", "gpt2", "device"])
def test_tensors_are_the_hidden_states(scenario, name):
    told = scenario(name)
    _, *blocks, last = told["hidden"]
    outputs = first_outputs()
    for layer, expected in enumerate(blocks):
        assert outputs["TRANSFORMER_BLOCK", layer] == pytest.approx(expected, rel=1e-5)
    assert outputs["LAYER_NORM", None] == pytest.approx(last, rel=1e-5)
    assert by_sequence("logits", "tokens") == [[rows[0] for rows in told["top"]]]
    assert list(report().findings) == (["host-time"] if name == "device" else [])


@pytest.mark.parametrize("name", ["gpt2", "sampled", "uncached", "chunked", "static", "guided"])
def test_tokens_and_probabilities_are_those_of_generate(scenario, name):
    told = scenario(name)
    assert sampled_tokens() == told["tokens"]
    assert token_counts() == [5, 4, 3]
    settings = (0.7, 3) if name == "sampled" else (0, 0)
    for event, expected in zip(events("sampling"), told["probabilities"], strict=True):
        assert event["probabilities"] == pytest.approx([one for one in expected if one], rel=1e-4)
        assert (event["temperature"], event["top_k"]) == settings
    assert not report().findings


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("llama-bytes", " 你好🦜<|endoftext|>"),
        ("gpt2-bytes", " 你好🦜<|endoftext|>"),
        ("fallback", " a 你"),
    ],
)
def test_a_token_may_hold_part_of_a_character(scenario, name, text):
    scenario(name)
    pieces = decoded_bytes()
    assert b"".join(pieces).decode() == text
    assert any("\ufffd" in piece.decode(errors="replace") for piece in pieces)
    assert not report().findings


@pytest.mark.parametrize("name", ["chinese", "emoji"])
def test_a_trained_model_may_write_any_script(scenario, name):
    told = scenario(name)
    assert not told["text"].isascii()
    assert b"".join(decoded_bytes()).decode(errors="replace") == told["text"]
    assert not report().findings


def test_a_doubled_bos_is_found(scenario):
    scenario("doubled")
    assert list(report().findings) == ["bos-doubled"]


def test_pads_and_finished_rows_are_not_counted(scenario):
    told = scenario("batch")
    assert sampled_tokens() == [[10, 11, 12, 13], [20, 21], [50256]]
    assert [parts[0] for parts in by_sequence("sequence", "tokens")] == told["prompts"]
    assert token_counts() == [sum(map(len, told["prompts"])), 7, 4]
    assert by_sequence("logits", "tokens") == [
        [rows[number] for rows in told["top"][:count]] for number, count in enumerate([4, 2, 1])
    ]
    assert not report().findings


def test_streamers_work_on_several_threads(scenario):
    told = scenario("threads")
    assert told["streamed"] == told["plain"]
    assert token_counts()[1:] == [12, 9]
    assert len(events("step")) == 12 * (len(BLOCK) * 6 + 5)
    assert not report().findings


def test_steps_can_be_chosen(scenario):
    told = scenario("filtered")
    assert {event["name"] for event in events("step")} == {"ATTENTION"}
    assert sampled_tokens() == told["tokens"]


def test_a_step_of_all_beams_is_one_token(scenario):
    scenario("beams")
    assert token_counts() == [5, 4, 3]
    assert not report().findings


def test_other_calls_give_passes_and_no_tokens(scenario):
    scenario("direct")
    assert [event["name"] for event in events("batch")] == ["prefill", "decode", "prefill"]
    assert not events("token", "decoded")
    assert not report().findings


@pytest.mark.parametrize(
    ("name", "raised", "faults"),
    [
        ("exception", "RuntimeError", [("FFN", 2, "no room")]),
        ("sampler", "RuntimeError", [("SAMPLE", None, "no room")]),
        ("interrupt", "KeyboardInterrupt", []),
    ],
)
def test_an_exception_leaves_no_step_open(scenario, name, raised, faults):
    assert scenario(name) == {"raised": raised}
    assert [(one["step"], one["layer"], one["cause"]) for one in events("fault")] == faults
    assert not events("unfinished")
    assert len(events("token")) == 2


def test_a_nan_is_found_where_it_arises(scenario):
    scenario("nan")
    first = events("fault")[0]
    assert (first["code"], first["step"], first["layer"]) == ("nan", "FFN", 2)


@pytest.mark.parametrize(
    "name", ["qwen3", "gemma2", "mixtral", "phi", "gpt_neox", "bloom", "falcon"]
)
def test_other_decoders_are_understood(scenario, name):
    scenario(name)
    outputs = set(first_outputs())
    assert outputs >= {(step, layer) for step in BLOCK for layer in (0, 1)}
    assert outputs >= {("EMBED", None), ("LAYER_NORM", None), ("LM_HEAD", None)}
    assert token_counts() == [3, 2, 1]
    assert not report().findings


def test_copies_and_a_removed_watch_record_nothing(scenario):
    scenario("unmarked")
    assert len(events("batch")) == 1


@pytest.mark.parametrize("name", ["statistics", "device-statistics"])
def test_statistics_agree_with_torch(scenario, name):
    told = scenario(name)
    for found, expected in zip(told["found"], told["expected"], strict=True):
        assert found == pytest.approx(expected, rel=1e-9)
    assert told["special"] == pytest.approx([6, 0, 4, 2, 2, 4, 1, 3, 2, 1])


def test_bad_input_is_named(scenario):
    for message, cause in zip(scenario("refusals"), ["dict", "str", "atention"], strict=True):
        assert cause in message


def test_a_model_that_cannot_be_understood_runs_unwatched(scenario):
    assert "GPT2LMHeadModel is not watched: OSError('odd')" in scenario("unreadable")["said"]


def test_the_example_runs():
    example = ROOT / "examples/torch_generate.py"
    assert "Paris" in record(need(PYTHON), example, "--tokens", 3, env=ENVIRONMENT).stdout
    assert token_counts() == [5, 3, 2]
    assert not report().findings


def test_an_unedited_script_with_a_pipeline_is_recorded():
    write("""
        from transformers import pipeline
        chat = pipeline("text-generation", "HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
        answer = chat([{"role": "user", "content": "Hi 👋"}], max_new_tokens=3, do_sample=False)
        open("answer", "w").write(answer[0]["generated_text"][-1]["content"])
    """)
    record(need(PYTHON), "-m", "sonde", "script.py", env=ENVIRONMENT)
    assert b"".join(decoded_bytes()).decode() == Path("answer").read_text()
    assert "user\nHi 👋<|im_end|>" in events("tokenized")[0]["text"]
    assert len(report("layers").by("layers", "layer").keys() - {None}) == 30
    assert not report().findings
