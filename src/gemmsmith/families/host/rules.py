"""What the host family cannot compute, and which of its solutions are valid."""

from __future__ import annotations

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.host import panels
from gemmsmith.families.host.space import isa_of, lanes_of, register_tile, registers_of

F32, F64, BF16, F16, I8, I32 = (DataType[name] for name in ("F32", "F64", "BF16", "F16", "I8", "I32"))
# By the type of A and B and the compute type: those that D and a bias may have.
RESULTS = {
    (F32, F32): {F32},
    (F64, F64): {F64},
    (BF16, F32): {BF16, F32},
    (F16, F32): {F16, F32},
    (F16, F16): {F16},  # summed in f32 all the same
    (I8, I32): {I32, I8},
    (I8, F32): {F32, BF16, F16},
}


def unsupported(problem: ProblemType, target: Target) -> str | None:
    inputs, results = {problem.a, problem.b, problem.mac_a, problem.mac_b}, {problem.dest, *problem.bias_types}
    if len(inputs) > 1 or not results <= RESULTS.get((problem.a, problem.compute), set()):
        types = " with ".join(sorted(map(str, {*inputs, *results, problem.compute})))
        return f"{types} on the host, which multiplies f32, f64, bf16, f16 or i8, each with its own type"
    if len(problem.bias_types) > 1:
        return "a choice between types of bias on the host"
    return None


def missing_blocks(solution: Solution) -> str | None:
    return None if all(solution.option(f"Block{side}") for side in "MNK") else "it needs BlockM, BlockN and BlockK"


def reject(problem: ProblemType, solution: Solution, target: Target) -> str | None:
    if reason := missing_blocks(solution):
        return reason
    if panels.alone(problem) or solution.option("Panels"):
        return panels.reject(problem, solution, isa_of(target, problem.a))
    (mr, nr), lanes, dot = register_tile(solution), lanes_of(problem, target), solution.option("DotProduct")
    if min(mr, nr) < 1 or (mr % lanes and not dot):
        return f"the register tile is not a whole number of {isa_of(target)} vectors"
    needed = mr * nr + nr + 1 if dot else mr // lanes * (nr + 1) + 1
    if needed > registers_of(target):
        return f"the register tile needs more than the {registers_of(target)} registers of {isa_of(target)}"
    return None
