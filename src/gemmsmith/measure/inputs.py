"""Random inputs on which a missing product, row or epilogue term stands out from rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, Case, ProblemType, Size

SMALLEST = 0.125  # no input is nearer to zero, so every product counts and none is subnormal
FP8_SUM_BITS = 13  # Hopper's matrix unit keeps fewer bits of an 8-bit float sum than f32 has
EXCURSION = 6.5  # standard deviations that a partial sum is taken to stay within
ACTIVATION_ARGUMENTS = (0.25, 1.5)
SATURATING = (Activation.CLIPPEDRELU, Activation.SIGMOID, Activation.TANH)


@dataclass(frozen=True)
class Distribution:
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
        # Rounding to nearest errs by about u K. Matrix units truncate, a bias that grows as u K^1.5.
        error = 2.0**-bits * (8 * parts * k + 0.5 * k**1.5) * (2 if bits == 53 else 1)
        if not problem.mac_a.is_integer and error <= 0.5:
            product = parts * (1 + SMALLEST + SMALLEST**2) / 3
            return cls(0, product, error * product)
        reach = 2.0**bits / EXCURSION
        if problem.dest is DataType.I8 and problem.scalar.is_integer:
            reach = 64  # an integer alpha cannot bring the sums back into D's range
        levels = 2 ** min(dtype.precision or 6 for dtype in (problem.a, problem.b, problem.mac_a, problem.mac_b))
        while levels > 1 and parts * _mean_square(levels) * math.sqrt(k) > reach:
            levels //= 2
        return cls(levels, parts * _mean_square(levels) / (1 if problem.mac_a.is_integer else levels**2), 0.0)

    def draw(self, random: np.random.Generator, shape: Any, stored: DataType, mac: DataType) -> np.ndarray:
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


def _mean_square(levels: int) -> float:
    return (levels + 1) * (2 * levels + 1) / 6


def addends(random: np.random.Generator, shape: Any, dtype: DataType) -> np.ndarray:
    """Elements of C or of a bias."""
    return Distribution(8 if dtype.is_integer else 0, 0, 0).draw(random, shape, dtype, dtype)


@dataclass(frozen=True)
class Epilogue:
    """The values of everything in a call but its matrices. `vectors` is keyed by the fields of `Call`."""

    alpha: complex = 1.0
    beta: complex = 0.0
    activation: Activation = Activation.NONE
    arguments: tuple[float, float] = ACTIVATION_ARGUMENTS
    along_n: bool = False
    vectors: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def draw(cls, problem: ProblemType, case: Case, random: np.random.Generator, plain: bool = False) -> Epilogue:
        """With `plain`, alpha and beta are 1, as most callers have them, unless the output would then saturate."""
        along_n = case.along_n or 2 in (problem.bias, problem.alpha_vector)
        alpha, beta = _scalars(problem, case, plain)
        vectors = {name: _factors(random, length, problem) for name, length in _scales(problem, case, along_n).items()}
        if problem.bias and case.bias_type:
            vectors["bias"] = addends(random, case.size.n if along_n else case.size.m, case.bias_type)
        activation = case.activation if problem.activation else Activation.NONE
        beta = beta if case.reads_c and problem.use_beta else 0
        return cls(alpha, beta, activation, along_n=along_n, vectors=vectors)

    def call(self, size: Size, strides: Sequence[int], addresses: Mapping[str, Any]) -> Call:
        """The call with these values on operands that lie at `addresses`, which is keyed by the fields of `Call`."""
        bias = self.vectors.get("bias")
        return Call(
            size,
            **dict(zip(("stride_a", "stride_b", "stride_c", "stride_d"), strides, strict=True)) | dict(addresses),
            alpha=self.alpha,
            beta=self.beta,
            bias_type=None if bias is None else DataType.named(bias.dtype.name),
            along_n=self.along_n,
            activation=self.activation,
            activation_arguments=self.arguments,
        )


def _scalars(problem: ProblemType, case: Case, plain: bool) -> tuple[complex, complex]:
    if problem.scalar.is_integer:
        return (1, 1) if plain or problem.dest is DataType.I8 else (2, -3)
    spread = Distribution.of(problem, case.size.k).product * math.sqrt(max(case.size.k, 1))
    wanted = {DataType.I8: 32, DataType.I32: spread}.get(problem.dest, 1)
    scale = 2.0 ** round(math.log2(wanted / spread))
    if plain:
        narrow = problem.dest.bytes == 1 or (problem.aux and problem.aux.bytes == 1) or spread > 4096
        return (scale if narrow or case.activation in SATURATING else 1.0), 1.0
    return (scale * (1.25 - 0.5j), -0.75 + 0.25j) if problem.scalar.is_complex else (scale * 1.25, -0.75)


def _scales(problem: ProblemType, case: Case, along_n: bool) -> dict[str, int]:
    """The length of each scale that the problem has."""
    m, n = case.size[:2]
    lengths = {}
    if problem.scale_ab:
        lengths["scale_a"], lengths["scale_b"] = (m, n) if problem.scale_ab == "Vector" else (1, 1)
    if problem.scale_cd:
        lengths["scale_c"] = lengths["scale_d"] = 1
    if problem.alpha_vector:
        lengths["alpha_vector"] = n if along_n else m
    return lengths


def _factors(random: np.random.Generator, length: int, problem: ProblemType) -> np.ndarray:
    """Scales that differ from 1 by more than an 8-bit float's rounding."""
    choices = (-1, 2, -2) if problem.scalar.is_integer else (0.5, 0.625, 0.75, 1.375, 1.5, 1.75)
    return random.choice(choices, length).astype(problem.scalar.numpy)
