"""A model's layers with the weights that its checkpoint has, and those among them that no kernel computes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.weights import FORMATS
from gemmsmith.formats.quantisation.layers import SchemeOf
from gemmsmith.formats.quantisation.schemes import PLAIN, Scheme
from gemmsmith.formats.workloads.model_layers import Part
from gemmsmith.formats.workloads.projections import Experts, Use

REORDERED = "the weights are in activation order, so x must be reordered before each call"

_Found = Scheme | str  # or why the weight has no format


@dataclass
class Stored:
    uses: list[Use] = field(default_factory=list)
    refused: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by cause and name
    remarks: set[str] = field(default_factory=set)


def stored_uses(parts: Iterable[Part], scheme_of: SchemeOf | None, plain_instead: bool) -> Stored:
    """With `plain_instead`, a quantised weight that no kernel takes is read as a plain one."""
    stored = Stored()

    def found(path: str) -> _Found:
        try:
            return scheme_of(path) if scheme_of else PLAIN
        except UnsupportedError as error:
            return error.cause

    for part in parts:
        kinds = Counter(tuple(map(found, paths)) for paths in part.paths) or {(PLAIN,): 1}
        for schemes, layers in kinds.items():
            for use, scheme in _joined(part.use._replace(layers=layers), schemes):
                try:
                    stored.uses.append(_converted(use, scheme, part))
                except UnsupportedError as error:
                    if plain_instead and not part.fault:
                        stored.uses.append(use)
                        stored.remarks.add(f"{error.cause}: plain weights are tuned in their place")
                    else:
                        stored.refused[error.cause][use.name] += layers
                else:
                    assert isinstance(scheme, Scheme)
                    stored.remarks |= {scheme.remark, REORDERED * scheme.reordered} - {""}
    return stored


def _joined(use: Use, schemes: tuple[_Found, ...]) -> Iterator[tuple[Use, _Found]]:
    """Layers are one GEMM if they have one format, and no block of scales would lie across two of them."""
    layer, first, alike = use.projection, schemes[0], len(set(schemes)) == 1
    if isinstance(layer, Experts):
        yield use, first if alike else "the experts' weights are not all of one format"
        return
    rows = FORMATS[first.weights].block_rows if isinstance(first, Scheme) and first.weights else 1
    if alike and not any(width % rows for width in layer.widths[:-1]):
        yield use, first
        return
    names = use.name.split("+")
    label = "".join(names[0].rpartition(".")[:2])
    for name, width, scheme in zip(names, layer.widths, schemes, strict=True):
        alone = replace(layer, widths=(width,), activation="")
        yield use._replace(name=label + name.removeprefix(label), projection=alone), scheme


def _converted(use: Use, scheme: _Found, part: Part) -> Use:
    if part.fault or isinstance(scheme, str):
        raise UnsupportedError(part.fault or str(scheme))
    if not scheme.weights:
        return use
    layer = use.projection
    if scheme.reordered and (part.divided or isinstance(layer, Experts)):
        raise UnsupportedError("weights in activation order cannot be experts, or share their inputs between devices")
    sides = (layer.k, layer.m) if isinstance(layer, Experts) else (layer.k,)
    groups = {scheme.group_size(k) for k in sides}
    if len(groups) > 1:
        raise UnsupportedError("an expert's two weights would have groups of two sizes")
    group = groups.pop()
    for k in sides:
        if k % (unit := group or FORMATS[scheme.weights].groups[0] or 1):
            whose = "one device's" if part.divided else "their"
            raise UnsupportedError(
                f"{scheme.weights} weights have groups of {unit}, which does not divide {whose} {k} inputs"
            )
    return use._replace(projection=replace(layer, weights=scheme.weights, group_size=group))
