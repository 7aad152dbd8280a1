"""A rough time, which only orders the search: there are few solutions, and each adapts itself to a group's tokens."""

from __future__ import annotations

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.families.columns import Columns, soft_max
from gemmsmith.families.host.panel_cost import LAUNCH_CLOCKS, MEMORY_SHARE
from gemmsmith.ops.routing import used_experts

PLAIN_DOT_COLUMNS = 4
# In the time of one token's products with a weight: making a panel of it, unpacking it in registers, and each token
# there.
PANEL, UNPACKING, DOT = 7.0, 1.0, 1.7


class Model:
    def __init__(self, problem: ProblemType, s: Columns, arch: Arch, hardware: Hardware):
        self.problem, self.s, self.hardware = problem, s, hardware

    def seconds(self, case: Case, rates: object) -> np.ndarray:
        problem, s, hardware, size = self.problem, self.s, self.hardware, case.size
        columns, top_k = max(size.n * size.batch, 1), max(problem.top_k, 1)
        groups = float(used_experts(columns // size.batch, problem.experts, top_k)) if problem.experts else size.batch
        tokens, clock = columns * top_k / groups, hardware.gigahertz * 1e9
        vectors = min(hardware.rate(problem.mac_a), hardware.f32 * 4 // problem.a.bytes)
        matrices = np.ceil(tokens / 16) * 16 * vectors / hardware.rate(problem.mac_a)
        by_panels = np.where(s["instruction"] > 0, matrices, tokens) + PANEL * np.ceil(
            tokens / np.maximum(s["BlockN"], 1)
        )
        dots = tokens <= (s["DotColumns"] if problem.weights else PLAIN_DOT_COLUMNS)
        slowing = np.where(dots, UNPACKING + DOT * tokens, by_panels) / tokens
        products = size.flops(problem) * slowing / (vectors * hardware.units * clock)
        return LAUNCH_CLOCKS / clock + soft_max(
            3, products, size.traffic(problem) / (hardware.bandwidth * MEMORY_SHARE)
        )
