"""The I/O monitor and the layer API, from Python."""

import errno
import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import sonde
from harness import ROOT, TRACE, events, report
from python_harness import record_script
from sonde import _io, _layers


@pytest.mark.parametrize(
    ("header", "prefix", "first", "words"),
    [
        ("io", "IO", 1, _io.Kind),
        ("io", "IO", 0, _io.Outcome),
        ("io", "DEVICE", 0, _io.Device),
        ("layer", "TIME", 1, _layers.Time),
        ("layer", "BOUND", 1, _layers.Bound),
    ],
)
def test_words_have_the_numbers_of_the_headers(header, prefix, first, words):
    text = (ROOT / f"include/sonde/{header}.h").read_text()
    for number, word in enumerate(get_args(words), first):
        assert re.search(rf"SONDE_{prefix}_{word.upper()} = {number}\b", text)


def test_an_operation_ends_as_its_block_does():
    monitor = sonde.IoMonitor()
    with sonde.recording(TRACE):
        with monitor.start("network_read", "shard", 100) as short:
            short.bytes = 60
        with pytest.raises(FileNotFoundError), monitor.start("file_read", Path("absent")) as failed:
            Path("absent").read_bytes()
        with pytest.raises(KeyboardInterrupt), monitor.start("database_query", "q") as cancelled:
            raise KeyboardInterrupt
        with monitor.start("cache_load", "key", device="cache") as early:
            assert early.finish(7).bytes == 7
    assert (short.profile.is_short, short.profile.device) == (True, "network")
    assert (short.profile.path, short.profile.kind) == ("shard", "network_read")
    assert short.profile.bytes_per_s == pytest.approx(60e9 / short.profile.duration_ns)
    assert (short.profile.queued_ns, short.profile.error) == (None, None)
    assert (failed.profile.outcome, failed.profile.error) == ("failed", errno.ENOENT)
    assert (cancelled.profile.outcome, cancelled.profile.expected_bytes) == ("cancelled", None)

    totals = monitor.totals()
    assert (totals.done, totals.failed, totals.cancelled, totals.bytes) == (2, 1, 1, 67)
    assert (monitor.totals("cache").bytes, monitor.totals("pipe").bytes_per_s) == (7, None)
    assert sum(interval.bytes for interval in monitor.history()) == pytest.approx(67)
    profiles = [one.profile for one in (short, failed, cancelled, early)]
    assert monitor.slowest() == sorted(profiles, key=lambda profile: -profile.duration_ns)
    result = report("io")
    rows = {row["path"]: (row["op"], row["bytes"], row["failed"]) for row in result.tables["io"]}
    assert (rows["shard"], rows["absent"]) == (("network_read", 60, 0), ("file_read", 0, 1))
    assert "short-transfer" in result.findings


def test_operations_wait_in_a_queue_and_the_oldest_is_abandoned():
    monitor = sonde.IoMonitor(most_open=2)
    oldest, second, _ = (monitor.start("cache_store", "key", queued=True) for _ in range(3))
    second.started()
    totals = monitor.totals()
    assert (totals.queue_depth, totals.waiting, totals.abandoned) == (2, 1, 1)
    with pytest.raises(sonde.Error, match="started already"):
        second.started()
    assert second.finish().queued_ns >= 0
    for operation in (oldest, second):
        with pytest.raises(sonde.Error, match="has ended"):
            operation.cancel()


def test_a_layer_gives_its_profile_at_once_and_its_row_in_the_report():
    with sonde.Layer("alone", flops=1000, bytes=1) as outer, sonde.Layer("inner") as inner:
        pass
    assert (outer.profile.bound, outer.profile.gpu_ns) == ("compute", None)
    assert outer.profile.cpu_ns == outer.profile.total_ns > 0
    assert inner.profile == sonde.LayerProfile(*[None] * 7)

    with sonde.recording(TRACE):
        with sonde.Layer("mlp", 3, type="ffn", input=np.ones((2, 8)), parameters=64) as layer:
            layer.add_time("copy", 10**12)
            layer.add_time("copy", 5)
            layer.output = (2, 4)
        with pytest.raises(KeyError), sonde.Layer("broken"):
            raise KeyError
    assert (layer.profile.copy_ns, layer.profile.bound) == (10**12 + 5, "copying")
    row = report("layers").by("layers")["mlp"]
    assert (row["layer"], row["type"], row["parameters"], row["flops"]) == (3, "ffn", 64, None)
    assert [events("layer")[0][f"{end}put_shape"] for end in ("in", "out")] == [[2, 8], [2, 4]]
    assert not events("unfinished")


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    [
        (lambda: sonde.IoMonitor(most_open=0), ValueError, "most_open"),
        (lambda: sonde.IoMonitor(intervals=2**62), MemoryError, "keeps so much"),
        (lambda: sonde.IoMonitor().start("read", "a"), ValueError, "'read'.*file_read"),
        (lambda: sonde.IoMonitor().start("file_read", "a", -1), ValueError, "expected_bytes"),
        (lambda: sonde.IoMonitor().totals("tape"), ValueError, "'tape'.*ssd"),
        (lambda: sonde.Layer("a", flops=-1), ValueError, "flops"),
        (lambda: sonde.Layer("a").add_time("gpu", 1), sonde.Error, "inside"),
    ],
)
def test_bad_input_is_named(action, kind, words):
    with pytest.raises(kind, match=words):
        action()


def test_the_guides_examples_run():
    guide = (ROOT / "docs/python.md").read_text().partition("\n## Layers and transfers\n")[2]
    examples = re.findall(r"(?s)```python\n(.*?)```", guide.partition("\n## ")[0])
    Path("shard-3.bin").write_bytes(bytes(1000))
    start = "import numpy, pathlib, sonde\nx = w = numpy.ones((8, 8))\n"
    record_script(start + "".join(examples))
    assert report("layers").by("layers")["blocks.3.mlp"]["flops"] == 2 * 8**3
    assert report("io").by("io", "path")["shard-3.bin"]["bytes"] == 1000
