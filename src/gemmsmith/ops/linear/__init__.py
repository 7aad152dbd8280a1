"""A model's linear layer: activation(x W' + bias) + residual. A is the weight, B the tokens and C the residual.

If it is gated, the activation of the first M / 2 rows is multiplied by the other rows, and D and C are half as tall.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import cycle, islice

import numpy as np

from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.ops import gemm, weights
from gemmsmith.ops.activations import activated
from gemmsmith.ops.base import Inputs, Operand
from gemmsmith.ops.expected import Expected
from gemmsmith.ops.gemm import flops, full, probe, traffic
from gemmsmith.ops.gemm.edges import edge_sizes, padded, varied
from gemmsmith.ops.gemm.reference import EPILOGUE_ROUNDINGS, affine, result, scaled_c
from gemmsmith.ops.linear import given_x

__all__ = ["edge_cases", "expect", "flops", "full", "operands", "probe", "traffic", "trial_call", "unsupported"]

COMMONEST = (Activation.GELU, Activation.SWISH, Activation.NONE)


def unsupported(problem: ProblemType) -> str | None:
    if problem.transposes != "TN" or problem.batched:
        return "a linear layer has the transposes T, N and no batch"
    if problem.bias > 1 or problem.alpha_vector or problem.aux or problem.amax:
        return "a linear layer has no bias along N, alpha vector, E or amax"
    if problem.scalar.is_complex or (problem.gated and problem.scalar.is_integer):
        return f"a {'gated ' * problem.gated}linear layer cannot be computed in {problem.scalar}"
    return weights.unsupported(problem)


def trial_call(problem: ProblemType, case: Case, timed: bool) -> Call:
    call = gemm.trial_call(problem, case, timed)
    return call if timed else call._replace(b_scale_steps=given_x.checked_steps(problem, case.size))


def operands(problem: ProblemType, call: Call) -> Iterator[Operand]:
    for one in gemm.operands(problem, call):
        yield from given_x.operands(problem, call, one) if one.name == "b" and any(call.b_scale_steps) else (one,)


def expect(problem: ProblemType, call: Call, inputs: Inputs) -> dict[str, Expected]:
    grid, inputs = inputs.grid("d"), weights.Dequantised(problem, given_x.multiplied_out(problem, call, inputs))
    values, error = activated(problem, call, *affine(problem, call, inputs, grid))
    if problem.gated:
        up, up_error = affine(problem, call, inputs, grid._replace(rows=grid.rows + call.size.m // 2))
        values, error = values * up, np.abs(values) * up_error + error * (np.abs(up) + up_error)
    residual = scaled_c(call, inputs, grid)
    error = error + EPILOGUE_ROUNDINGS * problem.scalar.roundoff * (np.abs(values) + np.abs(residual))
    return {"d": result(problem, call, inputs, values + residual, error)}


def edge_cases(problem: ProblemType, solution: Solution, takes: Callable[[Size], bool]) -> list[Case]:
    """A GEMM's sizes, and the small ones again until every activation has had a size that shows it."""
    sizes = [probe(problem, size) for size in edge_sizes(problem, solution)]
    if problem.gated:  # most halves are multiples of 8 rows, which every family takes
        half, odd = -(-solution.tile_m // 16) * 8, [size._replace(m=size.m + size.m % 2) for size in sizes[:3:2]]
        rows = cycle((8, half, half + 8, max(half - 8, 8), 8, 40, 8, 2 * half + 8, half + 24))
        sizes = [*(size._replace(m=2 * next(rows)) for size in sizes), *odd]
    sizes = list(padded(problem, [*sizes, *given_x.sizes(problem)], takes))
    activations = sorted(problem.activations, key=lambda one: one not in COMMONEST)
    telling = sorted((size for size in sizes if size.k and size.m * size.n >= 16), key=lambda size: size.m * size.n)
    slight = [size for size in sizes if size not in telling]
    telling = [*reversed(telling), *islice(cycle(telling[:3]), max(len(activations) - len(telling), 0))]
    return list(varied(problem, [*telling, *slight], activations))
