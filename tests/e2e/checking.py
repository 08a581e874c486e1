"""What the tests of recorded values share."""

import json
import struct
from pathlib import Path

import numpy as np

from harness import TRACE, Result, sonde

DUMP = Path("trace.safetensors")


def check(status, *flags, trace=TRACE):
    return Result(sonde("check", trace, "--format", "json", *flags, status=status).stdout)


def assert_evidence(finding, **expected):
    assert {key: finding[key] for key in expected} == expected


def read_dump(path=DUMP):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    del header["__metadata__"]
    assert start % 8 == 0
    assert start + max(entry["data_offsets"][1] for entry in header.values()) == len(data)
    return {
        name: np.frombuffer(
            data[start:][slice(*entry["data_offsets"])],
            {"F32": "<f4", "I32": "<i4"}[entry["dtype"]],
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }
