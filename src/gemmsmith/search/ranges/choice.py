"""From the ranges' measurements to their intervals, and the kernels that those need."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice

import numpy as np

from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case, Shape
from gemmsmith.core.solution import Solution
from gemmsmith.search.ranges.curves import Curves
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.task import Task
from gemmsmith.search.winners import contenders

UNSERVED = 10.0  # the loss, in log time, at a count that no kept solution may serve
UNTIMED = 0.5  # and that, at a landmark, of a solution that was not timed there, in its final if it had one
WORTHWHILE = 0.01  # of the tolerance: a gain in one range's mean that pays for another kernel
TIE = 0.1  # of the tolerance: a loss for which an interval is not ended

Table = dict[Case, dict[Solution, Measurement]]


@dataclass(frozen=True)
class Piece:
    """An interval of a range."""

    first: int
    last: int
    solution: Solution


@dataclass(frozen=True)
class Served:
    shape: Shape
    pieces: list[Piece]
    estimates: list[tuple[int, float]]  # counts, each with the seconds that its kernel is expected to take


@dataclass(frozen=True)
class RangeChoice:
    ranges: list[Served] = field(default_factory=list)
    rows: dict[Case, Measurement] = field(default_factory=dict)  # of the landmarks, by the kernels that serve them

    @property
    def solutions(self) -> list[Solution]:
        return list(dict.fromkeys(piece.solution for served in self.ranges for piece in served.pieces))


def choose(
    task: Task, history: Sequence[Measurement], table: Table, out: Collection[Solution], kept: Collection[Solution]
) -> RangeChoice:
    """A solution serves a range only if it was checked and timed in it, and is not `out`. Those `kept` cost nothing.

    `table` holds the latest of `history`.
    """
    ranges = []
    for grid in (Grid(shape, task.arch) for shape in task.ranges):
        own = grid.own(history)
        timed = list(dict.fromkeys(one.solution for one in own if one.seconds and one.solution not in out))
        if (curves := Curves(task, grid, timed, own)).solutions:
            ranges.append(curves)
    if not ranges:
        return RangeChoice()
    while True:
        servers = _servers(task, ranges, table, kept)
        places = ((curves, at, one) for curves, own in zip(ranges, servers, strict=True) for at, one in own.items())
        if all([curves.takes(curves.rows[one], at) for curves, at, one in places]):  # noqa: C419  each no is noted
            break
    choice = RangeChoice()
    for curves, chosen in zip(ranges, servers, strict=True):
        grid = curves.grid
        runs = ((one, list(places)) for one, places in groupby(range(len(grid.counts)), chosen.get))
        pieces = [Piece(int(grid.firsts[run[0]]), int(grid.lasts[run[-1]]), one) for one, run in runs if one]
        times = [(int(grid.counts[at]), float(np.exp(curves.mean[curves.rows[one], at]))) for at, one in chosen.items()]
        choice.ranges.append(Served(grid.shape, pieces, times))
        choice.rows.update((row.case, row) for row in _rows(grid, chosen, table))
    return choice


def _rows(grid: Grid, chosen: dict[int, Solution], table: Table) -> list[Measurement]:
    """Of the landmarks, by the kernels that serve them. Where too few kernels are kept for that, of some count."""
    pairs = ((grid.case(grid.counts[at]), chosen.get(at)) for at in grid.landmarks)
    rows = [row for case, one in pairs if one and (row := table.get(case, {}).get(one)) and row.seconds]
    timed = (row for case in filter(grid.holds, table) for row in table[case].values() if row.seconds)
    return rows or list(islice((row for row in timed if row.solution in chosen.values()), 1))


def _servers(
    task: Task, ranges: Sequence[Curves], table: Table, kept: Collection[Solution]
) -> list[dict[int, Solution]]:
    """For each range, the solution at each place that has one."""
    solutions = list(dict.fromkeys(one for curves in ranges for one in curves.solutions))
    losses = [_losses(curves, solutions, table) for curves in ranges]
    weights, free = np.hstack([one.grid.weights for one in ranges]), [one in kept for one in solutions]
    needed = _needed(task, np.hstack(losses), weights, np.flatnonzero(free).tolist(), len(kept))
    servings = (_serving(own[needed], TIE * task.tolerance) if needed else {} for own in losses)
    return [{place: solutions[needed[at]] for place, at in serving.items()} for serving in servings]


def _losses(curves: Curves, solutions: Sequence[Solution], table: Table) -> np.ndarray:
    """How far each solution lies behind the best at each count. Doubt counts against it."""
    grid, times = curves.grid, curves.mean + curves.deviation / 2
    for place in grid.landmarks:
        timed = {one.solution for one in contenders(table.get(grid.case(grid.counts[place]), {}).values())}
        times[:, place] += [UNTIMED * (one not in timed) for one in curves.solutions]
    losses = np.where(curves.usable, times - times.min(axis=0, where=curves.usable, initial=UNSERVED), UNSERVED)
    return np.vstack([losses, np.full_like(losses[0], UNSERVED)])[[curves.rows.get(one, -1) for one in solutions]]


def _needed(task: Task, losses: np.ndarray, weights: np.ndarray, free: list[int], already: int) -> list[int]:
    """Rows taken one by one, each for the most that it gains, while any count loses more than the tolerance."""
    chosen, current = list(free), losses[free].min(axis=0, initial=UNSERVED)
    while not chosen or not task.max_kernels or already + len(chosen) - len(free) < task.max_kernels:
        savings = np.maximum(current - losses, 0)
        gains = savings @ weights
        if gains.max() <= WORTHWHILE * task.tolerance:
            gains = savings @ (weights * (current > task.tolerance))
        if gains.max() <= 0:
            break
        chosen.append(int(gains.argmax()))
        current = np.minimum(current, losses[chosen[-1]])
    return chosen


def _serving(losses: np.ndarray, tie: float) -> dict[int, int]:
    """The row for each place that has one."""
    serving: dict[int, int] = {}
    for place, column in enumerate(losses.T):
        best, previous = int(column.argmin()), serving.get(place - 1)
        if column[best] < UNSERVED:
            serving[place] = previous if previous is not None and column[previous] <= column[best] + tie else best
    return serving
