"""What an operation says of itself. Inputs are drawn, and kernels checked and timed, from this alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.ops.draws import Draw
from gemmsmith.ops.expected import Expected, Grid


class Operand(NamedTuple):
    """One array of a call, as it lies in memory: a batch of column-major matrices."""

    name: str  # a kernel's launcher finds it with `Call.address`
    dtype: DataType
    shape: tuple[int, int, int]  # batch, rows, columns
    draw: Draw | None = None  # its values before the call; None if no kernel may read it
    ld: int = 0  # 0 where the columns are packed
    written: bool = False
    bulk: bool = False  # an input whose elements are independent: timing repeats a pool of them, in several copies
    optional: bool = False
    within: str = ""  # the output whose memory it may share
    period: int = 0  # of a bulk input with no padding: its pool is so many whole columns
    turned: Callable[[np.ndarray, int], np.ndarray] | None = None  # of another input: its values in a later timed call
    edge: Draw | None = None  # in place of `draw`, where a kernel is checked and not timed

    @property
    def stride(self) -> int:
        return (self.ld or self.shape[1]) * self.shape[2]

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.stride * self.dtype.bytes


class Inputs:
    """The values that a reference reads. Each is whole, indexed [batch, row, column], or a flat pool that repeats."""

    def __init__(self, operands: Iterable[Operand], values: Mapping[str, np.ndarray], look: Callable[..., Grid]):
        self.operands, self.values, self.look = {one.name: one for one in operands}, values, look

    def grid(self, output: str) -> Grid:
        """The elements of an output that are compared."""
        return self.look(*self.operands[output].shape)

    def read(self, name: str, grid: Grid) -> np.ndarray:
        operand, values = self.operands[name], self.values[name]
        batches = grid.batches % operand.shape[0]
        if values.ndim > 1:
            return values[batches][:, grid.rows][:, :, grid.columns]
        down, across = grid.rows, grid.columns * (operand.ld or operand.shape[1])
        short, long = (across, down) if len(down) > len(across) else (down, across)  # numpy is fast along the last
        starts = (batches[:, None, None] * operand.stride + short[:, None]) % len(values)
        found = values.take(starts + long % len(values), mode="wrap")
        return found.mT if long is down else found

    def line_numbers(self, name: str, batches: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For `lines`, of an operand that has a period. Columns that repeat one another get one number."""
        operand, numbers = self.operands[name], batches * self.operands[name].shape[2] + columns
        return numbers if self.values[name].ndim > 1 else numbers % operand.period

    def lines(self, name: str, numbers: np.ndarray) -> np.ndarray:
        """Whole columns, indexed [number, row]."""
        (_, rows, columns), values = self.operands[name].shape, self.values[name]
        if values.ndim > 1:
            return values[numbers // columns, :, numbers % columns]
        return values.reshape(self.operands[name].period, rows)[numbers]


class Operation(Protocol):
    def unsupported(self, problem: ProblemType) -> str | None:
        """What the problem type asks for that has no meaning in this operation, or None."""

    def full(self, problem: ProblemType, size: Size) -> Size:
        """The size with its leading dimensions filled in."""

    def flops(self, problem: ProblemType, size: Size) -> int: ...

    def traffic(self, problem: ProblemType, size: Size) -> int:
        """The fewest bytes that must move."""

    def probe(self, problem: ProblemType, size: Size) -> Size:
        """Optional. The nearest size to one of a sweep that the operation can have, and that is quick to set up."""

    def trial_call(self, problem: ProblemType, case: Case, timed: bool) -> Call:
        """A call with no addresses. Its scalars show faults or, if it is to be `timed`, are as callers have them."""

    def operands(self, problem: ProblemType, call: Call) -> Iterable[Operand]: ...

    def expect(self, problem: ProblemType, call: Call, inputs: Inputs) -> Mapping[str, Expected]:
        """Each written operand on its grid, by name. An optional operand may be absent from `inputs`."""

    def edge_cases(self, problem: ProblemType, solution: Solution, takes: Callable[[Size], bool]) -> list[Case]:
        """Small cases, of sizes that the solution `takes`, at which its kernel is most likely to be wrong."""
