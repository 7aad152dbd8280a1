"""An output's float64 values, and the error that a correct kernel may have in each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from gemmsmith.core.datatype import DataType


class Grid(NamedTuple):
    """The elements of an operand that are looked at: every combination of these indices."""

    batches: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def whole(cls, batch: int, rows: int, columns: int) -> Grid:
        return cls(np.arange(batch), np.arange(rows), np.arange(columns))


class Expected(NamedTuple):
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
        batch, row, column = (axis[index] for axis, index in zip(self.grid, worst, strict=True))
        batches, rows, columns = (_span(axis[index]) for axis, index in zip(self.grid, np.nonzero(wrong), strict=True))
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


def stored(name: str, grid: Grid, values: np.ndarray, error: np.ndarray, dtype: DataType) -> Expected:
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
