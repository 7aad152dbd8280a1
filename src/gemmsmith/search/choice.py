"""From a search's measurements to what a library keeps."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.search.kernel_set import smallest_set
from gemmsmith.search.ranges import choice as range_choice
from gemmsmith.search.task import Task
from gemmsmith.search.winners import contenders, faulty, latest, seconds, winner


@dataclass(frozen=True)
class Choice:
    solutions: tuple[Solution, ...]  # those that serve a case or an interval, then the fallback
    rows: dict[Case, Measurement]  # cases on which no kept solution was timed are left out
    winners: int  # solutions that one winner for each case would keep
    gap: float  # of the integer program
    ranges: Sequence[range_choice.Served] = ()


def choose(task: Task, history: Sequence[Measurement], excluded: Collection[Solution] = ()) -> Choice:
    """The smallest set within the task's tolerance. Solutions that went wrong anywhere, or are `excluded`, are out."""
    table = latest(history)
    out = faulty(table).union(excluded)
    timed = {case: [one for one in table.get(case, {}).values() if one.solution not in out] for case in task.counts}
    rows = {case: best for case, row in timed.items() if (best := winner(row))}
    winners, gap = len({row.solution for row in rows.values()}), 0.0
    if rows and (task.tolerance > 0 or 0 < task.max_kernels < winners):
        rows, gap = _reduce(task, {case: timed[case] for case in rows})
    kept = [row.solution for row in rows.values()]
    ranged = range_choice.choose(task, history, table, out, set(kept))
    kept += ranged.solutions
    kept += [task.fallback] if task.fallback and task.fallback not in out else []
    return Choice(tuple(dict.fromkeys(kept)), rows | ranged.rows | rows, winners, gap, ranged.ranges)


def _reduce(task: Task, timed: dict[Case, list[Measurement]]) -> tuple[dict[Case, Measurement], float]:
    solutions = list(dict.fromkeys(one.solution for row in timed.values() for one in row))
    columns = {solution: column for column, solution in enumerate(solutions)}
    times = np.full((len(timed), len(solutions)), np.nan)
    for line, row in zip(times, timed.values(), strict=True):
        finalists = contenders(row)
        # A screening time may be luck: it only serves where `max_kernels` leaves a case none of its finalists.
        beyond = max(seconds(finalists[-1]), seconds(finalists[0]) * (1 + task.tolerance) * 1.001)
        line[[columns[one.solution] for one in row]] = [max(seconds(one), beyond) for one in row]
        line[[columns[one.solution] for one in finalists]] = [seconds(one) for one in finalists]
    weights = np.array([task.counts[case] for case in timed])
    kept = smallest_set(times, task.tolerance, weights, task.max_kernels)
    rows = {
        case: next(one for one in row if one.solution == solutions[column])
        for (case, row), column in zip(timed.items(), kept.choice, strict=True)
        if column >= 0
    }
    return rows, kept.gap
