"""Each rule of sonde_aql_validate(), on packets laid out here from HSA's specification."""

import ctypes
import struct

import pytest

from harness import BUILD

TYPE, FENCE, DIMENSIONS, ZERO, UNUSED, LIMIT, KERNEL, SIGNAL, GROUP, KERNARGS = (
    1 << bit for bit in range(10)
)
RESERVED, SMALL_GRID = 1 << 20, 1 << 21

U32, U64 = ctypes.c_uint32, ctypes.c_uint64
FindKernel = ctypes.CFUNCTYPE(ctypes.c_bool, U64, ctypes.POINTER(U32), ctypes.c_void_p)
IsSignal = ctypes.CFUNCTYPE(ctypes.c_bool, U64, ctypes.c_void_p)


class Context(ctypes.Structure):
    _fields_ = (
        *[("size", ctypes.c_size_t), ("workgroup_dim", U32 * 3), ("workgroup", U32)],
        *[("grid_dim", U32 * 3), ("group_segment", U32), ("grid", U64)],
        *[("find_kernel", FindKernel), ("is_signal", IsSignal), ("user_data", ctypes.c_void_p)],
    )


@FindKernel
def find_kernel(kernel, needs, _):
    needs[0], needs[1] = 256, 64
    return kernel == 0x1000


AGENT = Context(
    *(ctypes.sizeof(Context), (1024, 512, 64), 1024, (2**31, 2**16, 2**16), 65536, 2**40),
    *(find_kernel, IsSignal(lambda signal, _: signal == 0x2000)),
)

GOOD = {"header": 2 | 1 << 8 | 2 << 9 | 2 << 11, "setup": 3, "wx": 8, "wy": 4, "wz": 2}
GOOD |= {"reserved": 0, "gx": 64, "gy": 32, "gz": 16, "private": 0, "group": 256}
GOOD |= {"kernel": 0x1000, "kernargs": 0x4000, "spare": 0, "signal": 0x2000}


def dispatch(**changes):
    return struct.pack("<6H5I4Q", *(GOOD | changes).values())


def barrier(kind=3, reserved=0, last=0, signal=0):
    return struct.pack("<2HI7Q", kind, reserved, 0, 0x2000, 0, 0, 0, last, 0, signal)


def validate(packet, context=AGENT, room=512):
    detail = ctypes.create_string_buffer(b"#" * 600)
    library = ctypes.CDLL(str(BUILD / "lib/libsonde.so"))
    context = context and ctypes.byref(context)
    broken = library.sonde_aql_validate(packet, context, detail, ctypes.c_size_t(room))
    assert detail.raw[room] == ord("#")
    return broken, detail.value.decode()


@pytest.mark.parametrize(
    "packet",
    [
        dispatch(),
        dispatch(setup=1, wx=1024, wy=1, wz=1, gx=2**31, gy=1, gz=1),
        dispatch(setup=2, wz=1, gz=1, group=65536),
        dispatch(gx=2**8, gy=2**16, gz=2**16),
        dispatch(gx=65),
        dispatch(kernargs=0, signal=0),
        dispatch(spare=7),
        barrier(),
        barrier(kind=5, signal=0x2000),
        struct.pack("<2HI7Q", 4, 9, 0, 1, 2, 3, 4, 5, 0, 0),
        b"\0" + b"\xff" * 63,
    ],
    ids=lambda packet: packet[:12].hex(),
)
def test_a_valid_packet_breaks_no_rule(packet):
    assert validate(packet) == (0, "")


@pytest.mark.parametrize(
    ("packet", "rule", "words"),
    [
        (dispatch(header=6), TYPE, "type 6"),
        (dispatch(header=1), TYPE, "not published"),
        (dispatch(header=2 | 3 << 9), FENCE, "acquire"),
        (barrier(kind=3 | 3 << 11), FENCE, "release"),
        (dispatch(setup=0), DIMENSIONS, "dimensions are 0"),
        *[(dispatch(**{f"w{axis}": 0}), ZERO, f"workgroup size {axis}") for axis in "xyz"],
        *[(dispatch(**{f"g{axis}": 0}), ZERO, f"grid size {axis}") for axis in "xyz"],
        (dispatch(setup=2), UNUSED, "axis z"),
        (dispatch(setup=1, wy=1, wz=1, gz=1), UNUSED, "axis y has size 32"),
        (dispatch(wx=1, wy=1, wz=65, gz=65), LIMIT, "workgroup size z exceeds"),
        (dispatch(wx=129, gx=129), LIMIT, "the workgroup exceeds"),
        (dispatch(gy=2**16 + 1), LIMIT, "grid size y exceeds"),
        (dispatch(gx=2**8 + 1, gy=2**16, gz=2**16), LIMIT, "the grid exceeds"),
        (dispatch(group=65537), LIMIT, "group segment exceeds"),
        (dispatch(kernel=0), KERNEL, "kernel object 0"),
        (dispatch(kernel=2**64 - 1), KERNEL, "0xffffffffffffffff"),
        (dispatch(signal=8), SIGNAL, "completion signal 0x8"),
        (barrier(last=8), SIGNAL, "dependency signal 0x8"),
        (dispatch(group=255), GROUP, "has 255 bytes, and the kernel needs 256"),
        (dispatch(kernargs=0x4020), KERNARGS, "aligned to 64"),
        (dispatch(header=2 | 1 << 15), RESERVED, "reserved"),
        (dispatch(setup=7), RESERVED, "reserved"),
        (dispatch(reserved=1), RESERVED, "reserved"),
        (barrier(reserved=1), RESERVED, "reserved"),
        (dispatch(gy=3), SMALL_GRID, "grid size y is 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_fault_breaks_its_own_rule_alone(packet, rule, words):
    broken, detail = validate(packet)
    assert broken == rule
    assert words in detail


def test_a_grid_whose_product_wraps_around_is_still_too_large():
    context = Context(ctypes.sizeof(Context), grid=2**40)
    assert validate(dispatch(gx=2**31, gy=2**31, gz=4), context)[0] == LIMIT


def test_without_a_context_only_the_packet_itself_is_judged():
    assert validate(dispatch(kernel=1, signal=1, group=0, wx=4096, gx=4096), None)[0] == 0
    assert validate(dispatch(kernel=0, kernargs=8), None)[0] == KERNEL | KERNARGS


@pytest.mark.parametrize("room", [1, 20, 40])
def test_errors_come_first_in_a_detail_that_is_cut(room):
    broken, detail = validate(dispatch(reserved=1, setup=0), room=room)
    assert broken == DIMENSIONS | RESERVED
    assert detail == "dimensions are 0, not 1 to 3; reserved bits are set"[: room - 1]
