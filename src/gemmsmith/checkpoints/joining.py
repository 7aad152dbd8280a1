"""Several layers as one weight: a gate with its up projection, or a layer's experts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gemmsmith.checkpoints.tensors import Arguments, library_of, type_of
from gemmsmith.core.errors import InputError
from gemmsmith.core.weights import FORMATS


def joined(layers: Iterable[Arguments]) -> Arguments:
    """The rows of layers that read one input, in this order. A gate goes before its up projection."""
    parts = _alike(layers, "joined", 1)
    for part in parts[:-1]:
        if len(part["w"]) % (rows := FORMATS[part["weights"]].block_rows):
            cause = f"a layer of {len(part['w'])} outputs ends inside a block of {rows}"
            raise InputError(cause, "Only the last may: pack these layers one by one.")
    return _together(parts, library_of(parts[0]["w"]).concatenate)


def stacked(experts: Iterable[Arguments]) -> Arguments:
    """Layers of one shape as [experts, out, in]."""
    parts = _alike(experts, "stacked", 0)
    return _together(parts, library_of(parts[0]["w"]).stack)


def _alike(layers: Iterable[Arguments], verb: str, first_side: int) -> list[Arguments]:
    parts = list(layers)
    if not parts or not all(isinstance(part, dict) and getattr(part.get("w"), "ndim", 0) == 2 for part in parts):
        raise InputError(f"only single layers can be {verb}", "Pass a list of what from_gptq and its kin give.")
    first, *others = (_described(part, first_side) for part in parts)
    if other := next((one for one in others if one != first), None):
        raise InputError(f"unlike layers cannot be {verb}: {first}, and {other}", "Pack them one by one.")
    return parts


def _held(part: Arguments) -> list[str]:
    return [name for name in ("w", "scales", "zeros") if part[name] is not None]


def _described(part: Arguments, first_side: int) -> str:
    sides = {name: [":"] * first_side + [str(side) for side in part[name].shape[first_side:]] for name in _held(part)}
    arrays = (f"{name} {type_of(part[name])}[{', '.join(own)}]" for name, own in sides.items())
    return f"{part['weights']} with {' '.join(arrays)}"


def _together(parts: Sequence[Arguments], join: Callable[[list[Any]], Any]) -> Arguments:
    return parts[0] | {name: join([part[name] for part in parts]) for name in _held(parts[0])}
