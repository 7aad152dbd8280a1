"""The four sources of an expert layer."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cuda.moe.parts import COMBINERS, gemms
from gemmsmith.families.cuda.source import gemm_source, helper_source

MOST_SLOTS = 8  # of a token's experts whose results are read at once


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    return (
        *(gemm_source(variant, target, role) for role, variant in gemms(problem, solution).items()),
        helper_source("order", problem, THREADS=512),
        helper_source("combine", problem, THREADS=COMBINERS, SLOTS=min(problem.top_k, MOST_SLOTS)),
    )
