"""The time of a CUDA kernel."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.families.columns import Columns
from gemmsmith.families.cuda.direct import cost as direct
from gemmsmith.families.cuda.schedule import LAST_WAVE_PIECES
from gemmsmith.families.gpu_cost import GpuModel, GpuRates, stored_rates
from gemmsmith.families.grouped_cost import GroupedModel

rates = partial(stored_rates, __file__)


class Dense(GpuModel):
    by_hand = True
    last_wave_pieces = LAST_WAVE_PIECES


class Whole(Dense):
    """A GEMM with no groups, which either kernel may compute."""

    def seconds(self, case: Case, rates: GpuRates) -> np.ndarray:
        reads, times = self.s["DirectRead"], super().seconds(case, rates)
        return np.where(reads, direct.seconds(self, case, rates), times) if reads.any() else times


class Grouped(GroupedModel, Dense):
    def spread(self, case: Case, rates: GpuRates, columns: Any, groups: Any) -> np.ndarray:
        """A tile multiplies only the columns that it has, in steps of an eighth of its width or of 16."""
        mean, width = columns / groups, self.s["tile_n"]
        tiles = self._across(Case(case.size._replace(n=mean)))
        self.columns = np.minimum(width, mean / tiles + np.maximum(width / 16, 8))
        return super().spread(case, rates, columns, groups)


def Model(problem: ProblemType, solutions: Columns, arch: Arch, hardware: Hardware) -> GpuModel:
    return (Grouped if problem.op == "grouped" else Whole)(problem, solutions, arch, hardware)
