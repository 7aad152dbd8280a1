"""A GEMM whose columns come in groups, each with an A of its own. `offsets` holds the column after each group's last.

N counts the columns of all groups. A problem type that names no experts, as Tensile's do not, has as many groups as
its size has batch entries, with N columns each on average. The epilogue is a GEMM's, and the groups share its vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import weight_bytes
from gemmsmith.ops import gemm, routing, weights
from gemmsmith.ops.base import Inputs, Operand
from gemmsmith.ops.expected import Expected, Grid
from gemmsmith.ops.gemm import flops
from gemmsmith.ops.gemm.edges import ACTIVATIONS, edge_sizes, padded, varied

__all__ = ["edge_cases", "expect", "flops", "full", "operands", "probe", "traffic", "trial_call", "unsupported"]

MOST_GROUPS = 1024
PROBED_WEIGHTS = 1 << 26


def unsupported(problem: ProblemType) -> str | None:
    if problem.amax or problem.gated or problem.scalar.is_complex:
        return "a grouped GEMM has no amax, gate or complex numbers"
    if problem.experts > MOST_GROUPS:
        return f"a grouped GEMM has at most {MOST_GROUPS} groups"
    return weights.unsupported(problem)


def most_groups(problem: ProblemType) -> int:
    """That a kernel of this problem type takes."""
    return problem.experts or MOST_GROUPS


def full(problem: ProblemType, size: Size) -> Size:
    return Size(*size[:4], *gemm.full(problem, _flat(size))[4:])


def flattened(problem: ProblemType, call: Call) -> Call:
    """The call as kernels take it: one B, C and D, and an A for each of its `experts`."""
    size = _flat(call.size)
    stride = size.lda * (size.m if problem.trans_a else size.k)
    strides: dict[str, Any] = {"stride_a": stride, "stride_b": 0, "stride_c": 0, "stride_d": 0}
    return call._replace(size=size, experts=call.experts or call.size.batch, **strides)


def traffic(problem: ProblemType, size: Size) -> int:
    m, n, _, k = _flat(size)[:4]
    used = float(routing.used_experts(n, problem.experts or size.batch))
    return int(used * weight_bytes(problem, m, k)) + n * (k * problem.b.bytes + m * problem.dest.bytes)


def probe(problem: ProblemType, size: Size) -> Size:
    m, k = size.m, gemm.probe(problem, size).k
    while m > 64 and problem.experts * m * k > PROBED_WEIGHTS:
        m = m // 32 * 16
    return Size(m, size.n, size.batch, k)


def trial_call(problem: ProblemType, case: Case, timed: bool) -> Call:
    call = flattened(problem, gemm.trial_call(problem, case, timed))
    return call if timed else call._replace(experts=routing.checked_experts(call.experts, call.stride_a))


def operands(problem: ProblemType, call: Call) -> Iterator[Operand]:
    call = flattened(problem, call)
    for one in gemm.operands(problem, call):
        yield one._replace(shape=(call.experts, *one.shape[1:])) if one.name in ("a", "a_scales") else one
    yield Operand("offsets", DataType.I32, (1, call.experts, 1), _Ends(call.size.n), turned=_rolled)


def expect(problem: ProblemType, call: Call, inputs: Inputs) -> dict[str, Expected]:
    grid = inputs.grid("d")
    groups = np.searchsorted(inputs.values["offsets"].ravel(), grid.columns, side="right")
    parts = [
        gemm.expect(
            problem, call, _OneGroup(problem, inputs, group, grid._replace(columns=grid.columns[groups == group]))
        )
        for group in np.unique(groups)
    ]
    return {name: _side_by_side([part[name] for part in parts], grid) for name in parts[0]}


def edge_cases(problem: ProblemType, solution: Solution, takes: Callable[[Size], bool]) -> list[Case]:
    """A GEMM's sizes, and one whose groups are several tiles long."""
    sizes = [*edge_sizes(problem, solution), Size(16, 5 * solution.tile_n + 3, 1, solution.depth_u)]
    sizes = [gemm.probe(problem, size)._replace(batch=1) for size in sizes]
    if not problem.experts:
        sizes = [size._replace(n=-(-size.n // 3), batch=3) for size in sizes]
    activations = ACTIVATIONS if problem.activation else problem.activations
    return list(varied(problem, padded(problem, sizes, takes), activations))


def _flat(size: Size) -> Size:
    return size._replace(n=size.n * size.batch, batch=1)


def _side_by_side(parts: list[Expected], grid: Grid) -> Expected:
    values = np.concatenate([one.values for one in parts], -1)
    tolerance = np.concatenate([np.broadcast_to(one.tolerance, one.values.shape) for one in parts], -1)
    return Expected(parts[0].name, grid, values, tolerance)


class _OneGroup(weights.Dequantised):
    """The inputs of a plain GEMM: one group's A, and its columns of the grid."""

    def __init__(self, problem: ProblemType, inputs: Inputs, group: int, grid: Grid):
        super().__init__(problem, inputs)
        self._group, self.look = np.array([group]), lambda *shape: grid

    def read(self, name: str, grid: Grid) -> np.ndarray:
        return super().read(name, grid._replace(batches=self._group) if name == "a" else grid)


@dataclass(frozen=True)
class _Ends:
    columns: int

    def __call__(self, random: np.random.Generator, shape: Any) -> np.ndarray:
        return routing.group_ends(random, self.columns, shape[1]).reshape(shape)


def _rolled(ends: np.ndarray, turn: int) -> np.ndarray:
    return routing.shifted_ends(ends.ravel(), turn * routing.TURN).reshape(ends.shape)
