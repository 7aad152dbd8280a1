"""An expert layer's candidates are those of its second GEMM, which needs the more registers."""

from __future__ import annotations

from collections.abc import Iterator

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.cuda import space
from gemmsmith.families.cuda.space import adopt, fallback
from gemmsmith.families.expert_layer import gemm_problems

__all__ = ["adopt", "candidates", "fallback"]


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    return space.candidates(gemm_problems(problem)[1], target)
