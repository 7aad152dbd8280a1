"""Candidates for sizes that come with no config: the user's own solutions, and a grid of tiles scheduled like them."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from gemmsmith.core.arch import Arch
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.external import Keys, Workshop
from gemmsmith.families.tensile.candidates import candidate, is_stored
from gemmsmith.families.tensile.installation import installation
from gemmsmith.families.tensile.seeds import incumbents, read_seeds
from gemmsmith.formats.tensile import parameters
from gemmsmith.formats.tensile.dialect import Dialect

__all__ = ["candidate", "candidates", "incumbents", "instructions", "is_stored", "modest"]

WAVE_GROUPS = ((2, 2), (4, 1), (1, 4), (2, 1), (1, 2), (1, 1))
WAVE_TILES = (1, 2, 3, 4, 6, 8)  # matrix instructions of one wave, along a side
STEP_BYTES = (64, 128, 256, 512)  # of one row in one step along K
SPLITS = (1, 2, 4, 8, 16)
LONGEST_SIDE, MOST_SUMS = 256, 256  # of a tile; and the registers that a thread has for its sums
MOST_STAGED = 64  # registers of a thread that hold operands on their way to the LDS
SPLIT_AREA = 128 * 128  # larger tiles are for sizes that fill the device without a split of K

# How the grid's kernels are scheduled, unless most of the user's own solutions say otherwise.
SCHEDULING = {
    **{"PrefetchGlobalRead": 2, "PrefetchLocalRead": 1, "ScheduleIterAlg": 3, "SourceSwap": True},
    **{"StaggerU": 0, "WorkGroupMapping": 8, "GlobalSplitUAlgorithm": "MultipleBuffer", "NonTemporalD": 0},
}


def candidates(shop: Workshop) -> tuple[list[Solution], list[tuple[str, str]]]:
    seeds = read_seeds(shop)
    grid = [] if shop.order.retuned else list(map(candidate, _grid(shop, _scheduling(list(seeds.keys.values())))))
    return [*seeds.keys, *grid], seeds.rejected


def modest(shop: Workshop) -> Solution:
    """A candidate that asks little of the generator."""
    keys: Keys = {"KernelLanguage": "Assembly", "WavefrontSize": shop.target.arch.wavefront, "DepthU": 16}
    for shape in instructions(shop.problem, shop.target.arch)[:1]:
        keys |= {"MatrixInstruction": [*shape, 1, 1, 1, 2, 2], "DepthU": max(16, 2 * shape[2])}
    return candidate(keys)


def instructions(problem: ProblemType, arch: Arch) -> list[tuple[int, int, int, int]]:
    """The matrix instructions of one block for the problem's type: m, n, k and the count of blocks."""
    dtype = problem.mac_a
    if arch.wavefront == 32:
        narrow = dtype.bytes == 2 or dtype.is_integer or (dtype.is_fp8 and arch.name >= "gfx12")
        return [(16, 16, 16, 1)] if narrow else []
    if dtype in (DataType.F64, DataType.C64):
        return [(16, 16, 4, 1)]
    if arch.name == "gfx90a" and (dtype.is_fp8 or dtype is DataType.XF32):
        return []
    if dtype is DataType.XF32:
        depth = 8
    elif dtype.bytes > 2:
        depth = 4
    else:
        depth = 16 if arch.name == "gfx90a" else 32 // dtype.bytes * (2 if arch.name == "gfx950" else 1)
    return [(16, 16, depth, 1), (32, 32, depth // 2, 1)]


def _scheduling(seeds: Sequence[Keys]) -> Keys:
    def usual(name: str, default: object) -> object:
        values = Counter(keys[name] for keys in seeds if isinstance(keys.get(name), int | str))
        return values.most_common(1)[0][0] if values else default

    return {name: usual(name, default) for name, default in SCHEDULING.items()}


def _grid(shop: Workshop, scheduling: Keys) -> Iterator[Keys]:
    problem, arch, dialect = shop.problem, shop.target.arch, installation(shop.target.program).dialect
    known, width = parameters.known(dialect, "solution"), problem.mac_a.bytes
    common = {name: value for name, value in scheduling.items() if name in known}
    common |= {"KernelLanguage": "Assembly", "WavefrontSize": arch.wavefront, "StaggerUStride": max(STEP_BYTES)}
    if dialect is Dialect.CLASSIC:  # it neither lays out nor pads the LDS unless asked
        common |= {"LdsPadA": -1, "LdsPadB": -1, "TransposeLDS": int(problem.trans_a or not problem.trans_b)}
    for (instruction, m, n, threads), step in itertools.product(_tiles(problem, arch), STEP_BYTES):
        depth, staged = step // width, (m + n) * step
        if depth < 2 * instruction[2] or staged > 0.9 * arch.lds_bytes or staged > 4 * MOST_STAGED * threads:
            continue
        single = int(2 * staged > 0.9 * arch.lds_bytes)
        keys = common | {"MatrixInstruction": instruction, "DepthU": depth, "1LDSBuffer": single}
        if dialect is Dialect.CLASSIC:  # it fits no vector to the tile, and its generator refuses these with one buffer
            if single:
                continue
            keys["VectorWidth"] = math.gcd(instruction[5], max(1, 4 // width))
        yield from (keys | {"GlobalSplitU": split} for split in (SPLITS if m * n <= SPLIT_AREA else SPLITS[:1]))


def _tiles(problem: ProblemType, arch: Arch) -> Iterator[tuple[list[int], int, int, int]]:
    """A nine-number instruction with its tile and threads: for each shape and tile, the most and squarest waves."""
    most_sums = MOST_SUMS // (2 if arch.wavefront == 32 else 1) * 4 // max(problem.compute.bytes, 4)
    for shape in instructions(problem, arch):
        best: dict[tuple[int, int], tuple[tuple[int, int], list[int]]] = {}
        for (waves_m, waves_n), along_m, along_n in itertools.product(WAVE_GROUPS, WAVE_TILES, WAVE_TILES):
            tile = shape[0] * along_m * waves_m, shape[1] * along_n * waves_n
            if max(tile) <= LONGEST_SIDE and shape[0] * shape[1] * along_m * along_n <= most_sums * arch.wavefront:
                option = (-waves_m * waves_n, along_m + along_n), [*shape, 1, along_m, along_n, waves_m, waves_n]
                best[tile] = min(best.get(tile, option), option)
        yield from ((instruction, *tile, -rank[0] * arch.wavefront) for tile, (rank, instruction) in best.items())
