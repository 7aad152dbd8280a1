"""The time of an expert layer, whose second GEMM has a split of its own."""

from __future__ import annotations

from copy import copy

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import ProblemType
from gemmsmith.families.columns import Columns
from gemmsmith.families.grouped_cost import GroupedModel, LayerModel


def Model(problem: ProblemType, solutions: Columns, arch: Arch, hardware: Hardware) -> LayerModel:
    second = copy(solutions)
    second["split_k"] = np.maximum(solutions["SecondSplit"], 1)
    return LayerModel(*(GroupedModel(problem, each, arch, hardware) for each in (solutions, second)))
