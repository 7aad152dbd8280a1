"""Tensile's LinearModel: a line through a solution's times over a sweep of K."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeVar

import numpy as np

from gemmsmith.core.problem import Case, Size
from gemmsmith.runtime.selection import SWEEP_M, SWEEP_N

SWEEP_K = (32, 64, 96, 128, 256, 512, 1024, 2048, 4096, 8192, 16384)
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Fit:
    """1000 K / GFLOPS = slope K + intercept."""

    slope: float
    intercept: float
    error: float  # root mean square of the relative residuals
    worst: float  # the largest relative residual, usually at the smallest K
    points: int


@dataclass(frozen=True)
class LinearModel(Fit):
    max: float  # the best GFLOPS of any solution in the sweep

    def as_keys(self) -> dict[str, float]:
        return {"slope": self.slope, "intercept": self.intercept, "max": self.max}


def sweep_cases(m: int = SWEEP_M, n: int = SWEEP_N, ks: Sequence[int] = SWEEP_K) -> list[Case]:
    return [Case(Size(m, n, 1, k)) for k in ks]


def fit_line(ks: Sequence[int], gflops: Sequence[float]) -> Fit | None:
    """The least-squares line through the timed cells, or None when they cover fewer than two values of K."""
    k, speed = np.array(ks, float), np.array(gflops, float)
    timed = np.isfinite(speed) & (speed > 0) & (k > 0)
    k, speed = k[timed], speed[timed]
    if len(np.unique(k)) < 2:
        return None
    y = 1000 * k / speed
    slope, intercept = np.polyfit(k, y, 1)
    residuals = np.abs((slope * k + intercept) / y - 1)
    return Fit(float(slope), float(intercept), float(np.sqrt(np.mean(residuals**2))), float(residuals.max()), len(k))


def linear_models(sweeps: Mapping[Key, Mapping[int, float]]) -> dict[Key, LinearModel]:
    """A model for each solution's {K: GFLOPS} that holds enough timed cells."""
    speeds = np.array([speed for sweep in sweeps.values() for speed in sweep.values()], float)
    best = float(speeds[np.isfinite(speeds)].max(initial=0))
    fits = {key: fit_line(list(sweep), list(sweep.values())) for key, sweep in sweeps.items()}
    return {key: LinearModel(**asdict(fit), max=best) for key, fit in fits.items() if fit}
