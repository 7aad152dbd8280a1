"""A round for a bench whose start costs as much as hundreds of timings.

Asking for a few kernels at a time would spend the device on starts. So all that a round has built is timed on every
size, and a guided search saves by what `propose` leaves unbuilt.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.search.cost import CostModel
from gemmsmith.search.proposal import kernel_allowance, propose
from gemmsmith.search.task import Task
from gemmsmith.search.winners import contenders, faulty, latest, seconds

# (each case's kernels, final, the seconds that the call may take); what it does not reach is left out
MeasureAll = Callable[[Mapping[Case, Sequence[Kernel]], bool, float], Sequence[Measurement]]

CORES = 32  # a search builds as much as for so many, on any machine: the generator's start-up favours large batches
FINALISTS, CLOSE = 3, 1.05
FINAL_SHARE = 0.2  # of the budget


def propose_batch(
    task: Task, history: Sequence[Measurement], round_: int, proposed: Sequence[Solution] = ()
) -> list[Solution]:
    """What the search expects to gain from. Room left in the batch goes to tiles that nothing has tried yet."""
    task = replace(task, cores=CORES)
    wanted = propose(task, history, round_, proposed)
    if task.exhaustive or (room := kernel_allowance(task) // task.rounds - len(wanted)) <= 0:
        return wanted
    model = CostModel(task.problem, task.space, task.arch, task.info)
    lags = reduce(np.minimum, (times / times.min() for times in map(model.seconds, task.counts)))
    tried, untried = {_tile(one) for one in (*proposed, *wanted)}, dict[tuple[int, ...], Solution]()
    for solution in map(task.space.__getitem__, lags.argsort(kind="stable").tolist()):
        if _tile(solution) not in tried:
            untried.setdefault(_tile(solution), solution)
    return wanted + [*untried.values()][:room]


def run_batch(
    task: Task,
    history: Sequence[Measurement],
    round_: int,
    kernels: Mapping[Solution, Kernel],
    measure: MeasureAll,
    is_peer: Callable[[Solution], bool] = lambda solution: False,
) -> list[Measurement]:
    """The round's measurements. In the last round, each size's closest rivals and its fastest peer are timed again."""
    table, rounds_left = latest(history), task.rounds - round_
    out, left = faulty(table), task.budget - sum(one.spent for one in history)
    wanted = {
        case: [kernels[one] for one in task.candidates(case) if one in kernels and one not in out and one not in row]
        for case in task.counts
        for row in [table.get(case, {})]
    }
    reserve = 0.0 if math.isinf(left) else task.budget * FINAL_SHARE
    found = list(measure(wanted, False, (left - reserve) / rounds_left))
    timed = {one.case for one in (*history, *found) if one.seconds}
    if bare := {case: own[:FINALISTS] for case, own in wanted.items() if case not in timed and reserve}:
        found += [one for one in measure(bare, False, math.inf) if one not in found]  # no budget costs a size its row
    if rounds_left == 1:
        finalists = _finalists([*history, *found], is_peer)
        rivals = {case: [kernels[one] for one in own] for case, own in finalists.items()}
        finals = latest(measure(rivals, True, left - sum(one.spent for one in found)))
        found += [one for case, row in finals.items() if len(row) == len(rivals[case]) for one in row.values()]
    return found


def _finalists(history: Sequence[Measurement], is_peer: Callable[[Solution], bool]) -> dict[Case, list[Solution]]:
    table = latest(history)
    out = faulty(table)
    ranked = {case: contenders(one for one in row.values() if one.solution not in out) for case, row in table.items()}
    close = {
        case: [one.solution for one in row[:FINALISTS] if seconds(one) <= CLOSE * seconds(row[0])]
        for case, row in ranked.items()
    }
    for case, row in ranked.items():
        close[case] += [
            one for one in [one.solution for one in row if is_peer(one.solution)][:1] if one not in close[case]
        ]
    return {case: own for case, own in close.items() if len(own) > 1}


def _tile(solution: Solution) -> tuple[int, ...]:
    return solution.tile_m, solution.tile_n, solution.depth_u
