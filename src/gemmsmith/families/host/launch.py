"""Calls the host kernels. They take any size, stride and alignment, and keep their own scratch memory."""

from __future__ import annotations

import ctypes
import struct
from dataclasses import replace

from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.devices.host import objects, require_success
from gemmsmith.families.host.parameters import PARAMETERS

ABIS = (1,)
# gemmsmith_plan of kernels/cpu/plan.h, then gemmsmith_call of abi.h.
PARTS = ("gemm", "edge", "pool")
OPTIONS = tuple(name for name, parameter in PARAMETERS.items() if parameter.at_launch)
PLAN = struct.Struct(f"3P2q{len(OPTIONS)}q")
CALL = struct.Struct("16q4d5P")


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    return "a gated layer needs an even M" if problem.gated and call.size.m % 2 else None


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    return 0


def settings(solution: Solution) -> tuple[int, ...]:
    """The fields of a plan that follow its thread count."""
    return solution.split_k, *map(solution.option, OPTIONS)


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    return (Launch(kernel.code("driver"), arguments_of(kernel, call, device)),)


def arguments_of(kernel: Kernel, call: Call, device: Device) -> bytes:
    """The plan and the call."""
    addresses = {code.role: objects().address(code) for code in kernel.objects}
    if kernel.solution.option("Panels"):
        addresses["edge"] = call.packed  # they share a field
    parts = (addresses.get(role, 0) for role in PARTS)
    return PLAN.pack(*parts, device.info.compute_units, *settings(kernel.solution)) + CALL.pack(
        *call.size,
        *(call.stride_a, call.stride_b, call.stride_c, call.stride_d),
        *(kernel.problem.trans_a, kernel.problem.trans_b, call.along_n, call.activation),
        *(call.alpha.real, call.beta.real, *call.activation_arguments),
        *(call.a, call.b, call.c, call.d, call.bias),
    )


def packed_bytes(kernel: Kernel, m: int, k: int) -> int:
    if kernel.problem.op != "linear" or kernel.problem.weights or not kernel.solution.option("Panels"):
        return 0
    size_of = objects().load(kernel.code("driver"))["gemmsmith_packed_bytes"]
    size_of.restype, size_of.argtypes = ctypes.c_long, [ctypes.c_long] * 2
    return size_of(m, k)


def pack(kernel: Kernel, call: Call, device: Device, by_columns: bool = False) -> None:
    (launch,) = launches(replace(kernel, problem=replace(kernel.problem, trans_a=not by_columns)), call, device)
    require_success(objects().load(launch.code).gemmsmith_pack(launch.arguments))
