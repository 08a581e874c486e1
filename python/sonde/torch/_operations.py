"""Under --tensors: the operations inside a block's steps, in llama.cpp's terms."""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from sonde import _abi, _tensors
from sonde._inference import Step
from sonde._library import c_text, recorder
from sonde.torch._anatomy import (
    TYPE_NAMES,
    Places,
    activations_in,
    is_position_embedding,
    text_config_of,
)
from sonde.torch._thread import thread

_ROLES = {
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "attn.c_attn": "attn_qkv",
    "mlp.c_fc": "ffn_up",
    "mlp.dense_h_to_4h": "ffn_up",
}
_HEAD_NORMS = {"self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm"}
# Their outputs are those of the steps that they end, which are recorded anyway.
_LAST_OF_ATTENTION = {"self_attn.o_proj", "attn.c_proj", "attention.dense"}
_LAST_OF_FFN = {"mlp.down_proj", "mlp.c_proj", "mlp.dense_4h_to_h"}
# llama.cpp rotates neighbours where these rotate a head's two halves, so its converter interleaves
# the halves of each head of Q and K.
_INTERLEAVED_MODELS = {
    *("llama", "mistral", "mixtral", "smollm3", "olmo", "arcee", "minicpm"),
    *("granite", "granitemoe", "granitemoeshared", "granitemoehybrid"),
}
# What lies between the linear modules of these is known to be the same in llama.cpp. Other models
# may gate or normalise there, or order their heads in another way.
_KNOWN_MODELS = {
    *_INTERLEAVED_MODELS,
    *("gpt2", "gpt_neox", "qwen2", "qwen3", "qwen3_moe", "gemma2", "gemma3_text"),
}

# A module's arguments and its output.
Recorder = Callable[[Any, tuple[Any, ...], object], None]


def type_read_by(weight: Any, output: Any) -> bytes:
    """Under autocast, a weight in float32 is rounded to the type of the output."""
    dtype = output.dtype if weight.dtype is torch.float32 else weight.dtype
    return c_text(TYPE_NAMES.get(dtype, "").lower())


class Operation(NamedTuple):
    name: str
    op: str
    layer: int
    has_weight: bool = False

    def record(self, rows: Any, module: Any = None, ranking: Any = None) -> None:
        rows = thread.current.rows_of(rows)
        if rows is None:
            return
        view = _tensors.describe(rows)
        if ranking is not None:
            ranking = thread.current.rows_of(ranking).contiguous()
        layer = f"blk.{self.layer}." if self.layer >= 0 else ""
        info = _abi.OpInfo(
            size=ctypes.sizeof(_abi.OpInfo),
            op=c_text(self.op),
            layer=self.layer,
            name=c_text(f"{self.name}-{self.layer}" if layer else self.name),
            output=ctypes.pointer(view),
            ranking=None if ranking is None else ranking.data_ptr(),
        )
        if self.has_weight:
            info.weight = c_text(f"{layer}{self.name}.weight")
            info.weight_type = type_read_by(module.weight, rows)
        recorder().op_values(info)


def _by_token(value: object) -> Any:
    """An expert sees only some of the tokens, and nothing says which."""
    tensor = activations_in(value)
    return tensor if tensor is not None and tensor.ndim == 3 else None


def _regrouped(rows: Any, outer: int, inner: int, size: int) -> Any:
    """Columns that ran by `outer`, `inner` and `size` now run by `inner`, `outer` and `size`."""
    return rows.unflatten(-1, (-1, outer, inner, size)).transpose(-2, -3).flatten(-4)


