"""The solutions of the host family: which exist, and which stands for a Tensile solution.

The loops multiply X by Y. X is the operand whose block stays in the L2 cache: A, or with SwapOperands B.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.isa import VECTOR_BYTES, needed_for
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.devices.host import host_isa
from gemmsmith.families.base import Target
from gemmsmith.families.host import panels

REGISTERS = {"portable": 16, "avx2": 16, "avx512": 32}
# By the number of registers: vectors down and columns across; for dot products, rows and columns.
OUTER_TILES = {16: ((2, 6), (3, 4), (1, 8)), 32: ((4, 6), (3, 8), (2, 12), (1, 16))}
DOT_TILES = {16: ((4, 3), (6, 2)), 32: ((5, 5), (6, 4))}
EDGE_TILES = {16: (2, 4), 32: (4, 6)}
AXPY_COLUMNS = (1, 4)
# Blocks of X as (bytes along its rows, K): deep ones to pack, flat ones to stream in place past a narrow Y.
PACKED_BLOCKS = ((256, 256), (512, 384), (768, 512), (512, 768), (1536, 256))
IN_PLACE_BLOCKS = ((256, 128), (512, 64), (1024, 32), (4096, 16), (16384, 8), (512, 256))
DOT_BLOCKS = ((64, 4096), (64, 8192), (12, 32768))  # rows, and bytes along K
Y_BLOCK_BYTES = 4 << 20
ALL_THREADS = 64  # as split_k: up to this many threads along K
DIVISIONS = ((0, 1), (1, 1), (2, 1), (0, 4), (0, ALL_THREADS))  # ThreadSplit and split_k


class Loops(NamedTuple):
    """A solution in terms of X and Y."""

    mr: int
    nr: int
    mc: int
    kc: int
    kind: str = "outer"
    swap: bool = False
    pack_x: bool = False
    pack_y: bool = False
    look_ahead: bool = True
    dot_edge: bool = False


def isa_of(target: Target, dtype: DataType = DataType.F32) -> str:
    return needed_for(dtype, target.isa or host_isa())


def register_tile(solution: Solution) -> tuple[int, int]:
    """Rows of X and columns of Y in the micro-kernel's tile."""
    swap = solution.option("SwapOperands")
    return (solution.tile_n, solution.tile_m) if swap else (solution.tile_m, solution.tile_n)


def kind_of(solution: Solution) -> str:
    """The micro-kernel's template."""
    return "dot" if solution.option("DotProduct") else "axpy" if solution.option("Axpy") else "outer"


def along_k(problem: ProblemType, swap: bool) -> tuple[bool, bool]:
    """Whether X and Y are stored contiguous along K."""
    a, b = problem.trans_a, not problem.trans_b
    return (b, a) if swap else (a, b)


def solution_of(problem: ProblemType, loops: Loops, target: Target) -> Solution:
    order = -1 if loops.swap else 1
    mc = max(1, round(loops.mc / loops.mr)) * loops.mr
    nc = min(Y_BLOCK_BYTES // (loops.kc * problem.dest.bytes), 4096) // loops.nr * loops.nr
    (tile_m, block_m, pack_a), (tile_n, block_n, pack_b) = (
        (loops.mr, mc, loops.pack_x),
        (loops.nr, nc, loops.pack_y),
    )[::order]
    step = lanes_of(problem, target) if loops.kind == "dot" else 1
    return Solution("host", tile_m, tile_n, step, waves=1, stages=1, group=1).with_options(
        BlockM=block_m,
        BlockN=block_n,
        BlockK=loops.kc,
        PackA=pack_a,
        PackB=pack_b,
        SwapOperands=loops.swap,
        DotProduct=loops.kind == "dot",
        DotEdge=loops.dot_edge,
        Axpy=loops.kind == "axpy",
        LookAhead=loops.look_ahead,
    )


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    for swap in () if panels.alone(problem) else (False, True):
        for loops in (*_outer_loops(problem, target, swap), *_dot_loops(problem, target, swap)):
            solution = solution_of(problem, loops, target)
            for thread_split, split_k in DIVISIONS:
                yield replace(solution, split_k=split_k).with_options(ThreadSplit=thread_split)
    yield from panels.candidates(problem, isa_of(target, problem.a))


def _outer_loops(problem: ProblemType, target: Target, swap: bool) -> Iterator[Loops]:
    x_along_k, y_along_k = along_k(problem, swap)
    for (down, nr), pack_x in product(OUTER_TILES[registers_of(target)], (True,) if x_along_k else (True, False)):
        blocks = PACKED_BLOCKS if pack_x else IN_PLACE_BLOCKS
        packings = (True, False) if pack_x and not y_along_k else (False,)
        for (width, kc), pack_y, look_ahead in product(blocks, packings, (True,) if pack_x else (True, False)):
            mr, mc = down * lanes_of(problem, target), width // problem.dest.bytes
            yield Loops(mr, nr, mc, kc, "outer", swap, pack_x, pack_y, look_ahead, dot_edge=y_along_k)
    for nr in () if x_along_k else AXPY_COLUMNS:
        yield Loops(
            lanes_of(problem, target), nr, 16384 // problem.dest.bytes // nr, 4096, "axpy", swap, look_ahead=False
        )


def _dot_loops(problem: ProblemType, target: Target, swap: bool) -> Iterator[Loops]:
    x_along_k, y_along_k = along_k(problem, swap)
    for (mr, nr), (mc, depth), ahead in product(DOT_TILES[registers_of(target)], DOT_BLOCKS, (True, False)):
        yield Loops(mr, nr, mc, depth // problem.dest.bytes, "dot", swap, not x_along_k, not y_along_k, ahead)


def fallback(problem: ProblemType, target: Target) -> Solution:
    if panels.alone(problem):
        return panels.fallback(problem, isa_of(target, problem.a))
    return _packed(problem, target, OUTER_TILES[registers_of(target)][0], 512 // problem.dest.bytes, 384)


def adopt(problem: ProblemType, solution: Solution, target: Target) -> Solution:
    """A workgroup's tile becomes the block of A, 16 steps of DepthU the block of K, and its shape picks the kernel."""
    if solution.family == "host":
        return solution
    if panels.alone(problem):
        return fallback(problem, target)
    tiles = OUTER_TILES[registers_of(target)]
    tile = tiles[0 if solution.tile_m >= solution.tile_n else 1]
    adopted = _packed(problem, target, tile, solution.tile_m, min(16 * solution.depth_u, 1024))
    return replace(adopted, split_k=max(1, solution.split_k))


def _packed(problem: ProblemType, target: Target, tile: tuple[int, int], mc: int, kc: int) -> Solution:
    loops = Loops(tile[0] * lanes_of(problem, target), tile[1], mc, kc, pack_x=True, pack_y=problem.trans_b)
    return solution_of(problem, loops, target)


def lanes_of(problem: ProblemType, target: Target) -> int:
    return VECTOR_BYTES[isa_of(target)] // problem.dest.bytes


def registers_of(target: Target) -> int:
    return REGISTERS[isa_of(target)]
