"""The time of a GPU kernel from its tiles, waves, occupancy, cache reuse, matrix rate and bandwidth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.core.weights import quantises_x, weight_bytes
from gemmsmith.families.columns import Columns, fitted, soft_max

MOST_WAVES = 32
MOST_READERS = 4  # of one tile of an operand, that each add to its traffic


class GpuRates(NamedTuple):
    """Plain coefficients of the formulas below, fitted together. They are not measurements of the hardware.

    A comment says which term one scales. A fitted value also makes up for what the formulas leave out, so it may lie
    beyond what the hardware can do. Times are in clocks, and flows in bytes a clock for each compute unit.
    """

    launch: float = 4000
    dependent: float = 0.6  # what is left of the launch when it overlaps the previous kernel
    crowded: float = 1000  # more for that launch when the two kernels do not fit in one unit together
    prefetch: float = 1  # its time when it also prefetches
    pairing: float = 300  # more for a launch in clusters
    matrix: float = 0.75  # scales the peak rate in the main loop
    throttle: float = 0.1  # how much slower it is when every unit draws power
    narrow: float = 1.6  # its time by the smaller matrix instruction
    pointers: float = 1.15  # its time without TMA, where there is one
    pieces: float = 1.2  # its time for a tile made of several
    lds_flow: float = 128
    cache_flow: float = 50  # from L2, when few units ask
    shared_flow: float = 25  # from L2, when all do
    unaligned: float = 3  # a fetch's time by single elements
    latency: float = 1000
    lone: float = 1  # the matrix unit's time when one group of warps feeds it
    step: float = 40
    cluster: float = 40  # more for each step, to keep two workgroups together
    tile: float = 1000
    store_flow: float = 24
    scattered: float = 1.5  # a store's time when a thread's sums do not run along M
    single: float = 2  # a store's time by single elements
    persistent: float = 0.5  # what is left of a tile's start and end when its workgroup goes on to another
    overlapped: float = 0.3  # and when that tile's main loop hides them
    alternating: float = 0.3  # or another group of warps does
    reduce: float = 2500
    reduce_flow: float = 40
    memory: float = 0.88  # scales the peak bandwidth
    reuse: float = 0.5  # the share of the L2 in which operands survive from one wave to the next
    astray: float = 0.5  # the share of the reads that come from memory when tiles are out of step
    crossed: float = 0.1  # and of those by several clusters, of the operand that no cluster shares
    spill: float = 0.03  # slowdown for each register that does not fit
    inner_overlap: float = 4  # powers of `soft_max`: within a step, and of the whole with memory
    outer_overlap: float = 4
    unpacking: float = 0.03  # of each quantised weight
    unpacking_overlap: float = 2  # with the matrix unit
    lone_unpacking: float = 1  # its time when one group of warps does it
    unpacked: float = 1  # the matrix unit's time with such weights
    unpacked_step: float = 20  # more for each step
    promoted: float = 1  # its time when sums are scaled for each block of 128
    swapped_promoted: float = 1  # when each thread then needs many tokens' scales
    lone_promoted: float = 1
    promoted_wait: float = 100  # for each block, which other groups of warps hide
    direct_launch: float = 4500  # these are the like for a kernel whose threads load their own operands
    direct_memory: float = 0.93
    direct_flow: float = 40
    direct_tokens: float = 0.7  # what B's bytes count for beside A's
    direct_latency: float = 1000
    direct_step: float = 3
    direct_last: float = 0.01  # for each byte of the last loads, whose use nothing hides
    direct_tile: float = 1000
    direct_unpacking: float = 0.02
    direct_rounding: float = 0.05  # of each value of x, to e4m3
    direct_matrix: float = 0.0005
    direct_overlap: float = 4


def stored_rates(beside: str, arch: Arch) -> GpuRates:
    """Architectures that nothing was measured on borrow the rates of a relative."""
    relative = "sm_90" if arch.backend == "cuda" else "gfx90a" if arch.name == "gfx90a" else "gfx942"
    return GpuRates(**fitted(beside)[relative])


class GpuModel:
    """One family's solutions. What does not depend on the size is worked out once."""

    by_hand = False  # always persistent, one workgroup a unit, loaded by TMA, and with a tile of any shape in one piece
    last_wave_pieces = 0  # of each tile that is streamed after whole waves; 0 is any number

    def __init__(self, problem: ProblemType, s: Columns, arch: Arch, hardware: Hardware):
        self.problem, self.s, self.arch, self.hardware = problem, s, arch, hardware
        self.a_bytes = weight_bytes(problem, 1024, 1024) / 1024**2
        self.b_bytes, self.mac = 1 if quantises_x(problem) else problem.b.bytes, hardware.multiplied(problem)
        self.rows_are_m = rows_are_m = (s["SwapOperands"] > 0) == self.by_hand
        self.rows = np.where(rows_are_m, s["tile_m"], s["tile_n"])  # the matrix instruction's first operand
        self.columns = np.where(rows_are_m, s["tile_n"], s["tile_m"])
        self.scattered = rows_are_m & (s["StagedStore"] == 0)
        self.clusters = np.maximum(s["ClusterM"], 1), np.maximum(s["ClusterN"], 1)
        self.persistent = (s["PersistentKernel"] > 0) | (s["stream_k"] > 0) | self.by_hand
        self.sum_bytes = max(problem.compute.bytes, 4)
        held = s["tile_m"] * s["tile_n"] * self.sum_bytes / 4 / (s["waves"] * arch.wavefront)
        allowed = np.minimum(hardware.registers / (s["waves"] * arch.wavefront), 8 * arch.wavefront)
        self.spills = np.where(s["registers"] > 0, s["spills"], np.maximum(0, held + 40 - allowed) * (not self.by_hand))
        room = self._room(np.where(s["registers"] > 0, s["registers"], held + 56))
        launched = np.where(self.persistent, np.maximum(s["PersistentKernel"], 1), MOST_WAVES / s["waves"])
        self.occupancy, self.crowded = np.maximum(1, np.floor(np.minimum(room, launched))), room < 2

    def seconds(self, case: Case, rates: GpuRates) -> np.ndarray:
        """The case's N may be an array, with a count for each solution."""
        s, hardware = self.s, self.hardware
        down = np.ceil(max(case.size.m, 1) / (s["tile_m"] * self.clusters[0])) * self.clusters[0]
        across = self._across(case)
        tiles = down * across * np.maximum(case.size.batch, 1)
        steps, visits, parts, busy, astray = self._schedule(tiles, np.ceil(max(case.size.k, 1) / s["depth_u"]))
        resident = np.minimum(self.occupancy, visits)
        loop = steps * self._step(case, rates, resident, busy) * (1 + np.minimum(2, self.spills * rates.spill))
        start, rest = self._ends(case, rates, visits, resident, parts)
        flow = hardware.bandwidth * rates.memory / (hardware.gigahertz * 1e9)
        memory = self._traffic(case, rates, down, across, resident, astray) / flow
        early = rates.launch * rates.dependent + rates.crowded * self.crowded
        dependent = s["DependentLaunch"] * self.problem.chained
        launch = np.where(dependent > 1, early * rates.prefetch, np.where(dependent > 0, early, rates.launch))
        launch = launch + rates.pairing * (self.clusters[0] * self.clusters[1] > 1)
        if unaligned := _unaligned_bytes(self.problem, case):
            launch = launch + ((s["Repack"] > 0) | self.by_hand) * (launch + 2 * unaligned / flow)
        if quantises_x(self.problem):
            launch = launch + early + 3 * case.size.n * case.size.k / flow
        return (launch + start + soft_max(rates.outer_overlap, loop + rest, memory)) / (hardware.gigahertz * 1e9)

    def _across(self, case: Case) -> np.ndarray:
        """The tiles along N."""
        return np.ceil(np.maximum(case.size.n, 1) / (self.s["tile_n"] * self.clusters[1])) * self.clusters[1]

    def _room(self, registers: np.ndarray) -> np.ndarray:
        """Workgroups that fit in a compute unit, by the compiler's figures where there are any."""
        s = self.s
        buffers = np.where(s["DirectToLds"] + (self.arch.name == "sm_90"), s["stages"], np.maximum(s["stages"] - 1, 1))
        staged = buffers * s["depth_u"] * (s["tile_m"] * self.a_bytes + s["tile_n"] * self.b_bytes)
        by_lds = self.arch.lds_bytes / np.where(s["shared"] > 0, s["shared"], staged)
        by_registers = self.hardware.registers / (registers * s["waves"] * self.arch.wavefront)
        return np.minimum(by_lds, by_registers)

    def _schedule(self, tiles: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, ...]:
        """The busiest unit's steps and tiles; the workgroups that share a tile; how busy the others are; and the share
        of the tiles that run out of step along K, and so share no operands.
        """
        s, units = self.s, self.hardware.units
        split = np.clip(s["split_k"], 1, depth)
        waves, (whole, left) = np.ceil(tiles * split / units), np.divmod(tiles, units)
        most = np.where(
            s["StreamKTail"] > 0,
            s["StreamKTail"],
            np.where(self.last_wave_pieces * whole > 0, self.last_wave_pieces, depth),
        )
        pieces = np.minimum(units / np.maximum(left, 1), np.minimum(most, depth))
        pieces = np.where(s["stream_k"] == 2, np.floor(pieces), pieces)
        streamed, uneven = (s["stream_k"] > 0) & (left > 0), pieces % 1 > 0
        steps = np.where(streamed, whole * depth + np.ceil(depth / pieces), waves * np.ceil(depth / split))
        parts = np.where(streamed, pieces + uneven, split)
        busy = np.minimum(1, tiles * depth / (steps * units))
        return steps, waves + (streamed & uneven), parts, busy, (streamed & uneven) * left / tiles

    def _step(self, case: Case, rates: GpuRates, resident: np.ndarray, busy: np.ndarray) -> np.ndarray:
        """One step along K of one tile: the matrix unit, the LDS, the L2 and the wait for memory overlap."""
        s, depth = self.s, self.s["depth_u"]
        from_a = np.minimum(s["tile_m"], case.size.m) * depth * self.a_bytes
        from_b = np.minimum(s["tile_n"], case.size.n) * depth * self.b_bytes
        from_l2 = from_a / self.clusters[1] + from_b / self.clusters[0]
        fetch = np.maximum((from_a + from_b) / rates.cache_flow, from_l2 * busy / rates.shared_flow)
        fetch = fetch * np.where(s["Unaligned"] % 4 > 0, rates.unaligned, 1)
        wait = rates.latency / (np.maximum(s["stages"] - 1, 0.5) * resident)
        matrix, lds = self._multiply(rates, resident)
        fixed = rates.step / resident + rates.cluster * (self.clusters[0] * self.clusters[1] > 1)
        return fixed + soft_max(rates.inner_overlap, matrix * (1 + rates.throttle * busy), lds, fetch, wait)

    def _multiply(self, rates: GpuRates, resident: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Clocks of the matrix unit, and of feeding it from the LDS, in one step."""
        s, problem, rows, columns = self.s, self.problem, self.rows, self.columns
        rate = np.where(np.minimum(rows, columns) > 1, self.hardware.rate(self.mac), self.hardware.f32 / 4)
        rate = rate * rates.matrix * np.minimum(1, s["waves"] * resident / 4)
        rate = rate / np.where(s["waves"] * resident == 4, rates.lone, 1)
        matrix = (8 if problem.a.is_complex else 2) * rows * columns * s["depth_u"] / rate
        read = np.sqrt(s["waves"]) * (rows + columns)
        if self.arch.name == "sm_90":
            read = np.where(rows < 64, read, rows * np.maximum(1, s["waves"] * 16 / rows) + rows / 64 * columns)
            matrix = (
                matrix * np.where(rows < 64, rates.narrow, 1) * np.where(s["TMA"] + self.by_hand, 1, rates.pointers)
            )
        if not self.by_hand:
            matrix = matrix * np.where(np.log2(rows * columns) % 1 > 0, rates.pieces, 1)
        matrix = self._quantised(rates, matrix, s["waves"] * resident / 4) if problem.weights else matrix
        return matrix, read * s["depth_u"] * self.mac.bytes / rates.lds_flow

    def _quantised(self, rates: GpuRates, matrix: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Those clocks with the work on scales and codes, in so many groups of four warps."""
        s = self.s
        if quantises_x(self.problem):
            factor = rates.promoted * np.where(self.rows_are_m, rates.swapped_promoted, 1)
            waits = rates.promoted_wait * s["depth_u"] / 128 / groups
            return matrix * factor * np.where(groups > 1, 1, rates.lone_promoted) + waits
        unpacking = rates.unpacking * s["tile_m"] * s["depth_u"] * np.where(groups > 1, 1, rates.lone_unpacking)
        return soft_max(rates.unpacking_overlap, matrix * rates.unpacked, unpacking) + rates.unpacked_step

    def _ends(
        self, case: Case, rates: GpuRates, visits: np.ndarray, resident: np.ndarray, parts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Filling the pipeline, storing tiles and summing partial ones: what nothing hides, and the rest."""
        s, problem = self.s, self.problem
        outputs = np.minimum(s["tile_m"], case.size.m) * np.minimum(s["tile_n"], case.size.n)
        store = (1 + case.reads_c + (problem.aux is not None)) * outputs * problem.dest.bytes / rates.store_flow
        single = (s["Unaligned"] >= 4) | (self.by_hand and case.size.m % 8 > 0)
        tile = rates.tile + store * np.where(self.scattered, rates.scattered, 1) * np.where(single, rates.single, 1)
        exposed = np.where(self.persistent, rates.persistent, 1) / resident
        exposed = exposed * np.where(
            s["PingPong"], rates.alternating, np.where(s["OverlapEpilogue"], rates.overlapped, 1)
        )
        partial = s["tile_m"] * s["tile_n"] * self.sum_bytes / rates.reduce_flow
        again = (s["split_k"] > 1) * (visits - 1) * (2 * partial + rates.reduce / resident)
        return tile + (parts > 1) * (rates.reduce + partial * (parts + 1)), tile * (visits - 1) * exposed + again

    def _traffic(
        self,
        case: Case,
        rates: GpuRates,
        down: np.ndarray,
        across: np.ndarray,
        resident: np.ndarray,
        astray: np.ndarray,
    ) -> np.ndarray:
        """Bytes from and to memory. Tiles that run together share operands; later ones only if the L2 kept them."""
        s, problem, (m, n, batch, k) = self.s, self.problem, case.size[:4]
        dies = self.arch.dies_of(self.hardware.units) ** np.where(s["WorkGroupMappingXCC"] > 1, 1, 1.5)
        together = self.hardware.units / dies * resident / np.maximum(s["split_k"], 1)
        wanted = np.where(s["group"] < 0, together / np.maximum(-s["group"], 1), s["group"] * self.clusters[1])
        band = np.clip(np.maximum(wanted, together / down), 1, across)
        height = np.clip(together / band, 1, down)
        a, b = max(m * k, 1) * self.a_bytes, np.maximum(n * k, 1) * self.b_bytes
        kept = self.hardware.cache * rates.reuse
        passes_a = 1 + (across / band - 1) * a / (a + kept)
        passes_b = 1 + (down / height - 1) * b / (b + kept * across / band)
        apart = astray * (a * across / self.clusters[1] + b * down / self.clusters[0]) * (a + b) / (a + b + kept)
        again_a = a * (np.minimum(across, MOST_READERS) - 1) * (self.clusters[0] > 1)
        again_b = b * (np.minimum(down, MOST_READERS) - 1) * (self.clusters[1] > 1)
        apart = rates.astray * apart + rates.crossed * (again_a + again_b)
        return batch * (a * passes_a + b * passes_b + apart + m * n * problem.dest.bytes * (1 + case.reads_c))


def _unaligned_bytes(problem: ProblemType, case: Case) -> int:
    """The size of the operands whose columns do not start at multiples of 16 bytes."""
    size = case.size.full(problem)
    operands = ((size.lda, size.m, problem.a.bytes), (size.ldb, size.n, problem.b.bytes))
    return sum(size.batch * extent * size.k * width for leading, extent, width in operands if leading * width % 16)
