"""Triton kernels, compiled ahead of time: every GPU architecture, every type and every epilogue."""

from gemmsmith.core.arch import Arch
from gemmsmith.core.problem import ProblemType

RANK = 0
FEATURES = frozenset(
    ("gemm", "conj_a", "conj_b", "bias", "activation", "scale_ab", "scale_cd", "alpha_vector", "aux", "amax")
) | {"linear", "gated", "more_activations", "grouped", "moe", "fp8_block", "int8", "int4", "mxfp4"}
TEMPLATES = "triton"


def builds_for(arch: Arch) -> bool:
    return arch.backend != "host"


def branch(problem: ProblemType) -> str:
    return "moe" if problem.op == "moe" else ""
