"""What the Triton family cannot compute, and which of its solutions are not worth compiling."""

from __future__ import annotations

from gemmsmith.core.arch import Arch
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import group_of, quantises_x
from gemmsmith.families.base import Target
from gemmsmith.families.triton.source import multiplied
from gemmsmith.families.triton.variant import UNALIGNED_A, UNALIGNED_B, UNALIGNED_D, Variant

LARGEST_SIDE = 1024
DIRECT_PADDING = 1 / 32
AMPERE = ("sm_80", "sm_86")


def unsupported(problem: ProblemType, target: Target) -> str | None:
    arch, inputs = target.arch, (problem.a, problem.b, problem.mac_a, problem.mac_b)
    types = {*inputs, problem.dest, problem.aux or problem.dest, *problem.bias_types}
    types |= {DataType.F8} if quantises_x(problem) else set()
    absent = {DataType.I8X4, DataType.I64}
    if arch.backend == "cuda":
        absent |= {DataType.F8_FNUZ, DataType.BF8_FNUZ} | ({DataType.F8} if arch.name in AMPERE else set())
    if missing := sorted(map(str, types & absent)):
        return f"{missing[0]} data on {arch.name}"
    if DataType.I32 in inputs:
        return "i32 inputs"
    if problem.mac_a.accumulator != problem.mac_b.accumulator:
        return f"{problem.mac_a} multiplied by {problem.mac_b}"
    if problem.scalar.is_integer and not problem.mac_a.is_integer:
        return f"{problem.mac_a} summed as integers"
    if problem.compute.bytes > problem.mac_a.accumulator.bytes:
        return f"{problem.mac_a} summed in {problem.compute}"
    if any(dtype.is_complex for dtype in types):
        fused = problem.bias, problem.activation, problem.scale_ab, problem.scale_cd, problem.alpha_vector, problem.amax
        if len(types) > 1 or any(fused) or problem.aux:
            return "complex data with mixed types, bias, activation, scales, E or amax"
    return None


