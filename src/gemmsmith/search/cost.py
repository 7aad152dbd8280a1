"""The cost model: a time for any solution on any case, with no device. It ranks, and is the modelled time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from gemmsmith.core.arch import Arch, DeviceInfo
from gemmsmith.core.hardware import floor_seconds, hardware
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families import family, family_names
from gemmsmith.families.columns import Columns

__all__ = ["CostModel", "floor_seconds", "modelled", "predict"]


class CostModel:
    """Times of fixed solutions. Where `kernels` holds one, the compiler's figures replace the model's guesses."""

    def __init__(
        self,
        problem: ProblemType,
        solutions: Sequence[Solution],
        arch: Arch,
        info: DeviceInfo | None = None,
        kernels: Mapping[Solution, Kernel] | None = None,
    ):
        self.count = len(solutions)
        self.rates, self._families = {}, {}
        for name in sorted({one.family for one in solutions}):
            members = [index for index, one in enumerate(solutions) if one.family == name]
            columns = Columns([solutions[index] for index in members], kernels)
            cost = family(name or family_names(arch)[0]).cost  # the first family stands in for Tensile's kernels
            self.rates[name] = cost.rates(arch)
            self._families[name] = np.array(members), cost.Model(problem, columns, arch, hardware(arch, info))

    def seconds(self, case: Case) -> np.ndarray:
        result = np.empty(self.count)
        for name, (members, model) in self._families.items():
            result[members] = model.seconds(case, self.rates[name])
        return result


def predict(problem: ProblemType, case: Case, solution: Solution, arch: Arch, info: DeviceInfo | None = None) -> float:
    return float(CostModel(problem, [solution], arch, info).seconds(case)[0])


def modelled(case: Case, kernels: Sequence[Kernel], arch: Arch, info: DeviceInfo | None = None) -> list[Measurement]:
    """What stands in for a benchmark where there is no device. The kernels share a problem type."""
    if not kernels:
        return []
    built = {kernel.solution: kernel for kernel in kernels}
    times = CostModel(kernels[0].problem, list(built), arch, info, built).seconds(case)
    return [Measurement(case, one, Timing.MODELLED, samples=(float(t),)) for one, t in zip(built, times, strict=True)]
