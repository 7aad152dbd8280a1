"""Predicates, workspace and launches of an expert layer. None of them depends on the routing."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families.triton import launch as gemm
from gemmsmith.families.triton.moe.parts import COMBINED, ORDER, combine_signature, gemms
from gemmsmith.families.triton.variant import pack, padded
from gemmsmith.ops.moe.description import FLOATS


class Scratch(NamedTuple):
    """Addresses in the workspace. A pair is a token with one of its experts, and its place is its rank by expert."""

    offsets: int  # the place after each expert's last
    lines: int  # the token at each place
    places: int  # of each pair; -1 where its expert is outside the range
    inner: int  # the gated product at each place
    results: int  # the expert's result at each place
    rest: int  # for the GEMMs


def refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    variants, calls = gemms(problem, solution), _calls(call, _scratch(problem, call, 0))
    if max(call.size.n * _blocks(call), calls["gemm"].size.n) > gemm.LARGEST_COUNT:
        return "the number of tokens needs more than 31 bits"
    d = combine_signature(variants["down"])["d"]
    if call.d % d["pointer"].multiple or _ldd(call) % d["ld"].multiple:
        return "the address and leading dimension of D must be multiples of 16 bytes"
    reasons = (gemm.refusal(one.problem, one.solution, calls[role]) for role, one in variants.items())
    return next(filter(None, reasons), None)


def workspace(problem: ProblemType, solution: Solution, call: Call, compute_units: int) -> int:
    scratch, variants = _scratch(problem, call, 0), gemms(problem, solution).items()
    calls = _calls(call, scratch)
    slots = (gemm.workspace(one.problem, one.solution, calls[role], compute_units) for role, one in variants)
    return scratch.rest + max(slots)


def launches(kernel: Kernel, call: Call, device: Device) -> tuple[Launch, ...]:
    variants, scratch = gemms(kernel.problem, kernel.solution), _scratch(kernel.problem, call, call.workspace)
    calls, types = _calls(call, scratch), dict(call.types)
    routing = scratch._asdict() | {name: call.address(name) for name in ("ids", "shares")}
    routing |= {"pairs": call.size.n * call.top_k, "top_k": call.top_k, "experts": call.experts}
    routing["wide"] = int(types.get("ids", DataType.I64) is DataType.I64)
    routing["share_type"] = FLOATS.index(types.get("shares", DataType.F32))
    values = {
        "routing": routing,
        "target": routing,
        "results": {"pointer": scratch.results, "ld": call.size.k},
        "d": {"pointer": call.d, "ld": _ldd(call), "length": call.size.k, "blocks": _blocks(call)},
    }
    found = [Launch(kernel.code("order"), pack(ORDER, values), call.experts)]
    for role, one in variants.items():
        found += gemm.launches(replace(kernel, problem=one.problem, solution=one.solution), calls[role], device, role)
    arguments = pack(combine_signature(variants["down"]), values)
    found.append(Launch(kernel.code("combine"), arguments, call.size.n * _blocks(call)))
    return tuple(one._replace(dependent=bool(kernel.solution.option("DependentLaunch"))) for one in found)


def _ldd(call: Call) -> int:
    return call.size.ldd if call.size.n > 1 else call.size.k


def _blocks(call: Call) -> int:
    return -(-call.size.k // COMBINED)


def _scratch(problem: ProblemType, call: Call, address: int) -> Scratch:
    pairs, width = call.size.n * call.top_k, problem.dest.bytes
    sizes = 4 * call.experts, 4 * pairs, 4 * pairs, pairs * call.size.m * width, pairs * call.size.k * width
    return Scratch(*accumulate(map(padded, sizes), initial=address))


def _calls(call: Call, scratch: Scratch) -> dict[str, Call]:
    """Of the two GEMMs, by role."""
    (m, n, _, k), pairs = call.size[:4], call.size.n * call.top_k
    shared = call._replace(alpha=1.0, beta=0.0, workspace=scratch.rest)
    shared = shared.at({"offsets": scratch.offsets, "lines": scratch.lines})
    first = Size(2 * m, pairs, 1, k, m, m, k, call.size.ldb if n > 1 else k)
    down = {"a": call.address("down"), "a_scales": call.address("down_scales"), "b": scratch.inner}
    return {
        "gemm": shared._replace(size=first, d=scratch.inner),
        "down": shared._replace(size=Size(k, pairs, 1, m, k, k, m, m), d=scratch.results).at(down),
    }
