"""Under --tensors: the outputs of the linear modules in a block, in llama.cpp's terms."""

import ctypes
from typing import Any, NamedTuple

import torch

from sonde import _abi, _tensors
from sonde._inference import Step
from sonde._library import c_text, recorder
from sonde.torch._anatomy import TYPE_NAMES, Places

_ROLES = {
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "attn.c_attn": "attn_qkv",
    "mlp.c_fc": "ffn_up",
}
# Their outputs are those of the steps that they end, which are recorded anyway.
_LAST_OF_STEPS = {"self_attn.o_proj", "mlp.down_proj", "attn.c_proj", "mlp.c_proj"}
# llama.cpp rotates neighbours where these rotate a head's two halves, so its converter interleaves
# the halves of each head of Q and K.
_INTERLEAVED_MODELS = {
    *("llama", "mistral", "mixtral", "smollm3", "olmo", "arcee", "minicpm"),
    *("granite", "granitemoe", "granitemoeshared", "granitemoehybrid"),
}


class Projection(NamedTuple):
    role: str
    layer: int
    interleaved_heads: int  # 0 if its columns stay in order

    def record(self, module: Any, output: Any) -> None:
        if self.interleaved_heads:
            halves = output.unflatten(-1, (self.interleaved_heads, 2, -1))
            output = halves.transpose(-1, -2).flatten(-3)
        view = _tensors.describe(output)
        weight_type = TYPE_NAMES.get(module.weight.dtype, "").lower()
        info = _abi.OpInfo(
            size=ctypes.sizeof(_abi.OpInfo),
            op=b"MUL_MAT",
            layer=self.layer,
            weight=c_text(f"blk.{self.layer}.{self.role}.weight"),
            weight_type=c_text(weight_type),
            name=c_text(f"{self.role}-{self.layer}"),
            output=ctypes.pointer(view),
        )
        recorder().op_values(info)


def _is_linear(module: Any) -> bool:
    return isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"


def projections_in(config: Any, places: Places) -> dict[Any, Projection]:
    """Those of other architectures keep their names within the block, for `diff --map`."""
    if not recorder().values_wanted():
        return {}
    heads = {}
    if config.model_type in _INTERLEAVED_MODELS:
        heads = {"attn_q": config.num_attention_heads, "attn_k": config.num_key_value_heads}
    found = {}
    for block, (step, layer) in places.items():
        if step is not Step.TRANSFORMER_BLOCK or layer is None:
            continue
        for name, module in block.named_modules():
            if _is_linear(module) and name not in _LAST_OF_STEPS:
                role = _ROLES.get(name, name)
                found[module] = Projection(role, layer, heads.get(role, 0))
    return found
