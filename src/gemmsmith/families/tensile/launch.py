"""Only Tensile's client launches these kernels. The search still asks which sizes a solution is promised."""

from __future__ import annotations

from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution

ABIS = (1,)


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    """The multiples alone: the client judges every other predicate."""
    given = dict(solution.numbers)
    for side, extent in (("Free0", call.size.m), ("Free1", call.size.n), ("Summation", call.size.k)):
        if (multiple := given.get(f"Assert{side}ElementMultiple", 1)) > 1 and extent % multiple:
            return f"Assert{side}ElementMultiple is {multiple}"
    return None
