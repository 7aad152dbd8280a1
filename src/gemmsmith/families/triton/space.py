"""The Triton family's candidates for shapes that come with no parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from gemmsmith.core.arch import Arch
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.triton.rules import accumulator_registers, lds_bytes, least_depth, register_limit, reject
from gemmsmith.families.triton.variant import UNALIGNED_A, UNALIGNED_B, UNALIGNED_D, Variant, power_of_two, real


class Tile(NamedTuple):
    m: int
    n: int
    waves: int
    swap: int
    pipelines: tuple[tuple[int, int], ...]  # bytes along K, and stages


LARGE = 128 * 128  # tiles from this size on are for shapes that fill the device
MOST_WAVES_PER_EU = 4
SPLITS = (2, 3, 4, 6, 8, 12, 16, 32, 64, 128)

# wgmma takes 64 rows for each four warps, so the longer side of a skinny tile goes first.
HOPPER = (
    Tile(256, 128, 8, 1, ((128, 3), (128, 4))),
    Tile(128, 256, 8, 1, ((128, 3), (128, 4))),
    Tile(128, 128, 4, 1, ((128, 3), (128, 5))),
    Tile(128, 128, 8, 1, ((128, 4), (128, 6), (256, 3))),
    Tile(256, 64, 8, 0, ((128, 4), (128, 5))),
    Tile(128, 64, 8, 0, ((128, 4), (256, 4))),
    Tile(128, 64, 4, 1, ((128, 4), (128, 8), (256, 4))),
    Tile(64, 128, 4, 1, ((128, 4), (128, 8), (256, 4))),
    Tile(64, 64, 4, 1, ((128, 4), (256, 3), (256, 6))),
    Tile(128, 32, 4, 0, ((128, 5), (256, 5))),
    Tile(64, 32, 4, 0, ((128, 4), (256, 4), (256, 8))),
    Tile(32, 64, 4, 1, ((128, 4), (256, 4), (256, 8))),
    Tile(128, 16, 4, 0, ((128, 5), (256, 5))),
    Tile(64, 16, 4, 0, ((256, 3), (256, 5), (256, 8), (512, 5))),
    Tile(16, 64, 4, 1, ((256, 5),)),
)
# Unswapped, unpacked weights go to wgmma from their registers. Swapped and narrow, they are read a word at a time.
HOPPER_QUANTISED = (
    Tile(256, 128, 8, 0, ((128, 4),)),
    Tile(128, 256, 8, 0, ((128, 4),)),
    *(Tile(128, 128, 8, swap, ((128, 5), (256, 3), (256, 4), (256, 6))) for swap in (0, 1)),
    Tile(64, 128, 4, 0, ((128, 4), (256, 3))),
    *(Tile(m, n, 4, 1, ((256, 4), (256, 6))) for m, n in ((64, 128), (128, 64), (64, 64), (32, 64))),
    *(Tile(m, n, m // 16, 0, ((256, 4), (256, 7))) for m in (64, 128) for n in (64, 32)),
    *(Tile(m, 16, waves, 0, ((256, 5), (256, 9), (512, 4))) for m, waves in ((64, 4), (128, 4), (128, 8))),
    *(Tile(m, 16, 4, 1, ((256, 6), (512, 4))) for m in (32, 64, 128)),
)
AMPERE = (
    Tile(256, 128, 8, 1, ((64, 4), (128, 3))),
    Tile(128, 256, 8, 1, ((128, 3),)),
    *(Tile(m, n, 4, 1, ((64, 4), (128, 3), (128, 4))) for m, n in ((128, 128), (128, 64), (64, 128), (64, 64))),
    *(Tile(m, n, 4, 0, ((128, 5), (256, 4))) for m, n in ((128, 32), (64, 32), (32, 64), (64, 16), (16, 64))),
    Tile(32, 32, 2, 1, ((128, 4), (256, 4))),
)
AMD = (
    Tile(256, 256, 8, 1, ((64, 2), (128, 2))),
    *(Tile(m, n, 8, 1, ((128, 2), (256, 2))) for m, n in ((256, 192), (256, 128), (128, 256), (128, 128))),
    *(Tile(m, n, 4, 1, ((128, 2), (256, 2))) for m, n in ((192, 128), (128, 128), (128, 96), (128, 64), (64, 128))),
    *(Tile(m, n, 4, 1, ((128, 2), (256, 2), (512, 2))) for m, n in ((64, 64), (64, 32), (32, 64), (32, 32))),
    *(Tile(m, n, 4, 1, ((256, 2), (512, 2))) for m, n in ((128, 32), (128, 16), (64, 16), (16, 64))),
    Tile(32, 16, 2, 1, ((512, 2),)),
)
GEMV = ((4, 2048), (16, 1024))  # outputs, and bytes along K, for a matrix that is contiguous along K


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    arch = target.arch
    for kernel in (*_tiled(problem, arch), *_gemv(problem, arch)):
        shared = kernel.with_options(DependentLaunch=arch.name == "sm_90", WorkGroupMappingXCC=arch.dies // 2 * 2)
        for solution in _schedules(problem, shared, arch):
            if not reject(problem, solution, target):
                yield solution


def _tiled(problem: ProblemType, arch: Arch) -> Iterator[Solution]:
    wgmma = arch.name == "sm_90" and not problem.a.is_complex
    hopper = HOPPER_QUANTISED if problem.weights else HOPPER
    for tile in hopper if wgmma else AMPERE if arch.backend == "cuda" else AMD:
        for index, (line, stages) in enumerate(tile.pipelines):
            depth = max(line // max(problem.a.bytes, problem.b.bytes), least_depth(problem, arch))
            kernel = Solution("triton", tile.m, tile.n, depth, tile.waves, 16 * (arch.wavefront == 64), stages)
            kernel = kernel.with_options(
                Repack=not problem.weights, SwapOperands=tile.swap, KPack=2 * (arch.name in ("gfx90a", "gfx942"))
            )
            if 2 * accumulator_registers(problem, kernel, arch) > register_limit(kernel, arch) + 1:
                continue
            if _crowded(problem, kernel, arch):
                if problem.weights:  # no registers are left to unpack them in
                    continue
                kernel = kernel.with_options(KPack=0, EpilogueSlices=2)
            if wgmma:
                kernel = kernel.with_options(TMA=1)
            yield from _for_aligned(problem, kernel, wgmma)
            yield from _for_cdna(problem, kernel, arch) if arch.wavefront == 64 else ()
            if index == 0 and tile.m * tile.n <= LARGE:
                yield from _for_unaligned(kernel)


def _for_aligned(problem: ProblemType, kernel: Solution, wgmma: bool) -> Iterator[Solution]:
    area = kernel.tile_m * kernel.tile_n
    if wgmma and area > 64 * 64:
        yield kernel.with_options(TMA=2 - Variant(problem, kernel).grouped, EpilogueSlices=4 if area >= LARGE else 2)
    else:
        yield kernel
    if wgmma and area <= 64 * 64 and kernel.stages <= 5:
        yield kernel.with_options(TMA=0)


def _crowded(problem: ProblemType, kernel: Solution, arch: Arch) -> bool:
    """On CDNA, sums that take half the registers leave none for KPack, a whole epilogue, or stream-K's second path."""
    return arch.wavefront == 64 and 2 * accumulator_registers(problem, kernel, arch) >= register_limit(kernel, arch)


