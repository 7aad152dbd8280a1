"""One round over a chain's ranges. Heats are run where most is to be gained: where the winner changes or is unsure."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Shape
from gemmsmith.core.solution import Solution
from gemmsmith.search.ranges.curves import MOST_TIMINGS, Curves
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.rounds import SECONDS_A_CASE, TRY_CALLS, TRY_SECONDS, Measure
from gemmsmith.search.task import Task
from gemmsmith.search.winners import FAULTS

HOST_SECONDS, GPU_SECONDS = 8.0, 20.0  # the budget of a range that is given none
HEAT = 8  # kernels that are timed together
FINALISTS = 3  # at a count whose calls are short
FINALS_AN_OCTAVE = 2  # where they are long
MOST_HEATS = 12  # between two estimates
ENOUGH = 5e-4  # an expected gain that is not worth a try
CLOSING_SHARE, CLOSING_TIMINGS = 0.25, 200  # of a range's time and timings, for its finals

Heat = tuple[int, list[int]]  # a count, and rows of the curves


def divide_budget(budget: float, arch: Arch, cases: int, ranges: int) -> tuple[float, float]:
    """The part of all single sizes together, and that of each range, in the proportion of their defaults."""
    if math.isinf(budget) or not ranges:
        return budget, math.inf
    scale = budget / (cases * SECONDS_A_CASE + ranges * _default_seconds(arch))
    return scale * cases * SECONDS_A_CASE, scale * _default_seconds(arch)


def as_sizes(shape: Shape, arch: Arch) -> list[Shape]:
    """For dividing a budget: a range as the sizes that its default would pay for, spread over it. A size as it is."""
    if not shape.first_n:
        return [shape]
    size, parts = shape.case.size, round(_default_seconds(arch) / SECONDS_A_CASE)
    counts = np.geomspace(shape.first_n, Grid(shape, arch).counts[-1], parts + 2)[1:-1]
    cases = (replace(shape.case, size=size._replace(n=round(n))) for n in counts)
    return [replace(shape, case=case, count=math.ceil(shape.count / parts), first_n=0) for case in cases]


def range_seconds(task: Task) -> float:
    """The device time of each range."""
    return task.range_budget if math.isfinite(task.range_budget) else _default_seconds(task.arch)


def _default_seconds(arch: Arch) -> float:
    return HOST_SECONDS if arch.backend == "host" else GPU_SECONDS


def seconds_left(task: Task, grid: Grid, history: Iterable[Measurement]) -> float:
    """A stated budget is new time. Without one, a range that an earlier run finished is left alone."""
    earlier = grid.own(task.earlier)
    if math.isinf(task.range_budget) and any(one.final and one.case.size.n == grid.counts[-1] for one in earlier):
        return 0
    free = sum(one.spent for one in earlier) if math.isfinite(task.range_budget) else 0
    return range_seconds(task) + free - sum(one.spent for one in grid.own(history))


def run_round(
    task: Task, history: Sequence[Measurement], round_: int, kernels: Mapping[Solution, Kernel], measure: Measure
) -> list[Measurement]:
    """The round's measurements. Those of the first round begin with what earlier runs found."""
    found: list[Measurement] = []
    for shape in task.ranges if kernels else ():
        grid = Grid(shape, task.arch)
        found += [] if round_ else [one for one in grid.own(task.earlier) if one.solution in kernels]
        search = _Search(task, grid, [*history, *found], kernels, measure)
        if search.curves.solutions:
            search.run(task.rounds - round_)
            found += search.results
    return found


