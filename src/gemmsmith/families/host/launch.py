"""Calls the host kernels. They take any size, stride and alignment, and keep their own scratch memory."""

from __future__ import annotations

import struct

from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.devices.host import objects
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
    addresses = {code.role: objects().address(code) for code in kernel.objects}
    parts = (addresses.get(role, 0) for role in PARTS)
    arguments = PLAN.pack(*parts, device.info.compute_units, *settings(kernel.solution)) + CALL.pack(
        *call.size,
        *(call.stride_a, call.stride_b, call.stride_c, call.stride_d),
        *(kernel.problem.trans_a, kernel.problem.trans_b, call.along_n, call.activation),
        *(call.alpha.real, call.beta.real, *call.activation_arguments),
        *(call.a, call.b, call.c, call.d, call.bias),
    )
    return (Launch(kernel.code("driver"), arguments),)
