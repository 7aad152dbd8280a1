"""The float64 result of a GEMM with its epilogue, and the error that a correct kernel may have in each element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.measure.inputs import Distribution, Epilogue

EPILOGUE_ROUNDINGS = 8  # one for each factor and each addend
TRANSCENDENTAL = (Activation.GELU, Activation.GELUSCALING, Activation.SIGMOID, Activation.TANH)


@dataclass(frozen=True)
class Grid:
    """The elements of D that are looked at: every combination of these indices."""

    batches: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def whole(cls, size: Size) -> Grid:
        return cls(np.arange(size.batch), np.arange(size.m), np.arange(size.n))


@dataclass(frozen=True)
class Expected:
    """One output on a grid, indexed [batch, row, column]."""

    name: str
    grid: Grid
    values: np.ndarray
    tolerance: np.ndarray

    def mismatch(self, found: np.ndarray) -> str | None:
        """Where and by how much `found` is wrong, or None."""
        with np.errstate(invalid="ignore"):
            found = widen(found)
            error = np.abs(found - self.values)
        wrong = ~(error <= self.tolerance)
        if not wrong.any():
            return None
        worst = np.unravel_index(np.argmax(np.where(wrong, np.nan_to_num(error, nan=np.inf), -1)), wrong.shape)
        axes = (self.grid.batches, self.grid.rows, self.grid.columns)
        batch, row, column = (axis[index] for axis, index in zip(axes, worst, strict=True))
        batches, rows, columns = (_span(axis[index]) for axis, index in zip(axes, np.nonzero(wrong), strict=True))
        return (
            f"{self.name}[row {row}, column {column}, batch {batch}] is {found[worst]:.9g}, not "
            f"{self.values[worst]:.9g}: off by {error[worst]:.3g} where {self.tolerance[worst]:.3g} is allowed. "
            f"{wrong.sum()} of {wrong.size} checked elements are wrong, in rows {rows}, columns {columns}, "
            f"batches {batches}"
        )


def _span(indices: Sequence[int] | np.ndarray) -> str:
    low, high = np.min(indices), np.max(indices)
    return str(low) if low == high else f"{low}-{high}"


def widen(values: np.ndarray) -> np.ndarray:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def factor(stored: np.ndarray, mac: DataType, conjugate: bool) -> np.ndarray:
    """Elements of A or B as the multiplier sees them."""
    values = widen(stored.astype(mac.numpy, copy=False))
    return values.conj() if conjugate else values


def activate(x: np.ndarray, function: Activation, p: float, q: float) -> np.ndarray:
    match function:
        case Activation.ABS:
            return np.abs(x)
        case Activation.CLIPPEDRELU:
            return np.where(x > p, np.minimum(x, q), 0)
        case Activation.GELU:
            return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        case Activation.GELUSCALING:
            return p * activate(x, Activation.GELU, p, q)
        case Activation.LEAKYRELU:
            return np.where(x > 0, x, p * x)
        case Activation.RELU:
            return np.maximum(x, 0)
        case Activation.SIGMOID:
            return 0.5 + 0.5 * np.tanh(x / 2)
        case Activation.TANH:
            return q * np.tanh(p * x)
    return x


def expect(
    problem: ProblemType, k: int, grid: Grid, product: np.ndarray, c: np.ndarray | None, epilogue: Epilogue
) -> dict[str, Expected]:
    """Each output, keyed by its field of `Call`, from op(A) op(B) and C on the grid. `amax` is the grid's."""
    scale = epilogue.alpha * math.prod(
        _on_grid(epilogue, name, grid, 1) for name in ("scale_a", "scale_b", "alpha_vector")
    )
    terms = [scale * product, _on_grid(epilogue, "bias", grid, 0)]
    if c is not None and epilogue.beta:
        terms.append(epilogue.beta * _on_grid(epilogue, "scale_c", grid, 1) * widen(c))
    before = np.asarray(sum(terms))
    roundoff = problem.scalar.roundoff
    error = np.abs(scale) * Distribution.of(problem, k).sum_error
    error = error + EPILOGUE_ROUNDINGS * roundoff * sum(map(np.abs, terms))
    after, after_error = _activated(before, error, epilogue, problem)
    scale_d = _on_grid(epilogue, "scale_d", grid, 1)
    outputs = {"d": _stored("D", grid, scale_d * after, np.abs(scale_d) * after_error, problem.dest)}
    if problem.aux:
        outputs["aux"] = _stored("E", grid, before, error, problem.aux)
    if problem.amax:
        peak, peak_error = np.abs(after).max(keepdims=True), after_error.max(keepdims=True)
        outputs["amax"] = _stored("amax", Grid.whole(Size(1, 1, 1, k)), peak, peak_error, DataType.F32)
    return outputs


def _on_grid(epilogue: Epilogue, name: str, grid: Grid, absent: float) -> np.ndarray:
    """A scalar or vector operand, shaped to broadcast over the grid."""
    vector = widen(epilogue.vectors.get(name, np.array([absent])))
    if len(vector) == 1:
        return vector
    along_n = name == "scale_b" or (name != "scale_a" and epilogue.along_n)
    return vector[grid.columns] if along_n else vector[grid.rows, None]


def _activated(
    x: np.ndarray, error: np.ndarray, epilogue: Epilogue, problem: ProblemType
) -> tuple[np.ndarray, np.ndarray]:
    """The activation's value, and how far it moves while x moves within its error."""
    if epilogue.activation is Activation.NONE:
        return x, error
    value, low, high = (activate(x + shift, epilogue.activation, *epilogue.arguments) for shift in (0, -error, error))
    error = np.maximum(np.abs(low - value), np.abs(high - value))
    if epilogue.activation in TRANSCENDENTAL:  # hardware's approximate tanh will do where D is as coarse
        coarse = 2.0**-10 if problem.dest.bytes < 4 else 32 * (problem.scalar.roundoff or DataType.F32.roundoff)
        bounded = epilogue.activation in (Activation.SIGMOID, Activation.TANH)
        error = error + coarse * (1 if bounded else np.abs(x))
    return value, error


def _stored(name: str, grid: Grid, values: np.ndarray, error: np.ndarray, dtype: DataType) -> Expected:
    """Adds the conversion to the output's type: saturation, and half a unit in the last place."""
    if dtype.is_integer:
        limits = np.iinfo(dtype.numpy)
        return Expected(name, grid, np.clip(values, limits.min, limits.max), error + 0.5)
    floats = ml_dtypes.finfo(dtype.numpy)
    if dtype.is_fp8:
        values = np.clip(values, -float(floats.max), float(floats.max))
    magnitude = np.abs(values)
    # Some conversion instructions flush subnormal results to zero.
    flushed = np.where(magnitude < float(floats.smallest_normal) + error, float(floats.smallest_normal), 0)
    return Expected(name, grid, values, error + dtype.roundoff * (magnitude + error) + flushed)
