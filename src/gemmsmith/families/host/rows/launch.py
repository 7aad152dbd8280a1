"""Calls the kernels. They take any size, stride and alignment."""

from __future__ import annotations

import struct
from itertools import accumulate

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import quantises_x, undivided
from gemmsmith.devices.base import Device, Launch
from gemmsmith.devices.host import objects
from gemmsmith.families.host import launch as plain
from gemmsmith.ops.grouped import flattened

PRODUCT = struct.Struct("q2Pq2P2q")  # what kernels/cpu/rows/product.h has after the plan and the call
LAYER = struct.Struct("2P6q5P")  # and experts.c after its products
SHARE_TYPES = {DataType.F32: 1, DataType.BF16: 3, DataType.F16: 4}  # as in kernels/cpu/panels/types.h
MOST_SLOTS = (1 << 31) - 1
LINE = 64


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    if problem.op != "moe":
        return plain.refusal(problem, solution, call) or undivided(problem, call.size.k)
    if call.size.n * call.top_k > MOST_SLOTS:
        return f"a layer of experts takes at most {MOST_SLOTS} choices"
    return undivided(problem, call.size.k) or undivided(problem, call.size.m)


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    if problem.op == "moe":
        return _workspace_parts(problem, call)[-1]
    return call.size.n * call.size.k * problem.b.bytes * quantises_x(problem)


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    problem = kernel.problem
    if problem.op == "moe":
        arguments = _layer(kernel, call, device)
    else:
        call = flattened(problem, call) if problem.op == "grouped" else call._replace(experts=1)
        arguments = _product(kernel, call, device, call.address("offsets"), call.address("a_scales"))
    return (Launch(kernel.code("driver"), arguments),)


def _product(kernel: Kernel, call: Call, device: Device, ends: int, scales: int) -> bytes:
    tokens = call.workspace * quantises_x(kernel.problem), call.address("b_scales"), *call.b_scale_steps
    rest = PRODUCT.pack(call.experts, ends, scales, kernel.solution.option("DotColumns"), *tokens)
    return plain.arguments_of(kernel, call, device) + rest


def _workspace_parts(problem: ProblemType, call: Call) -> list[int]:
    """Where the experts' ends, the slots' places, their rows of x and their gated products start, and the end."""
    slots, (m, _, _, k) = call.size.n * call.top_k, call.size[:4]
    sizes = 4 * call.experts, 4 * slots, slots * k * problem.b.bytes, slots * m * problem.b.bytes
    return [0, *accumulate(size + -size % LINE for size in sizes)]


def _layer(kernel: Kernel, call: Call, device: Device) -> bytes:
    (m, n, _, k, ldd, _, _, ldb), types = call.size, dict(call.types)
    ends, places, rows, inner, _ = (call.workspace + start for start in _workspace_parts(kernel.problem, call))

    def product(name: str, size: Size, b: int, d: int, activation: Activation) -> bytes:
        own = Call(size, call.address(name), b, 0, d, size.m * size.k, activation=activation, experts=call.experts)
        return _product(kernel, own, device, ends, call.address(f"{name}_scales"))

    first = product("a", Size(2 * m, n * call.top_k, 1, k, m, m, k, k), rows, inner, call.activation)
    second = product("down", Size(k, n * call.top_k, 1, m, k, k, m, m), inner, rows, Activation.NONE)
    rest = LAYER.pack(
        *(objects().address(kernel.code(role)) for role in ("gate_up", "down")),
        *(n, call.top_k, ldb, ldd),
        *(types.get("ids", DataType.I64).bytes, SHARE_TYPES[types.get("shares", DataType.F32)]),
        *(call.b, call.address("ids"), call.address("shares"), call.d, places),
    )
    return first + second + rest
