"""The time of a host kernel from its register tile, blocking, packing and share of the threads.

As in the kernels, the loops multiply X by Y: X is A, or with SwapOperands B, and its block stays in the L2 cache.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import CORE_BANDWIDTH, Hardware
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.families.columns import Columns, fitted, soft_max
from gemmsmith.families.host.panel_cost import PanelModel
from gemmsmith.families.host.panels import alone

THREAD_CLOCKS = 6000  # the least work for which the driver wakes a thread
L1_BYTES = 32 << 10
FMA_LATENCY = 4
PANEL_LOOP = 0.78  # scales the loop of a kernel of panels, which is leaner than those that the rates were fitted to


class HostRates(NamedTuple):
    """Plain coefficients of the formulas below, fitted together. They are not measurements of the hardware.

    A comment says which term one scales. A fitted value also makes up for what the formulas leave out, so it may lie
    beyond what the hardware can do. Times are in clocks, and flows in bytes a clock for each thread.
    """

    launch: float = 400
    wake: float = 3000  # the other threads
    matrix: float = 0.95  # scales the peak rate in the inner loop
    load: float = 0.5  # one vector or broadcast from L1
    cache_flow: float = 40  # from L2
    far_flow: float = 16  # from beyond it
    strided: float = 1.5  # the time of reading X in place, against a packed block
    strided_y: float = 1.5  # and Y across its lines
    aliased: float = 1.5  # and more, where the stride is a multiple of 1 KiB
    fetch: float = 0.2  # for each step of a tile, to look ahead
    tile: float = 30
    store: float = 1  # one vector of a tile
    total: float = 2  # one sum across lanes
    block: float = 200
    copy_flow: float = 24  # packing
    turn_flow: float = 12  # packing that transposes, and storing a swapped result
    reduce_flow: float = 8
    memory: float = 0.9  # scales the nominal bandwidth
    run: float = 100  # bytes that starting a new run of addresses costs
    blind_run: float = 400  # and without LookAhead
    reloaded: float = 2.5  # the time of the Axpy kernel's loop, whose sums pass through the L1, beyond one column
    streamed: float = 0.7  # the time of memory under the Axpy kernel, whose long runs the hardware prefetches
    inner_overlap: float = 4  # powers of `soft_max`: within the inner loop, and of it with memory
    outer_overlap: float = 2.5
    blind_overlap: float = 1.5


class Share(NamedTuple):
    """The busiest thread's part of the work."""

    entries: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    depth: np.ndarray
    slices: np.ndarray  # threads along K
    threads: np.ndarray


def rates(arch: Arch) -> HostRates:
    return HostRates(**fitted(__file__)[arch.name])


def Model(problem: ProblemType, s: Columns, arch: Arch, hardware: Hardware) -> LoopModel | PanelModel:
    """Beside the other kernels, one of panels is judged as the outer-product kernel with its tile and blocks."""
    return PanelModel(problem, s, hardware) if alone(problem) else LoopModel(problem, s, hardware)


