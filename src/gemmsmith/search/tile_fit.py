"""The TileModel of a kept solution: what selects for sizes that nobody tuned."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gemmsmith.core.hardware import floor_seconds, hardware
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case, Size
from gemmsmith.core.solution import Solution
from gemmsmith.ops import probed
from gemmsmith.runtime.selection import TileModel
from gemmsmith.search.least_squares import minimise
from gemmsmith.search.task import Task
from gemmsmith.search.winners import latest, seconds

FITTED = ("launch", "per_wave", "per_step", "per_input", "per_output")

PROBES = 32
SPREADING = 1.2207440846 ** -np.arange(1.0, 4)  # multiples of these fill a cube evenly: the root of x^4 = x + 1
GPU_PROBES = ((256, 1, 256), (16384, 8192, 16384), 2.5e-4)  # the least and greatest M, N and K; the longest roofline
HOST_PROBES = ((64, 1, 64), (4096, 2048, 4096), 2e-3)


def probe_cases(task: Task) -> list[Case]:
    """Quick sizes from skinny to square, on which every kept solution is timed for its model."""
    least, greatest, longest = HOST_PROBES if task.arch.backend == "host" else GPU_PROBES
    spread = np.outer(np.arange(1, 20 * PROBES), SPREADING) % 1
    extents = np.rint(least * np.divide(greatest, least) ** spread).astype(int)
    sizes = [Size(m, n, 1, k) for m, n, k in np.where(extents < 16, extents, extents // 16 * 16).tolist()]
    cases = probed(task.problem, map(Case, sizes))
    return [case for case in cases if floor_seconds(task.problem, case.size, task.arch) < longest][:PROBES]


def tile_models(
    task: Task, solutions: Sequence[Solution], measurements: Iterable[Measurement]
) -> dict[Solution, dict[str, Any]]:
    """The value of the logic file's TileModel key for each solution that was timed."""
    table, units = latest(measurements), hardware(task.arch, task.info).units
    models = {}
    for solution in solutions:
        timed = [row[solution] for row in table.values() if solution in row and row[solution].seconds]
        if timed:
            models[solution] = _fit(solution, timed, units, task.arch.backend == "host")._asdict()
    return models


def _fit(solution: Solution, timed: Sequence[Measurement], units: int, on_host: bool) -> TileModel:
    sizes, times = np.array([one.case.size[:4] for one in timed], float).T, np.array([seconds(one) for one in timed])
    shape = (solution.tile_m, solution.tile_n, solution.depth_u, max(1, solution.split_k), units)
    tiling = TileModel(*shape, shared=float(solution.stream_k > 0), in_turn=float(on_host))
    alone = np.array([np.maximum(tiling._replace(**{name: 1.0}).seconds(*sizes), 1) for name in FITTED])
    start = np.append(np.log((times / alone).min(axis=1) / 2), 2.0 if solution.stream_k else -2.0)
    caution = 0.1 if on_host else 0.02  # the price of leaving the start; a CPU's times are noisier

    def model(point: np.ndarray) -> TileModel:
        *rates, odds = np.exp(point).tolist()
        return tiling._replace(**dict(zip(FITTED, rates, strict=True)), shared=odds / (1 + odds))

    def residuals(point: np.ndarray) -> np.ndarray:
        return np.concatenate([np.log(model(point).seconds(*sizes) / times), caution * (point - start)])

    return model(minimise(residuals, start))
