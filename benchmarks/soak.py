"""llama-server under parallel requests, for long enough that a leak or a loss would show."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import CACHE, ROOT, Command, Line, output_of, recorded, report

SECONDS = 60 * float(os.environ.get("MINUTES", "20"))
CLIENTS = 4
SAMPLES = 20
GROWTH_ALLOWED = 2e6
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def keep_asking(url: str, seed: int, deadline: float) -> list[int]:
    """Returns how many tokens each request got."""
    dice, counts = random.Random(seed), []
    while time.monotonic() < deadline:
        words = dice.choices(["once", "upon", "a", "time", "little", "dog"], k=dice.randint(2, 20))
        body = {"prompt": " ".join(words), "n_predict": dice.randint(2, 60), "ignore_eos": True}
        with OPENER.open(
            f"{url}/completion", json.dumps(body | {"temperature": 0}).encode()
        ) as answer:
            counts.append(json.load(answer)["tokens_predicted"])
    return counts


def resident(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def is_up(url: str) -> bool:
    with contextlib.suppress(OSError), OPENER.open(f"{url}/health"):
        return True
    return False


def run(scratch: Path) -> Iterator[Line]:
    model, trace = scratch / "model.gguf", scratch / "soak.sonde"
    output_of([sys.executable, ROOT / "scripts/generate_model.py", "-o", model])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    # Without --cache-ram 0, the server itself keeps every prompt.
    flags = f"--host 127.0.0.1 --port {port} -t 1 -np {CLIENTS} -c 1024 --cache-ram 0 --log-disable"
    command: Command = [
        *recorded(trace),
        CACHE / "llama-9222/bin/llama-server",
        "-m",
        model,
        *flags.split(),
    ]
    shared_before = set(Path("/dev/shm").iterdir())
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        try:
            while recorder.poll() is None and not is_up(url):
                time.sleep(0.1)
            children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text()
            sizes: dict[int, list[int]] = {recorder.pid: [], int(children.split()[0]): []}
            deadline = time.monotonic() + SECONDS
            clients = [pool.submit(keep_asking, url, seed, deadline) for seed in range(CLIENTS)]
            for _ in range(SAMPLES):
                time.sleep(SECONDS / SAMPLES)
                for pid, own in sizes.items():
                    own.append(resident(pid))
            counts = [count for client in clients for count in client.result()]
        finally:
            recorder.terminate()

    for name, own in zip(("sonde record", "llama-server"), sizes.values(), strict=True):
        settled, last = own[SAMPLES // 4], own[-1]
        figure = f"{settled / 1e6:.1f} MB after a quarter, {last / 1e6:.1f} at the end"
        yield Line(f"memory of {name}", figure, "2 MB more", last - settled <= GROWTH_ALLOWED)
    facts = report(trace)["facts"]
    for name, theirs in {"requests": len(counts), "generated_tokens": sum(counts)}.items():
        yield Line(name, f"{facts[name]:,} of {theirs:,}", "all", facts[name] == theirs)
    yield Line(
        "events dropped", f"{facts['dropped']} of {facts['events']:,}", "0", facts["dropped"] == 0
    )
    left = set(Path("/dev/shm").iterdir()) - shared_before
    yield Line("files left in /dev/shm", str(len(left)), "0", not left)
