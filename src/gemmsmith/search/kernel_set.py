"""The fewest solutions that leave every size near its best, or the best few, by integer programming."""

from __future__ import annotations

import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pulp

CHOICES = 30  # solutions that the program may give to one size, beside greedy's own
UNSERVED = 1e3  # the time of a size that no kept solution was timed on, in units of the whole workload's worst


@dataclass(frozen=True)
class KernelSet:
    columns: tuple[int, ...]
    choice: tuple[int, ...]  # the fastest kept column of each row; -1 where none was timed
    gap: float  # how far from optimal the set may be, as a share of the objective; 0 when proven


def smallest_set(
    times: np.ndarray,
    tolerance: float,
    weights: np.ndarray | None = None,
    max_kernels: int = 0,
    time_limit: float = 30,
) -> KernelSet:
    """Chooses columns of a sizes x solutions table of seconds, in which NaN means untimed.

    If the tolerance needs more than `max_kernels`, that many are chosen to minimise the weighted time.
    """
    times = np.where(times > 0, times, np.inf)
    timed = np.isfinite(times).any(axis=1)
    if not timed.any():
        return KernelSet((), (-1,) * len(times), 0.0)
    usable = times[timed]
    limit = time_limit / 2 if max_kernels else time_limit
    columns, gap = _cover(usable, tolerance, limit)
    if max_kernels and len(columns) > max_kernels:
        weighted = usable if weights is None else usable * np.asarray(weights, float)[timed, None]
        columns, gap = _best_few(weighted, max_kernels, limit)
    kept = np.array(sorted(columns))
    choice = np.where(np.isfinite(times[:, kept]).any(axis=1), kept[times[:, kept].argmin(axis=1)], -1)
    return KernelSet(tuple(np.unique(choice[choice >= 0]).tolist()), tuple(choice.tolist()), gap)


def greedy_cover(covers: np.ndarray) -> list[int]:
    """Columns of a Boolean table, each taken for the most rows that it newly covers."""
    chosen, open_rows = [], np.ones(len(covers), bool)
    gains = covers.sum(axis=0)
    while open_rows.any():
        chosen.append(int(gains.argmax()))
        covered = open_rows & covers[:, chosen[-1]]
        gains -= covers[covered].sum(axis=0)
        open_rows &= ~covered
    return chosen


def greedy_few(costs: np.ndarray, count: int) -> list[int]:
    """Columns taken one by one, each for the least total of the rows' cheapest costs."""
    chosen, cheapest = [], np.full(len(costs), np.inf)
    for _ in range(count):
        chosen.append(int(np.minimum(costs, cheapest[:, None]).sum(axis=0).argmin()))
        cheapest = np.minimum(cheapest, costs[:, chosen[-1]])
    return list(dict.fromkeys(chosen))


def _cover(times: np.ndarray, tolerance: float, time_limit: float) -> tuple[list[int], float]:
    excess = times / times.min(axis=1, keepdims=True) - 1
    covers = excess <= tolerance + 1e-12
    greedy = greedy_cover(covers)
    if (covers.sum(axis=1) == 1).all():
        return greedy, 0.0
    # Of the sets of one size, the program prefers that whose members lose least; all of it weighs under one kernel.
    loss = np.where(covers, excess, 0).sum(axis=0) / np.maximum(covers.sum(axis=0), 1) / max(tolerance, 1e-9)
    price = 1 + loss / (2 * len(greedy) + 2)
    program = pulp.LpProblem("cover")
    kept = {int(j): program.add_variable(f"k{j}", cat=pulp.LpBinary) for j in np.flatnonzero(covers.any(axis=0))}
    program += pulp.LpAffineExpression((variable, price[j]) for j, variable in kept.items())
    for row in np.unique(covers, axis=0):
        program += pulp.lpSum(kept[j] for j in np.flatnonzero(row).tolist()) >= 1
    found, bound = _solve(program, kept, greedy, time_limit)
    best = found if covers[:, found].any(axis=1).all() and len(found) <= len(greedy) else greedy
    fewest = len(best) if bound is None else math.ceil(bound / price.max() - 1e-6)
    return best, 1 - fewest / len(best)


def _best_few(weighted: np.ndarray, count: int, time_limit: float) -> tuple[list[int], float]:
    timed = np.isfinite(weighted)
    costs = np.where(timed, weighted, UNSERVED * np.where(timed, weighted, 0).max(axis=1).sum())
    costs /= costs.min(axis=1).sum()
    greedy = greedy_few(costs, count)
    order = costs.argsort(axis=1)
    offered = [sorted({*row[:CHOICES].tolist(), *greedy}) for row in order]
    program = pulp.LpProblem("best_few")
    kept = {j: program.add_variable(f"k{j}", cat=pulp.LpBinary) for j in sorted(set().union(*offered))}
    terms: list[tuple[pulp.LpVariable, float]] = []
    for i, columns in enumerate(offered):
        shares = [program.add_variable(f"s{i}_{j}", 0, 1) for j in columns]
        terms += zip(shares, costs[i, columns], strict=True)
        program += pulp.lpSum(shares) == 1
        for j, share in zip(columns, shares, strict=True):
            program += share <= kept[j]
    program += pulp.lpSum(kept.values()) <= count
    program += pulp.LpAffineExpression(terms)
    found, bound = _solve(program, kept, greedy, time_limit)
    sets = [found, greedy] if 0 < len(found) <= count else [greedy]
    total, best = min((float(costs[:, columns].min(axis=1).sum()), columns) for columns in sets)
    if costs.shape[1] > CHOICES:  # the program saw part of the table, so only each size's own best bounds it
        bound = 1.0
    return best, 0.0 if bound is None else max(0.0, 1 - bound / total)


def _solve(
    program: pulp.LpProblem, kept: dict[int, pulp.LpVariable], start: list[int], time_limit: float
) -> tuple[list[int], float | None]:
    """The kept columns, and a lower bound of the objective unless they are proven optimal."""
    for j, variable in kept.items():
        variable.setInitialValue(int(j in start))
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "cbc.log")
        solver = pulp.PULP_CBC_CMD(msg=False, timeLimit=time_limit, warmStart=True, logPath=str(log))
        solver.tmpDir = folder
        program.solve(solver)
        bound = re.search(r"Lower bound:\s+([\d.]+)", log.read_text())
    found = [j for j, variable in kept.items() if (variable.value() or 0) > 0.5]
    return found, None if program.sol_status == pulp.LpSolutionOptimal else float(bound[1]) if bound else 0.0
