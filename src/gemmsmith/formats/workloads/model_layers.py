"""The layers that each family of Transformers' models builds from a config's keys, as one device holds them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.formats.tensile.values import is_whole, wrong_value
from gemmsmith.formats.workloads.projections import Experts, Projection, Use
from gemmsmith.formats.workloads.words import whole_field

MOST_LAYERS = 1024
EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts")
_ACTIVATIONS = MappingProxyType(
    {
        **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate"), "gelu"),
        **{"gelu": "gelu_erf", "gelu_python": "gelu_erf", "silu": "swish", "swish": "swish", "relu": "relu"},
    }
)
_GATES = MappingProxyType({"swish": "swiglu", "gelu": "geglu"})

# What each family's class assumes where a config is silent, and in capitals what it always does.
_GEMMA = {"head_dim": 256, "vocab_size": 256000, "num_attention_heads": 8, "num_key_value_heads": 4}
_NORMED = _GEMMA | {"hidden_activation": "gelu_pytorch_tanh", "NORM_BEFORE_RESIDUAL": True}
_DEEPSEEK = {"q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64}
_DEEPSEEK |= {"v_head_dim": 128, "LATENT_ATTENTION": True}
DECODERS: Mapping[str, Mapping[str, Any]] = MappingProxyType(
    {
        "llama": {},
        "mistral": {"num_key_value_heads": 8},
        "ministral": {"num_key_value_heads": 8},
        "qwen2": {"QKV_BIAS": True},
        "qwen3": {"head_dim": 128},
        "gemma": _GEMMA | {"num_attention_heads": 16, "num_key_value_heads": 16, "hidden_act": "gelu_pytorch_tanh"},
        "gemma2": _NORMED,
        "gemma3_text": _NORMED | {"vocab_size": 262208},
        "mixtral": {"num_key_value_heads": 8, "EXPERTS": 8, "num_experts_per_tok": 2}
        | {"EXPERT_PATHS": ("block_sparse_moe", "w1", "w3", "w2")},
        "olmoe": {"EXPERTS": 64, "num_experts_per_tok": 8},
        "qwen2_moe": {"num_key_value_heads": 16, "QKV_BIAS": True, "EXPERTS": 60, "num_experts_per_tok": 4}
        | {"moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632},
        "qwen3_moe": {"num_key_value_heads": 4, "EXPERTS": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768},
        "deepseek_v2": _DEEPSEEK | {"EXPERTS": 64, "moe_intermediate_size": 1407, "n_shared_experts": 2},
        "deepseek_v3": _DEEPSEEK
        | {"EXPERTS": 256, "num_experts_per_tok": 8, "moe_intermediate_size": 2048}
        | {"n_shared_experts": 1, "first_k_dense_replace": 3},
        "gpt_oss": {"head_dim": 64, "num_key_value_heads": 8, "attention_bias": True, "EXPERTS": 128}
        | {"num_experts_per_tok": 4, "EXPERT_FAULT": "these experts have biases and a clamped gate"},
    }
)
ENCODERS = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert")


class Part(NamedTuple):
    """A use, and where a checkpoint has it."""

    use: Use
    paths: Sequence[tuple[str, ...]] = ()  # for each layer of a decoder, those of its modules
    divided: bool = False  # devices share its inputs
    fault: str = ""  # why no kernel computes it


@dataclass(frozen=True)
class Model:
    keys: Mapping[str, Any]
    dtype: DataType
    ranks: int
    has_head: bool

    def size(self, *names: str, default: int | None = None, least: int = 1) -> int:
        """The first of these keys that has a value."""
        for name in names:
            if self.keys.get(name) is not None:
                return whole_field({name: str(self.keys[name]) or "''"}, name, least=least)
        if default is None:
            raise InputError(f"{names[0]} is missing", "Give the config.json that came with the model.")
        return default

    @property
    def layers(self) -> range:
        if (count := self.size("num_hidden_layers", "n_layer", "n_layers")) > MOST_LAYERS:
            raise InputError(f"the model has {count} layers", f"The limit is {MOST_LAYERS}.")
        return range(count)

    def share(self, count: int, what: str) -> int:
        if count % self.ranks:
            cause = f"{count} {what} cannot be divided between {self.ranks} devices"
            raise InputError(cause, "Give another --tensor-parallel.")
        return count // self.ranks

    def activation(self, name: str, default: str) -> str:
        """Empty for one that no kernel applies."""
        return _ACTIVATIONS.get(str(self.keys.get(name) or default), "")

    def head(self, name: str, hidden: int, bias: bool = False) -> Iterator[Part]:
        """A head that is tied to the embedding is the same product."""
        if self.has_head:
            projection = Projection(self.dtype, (-(-self.size("vocab_size") // self.ranks),), hidden, bias)
            yield Part(Use(name, projection, 1, True), [(name,)])


@dataclass(frozen=True)
class _Block:
    """A module that some of a model's layers have."""

    model: Model
    path: str
    layers: Sequence[int]
    label: str = ""  # goes before the names of its uses

    def paths(self, names: Sequence[str]) -> list[tuple[str, ...]]:
        return [tuple(f"model.layers.{layer}.{self.path}.{name}" for name in names) for layer in self.layers]

    def linear(self, name: str, widths: tuple[int, ...], k: int, **features: Any) -> Part:
        use = Use(self.label + name, Projection(self.model.dtype, widths, k, **features), len(self.layers))
        return Part(use, self.paths(name.split("+")))

    def closing(self, name: str, hidden: int, k: int, bias: bool, added: bool = True, **features: Any) -> Part:
        """The last layer. Between devices its results are summed before the bias and the residual are added."""
        alone = self.model.ranks == 1
        residual = added and alone and not self.model.keys.get("NORM_BEFORE_RESIDUAL")
        part = self.linear(name, (hidden,), k, bias=bias and alone, residual=residual, **features)
        return part._replace(divided=not alone)


