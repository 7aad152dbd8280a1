"""What a dry run says that the chains still to be run will cost. It times a job's start and a few compilations here."""

from __future__ import annotations

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from tabulate import tabulate

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.families.base import Source, Target
from gemmsmith.families.cache import KernelCache
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.outline import RACE_SHARE
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.planning.step_settings import Searching, Validating, settings_for, stamp_name
from gemmsmith.pipeline.planning.toolchain import Toolchain, wanted_families
from gemmsmith.pipeline.steps.fork import new_space
from gemmsmith.pipeline.steps.task import SEARCH_SHARE, make_task
from gemmsmith.search.cost import CostModel
from gemmsmith.search.ranges.proposal import kernel_allowance
from gemmsmith.search.ranges.proposal import propose as propose_for_ranges
from gemmsmith.search.ranges.rounds import range_seconds
from gemmsmith.search.rounds import estimate, propose, slices
from gemmsmith.search.task import Task

COLUMNS = ("logic file", "search", "times", "sizes", "candidates", "kernels", "tries", "compile s", "device s")
MOST_FORKED = 20_000  # candidates that are forked and ranked; a larger chain is only counted
SAMPLES = 4  # compilations that are timed for each family and architecture
JOBS_A_RUN, JOBS_A_CHAIN, JOBS_A_ROUND = 6, 6, 3
RANKINGS_A_ROUND = 2  # a round's proposal and search, as multiples of the time that the estimate itself takes
SWEEP_SECONDS = 4.0  # with the checks at edge sizes, where there is no budget
RACE_SECONDS = 2.0  # for each shape, likewise


class Cost(NamedTuple):
    """Of one chain. What cannot be told is None."""

    candidates: int
    kernels: int | None
    tries: int
    compiling: float | None  # seconds of one core
    device: float | None
    ranking: float = 0.0


def estimate_text(plan: Plan, chains: Mapping[str, Chain]) -> str:
    """Empty if no search is due."""
    compilers, rows, costs = _Compilers(plan.cache, min(plan.cores, SAMPLES)), [], {}
    for stem in (stem for stem in plan.chains if not plan.settings.logic and not _current(plan, stem)):
        settings = settings_for(Searching, plan, stem, chains[stem])
        costs[stem] = _cost(plan, settings, chains[stem], compilers)
        search, sizes = "exhaustive" if settings.exhaustive else "guided", len(settings.counts) + len(settings.ranges)
        rows.append([stem, search, settings.machine.timing, sizes, *costs[stem][:5]])
    if not rows:
        return ""
    table = tabulate(rows, COLUMNS, floatfmt=".1f", missingval="?")
    unknown = any(cost.compiling is None or cost.device is None for cost in costs.values())
    where = "without the queue's waits" if plan.settings.cluster else f"on {plan.cores} cores, at their present load"
    seconds = _wall_seconds(plan, costs, sum(len(chains[stem].shapes) for stem in costs))
    total = f"{'over' if unknown else 'about'} {seconds:.0f} s ({seconds / 60:.1f} min), {where}"
    return f"Estimate, from the cost model and from timing a few compilations:\n{table}\nWall time: {total}.\n"


def _current(plan: Plan, stem: str) -> bool:
    names = stamp_name(Searching, stem), stamp_name(Validating, plan.chains[stem].arch)
    stamps = {plan.tree.stamp(name): plan.stamps[name] for name in names}
    unchanged = all(path.is_file() and path.read_text() == stamp for path, stamp in stamps.items())
    return unchanged and all(path.exists() for path in plan.files(stem)["timed"])


