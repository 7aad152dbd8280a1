"""The solutions that multiply packed panels of A. Linear layers, and types narrower than f32, have no others."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from gemmsmith.core.isa import VECTOR_BYTES
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution

CHUNK_BYTES = 64  # along K, of which a matrix instruction takes one
MATRIX_SIDE = 16
MOST_PANELS = 4
# Panels and columns of a register tile, by the bytes of a vector.
TILES = {16: ((1, 6),), 32: ((1, 6),), 64: ((2, 6), (1, 12))}
MATRIX_TILE = (1, 2 * MATRIX_SIDE)
# Rows, columns, and bytes along K.
BLOCKS = ((128, 192, 4096), (128, 96, 8192), (128, 384, 2048), (256, 768, 1024))
GEMM_BLOCKS = ((128, 512, 1536), (256, 512, 1024), (96, 1024, 3072))  # of A that is packed during the call


def alone(problem: ProblemType) -> bool:
    return problem.op == "linear" or problem.a.bytes < 4


def width(problem: ProblemType, isa: str) -> int:
    """The rows of a panel: two vectors of sums."""
    return 2 * VECTOR_BYTES[isa] // max(problem.a.bytes, 4)


def tiles(isa: str) -> list[tuple[int, int, int]]:
    """Panels, columns, and the side of the matrix instruction or 0. The first is the fastest for many columns."""
    return [(*MATRIX_TILE, MATRIX_SIDE)] * (isa == "amx") + [(*tile, 0) for tile in TILES[VECTOR_BYTES[isa]]]


def smaller_tiles(panels: int, columns: int) -> list[tuple[int, int]]:
    """All that the driver may ask for: fewer columns, and any panels as far as the registers allow."""
    return [(p, c) for p in (1, 2, MOST_PANELS) for c in range(1, columns + 1) if p <= panels * columns // c]


def solution_of(problem: ProblemType, isa: str, tile: tuple[int, int, int], block: tuple[int, int, int]) -> Solution:
    (panels, columns, side), (rows, block_n, depth), step = tile, block, CHUNK_BYTES // problem.a.bytes
    plain = Solution("host", panels * width(problem, isa), columns, step, 1, side, stages=1, group=1)
    return plain.with_options(Panels=panels, BlockM=rows, BlockN=block_n, BlockK=depth // problem.a.bytes)


def candidates(problem: ProblemType, isa: str) -> Iterator[Solution]:
    for tile, split in product(tiles(isa), (0, 2)):
        for block, ahead in product(BLOCKS, (1, 0) if problem.op == "linear" else (1,)) if problem.trans_a else ():
            yield solution_of(problem, isa, tile, block).with_options(ThreadSplit=split, LookAhead=ahead)
        for block in GEMM_BLOCKS if problem.op == "gemm" else ():
            yield solution_of(problem, isa, tile, block).with_options(ThreadSplit=split, PackA=1)


def fallback(problem: ProblemType, isa: str) -> Solution:
    if not problem.trans_a:
        return solution_of(problem, isa, tiles(isa)[0], GEMM_BLOCKS[0]).with_options(PackA=1)
    return solution_of(problem, isa, tiles(isa)[0], BLOCKS[0]).with_options(LookAhead=1)


def reject(problem: ProblemType, solution: Solution, isa: str) -> str | None:
    panels = solution.option("Panels")
    if (panels, solution.tile_n, solution.instruction) not in tiles(isa):
        return f"{isa} has no such tile of panels"
    if solution.tile_m != panels * width(problem, isa):
        return f"a panel of {isa} has {width(problem, isa)} rows"
    unused = [name for name in ("SwapOperands", "DotProduct", "DotEdge", "Axpy") if solution.option(name)]
    if unused or solution.split_k > 1:
        return f"panels have no {[*unused, 'GlobalSplitU'][0]}"
    return None
