"""The kernel that rounds x to e4m3 before a block-scaled product: its arguments and launch."""

from __future__ import annotations

from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.devices.base import Launch
from gemmsmith.families.quantised_x import GROUP, pieces, pitch
from gemmsmith.families.triton.variant import ALIGNMENT, INT, UNALIGNED_B, Field, Signature, Variant, pack

PIECES = 16  # of GROUP values, for one workgroup
ROLES = ("quantise", "recode")  # for an x in bf16 or f16, and for one that is given as e4m3


def signature(variant: Variant, given: bool) -> Signature:
    dtype = DataType.I8 if given else variant.problem.b
    multiple = ALIGNMENT // dtype.bytes if variant.aligned(UNALIGNED_B) else 1
    return {
        "x": {"pointer": Field(dtype, True, multiple * dtype.bytes), "ld": Field(DataType.I64, multiple=multiple)},
        "codes": {"pointer": Field(DataType.I8, True, ALIGNMENT), "scales": Field(DataType.F32, True)},
        "size": {"tokens": INT, "groups": INT},
    }


def constants(variant: Variant, given: bool) -> dict[str, Any]:
    return {"GROUP": GROUP, "PIECES": PIECES, "GIVEN": given, "CODE": variant.stored[1]}


def refusal(variant: Variant, call: Call) -> str | None:
    x = signature(variant, any(call.b_scale_steps))["x"]
    if call.b % x["pointer"].multiple or pitch(call) % x["ld"].multiple:
        return "the address and leading dimension of B must be multiples of 16 bytes"
    return "B has more than 2^30 groups" if pieces(call) > 2**30 else None


def launch(kernel: Kernel, call: Call, dependent: bool) -> Launch:
    given, n, k = any(call.b_scale_steps), call.size.n, call.size.k
    values = {
        "x": {"pointer": call.b, "ld": pitch(call)},
        "codes": {"pointer": call.workspace, "scales": call.workspace + n * k},
        "size": {"tokens": n, "groups": k // GROUP},
    }
    arguments = pack(signature(Variant(kernel.problem, kernel.solution), given), values)
    return Launch(kernel.code(ROLES[given]), arguments, -(-pieces(call) // PIECES), dependent=dependent)
