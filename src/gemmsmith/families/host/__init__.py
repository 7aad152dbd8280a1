"""C micro-kernels, one for each register tile, under two drivers and one pool of threads.

Blocking, packing, orientation and the division between threads are passed at launch, and transposes are strides, so a
dozen objects serve every solution of a data type. One driver multiplies f32 and f64 matrices as they lie. The other
multiplies packed panels: those of a linear layer's weight, and of any matrix of a narrower type.
Quantised weights and experts have the folder `rows`.
"""

from gemmsmith.core.arch import Arch
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.weights import FORMATS

RANK = 2
OPERATIONS = ("gemm", "linear", "grouped", "moe")
FEATURES = frozenset((*OPERATIONS, *FORMATS, "gated", "conj_a", "conj_b", "bias", "activation", "more_activations"))
TEMPLATES = "cpu"


def builds_for(arch: Arch) -> bool:
    return arch.backend == "host"


def branch(problem: ProblemType) -> str:
    return "rows" if problem.weights or problem.op in ("grouped", "moe") else ""