class _Search:
    def __init__(
        self,
        task: Task,
        grid: Grid,
        history: Sequence[Measurement],
        kernels: Mapping[Solution, Kernel],
        measure: Measure,
    ):
        self.task, self.grid, self.kernels, self.measure = task, grid, kernels, measure
        faulty, own = {one.solution for one in history if one.status in FAULTS}, grid.own(history)
        self.curves = Curves(task, grid, [one for one in kernels if one not in faulty], own, kernels)
        self.left = seconds_left(task, grid, own)
        self.tried = {(one.solution, one.case.size.n) for one in own}
        self.visits = Counter(grid.place(case) for case in {one.case for one in own})
        self.results: list[Measurement] = []
        # A heat holds one solution of each kind. The host has few codes, and differs most in what it passes at launch.
        on_host = task.arch.backend == "host"
        self.kinds = np.arange(len(self.curves.solutions)) if on_host else self.curves.codes
        names = np.array([one.family for one in self.curves.solutions])
        self.families = [np.flatnonzero(names == name) for name in np.unique(names)]
        self.of_a_tile = HEAT // 2 if on_host else 2

    def run(self, rounds_left: int) -> None:
        grid, curves, closing = self.grid, self.curves, range_seconds(self.task) * CLOSING_SHARE
        if self.task.modelled:
            favourites = [(at, self._fastest(at, 1, curves.mean)) for at in range(len(grid.counts))]
            firsts = {rows[0]: at for at, rows in reversed(favourites) if rows}
            self._time([(grid.counts[at], [row]) for row, at in firsts.items()], -math.inf)
        else:
            floor = closing + (self.left - closing) * (1 - 1 / rounds_left)
            most = (MOST_TIMINGS - CLOSING_TIMINGS) * (1 - (rounds_left - 1) / self.task.rounds) - HEAT * MOST_HEATS
            if not curves.timings:
                self._survey()
            while self.left > max(floor, closing) and curves.timings < most and self._time(self._heats(), floor):
                pass
        if rounds_left == 1:
            self._close()

    def _survey(self) -> None:
        """Times the favourite at each landmark."""
        heats = [(self.grid.counts[at], self._fastest(at, 1, self._cautious())) for at in self.grid.landmarks]
        self._time(heats, -math.inf if self.task.modelled else 0)

    def _close(self) -> None:
        """Gives the first landmark a time whatever the budget, and runs the finals."""
        grid, curves = self.grid, self.curves
        self._survey()
        fallback = [row for row, one in enumerate(curves.solutions) if one == self.task.fallback]
        for rows in (self._fastest(0, 1, curves.mean), fallback):
            if not curves.timed[:, 0].any():
                self._time([(grid.counts[0], rows)], -math.inf)
        if not self.task.modelled:
            hopeful = curves.mean - curves.deviation
            self._time([(grid.counts[at], self._fastest(at, size, hopeful)) for at, size in self._finals()], 0, True)

    def _finals(self) -> list[tuple[int, int]]:
        """Places, largest first, with their numbers of finalists. Long calls rank otherwise at the power limit."""
        long = np.flatnonzero(self.curves.length * self.curves.spread.sustained > 0)[::-1]
        steps = np.ceil(FINALS_AN_OCTAVE * np.log2(self.grid.counts[long]))
        places = {*self.grid.landmarks, *long[np.unique(steps, return_index=True)[1]].tolist()}
        return [(at, HEAT if at in long else FINALISTS) for at in sorted(places, reverse=True)]

    def _cautious(self) -> np.ndarray:
        return self.curves.mean + self.curves.deviation

    def _fastest(self, place: int, count: int, times: np.ndarray) -> list[int]:
        """Rows that may run there, each of a kind of its own."""
        rows: dict[int, int] = {}
        for row in times[:, place].argsort(kind="stable").tolist():
            if self.kinds[row] not in rows and self.curves.takes(row, place):
                rows[self.kinds[row]] = row
                if len(rows) == count:
                    break
        return list(rows.values())

    def _heats(self) -> list[Heat]:
        """Counts that lie apart, each with its favourite and the likeliest challengers."""
        grid, curves = self.grid, self.curves
        cautious = np.where(curves.usable, self._cautious(), np.inf)
        favourites, places = cautious.argmin(axis=0), np.arange(len(grid.counts))
        best, doubt = curves.mean[favourites, places], curves.deviation[favourites, places]
        scale = 0.58 * np.hypot(curves.deviation, doubt)
        gains = scale * np.log1p(np.exp(np.clip((best - curves.mean) / scale, -30, 30))) * curves.usable
        gains *= curves.timed < 2
        gains[favourites, places] = 0
        worth = gains.max(axis=0) * (gains.max(axis=0) > ENOUGH)
        worth = worth * grid.weights / (TRY_SECONDS + TRY_CALLS * np.exp(best)) / (1 + self._visited())
        heats = []
        for _ in range(min(MOST_HEATS, 1 + len(places) // 4)):
            if worth[place := int(worth.argmax())] <= 0:
                break
            # The journal answers for a pair that was timed before, so a new visit takes another count of the cell.
            n = grid.counts[place] - self.visits[place] % min(grid.counts[place] + 1 - grid.firsts[place], HEAT)
            order = -gains[:, place]
            for own in self.families:  # a family's best challenger has a seat
                order[own[order[own].argmin()]] *= 1e3
            order[favourites[place]] = -np.inf
            heats.append((int(n), self._fresh(place, int(n), order, gains[:, place])))
            worth *= 1 - np.exp(-np.abs(np.log(grid.counts / grid.counts[place])) / 0.1)
            self.visits[place] += 1
        return heats

    def _visited(self) -> np.ndarray:
        return np.array([self.visits[place] for place in range(len(self.grid.counts))]) / 2

    def _fresh(self, place: int, n: int, order: np.ndarray, gains: np.ndarray) -> list[int]:
        curves, rows, tiles = self.curves, dict[int, int](), Counter[tuple[int, int]]()
        for row in order.argsort(kind="stable").tolist():
            solution = curves.solutions[row]
            if len(rows) == HEAT or (rows and order[row] > -ENOUGH):
                break
            if rows and gains[row] < ENOUGH / 10:
                continue
            tile = solution.tile_m, solution.tile_n
            if self.kinds[row] in rows or tiles[tile] >= self.of_a_tile or (solution, n) in self.tried:
                continue
            if curves.takes(row, place):
                rows[self.kinds[row]] = row
                tiles[tile] += 1
        return list(rows.values())

    def _time(self, heats: Sequence[Heat], floor: float, final: bool = False) -> bool:
        """Runs the heats until the range's time is down to `floor`, and says whether anything was timed."""
        curves, found = self.curves, list[Measurement]()
        for n, rows in heats:
            solutions = [one for one in map(curves.solutions.__getitem__, rows) if final or (one, n) not in self.tried]
            if solutions and self.left > floor:
                allowance = self.left - min(floor, 0)
                kernels = [self.kernels[one] for one in solutions]
                results = self.measure(self.grid.case(n), kernels, final, allowance, math.inf)
                self.tried |= {(one.solution, n) for one in results}
                self.left -= sum(one.spent for one in results)
                found += results
        for one in found:
            curves.usable[curves.rows[one.solution]] &= one.status not in FAULTS
        curves.learn(found)
        self.results += found
        return bool(found)
