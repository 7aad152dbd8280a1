"""What the kernels of an expert layer and their launcher agree on."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.cuda.variant import Variant
from gemmsmith.families.expert_layer import gemm_problems

COMBINERS = 128  # threads, each of which sums 8 elements of a token's result


def gemms(problem: ProblemType, solution: Solution) -> dict[str, Variant]:
    """By role. They share a tile. Gathered lines cannot be sent to two workgroups, so only the second has a cluster."""
    first, second = gemm_problems(problem)
    return {"gemm": Variant(first, solution.with_options(ClusterM=0)), "down": Variant(second, solution)}
