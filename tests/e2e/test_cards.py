"""A GPU's sensors, through a stand-in for NVML that is built with NVIDIA's header."""

import pytest

from gpu import fields, record_gpu
from harness import FIXTURES, events, need, record, report

pytestmark = pytest.mark.heavy


def nvml(**more):
    return {"LD_LIBRARY_PATH": str(need(FIXTURES / "fixtures/gpu/nvml")), **more}


def stand_ins(lines):
    """The machine may have cards of its own."""
    return [line for line in lines if line["name"].startswith("Stand-in")]


def test_each_card_is_read_and_only_the_programs_own_is_blamed():
    # It is a grandchild of the recorder that uses the card.
    inner = "echo $$ >new; mv new pid; until [ -e enough ]; do sleep 0.1; done"
    record_gpu("sh", "-c", f"sh -c '{inner}'; true", env=nvml())
    result = report("devices")
    other, own = stand_ins(result.tables["cards"])
    assert own == {
        "name": "Stand-in 1",
        "address": "0001:2b:03.0",
        "used": True,
        "memory_used_bytes": 5 << 30,
        "memory_bytes": 24 << 30,
        "bytes_per_s": 1008 * 10**9,  # 21 Gbit/s on each of 384 lines
        "clock_mhz": 1200,
        "max_clock_mhz": 3000,
        "memory_clock_mhz": 10250,
        "throttled_share": 1,
        "celsius": 91,
        "decode_watts": None,
        "power_limit_watts": 400,
        "joules_per_token": None,
    }
    known = {key for key, value in other.items() if value is not None}
    assert known == {"name", "address", "memory_used_bytes", "memory_bytes"}
    readings = stand_ins(events("card"))
    assert {line["throttling"] for line in readings[::2]} == {0}
    assert fields(readings[1:10:2], "throttling", "energy_mj", "power_mw", "busy") == [
        (bits, 2**40 + i, 280000, 98) for i, bits in enumerate([2, 2, 1, 4, 4])
    ]
    assert result.findings["gpu-throttled"]["card"] == "0001:2b:03.0"
    assert "by heat" in result.findings["gpu-throttled"]["message"]


@pytest.mark.parametrize("fault", ["driver", "hang"])
def test_a_driver_that_fails_or_hangs_costs_only_the_readings(fault):
    done = record_gpu("sh", "-c", "echo same; exit 3", env=nvml(STAND_IN_FAULT=fault), status=3)
    assert done.stdout == "same\n"
    assert report().facts["complete"]
    assert stand_ins(events("card")) == []


def test_without_the_flag_no_card_is_read():
    record("true", env=nvml())
    assert events("card") == []