def _for_cdna(problem: ProblemType, kernel: Solution, arch: Arch) -> Iterator[Solution]:
    """The 32 x 32 instruction, registers for as many workgroups as the LDS holds, and gfx950's asynchronous copy."""
    area = kernel.tile_m * kernel.tile_n
    if area >= 64 * 64 and _takes_instruction_32(problem, kernel):
        yield replace(kernel, instruction=32)
    resident = arch.lds_bytes // lds_bytes(problem, kernel, arch)
    waves = min(resident * kernel.waves // 4, MOST_WAVES_PER_EU)
    if area >= 64 * 64 and resident > 1 and 3 * accumulator_registers(problem, kernel, arch) * waves <= 512:
        yield kernel.with_options(WavesPerEU=waves)
    if arch.name == "gfx950" and area >= 64 * 32 and not problem.a.is_complex:
        yield from (replace(kernel, stages=stages).with_options(DirectToLds=1) for stages in (2, 3))


def _for_unaligned(kernel: Solution) -> Iterator[Solution]:
    """A copy of A or B costs a launch, which small shapes avoid by loading single elements."""
    yield kernel.with_options(Unaligned=UNALIGNED_D)
    if kernel.tile_m * kernel.tile_n <= 64 * 64:
        for operands in (UNALIGNED_A, UNALIGNED_A | UNALIGNED_B):
            yield kernel.with_options(Unaligned=operands | UNALIGNED_D, TMA=0)


def _gemv(problem: ProblemType, arch: Arch) -> Iterator[Solution]:
    for (outputs, line), along_n in product(GEMV, (False, True)):
        depth = line // problem.a.bytes
        if not (not problem.trans_b if along_n else problem.trans_a):
            outputs, depth = outputs * 16, max(depth // 16, least_depth(problem, arch))
        tile = (1, outputs) if along_n else (outputs, 1)
        kernel = Solution("triton", *tile, depth, stages=4 if arch.backend == "cuda" else 2)
        yield kernel.with_options(Repack=1, Unaligned=UNALIGNED_D)


def _schedules(problem: ProblemType, kernel: Solution, arch: Arch) -> Iterator[Solution]:
    area = kernel.tile_m * kernel.tile_n
    groups = (1, 4, 8, 16, -8) if area >= LARGE else (8,)
    yield from (replace(kernel, group=group) for group in groups)
    splitting = kernel.with_options(TMA=min(kernel.option("TMA"), 1))
    yield from (replace(splitting, split_k=ways) for ways in SPLITS if ways * area <= 16 * LARGE)
    if area < 128 * 64 or kernel.option("Unaligned"):
        return
    resident = min(arch.lds_bytes // lds_bytes(problem, kernel, arch) or 1, 8 // kernel.waves)
    crowded = _crowded(problem, kernel, arch)
    for count in range(1, resident + 1) if not (crowded and arch.name != "gfx950") else ():
        yield from (replace(kernel, group=group).with_options(PersistentKernel=count) for group in groups)
        for tail in (0, 2, 4) if area >= LARGE and not crowded and not kernel.option("WavesPerEU") else ():
            yield replace(kernel, stream_k=3).with_options(PersistentKernel=count, StreamKTail=tail)


def fallback(problem: ProblemType, target: Target) -> Solution:
    side = 32 if problem.a.bytes > 4 else 64
    solution = Solution("triton", side, side, max(least_depth(problem, target.arch), 64 // problem.a.bytes, 16))
    return solution.with_options(Unaligned=UNALIGNED_A | UNALIGNED_B | UNALIGNED_D, WideOffsets=1)


def adopt(problem: ProblemType, solution: Solution, target: Target) -> Solution:
    """Keeps the macro tile and the division of work. Like Tensile's kernels, the result takes any size."""
    if solution.family == "triton":
        return solution
    arch = target.arch
    tile = (max(solution.tile_m, 2), max(solution.tile_n, 2))
    threads = min(power_of_two(solution.waves) * arch.wavefront, 1024)
    stream_k = 3 if solution.stream_k and not Variant(problem, solution).grouped else 0
    adopted = Solution(
        "triton",
        *tile,
        depth_u=max(power_of_two(solution.depth_u), least_depth(problem, arch)),
        waves=threads // arch.wavefront,
        instruction=_instruction(problem, solution, target),
        stages=min(max(solution.stages, 1), 3),
        split_k=1 if stream_k else max(solution.split_k, 1),
        stream_k=stream_k,
        group=solution.group or 1,
    ).with_options(Repack=1, Unaligned=UNALIGNED_D, WorkGroupMappingXCC=arch.dies if arch.dies > 1 else 0)
    while adopted.stages > 2 and lds_bytes(problem, adopted, arch) > arch.lds_bytes:
        adopted = replace(adopted, stages=adopted.stages - 1)  # as Tensile's 1LDSBuffer does
    return adopted


def _instruction(problem: ProblemType, solution: Solution, target: Target) -> int:
    """Tensile's matrix instruction, where every sub-tile can use it."""
    if target.arch.wavefront != 64:
        return 0
    return 32 if solution.instruction == 32 and _takes_instruction_32(problem, solution) else 16


def _takes_instruction_32(problem: ProblemType, solution: Solution) -> bool:
    return solution.tile_m % 32 == 0 and solution.tile_n % 32 == 0 and real(problem.mac_a).bytes < 8