def _cost(plan: Plan, settings: Searching, chain: Chain, compilers: _Compilers) -> Cost:
    if (candidates := sum(group.candidates for group in chain.groups)) > MOST_FORKED:
        return Cost(candidates, None, sum(group.candidates * len(group.cases) for group in chain.groups), None, None)
    arch, info, config = architecture(chain.arch), next(iter(settings.machine.devices), None), plan.settings
    isa, version = info.isa if info else "", config.code_object_version or 5
    target = Target(arch, isa, config.c_compiler, version, config.tensile or "")
    started = time.monotonic()
    space = new_space(settings, Toolchain(target, {name: {} for name in wanted_families(arch, config.families)}, info))
    task = make_task(settings, space, info)
    kernels, tries, device = estimate(task)
    favourites = [] if task.exhaustive or chain.external else _favourites(task)
    ranking = time.monotonic() - started
    codes = {task.code(one): one for one in (*favourites, *space.solutions) if task.code(one)}
    kernels = min(kernels * bool(task.counts) + kernel_allowance(task) * bool(task.ranges), len(codes))
    if chain.external:  # its program takes a minute to start, so no sample is built
        return Cost(len(space.solutions), kernels, tries, None, device, ranking)
    sources = [family(one.family).source.generate(task.problem, one, target) for one in codes.values()]
    compiling = compilers.seconds(target, sources, kernels, len(set(map(task.code, favourites))) or len(codes))
    device = 0.0 if task.modelled else _device_seconds(task, device, settings.share) / settings.parts
    return Cost(len(space.solutions), kernels, tries, compiling, device, ranking)


def _favourites(task: Task) -> list[Solution]:
    """What the first round will build. These are larger, and slower to compile, than the space's average."""
    return propose(task, [], 0) if task.counts else propose_for_ranges(task, [], 0, [])


def _device_seconds(task: Task, search: float, share: float | None) -> float:
    """The search, the ranges, the sweep and the checks. A sliced size runs once whole, which no budget bounds."""
    search += len(task.ranges) * range_seconds(task)
    whole = sum(CostModel(task.problem, task.space, task.arch, task.info).seconds(case).min() for case in slices(task))
    return search + min(SWEEP_SECONDS, (1 - SEARCH_SHARE) * (share or math.inf)) + whole


def _wall_seconds(plan: Plan, costs: Mapping[str, Cost], shapes: int) -> float:
    """Compilations fill every core, each chain's other jobs fill one, and the device's jobs take turns."""
    start = _seconds(lambda: subprocess.run([sys.executable, "-P", "-c", f"import snakemake.script, {__name__}"]))
    short = sum(
        start * JOBS_A_CHAIN + plan.rounds(stem) * (start * JOBS_A_ROUND + RANKINGS_A_ROUND * cost.ranking)
        for stem, cost in costs.items()
    )
    budget = plan.settings.budget
    raced = (plan.settings.quicktune or plan.races) and any(cost.device for cost in costs.values())
    return (
        start * JOBS_A_RUN
        + short / min(plan.cores, len(costs))
        + sum(cost.compiling or 0 for cost in costs.values()) / plan.cores
        + sum(cost.device or 0 for cost in costs.values())
        + (min(RACE_SECONDS * shapes, RACE_SHARE * (budget or math.inf)) if raced else 0)
    )


class _Compilers:
    """What a compilation takes here, from a few into a scratch folder."""

    def __init__(self, cache: Path, workers: int):
        self._cache, self._workers, self._each = cache, workers, dict[tuple[Target, str], float]()

    def seconds(self, target: Target, kernels: Sequence[Sequence[Source]], wanted: int, typical: int) -> float | None:
        """For so many of these kernels and the sources that they share, less what the cache holds.

        The first `typical` of them stand for the rest.
        """
        cache, mains = KernelCache(self._cache, target), [own[0] for own in kernels]
        try:
            cached = sum(cache.lookup(source) is not None for source in mains)
            shared = sum(cache.lookup(one) is None for one in {one for own in kernels for one in own[1:]})
        except ToolchainError:
            return None
        if wanted <= cached:
            return 0.0
        for name in {source.family for source in mains[:typical]}:
            if (target, name) not in self._each:
                self._each[target, name] = self._sampled(target, [one for one in mains[:typical] if one.family == name])
        return (wanted - cached + shared) * mean(self._each[target, source.family] for source in mains[:typical])

    def _sampled(self, target: Target, sources: Sequence[Source]) -> float:
        """They run side by side, so that cores which other work is using do not count."""
        samples = {sources[len(sources) * (2 * at + 1) // (2 * SAMPLES)] for at in range(SAMPLES)}
        workers = min(self._workers, len(samples))
        with tempfile.TemporaryDirectory() as scratch:
            seconds = _seconds(lambda: KernelCache(Path(scratch), target).compile_all(samples, workers))
        return seconds * workers / len(samples)


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started
