"""Which solutions cannot be built."""

from __future__ import annotations

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.cuda.direct.parts import residents, warp_depth


def reject(problem: ProblemType, solution: Solution, target: Target) -> str | None:
    if problem.op not in ("gemm", "linear") or problem.transposes != "TN" or problem.a.is_fp8:
        return "DirectRead is for a GEMM in TN or a linear layer, with 16-bit inputs or a quantised weight"
    if solution.tile_m % 16 or not 0 < solution.tile_m <= 16 * solution.waves <= 256 or solution.tile_n not in (8, 16):
        return "DirectRead needs up to 16 warps, a multiple of 16 rows up to 16 a warp, and 8 or 16 columns"
    others = {name for name, _ in solution.options} - {"DirectRead", "DependentLaunch"}
    depth = warp_depth(problem)
    faults = {
        "DirectRead needs SwapOperands, and no other option": others != {"SwapOperands"},
        "DirectRead does not cut tiles along K": solution.split_k > 1 or solution.stream_k,
        f"DirectRead needs a DepthU of {depth} a warp": solution.depth_u != depth * solution.waves,
        "the stages exceed the registers": not residents(problem, solution),
    }
    return next((reason for reason, found in faults.items() if found), None)
