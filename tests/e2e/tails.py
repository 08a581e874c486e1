"""Rewrites a trace so that `sonde top --tail` begins at a chosen event, as by chance it could."""

import struct
from dataclasses import dataclass

import zstandard

from specification import BLOCK_HEADER, Cursor, blocks, checksum, documented_events

EVENTS, UNKNOWN_TYPE = 2, 99
FILE_HEADER_SIZE = 64
TAIL = 1 << 20  # more than all the events after a cut may take


@dataclass
class Event:
    name: str
    tag: bytes
    delta: int
    ticks: int
    payload: bytes


def uint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + uint(value >> 7)


def block(kind, tick_length, first, last, columns):
    stored = [min(column, zstandard.compress(column), key=len) for column in columns]
    body, sizes = b"".join(stored), map(len, [*columns, *stored])
    header = BLOCK_HEADER.pack(
        b"\xb7SND", kind, *sizes, tick_length, first, last, checksum(body), 0
    )
    return header[:60] + struct.pack("<I", checksum(header[:60])) + body


def block_of(events, tick_length):
    tags = b"".join(event.tag for event in events)
    times = b"".join(uint(event.delta) for event in events)
    payloads = b"".join(uint(len(own.payload)) + own.payload for own in events if own.tag[0] & 0x80)
    ticks = [event.ticks for event in events]
    return block(EVENTS, tick_length, min(ticks), max(ticks), [tags, times, payloads])


def events_in(columns, schema):
    times, payloads, ticks = Cursor(columns[1]), Cursor(columns[2]), 0
    for (tag,) in struct.iter_unpack("4s", columns[0]):
        name, delta = schema[tag[0] & 0x7F][0], times.uint()
        payload = payloads.take(payloads.uint()) if tag[0] & 0x80 else b""
        ticks = thread_ticks(payload)[1] if name == "thread" else ticks + delta
        yield Event(name, tag, delta, ticks, payload)


def thread_ticks(payload):
    """Where the `ticks` of a thread event begin, their value, and where they end."""
    fields = Cursor(payload)
    for read in (fields.uint, fields.uint, fields.uint, fields.text):
        read()
    return fields.at, fields.uint(), fields.at


def resumed(events):
    """The thread event with which a block after these would begin."""
    thread, ticks = next(own for own in reversed(events) if own.name == "thread"), events[-1].ticks
    start, _, end = thread_ticks(thread.payload)
    payload = thread.payload[:start] + uint(ticks) + thread.payload[end:]
    return Event("thread", thread.tag, 0, ticks, payload)


def cuts(data, names):
    """Yields a trace for each event with one of these names. Its last TAIL bytes begin there."""
    schema, start = documented_events(), FILE_HEADER_SIZE
    for tick_length, columns in blocks(data):
        _, kind, *sizes = BLOCK_HEADER.unpack_from(data, start)[:8]
        end = start + BLOCK_HEADER.size + sum(sizes[3:])
        events = list(events_in(columns, schema)) if kind == EVENTS else []
        padding = block(UNKNOWN_TYPE, tick_length, 0, 0, [b"", b"", bytes(TAIL)])
        for at, event in enumerate(events):
            if event.name in names:
                before, after = events[:at], [resumed(events[:at]), *events[at:]]
                middle = block_of(before, tick_length) + 2 * padding + block_of(after, tick_length)
                yield data[:start] + middle + data[end:]
        start = end
