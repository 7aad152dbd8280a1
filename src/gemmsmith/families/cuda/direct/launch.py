"""Calls to the kernel: predicates and arguments."""

from __future__ import annotations

import struct

from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families.cuda import launch
from gemmsmith.families.cuda.arguments import packed_arguments
from gemmsmith.families.cuda.direct.parts import piece, warp_depth
from gemmsmith.families.cuda.schedule import schedule
from gemmsmith.families.cuda.stored import Stored, operands
from gemmsmith.families.cuda.variant import Variant

OPERANDS = struct.Struct("=4Q2q4I")


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    if call.size.k % (step := warp_depth(problem)):
        return f"K must be a multiple of {step}"
    if call.size.batch > 1:
        return "it takes no batch"
    if not all(
        one.aligned and one.lines * one.ld * one.itemsize < 2**34 for one in _stored(Variant(problem, solution), call)
    ):
        return "A and B must be under 16 GiB, and their addresses and leading dimensions multiples of 16 bytes"
    return launch.refusal(problem, solution, call)


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    return 0


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    variant, k = Variant(kernel.problem, kernel.solution), call.size.k
    work = schedule(kernel.solution, call, device.info.compute_units)
    pitches = (one.ld * one.itemsize // 16 for one in _stored(variant, call))
    lengths = k // piece(kernel.problem), variant.word_k and k // variant.word_k
    x_scales = call.address("b_scales") if any(call.b_scale_steps) else 0
    addresses = call.a, call.b, call.address("a_scales"), x_scales
    arguments = OPERANDS.pack(*addresses, *call.b_scale_steps, *pitches, *lengths)
    arguments += packed_arguments(variant, call, device, work)
    return (Launch(kernel.code(), arguments, work.units, 1, bool(kernel.solution.option("DependentLaunch"))),)


def _stored(variant: Variant, call: Call) -> tuple[Stored, Stored]:
    """The kernel reads x as it is given."""
    a, b = operands(variant, call)
    return a, b._replace(itemsize=1 if any(call.b_scale_steps) else 2)
