"""Solutions of the CUDA family, one for each technique, and the layers that they are tried on."""

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.formats.workloads.projections import Experts, Projection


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


def projection(weights, dtype=DataType.BF16, activation="", group_size=0):
    layer = Projection(dtype, (256,), 256, True, activation, True, weights=weights, group_size=group_size)
    return layer.call(1)[0]


def experts(weights="", dtype=DataType.BF16, count=24):
    return Experts(dtype, count, 4, 128, 128, weights=weights).call(1)[0]


def direct(tile_m, tile_n, depth_u, waves, stages):
    return solution(tile_m, tile_n, depth_u, waves, stages, SwapOperands=1, DirectRead=1)


F16, GROUPED = DataType.F16, ProblemType.of(DataType.BF16, trans_a=True, batched=False, op="grouped", experts=40)
SCALED = ProblemType.of(F16, DataType.BF16, trans_a=True, bias=2, bias_types=(DataType.BF16,), scale_ab="Vector")
NARROW, WIDE = solution(128, 16, 256, 8, 3, SwapOperands=1), solution(128, 192, 128, 8, 3, **STAGED, ClusterM=2)
LAYERS = {
    "int4": (projection("int4", group_size=32), NARROW),
    "int4_wide_gated": (projection("int4", F16, "swiglu"), WIDE),
    "int4_two_blocks": (projection("int4", group_size=64), solution(256, 48, 128, 8, 4, **STAGED, OverlapEpilogue=1)),
    "int8_gated": (projection("int8", activation="geglu"), NARROW),
    "int8_wide": (projection("int8", F16), solution(192, 112, 64, 12, 4, **STAGED)),
    "mxfp4": (projection("mxfp4", F16, "gelu"), NARROW),
    "mxfp4_wide": (projection("mxfp4"), WIDE),
    "fp8": (projection("fp8_block"), solution(64, 24, 256, 4, 5, SwapOperands=1)),
    "fp8_gated": (projection("fp8_block", F16, "swiglu"), solution(128, 64, 128, 8, 4, **STAGED)),
    "fp8_across_blocks": (projection("fp8_block"), solution(144, 128, 128, 8, 4, ClusterN=2)),
    "fp8_three_groups": (projection("fp8_block", activation="swiglu"), solution(96, 192, 128, 12, 4, ClusterM=2)),
    "fp8_deep": (projection("fp8_block"), solution(64, 128, 256, 8, 3, OverlapEpilogue=1)),
    "direct": (projection("", F16, "relu"), direct(16, 8, 256, 8, 4)),
    "direct_gemm": (SCALED, direct(32, 16, 512, 16, 2)),
    "direct_gated": (projection("", activation="swiglu"), direct(64, 16, 128, 4, 2)),
    "direct_int4": (projection("int4", group_size=32), direct(32, 8, 2048, 16, 1)),
    "direct_int4_gated": (projection("int4", F16, "geglu"), direct(32, 16, 256, 2, 2)),
    "direct_int8_gated": (projection("int8", activation="swiglu"), direct(32, 8, 256, 4, 2)),
    "direct_fp8": (projection("fp8_block"), direct(32, 8, 1024, 8, 2)),
    "direct_fp8_gated": (projection("fp8_block", F16, "swiglu"), direct(32, 16, 512, 4, 1)),
    "direct_mxfp4": (projection("mxfp4"), direct(16, 16, 1024, 8, 1)),
    "grouped": (GROUPED, solution(64, 16, 128, 4, 6, SwapOperands=1)),
    "grouped_wide": (GROUPED, solution(128, 256, 64, 8, 4, **STAGED, ClusterM=2)),
    "moe": (experts(dtype=F16), solution(128, 16, 128, 8, 4, SwapOperands=1)),
    "moe_wide": (experts(count=70), solution(128, 192, 64, 8, 4, **STAGED, OverlapEpilogue=1, ClusterM=2)),
    "moe_fp8": (experts("fp8_block"), NARROW),
    "moe_int4": (experts("int4"), solution(128, 64, 128, 8, 4, **STAGED)),
    "moe_mxfp4": (experts("mxfp4"), NARROW),
}
