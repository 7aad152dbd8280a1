"""A mixture of experts' layer after its router. M is an expert's intermediate size, K the hidden size, N the tokens.

    d[t] = sum over j of shares[t, j] * down[e] @ (activation(gate[e] @ b[t]) * (up[e] @ b[t])),  e = ids[t, j]

A is [experts, 2 M, K], the gate's rows first, and `down` [experts, K, M]. An id outside the range adds nothing. The
gated product, and each expert's result, may be rounded to D's type.
"""

from gemmsmith.ops.moe.description import (
    edge_cases,
    flops,
    full,
    operands,
    probe,
    traffic,
    trial_call,
    unsupported,
)
from gemmsmith.ops.moe.reference import expect

__all__ = ["edge_cases", "expect", "flops", "full", "operands", "probe", "traffic", "trial_call", "unsupported"]