def _interleaved(rows: Any, heads: int) -> Any:
    return _regrouped(rows, 2, rows.shape[-1] // heads // 2, 1)


def _in_port_order(config: Any, role: str, rows: Any) -> Any:
    if config.model_type in _INTERLEAVED_MODELS and role == "attn_q":
        return _interleaved(rows, config.num_attention_heads)
    if config.model_type in _INTERLEAVED_MODELS and role == "attn_k":
        return _interleaved(rows, config.num_key_value_heads)
    if config.model_type == "gpt_neox" and role == "attn_qkv":
        heads = config.num_attention_heads
        return _regrouped(rows, heads, 3, rows.shape[-1] // heads // 3)
    return rows


def _record_product(
    config: Any, product: Operation, module: Any, _: object, output: object
) -> None:
    if (rows := _by_token(output)) is not None:
        product.record(_in_port_order(config, product.name, rows), module)


def _record_input(operation: Operation, _module: Any, given: object, _output: object) -> None:
    if (rows := _by_token(given)) is not None:
        operation.record(rows)


def _record_head_norm(
    heads_first: bool, norm: Operation, module: Any, _: object, out: object
) -> None:
    if (heads := activations_in(out)) is not None and heads.ndim == 4:
        norm.record((heads.transpose(1, 2) if heads_first else heads).flatten(2), module)


def _record_routing(layer: int, module: Any, _: object, output: object) -> None:
    """A router gives its logits, the chosen experts and their weights, each in its own order."""
    given = [one for one in output if torch.is_tensor(one)] if isinstance(output, tuple) else []
    chosen = [one for one in given if not one.is_floating_point()]
    logits = [
        one for one in given if one.is_floating_point() and one.shape[-1] == len(module.weight)
    ]
    if len(chosen) != 1 or len(logits) != 1 or _by_token(logits[0][None]) is None:
        return
    Operation("ffn_gate_inp", "MUL_MAT", layer, has_weight=True).record(logits[0], module)
    scores = logits[0].detach().float().softmax(-1)
    # In a tie, the model's own choice counts.
    lead = torch.zeros_like(scores, dtype=torch.float64).scatter(-1, chosen[0], 1)
    ranking = (scores + lead).argsort(dim=-1, descending=True).int()
    Operation("ffn_moe_argsort", "ARGSORT", layer).record(scores, ranking=ranking)


def record_rotation(config: Any, layer: int, rotated: object) -> None:
    """`rotated` is Q and K, by request, head, token and column."""
    pair = rotated if isinstance(rotated, tuple) and len(rotated) == 2 else ()
    for name, role, given in zip(("Qcur", "Kcur"), ("attn_q", "attn_k"), pair, strict=False):
        if (heads := activations_in(given)) is not None and heads.ndim == 4:
            rows = _in_port_order(config, role, heads.transpose(1, 2).flatten(2))
            Operation(name, "ROPE", layer).record(rows)


def as_in_port(config: Any, step: Step, module: Any, output: Any) -> Any:
    """llama.cpp's embedding ends before Gemma's scale, and its head after any scale or cap."""
    if step is Step.EMBED and (scale := getattr(module, "embed_scale", None)) is not None:
        return output.detach() / scale
    if step is not Step.LM_HEAD:
        return output
    config = text_config_of(config)
    if config.model_type.startswith("granite"):
        return output.detach() / getattr(config, "logits_scaling", 1)
    if cap := getattr(config, "final_logit_softcapping", None):
        return (output.detach() / cap).tanh_().mul_(cap)
    return output


def is_known(config: Any) -> bool:
    return config.model_type in _KNOWN_MODELS


def is_linear(module: Any) -> bool:
    return isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"


def _recorder_of(config: Any, layer: int, name: str, module: Any) -> Recorder | None:
    if is_linear(module) and name not in _LAST_OF_ATTENTION | _LAST_OF_FFN:
        is_fused = config.model_type == "gpt_neox" and name == "attention.query_key_value"
        role = "attn_qkv" if is_fused else _ROLES.get(name, name)
        product = Operation(role, "MUL_MAT", layer, has_weight=True)
        return functools.partial(_record_product, config, product)
    if not is_known(config):
        return None
    if name in _LAST_OF_ATTENTION:
        return functools.partial(_record_input, Operation("kqv_out", "SDPA", layer))
    if name == "mlp.down_proj":
        return functools.partial(_record_input, Operation("ffn_gate_par", "GLU", layer))
    if name in _HEAD_NORMS:
        norm = Operation(_HEAD_NORMS[name], "RMS_NORM", layer, has_weight=True)
        return functools.partial(_record_head_norm, config.model_type == "gemma3_text", norm)
    if type(module).__name__.endswith("TopKRouter"):
        return functools.partial(_record_routing, layer)
    return None


def recorders_in(config: Any, places: Places) -> Iterator[tuple[Any, Recorder]]:
    """Linear modules of other architectures keep their names within the block, for `diff --map`."""
    for block, (step, layer) in places.items():
        if step is Step.TRANSFORMER_BLOCK and layer is not None:
            for name, module in block.named_modules():
                if found := _recorder_of(config, layer, name, module):
                    yield module, found


def _record_positions(module: Any, _: object, output: object) -> None:
    if (rows := activations_in(output)) is not None:
        Operation("position_embd", "POSITION_EMBEDDING", -1, has_weight=True).record(rows, module)


def position_recorders_in(model: Any) -> Iterator[tuple[Any, Recorder]]:
    """A vision tower's comes with no tokens, and so records nothing."""
    for name, module in model.named_modules():
        if is_position_embedding(name, module):
            yield module, _record_positions
