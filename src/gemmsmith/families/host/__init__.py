"""C micro-kernels, one for each register tile, under one driver and one pool of threads.

Blocking, packing, orientation and the division between threads are passed at launch, and transposes are strides, so a
dozen objects serve every solution of a data type.
"""

from gemmsmith.core.arch import Arch

RANK = 2
FEATURES = frozenset(("gemm", "linear", "gated", "conj_a", "conj_b", "bias", "activation", "more_activations"))
TEMPLATES = "cpu"


def builds_for(arch: Arch) -> bool:
    return arch.backend == "host"