class LoopModel:
    def __init__(self, problem: ProblemType, s: Columns, hardware: Hardware):
        self.s, self.hardware, self.bytes = s, hardware, problem.a.bytes
        self.problem, self.lanes = problem, hardware.rate(problem.mac_a) / 4
        self.swap, self.dot, self.ahead = (s[name] > 0 for name in ("SwapOperands", "DotProduct", "LookAhead"))
        self.ahead |= s["Panels"] > 0
        self.mc, self.nc = self._oriented(np.maximum(s["BlockM"], 1), np.maximum(s["BlockN"], 1))
        self.axpy, (mr, self.nr) = s["Axpy"] > 0, self._oriented(s["tile_m"], s["tile_n"])
        self.mr = np.where(self.axpy, self.mc, mr)  # that kernel's tile is as high as its block
        self.x_along_k, self.y_along_k = self._oriented(problem.trans_a, not problem.trans_b)
        pack_x, pack_y = self._oriented(s["PackA"] > 0, s["PackB"] + s["Panels"] > 0)
        self.pack_x, self.pack_y = pack_x | (self.x_along_k != self.dot), pack_y | (self.dot & ~self.y_along_k)

    def seconds(self, case: Case, rates: HostRates) -> np.ndarray:
        share, hardware = self._share(case), self.hardware
        blocks = np.ceil(share.depth / np.maximum(self.s["BlockK"], 1))
        depth, height = share.depth / blocks, np.minimum(self.mc, share.rows)
        loop = self._loop(case, rates, share, height * depth) + self._ends(rates, share, blocks)
        loop *= np.where(self.s["Panels"] > 0, PANEL_LOOP, 1)
        x_bytes = share.rows * share.depth * self.bytes * np.ceil(share.columns / self.nc)
        y_bytes, d_bytes = share.columns * share.depth * self.bytes, share.rows * share.columns * self.bytes
        packing = self.pack_x * x_bytes / np.where(self.x_along_k != self.dot, rates.turn_flow, rates.copy_flow)
        packing += self.pack_y * y_bytes / np.where(self.dot & ~self.y_along_k, rates.turn_flow, rates.copy_flow)
        packing += self.swap * d_bytes / rates.turn_flow

        run = np.where(self.ahead, rates.run, rates.blind_run) / self.bytes
        first = x_bytes * (1 + run / np.where(self.x_along_k, depth, height))
        first += y_bytes * (1 + run / np.where(self.y_along_k, depth, share.columns)) + d_bytes * (1 + case.reads_c)
        flow = np.minimum(hardware.bandwidth / share.threads, CORE_BANDWIDTH) / (hardware.gigahertz * 1e9)
        again = y_bytes * (np.ceil(share.rows / self.mc) - 1) * self._missed(y_bytes / blocks)
        again += 2 * d_bytes * (blocks - 1) * self._missed(d_bytes)
        memory = first * rates.streamed**self.axpy / (flow * rates.memory) + again / rates.far_flow

        overlap = np.where(self.ahead, rates.outer_overlap, rates.blind_overlap)
        reduction = (share.slices > 1) * (rates.wake + share.entries * d_bytes / rates.reduce_flow)
        fixed = rates.launch + (share.threads > 1) * rates.wake + reduction
        return (fixed + share.entries * (packing + soft_max(overlap, loop, memory))) / (hardware.gigahertz * 1e9)

    def _oriented(self, of_a: np.ndarray | int, of_b: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        return np.where(self.swap, of_b, of_a), np.where(self.swap, of_a, of_b)

    def _missed(self, footprint: np.ndarray) -> np.ndarray:
        """The share of so many bytes that the L2 has lost by the next pass."""
        return footprint**2 / (footprint**2 + (self.hardware.cache / 2) ** 2)

    def _share(self, case: Case) -> Share:
        """The grid of threads whose busiest one has the least to multiply and to read, as the driver picks it."""
        m, n, batch, k = (max(extent, 1) for extent in case.size[:4])
        work = batch * ((m * n / (2 * self.lanes) + (m + n) * self.bytes / 32) * k + m * n / self.lanes)
        threads = int(np.clip(work / THREAD_CLOCKS, 1, self.hardware.units))
        divisors = np.flatnonzero(threads % np.arange(1, threads + 1) == 0) + 1
        wanted = np.clip(self.s["split_k"], 1, max(1, min(2**22 // (m * n * batch), k // (4 * self.lanes))))
        slices = divisors[np.searchsorted(divisors, wanted, "right") - 1]
        entries = np.minimum(threads // slices, batch)
        left, (rows, columns) = threads // slices // entries, self._oriented(m, n)
        unit = np.where(self.dot, self.mr, self.lanes)
        along = np.where(self.swap & (self.s["ThreadSplit"] > 0), 3 - self.s["ThreadSplit"], self.s["ThreadSplit"])
        down = np.minimum(divisors[:, None], np.where(along == 2, 1, np.minimum(left, np.ceil(rows / unit))))
        across = np.where(along == 1, 1, np.minimum(left // down, columns))
        heights, widths = np.minimum(np.ceil(rows / unit / down) * unit, rows), np.ceil(columns / across)
        best = (heights * widths + 16 * heights + 8 * widths).argmin(axis=0), np.arange(self.s.count)
        used = (down * across)[best] * entries * slices
        return Share(np.ceil(batch / entries), heights[best], widths[best], k / slices, slices, used)

    def _loop(self, case: Case, rates: HostRates, share: Share, block: np.ndarray) -> np.ndarray:
        """The micro-kernel's steps: multiply-adds, their latency, loads, and the block of X coming from the L2."""
        vectors = np.where(self.dot, share.rows, np.ceil(share.rows / self.lanes))
        steps = np.where(self.dot, np.ceil(share.depth / self.lanes), share.depth)
        down, across = np.ceil(share.rows / self.mr), np.ceil(share.columns / self.nr)
        size = case.size.full(self.problem)
        x_alias, y_alias = self._oriented(*(int(leading * self.bytes % 1024 == 0) for leading in (size.lda, size.ldb)))
        x_factor = np.where(self.pack_x | self.axpy, 1, np.where(self.dot, 1, rates.strided) * rates.aliased**x_alias)
        y_factor = np.where(self.pack_y, 1, np.where(self.y_along_k, 1, rates.strided_y) * rates.aliased**y_alias)
        loads = (vectors * across * x_factor + share.columns * down * y_factor) * rates.load
        nbytes = block * self.bytes
        beyond = nbytes / (nbytes + L1_BYTES) / rates.cache_flow + self._missed(nbytes / 2) / rates.far_flow
        cache = vectors * (across - 1) * self.lanes * self.bytes * beyond * x_factor
        products = np.maximum(vectors * share.columns / 2, FMA_LATENCY * down * across) / rates.matrix
        steps = steps * np.where(self.axpy & (share.columns > 1), rates.reloaded, 1)
        return steps * (
            soft_max(rates.inner_overlap, products, loads, cache) + self.ahead * rates.fetch * down * across
        )

    def _ends(self, rates: HostRates, share: Share, blocks: np.ndarray) -> np.ndarray:
        tiles = np.ceil(share.rows / self.mr) * np.ceil(share.columns / self.nr)
        sums = share.columns * np.where(
            self.dot, share.rows * rates.total, np.ceil(share.rows / self.lanes) * rates.store
        )
        return blocks * (tiles * rates.tile + sums + np.ceil(share.rows / self.mc) * rates.block)
