"""The time of the kernel: memory, the L2 cache, the wait for each batch of loads and the arithmetic overlap."""

from __future__ import annotations

import numpy as np

from gemmsmith.core.problem import Case
from gemmsmith.core.weights import quantises_x
from gemmsmith.families.columns import soft_max
from gemmsmith.families.cuda.direct.parts import registers
from gemmsmith.families.gpu_cost import GpuModel, GpuRates


def seconds(model: GpuModel, case: Case, rates: GpuRates) -> np.ndarray:
    s, hardware, m, n, k = model.s, model.hardware, *(np.maximum(case.size[at], 1) for at in (0, 1, 3))
    share = np.ceil(np.ceil(m / s["tile_m"]) * np.ceil(n / s["tile_n"]) / hardware.units)  # the busiest unit's tiles
    held = registers(model.problem, s["tile_m"], s["tile_n"], s["stages"])
    resident = np.clip(hardware.registers // (32 * s["waves"] * held), 1, share)
    memory = m * k * model.a_bytes * hardware.gigahertz * 1e9 / (hardware.bandwidth * rates.direct_memory)
    loaded = s["tile_m"] * model.a_bytes + np.minimum(s["tile_n"], n) * model.b_bytes * rates.direct_tokens
    work = s["tile_m"] * (rates.direct_unpacking * bool(model.problem.weights) + rates.direct_matrix * s["tile_n"])
    work = work + rates.direct_rounding * s["tile_n"] * quantises_x(model.problem)
    steps = np.ceil(k / s["depth_u"])
    one_warp = np.ceil(steps / s["stages"]) * rates.direct_latency + steps * held * rates.direct_step / s["stages"]
    waits = np.ceil(share / resident) * (rates.direct_tile + one_warp)
    busy = soft_max(rates.direct_overlap, memory, share * k * loaded / rates.direct_flow, share * k * work, waits)
    last_loads = s["tile_m"] * s["depth_u"] * np.minimum(s["stages"], steps) * model.a_bytes * resident
    return (rates.direct_launch + busy + rates.direct_last * last_loads) / (hardware.gigahertz * 1e9)
