"""Tensile's parameters as a Solution, and back."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import digest
from gemmsmith.core.solution import Solution
from gemmsmith.families.external import Keys
from gemmsmith.formats.tensile import parameters, values
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.solution_keys import identity, solution_from_keys

FAMILY = "tensile"
STORED = "Stored"  # marks a solution of a logic file, with a digest of all its keys
_AT_LAUNCH = {"GlobalSplitU": 1, "WorkGroupMapping": 8}  # a Solution's own fields, with Tensile's defaults


def candidate(keys: Keys) -> Solution:
    """For one combination of a config's parameters. InputError says why they make none."""
    return _solution(keys, keys)


def stored(keys: values.Keys, dialect: Dialect) -> Solution:
    """A solution of a logic file. It is built from the file as it stands, so only its choices are spelt out."""
    known = parameters.known(dialect, "solution")
    chosen = {name: keys[name] for name in known if name in keys and keys[name] != known[name].default}
    return _solution(keys, chosen | {STORED: int(digest(identity(keys))[:12], 16)})


def keys_of(solution: Solution) -> Keys:
    return from_json(solution.parameters) | dict(zip(_AT_LAUNCH, (solution.split_k, solution.group), strict=True))


def from_json(text: str | bytes) -> Any:
    """Classic's parameters such as AssertSizeEqual are keyed by index numbers, which JSON has turned into text."""
    return json.loads(text, object_pairs_hook=lambda pairs: {int(k) if k.isdecimal() else k: v for k, v in pairs})


def is_stored(solution: Solution) -> bool:
    return f'"{STORED}":' in solution.parameters


def key_of(solution: Solution) -> str:
    return digest(f"{solution.parameters} {solution.split_k} {solution.group}")[:24]


def _solution(keys: values.Keys, chosen: Keys) -> Solution:
    if keys.get("KernelFamily"):
        raise InputError("it is one of gemmsmith's own kernels, which Tensile cannot build")
    split_k, group = (values.whole(keys, name, default) for name, default in _AT_LAUNCH.items())
    rest = {name: value for name, value in chosen.items() if name not in _AT_LAUNCH}
    text = json.dumps(rest, sort_keys=True, separators=(",", ":"), default=str)
    return replace(solution_from_keys(keys), family=FAMILY, split_k=split_k, group=group, parameters=text)
