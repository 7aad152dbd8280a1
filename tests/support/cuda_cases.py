"""Solutions of the CUDA family, one for each technique, and the linear problems that they are tried on."""

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution


def solution(tile_m, tile_n, depth_u, waves, stages, **options):
    return Solution("cuda", tile_m, tile_n, depth_u, waves, stages=stages).with_options(**options)


STAGED = {"SwapOperands": 1, "StagedStore": 1}
TECHNIQUES = {
    "plain": solution(80, 64, 128, 4, 3),
    "overlap": solution(256, 128, 64, 8, 4, OverlapEpilogue=1, ClusterN=2),
    "two_blocks": solution(112, 256, 64, 8, 4, ClusterM=2),
    "three_groups": solution(96, 192, 64, 12, 4, OverlapEpilogue=1),
    "ping_pong": solution(160, 128, 64, 8, 5, PingPong=1, ClusterN=2),
    "swapped": solution(128, 24, 128, 8, 3, SwapOperands=1),
    "swapped_wide": solution(256, 80, 64, 8, 4, SwapOperands=1, ClusterM=2),
    "staged": solution(128, 152, 64, 8, 4, **STAGED, OverlapEpilogue=1, ClusterM=2),
    "staged_two_blocks": solution(256, 72, 64, 8, 4, **STAGED, ClusterN=2),
    "staged_ping_pong": solution(64, 144, 128, 8, 3, **STAGED, PingPong=1),
}
LAYER = {"op": "linear", "trans_a": True, "batched": False, "activation": True, "more_activations": True, "bias": 1}
LINEAR = {
    "linear": ProblemType.of(DataType.F16, bias_types=(DataType.F16,), **LAYER),
    "gated": ProblemType.of(DataType.BF16, bias_types=(DataType.BF16,), gated=True, **LAYER),
}
