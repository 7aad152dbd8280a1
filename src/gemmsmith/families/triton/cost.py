"""The time of a Triton kernel."""

from __future__ import annotations

from functools import partial

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import ProblemType
from gemmsmith.families.columns import Columns
from gemmsmith.families.gpu_cost import GpuModel, stored_rates
from gemmsmith.families.grouped_cost import GroupedModel

rates = partial(stored_rates, __file__)


def Model(problem: ProblemType, solutions: Columns, arch: Arch, hardware: Hardware) -> GpuModel:
    return (GroupedModel if problem.op == "grouped" else GpuModel)(problem, solutions, arch, hardware)
