"""Which kernels are worth compiling for a chain's ranges: at every count, several that may be the fastest."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from itertools import compress

import numpy as np

from gemmsmith.core.measurement import Measurement
from gemmsmith.core.solution import Solution
from gemmsmith.search.proposal import round_share, scaled_to_cores
from gemmsmith.search.ranges.curves import Curves
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.ranges.rounds import seconds_left
from gemmsmith.search.task import Task

VOTING_RANGES = 8  # the heaviest
VOTING_COUNTS = 120  # of a range, at most
FAMILY_SHARE = 0.1  # of the first round, which every family gets
BEHIND = 0.02  # the odds of a family that is still worth that: about 15% behind
NEGLIGIBLE = 1e-3  # a gain in the soft minimum that is not worth a compilation


def kernel_allowance(task: Task) -> int:
    """Code objects that the ranges, if there are any, may have compiled, over all rounds."""
    ranges = min(len(task.ranges), VOTING_RANGES)
    if task.modelled or task.arch.backend == "host":
        return 8 + 4 * ranges
    return scaled_to_cores(task, 24 + 24 * ranges)


def propose(task: Task, history: Sequence[Measurement], round_: int, proposed: Collection[Solution]) -> list[Solution]:
    """The solutions to build in a round, beyond those `proposed`. What earlier runs timed is in the cache, and free."""
    if not task.ranges:
        return []
    grids = [Grid(shape, task.arch) for shape in task.ranges]
    before = set(proposed)
    taken = set(map(task.code, before)) | {task.code(one.solution) for grid in grids for one in grid.own(task.earlier)}
    unfinished = [grid for grid in grids if seconds_left(task, grid, history or task.earlier) > 0]
    unfinished.sort(key=lambda grid: -grid.shape.count * grid.shape.case.size.flops(task.problem))
    codes = list(dict.fromkeys(map(task.code, task.space)))
    votes = [_votes(task, grid, history or task.earlier, round_, codes) for grid in unfinished[:VOTING_RANGES]]
    if votes:
        promise, weights = map(np.hstack, zip(*votes, strict=True))
        built = np.array([code in taken for code in codes])
        count = round_share(task, kernel_allowance(task), round_)
        if round_ == 0 and not task.modelled:  # each family has its own model, so one that seems behind may be ahead
            families = np.array([*{task.code(one): one.family for one in task.space}.values()])
            for own in (families == name for name in np.unique(families)):
                _add(built, promise * own[:, None], weights, round(FAMILY_SHARE * count), BEHIND)
        _add(built, promise, weights, count - (built.sum() - len(taken.intersection(codes))), 1e-6)
        taken.update(compress(codes, built))
    return [one for one in task.space if task.code(one) in taken and one not in before]


def _add(built: np.ndarray, promise: np.ndarray, weights: np.ndarray, count: int, floor: float) -> None:
    """Marks codes one by one, each for what it adds to the odds of those before. Odds far below `floor` add nothing."""
    held = promise[built].sum(axis=0) + np.float32(floor)
    for _ in range(count):
        gains = ~built * (np.log1p(promise / held) @ weights)
        if gains[choice := int(gains.argmax())] < NEGLIGIBLE:
            return
        held, built[choice] = held + promise[choice], True


def _votes(
    task: Task, grid: Grid, history: Sequence[Measurement], round_: int, codes: Sequence[Hashable]
) -> tuple[np.ndarray, np.ndarray]:
    """Each code's odds against the favourite at some of the counts, by its best variant; and the counts' weights."""
    stride = -(-len(grid.counts) // VOTING_COUNTS)
    wanted = slice(round_ % stride, None, stride)
    curves = Curves(task, grid, task.space, grid.own(history), wanted=wanted)
    hoped = np.full((len(codes), len(grid.counts[wanted])), 1e3, np.float32)
    if not curves.solutions:
        return np.zeros_like(hoped), np.zeros(hoped.shape[1], np.float32)
    numbers = {code: number for number, code in enumerate(codes)}
    owners = np.array([numbers[task.code(one)] for one in curves.solutions])
    np.minimum.at(hoped, owners, (curves.mean - curves.deviation)[:, wanted])
    softness = (0.01 if task.modelled else curves.spread.tile * (1.5 if round_ == 0 else 1)) * curves.scale[wanted]
    weights = curves.scale[wanted] * grid.weights[wanted] / grid.weights[wanted].sum()
    return np.exp(np.maximum((hoped.min(axis=0) - hoped) / softness, -60)), weights.astype(np.float32)
