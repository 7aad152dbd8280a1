"""A Hugging Face `config.json`: the shapes that `optimize` would find in the model, without the model."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Shape
from gemmsmith.formats.text import read_text
from gemmsmith.formats.workloads.projections import DEFAULT_TOKENS, Projection, Use, shapes_of, spans_of
from gemmsmith.formats.workloads.words import data_type, whole_field

log = logging.getLogger(__name__)

MAX_CHARACTERS = 16 << 20
_RECORD = 'Record its shapes with `with gemmsmith.record("shapes.csv"): model(x)` and tune that file.'
_SIGN = re.compile(r'"(model_type|architectures|num_hidden_layers|n_embd|transformers_version)"\s*:')
_HEADS = ("ForCausalLM", "LMHeadModel", "DoubleHeadsModel", "ForConditionalGeneration", "ForMaskedLM", "ForPreTraining")
_EXPERTS = ("num_experts", "num_local_experts", "n_routed_experts")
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
_DECODERS: Mapping[str, Mapping[str, Any]] = MappingProxyType(
    {
        "llama": {},
        "mistral": {"num_key_value_heads": 8},
        "ministral": {"num_key_value_heads": 8},
        "qwen2": {"QKV_BIAS": True},
        "qwen3": {"head_dim": 128},
        "gemma": _GEMMA | {"num_attention_heads": 16, "num_key_value_heads": 16, "hidden_act": "gelu_pytorch_tanh"},
        "gemma2": _NORMED,
        "gemma3_text": _NORMED | {"vocab_size": 262208},
    }
)
_ENCODERS = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert")


@dataclass(frozen=True)
class _Model:
    keys: Mapping[str, Any]
    dtype: DataType
    ranks: int
    has_head: bool

    def size(self, *names: str, default: int | None = None) -> int:
        """The first of these keys that has a value."""
        for name in names:
            if self.keys.get(name) is not None:
                return whole_field({name: str(self.keys[name]) or "''"}, name)
        if default is None:
            raise InputError(f"{names[0]} is missing", "Give the config.json that came with the model.")
        return default

    def share(self, count: int, what: str) -> int:
        if count % self.ranks:
            cause = f"{count} {what} cannot be divided between {self.ranks} devices"
            raise InputError(cause, "Give another --tensor-parallel.")
        return count // self.ranks

    def activation(self, name: str, default: str) -> str:
        """Empty for one that no kernel applies."""
        return _ACTIVATIONS.get(str(self.keys.get(name) or default), "")

    def use(self, name: str, widths: tuple[int, ...], k: int, **features: Any) -> Use:
        layers = self.size("num_hidden_layers", "n_layer", "n_layers")
        return Use(name, Projection(self.dtype, widths, k, **features), layers)

    def closing(self, name: str, hidden: int, k: int, bias: bool, **features: Any) -> Use:
        """A block's last layer. Between devices its results are summed before the bias and the residual are added."""
        alone = self.ranks == 1
        residual = alone and not self.keys.get("NORM_BEFORE_RESIDUAL")
        return self.use(name, (hidden,), k, bias=bias and alone, residual=residual, **features)

    def head(self, name: str, hidden: int, bias: bool = False) -> Iterator[Use]:
        """A head that is tied to the embedding is the same product."""
        if self.has_head:
            yield Use(name, Projection(self.dtype, (-(-self.size("vocab_size") // self.ranks),), hidden, bias), 1, True)


def is_model_config(head: Sequence[str]) -> bool:
    text = "\n".join(head).lstrip()
    return text.startswith("{") and bool(_SIGN.search(text))


def read_model_config(
    path: Path,
    dtype: DataType,
    tokens: Any = None,
    tensor_parallel: int = 1,
    override: DataType | None = None,
    packed: bool = False,
) -> list[Shape]:
    """One device's shapes. Their type is `override`, or else the config's, or else `dtype`."""
    spans = spans_of(DEFAULT_TOKENS if tokens is None else tokens)
    try:
        uses = _uses(_parsed(path), dtype, tensor_parallel, override, path)
        return shapes_of((_packed(use) if packed else use for use in uses), spans)
    except InputError as error:
        raise error.at(path) from None


def _packed(use: Use) -> Use:
    layer = use.projection
    return use._replace(projection=replace(layer, packed=True)) if isinstance(layer, Projection) else use


def _parsed(path: Path) -> dict[str, Any]:
    try:
        config = json.loads(read_text(path, MAX_CHARACTERS))
    except json.JSONDecodeError as error:
        raise InputError(f"the JSON is damaged: {error.msg}", "Copy the file again.", path, error.lineno) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply", "Give a model's config.json.") from None
    if not isinstance(config, dict):
        raise InputError("the JSON holds no mapping", "Give a model's config.json.")
    return config


def _uses(config: dict[str, Any], dtype: DataType, ranks: int, override: DataType | None, path: Path) -> Iterator[Use]:
    text = config["text_config"] if isinstance(config.get("text_config"), dict) else config
    family = str(text.get("model_type") or config.get("model_type") or "")
    family = "gemma3_text" if family == "gemma3" else family
    keys = {**_DECODERS.get(family, {}), **config, **text}
    _require_known(family, keys, override)
    if "vision_config" in config:
        log.warning("%s: only the text model's layers are read, not the vision model's", path)
    named = keys.get("dtype") or keys.get("torch_dtype") or config.get("dtype") or config.get("torch_dtype")
    classes = config.get("architectures")
    has_head = any(str(name).endswith(_HEADS) for name in classes) if isinstance(classes, list) else True
    model = _Model(keys, override or (data_type(str(named)) if named else dtype), ranks, has_head)
    return _decoder(model) if family in _DECODERS else _gpt2(model) if family == "gpt2" else _encoder(model, family)


def _require_known(family: str, keys: Mapping[str, Any], override: DataType | None) -> None:
    if any(keys.get(name) for name in _EXPERTS):
        raise UnsupportedError(
            f"{family[:40]} is a mixture of experts, whose layers are not read from a config", _RECORD
        )
    if family not in (known := (*_DECODERS, "gpt2", *_ENCODERS)):
        what = f"the architecture {family[:40]!r} is unknown" if family else "the config names no model_type"
        raise UnsupportedError(f"{what}; those known are {', '.join(known)}", _RECORD)
    if keys.get("quantization_config") and not override:
        remedy = "Give --dtype to tune the same sizes with plain weights of that type."
        raise UnsupportedError("the model is quantised, and quantised layers are not read from a config", remedy)


def _decoder(model: _Model) -> Iterator[Use]:
    keys, hidden, heads = model.keys, model.size("hidden_size"), model.size("num_attention_heads")
    width, shared = model.size("head_dim", default=hidden // heads), model.size("num_key_value_heads", default=heads)
    q = width * model.share(heads, "attention heads")
    replicated = model.ranks % shared == 0  # each device then holds one
    kv = width * (1 if replicated else model.share(shared, "key and value heads"))
    inner, bias = model.share(model.size("intermediate_size"), "intermediate values"), bool(keys.get("attention_bias"))
    yield model.use("q_proj+k_proj+v_proj", (q, kv, kv), hidden, bias=keys.get("QKV_BIAS", bias))
    yield model.closing("o_proj", hidden, q, bias and "QKV_BIAS" not in keys)
    gate = _GATES.get(model.activation("hidden_activation" if "NORM_BEFORE_RESIDUAL" in keys else "hidden_act", "silu"))
    bias = bool(keys.get("mlp_bias"))
    yield model.use("gate_proj+up_proj", (inner, inner), hidden, bias=bias, activation=gate or "")
    yield model.closing("down_proj", hidden, inner, bias)
    yield from model.head("lm_head", hidden)


def _gpt2(model: _Model) -> Iterator[Use]:
    hidden, heads = model.size("n_embd", "hidden_size"), model.size("n_head", "num_attention_heads")
    own = hidden // heads * model.share(heads, "attention heads")
    inner = model.share(model.size("n_inner", default=4 * hidden), "intermediate values")
    activation = model.activation("activation_function", "gelu_new")
    yield model.use("attn.c_attn", (3 * own,), hidden, bias=True, transposed=True)
    yield model.closing("attn.c_proj", hidden, own, True, transposed=True)
    yield model.use("mlp.c_fc", (inner,), hidden, bias=True, activation=activation, transposed=True)
    yield model.closing("mlp.c_proj", hidden, inner, True, transposed=True)
    yield from model.head("lm_head", hidden)


def _encoder(model: _Model, family: str) -> Iterator[Use]:
    hidden, heads = model.size("hidden_size", "dim"), model.size("num_attention_heads", "n_heads")
    own = hidden // heads * model.share(heads, "attention heads")
    inner = model.share(model.size("intermediate_size", "hidden_dim"), "intermediate values")
    activation = model.activation("activation" if family == "distilbert" else "hidden_act", "gelu")
    yield model.use("query+key+value", (own, own, own), hidden, bias=True)
    yield model.closing("attention.output.dense", hidden, own, True)
    yield model.use("intermediate.dense", (inner,), hidden, bias=True, activation=activation)
    yield model.closing("output.dense", hidden, inner, True)
    yield Use("pooler.dense", Projection(model.dtype, (hidden,), hidden, True))
    if model.has_head and family == "bert":
        yield Use("transform.dense", Projection(model.dtype, (hidden,), hidden, True, activation))
    yield from model.head("decoder", hidden, bias=True)
