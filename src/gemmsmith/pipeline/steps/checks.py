"""check_winners: the smallest set of kernels, each of which is right at its edge sizes. No budget waives a check."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.measure.timing import ONCE, SCREEN
from gemmsmith.pipeline.planning.step_settings import Selecting
from gemmsmith.pipeline.steps.benches import DeviceBench, chain_bench
from gemmsmith.pipeline.steps.kernels import built_kernels, restore
from gemmsmith.pipeline.steps.step import Checked, Step
from gemmsmith.pipeline.steps.task import make_task
from gemmsmith.pipeline.steps.tensile_terms import solution_keys, speeds_by_k
from gemmsmith.pipeline.store import packed, write_record
from gemmsmith.search.choice import Choice, choose
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.slices import sliced
from gemmsmith.search.task import Task
from gemmsmith.search.tile_aware import class_winners
from gemmsmith.search.winners import faulty, latest

log = logging.getLogger(__name__)


def check_winners(step: Step[Selecting]) -> None:
    task, found = make_task(step.settings, step.space, step.info), list[Measurement]()
    if step.timing is Timing.MEASURED:
        with chain_bench(step, 0, step.settings.max_workspace) as bench:
            assert isinstance(bench, DeviceBench)
            choice, found = _checked_choice(step, task, bench)
    else:
        choice = choose(task, step.history, faulty(latest(step.ideals)))
    for row in filter(sliced, choice.rows.values()):
        log.warning(
            "%s: %s is too slow to search whole. Its time is of %s", step.settings.stem, row.case.size, row.detail
        )
    for grid in (Grid(shape, task.arch) for shape in task.ranges):
        largest = max((one.case.size.n for one in grid.own(step.history) if one.seconds), default=0)
        if largest < grid.firsts[-1]:
            text = "%s: no count above %d was timed for %s, so the cost model chose there. Raise the budget."
            log.warning(text, step.settings.stem, largest, grid.shape.case.size)
    record = Checked(list(choice.solutions), packed(choice.rows.values()), choice.gap, packed(found), [*choice.ranges])
    write_record(step.output.checked, record)


def edge_faults(bench: DeviceBench, kernels: Mapping[Kernel, Case]) -> Iterator[Measurement]:
    """A failure for each kernel that is wrong at an edge size, filed under the case that is given with it."""
    for kernel, case in kernels.items():
        if fault := bench.edge_fault(kernel):
            detail = f"at an edge size: {fault}"
            yield Measurement(case, kernel.solution, Timing.MEASURED, Status.WRONG, detail=detail, final=True)


def _checked_choice(step: Step[Selecting], task: Task, bench: DeviceBench) -> tuple[Choice, list[Measurement]]:
    """Chooses again after each failure. Also gives the failures, and the times of the fallback where it stepped in."""
    kernels, found = built_kernels(step)[0], list[Measurement]()
    while True:
        history = [*step.history, *found]
        out = faulty(latest([*history, *step.ideals]))
        choice = choose(task, history, out)
        shipped = {kernels[one]: case for one, case in _shipped(step, choice, out).items() if one in kernels}
        restore(step, shipped)
        news = list(edge_faults(bench, shipped))
        if not news and task.fallback in kernels and task.fallback not in out:
            news = _stand_in(bench, kernels[task.fallback], choice, [one for one in history if one.case in task.counts])
        if not news:
            whole = [_whole(bench, kernels[row.solution], row) for row in choice.rows.values() if sliced(row)]
            if not (news := [one for one in whole if not one.seconds]):
                return replace(choice, rows=choice.rows | {one.case: one for one in whole}), found
        found += news


def _stand_in(bench: DeviceBench, fallback: Kernel, choice: Choice, history: list[Measurement]) -> list[Measurement]:
    """The fallback's time on each case whose timed solutions have all failed."""
    tried = {one.case for one in history if one.solution == fallback.solution}
    lost = {one.case: sliced(one) for one in history if one.seconds and one.case not in choice.rows}
    efforts = {case: ONCE if huge else SCREEN for case, huge in lost.items() if case not in tried}
    return [one for case, effort in efforts.items() for one in bench.measure(case, [fallback], effort)]


def _whole(bench: DeviceBench, kernel: Kernel, row: Measurement) -> Measurement:
    """A winner that was timed on a slice is checked at its whole size, and that call gives its time."""
    (found,) = bench.measure(row.case, [kernel], ONCE)
    return replace(found, detail=f"one call; the search's are {row.detail.split('; ')[-1]}") if found.seconds else found


def _shipped(step: Step[Selecting], choice: Choice, out: set[Solution]) -> dict[Solution, Case]:
    """Each solution that the logic file or the library will hold, with a case to file its fault under."""
    sweeps = speeds_by_k(step.problem, [one for one in step.ideals if one.solution not in out])
    swept = list(sweeps)
    ideal = [swept[at] for at in class_winners([solution_keys(step, one) for one in swept], list(sweeps.values()))]
    anywhere = {one: case for case in [*step.settings.counts, *choice.rows][:1] for one in (*choice.solutions, *ideal)}
    return anywhere | {row.solution: case for case, row in choice.rows.items()}
