"""Random inputs on which a missing product, row or epilogue term stands out from rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType

SMALLEST = 0.125  # no input is nearer to zero, so every product counts and none is subnormal
FP8_SUM_BITS = 13  # Hopper's matrix unit keeps fewer bits of an 8-bit float sum than f32 has
EXCURSION = 6.5  # standard deviations that a partial sum is taken to stay within
FACTORS = (0.5, 0.625, 0.75, 1.375, 1.5, 1.75)  # differ from 1 by more than an 8-bit float's rounding

Draw = Callable[["np.random.Generator", Any], np.ndarray]  # from a shape. Equal draws share their pool in timing


@dataclass(frozen=True)
class Values:
    """Draws values of both signs, of the type `stored`, that will be multiplied as `mac`."""

    stored: DataType
    mac: DataType
    levels: int = 0  # magnitudes on a grid; 0 for no grid

    def __call__(self, random: np.random.Generator, shape: Any) -> np.ndarray:
        stored, mac = self.stored, self.mac
        values = self._reals(random, shape, mac.is_integer)
        if stored.is_complex:
            values = values + 1j * self._reals(random, shape, False)
        values = values.astype(stored.numpy)
        if mac is DataType.XF32:  # some units round to xf32 and some truncate; on these values they agree
            values.view(np.uint32)[...] &= 0xFFFFE000
        return values

    def _reals(self, random: np.random.Generator, shape: Any, whole: bool) -> np.ndarray:
        uniform = random.uniform(-1, 1, shape)
        if not self.levels:
            return np.copysign(SMALLEST + (1 - SMALLEST) * np.abs(uniform), uniform)
        steps = np.copysign(np.ceil(np.abs(uniform) * self.levels), uniform)
        return steps if whole else steps / self.levels


class Distribution(NamedTuple):
    """How the elements of A and B are drawn, and how far a correct sum of K products may then be off.

    Elements use their whole significand while a sum's rounding error stays under half of one product. For longer
    sums they lie on a grid, the finest on which every partial sum is exact, in any order.
    """

    levels: int  # magnitudes on the grid; 0 for no grid
    product: float  # the root mean square of one product
    sum_error: float

    @classmethod
    def of(cls, problem: ProblemType, k: int) -> Distribution:
        parts = 2 if problem.a.is_complex else 1
        bits = FP8_SUM_BITS if problem.mac_a.is_fp8 else problem.scalar.precision or 24
        error = rounding_of_sum(k, bits, parts)
        if problem.weights or (not problem.mac_a.is_integer and error <= 0.5):  # scales take weights off any grid
            product = parts * (1 + SMALLEST + SMALLEST**2) / 3
            return cls(0, product, error * product)
        reach = 2.0**bits / EXCURSION
        if problem.dest is DataType.I8 and problem.scalar.is_integer:
            reach = 64  # an integer alpha cannot bring the sums back into D's range
        levels = 2 ** min(dtype.precision or 6 for dtype in (problem.a, problem.b, problem.mac_a, problem.mac_b))
        while levels > 1 and parts * _mean_square(levels) * math.sqrt(k) > reach:
            levels //= 2
        return cls(levels, parts * _mean_square(levels) / (1 if problem.mac_a.is_integer else levels**2), 0.0)


def rounding_of_sum(k: int, bits: int = 24, parts: int = 1) -> float:
    """In products. Rounding to nearest errs by about u K. Matrix units truncate, a bias that grows as u K^1.5."""
    return 2.0**-bits * (8 * parts * k + 0.5 * k**1.5) * (2 if bits == 53 else 1)


def _mean_square(levels: int) -> float:
    return (levels + 1) * (2 * levels + 1) / 6


def addends(dtype: DataType) -> Draw:
    """Elements of C or of a bias."""
    return Values(dtype, dtype, 8 if dtype.is_integer else 0)


def scales(dtype: DataType) -> Draw:
    choices = (-1, 2, -2) if dtype.is_integer else FACTORS
    return lambda random, shape: random.choice(choices, shape).astype(dtype.numpy)
