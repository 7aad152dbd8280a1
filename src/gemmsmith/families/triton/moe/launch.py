"""Predicates, workspace and launches of an expert layer. None of them depends on the routing."""

from __future__ import annotations

from dataclasses import replace

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families.expert_layer import Scratch, gemm_calls, result_pitch
from gemmsmith.families.triton import launch as gemm
from gemmsmith.families.triton.moe.parts import COMBINED, ORDER, combine_signature, gemms
from gemmsmith.families.triton.variant import pack
from gemmsmith.ops.moe.description import FLOATS


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    variants, calls = gemms(problem, solution), gemm_calls(call, Scratch.of(problem, call))
    if max(call.size.n * _blocks(call), calls["gemm"].size.n) > gemm.LARGEST_COUNT:
        return "the number of tokens needs more than 31 bits"
    d = combine_signature(variants["down"])["d"]
    if call.d % d["pointer"].multiple or result_pitch(call) % d["ld"].multiple:
        return "the address and leading dimension of D must be multiples of 16 bytes"
    reasons = (gemm.refusal(one.problem, one.solution, calls[role]) for role, one in variants.items())
    return next(filter(None, reasons), None)


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    scratch, variants = Scratch.of(problem, call), gemms(problem, solution).items()
    calls = gemm_calls(call, scratch)
    slots = (gemm.workspace(one.problem, one.solution, calls[role], compute_units) for role, one in variants)
    return scratch.rest + max(slots)


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    variants, scratch = gemms(kernel.problem, kernel.solution), Scratch.of(kernel.problem, call, call.workspace)
    calls, types = gemm_calls(call, scratch), dict(call.types)
    routing = scratch._asdict() | {name: call.address(name) for name in ("ids", "shares")}
    routing |= {"pairs": call.size.n * call.top_k, "top_k": call.top_k, "experts": call.experts}
    routing["wide"] = int(types.get("ids", DataType.I64) is DataType.I64)
    routing["share_type"] = FLOATS.index(types.get("shares", DataType.F32))
    values = {
        "routing": routing,
        "target": routing,
        "results": {"pointer": scratch.results, "ld": call.size.k},
        "d": {"pointer": call.d, "ld": result_pitch(call), "length": call.size.k, "blocks": _blocks(call)},
    }
    found = [Launch(kernel.code("order"), pack(ORDER, values), call.experts)]
    for role, one in variants.items():
        found += gemm.launches(replace(kernel, problem=one.problem, solution=one.solution), calls[role], device, role)
    arguments = pack(combine_signature(variants["down"]), values)
    found.append(Launch(kernel.code("combine"), arguments, call.size.n * _blocks(call)))
    return tuple(one._replace(dependent=bool(kernel.solution.option("DependentLaunch"))) for one in found)


def _blocks(call: Call) -> int:
    return -(-call.size.k // COMBINED)
