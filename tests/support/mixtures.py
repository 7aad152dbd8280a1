"""Tiny mixtures of experts, plain and in fp8, and stand-ins for the fp8 kernels that Transformers would fetch."""

import copy

import torch
import transformers
from support.models import ids, tiny
from torch import nn
from transformers.integrations import finegrained_fp8

from gemmsmith.peers.tensors.weights import Source, Weight

ROUTED = {"num_experts_per_tok": 2, "moe_intermediate_size": 48}
LATENT = {"q_lora_rank": 32, "kv_lora_rank": 16, "qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 16}
FAMILIES = {
    "qwen3_moe": ROUTED | {"num_experts": 6},
    "mixtral": {"num_local_experts": 6},
    "olmoe": {"num_experts": 6, "num_experts_per_tok": 2, "head_dim": 16, "eos_token_id": 0},
    "deepseek_v3": {"n_routed_experts": 6, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 0}
    | {"num_key_value_heads": 4, "head_dim": 8, **ROUTED, **LATENT},
}
BLOCKS = {"hidden_size": 128, "head_dim": 64, "intermediate_size": 256, "moe_intermediate_size": 128}


def mixture(kind="qwen3_moe", **keys):
    return tiny(kind, **FAMILIES[kind] | keys)


def in_fp8(**keys):
    """A model with a dense layer and one of experts, and its twin with the weights that those stand for."""
    plain = mixture(**BLOCKS, mlp_only_layers=[0], attention_bias=True, experts_implementation="eager").bfloat16()
    config, source = transformers.FineGrainedFP8Config(**keys), Source(torch.device("cpu"), torch.bfloat16)
    model = finegrained_fp8.replace_with_fp8_linear(copy.deepcopy(plain), ["lm_head"], config)
    state = plain.state_dict()
    for name, own in model.state_dict().items():
        if own.dtype is torch.float8_e4m3fn:
            weight = source.weight(own.shape, "fp8_block")
            state[name].copy_(weight.values(torch.bfloat16))
            state[name], state[f"{name}_scale_inv"] = weight[:2]
    model.load_state_dict(state, assign=True, strict=False)
    return model.eval(), plain


def their_kernel(x, weight, scales, block_size=None, bias=None, *others, **named):
    return nn.functional.linear(x, Weight(weight, scales, "fp8_block").values(x.dtype), bias)


def no_kernel(*args, **named):
    raise ImportError("the hub cannot be reached")


def assert_near(model, plain):
    """Token by token, since a rounding may send one to another expert."""
    found, expected = (each(ids(4, 7, device=plain.device)).logits.float() for each in (model, plain))
    assert ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).median() < 0.1
