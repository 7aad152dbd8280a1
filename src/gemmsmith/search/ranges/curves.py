"""Every solution's time at every count of a range: the cost model, and a Gaussian process over its errors.

The model knows where tiles and waves make a time jump. Its errors change slowly with the count, and are shared by
solutions that are alike, so one timing tells much about counts and solutions that were never timed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.solution import Solution
from gemmsmith.families import nominal_call
from gemmsmith.search.cost import CostModel
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.surrogate import encode, numbered
from gemmsmith.search.task import Task

MOST_TIMINGS = 3200  # of one range: the work of learning grows as their cube
WORST = 0.4  # how far an error may lie above its heat's median: beyond it, slow is just slow


class Spread(NamedTuple):
    """Standard deviations of the parts of the model's error, in natural logarithms of time."""

    level: float = 0.3  # common to all solutions
    parameters: float = 0.05  # the sum of each one's own effect
    family: float = 0.06
    tile: float = 0.025
    split: float = 0.025  # of a tile with one way to divide K
    code: float = 0.02
    solution: float = 0.01
    step: float = 0.025  # of a solution while its count of tiles stays the same
    heat: float = 0.015  # of kernels that were timed together: clocks drift
    noise: float = 0.007
    sustained: float = 0.03  # the parameters' effect on a final, which is long enough to meet the power limit
    long: float = 0.4  # what is left of a solution's own parts when it runs many waves, which the model knows better


HOST_SPREAD = Spread(0.5, 0.3, 0, 0.12, 0.08, 0.05, 0.08, 0.03, 0.08, 0.05, 0, 1)
REACH = Spread(1.5, 1.5, 1.5, 0.7, 0.4, 1.0, 0.7, sustained=2)  # how far parts carry, in the count's natural logarithm
SHORT, LONG = 6e-5, 3e-4  # the seconds between which a product turns from one of few waves to one of many
FINAL_LEVEL = 0.15  # how far all the times of one final may lie from those of a screening


class _Part(NamedTuple):
    groups: np.ndarray  # each solution's
    covariance: np.ndarray  # between the places, within a group


