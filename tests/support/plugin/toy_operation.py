"""An operation from outside the package: y = x @ table[picks].T, where picks holds M row numbers of a fixed table."""

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Case, Size
from gemmsmith.ops.base import Operand
from gemmsmith.ops.draws import Distribution, Values
from gemmsmith.ops.expected import Grid, stored, widen
from gemmsmith.ops.gemm import flops, full, traffic  # noqa: F401

TABLE_ROWS = 50


def unsupported(problem):
    return None


def trial_call(problem, case, timed):
    return Call.of(problem, case.size)


def draw_picks(random, shape):
    return random.integers(0, TABLE_ROWS, shape, np.int32)


def operands(problem, call):
    m, n, _, k = call.size[:4]
    values = Values(problem.a, problem.a, Distribution.of(problem, k).levels)
    yield Operand("table", problem.a, (1, k, TABLE_ROWS), values, bulk=True)
    yield Operand("picks", DataType.I32, (1, m, 1), draw_picks)
    yield Operand("x", problem.b, (1, k, n), values, bulk=True)
    yield Operand("y", problem.dest, (1, m, n), written=True)


def expect(problem, call, inputs):
    grid, steps = inputs.grid("y"), np.arange(call.size.k)
    picked = inputs.read("table", Grid(grid.batches, steps, inputs.values["picks"].ravel()[grid.rows]))
    y = widen(picked).mT @ widen(inputs.read("x", grid._replace(rows=steps)))
    return {"y": stored("y", grid, y, Distribution.of(problem, call.size.k).sum_error, problem.dest)}


def edge_cases(problem, solution, takes):
    return [Case(size) for size in (Size(1, 1, 1, 1), Size(5, 3, 1, solution.depth_u + 1)) if takes(size)]
