"""Stock Ollama on 127.0.0.1, with a home of its own and models that are imported from files."""

import contextlib
import json
import os
import signal
import urllib.request
from pathlib import Path

import other_models
from harness import CACHE, TIMEOUT, need, recording, run, started, wait_until
from servers import fetch, free_port

LOG = Path("ollama.log")


def program():
    return need(CACHE / "ollama/bin/ollama")


def write_bert(path, llama):
    """As Ollama's engine wants it: with token types, and a vocabulary for WordPiece."""
    width, layers = other_models.WIDTH, other_models.LAYERS
    sizes = other_models.ATTENDING | {"pooling_type": 1}
    writer, tokens = other_models.text_writer(path, "bert", llama, sizes)
    writer.kv_data[0]["tokenizer.ggml.model"].value = "bert"
    writer.add_layer_norm_eps(1e-5)
    tables = {"token_embd": tokens, "token_types": 2, "position_embd": 1024}
    shapes = [(f"{name}.weight", (rows, width)) for name, rows in tables.items()]
    parts = other_models.FFN | {f"{name}_output_norm": (width,) for name in ("attn", "layer")}
    parts |= {f"attn_{name}": (width, width) for name in ("q", "k", "v", "output")}
    shapes += [("token_embd_norm.weight", (width,))]
    other_models.write_weights(writer, shapes + other_models.layer_shapes("blk", layers, parts))
    return path


class Ollama:
    """`home` keeps the imported models from one server to the next."""

    def __init__(self, home, **variables):
        self.url = f"http://127.0.0.1:{free_port()}"
        self.process = None
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith("OLLAMA_")
        } | {
            "HOME": str(home),
            "OLLAMA_HOST": self.url,
            "OLLAMA_MODELS": str(home / "models"),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NOPRUNE": "1",
            **variables,
        }

    @contextlib.contextmanager
    def serving(self, flags=None, launcher=(), script=None, **streams):
        """Under `sonde record` with these flags, unless they are None."""
        command = ["sh", "-c", script, program()] if script else [*launcher, program(), "serve"]
        with LOG.open("w") as log:
            options = {"env": self.env, "stdout": log, "stderr": log} | streams
            with (
                started(*command, **options)
                if flags is None
                else recording(*command, flags=flags, **options)
            ) as self.process:
                wait_until(lambda: self.process.poll() is not None or self.is_up())
                yield self
                self.process.send_signal(signal.SIGTERM)
                self.process.wait(TIMEOUT)

    def is_up(self):
        return fetch(f"{self.url}/api/version")

    def create(self, name, source):
        Path("Modelfile").write_text(f'FROM {source}\nTEMPLATE "{{{{ .Prompt }}}}"\n')
        run(program(), "create", name, env=self.env)

    def post(self, route, body, options):
        usual = {"num_ctx": 512, "num_thread": 1, "temperature": 0, "seed": 1}
        data = json.dumps(body | {"options": usual | options}).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"{self.url}/api/{route}", data, TIMEOUT)

    def ask(self, route, body, **options):
        with self.post(route, body | {"stream": False}, options) as answer:
            return json.load(answer)

    def generate(self, model, prompt, tokens, schema=None, **options):
        body = {"model": model, "prompt": prompt, "raw": True, "logprobs": True}
        if schema:
            body["format"] = schema
        return self.ask("generate", body, num_predict=tokens, **options)
