"""A second reader of traces, written from docs/format.md and using its table of events."""

import re
import struct

import xxhash
import zstandard

from harness import ROOT

BLOCK_HEADER = struct.Struct("<4s I 3I 3I Q Q Q I I")


def documented_events():
    """By number: a name, and a list of fields with their types."""
    text = (ROOT / "docs/format.md").read_text()
    rows = re.findall(r"^\| (\d+) \| `(\w+)` \|.*?\|.*?\|(.*?)\|", text, re.MULTILINE)
    return {int(n): (name, re.findall(r"`(\w+)` (\w+)", fields)) for n, name, fields in rows}


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def uint(self):
        value = shift = 0
        while True:
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    ticks = uint

    def handle(self):
        return hex(self.uint())

    def int(self):
        value = self.uint()
        return (value >> 1) ^ -(value & 1)

    def count(self):
        value = self.uint()
        return value - 1 if value else None

    def real(self):
        return struct.unpack("<d", self.take(8))[0]

    def text(self):
        return self.take(self.uint()).decode(errors="replace")

    def list(self):
        return [self.int() for _ in range(self.uint())]

    def floats(self):
        return [struct.unpack("<f", self.take(4))[0] for _ in range(self.uint())]

    def shorts(self):
        return [struct.unpack("<h", self.take(2))[0] for _ in range(self.uint())]

    def args(self):
        readers = {1: self.int, 2: self.uint, 3: self.real, 4: self.text}
        return {self.text(): readers[self.uint()]() for _ in range(self.uint())}


def checksum(data):
    return xxhash.xxh3_64_intdigest(data) & 0xFFFFFFFF


def blocks(data):
    file = Cursor(data)
    assert file.take(64).startswith(b"\x89SONDE\r\n\1\0\0\0")
    while file.at < len(data):
        header = file.take(64)
        marker, _, *sizes, tick_length, _, _, body_sum, header_sum = BLOCK_HEADER.unpack(header)
        stored = [file.take(size) for size in sizes[3:]]
        assert (marker, header_sum) == (b"\xb7SND", checksum(header[:60]))
        assert body_sum == checksum(b"".join(stored))
        yield (
            tick_length,
            [
                zstandard.decompress(column, size) if len(column) < size else column
                for column, size in zip(stored, sizes, strict=False)
            ],
        )


def read(data):
    """Yields each event's name, its time in nanoseconds, and its fields."""
    schema = documented_events()
    for tick_length, (tags, times, payloads) in blocks(data):
        deltas, bodies, ticks = Cursor(times), Cursor(payloads), 0
        for (tag,) in struct.iter_unpack("<I", tags):
            name, fields = schema[tag & 0x7F]
            body = Cursor(bodies.take(bodies.uint()) if tag & 0x80 else b"")
            values = {
                key: getattr(body, kind)() for key, kind in fields if body.at < len(body.data)
            }
            ticks += deltas.uint()
            if name == "thread":
                ticks = values["ticks"]
            yield name, ticks * tick_length >> 32, values
