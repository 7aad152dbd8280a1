"""A GEMM's operands and scalars, and the work that it does."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.weights import group_of, quantises_x, weight_bytes
from gemmsmith.ops.base import Operand
from gemmsmith.ops.draws import Distribution, Values, addends, scales
from gemmsmith.ops.weights import Quantisable, weight_operands

ACTIVATION_ARGUMENTS = (0.25, 1.5)
SATURATING = (Activation.CLIPPEDRELU, Activation.SIGMOID, Activation.TANH, Activation.CLAMP)


def unsupported(problem: ProblemType) -> str | None:
    return "only the operation linear can be gated or quantised" if problem.gated or problem.weights else None


def full(problem: ProblemType, size: Size) -> Size:
    m, n, batch, k, ldd, ldc, lda, ldb = size
    rows_a, rows_b, rows = k if problem.trans_a else m, n if problem.trans_b else k, problem.rows(m)
    lda = rows_a if problem.weights else max(lda, rows_a)
    return Size(m, n, batch, k, max(ldd, rows), max(ldc, rows), lda, max(ldb, rows_b))


def flops(problem: ProblemType, size: Size) -> int:
    return (8 if problem.a.is_complex else 2) * size.m * size.n * size.batch * size.k


def traffic(problem: ProblemType, size: Size) -> int:
    """A and B read once, D written once."""
    m, n, batch, k = size[:4]
    return batch * (weight_bytes(problem, m, k) + n * k * problem.b.bytes + problem.rows(m) * n * problem.dest.bytes)


def probe(problem: ProblemType, size: Size) -> Size:
    return size._replace(k=size.k + -size.k % (group_of(problem) or 1))


def trial_call(problem: ProblemType, case: Case, timed: bool) -> Call:
    alpha, beta = _scalars(problem, case, timed)
    return Call.of(problem, case.size)._replace(
        alpha=alpha,
        beta=beta if case.reads_c and problem.use_beta else 0,
        bias_type=case.bias_type if problem.bias else None,
        along_n=case.along_n or 2 in (problem.bias, problem.alpha_vector),
        activation=case.activation if problem.activation else Activation.NONE,
        activation_arguments=case.activation.default_arguments if timed else ACTIVATION_ARGUMENTS,
    )


def operands(problem: ProblemType, call: Call) -> Iterator[Operand]:
    m, n, batch, k, ldd, ldc, lda, ldb = call.size
    levels, rows, dest = Distribution.of(problem, k).levels, problem.rows(m), problem.dest
    a = batch if call.stride_a else 1, *((k, m) if problem.trans_a else (m, k))
    b = batch if call.stride_b else 1, *((n, k) if problem.trans_b else (k, n))
    c = batch if call.stride_c else 1, rows, n
    if problem.weights:
        yield from weight_operands(problem, "a", 1, m, k)
    else:
        yield Operand("a", problem.a, a, Values(problem.a, problem.mac_a, levels), lda, bulk=True)
    x = Quantisable(problem.b, group_of(problem)) if quantises_x(problem) else Values(problem.b, problem.mac_b, levels)
    yield Operand("b", problem.b, b, x, ldb, bulk=True)
    yield Operand("d", dest, (batch, rows, n), ld=ldd, written=True)
    yield Operand("c", dest, c, addends(dest) if call.beta else None, ldc, bulk=True, within="d")
    if problem.aux:
        yield Operand("aux", problem.aux, (batch, m, n), ld=ldd, written=True, optional=True)
    if problem.amax:
        yield Operand("amax", DataType.F32, (1, 1, 1), _zeros, written=True, optional=True)
    side = n if call.along_n else m
    lengths = {"alpha_vector": side} if problem.alpha_vector else {}
    if problem.scale_ab:
        lengths["scale_a"], lengths["scale_b"] = (m, n) if problem.scale_ab == "Vector" else (1, 1)
    if problem.scale_cd:
        lengths["scale_c"] = lengths["scale_d"] = 1
    for name, length in lengths.items():
        yield Operand(name, problem.scalar, (1, length, 1), scales(problem.scalar), optional=True)
    if call.bias_type:
        yield Operand("bias", call.bias_type, (1, side, 1), addends(call.bias_type), optional=True)


def _zeros(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    return np.zeros(shape, np.float32)


def _scalars(problem: ProblemType, case: Case, timed: bool) -> tuple[complex, complex]:
    """Timed, alpha and beta are 1 unless the output would then saturate."""
    if problem.scalar.is_integer:
        return (1, 1) if timed or problem.dest is DataType.I8 else (2, -3)
    spread = Distribution.of(problem, case.size.k).product * math.sqrt(max(case.size.k, 1))
    wanted = {DataType.I8: 32, DataType.I32: spread}.get(problem.dest, 1)
    scale = 2.0 ** round(math.log2(wanted / spread))
    if timed:
        narrow = problem.dest.bytes == 1 or (problem.aux and problem.aux.bytes == 1) or spread > 4096
        return (scale if narrow or problem.gated or case.activation in SATURATING else 1.0), 1.0
    return (scale * (1.25 - 0.5j), -0.75 + 0.25j) if problem.scalar.is_complex else (scale * 1.25, -0.75)
