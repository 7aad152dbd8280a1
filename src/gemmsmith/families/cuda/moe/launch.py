"""Predicates, workspace and launches of an expert layer. None of them depends on the routing."""

from __future__ import annotations

import struct
from dataclasses import replace

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families.cuda import launch as gemm
from gemmsmith.families.cuda.moe.parts import COMBINERS, gemms
from gemmsmith.families.cuda.variant import FORMATS
from gemmsmith.families.expert_layer import Scratch, gemm_calls, result_pitch

ORDER, COMBINE = struct.Struct("=4Q4I"), struct.Struct("=4Qq4I")


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    if call.d % 16 or result_pitch(call) % 8 or call.size.k % 8:
        return "the address, leading dimension and rows of D must be multiples of 16 bytes"
    if call.size.n * _blocks(call) > gemm.INDEX_LIMIT:
        return "the number of tokens needs more than 31 bits"
    variants, calls = gemms(problem, solution), gemm_calls(call, Scratch.of(problem, call))
    reasons = (gemm.refusal(one.problem, one.solution, calls[role]) for role, one in variants.items())
    return next(filter(None, reasons), None)


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    scratch, variants = Scratch.of(problem, call), gemms(problem, solution).items()
    calls = gemm_calls(call, scratch)
    slots = (gemm.workspace(one.problem, one.solution, calls[role], compute_units) for role, one in variants)
    return scratch.rest + max(slots)


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    scratch, types, blocks = Scratch.of(kernel.problem, call, call.workspace), dict(call.types), _blocks(call)
    calls, pairs = gemm_calls(call, scratch), call.size.n * call.top_k
    wide, share_format = types.get("ids") is not DataType.I32, FORMATS.index(types.get("shares", DataType.F32))
    sorting = ORDER.pack(call.address("ids"), *scratch[:3], wide, pairs, call.top_k, call.experts)
    found = [Launch(kernel.code("order"), sorting, call.experts)]
    for role, one in gemms(kernel.problem, kernel.solution).items():
        found += gemm.launches(replace(kernel, problem=one.problem, solution=one.solution), calls[role], device, role)
    addresses = scratch.results, call.d, scratch.places, call.address("shares")
    summing = COMBINE.pack(*addresses, result_pitch(call) // 8, call.size.k // 8, blocks, call.top_k, share_format)
    found.append(Launch(kernel.code("combine"), summing, call.size.n * blocks))
    return tuple(one._replace(dependent=bool(kernel.solution.option("DependentLaunch"))) for one in found)


def _blocks(call: Call) -> int:
    return -(-call.size.k // (8 * COMBINERS))
