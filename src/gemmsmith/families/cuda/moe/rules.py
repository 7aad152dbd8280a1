"""An expert layer's solution must suit both of its GEMMs."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.cuda import rules
from gemmsmith.families.cuda.moe.parts import gemms
from gemmsmith.families.cuda.rules import unsupported

__all__ = ["reject", "unsupported"]


def reject(problem: ProblemType, solution: Solution, target: Target) -> str | None:
    reasons = (rules.reject(one.problem, one.solution, target) for one in gemms(problem, solution).values())
    return next(filter(None, reasons), None)
