"""Reads the timeline exports, with Perfetto's own definitions and with plain JSON."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from harness import TRACE, sonde

# As a browser, a database and a spreadsheet would each misread it.
HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> \"'); DROP TABLE slices;-- | `\\"


@dataclass
class Slice:
    track: str
    name: str
    category: str
    start: int
    args: dict
    end: int = None
    flows: list = field(default_factory=list)


def export(form, *flags, trace=TRACE):
    path = Path(f"export.{form}")
    sonde("export", trace, "--format", form, "-o", path, *flags)
    return path


def paired(edges):
    """As viewers do it: sorts (time, track, slice or None) by time alone, and pops at each None."""
    stacks, slices = defaultdict(list), []
    for time, track, opened in sorted(edges, key=lambda edge: edge[0]):
        if opened:
            stacks[track].append(opened)
            slices.append(opened)
        else:
            stacks[track].pop().end = time
    assert not any(stacks.values())
    return slices


def perfetto(*flags, trace=TRACE):
    """Returns the slices, with an instant as one of no length, and each counter's values."""
    whole = Trace.FromString(export("perfetto", *flags, trace=trace).read_bytes())
    size = whole.ByteSize()
    whole.DiscardUnknownFields()
    assert whole.ByteSize() == size
    tracks, texts, edges, counters = {}, defaultdict(dict), [], defaultdict(list)
    for packet in whole.packet:
        for kind, entries in packet.interned_data.ListFields():
            texts[kind.name] |= {entry.iid: entry.name for entry in entries}
        about, event = packet.track_descriptor, packet.track_event
        tracks[about.uuid] = about.name or about.thread.thread_name
        if event.type == TrackEvent.TYPE_COUNTER:
            counters[tracks[event.track_uuid]].append(event.double_counter_value)
        if event.name_iid:
            args = {
                texts["debug_annotation_names"][own.name_iid]: own.ListFields()[-1][1]
                for own in event.debug_annotations
            }
            name, category = texts["event_names"][event.name_iid], event.category_iids[0]
            opened = Slice(
                tracks[event.track_uuid],
                name,
                texts["event_categories"][category],
                packet.timestamp,
                args,
            )
            opened.flows = [*event.flow_ids, *event.terminating_flow_ids]
            edges.append((packet.timestamp, event.track_uuid, opened))
        if event.type in (TrackEvent.TYPE_SLICE_END, TrackEvent.TYPE_INSTANT):
            edges.append((packet.timestamp, event.track_uuid, None))
    return paired(edges), counters


def chrome(*flags, trace=TRACE):
    """With the demands of Tracy's importer: strict JSON, 32-bit ids, and numbers in counters."""
    text = export("chrome", *flags, trace=trace).read_text()
    names, edges = {}, []
    for event in json.loads(text, parse_float=Decimal, parse_constant=None)["traceEvents"]:
        track, time = (event["pid"], event["tid"]), int(event["ts"] * 1000)
        assert all(type(number) is int and 0 <= number < 1 << 32 for number in track)
        if event.get("name") == "thread_name" and event["ph"] == "M":
            names[track] = event["args"]["name"]
        if event["ph"] == "C":
            assert all(isinstance(value, int | Decimal) for value in event["args"].values())
        if event["ph"] in "Bi":
            opened = Slice(names[track], event["name"], event["cat"], time, event.get("args", {}))
            edges.append((time, track, opened))
        if event["ph"] in "Ei":
            edges.append((time, track, None))
    return paired(edges)


def write_chrome(events, name="trace.json"):
    Path(name).write_text(json.dumps(events))
    return name


def event(phase, name, ts, dur=None, pid=1, tid=1, cat="", **args):
    """One of Chrome's."""
    whole = {"ph": phase, "name": name, "ts": ts, "pid": pid, "tid": tid, "cat": cat, "args": args}
    return whole if dur is None else whole | {"dur": dur}


def kernels_at(*times):
    """A trace as PyTorch's profiler writes it, with kernels on one stream."""
    events = [event("X", "aten::linear", 0, 900, cat="cpu_op")]
    events += [event("X", "aten::addmm", 1, 800, cat="cpu_op")]
    for number, (start, end) in enumerate(times, 1):
        about = {"correlation": number, "stream": 7, "grid": [2, 1, 1], "block": [64, 1, 1]}
        events += [event("X", "gemm", 1000 + start, end - start, 0, 7, "kernel", **about)]
        events += [
            event("X", "cudaLaunchKernel", number + 1, 0.5, cat="cuda_runtime", correlation=number)
        ]
    return write_chrome({"traceEvents": events, "deviceProperties": [{"name": "A100"}]})
