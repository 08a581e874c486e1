"""Clients of llama-server that keep their own clocks, and what the server told each."""

import contextlib
import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness import TIMEOUT, report
from servers import llama_server, stop

GREEDY = {"ignore_eos": True, "temperature": 0}


@dataclass
class Answer:
    """Times are of the client's clock, in nanoseconds."""

    sent: int
    status: int = None
    first_token: int = None
    done: int = None
    longest_gap: int = 0
    messages: list = field(default_factory=list)

    @property
    def last(self):
        return self.messages[-1]

    @property
    def timings(self):
        return self.last["timings"]

    @property
    def ending(self):
        if self.status != 200:
            return "error"
        word = self.last.get("stop_type") or self.last["choices"][0]["finish_reason"]
        return "limit" if word in {"limit", "length"} else "stop"


def has_token(message):
    if "choices" in message:
        return any(choice.get("delta", {}).get("content") for choice in message["choices"])
    return bool(message.get("tokens"))


class Client:
    def __init__(self, port):
        self.port = port

    def post(self, path, body, leave_after=None, streaming=None, leave_when=None):
        """Hangs up after `leave_after` messages, or once the event `leave_when` is set. Sets the
        event `streaming` at the first token."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        with contextlib.closing(connection):
            connection.connect()
            data = json.dumps(body).encode()
            answer = Answer(time.monotonic_ns())
            connection.request("POST", path, data, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                answer.status = response.status
                is_stream = response.getheader("Content-Type").startswith("text/event-stream")
                for line in response if is_stream else [b"data: " + response.read()]:
                    if not line.startswith((b"data: {", b"data: [{")):
                        continue
                    answer.messages.append(json.loads(line.removeprefix(b"data: ")))
                    before, answer.done = answer.done, time.monotonic_ns()
                    if answer.first_token:
                        answer.longest_gap = max(answer.longest_gap, answer.done - before)
                    if is_stream and not answer.first_token and has_token(answer.last):
                        answer.first_token = time.monotonic_ns()
                        (streaming or threading.Event()).set()
                    if len(answer.messages) == leave_after or (leave_when and leave_when.is_set()):
                        break
        answer.done = time.monotonic_ns()
        return answer

    def complete(self, prompt, tokens, leave_after=None, streaming=None, leave_when=None, **more):
        body = {"prompt": prompt, "n_predict": tokens, "stream": True} | GREEDY | more
        return self.post("/completion", body, leave_after, streaming, leave_when)

    def chat(self, messages, tokens, **more):
        body = {"messages": messages, "max_tokens": tokens} | GREEDY | more
        return self.post("/v1/chat/completions", body)


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as threads:
        return [future.result() for future in [threads.submit(call) for call in calls]]


@contextlib.contextmanager
def served(model, *arguments, flags=(), build=None):
    """A client of a recorded server with one slot, unless the arguments say otherwise."""
    with llama_server(model, flags, ["-np", 1, *arguments], build) as (process, complete):
        yield Client(complete.port)
        stop(process)


def accounts(*flags):
    """In the order of their arrival."""
    return sorted(report("requests", *flags).tables["requests"], key=lambda row: row["start_ns"])
