"""What the CUDA family cannot compute, and which of its solutions cannot be built."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.cuda.variant import FORMATS, PTX_TYPES, REGISTERS, Variant, cluster_of, item_bytes


def unsupported(problem: ProblemType, target: Target) -> str | None:
    inputs_fit = problem.a in PTX_TYPES and (problem.a == problem.b or (problem.a.is_fp8 and problem.b in PTX_TYPES))
    features = {
        "these input types": not inputs_fit or problem.a.bytes != problem.b.bytes,
        "inputs that are converted": (problem.a, problem.b) != (problem.mac_a, problem.mac_b),
        "8-bit floats in a layout other than TN": problem.a.is_fp8 and problem.transposes != "TN",
        "an output that is not bf16 or f16": problem.dest not in FORMATS[1:],
        "a quantised weight with an output of another type than x": problem.weights and problem.dest != problem.b,
        "groups of 8-bit floats, or of a transposed B": problem.op == "grouped"
        and (problem.a.is_fp8 or problem.trans_b),
        "this bias type": not set(problem.bias_types) <= set(FORMATS),
    }
    return next((name for name, present in features.items() if present), None)


def reject(problem: ProblemType, solution: Solution, target: Target) -> str | None:
    variant, cluster = Variant(problem, solution), cluster_of(solution)
    (rows, columns), ping_pong = variant.tile, solution.option("PingPong")
    if solution.waves not in REGISTERS or (ping_pong and solution.waves != 8):
        return "it needs 4, 8 or 12 warps, and 8 for PingPong"
    as_launched, consumer, _ = variant.register_limits  # the compiler fits each instruction into the former
    faults = {
        "the rows are no multiple of 16 a warp, up to 256": rows % (16 * variant.tile_warps) or not 0 < rows <= 256,
        "the columns are no multiple of 16 (8 if swapped), up to 256": columns % (8 if variant.swap else 16)
        or not 0 < columns <= 256,
        "DepthU is no multiple of 128 bytes": solution.depth_u * item_bytes(problem) % 128 or not variant.slabs,
        "groups, and weights that are unpacked, need SwapOperands and no ClusterN": (variant.groups or variant.codes)
        and (not variant.swap or cluster[1] > 1),
        "groups are cut along K only by StreamK 2": variant.groups and (solution.split_k > 1 or solution.stream_k == 1),
        "unpacking needs a DepthU that is a power of two, and for mxfp4 at least 128": variant.codes
        and (solution.depth_u.bit_count() > 1 or (problem.weights == "mxfp4" and solution.depth_u < 128)),
        "a gated tile that is not swapped needs columns in multiples of 32": problem.gated
        and not variant.swap
        and columns % 32,
        "a cluster is two workgroups, of 16 columns or more": cluster != (1, 1)
        and (columns < 16 or sorted(cluster) != [1, 2]),
        "OverlapEpilogue excludes PingPong and direct stores": solution.option("OverlapEpilogue")
        and (ping_pong or not variant.staged),
        "StagedStore needs SwapOperands": solution.option("StagedStore") and not variant.swap,
        "it needs 2 to 32 stages": not 2 <= solution.stages <= 32,
        "StreamK is 0, 1 or 2, and excludes GlobalSplitU": solution.stream_k not in (0, 1, 2)
        or (solution.stream_k and solution.split_k > 1),
        "the tile exceeds the registers": variant.registers > consumer or columns // 2 + 26 > as_launched,
        "the stages exceed shared memory": variant.shared_bytes(1) > target.arch.lds_bytes,
    }
    return next((reason for reason, found in faults.items() if found), None)
