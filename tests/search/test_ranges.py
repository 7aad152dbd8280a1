import itertools
import math
import random
import zlib
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, ProblemType, Shape, Size
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.intervals import Interval, Intervals
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.search.choice import choose
from gemmsmith.search.cost import CostModel
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.ranges.proposal import propose
from gemmsmith.search.ranges.rounds import run_round
from gemmsmith.search.task import Task

PROBLEM, ARCH = ProblemType.of(DataType.BF16, trans_a=True), architecture("sm_90")
SPACE = [
    Solution("cuda", m, n, 64, m // 16, stages=stages, split_k=split).with_options(SwapOperands=1, StagedStore=1)
    for m, n, stages, split in itertools.product((64, 128, 192), range(8, 200, 16), (3, 4), (1, 2))
]
TRY = 0.005


def ranged(first, last, m=4096, k=4096, **more):
    return Shape(PROBLEM, Case(Size(m, last, 1, k)), first_n=first, **more)


TASK = Task(PROBLEM, ARCH, {}, SPACE, ranges=[ranged(1, 600)], range_budget=4, refusal=lambda *_: None)


class Device:
    """Times that the cost model gets wrong, by parameter, by tile and at random."""

    model = CostModel(PROBLEM, SPACE, ARCH)
    flaws = np.array(
        [(1.15 if one.stages == 4 else 1) * (1 + zlib.crc32(b"%d %d" % (one.tile_m, one.tile_n)) % 100 / 700)
         for one in SPACE]
    )  # fmt: skip

    def __init__(self, wrong=()):
        self.wrong, self.calls, self.random = wrong, [], random.Random(0)

    @classmethod
    @cache
    def times(cls, n):
        return dict(zip(SPACE, cls.model.seconds(Case(Size(4096, n, 1, 4096))) * cls.flaws, strict=True))

    def __call__(self, case, kernels, final, seconds, beat):
        found = []
        for solution in (kernel.solution for kernel in kernels):
            if (seconds := seconds - TRY) >= 0:
                status = Status.WRONG if solution in self.wrong and case.size.n > 100 else Status.OK
                samples = (self.times(case.size.n)[solution] * self.random.gauss(1, 0.01),)
                found.append(Measurement(case, solution, Timing.MEASURED, status, samples, "", final, TRY))
        self.calls += found
        return found


def tune(task, device):
    history, kernels = [], {}
    for round_ in range(task.rounds):
        for solution in propose(task, history, round_, kernels):
            kernels[solution] = Kernel(PROBLEM, solution, ARCH.name, (CodeObject("gemm", "gemm", None, ""),))
        history += run_round(task, history, round_, kernels, device)
    return history


@pytest.fixture(scope="module")
def history():
    return tune(TASK, Device())


def serving(choice):
    return {n: piece.solution for piece in choice.ranges[0].pieces for n in range(piece.first, piece.last + 1)}


def shares(chosen):
    return np.array([min(Device.times(n).values()) / Device.times(n)[one] for n, one in chosen.items()])


def test_every_count_of_a_range_runs_near_its_best(history):
    chosen = serving(choose(TASK, history))
    assert list(chosen) == [*range(1, 601)]
    by_model = {n: SPACE[Device.model.seconds(Case(Size(4096, n, 1, 4096))).argmin()] for n in chosen}
    assert shares(chosen).mean() > 0.985 > 0.95 > shares(by_model).mean()
    assert shares(chosen).min() > 0.92
    assert sum(one.spent for one in history) <= TASK.range_budget


def test_rows_are_measurements_of_the_kernels_that_serve_them(history):
    choice = choose(TASK, history)
    assert [case.size.n for case in choice.rows] == [1, 4, 16, 64, 256, 600]
    assert all(row in history and row.solution == serving(choice)[case.size.n] for case, row in choice.rows.items())
    assert set(choice.solutions) == set(serving(choice).values()) <= {one.solution for one in history}


def test_a_wider_tolerance_or_a_limit_keeps_fewer_kernels(history):
    counts = [len(choose(replace(TASK, tolerance=one), history).solutions) for one in (0.005, 0.2)]
    limited = choose(replace(TASK, max_kernels=3), history)
    assert counts[0] > counts[1]
    assert len(limited.solutions) == 3
    assert len(serving(limited)) == 600
    assert choose(replace(TASK, max_kernels=1), history).rows


def test_a_kernel_that_was_wrong_at_any_count_serves_none(history):
    wrong = {one for n, one in serving(choose(TASK, history)).items() if n > 100}
    task = replace(TASK, range_budget=1)
    found = tune(task, Device(wrong))
    caught = {one.solution for one in found if one.status is Status.WRONG}
    assert caught
    assert not caught & set(choose(task, found).solutions)


def test_predicates_hold_in_every_interval():
    task = replace(TASK, range_budget=1, refusal=lambda _, one, call: "even" * (one.tile_m == 64 and call.size.n % 2))
    chosen = serving(choose(task, tune(task, Device())))
    assert len(chosen) == 600
    assert not [n for n, one in chosen.items() if n % 2 and one.tile_m == 64]


def test_no_budget_still_gives_a_checked_kernel_for_the_whole_range():
    task = replace(TASK, range_budget=1e-6)
    history = tune(task, Device())
    assert len(history) == 1
    assert serving(choose(task, history)) == dict.fromkeys(range(1, 601), history[0].solution)


def test_a_finished_range_is_not_timed_again_unless_a_budget_is_stated(history):
    earlier, idle, busy = history, Device(), Device()
    again = tune(replace(TASK, earlier=earlier, range_budget=math.inf), idle)
    tune(replace(TASK, earlier=earlier, range_budget=0.5), busy)
    assert not idle.calls
    assert serving(choose(TASK, again)) == serving(choose(TASK, history))
    assert 0.3 < sum(one.spent for one in busy.calls) <= 0.5


@pytest.mark.parametrize("arch", ["sm_90", "host"])
@pytest.mark.parametrize(("first", "last"), [(1, 8192), (3, 5), (700, 701), (5000, 2**31)])
def test_a_grid_covers_its_range_with_few_counts(arch, first, last):
    grid = Grid(ranged(first, last), architecture(arch))
    assert (grid.firsts[0], grid.lasts[-1]) == (first, last)
    assert (grid.firsts[1:] == grid.lasts[:-1] + 1).all()
    assert ((grid.firsts <= grid.counts) & (grid.counts <= grid.lasts)).all()
    assert len(grid.counts) < (30 if arch == "host" else 700)


def test_ranges_that_overlap_on_one_weight_are_tuned_as_one():
    shapes = [ranged(50, 900, count=5, name="b"), ranged(1, 100), ranged(1000, 2000), ranged(1, 9, m=64), ranged(0, 7)]
    chain = Chain("sm_90", PROBLEM, "", shapes)
    assert chain.ranges == [ranged(1, 900, count=6, name="b"), ranged(1000, 2000), ranged(1, 9, m=64)]
    assert chain.counts == {shapes[-1].case: 1}
    assert chain.workload == [shapes[-1], *shapes[:-1]]


def test_intervals_never_overlap_and_survive_storing():
    intervals = Intervals([Interval(8, 1, 4, 10, 20, 0), Interval(8, 1, 4, 1, 30, 1)])
    again = Intervals.of(intervals.stored_in([{}, {"Intervals": [[1, 1, 1, 1, 1]]}]))
    assert [one[3:] for one in again] == [(1, 9, 1), (10, 20, 0), (21, 30, 1)]
    found = [again.find(8, n, 1, 4) for n in (0, 9, 10, 20, 21, 31)]
    assert [one and one.position for one in found] == [None, 1, 0, 0, 1, None]
    with pytest.raises(InputError, match="Intervals of solution 0"):
        Intervals.of([{"Intervals": [[8, 20, 10, 1, 4]]}])


def test_a_family_that_its_model_puts_a_little_behind_is_built_too():
    triton = Solution("triton", 64, 16, 256, 4, stages=5).with_options(TMA=1)
    narrow = [replace(SPACE[0], tile_n=n, depth_u=128, stages=stages) for n in (8, 16, 24) for stages in range(4, 14)]
    task = replace(TASK, space=[*narrow, triton], ranges=[ranged(1, 16)])
    times = CostModel(PROBLEM, task.space, ARCH).seconds(Case(Size(4096, 1, 1, 4096)))
    assert times[-1] > times.min()
    assert triton in propose(task, [], 0, [])
