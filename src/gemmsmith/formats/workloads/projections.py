"""A model's linear layers as shapes. A config and the model itself both come this way, so they ask for the same."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any, NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Case, ProblemType, Shape, later
from gemmsmith.formats.workloads.call_fields import call_from
from gemmsmith.formats.workloads.operations import range_ends
from gemmsmith.formats.workloads.words import whole_field

DEFAULT_TOKENS = "1..8192"
HEAD_TOKENS = 256  # in generation the output head sees one token of each sequence, and its weight is the largest
GATED = ("swiglu", "geglu")

Span = tuple[int, int]  # the first and the last count of tokens


@dataclass(frozen=True)
class Projection:
    """What one GEMM of a model computes: one layer, or several that read the same input."""

    dtype: DataType
    widths: tuple[int, ...]  # each layer's outputs
    k: int
    bias: bool = False
    activation: str = ""  # as a shape CSV spells it
    residual: bool = False
    transposed: bool = False  # the weight is [in, out], as in Transformers' Conv1D
    packed: bool = False  # the kernels read a copy of the weight, as they do on the host
    weights: str = later("")  # the format of a quantised weight; `dtype` is then that of x and the result
    group_size: int = later(0)

    def __repr__(self) -> str:
        """Stored verdicts are keyed on this text, so a later field shows only where it is used."""
        shown = (one.name for one in fields(self) if one.repr or getattr(self, one.name) != one.default)
        return f"Projection({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def m(self) -> int:
        return sum(self.widths)

    @property
    def outputs(self) -> int:
        return self.m // 2 if self.activation in GATED else self.m

    def call(self, tokens: int) -> tuple[ProblemType, Case]:
        """A transposed weight that is not packed is multiplied as it lies, which only a plain GEMM does."""
        row = {"m": self.m, "n": tokens, "k": self.k, "bias": int(self.bias), "activation": self.activation}
        as_it_lies = self.transposed and not self.packed and not self.weights
        row |= {"beta": int(self.residual)} if as_it_lies else {"op": "linear", "residual": int(self.residual)}
        return _call(self, row)


@dataclass(frozen=True)
class Experts:
    """A mixture of experts' layer, after its router."""

    dtype: DataType
    experts: int
    top_k: int
    m: int  # an expert's intermediate size
    k: int  # the hidden size
    activation: str = "swiglu"
    weights: str = ""
    group_size: int = 0

    def call(self, tokens: int) -> tuple[ProblemType, Case]:
        row = {"op": "moe", "m": self.m, "n": tokens, "k": self.k, "activation": self.activation}
        return _call(self, row | {"experts": self.experts, "topk": self.top_k})


def _call(layer: Projection | Experts, row: Mapping[str, object]) -> tuple[ProblemType, Case]:
    row = {**row, "weights": layer.weights, "groupsize": layer.group_size}
    return call_from({name: str(value) for name, value in row.items()}, layer.dtype)


class Use(NamedTuple):
    """A projection, or a layer of experts, in a model."""

    name: str
    projection: Projection | Experts
    layers: int = 1
    head: bool = False

    def spans(self, tokens: Sequence[Span]) -> list[Span]:
        """The counts that it is tuned for."""
        if not self.head or all(first == last for first, last in tokens):
            return list(tokens)
        return [(1, min(HEAD_TOKENS, tokens[-1][1]))]


def shapes_of(uses: Iterable[Use], tokens: Sequence[Span]) -> list[Shape]:
    """Uses of one weight's shape and problem type share their kernels, and so their row."""
    rows: dict[tuple, Shape] = {}
    for use in uses:
        for first, last in use.spans(tokens):
            problem, case = use.projection.call(last)
            row = Shape(problem, case, 0, use.name, first_n=first * (first < last), source="pytorch")
            row = rows.get(key := (problem, case.size, first), row)
            rows[key] = replace(row, count=row.count + use.layers)
    return list(rows.values())


def spans_of(tokens: Any) -> list[Span]:
    """From a count, a `range`, text such as `1..64,512`, or a list of those. The spans are in order, and apart."""
    one = isinstance(tokens, str) or not isinstance(tokens, Iterable) or getattr(tokens, "step", 0) == 1
    parts = [tokens] if one else list(tokens)
    parts = [word for part in parts for word in (part.split(",") if isinstance(part, str) else [part])]
    if not parts:
        raise InputError("tokens is empty", f"Give a count, or a range such as {DEFAULT_TOKENS}.")
    spans: list[Span] = []
    for first, last in sorted(map(_span, parts)):
        if spans and first <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(last, spans[-1][1])
        else:
            spans.append((first, last))
    return spans


def spelt(spans: Iterable[Span]) -> str:
    """As `spans_of` reads them."""
    return ", ".join(f"{first}..{last}" if first < last else str(first) for first, last in spans)


def _span(part: Any) -> Span:
    text = f"{part.start}..{part.stop - 1}" if isinstance(part, range) else str(part).strip()
    ends = range_ends(text) or (text, text)
    if not isinstance(part, str | range | Integral) or not all(end.isdecimal() for end in ends) or ends[0][0] == "0":
        remedy = f"Give a count of 1 or more, or a range such as {DEFAULT_TOKENS}. Commas separate several."
        raise InputError(f"tokens holds {text[:40]!r}", remedy)
    first, last = (whole_field({"tokens": end}, "tokens") for end in ends)
    if first > last:
        raise InputError(f"the range of tokens {text} runs backwards", "Put the smaller count first.")
    return first, last
