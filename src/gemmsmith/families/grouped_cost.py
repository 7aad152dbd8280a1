"""The time of a grouped GEMM on a GPU, and of an expert layer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gemmsmith.core.problem import Case, Size
from gemmsmith.families.columns import soft_max
from gemmsmith.families.gpu_cost import GpuModel, GpuRates
from gemmsmith.ops.routing import used_experts


class GroupedModel(GpuModel):
    """A batch of GEMMs: one for each group that is not empty, with the mean count of columns."""

    def seconds(self, case: Case, rates: GpuRates) -> np.ndarray:
        columns = np.maximum(case.size.n, 1) * case.size.batch
        return self.spread(case, rates, columns, used_experts(columns, self.problem.experts or case.size.batch))

    def spread(self, case: Case, rates: GpuRates, columns: Any, groups: Any) -> np.ndarray:
        return super().seconds(replace(case, size=Size(case.size.m, columns / groups, groups, case.size.k)), rates)

    def _across(self, case: Case) -> np.ndarray:
        """Groups differ in size, so a long one's last tile is half full on average."""
        return soft_max(4, 1, case.size.n / self.s["tile_n"] + 0.5)


class LayerModel:
    """The two GEMMs, and two short kernels."""

    def __init__(self, first: GroupedModel, second: GroupedModel):
        self._gemms, self._problem, self._hardware = (first, second), first.problem, first.hardware

    def seconds(self, case: Case, rates: GpuRates) -> np.ndarray:
        problem, hardware, (m, n, _, k) = self._problem, self._hardware, case.size[:4]
        tokens = np.maximum(n, 1)
        pairs, used = tokens * problem.top_k, used_experts(tokens, problem.experts, problem.top_k)
        cases = Case(Size(2 * m, n, 1, k)), Case(Size(k, n, 1, m))
        first, second = (gemm.spread(one, rates, pairs, used) for gemm, one in zip(self._gemms, cases, strict=True))
        summing = (pairs + tokens) * k * problem.dest.bytes / (hardware.bandwidth * rates.memory)
        return first + second + summing + 2 * rates.launch / (hardware.gigahertz * 1e9)
