"""A rough time of a kernel of packed panels. There are few, and each adapts itself, so this only orders the search."""

from __future__ import annotations

import numpy as np

from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.families.columns import Columns, soft_max

LAUNCH_CLOCKS = 4000
MEMORY_SHARE = 0.6  # of the nominal bandwidth
CACHE_FLOW = 16  # bytes a clock, for each thread, of what comes again from beyond the L2 cache


class PanelModel:
    def __init__(self, problem: ProblemType, s: Columns, hardware: Hardware):
        self.problem, self.s, self.hardware = problem, s, hardware

    def seconds(self, case: Case, rates: object) -> np.ndarray:
        s, hardware, size, units = self.s, self.hardware, self.problem.a.bytes, self.hardware.units
        m, n, batch, k = (max(extent, 1) for extent in case.size[:4])
        clock, rate = hardware.gigahertz * 1e9, hardware.rate(self.problem.mac_a)
        columns = np.where(s["instruction"] > 0, np.ceil(n / 16) * 16, n)
        products = 2 * m * columns * k / np.where(s["instruction"] > 0, rate, min(rate, hardware.f32 * 4 // size))
        blocks = np.maximum(
            np.ceil(n / np.maximum(s["BlockN"], 1)), np.minimum(units * (s["ThreadSplit"] == 2), n / s["tile_n"])
        )
        depth = np.clip(s["BlockK"], 1, k)
        held = (np.minimum(s["BlockN"], n) * max(size, 4) + 2 * s["tile_m"] * size) * depth
        again = m * k * size * (blocks - 1) + (held > hardware.cache / 2) * n * k * 4 * m / s["tile_m"] / 4
        copies = n * k * size * units / blocks + 8 * m * n * (np.ceil(k / depth) - 1) / 4
        clocks = batch * (products + (again + copies) / CACHE_FLOW) / units
        memory = case.size.traffic(self.problem) / (hardware.bandwidth * MEMORY_SHARE)
        return LAUNCH_CLOCKS / clock + soft_max(3, clocks / clock, memory)
