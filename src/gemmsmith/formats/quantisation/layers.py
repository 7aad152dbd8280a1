"""Which of a model's layers a `quantization_config` converts, and to what."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.quantisation import schemes
from gemmsmith.formats.quantisation.schemes import PLAIN, Scheme, mapping
from gemmsmith.formats.tensile.values import Keys, wrong_value

HEAD = "lm_head"

SchemeOf = Callable[[str], Scheme]  # from a module's path. It raises UnsupportedError for a weight that has no format
_Test = Callable[[str], bool]


def method_of(config: Keys) -> str:
    return str(config.get("quant_method") or "")[:40].strip().lower().replace("_", "-")


def layer_schemes(config: Keys) -> SchemeOf:
    if (method := method_of(config)) not in _METHODS:
        cause = f"the quant_method {method} is not supported" if method else "quantization_config has no quant_method"
        raise UnsupportedError(cause, f"Those known are {', '.join(_METHODS)}.")
    return _METHODS[method](config)


def _fp8(config: Keys) -> SchemeOf:
    def scheme(name: str) -> Scheme:
        if config.get("expert_dtype") == "fp4" and ".experts." in name:
            return Scheme("mxfp4", remark="x is not quantised")
        return schemes.fp8(config)

    return _all_but_listed(config, scheme)


def _awq(config: Keys) -> SchemeOf:
    return _all_but_listed(config, lambda name: schemes.awq(config))


def _mxfp4(config: Keys) -> SchemeOf:
    return _all_but_listed(config, lambda name: Scheme("mxfp4"))


def _all_but_listed(config: Keys, scheme: SchemeOf) -> SchemeOf:
    """An entry is a regular expression for some whole parts of a path, or the end of one."""
    listed = [*_names(config, "modules_to_not_convert"), *_names(config, "ignored_layers"), HEAD]
    skips = _matcher((rf"(?:.*\.)?(?:{entry.removesuffix('.')})(?:\.|$)" for entry in listed), listed)
    endings = tuple(filter(None, listed))
    return lambda name: PLAIN if name.endswith(endings) or skips(name) else scheme(name)


def _gptq(config: Keys) -> SchemeOf:
    """The first entry of `dynamic` that matches a layer leaves it out, or has keys of its own for it."""
    dynamic = mapping(config, "dynamic")
    rules = [
        (_matcher([re.sub(r"^[-+]:", "", key)], [key]), None if key.startswith("-:") else mapping(dynamic, key))
        for key in dynamic
    ]
    chosen = tuple(f".{name}" for name in _names(config, "modules_in_block_to_quantize"))

    def scheme(name: str) -> Scheme:
        converted = config.get(HEAD) if name.endswith(HEAD) else not chosen or name.endswith(chosen)
        own = next((keys for matches, keys in rules if matches(name)), {})
        return schemes.gptq({**config, **own}) if converted and own is not None else PLAIN

    return scheme


def _compressed(config: Keys) -> SchemeOf:
    """A target is a path, `re:` and a regular expression, or a class. They take precedence in that order."""
    if mapping(config, "transform_config"):
        schemes.refuse("weights that were rotated (transform_config)")
    if (sparse := str(mapping(config, "sparsity_config").get("format") or "dense")[:40]) != "dense":
        schemes.refuse(f"sparse weights ({sparse})")
    groups = mapping(config, "config_groups")
    targets = {one: mapping(groups, name) for name in groups for one in _names(mapping(groups, name), "targets")}
    ordered = sorted(targets, key=lambda target: (target == "Linear", target.startswith("re:"), target))
    rules = [(_targeted([target]), targets[target]) for target in ordered]
    ignores, layout = _targeted(_names(config, "ignore")), str(config.get("format") or "dense")

    def scheme(name: str) -> Scheme:
        group = None if ignores(name) else next((keys for matches, keys in rules if matches(name)), None)
        return schemes.compressed(group, layout) if group else PLAIN

    return scheme


def _targeted(targets: Sequence[str]) -> _Test:
    patterns = [target for target in targets if target.startswith("re:")]
    matches, exact = _matcher((one.removeprefix("re:") for one in patterns), patterns), frozenset(targets)
    return lambda name: "Linear" in exact or not exact.isdisjoint(_spellings(name)) or matches(name)


def _matcher(patterns: Iterable[str], entries: Iterable[str]) -> _Test:
    """Whether one of these matches the start of a path. `entries` has each as the config spells it."""
    compiled = []
    for pattern, entry in zip(patterns, entries, strict=True):
        try:
            compiled.append(re.compile(pattern))
        except (re.error, OverflowError):
            raise InputError(f"the layers {entry[:60]!r} are no regular expression", "Correct that entry.") from None
    return partial(_matches, compiled)


def _matches(patterns: Sequence[re.Pattern[str]], name: str) -> bool:
    return any(pattern.match(spelling) for spelling in _spellings(name) for pattern in patterns)


def _spellings(name: str) -> tuple[str, ...]:
    """Beside a vision model, the text model's paths have one of two prefixes."""
    return name, f"language_model.{name}", re.sub(r"^model\.", "model.language_model.", name)


def _names(keys: Keys, name: str) -> list[str]:
    """A list of texts, which may be in lists of their own."""
    value: Any = keys.get(name) or []
    if isinstance(value, list | tuple):
        names = [one for item in value for one in (item if isinstance(item, list) else [item])]
        if all(isinstance(one, str) for one in names):
            return names
    raise wrong_value(name, value, "a list of layers' names")


_METHODS = MappingProxyType(
    {"fp8": _fp8, "gptq": _gptq, "awq": _awq, "compressed-tensors": _compressed, "mxfp4": _mxfp4}
)