def least_depth(problem: ProblemType, arch: Arch) -> int:
    """The K of the deepest matrix instruction that the compiler may pick for the type."""
    size = multiplied(problem, arch)[0].bytes
    return max(32 // size, 8 if arch.wavefront == 64 else 16)


def lds_bytes(problem: ProblemType, solution: Solution, arch: Arch) -> int:
    """What the tiles in flight take. AMD's pipeline, and NVIDIA's before wgmma, hold one step in registers."""
    variant = Variant(problem, solution)
    direct = solution.option("DirectToLds") or (arch.name == "sm_90" and not variant.gemv)
    buffers = solution.stages if direct else max(solution.stages - 1, 1)
    operands = zip(variant.sides, variant.depths, variant.stored, strict=True)
    step = sum(sum(side) * depth * dtype.bytes for side, depth, dtype in operands)
    return 0 if variant.gemv and arch.backend == "hip" else buffers * step


def accumulator_registers(problem: ProblemType, solution: Solution, arch: Arch) -> int:
    variant = Variant(problem, solution)
    sums = sum(variant.sides[0]) * sum(variant.sides[1]) * (solution.depth_u if variant.gemv else 1)
    sums *= 1 + variant.promoted
    return sums * variant.parts * variant.sum_type.bytes // (4 * solution.waves * arch.wavefront)


def register_limit(solution: Solution, arch: Arch) -> int:
    """Vector registers that a thread can have: wavefronts on one SIMD share its file."""
    sharing = max(solution.waves // 4, 1)
    return 512 // sharing if arch.wavefront == 64 else min(256, (512 if arch.backend == "cuda" else 1536) // sharing)


def reject(problem: ProblemType, solution: Solution, target: Target) -> str | None:
    variant = Variant(problem, solution)
    rules = (_geometry, _gate, _groups, _weights, _hardware, _tma, _resources)
    return next((reason for rule in rules if (reason := rule(variant, target.arch))), None)


def _is_power_of_two(count: int) -> bool:
    return count > 0 and count & (count - 1) == 0


def _geometry(variant: Variant, arch: Arch) -> str | None:
    solution = variant.solution
    if not all(0 < side <= LARGEST_SIDE for side in variant.tile):
        return f"a macro tile's sides must be from 1 to {LARGEST_SIDE}"
    if not _is_power_of_two(solution.waves) or solution.waves * arch.wavefront > 1024:
        return "the wavefronts must be a power of two, with at most 1024 threads"
    if not _is_power_of_two(solution.depth_u) or solution.depth_u < least_depth(variant.problem, arch):
        return f"DepthU must be a power of two, and at least {least_depth(variant.problem, arch)}"
    if variant.gemv and not all(map(_is_power_of_two, variant.tile)):
        return "a tile one element wide must be a power of two long"
    if solution.stages < 1 or solution.split_k < 1:
        return "PrefetchGlobalRead must be at least 0, and GlobalSplitU at least 1"
    return None


def _gate(variant: Variant, arch: Arch) -> str | None:
    if variant.problem.gated and variant.solution.tile_m % 2:
        return "a gated tile needs an even MacroTile0"
    if variant.problem.gated and variant.schedule in ("split", "stream") and len(variant.sides[0]) > 1:
        return "with GlobalSplitU or StreamK, a gated tile's MacroTile0 must be a power of two"
    return None


def _groups(variant: Variant, arch: Arch) -> str | None:
    if variant.grouped and (variant.schedule in ("persistent", "stream") or variant.solution.option("TMA") == 2):
        return "a grouped GEMM has no PersistentKernel or StreamK, and TMA cannot store a tile that a group ends in"
    if variant.solution.option("SecondSplit"):
        return "SecondSplit is for an expert layer"
    if variant.gathered and not _whole(variant):
        return "an expert layer needs a tile whose sides are powers of two, from 16"
    return None


def _weights(variant: Variant, arch: Arch) -> str | None:
    problem, solution = variant.problem, variant.solution
    if problem.weights and (not _whole(variant) or solution.option("Repack")):
        return "quantised weights need a tile whose sides are powers of two, from 16, and no Repack"
    if variant.promoted and solution.depth_u > group_of(problem):
        return f"sums are promoted for each block, so DepthU must be at most {group_of(problem)}"
    return None


def _whole(variant: Variant) -> bool:
    return not variant.gemv and variant.sides == tuple((side,) for side in variant.tile)


def _hardware(variant: Variant, arch: Arch) -> str | None:
    for name in ("TMA", "DependentLaunch"):
        if variant.solution.option(name) and arch.name != "sm_90":
            return f"{name} needs sm_90"
    if variant.solution.option("DirectToLds") and arch.name != "gfx950":
        return "DirectToLds needs gfx950"
    if variant.solution.instruction not in ((0, 16, 32) if arch.wavefront == 64 else (0, 16)):
        return f"{arch.name} has no matrix instruction of side {variant.solution.instruction}"
    return None


def _tma(variant: Variant, arch: Arch) -> str | None:
    if not variant.tma:
        return None
    if variant.parts == 2 or not _whole(variant):
        return "TMA needs real data and a tile whose sides are powers of two, from 16"
    if not variant.aligned(UNALIGNED_A | UNALIGNED_B | UNALIGNED_D * ("d" in variant.boxes)):
        return "TMA needs aligned operands"
    if any(box.swizzle < 32 or box.lines < 8 for box in variant.boxes.values()):
        return "TMA needs boxes of at least 8 lines of 32 bytes"
    return None


def _resources(variant: Variant, arch: Arch) -> str | None:
    problem, solution = variant.problem, variant.solution
    if (needed := lds_bytes(problem, solution, arch)) > arch.lds_bytes:
        return f"needs {needed} bytes of LDS, and there are {arch.lds_bytes}"
    if solution.option("DirectToLds") and needed * (1 + DIRECT_PADDING) > arch.lds_bytes:
        return f"needs more than {arch.lds_bytes} bytes of LDS, with the padding of DirectToLds"
    if (needed := accumulator_registers(problem, solution, arch)) >= register_limit(solution, arch):
        return f"the accumulators alone take {needed} registers a thread"
    return None
