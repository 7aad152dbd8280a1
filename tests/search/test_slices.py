import math
from dataclasses import replace

import pytest

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.search import rounds
from gemmsmith.search.choice import choose
from gemmsmith.search.slices import sliced
from gemmsmith.search.task import Task

PROBLEM, HOST = ProblemType.of(DataType.F32), architecture("host")
INFO = DeviceInfo("host", "a CPU", 2, memory_bytes=1 << 34, cache_bytes=1 << 25, isa="avx2")
HUGE, SMALL = Case(Size(8192, 8192, 1, 8192)), Case(Size(256, 256, 1, 256))
SPACE = list(family("host").space.candidates(PROBLEM, Target(HOST, "avx2")))[:12]
TASK = Task(PROBLEM, HOST, {HUGE: 1, SMALL: 1}, SPACE, exhaustive=True, budget=8, tolerance=0, info=INFO)


@pytest.mark.parametrize(
    "size", [HUGE.size, Size(30001, 517, 1, 20003), Size(700, 700, 999, 700), Size(64, 64, 1, 1 << 24)]
)
def test_a_slice_is_quick_and_keeps_the_alignment_and_the_leading_dimensions(size):
    (part,) = rounds.slices(replace(TASK, counts={Case(size): 1, SMALL: 1})).values()
    assert 0.005 < floor_seconds(PROBLEM, part.size, HOST, INFO) < 0.05
    assert [getattr(part.size, side) % 512 for side in "mnk"] == [getattr(size, side) % 512 for side in "mnk"]
    assert part.size[4:] == size.full(PROBLEM)[4:]


@pytest.mark.parametrize(
    "change",
    [{"budget": math.inf}, {"budget": 1000}, {"modelled": True}, {"info": replace(INFO, memory_bytes=1 << 29)}],
)
def test_nothing_is_sliced_without_need(change):
    assert rounds.slices(replace(TASK, **change)) == {}


def test_a_search_of_a_huge_size_stays_in_its_budget_and_says_that_its_times_are_scaled():
    def measure(case, kernels, final, seconds, beat):
        call = case.size.flops(PROBLEM) / 1e11
        reached = kernels[: int(seconds / (4 * call))]
        return [Measurement(case, one.solution, Timing.MEASURED, samples=(call,), spent=4 * call) for one in reached]

    kernels = {one: Kernel(PROBLEM, one, "host", (CodeObject("gemm", "gemm", None, ""),)) for one in SPACE}
    found = rounds.run_round(replace(TASK, slices=rounds.slices(TASK)), [], 0, kernels, measure)
    rows = choose(TASK, found).rows
    assert rows[HUGE].seconds == pytest.approx(2 * 8192**3 / 1e11)
    assert (sliced(rows[HUGE]), sliced(rows[SMALL])) == (True, False)
    assert sum(one.spent for one in found) <= 8
    assert {one.solution for one in found if one.case == HUGE} == set(SPACE)
