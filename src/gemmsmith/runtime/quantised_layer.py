"""`linear` with a quantised weight, for one kind of array."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.weights import FORMATS
from gemmsmith.runtime.layer import FIELDS, Linear, named_activation
from gemmsmith.runtime.matching import Match
from gemmsmith.runtime.quantised import Quantised
from gemmsmith.runtime.strides import NeedsCopy, Strided

SCALES = {"scales": "a_scales", "x_scales": "b_scales"}


def plain_view(name: str, codes: Strided, scales: Strided, kind: tuple[str, int], dtype: DataType) -> Strided:
    """A quantised weight as the plain one that it stands for."""
    form = FORMATS[kind[0]]
    shape = (*codes.shape[:-1], codes.shape[-1] * form.per_byte)
    wanted = Strided.packed((*shape[:-2], *form.shapes(shape[-2], shape[-1], kind[1])[1]), form.scale)
    if not (codes.dtype is DataType.I8 and codes.contiguous and scales.contiguous):
        raise InputError(f"{name} was changed after it was packed", "Pack it again.")
    if (scales.shape, scales.dtype) != (wanted.shape, wanted.dtype):
        raise InputError(f"the scales of {name} were changed after it was packed", "Pack it again.")
    return Strided.packed(shape, dtype)


class QuantisedLinear(Linear):
    def apply(
        self,
        x: Any,
        w: Quantised,
        bias: Any = None,
        activation: str | None = None,
        residual: Any = None,
        x_scales: Any = None,
        out: Any = None,
        arguments: Sequence[float] | None = None,
    ) -> Any:
        named_activation(activation)
        optional = {"x_scales": x_scales, "bias": bias, "residual": residual, "out": out}
        given = {"x": x, "w": w.codes, "scales": w.scales}
        given |= {name: each for name, each in optional.items() if each is not None}
        choices = activation, None if arguments is None else tuple(arguments), (w.weights, w.group_size)
        return self.compute(given, 1, int(residual is not None), choices)

    def match(self, operands: Mapping[str, Strided], choices: tuple) -> Match:
        x, kind = operands["x"], choices[2]
        steps = _scale_steps(x, operands.get("x_scales"), kind)
        named = (operands[name].dtype for name in ("out", "residual", "bias") if name in operands)
        dtype = self.result_type(named, kind[0]) if any(steps) else x.dtype
        plain = {name: each for name, each in operands.items() if name not in SCALES}
        plain |= {"x": x._replace(dtype=dtype), "w": plain_view("w", operands["w"], operands["scales"], kind, dtype)}
        found = super().match(plain, choices)
        return found._replace(fields=FIELDS | SCALES, call=found.call._replace(b_scale_steps=steps))

    def result_type(self, named: Iterable[DataType], weights: str) -> DataType:
        """For an x that is quantised already: that of `out`, the residual or the bias, or else the library's."""
        held = {problem.b for problem in self.catalogue.problems if problem.weights == weights}
        return next((dtype for dtype in (*named, DataType.BF16, DataType.F16) if dtype in held), DataType.BF16)


def _scale_steps(x: Strided, scales: Strided | None, kind: tuple[str, int]) -> tuple[int, int]:
    """The elements between the scales of two tokens, and of two groups. Zeros where x comes with none."""
    if scales is None and not x.dtype.is_fp8:
        return 0, 0
    if kind[0] != "fp8_block":
        raise InputError(f"x is quantised, and w holds {kind[0]}", "Only fp8_block takes that: pass x in bf16 or f16.")
    if scales is None or x.dtype is not DataType.F8:
        cause = f"x holds {x.dtype}, and there are {'no ' * (scales is None)}x_scales"
        raise InputError(cause, "Pass x as float8_e4m3fn with x_scales, or in bf16 or f16 with none.")
    tokens, groups = math.prod(x.shape[:-1]), (x.shape[-1] if x.shape else 0) // kind[1]
    if (
        scales.dtype is DataType.F32
        and len(scales.shape) == 2
        and (tokens, groups) in (scales.shape, scales.shape[::-1])
    ):
        steps = scales.strides if scales.shape == (tokens, groups) else scales.strides[::-1]
        if min(steps) < 0 or not any(steps):
            raise NeedsCopy("x_scales", scales.shape)
        return steps[0], steps[1]
    if scales.dtype is not DataType.F32 or scales.shape != (*x.shape[:-1], groups):
        raise InputError(f"x_scales is {scales.dtype} {scales.shape}", f"Pass f32 of the shape {tokens, groups}.")
    if not scales.pitch:
        raise NeedsCopy("x_scales", scales.shape)
    return scales.pitch, 1
