"""An expert layer's operands, its routings, and the work that it does."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import group_of, weight_bytes
from gemmsmith.ops import routing, weights
from gemmsmith.ops.base import Operand
from gemmsmith.ops.draws import Values
from gemmsmith.ops.grouped import MOST_GROUPS, PROBED_WEIGHTS

FLOATS = (DataType.BF16, DataType.F16, DataType.F32)  # of the layer, and of the shares
ID_TYPES = (DataType.I64, DataType.I32)
GATES = (Activation.SWISH, Activation.GELU)
PROBED_SIDE = 2048


def unsupported(problem: ProblemType) -> str | None:
    if len(types := {problem.a, problem.b, problem.mac_a, problem.mac_b, problem.dest}) > 1 or problem.a not in FLOATS:
        return f"an expert layer holds one of bf16, f16 or f32, not {' with '.join(sorted(map(str, types)))}"
    if not problem.gated:
        return "an expert layer has a gate: swiglu or geglu"
    if extras := sorted(problem.features - {"moe", "gated", "activation", "more_activations", problem.weights}):
        return f"an expert layer has no {extras[0]}"
    if not 1 <= problem.top_k <= problem.experts <= MOST_GROUPS:
        return f"an expert layer has from 1 to {MOST_GROUPS} experts, and a top_k from 1 to their number"
    return weights.unsupported(problem)


def full(problem: ProblemType, size: Size) -> Size:
    m, n, batch, k, ldd, _, _, ldb = size
    return Size(m, n, batch, k, max(ldd, k), max(ldd, k), k, max(ldb, k))


def flops(problem: ProblemType, size: Size) -> int:
    return 6 * size.m * size.n * size.k * problem.top_k


def traffic(problem: ProblemType, size: Size) -> int:
    """The weights of the experts that get a token, x and the result."""
    m, n, _, k = size[:4]
    used = float(routing.used_experts(n, max(problem.experts, 1), problem.top_k))
    return int(used * (weight_bytes(problem, 2 * m, k) + weight_bytes(problem, k, m))) + 2 * n * k * problem.b.bytes


def probe(problem: ProblemType, size: Size) -> Size:
    unit = group_of(problem) or 16
    m = min(size.m, PROBED_WEIGHTS // (3 * problem.experts * max(size.k, 1)), PROBED_SIDE)
    return Size(max(m // unit, 1) * unit, min(size.n, PROBED_SIDE), 1, -(-size.k // unit) * unit)


def trial_call(problem: ProblemType, case: Case, timed: bool) -> Call:
    """Timed, the ids and shares have the types that Transformers gives them. Otherwise those change with the size."""
    m, n, _, k = case.size[:4]
    types = {"ids": DataType.I64, "shares": problem.dest}
    call = Call.of(problem, case.size)._replace(activation=case.activation or GATES[0])
    if not timed:
        types = {"ids": ID_TYPES[n % 2], "shares": FLOATS[(n + m) % 3]}
        call = call._replace(experts=routing.checked_experts(problem.experts, 3 * m * k))
    return call._replace(types=tuple(types.items()))


def operands(problem: ProblemType, call: Call) -> Iterator[Operand]:
    (m, n, _, k, ldd, _, _, ldb), types = call.size, dict(call.types)
    yield from weights.weight_operands(problem, "a", call.experts, 2 * m, k)
    yield from weights.weight_operands(problem, "down", call.experts, k, m)
    yield Operand("b", problem.b, (1, k, n), _Tokens(problem.b, round(math.log2(max(k, 1)) / 2) - 2), ldb, bulk=True)
    yield Operand("d", problem.dest, (1, k, n), ld=ldd, written=True)
    ids, shares, each = types.get("ids", DataType.I64), types.get("shares", DataType.F32), (1, call.top_k, n)
    yield Operand(
        "ids", ids, each, _Ids(ids, call.experts, False), turned=_Turn(call.experts), edge=_Ids(ids, call.experts, True)
    )
    yield Operand("shares", shares, each, Values(shares, shares))


def edge_cases(problem: ProblemType, solution: Solution, takes: Callable[[Size], bool]) -> list[Case]:
    """Both products meet each edge, since the first one's M is the second one's K."""
    height, width, step = max(solution.tile_m // 2, 1), solution.tile_n, solution.depth_u
    deep, few = step * (max(solution.split_k, solution.stages) + 1), -(-width // problem.top_k)
    sides = [(1, 1, 1), (height + 1, few + 1, step + 1), (8, 3, deep + 16), (step + 8, 2, 2 * height + 8)]
    sides += [(16, 2 * few + 2, 16), (16, 7, 48), (deep, 1, 16)]
    unit, cases = group_of(problem) or 1, []
    for (m, n, k), activation in zip(sides, cycle(GATES)):
        shapes = (Size(m + -m % one, n, 1, k + -k % one) for one in (unit, max(unit, 16), 128))
        sizes = (size._replace(ldd=size.k + spare, ldb=size.k + spare) for size in shapes for spare in (3, 16))
        cases += [Case(size.full(problem), activation=activation) for size in sizes if takes(size)][:1]
    return cases


@dataclass(frozen=True)
class _Tokens:
    """Small enough that the gate's sums stay where the activation bends."""

    dtype: DataType
    halvings: int

    def __call__(self, random: np.random.Generator, shape: Any) -> np.ndarray:
        return (Values(self.dtype, self.dtype)(random, shape) * 2.0**-self.halvings).astype(self.dtype.numpy)


@dataclass(frozen=True)
class _Ids:
    dtype: DataType
    experts: int
    awkward: bool

    def __call__(self, random: np.random.Generator, shape: Any) -> np.ndarray:
        _, top_k, tokens = shape
        if not self.awkward:
            return routing.choices(random, tokens, self.experts, top_k).T[None].astype(self.dtype.numpy)
        ids = random.integers(0, self.experts, shape if random.random() < 0.7 else 1) + np.zeros(shape, int)
        beyond = (-1, self.experts, 1 << 32 if self.dtype is DataType.I64 else 1 << 30)
        return np.where(random.random(shape) < 0.15, random.choice(beyond, shape), ids).astype(self.dtype.numpy)


@dataclass(frozen=True)
class _Turn:
    experts: int

    def __call__(self, ids: np.ndarray, turn: int) -> np.ndarray:
        return (ids + turn * routing.TURN) % self.experts
