"""The CUDA family's candidates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import FORMATS, quantises_x
from gemmsmith.families.base import Target
from gemmsmith.families.cuda.direct import space as direct
from gemmsmith.families.cuda.rules import reject
from gemmsmith.families.cuda.variant import HALF_SHARED_BYTES, Variant, item_bytes

ROWS_AND_WARPS = ((64, 4), (128, 8), (192, 12), (256, 8))
BESIDE_L1_BYTES = 163 << 10  # of shared memory: the rest is then an L1 cache that holds every row's next scales


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    if problem.op == "grouped":
        for kernel, stream_k in product(_kernels(problem, _grouped(problem), target), (0, 2)):
            yield replace(kernel, stream_k=stream_k).with_options(DependentLaunch=2)
        return
    yield from direct.candidates(problem, target)
    for kernel in _kernels(problem, _quantised(problem) if problem.weights else _plain(problem), target):
        small = Variant(problem, kernel).registers <= 100 or (problem.weights and kernel.tile_n <= 64)
        splits = [(1, 0), (1, 2), (1, 1), *(((2, 0), (4, 0)) if small else ())]
        for (split_k, stream_k), group in product(splits, (8,) if small else (4, 8, 16)):
            solution = replace(kernel, split_k=split_k, stream_k=stream_k, group=group)
            yield solution.with_options(DependentLaunch=2 if quantises_x(problem) and kernel.tile_n > 16 else 1)
            if (split_k, stream_k, group) == (1, 0, 8) and problem.chained:
                yield solution.with_options(DependentLaunch=2)


def _kernels(problem: ProblemType, shapes: Iterable[Solution], target: Target) -> Iterator[Solution]:
    """The compile-time choices. Each takes as many stages as fit in each of its rooms."""
    for shape in shapes:
        variant = Variant(problem, replace(shape, stages=0))
        for room, fewest in _rooms(variant, target):
            kernel = replace(shape, stages=min((room - variant.shared_bytes(1)) // (variant.stage_bytes + 16), 16))
            if kernel.stages >= fewest and not reject(problem, kernel, target):
                yield kernel


def _rooms(variant: Variant, target: Target) -> list[tuple[int, int]]:
    """Bytes of shared memory to fill, each with the fewest stages that are worth it."""
    if not variant.problem.weights:
        return [(target.arch.lds_bytes, 3), (HALF_SHARED_BYTES, 4)]
    if variant.codes and variant.word_k and variant.solution.tile_n <= 64:
        return [(BESIDE_L1_BYTES, 3)]
    return [(target.arch.lds_bytes, 3)]


def _plain(problem: ProblemType) -> tuple[Solution, ...]:
    return *_narrow(problem), *_staged(problem, False), *_staged(problem, True)


def _narrow(problem: ProblemType) -> Iterator[Solution]:
    for rows, columns, slabs in product((64, 128, 192), (8, 16, 24, 32, 48, 64), (1, 2)):
        yield Solution("cuda", rows, columns, 128 * slabs // problem.a.bytes, rows // 16).with_options(SwapOperands=1)


def _staged(problem: ProblemType, swap: bool) -> Iterator[Solution]:
    """Tiles of any width: along M in steps of 16, and swapped along N in steps of 8."""
    for (rows, waves), columns, slabs in product(ROWS_AND_WARPS, range(32, 257, 8 if swap else 16), (1, 2)):
        shallow = slabs == 1 or problem.a.is_fp8 or rows + columns <= 192
        if not shallow or (rows > 128 and columns < (40 if swap else 96)):
            continue
        tile = (rows, columns) if swap else (columns, rows)
        for cluster in ({}, {"ClusterM": 2}, {"ClusterN": 2}):
            plain = Solution("cuda", *tile, 128 * slabs // problem.a.bytes, waves)
            plain = plain.with_options(**cluster, SwapOperands=swap, StagedStore=swap)
            yield _overlapped(problem, plain)
            if rows <= 128 <= columns and not problem.a.is_fp8 and columns % 16 == 0:
                yield replace(plain, waves=8).with_options(PingPong=1)


def _overlapped(problem: ProblemType, solution: Solution) -> Solution:
    """Where its stores are staged, and the registers allow it."""
    variant = Variant(problem, solution.with_options(OverlapEpilogue=1))
    return variant.solution if variant.staged and variant.registers <= variant.register_limits[1] else solution


def _swapped(problem: ProblemType, widths: Iterable[int]) -> Iterator[Solution]:
    """A row of a stage has 128 or 256 bytes of weights, or as few as the tile's tokens leave room for."""
    per_byte = FORMATS[problem.weights].per_byte if problem.weights else 1 / problem.a.bytes
    for (rows, waves), columns in product(ROWS_AND_WARPS, widths):
        least, most = 128 // item_bytes(problem), int(256 * per_byte)
        deepest = [depth for depth in (512, 256, 128, 64) if least <= depth <= most and depth * columns <= 128 * least]
        depths = deepest[:2] if columns < 128 else sorted({least, 128 if problem.weights else least})
        for depth, cluster in product(depths, (0, 2) if columns >= 128 else (0,)):
            plain = Solution("cuda", rows, columns, depth, waves)
            if rows > 64 or columns <= 128:
                yield _overlapped(
                    problem, plain.with_options(SwapOperands=1, StagedStore=columns > 32, ClusterM=cluster)
                )


def _grouped(problem: ProblemType) -> Iterator[Solution]:
    """A tile narrows to what its group has, so few widths are needed."""
    return _swapped(problem, (16, 32, 64, 128, 192, 256))


def _quantised(problem: ProblemType) -> Iterator[Solution]:
    """Wide tiles of 8-bit floats are not swapped: each thread would then need the scales of most of the tokens."""
    wide = () if quantises_x(problem) else range(112, 257, 16)
    yield from _swapped(problem, (8, 16, 24, 32, 48, 64, 80, 96, *wide))
    for (rows, waves), columns in product(ROWS_AND_WARPS, range(64, 193, 16) if quantises_x(problem) else ()):
        depths = (128, 256) if rows + columns <= 224 else (128,)
        for depth, cluster in product(depths, ({}, {"ClusterM": 2}, {"ClusterN": 2})):
            yield _overlapped(problem, Solution("cuda", columns, rows, depth, waves).with_options(**cluster))


def fallback(problem: ProblemType, target: Target) -> Solution:
    """A library's kernel for any size comes from the first family: this one refuses K = 0, for one."""
    solution = Solution("cuda", 128, 128, 128 // item_bytes(problem), 8, stages=4)
    if problem.weights or problem.op in ("grouped", "moe"):
        return replace(solution, tile_n=64, depth_u=128).with_options(SwapOperands=1, StagedStore=1)
    return solution


def adopt(problem: ProblemType, solution: Solution, target: Target) -> Solution:
    return replace(solution, family="cuda", instruction=0)
