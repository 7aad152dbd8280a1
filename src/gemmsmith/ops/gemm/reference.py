"""The float64 result of a GEMM with its epilogue."""

from __future__ import annotations

import math

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import ProblemType
from gemmsmith.ops.activations import activated
from gemmsmith.ops.base import Inputs
from gemmsmith.ops.draws import Distribution
from gemmsmith.ops.expected import Expected, Grid, stored, widen

EPILOGUE_ROUNDINGS = 8  # one for each factor and each addend
GATHERED_ELEMENTS = 1 << 20  # of A or B at a time


def expect(problem: ProblemType, call: Call, inputs: Inputs) -> dict[str, Expected]:
    """`amax` is the grid's."""
    grid = inputs.grid("d")
    before, error = affine(problem, call, inputs, grid, scaled_c(call, inputs, grid))
    after, after_error = activated(problem, call, before, error)
    outputs = {"d": result(problem, call, inputs, after, after_error)}
    if problem.aux:
        outputs["aux"] = stored("E", grid, before, error, problem.aux)
    if problem.amax:
        peak, peak_error = np.abs(after).max(keepdims=True), after_error.max(keepdims=True)
        outputs["amax"] = stored("amax", Grid.whole(1, 1, 1), peak, peak_error, DataType.F32)
    return outputs


def affine(
    problem: ProblemType, call: Call, inputs: Inputs, grid: Grid, addend: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The scaled product plus the bias and `addend`, and its error."""
    factors = (_on_grid(call, inputs, name, grid, 1) for name in ("scale_a", "scale_b", "alpha_vector"))
    scale = call.alpha * math.prod(factors)
    terms = [scale * _product(problem, call.size.k, inputs, grid), _on_grid(call, inputs, "bias", grid, 0), addend]
    error = np.abs(scale) * Distribution.of(problem, call.size.k).sum_error
    return np.asarray(sum(terms)), error + EPILOGUE_ROUNDINGS * problem.scalar.roundoff * sum(map(np.abs, terms))


def scaled_c(call: Call, inputs: Inputs, grid: Grid) -> np.ndarray | float:
    return call.beta * _on_grid(call, inputs, "scale_c", grid, 1) * widen(inputs.read("c", grid)) if call.beta else 0.0


def result(problem: ProblemType, call: Call, inputs: Inputs, values: np.ndarray, error: np.ndarray) -> Expected:
    grid = inputs.grid("d")
    scale_d = _on_grid(call, inputs, "scale_d", grid, 1)
    return stored("D", grid, scale_d * values, np.abs(scale_d) * error, problem.dest)


def _product(problem: ProblemType, k: int, inputs: Inputs, grid: Grid) -> np.ndarray:
    def factor(name: str, at: Grid, mac: DataType, transposed: bool, conjugate: bool) -> np.ndarray:
        """Elements of op(A) or op(B) as the multiplier sees them."""
        found = inputs.read(name, Grid(at.batches, at.columns, at.rows)).mT if transposed else inputs.read(name, at)
        values = widen(found.astype(mac.numpy, copy=False))
        return values.conj() if conjugate else values

    product = np.zeros(tuple(map(len, grid)))
    chunk = max(512, GATHERED_ELEMENTS // (len(grid.batches) * max(len(grid.rows), len(grid.columns))))
    for start in range(0, k, chunk):
        steps = np.arange(start, min(start + chunk, k))
        a = factor("a", grid._replace(columns=steps), problem.mac_a, problem.trans_a, problem.conj_a)
        product = product + a @ factor("b", grid._replace(rows=steps), problem.mac_b, problem.trans_b, problem.conj_b)
    return product


def _on_grid(call: Call, inputs: Inputs, name: str, grid: Grid, absent: float) -> np.ndarray:
    """A scalar or vector operand, shaped to broadcast over the grid."""
    vector = widen(np.ravel(inputs.values.get(name, absent)))
    if len(vector) == 1:
        return vector
    along_n = name == "scale_b" or (name != "scale_a" and call.along_n)
    return vector[grid.columns] if along_n else vector[grid.rows, None]
