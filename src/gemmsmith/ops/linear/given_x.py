"""An x that comes as e4m3 with its scales, as a block-scaled layer may take it. It is checked, and not timed."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.core.weights import group_of, quantises_x
from gemmsmith.ops.base import Inputs, Operand
from gemmsmith.ops.expected import widen


def checked_steps(problem: ProblemType, size: Size) -> tuple[int, int]:
    """By the size, x comes with no scales, or with those of a token or of a group side by side."""
    if not quantises_x(problem):
        return 0, 0
    return ((0, 0), (size.k // group_of(problem), 1), (1, size.n))[(size.m + size.n) % 3]


def sizes(problem: ProblemType) -> list[Size]:
    """One for each form of x."""
    return [Size(16, n, 1, 2 * group_of(problem)) for n in (3, 4, 5)] if quantises_x(problem) else []


def operands(problem: ProblemType, call: Call, plain: Operand) -> tuple[Operand, Operand]:
    groups, n = call.size.k // group_of(problem), call.size.n
    shape = (1, groups, n) if _by_token(problem, call) else (1, n, groups)
    return plain._replace(dtype=DataType.F8, draw=_codes), Operand("b_scales", DataType.F32, shape, _scales)


def multiplied_out(problem: ProblemType, call: Call, inputs: Inputs) -> Inputs:
    if not any(call.b_scale_steps):
        return inputs
    scales = inputs.values["b_scales"] if _by_token(problem, call) else inputs.values["b_scales"].mT
    x = widen(inputs.values["b"]) * scales.repeat(group_of(problem), 1)
    return Inputs(inputs.operands.values(), {**inputs.values, "b": x}, inputs.look)


def _by_token(problem: ProblemType, call: Call) -> bool:
    return call.b_scale_steps == (call.size.k // group_of(problem), 1)


def _codes(random: np.random.Generator, shape: Any) -> np.ndarray:
    """Eighths of both signs. Among them is the negative zero, which the fnuz encoding reads as a NaN."""
    return (random.integers(0, 8, shape) * random.choice((-0.125, 0.125), shape)).astype(DataType.F8.numpy)


def _scales(random: np.random.Generator, shape: Any) -> np.ndarray:
    return np.exp2(random.integers(-2, 2, shape)).astype(np.float32)
