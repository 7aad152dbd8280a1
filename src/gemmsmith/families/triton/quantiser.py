"""The kernel that rounds x to e4m3 before a block-scaled product: its arguments, workspace and launch."""

from __future__ import annotations

from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.weights import FORMATS
from gemmsmith.devices.base import Launch
from gemmsmith.families.triton.variant import ALIGNMENT, INT, UNALIGNED_B, Field, Signature, Variant, pack, padded

GROUP = FORMATS["fp8_block"].groups[0]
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
    if call.b % x["pointer"].multiple or _ld(call) % x["ld"].multiple:
        return "the address and leading dimension of B must be multiples of 16 bytes"
    return "B has more than 2^30 groups" if _pieces(call) > 2**30 else None


def nbytes(call: Call) -> int:
    return padded(_pieces(call) * (GROUP + 4))


def quantised(call: Call, address: int) -> Call:
    """The call that reads what the kernel has written at this address, with its workspace after that."""
    n, k = call.size.n, call.size.k
    if not any(call.b_scale_steps):
        call = call._replace(b_scale_steps=(1, n)).at({"b_scales": address + n * k})
    return call._replace(b=address, size=call.size._replace(ldb=k), workspace=address + nbytes(call))


def launch(kernel: Kernel, call: Call, dependent: bool) -> Launch:
    given, n, k = any(call.b_scale_steps), call.size.n, call.size.k
    values = {
        "x": {"pointer": call.b, "ld": _ld(call)},
        "codes": {"pointer": call.workspace, "scales": call.workspace + n * k},
        "size": {"tokens": n, "groups": k // GROUP},
    }
    arguments = pack(signature(Variant(kernel.problem, kernel.solution), given), values)
    return Launch(kernel.code(ROLES[given]), arguments, -(-_pieces(call) // PIECES), dependent=dependent)


def _ld(call: Call) -> int:
    return call.size.ldb if call.size.n > 1 else call.size.k


def _pieces(call: Call) -> int:
    return call.size.n * (call.size.k // GROUP)
