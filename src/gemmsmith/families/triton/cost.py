"""The time of a Triton kernel."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.families.columns import Columns, soft_max
from gemmsmith.families.gpu_cost import GpuModel, GpuRates, stored_rates
from gemmsmith.ops.routing import used_experts

rates = partial(stored_rates, __file__)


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


def Model(problem: ProblemType, solutions: Columns, arch: Arch, hardware: Hardware) -> GpuModel:
    return (GroupedModel if problem.op == "grouped" else GpuModel)(problem, solutions, arch, hardware)
