"""The general matrix product with its epilogue, as `ProblemType` defines it."""

from gemmsmith.ops.gemm.description import flops, full, operands, probe, traffic, trial_call, unsupported
from gemmsmith.ops.gemm.edges import edge_cases
from gemmsmith.ops.gemm.reference import expect

__all__ = ["edge_cases", "expect", "flops", "full", "operands", "probe", "traffic", "trial_call", "unsupported"]
