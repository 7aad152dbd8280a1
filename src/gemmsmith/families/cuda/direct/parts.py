"""What such a solution means for its kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import FORMATS, quantises_x

REGISTERS, FEWEST = 65536, 64  # of a compute unit, and what a thread is always allowed


def piece(problem: ProblemType) -> int:
    """The weights in 16 bytes."""
    return 16 * FORMATS[problem.weights].per_byte if problem.weights else 8


def warp_depth(problem: ProblemType) -> int:
    """The weights of a row that a warp reads in one step: four such pieces, or a whole block."""
    return 128 if quantises_x(problem) else 4 * piece(problem)


def registers(problem: ProblemType, tile_m: Any, tile_n: Any, stages: Any) -> Any:
    """An estimate of what a thread needs, as they are handed out. It takes arrays too."""
    rows, columns = tile_m // 8, tile_n // 8
    depth = warp_depth(problem)
    step = rows * (depth // piece(problem) + (depth == 128)) + columns * depth // 8
    rounding = 8 + 16 * columns if quantises_x(problem) else 0
    return np.maximum((stages * step + 2 * rows * (columns + 1) + 35 + rounding) // 8 * 8, FEWEST)


def residents(problem: ProblemType, solution: Solution) -> int:
    """Workgroups that a compute unit is to have room for; 0 if a thread cannot have its registers."""
    needed = int(registers(problem, solution.tile_m, solution.tile_n, solution.stages))
    return REGISTERS // (32 * solution.waves * needed) if needed < 256 else 0
