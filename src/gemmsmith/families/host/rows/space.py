"""The solutions: a tile of panels and its blocks, and for a quantised weight, up to how many tokens need no panel."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.host import panels
from gemmsmith.families.host.space import isa_of

# Rows, columns, and bytes along K. A panel is made again for each block of columns.
BLOCKS = ((128, 192, 4096), (128, 384, 2048), (256, 768, 1024))
DOT_COLUMNS = (10, 4, 20)


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    isa = isa_of(target, problem.a)
    blocks = BLOCKS if problem.trans_a else panels.GEMM_BLOCKS
    for tile, block, dots in product(panels.tiles(isa), blocks, DOT_COLUMNS if problem.weights else (0,)):
        yield panels.solution_of(problem, isa, tile, block).with_options(DotColumns=dots)


def fallback(problem: ProblemType, target: Target) -> Solution:
    return next(candidates(problem, target))


def adopt(problem: ProblemType, solution: Solution, target: Target) -> Solution:
    return solution if solution.family == "host" else fallback(problem, target)
