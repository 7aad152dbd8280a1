"""The time of an expert layer, whose first GEMM has no cluster."""

from __future__ import annotations

from copy import copy

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import ProblemType
from gemmsmith.families.columns import Columns
from gemmsmith.families.cuda.cost import Grouped
from gemmsmith.families.grouped_cost import LayerModel


def Model(problem: ProblemType, solutions: Columns, arch: Arch, hardware: Hardware) -> LayerModel:
    first = copy(solutions)
    first.pop("ClusterM", None)
    return LayerModel(*(Grouped(problem, each, arch, hardware) for each in (first, solutions)))
