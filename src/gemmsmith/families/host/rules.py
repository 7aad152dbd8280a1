"""What the host family cannot compute, and which of its solutions are valid."""

from __future__ import annotations

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.host.space import isa_of, lanes_of, register_tile, registers_of


def unsupported(problem: ProblemType, target: Target) -> str | None:
    types = {problem.a, problem.b, problem.mac_a, problem.mac_b, problem.dest, problem.compute, *problem.bias_types}
    if types not in ({DataType.F32}, {DataType.F64}):
        return f"{' with '.join(sorted(map(str, types)))} on the host, which computes in f32 alone or f64 alone"
    return None


def reject(problem: ProblemType, solution: Solution, target: Target) -> str | None:
    (mr, nr), lanes, dot = register_tile(solution), lanes_of(problem, target), solution.option("DotProduct")
    if min(mr, nr) < 1 or (mr % lanes and not dot):
        return f"the register tile is not a whole number of {isa_of(target)} vectors"
    needed = mr * nr + nr + 1 if dot else mr // lanes * (nr + 1) + 1
    if needed > registers_of(target):
        return f"the register tile needs more than the {registers_of(target)} registers of {isa_of(target)}"
    if not all(solution.option(name) for name in ("BlockM", "BlockN", "BlockK")):
        return "it needs BlockM, BlockN and BlockK"
    return None
