"""Non-linear least squares, by Levenberg and Marquardt's method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

STEP = 1e-4


def minimise(residuals: Callable[[np.ndarray], np.ndarray], start: np.ndarray, iterations: int = 30) -> np.ndarray:
    """The point near `start` with the least sum of squared residuals. Coordinates should be of the order of 1."""
    point, errors, damping = start, residuals(start), 0.01
    axes = np.eye(len(start))
    for _ in range(iterations):
        slopes = np.array([residuals(point + STEP * axis) - errors for axis in axes]) / STEP
        while damping < 1e6:
            move = np.clip(np.linalg.solve(slopes @ slopes.T + damping * axes, -slopes @ errors), -1, 1)
            trial = residuals(point + move)
            if trial @ trial < errors @ errors:
                break
            damping *= 5
        else:
            break
        gain = 1 - (trial @ trial) / (errors @ errors)
        point, errors, damping = point + move, trial, damping / 5
        if gain < 1e-4:
            break
    return point
