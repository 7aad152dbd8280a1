"""C micro-kernels, one for each register tile, under two drivers and one pool of threads.

Blocking, packing, orientation and the division between threads are passed at launch, and transposes are strides, so a
dozen objects serve every solution of a data type. One driver multiplies f32 and f64 matrices as they lie. The other
multiplies packed panels: those of a linear layer's weight, and of any matrix of a narrower type.
"""

from gemmsmith.core.arch import Arch

RANK = 2
FEATURES = frozenset(("gemm", "linear", "gated", "conj_a", "conj_b", "bias", "activation", "more_activations"))
TEMPLATES = "cpu"


def builds_for(arch: Arch) -> bool:
    return arch.backend == "host"
