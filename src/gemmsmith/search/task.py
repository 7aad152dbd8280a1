"""What one chain is asked to tune."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from gemmsmith.core.arch import Arch, DeviceInfo
from gemmsmith.core.kernel import Call
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.core.solution import Solution
from gemmsmith.families import launcher

GUIDED_ROUNDS = 3


def without_launch_choices(solution: Solution) -> Hashable:
    s = solution
    return s.family, s.tile_m, s.tile_n, s.depth_u, s.waves, s.instruction, s.stages, s.options


def launch_refusal(problem: ProblemType, solution: Solution, call: Call) -> str | None:
    return launcher(solution.family).refusal(problem, solution, call)


@dataclass(frozen=True)
class Task:
    problem: ProblemType
    arch: Arch
    counts: Mapping[Case, int]  # how often each case is called
    space: Sequence[Solution]
    exhaustive: bool = False
    modelled: bool = False  # the cost model stands in for the device
    budget: float = math.inf  # seconds of device time, over all rounds
    tolerance: float = 0.02  # how much slower than its best a case may run, for a smaller library
    max_kernels: int = 0  # 0: as many as the tolerance needs
    seed: int = 0
    cores: int = 2  # that compile: with more, a guided search builds more kernels
    info: DeviceInfo | None = None
    only: Mapping[Case, Collection[Solution]] | None = None  # each case's own candidates, where they differ
    fallback: Solution | None = None  # serves every size, so it is always built and kept
    earlier: Sequence[Measurement] = ()  # of earlier runs on this device: learnt from, and free to ask for again
    slices: Mapping[Case, Case] = field(default_factory=dict)  # what is timed in the place of a huge case
    ranges: Sequence[Shape] = ()  # of N, which gemmsmith.search.ranges tunes; `counts` and `budget` leave them out
    range_budget: float = math.inf  # seconds of device time for each of them
    code: Callable[[Solution], Hashable] = without_launch_choices  # equal for solutions that share their code
    refusal: Callable[[ProblemType, Solution, Call], str | None] = launch_refusal

    @property
    def rounds(self) -> int:
        return 1 if self.exhaustive or self.modelled else GUIDED_ROUNDS

    def candidates(self, case: Case) -> Sequence[Solution]:
        if self.only is None or case not in self.only:
            return self.space
        allowed = set(self.only[case])
        return [solution for solution in self.space if solution in allowed]
