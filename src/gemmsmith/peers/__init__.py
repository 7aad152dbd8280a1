"""The libraries that we race, and which of them a shape's user runs today."""

from __future__ import annotations

from importlib.util import find_spec
from types import MappingProxyType

from gemmsmith.core.arch import Arch
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import ProblemType, Shape

# By backend, in the words of `Shape.source`.
PEERS = MappingProxyType(
    {"host": ("numpy", "pytorch"), "cuda": ("pytorch", "cublaslt"), "hip": ("hipblaslt", "rocblas", "pytorch")}
)
PEER_NAMES = tuple(sorted({name for names in PEERS.values() for name in names}))
TITLES = MappingProxyType(
    {"pytorch": "PyTorch", "hipblaslt": "hipBLASLt", "rocblas": "rocBLAS", "hipblas": "hipBLAS"}
    | {"cublaslt": "cuBLASLt", "mkl": "MKL", "onednn": "oneDNN"}
)


def on_tensors(problem: ProblemType) -> bool:
    """Whether PyTorch alone has its like, so that both sides are called on tensors."""
    return problem.op in ("grouped", "moe") or bool(problem.weights)


def peer_for(shape: Shape, arch: Arch, wanted: str | None = None) -> str:
    """The one that is `wanted`, or else the one that ran the shape, or else its likeliest stand-in."""
    offered, problem, case = PEERS[arch.backend], shape.problem, shape.case
    if wanted:
        if wanted not in offered:
            raise InputError(f"{wanted} cannot be raced on {arch.name}", f"Name {' or '.join(offered)} as the peer.")
        return wanted
    if arch.backend == "host" and not find_spec("torch"):
        return "numpy"
    if shape.source in offered and not on_tensors(problem):
        return shape.source
    if problem.op != "gemm":
        return "pytorch"
    if arch.backend == "host":  # PyTorch carries MKL and oneDNN, and numpy has no BLAS for the narrow types
        return "pytorch" if shape.source in ("mkl", "onednn") or problem.a.bytes < 4 else "numpy"
    fused = case.bias_type or case.activation or problem.scale_ab or problem.a.is_fp8
    return "cublaslt" if fused and arch.backend == "cuda" else offered[0]


def stood_in_for(shape: Shape, peer: str) -> str | None:
    """The title of what ran the shape, if that is known and is not the peer."""
    return None if shape.source in ("", peer) else TITLES.get(shape.source, shape.source)
