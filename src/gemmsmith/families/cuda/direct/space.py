"""The candidates with DirectRead."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.cuda.direct.parts import piece, warp_depth
from gemmsmith.families.cuda.direct.rules import reject


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    """The fewer bits a weight has, the more rows must share a token's values, and the fewer steps fit the registers."""
    heights = (16, 32, 64) if piece(problem) == 32 else (16, 32)
    depths = {128: (1, 2), 64: (1, 2, 4), 32: (2, 4)}[warp_depth(problem)]
    for rows, columns, waves, stages in product(heights, (8, 16), (2, 4, 8, 16), depths):
        solution = Solution("cuda", rows, columns, warp_depth(problem) * waves, waves, stages=stages)
        solution = solution.with_options(SwapOperands=1, DirectRead=1, DependentLaunch=1)
        if not reject(problem, solution, target):
            yield solution
