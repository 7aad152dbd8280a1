"""CUDA C++ kernels for sm_90, compiled by NVRTC."""

from gemmsmith.core.arch import Arch

RANK = 1
FEATURES = frozenset(
    ("gemm", "linear", "gated", "more_activations", "conj_a", "conj_b", "bias", "activation", "scale_ab")
)
TEMPLATES = "cuda"


def builds_for(arch: Arch) -> bool:
    return arch.name == "sm_90"
