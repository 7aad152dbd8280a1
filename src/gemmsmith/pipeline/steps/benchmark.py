"""run_benchmarks: one round of the search, for one job's part of the sizes, on one device."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.measure.bench import Bench
from gemmsmith.measure.timing import FINAL, SCREEN, Effort
from gemmsmith.pipeline.planning.step_settings import (
    Searching,
)
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import ModelledBench, chain_bench
from gemmsmith.pipeline.steps.earlier import same_device
from gemmsmith.pipeline.steps.kernels import built_kernels, restore
from gemmsmith.pipeline.steps.step import Step, Timed
from gemmsmith.pipeline.steps.task import CHECK_SHARE, SEARCH_SHARE, make_task
from gemmsmith.pipeline.store import packed, write_record
from gemmsmith.search.rounds import run_round
from gemmsmith.search.task import Task
from gemmsmith.search.tile_aware import tile_aware_cases
from gemmsmith.search.winners import WIDEST_TIE, contenders, faulty, latest, seconds

MOST_SAMPLES = 25  # of a config's NumBenchmarks times SyncsPerBenchmark


def run_benchmarks(step: Step[Searching], round_: int, part: int) -> None:
    """A size stays with one part in every round, and its finalists are timed together in the last."""
    settings, (kernels, _) = step.settings, built_kernels(step)
    restore(step, kernels.values())
    counts = dict(list(settings.counts.items())[part :: settings.parts])
    history = [one for one in step.history if one.case in counts]
    found: list[Measurement] = []
    ideals: list[Measurement] = []
    last, first = round_ == settings.rounds - 1, step.generated[0]
    with chain_bench(step, part, settings.max_workspace) as bench:
        task = replace(make_task(settings, step.space, bench.info), counts=counts)
        known = first.earlier.unpacked() if same_device(first.device, bench.info) else []
        task = replace(task, budget=task.budget * max(len(counts), 1) / max(len(settings.counts), 1), earlier=known)
        if counts:
            found = run_round(task, history, round_, kernels, _Measure(step, bench, round_, len(counts)))
        if last and isinstance(bench, Bench):
            found += _edge_faults(task, [*history, *found], kernels, bench)
    if last and part == 0:
        ideals = _time_ideals(step, kernels, task.budget - sum(one.spent for one in (*history, *found)))
    write_record(step.output.timed, Timed(bench.info, packed(found), packed(ideals)))


class _Measure:
    """What the search calls: the bench, with the config's effort and a line of progress."""

    def __init__(self, step: Step[Searching], bench: Bench | ModelledBench, round_: int, cases: int):
        self._bench, self._cases = bench, cases
        self._samples = min(step.settings.samples, MOST_SAMPLES)
        self._progress = Progress(f"{step.settings.stem}: round {round_ + 1} of {step.settings.rounds}, size")
        self._seen: set[Case] = set()

    def __call__(
        self, case: Case, kernels: Sequence[Kernel], final: bool, allowance: float, beat: float
    ) -> list[Measurement]:
        self._seen.add(case)
        self._progress(len(self._seen), self._cases)
        effort: Effort = FINAL if final else SCREEN
        effort = replace(effort, rounds=max(effort.rounds, self._samples))
        return self._bench.measure(case, kernels, effort, final, time.monotonic() + allowance, beat)


def _edge_faults(
    task: Task, history: Sequence[Measurement], kernels: Mapping[Solution, Kernel], bench: Bench
) -> list[Measurement]:
    """Checks at edge sizes every solution that selection may keep, and those that take a faulty one's place."""
    table, faults = latest(history), []
    out, checked = faulty(table), set()
    deadline = time.monotonic() + task.budget * CHECK_SHARE / SEARCH_SHARE
    while True:
        near = _near_best(task, table, out)
        pending = {one: case for one, case in near.items() if one in kernels and one not in checked}
        for solution, case in pending.items():
            checked.add(solution)
            if time.monotonic() < deadline and (fault := bench.edge_fault(kernels[solution])):
                out.add(solution)
                detail = f"at an edge size: {fault}"
                faults.append(Measurement(case, solution, Timing.MEASURED, Status.WRONG, detail=detail, final=True))
        if not pending:
            return faults


def _near_best(
    task: Task, table: Mapping[Case, Mapping[Solution, Measurement]], out: set[Solution]
) -> dict[Solution, Case]:
    margin = math.inf if task.max_kernels else 1 + max(task.tolerance, WIDEST_TIE)
    ranked = {case: contenders(one for one in row.values() if one.solution not in out) for case, row in table.items()}
    near = {task.fallback: next(iter(table))} if task.fallback and table else {}
    near |= {row[0].solution: case for case, row in ranked.items() if row}
    for case, row in ranked.items():
        near |= {one.solution: case for one in row if seconds(one) <= margin * seconds(row[0])}
    return near


def _time_ideals(step: Step[Searching], kernels: Mapping[Solution, Kernel], allowance: float) -> list[Measurement]:
    """TileAwareSelection: every solution of such a group, at one large M and N and over a list of K."""
    groups = compress(step.space.groups, step.settings.tile_aware)
    solutions = dict.fromkeys(step.space.solutions[position] for own in groups for position in own)
    built = [kernels[solution] for solution in solutions if solution in kernels]
    if not built:
        return []
    tiles = [{"MacroTile0": kernel.solution.tile_m, "MacroTile1": kernel.solution.tile_n} for kernel in built]
    effort, deadline = replace(SCREEN, cutoff=math.inf), time.monotonic() + allowance
    with chain_bench(step) as bench:
        return [one for case in tile_aware_cases(tiles) for one in bench.measure(case, built, effort, False, deadline)]
