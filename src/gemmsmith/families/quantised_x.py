"""Where a GPU's kernel leaves x, once it has rounded it to e4m3 for a block-scaled product."""

from __future__ import annotations

from gemmsmith.core.kernel import Call, padded
from gemmsmith.core.weights import FORMATS

GROUP = FORMATS["fp8_block"].groups[0]


def pieces(call: Call) -> int:
    """Of GROUP values, which share a scale."""
    return call.size.n * (call.size.k // GROUP)


def pitch(call: Call) -> int:
    return call.size.ldb if call.size.n > 1 else call.size.k


def nbytes(call: Call) -> int:
    return padded(pieces(call) * (GROUP + 4))


def quantised(call: Call, address: int) -> Call:
    """The call that reads the codes at this address and the scales after them, with its workspace after those."""
    n, k = call.size.n, call.size.k
    if not any(call.b_scale_steps):
        call = call._replace(b_scale_steps=(1, n)).at({"b_scales": address + n * k})
    return call._replace(b=address, size=call.size._replace(ldb=k), workspace=address + nbytes(call))
