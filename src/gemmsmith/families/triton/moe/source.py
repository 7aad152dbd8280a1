"""The four sources of an expert layer."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Source, Target
from gemmsmith.families.triton.moe.parts import COMBINED, ORDER, combine_signature, gemms
from gemmsmith.families.triton.source import HELPER_THREADS, gemm_source, helper_source
from gemmsmith.families.triton.variant import power_of_two
from gemmsmith.ops.moe.description import FLOATS

MOST_SLOTS = 8  # of a token's experts whose results are read at once
PAIRS_EACH = 16  # that a thread sorts at a time, where there are many


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    variants = gemms(problem, solution, target.arch.fnuz)
    ordering = {"FEW": 2 * HELPER_THREADS, "BLOCK": PAIRS_EACH * HELPER_THREADS}
    slots = min(power_of_two(problem.top_k), MOST_SLOTS)
    combining = {"BLOCK": COMBINED, "SLOTS": slots, "SHARE_TYPES": FLOATS}
    return (
        *(gemm_source(variant, target, role) for role, variant in variants.items()),
        helper_source("order", "order", ORDER, ordering, target),
        helper_source("combine", "combine", combine_signature(variants["down"]), combining, target),
    )
