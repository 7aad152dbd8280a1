"""The division of a call's tiles and K steps among workgroups."""

from __future__ import annotations

from typing import NamedTuple

from gemmsmith.core.kernel import Call
from gemmsmith.core.solution import Solution
from gemmsmith.families.cuda.variant import cluster_of

LAST_WAVE_PIECES = 4  # cutting the tiles of a last wave any finer costs more in the reduction than it saves


class Schedule(NamedTuple):
    """The fields of this name in kernels/cuda/arguments.cuh, and the clusters that are launched."""

    tiles_m: int
    tiles_n: int
    group: int
    steps: int
    units: int
    whole: int
    pool_tiles: int
    slices: int
    span: int
    workers: int

    @property
    def slots(self) -> int:
        """For the sums of pieces."""
        return (self.units - self.whole) // self.slices * (self.slices + self.pool_tiles - 1)


def schedule(solution: Solution, call: Call, compute_units: int) -> Schedule:
    """GlobalSplitU cuts every tile. StreamK cuts the last wave's: 1 into equal runs of steps, 2 by a whole factor."""
    (m, n, batch, k), (along_m, along_n) = call.size[:4], cluster_of(solution)
    tiles_m, tiles_n = -(-m // (solution.tile_m * along_m)), -(-n // (solution.tile_n * along_n))
    tiles, steps = tiles_m * tiles_n * batch, -(-k // solution.depth_u)
    workers = max(compute_units // (along_m * along_n), 1)
    cut, pool_tiles, slices = tiles if solution.split_k > 1 else 0, 1, solution.split_k
    if solution.stream_k and (cut := tiles % workers):
        slices = min(workers, cut * LAST_WAVE_PIECES) if tiles > workers else workers
        pool_tiles, slices = (cut, slices) if solution.stream_k == 1 else (1, slices // cut)
    span = -(-pool_tiles * steps // slices)
    slices = -(-pool_tiles * steps // span)
    if span == steps:
        cut = 0
    units = tiles - cut + cut // pool_tiles * slices
    if not (solution.stream_k and cut):
        workers = -(-units // -(-units // workers))  # the fewest that need no further wave
    group = min(max(solution.group, 1), tiles_n)
    return Schedule(tiles_m, tiles_n, group, steps, units, tiles - cut, pool_tiles, slices, span, min(workers, units))


def grouped_schedule(solution: Solution, call: Call, compute_units: int) -> Schedule:
    """The kernel counts the tiles itself. These are the most workers, and the most pieces, that it may need."""
    (m, n, _, k), along_m = call.size[:4], cluster_of(solution)[0]
    tiles_m, tiles_n = -(-m // (solution.tile_m * along_m)), min(n, n // solution.tile_n + call.experts)
    steps, slices = -(-k // solution.depth_u), LAST_WAVE_PIECES if solution.stream_k else 1
    workers = min(max(compute_units // along_m, 1), tiles_m * tiles_n * slices)
    pieces = -(-workers // slices) * slices if solution.stream_k else 0
    return Schedule(tiles_m, tiles_n, min(max(solution.group, 1), tiles_n), steps, pieces, 0, 1, slices, steps, workers)
