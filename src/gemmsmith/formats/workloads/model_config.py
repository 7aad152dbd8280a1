"""A Hugging Face `config.json`: the shapes that `optimize` would find in the model, without the model."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Shape
from gemmsmith.formats.quantisation.layers import SchemeOf, layer_schemes
from gemmsmith.formats.quantisation.schemes import mapping
from gemmsmith.formats.text import read_text
from gemmsmith.formats.workloads.model_layers import DECODERS, ENCODERS, EXPERT_COUNTS, Model, parts_of
from gemmsmith.formats.workloads.model_weights import Stored, stored_uses
from gemmsmith.formats.workloads.projections import DEFAULT_TOKENS, Projection, Use, shapes_of, spans_of
from gemmsmith.formats.workloads.words import data_type

log = logging.getLogger(__name__)

MAX_CHARACTERS = 16 << 20
_RECORD = 'Record its shapes with `with gemmsmith.record("shapes.csv"): model(x)` and tune that file.'
_PLAIN = "Give --dtype to tune the same sizes with plain weights of that type."
_SIGN = re.compile(r'"(model_type|architectures|num_hidden_layers|n_embd|transformers_version)"\s*:')
_HEADS = ("ForCausalLM", "LMHeadModel", "DoubleHeadsModel", "ForConditionalGeneration", "ForMaskedLM", "ForPreTraining")


def is_model_config(head: Sequence[str]) -> bool:
    """Also behind a comment or a code fence, so that the reader can name that line."""
    text = "\n".join(line for line in head if not line.startswith(("//", "```"))).lstrip()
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
        uses = _computed(_stored(_parsed(path), dtype, tensor_parallel, override, path), path)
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
        raise InputError(
            f"the JSON is damaged: {error.msg}", "Copy the file again, with nothing added.", path, error.lineno
        ) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply", "Give a model's config.json.") from None
    if not isinstance(config, dict):
        raise InputError("the JSON holds no mapping", "Give a model's config.json.")
    return config


def _stored(config: dict[str, Any], dtype: DataType, ranks: int, override: DataType | None, path: Path) -> Stored:
    text = config["text_config"] if isinstance(config.get("text_config"), dict) else config
    family = str(text.get("model_type") or config.get("model_type") or "")
    family = "gemma3_text" if family == "gemma3" else family
    given = {name: value for name, value in {**config, **text}.items() if not name.isupper()}
    keys = {**DECODERS.get(family, {}), **given}
    _require_known(family, keys)
    if "vision_config" in config:
        log.warning("%s: only the text model's layers are read, not the vision model's", path)
    try:
        scheme_of = _schemes(config, text, family)
    except UnsupportedError as error:
        if not override:
            raise UnsupportedError(error.cause, f"{error.remedy} {_PLAIN}".lstrip()) from None
        log.warning("%s: %s: plain weights are tuned in their place", path, error.cause)
        scheme_of = None
    named = keys.get("dtype") or keys.get("torch_dtype") or config.get("dtype") or config.get("torch_dtype")
    own = data_type(str(named)) if named and not override else dtype
    if scheme_of and own.bytes > 2:  # quantised weights are multiplied by a 16-bit x
        own = DataType.BF16
    classes = config.get("architectures")
    has_head = any(str(name).endswith(_HEADS) for name in classes) if isinstance(classes, list) else True
    return stored_uses(parts_of(Model(keys, override or own, ranks, has_head), family), scheme_of, bool(override))


def _require_known(family: str, keys: Mapping[str, Any]) -> None:
    if family not in (known := (*DECODERS, "gpt2", *ENCODERS)):
        what = f"the architecture {family[:40]!r} is unknown" if family else "the config names no model_type"
        raise UnsupportedError(f"{what}; those known are {', '.join(known)}", _RECORD)
    if "EXPERTS" not in keys and any(keys.get(name) for name in EXPERT_COUNTS):
        raise UnsupportedError(f"the config counts experts, and Transformers' {family} has none", _RECORD)


def _schemes(config: Mapping[str, Any], text: Mapping[str, Any], family: str) -> SchemeOf | None:
    places = (mapping(keys, name) for name in ("quantization_config", "compression_config") for keys in (config, text))
    if not (quantisation := next(filter(None, places), None)):
        return None
    if family not in DECODERS:
        raise UnsupportedError(f"the layers of a quantised {family} are not read from a config")
    return layer_schemes(quantisation)


def _computed(stored: Stored, path: Path) -> list[Use]:
    """A layer that no kernel computes is named, and is an error only if it leaves nothing but the head."""
    if stored.refused and all(use.head for use in stored.uses):
        cause = f"none of the model's layers can be computed: {next(iter(stored.refused))}"
        raise UnsupportedError(cause, _PLAIN)
    for cause, layers in stored.refused.items():
        names = ", ".join(f"{name} ({count} layer{'s' * (count > 1)})" for name, count in layers.items())
        log.warning("%s: NOT TUNED, %s: %s", path, names, cause)
    for remark in sorted(stored.remarks):
        log.warning("%s: %s", path, remark)
    return stored.uses
