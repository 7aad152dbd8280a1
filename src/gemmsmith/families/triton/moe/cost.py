"""The time of an expert layer: its two GEMMs, and two short kernels. No coefficient was fitted on such layers."""

from __future__ import annotations

from copy import copy

import numpy as np

from gemmsmith.core.arch import Arch
from gemmsmith.core.hardware import Hardware
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.families.columns import Columns
from gemmsmith.families.gpu_cost import GpuRates
from gemmsmith.families.triton.cost import GroupedModel
from gemmsmith.ops.routing import used_experts


class Model:
    def __init__(self, problem: ProblemType, solutions: Columns, arch: Arch, hardware: Hardware):
        second = copy(solutions)
        second["split_k"] = np.maximum(solutions["SecondSplit"], 1)
        self._gemms = [GroupedModel(problem, each, arch, hardware) for each in (solutions, second)]
        self._problem, self._hardware = problem, hardware

    def seconds(self, case: Case, rates: GpuRates) -> np.ndarray:
        problem, hardware, (m, n, _, k) = self._problem, self._hardware, case.size[:4]
        tokens = np.maximum(n, 1)
        pairs, used = tokens * problem.top_k, used_experts(tokens, problem.experts, problem.top_k)
        cases = Case(Size(2 * m, n, 1, k)), Case(Size(k, n, 1, m))
        first, second = (gemm.spread(one, rates, pairs, used) for gemm, one in zip(self._gemms, cases, strict=True))
        summing = (pairs + tokens) * k * problem.dest.bytes / (hardware.bandwidth * rates.memory)
        return first + second + summing + 2 * rates.launch / (hardware.gigahertz * 1e9)
