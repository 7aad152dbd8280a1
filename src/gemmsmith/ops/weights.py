"""A weight as operands, plain or quantised: how it is drawn, and its exact values.

Every drawn weight is exact in bf16 and in f16, so that a kernel may apply a scale before or after it multiplies.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.weights import FORMATS, ZERO_BITS, group_of
from gemmsmith.ops.base import Inputs, Operand
from gemmsmith.ops.draws import FACTORS, Values
from gemmsmith.ops.expected import Grid, widen

PERIOD, BLOCK_PERIOD = 61, 3  # rows after which a timed weight repeats, and rows of blocks after which its scales do
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def unsupported(problem: ProblemType) -> str | None:
    if not problem.weights:
        return None
    if problem.weights not in FORMATS:
        return f"{problem.weights} is no format of weights"
    if (group := group_of(problem)) not in (groups := FORMATS[problem.weights].groups):
        known = f"groups of {' or '.join(map(str, sorted(groups)))}" if groups[0] else "one scale for each row"
        return f"{problem.weights} weights have {known}, not groups of {group}"
    if len({problem.a, problem.b, problem.mac_a, problem.mac_b}) > 1 or problem.a not in (DataType.BF16, DataType.F16):
        return f"{problem.weights} weights are multiplied by bf16 or f16, not by {problem.b}"
    if problem.scale_ab or not problem.trans_a:
        return "a quantised weight is [out, in], and has no scales but its own"
    return None


def weight_operands(problem: ProblemType, name: str, entries: int, rows: int, k: int) -> Iterator[Operand]:
    """A weight [entries, rows, k] with no padding. Its scales are `<name>_scales`."""
    if not problem.weights:
        yield Operand(name, problem.a, (entries, k, rows), Values(problem.a, problem.a), bulk=True, period=PERIOD)
        return
    form, kind = FORMATS[problem.weights], problem.weights
    codes, scales = ((entries, *shape[::-1]) for shape in form.shapes(rows, k, group_of(problem)))
    period = BLOCK_PERIOD if form.block_rows > 1 else PERIOD
    yield Operand(name, DataType.I8, codes, _Codes(kind), bulk=True, period=PERIOD)
    yield Operand(f"{name}_scales", form.scale, scales, _Scales(kind), bulk=True, period=period)


def dequantised(weights: str, codes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Rows in float64, from their codes and the scales of each."""
    raw = codes.view(np.uint8)
    if FORMATS[weights].per_byte == 2:
        raw = np.stack([raw & 15, raw >> 4], -1).reshape(len(raw), -1)
    grouped = raw.reshape(*scales.shape, raw.shape[1] // max(scales.shape[1], 1))
    scales = scales[..., None]
    if weights == "int4":
        zeros = scales & (1 << ZERO_BITS) - 1
        values = (grouped - zeros) * widen((scales ^ zeros).view(np.float32))
    elif weights == "mxfp4":
        values = E2M1[grouped] * np.exp2(scales.view(np.uint8) - 127.0)
    else:
        values = widen(grouped.view(np.int8 if weights == "int8" else DataType.F8.numpy)) * scales
    return values.reshape(raw.shape)


def distinct_rows(
    problem: ProblemType, inputs: Inputs, name: str, entries: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The different ones among these rows of these entries, in float64, and where each lies among those.

    A timed weight repeats after few rows, so a reference that needs all of it stays quick.
    """
    lines = inputs.line_numbers(name, entries, rows)
    if not problem.weights:
        first, places = np.unique(lines, return_inverse=True)
        return widen(inputs.lines(name, first)), places.reshape(lines.shape)
    own = inputs.line_numbers(f"{name}_scales", entries, rows // FORMATS[problem.weights].block_rows)
    pairs, places = np.unique(lines << 32 | own, return_inverse=True)
    codes, scales = inputs.lines(name, pairs >> 32), inputs.lines(f"{name}_scales", pairs & 0xFFFFFFFF)
    return dequantised(problem.weights, codes, scales), places.reshape(lines.shape)


class Dequantised(Inputs):
    """Inputs whose A reads as a plain matrix."""

    def __init__(self, problem: ProblemType, inputs: Inputs):
        super().__init__(inputs.operands.values(), inputs.values, inputs.look)
        self._problem = problem

    def read(self, name: str, grid: Grid) -> np.ndarray:
        if name != "a" or not self._problem.weights:
            return super().read(name, grid)
        rows, places = distinct_rows(self._problem, self, name, grid.batches[:, None], grid.columns)
        return rows[:, grid.rows][places].mT


@dataclass(frozen=True)
class _Codes:
    weights: str

    def __call__(self, random: np.random.Generator, shape: Any) -> np.ndarray:
        if self.weights == "fp8_block":
            return _eighths(random, shape).astype(DataType.F8.numpy).view(np.int8)
        return random.integers(-128, 128, shape, np.int8)


@dataclass(frozen=True)
class _Scales:
    weights: str

    def __call__(self, random: np.random.Generator, shape: Any) -> np.ndarray:
        if self.weights == "mxfp4":
            return random.integers(123, 126, shape, np.int8)
        if self.weights == "int8":
            return np.exp2(random.integers(-9, -6, shape)).astype(np.float32)
        factors = random.choice(FACTORS, shape).astype(np.float32)
        if self.weights == "fp8_block":
            return factors
        return (factors / 16).view(np.int32) | random.integers(0, 16, shape, np.int32)


@dataclass(frozen=True)
class Quantisable:
    """An x that loses nothing in e4m3: the largest value of each group is 7 times a power of two, as 448 is."""

    dtype: DataType
    group: int

    def __call__(self, random: np.random.Generator, shape: Any) -> np.ndarray:
        values = _eighths(random, shape)
        if values.ndim > 1:
            powers = random.integers(-2, 2, (shape[0], shape[1] // self.group, shape[2]))
            values *= np.exp2(powers).repeat(self.group, 1)
        return values.astype(self.dtype.numpy)


def _eighths(random: np.random.Generator, shape: Any) -> np.ndarray:
    """128 products of two of these have an exact sum in the few bits that Hopper keeps for 8-bit floats."""
    return random.choice((1, 2, 3, 4, 5, 6, 7, 7), shape) * random.choice((-0.125, 0.125), shape)
