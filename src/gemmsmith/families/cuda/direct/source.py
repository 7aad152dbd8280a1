"""Writes a solution's source."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import quantises_x
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cuda.direct.parts import piece, residents, warp_depth
from gemmsmith.families.cuda.source import named_source, shared_constants
from gemmsmith.families.cuda.variant import PTX_TYPES, Variant


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    constants = {
        **shared_constants(Variant(problem, solution)),
        "BLOCKS": 1,  # of the epilogue, in which a warp has 16 rows
        "THREADS": 32 * solution.waves,
        "RESIDENTS": residents(problem, solution),
        "SHARED_BYTES": 4 * solution.waves * solution.tile_m * solution.tile_n,
        "WARP_PIECES": warp_depth(problem) // piece(problem),
        "BLOCK_SCALED": int(quantises_x(problem)),
        "INPUTS": '"{0}.{0}"'.format("f16" if quantises_x(problem) else PTX_TYPES[problem.b]),
    }
    return (named_source(solution, "gemm", "direct.cu", constants),)