def parts_of(model: Model, family: str) -> Iterator[Part]:
    return _decoder(model) if family in DECODERS else _gpt2(model) if family == "gpt2" else _encoder(model, family)


def _decoder(model: Model) -> Iterator[Part]:
    hidden, routed = model.size("hidden_size"), _routed_layers(model)
    attention = _latent_attention if "LATENT_ATTENTION" in model.keys else _attention
    yield from attention(_Block(model, "self_attn", model.layers), hidden)
    if dense := [layer for layer in model.layers if layer not in routed]:
        yield from _mlp(_Block(model, "mlp", dense), hidden, model.size("intermediate_size"))
    if routed:
        yield from _mixture(model, routed, hidden)
    yield from model.head("lm_head", hidden)


def _attention(block: _Block, hidden: int) -> Iterator[Part]:
    model, keys, heads = block.model, block.model.keys, block.model.size("num_attention_heads")
    width, shared = model.size("head_dim", default=hidden // heads), model.size("num_key_value_heads", default=heads)
    q = width * model.share(heads, "attention heads")
    replicated = model.ranks % shared == 0  # each device then holds one
    kv = width * (1 if replicated else model.share(shared, "key and value heads"))
    bias = bool(keys.get("qkv_bias", True) if "QKV_BIAS" in keys else keys.get("attention_bias"))
    yield block.linear("q_proj+k_proj+v_proj", (q, kv, kv), hidden, bias=bias)
    yield block.closing("o_proj", hidden, q, bias and "QKV_BIAS" not in keys)


def _latent_attention(block: _Block, hidden: int) -> Iterator[Part]:
    """Every device holds the two layers that compress, and its own heads of those that expand."""
    model, bias = block.model, bool(block.model.keys.get("attention_bias"))
    heads = model.share(model.size("num_attention_heads"), "attention heads")
    plain, rotated, value = map(model.size, ("qk_nope_head_dim", "qk_rope_head_dim", "v_head_dim"))
    q, q_rank, kv_rank = heads * (plain + rotated), model.size("q_lora_rank", default=0), model.size("kv_lora_rank")
    if q_rank or not bias:
        name = f"{'q_a_proj' if q_rank else 'q_proj'}+kv_a_proj_with_mqa"
        yield block.linear(name, (q_rank or q, kv_rank + rotated), hidden, bias=bias)
    else:
        yield block.linear("q_proj", (q,), hidden)
        yield block.linear("kv_a_proj_with_mqa", (kv_rank + rotated,), hidden, bias=True)
    if q_rank:
        yield block.linear("q_b_proj", (q,), q_rank)
    yield block.linear("kv_b_proj", (heads * (plain + value),), kv_rank)
    yield block.closing("o_proj", hidden, heads * value, bias)


def _gate(model: Model) -> str:
    name = "hidden_activation" if "NORM_BEFORE_RESIDUAL" in model.keys else "hidden_act"
    return _GATES.get(model.activation(name, "silu"), "")


def _mlp(block: _Block, hidden: int, inner: int, added: bool = True) -> Iterator[Part]:
    inner, bias = block.model.share(inner, "intermediate values"), bool(block.model.keys.get("mlp_bias"))
    yield block.linear("gate_proj+up_proj", (inner, inner), hidden, bias=bias, activation=_gate(block.model))
    yield block.closing("down_proj", hidden, inner, bias, added)


def _expert_count(model: Model) -> int:
    return model.size(*EXPERT_COUNTS, default=model.keys["EXPERTS"], least=0) if "EXPERTS" in model.keys else 0


def _routed_layers(model: Model) -> list[int]:
    if not _expert_count(model):
        return []
    first, step = model.size("first_k_dense_replace", default=0, least=0), model.size("decoder_sparse_step", default=1)
    if not isinstance(dense := model.keys.get("mlp_only_layers") or [], list) or not all(map(is_whole, dense)):
        raise wrong_value("mlp_only_layers", dense, "a list of layers' numbers")
    return [layer for layer in model.layers[first:] if (layer + 1) % step == 0 and layer not in dense]


def _mixture(model: Model, layers: Sequence[int], hidden: int) -> Iterator[Part]:
    """Devices share each expert's intermediate values. The router is no linear layer, and stays the model's."""
    count, top_k = _expert_count(model), model.size("num_experts_per_tok")
    if top_k > count:
        raise InputError(f"num_experts_per_tok is {top_k}, and there are {count} experts", "Correct one of the two.")
    inner = model.size("moe_intermediate_size", "intermediate_size")
    path, *names = model.keys.get("EXPERT_PATHS", ("mlp", "gate_proj", "up_proj", "down_proj"))
    paths = _Block(model, f"{path}.experts", layers).paths(
        [f"{one}.{name}" for one in (0, count - 1) for name in names]
    )
    experts = Experts(model.dtype, count, top_k, model.share(inner, "intermediate values"), hidden, _gate(model))
    fault = "" if experts.activation else f"the experts' activation is {str(model.keys['hidden_act'])[:40]}"
    yield Part(Use("experts", experts, len(layers)), paths, model.ranks > 1, model.keys.get("EXPERT_FAULT", fault))
    if shared := model.size("n_shared_experts", default=0, least=0):
        yield from _mlp(_Block(model, "mlp.shared_experts", layers, "shared_experts."), hidden, shared * inner)
    if shared := model.size("shared_expert_intermediate_size", default=0, least=0):
        yield from _mlp(_Block(model, "mlp.shared_expert", layers, "shared_expert."), hidden, shared, added=False)


def _gpt2(model: Model) -> Iterator[Part]:
    hidden, heads = model.size("n_embd", "hidden_size"), model.size("n_head", "num_attention_heads")
    own = hidden // heads * model.share(heads, "attention heads")
    inner = model.share(model.size("n_inner", default=4 * hidden), "intermediate values")
    block, activation = _Block(model, "", model.layers), model.activation("activation_function", "gelu_new")
    yield block.linear("attn.c_attn", (3 * own,), hidden, bias=True, transposed=True)
    yield block.closing("attn.c_proj", hidden, own, True, transposed=True)
    yield block.linear("mlp.c_fc", (inner,), hidden, bias=True, activation=activation, transposed=True)
    yield block.closing("mlp.c_proj", hidden, inner, True, transposed=True)
    yield from model.head("lm_head", hidden)


def _encoder(model: Model, family: str) -> Iterator[Part]:
    hidden, heads = model.size("hidden_size", "dim"), model.size("num_attention_heads", "n_heads")
    own = hidden // heads * model.share(heads, "attention heads")
    inner = model.share(model.size("intermediate_size", "hidden_dim"), "intermediate values")
    activation = model.activation("activation" if family == "distilbert" else "hidden_act", "gelu")
    block = _Block(model, "", model.layers)
    yield block.linear("query+key+value", (own, own, own), hidden, bias=True)
    yield block.closing("attention.output.dense", hidden, own, True)
    yield block.linear("intermediate.dense", (inner,), hidden, bias=True, activation=activation)
    yield block.closing("output.dense", hidden, inner, True)
    yield Part(Use("pooler.dense", Projection(model.dtype, (hidden,), hidden, True)))
    if model.has_head and family == "bert":
        yield Part(Use("transform.dense", Projection(model.dtype, (hidden,), hidden, True, activation)))
    yield from model.head("decoder", hidden, bias=True)
