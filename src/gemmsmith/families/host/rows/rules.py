"""Which types and solutions are valid."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.host import panels
from gemmsmith.families.host.rules import missing_blocks, unsupported
from gemmsmith.families.host.space import isa_of

__all__ = ["reject", "unsupported"]


def reject(problem: ProblemType, solution: Solution, target: Target) -> str | None:
    return missing_blocks(solution) or panels.reject(problem, solution, isa_of(target, problem.a))
