import itertools
import math
import zlib
from dataclasses import replace

import pytest

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.search import cost
from gemmsmith.search import rounds as search
from gemmsmith.search.choice import choose
from gemmsmith.search.task import Task

PROBLEM, ARCH = ProblemType.of(DataType.BF16, trans_a=True), architecture("sm_90")
SPACE = [
    Solution("triton", m, n, depth, waves, stages=stages, split_k=split)
    for m, n, depth, waves, stages, split in itertools.product(
        (64, 128, 256), (16, 64, 128), (32, 64), (4, 8), (3, 4), (1, 2, 8)
    )
]
SKINNY, SQUARE, DEEP = (Case(Size(*size)) for size in ((4096, 16, 1, 4096), (2048, 2048, 1, 2048), (256, 256, 1, 8192)))
TASK = Task(PROBLEM, ARCH, {SKINNY: 1, SQUARE: 1, DEEP: 1}, SPACE, fallback=SPACE[0], refusal=lambda *_: None)


class Device:
    """Times that the cost model gets wrong, both by parameter and at random."""

    def __init__(self, wrong=()):
        self.wrong, self.calls = wrong, []
        self.times = {case: dict(zip(SPACE, cost.CostModel(PROBLEM, SPACE, ARCH).seconds(case), strict=True))
                      for case in TASK.counts}  # fmt: skip

    def time(self, case, solution):
        quirk = zlib.crc32(f"{case}{solution}".encode()) % 100 / 4000
        return self.times[case][solution] * (1.3 if solution.stages == 4 else 1) * (1 + quirk)

    def __call__(self, case, kernels, final, seconds, beat):
        found = []
        for kernel in kernels:
            if (seconds := seconds - 0.01) >= 0:
                status = Status.WRONG if kernel.solution in self.wrong and case == DEEP else Status.OK
                samples = (self.time(case, kernel.solution),)
                found.append(Measurement(case, kernel.solution, Timing.MEASURED, status, samples, "", final, 0.01))
        self.calls += found
        return found


def tune(task, device):
    history, kernels = [], {}
    for round_ in range(task.rounds):
        for solution in search.propose(task, history, round_, kernels):
            kernels[solution] = Kernel(PROBLEM, solution, ARCH.name, (CodeObject("gemm", "gemm", None, ""),))
        history += search.run_round(task, history, round_, kernels, device)
    return history, kernels


def test_guided_search_finds_the_best_with_a_part_of_the_kernels_and_tries():
    device = Device()
    history, kernels = tune(TASK, device)
    for case, row in choose(replace(TASK, tolerance=0), history).rows.items():
        assert row.seconds <= 1.03 * min(device.time(case, solution) for solution in SPACE)
    assert len(kernels) < 0.7 * len(SPACE)
    assert len(history) < len(TASK.counts) * len(SPACE) / 3
    bound = search.estimate(TASK)
    assert len({TASK.code(solution) for solution in kernels}) <= bound.kernels + 3


def test_exhaustive_search_times_every_pair_once_and_the_finalists_again():
    history, _ = tune(replace(TASK, exhaustive=True), Device())
    assert sorted((one.case.size, one.solution) for one in history if not one.final) == sorted(
        (case.size, solution) for case in TASK.counts for solution in SPACE
    )
    assert all(row.final for row in choose(TASK, history).rows.values())


@pytest.mark.parametrize("exhaustive", [False, True])
@pytest.mark.parametrize("budget", [0.005, 0.035, 0.2, 1.0])
def test_the_budget_is_strict_and_every_case_it_can_afford_gets_a_winner(budget, exhaustive):
    task = replace(TASK, budget=budget, exhaustive=exhaustive)
    history, _ = tune(task, Device())
    assert sum(one.spent for one in history) <= max(budget, 0.01) + 1e-9  # one time is needed for any logic file
    assert len(choose(task, history).rows) == min(3, max(1, math.floor(budget / 0.01)))


def test_the_budget_goes_where_calls_times_latency_is_greatest():
    for heavy, light in itertools.permutations((SKINNY, DEEP)):
        history, _ = tune(replace(TASK, counts={heavy: 1000, light: 1}, budget=0.3, exhaustive=True), Device())
        assert sum(one.case == heavy for one in history) > 1.5 * sum(one.case == light for one in history)


def test_a_solution_that_is_wrong_on_one_case_wins_no_other():
    favourite = choose(TASK, tune(replace(TASK, exhaustive=True), Device())[0]).rows[SQUARE].solution
    history, _ = tune(replace(TASK, exhaustive=True), Device(wrong={favourite}))
    assert favourite not in choose(TASK, history).solutions


def test_an_earlier_run_is_free_and_its_winners_are_not_lost():
    first, _ = tune(TASK, Device())
    again = replace(TASK, earlier=first, budget=0.2, tolerance=0)
    rows = choose(again, tune(again, Device())[0]).rows
    for case, row in choose(replace(TASK, tolerance=0), first).rows.items():
        assert rows[case].seconds <= row.seconds


def test_refused_solutions_are_not_tried():
    task = replace(TASK, refusal=lambda problem, solution, call: "no" if solution.split_k > 1 else None)
    assert {one.solution.split_k for one in tune(task, Device())[0]} == {1}


def test_max_kernels_bounds_the_library():
    task = replace(TASK, exhaustive=True, max_kernels=1, fallback=None)
    choice = choose(task, tune(task, Device())[0])
    assert (len(choice.solutions), len(choice.rows)) == (1, 3)
    assert choice.winners > 1
