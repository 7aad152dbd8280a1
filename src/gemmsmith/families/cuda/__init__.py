"""CUDA C++ kernels for sm_90, compiled by NVRTC."""

from gemmsmith.core.arch import Arch
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution

RANK = 1
FEATURES = frozenset(
    ("gemm", "linear", "gated", "more_activations", "conj_a", "conj_b", "bias", "activation", "scale_ab")
) | {"grouped", "moe", "fp8_block", "int8", "int4", "mxfp4"}
TEMPLATES = "cuda"


def builds_for(arch: Arch) -> bool:
    return arch.name == "sm_90"


def branch(problem: ProblemType) -> str:
    return "moe" if problem.op == "moe" else ""


def solution_branch(solution: Solution) -> str:
    return "direct" if solution.option("DirectRead") else ""
