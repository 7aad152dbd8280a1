"""run_benchmarks: one round of the search, for one job's part of the sizes, on one device."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.measure.timing import FINAL, SCREEN, Effort
from gemmsmith.pipeline.planning.step_settings import Searching
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import AnyBench, chain_bench
from gemmsmith.pipeline.steps.earlier import same_device
from gemmsmith.pipeline.steps.external.bench import ClientBench
from gemmsmith.pipeline.steps.kernels import built_kernels, restore
from gemmsmith.pipeline.steps.step import Step, Timed
from gemmsmith.pipeline.steps.task import make_task
from gemmsmith.pipeline.store import packed, write_record
from gemmsmith.search.ranges.rounds import range_seconds
from gemmsmith.search.ranges.rounds import run_round as run_ranges
from gemmsmith.search.rounds import budget_of, run_round, slices
from gemmsmith.search.tile_aware import tile_aware_cases
from gemmsmith.search.wholesale import run_batch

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
        task = make_task(settings, step.space, bench.info)
        task = replace(task, counts=counts, ranges=task.ranges[part :: settings.parts])
        known = first.earlier.unpacked() if same_device(first.device, bench.info) else []
        task = replace(task, budget=task.budget * max(len(counts), 1) / max(len(settings.counts), 1), earlier=known)
        earlier = sum(one.seconds for one in step.timed[part :: settings.parts])
        left = budget_of(task) + len(task.ranges) * range_seconds(task) - earlier
        measure = _Measure(step, bench, round_, len(counts) + len(task.ranges), left)
        if isinstance(bench, ClientBench):
            found = run_batch(task, history, round_, kernels, bench.measure_all, bench.is_stored)
        elif counts:
            found = run_round(replace(task, slices=slices(task)), history, round_, kernels, measure)
        found += run_ranges(task, step.history, round_, kernels, measure)
    if last and part == 0:
        spent = max(earlier + measure.seconds, sum(one.spent for one in (*history, *found)))
        ideals = _time_ideals(step, kernels, task.budget - spent)
    write_record(step.output.timed, Timed(bench.info, packed(found), packed(ideals), measure.seconds))


class _Measure:
    """What the search calls: the bench, with the config's effort and a line of progress.

    The search counts only what gave a measurement. `seconds` also has the tries that a deadline cut short, and stops
    at `budget`.
    """

    def __init__(self, step: Step[Searching], bench: AnyBench, round_: int, cases: int, budget: float):
        self._bench, self._cases, self._budget, self.seconds = bench, cases, budget, 0.0
        self._samples = min(step.settings.samples, MOST_SAMPLES)
        self._progress = Progress(f"{step.settings.stem}: round {round_ + 1} of {step.settings.rounds}, size")
        self._single, self._seen = step.settings.counts, set[Case]()  # a range is seen as one size

    def __call__(
        self, case: Case, kernels: Sequence[Kernel], final: bool, allowance: float, beat: float
    ) -> list[Measurement]:
        self._seen.add(case if case in self._single else replace(case, size=case.size._replace(n=0)))
        self._progress(len(self._seen), self._cases)
        effort: Effort = FINAL if final else SCREEN
        effort = replace(effort, rounds=max(effort.rounds, self._samples))
        if math.isfinite(allowance):
            allowance = min(allowance, self._budget - self.seconds)
        started = time.monotonic()
        found = self._bench.measure(case, kernels, effort, final, started + allowance, beat)
        self.seconds += time.monotonic() - started
        return found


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
