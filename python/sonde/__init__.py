"""Sonde, a profiler and numerical debugger for model inference. See docs/python.md."""

from sonde._inference import Model, OpenStep, Request, Step, set_rank
from sonde._io import IoInterval, IoMonitor, IoOperation, IoProfile, IoTotals
from sonde._layers import Layer, LayerProfile
from sonde._library import Error
from sonde._parquet import write_parquet
from sonde._phases import PhaseStats, PhaseTimer
from sonde._reading import Event, Report, events, report
from sonde._recording import flush, is_recording, pause, recording, resume, snapshot, start, stop
from sonde._spans import Span, counter, flow_begin, flow_end, instant, progress, span, thread_name
from sonde._tensors import Stats, stats

__all__ = [
    "Error",
    "Event",
    "IoInterval",
    "IoMonitor",
    "IoOperation",
    "IoProfile",
    "IoTotals",
    "Layer",
    "LayerProfile",
    "Model",
    "OpenStep",
    "PhaseStats",
    "PhaseTimer",
    "Report",
    "Request",
    "Span",
    "Stats",
    "Step",
    "counter",
    "events",
    "flow_begin",
    "flow_end",
    "flush",
    "instant",
    "is_recording",
    "pause",
    "progress",
    "recording",
    "report",
    "resume",
    "set_rank",
    "snapshot",
    "span",
    "start",
    "stats",
    "stop",
    "thread_name",
    "write_parquet",
]
