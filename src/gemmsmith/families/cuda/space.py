"""The CUDA family's candidates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.cuda.rules import reject
from gemmsmith.families.cuda.variant import HALF_SHARED_BYTES, REGISTERS, Variant

ROWS_AND_WARPS = ((64, 4), (128, 8), (192, 12), (256, 8))


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    for kernel in _kernels(problem, target):
        small = Variant(problem, kernel).registers <= 100
        splits = [(1, 0), (1, 2), (1, 1), *(((2, 0), (4, 0)) if small else ())]
        for (split_k, stream_k), group in product(splits, (8,) if small else (4, 8, 16)):
            solution = replace(kernel, split_k=split_k, stream_k=stream_k, group=group)
            yield solution.with_options(DependentLaunch=1)
            if (split_k, stream_k, group) == (1, 0, 8) and problem.chained:
                yield solution.with_options(DependentLaunch=2)


def _kernels(problem: ProblemType, target: Target) -> Iterator[Solution]:
    """The compile-time choices. Each takes as many stages as fit, and a small one also as many as fit twice."""
    for shape in (*_narrow(problem), *_staged(problem, False), *_staged(problem, True)):
        variant = Variant(problem, replace(shape, stages=0))
        for room, fewest in ((target.arch.lds_bytes, 3), (HALF_SHARED_BYTES, 4)):
            kernel = replace(shape, stages=min((room - variant.shared_bytes(1)) // (variant.stage_bytes + 16), 16))
            if kernel.stages >= fewest and not reject(problem, kernel, target):
                yield kernel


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
            overlapped = plain.with_options(OverlapEpilogue=1)
            yield overlapped if Variant(problem, overlapped).registers <= REGISTERS[waves][1] else plain
            if rows <= 128 <= columns and not problem.a.is_fp8 and columns % 16 == 0:
                yield replace(plain, waves=8).with_options(PingPong=1)


def fallback(problem: ProblemType, target: Target) -> Solution:
    """It refuses only K = 0 and sizes past 31 bits. A library's kernel for any size comes from the first family."""
    return Solution("cuda", 128, 128, 128 // problem.a.bytes, 8, stages=4)


def adopt(problem: ProblemType, solution: Solution, target: Target) -> Solution:
    return replace(solution, family="cuda", instruction=0)