class Curves:
    """`mean` and `deviation` are of log times, with a row for each solution and a column for each count of the grid.

    wanted: the columns to work out, where all would take too long. Those that were timed are always among them.
    """

    def __init__(
        self,
        task: Task,
        grid: Grid,
        solutions: Sequence[Solution],
        history: Sequence[Measurement],
        kernels: Mapping[Solution, Kernel] | None = None,
        wanted: slice = slice(None),
    ):
        self.task, self.grid = task, grid
        self._call = cache(lambda n: nominal_call(task.problem, grid.case(n).size, grid.shape.case.reads_c))
        calls = self._call(grid.firsts[0]), self._call(grid.counts[-1] | 1)
        self.solutions = [one for one in solutions if not all(task.refusal(task.problem, one, at) for at in calls)]
        self.rows = {solution: row for row, solution in enumerate(self.solutions)}
        self.codes = numbered(map(task.code, self.solutions))
        self.timed = np.zeros((len(self.solutions), len(grid.counts)), int)
        self.usable = np.ones(self.timed.shape, bool)
        self.timings = 0
        if self.solutions:
            self._prepare(history, kernels, wanted)
            self.learn(history)

    def takes(self, row: int, place: int) -> bool:
        """Whether the solution's predicates allow both ends of the count's cell. A no is remembered in `usable`."""
        problem, grid = self.task.problem, self.grid
        for n in {grid.firsts[place], grid.counts[place]} if self.usable[row, place] else ():
            self.usable[row, place] &= not self.task.refusal(problem, self.solutions[row], self._call(n))
        return bool(self.usable[row, place])

    def learn(self, measurements: Iterable[Measurement]) -> None:
        """Those that follow each other on one case are taken to have been timed together."""
        new: list[tuple[int, int, int, bool, float]] = []
        known = (one for one in measurements if one.solution in self.rows)
        for (case, final), heat in groupby(known, attrgetter("case", "final")):
            place, errors = self.grid.place(case), {}
            for one in heat:
                row = self.rows[one.solution]
                self.usable[row, place] &= bool(one.seconds)
                if one.seconds:
                    self.timed[row, place] += 1
                    errors[row] = math.log(one.seconds) - float(self._model[row, place])
            most, number = float(np.median([*errors.values()] or 0)) + WORST, self.timings + len(new)
            new += [(row, place, number, final, min(error, most)) for row, error in errors.items()]
        new = new[: MOST_TIMINGS - self.timings]
        if new and not self.task.modelled:
            from scipy.linalg import solve_triangular  # slow to import, and only ranges need it

            with threadpool_limits(1):  # scipy's threads would go on spinning while the host is timed
                self._absorb(np.array(new), solve_triangular)
        self._estimate()

    def _prepare(
        self, history: Sequence[Measurement], kernels: Mapping[Solution, Kernel] | None, wanted: slice
    ) -> None:
        task, grid, solutions = self.task, self.grid, self.solutions
        model = CostModel(task.problem, solutions, task.arch, task.info, kernels)
        self._model = np.zeros(self.timed.shape, np.float32)
        floors = [floor_seconds(task.problem, grid.case(n).size, task.arch) for n in grid.counts]
        self.length = np.interp(np.log(floors), np.log([SHORT, LONG]), [0, 1])
        for place in {*range(len(grid.counts))[wanted], *(grid.place(one.case) for one in history)}:
            self._model[:, place] = np.log(model.seconds(grid.case(grid.counts[place])))
        self.spread = spread = HOST_SPREAD if task.arch.backend == "host" else Spread()
        apart = np.abs(np.log(grid.counts[:, None] / grid.counts))

        self.scale = (1 + (spread.long - 1) * self.length).astype(np.float32)

        def along(name: str, scale: np.ndarray = self.scale) -> np.ndarray:
            sizes = getattr(spread, name) * scale
            return (np.outer(sizes, sizes) * np.exp(-apart / getattr(REACH, name))).astype(np.float32)

        tiles = numbered((one.family, one.tile_m, one.tile_n) for one in solutions)
        splits = numbered((tile, one.split_k, one.stream_k) for tile, one in zip(tiles, solutions, strict=True))
        groups = {"tile": tiles, "split": splits, "code": self.codes, "solution": np.arange(len(solutions))}
        if (families := numbered(one.family for one in solutions)).any():
            groups["family"] = families
        self._parts = [_Part(numbers, along(name)) for name, numbers in groups.items()]
        self._level, self._effects = along("level", np.ones(len(apart))) + 1, along("parameters")
        self._sustained = along("sustained", self.length)
        self._encoded = encode(solutions).astype(np.float32)
        across = -(-grid.counts // np.array([one.tile_n for one in solutions])[:, None])
        self._steps = np.cumsum(np.diff(across, prepend=0) > 0).reshape(across.shape) - 1
        self._seen = np.zeros((4, 0), int)  # each timing's row, place and heat, and whether it is a final
        self._factor, self._whitened = np.zeros((0, 0)), np.zeros(0)

    def _absorb(self, new: np.ndarray, solve_triangular: Callable[..., np.ndarray]) -> None:
        """Extends the Cholesky factor of the timings' covariance."""
        seen, old = new[:, :4].T.astype(int), self.timings
        own = self._covariance(seen, seen) + self.spread.noise**2 * np.eye(len(new))
        beside = self._covariance(self._seen, seen)
        beside = solve_triangular(self._factor, beside, lower=True, check_finite=False) if old else beside
        corner = np.linalg.cholesky(own - beside.T @ beside)
        whitened = solve_triangular(corner, new[:, 4] - self._whitened @ beside, lower=True)
        self._factor = np.block([[self._factor, np.zeros(beside.shape)], [beside.T, corner]])
        self._seen, self._whitened = np.hstack([self._seen, seen]), np.append(self._whitened, whitened)
        self._pulls = solve_triangular(self._factor.T, self._whitened, check_finite=False)
        self.timings += len(new)

    def _covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        (rows, places, heats, finals), (other_rows, other_places, other_heats, other_finals) = left, right
        pairs = np.ix_(places, other_places)
        alike = self._encoded[rows] @ self._encoded[other_rows].T
        total = self._level[pairs].astype(float) + self._effects[pairs] * alike
        for groups, covariance in self._parts:
            at, other_at = np.nonzero(groups[rows, None] == groups[other_rows])
            total[at, other_at] += covariance[places[at], other_places[other_at]]
        at, other_at = np.nonzero(self._steps[rows, places, None] == self._steps[other_rows, other_places])
        total[at, other_at] += self.spread.step**2 * self.scale[places[at]] * self.scale[other_places[other_at]]
        at, other_at = np.nonzero(heats[:, None] == other_heats)
        total[at, other_at] += self.spread.heat**2 + FINAL_LEVEL**2 * finals[at]
        both = np.ix_(finals > 0, other_finals > 0)
        total[both] += self._sustained[np.ix_(places[finals > 0], other_places[other_finals > 0])] * alike[both]
        return total

    def _estimate(self) -> None:
        """The mean is the process's own. The deviation is judged part by part, from how much was timed nearby."""
        spread, self.mean = self.spread, self._model.copy()
        prior = 0.0 if self.task.modelled else math.hypot(*spread[3:8])
        self.deviation = np.broadcast_to(prior * self.scale + 1e-6, self.mean.shape)
        if not self.timings:
            return
        (rows, places, _, finals), pulls = self._seen, self._pulls
        width, variance = len(self.grid.counts), np.tile((spread.step * self.scale) ** 2, (len(self.mean), 1))

        def gathered(groups: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
            return np.bincount(groups * width + places, weights, count * width).reshape(count, -1).astype(np.float32)

        self.mean += np.bincount(places, pulls, width) @ self._level
        effects = (self._encoded[rows].T * pulls) @ (self._effects[places] + finals[:, None] * self._sustained[places])
        self.mean += self._encoded @ effects.astype(np.float32)
        for groups, covariance in self._parts:
            present, numbers = np.unique(groups[rows], return_inverse=True)
            lookup = np.full(groups.max() + 1, len(present))
            lookup[present] = np.arange(len(present))
            self.mean += (gathered(numbers, len(present) + 1, pulls) @ covariance)[lookup[groups]]
            whole = covariance.diagonal()
            evidence = gathered(numbers, len(present) + 1, None) @ (covariance**2 / np.outer(whole, whole))
            variance += (whole / (1 + evidence))[lookup[groups]]
        steps, count = self._steps[rows, places], self._steps.max() + 1
        own = spread.step**2 * np.bincount(steps, pulls * self.scale[places], count)
        self.mean += own.astype(np.float32)[self._steps] * self.scale
        precision = (np.bincount(steps, minlength=count) / (2 * spread.noise**2)).astype(np.float32)
        self.deviation = 1 / np.sqrt(1 / variance + precision[self._steps])
