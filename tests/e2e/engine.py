"""A toy engine on libsonde's public calls, for scripts that run under `sonde record`.

A row's values follow from its token and position alone, so two runs agree however they batch.
"""

import ctypes
import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p, sizeof
from dataclasses import dataclass

HIDDEN, VOCABULARY = 8, 1000
AUTO, PREFILL, DECODE = 0, 2, 3
BLOCK_STEP, F32 = 3, 0
ROLES = ("main", "draft", "encoder")
ENDINGS = (None, "stop", "limit", "cancelled")


def structure(**groups):
    """Takes the members by type, in order. A digit after a type's name keeps two groups apart."""
    types = {
        "text": c_char_p,
        "pointer": c_void_p,
        "int": c_int64,
        "word": c_uint32,
        "sizes": c_int64 * 6,
    }
    members = [
        (name, types[kind.rstrip("0123456789")])
        for kind, names in groups.items()
        for name in names.split()
    ]
    return type("Structure", (ctypes.Structure,), {"_fields_": members})


ModelInfo = structure(
    int="size",
    text="name",
    int2="layers hidden vocabulary heads",
    text2="quantization architecture runtime path",
    int3="parameters bytes flags",
    word="bos unknown",
    text3="steps",
    int4="role",
)
BatchPart = structure(pointer="request tokens", int="count position", word="phase a b c")
Tensor = structure(pointer="data", word="type rank", sizes="shape strides", pointer2="a b c d")
OpInfo = structure(
    int="size",
    text="op",
    int2="layer",
    text2="weight weight_type name backend",
    pointer="output input",
    int3="flops bytes parameters weight_bytes",
)


@functools.cache
def library():
    loaded = ctypes.CDLL(f"{os.environ['SONDE_BUILD']}/lib/libsonde.so")
    loaded.sonde_model_new.restype = loaded.sonde_request_new.restype = c_void_p
    return loaded


def tensor_of(values, *shape):
    tensor = Tensor(type=F32, rank=len(shape), shape=shape)
    tensor.values = (c_float * len(values))(*values)
    tensor.data = ctypes.addressof(tensor.values)
    return tensor


def on_another_thread(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


class Request:
    def __init__(self, model):
        self.handle = c_void_p(library().sonde_request_new(model.handle))

    def tokenized(self, tokens):
        text = " ".join(map(str, tokens)).encode()
        ids = (c_int32 * len(tokens))(*tokens)
        library().sonde_tokenized(self.handle, text, c_size_t(len(text)), ids, c_size_t(len(ids)))

    def sample(self, choice):
        """Returns the token that was taken."""
        followed = library().sonde_token_to_follow(self.handle)
        token = choice if followed < 0 else followed
        text = f" {token}".encode()
        library().sonde_sampled(self.handle, token, None)
        library().sonde_decoded(self.handle, token, text, c_size_t(len(text)))
        return token

    def arrived(self, waited_ns):
        library().sonde_request_arrived(self.handle, c_int64(waited_ns))

    def truncated(self, tokens):
        library().sonde_request_truncated(self.handle, c_int64(tokens))

    def tell(self, change, amount=-1):
        """`change` is one of a `slot` event's, as docs/format.md numbers them."""
        library().recorder_slot_changed(self.handle, change, c_int64(amount))

    def end(self, ending):
        library().sonde_request_end(self.handle, ENDINGS.index(ending))

    def free(self):
        library().sonde_request_free(self.handle)


@dataclass
class Part:
    request: Request
    tokens: list
    position: int
    phase: int = AUTO
    fault: tuple = None  # a layer, and the factor for this part's rows there


class Model:
    def __init__(self, name, layers=3, role="main"):
        self.name, self.layers, self.role = name, layers, role
        info = ModelInfo(sizeof(ModelInfo), name.encode(), layers, HIDDEN, VOCABULARY)
        info.role = ROLES.index(role)
        self.handle = c_void_p(library().sonde_model_new(byref(info)))

    @contextmanager
    def batch(self, *parts):
        ids = [(c_int32 * len(part.tokens))(*part.tokens) for part in parts]
        told = (BatchPart * len(parts))(
            *(
                BatchPart(
                    part.request.handle, ctypes.addressof(own), len(own), part.position, part.phase
                )
                for part, own in zip(parts, ids, strict=True)
            )
        )
        if self.role == "main":
            library().sonde_batch_begin_parts(told, c_size_t(len(parts)))
        else:
            library().sonde_batch_begin_on(self.handle, told, c_size_t(len(parts)))
        yield
        library().sonde_batch_end(0)

    def compute(self, parts, inside=None):
        """One pass. `inside` is called after its first layer."""
        rows = [
            (part, [math.sin(token + (part.position + at + 1) * i) for i in range(HIDDEN)])
            for part in parts
            for at, token in enumerate(part.tokens)
        ]
        request = parts[0].request.handle if len(parts) == 1 and self.role == "main" else None
        with self.batch(*parts):
            for layer in range(self.layers):
                library().sonde_step_begin(request, BLOCK_STEP, layer, None)
                library().sonde_op_begin(byref(OpInfo(sizeof(OpInfo), self.name.encode(), layer)))
                for part, row in rows:
                    factor = part.fault[1] if part.fault and part.fault[0] == layer else 1
                    row[:] = [(value + 0.1 * row[i - 1]) * factor for i, value in enumerate(row)]
                library().sonde_end()
                values = [value for _, row in rows for value in row]
                library().sonde_step_end(request, byref(tensor_of(values, len(rows), HIDDEN)))
                if inside and layer == 0:
                    inside()


def convolve(factor=1):
    """Records an image's tensor, with one of its values scaled."""
    values = [math.cos(i) * (factor if i == 77 else 1) for i in range(8 * 4 * 4)]
    output = tensor_of(values, 1, 8, 4, 4)
    info = OpInfo(sizeof(OpInfo), b"CONV", -1, name=b"patches", output=ctypes.addressof(output))
    library().sonde_op_values(byref(info))


def generate(model, prompt, count, fault=None, first=100):
    """Returns the tokens that it took."""
    request, tokens = Request(model), []
    request.tokenized(prompt)
    for at in range(count):
        part = Part(request, tokens[-1:] or prompt, len(prompt) + at - 1 if at else 0, fault=fault)
        model.compute([part])
        tokens.append(request.sample(first + at))
    request.free()
    return tokens
