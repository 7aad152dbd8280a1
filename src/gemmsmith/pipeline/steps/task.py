"""What the search is asked, from a chain's settings and its space."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.pipeline.planning.step_settings import Searching
from gemmsmith.pipeline.steps.space import Space
from gemmsmith.search.ranges.rounds import divide_budget
from gemmsmith.search.task import Task

SEARCH_SHARE = 0.8  # of a chain's budget; the rest is for the edge checks and the sweep
CHECK_SHARE = 0.1


def make_task(settings: Searching, space: Space, info: DeviceInfo | None) -> Task:
    assert settings.problem
    arch, budget = architecture(settings.arch), settings.share * SEARCH_SHARE if settings.share else math.inf
    for_cases, for_range = divide_budget(budget, arch, len(settings.counts), len(settings.ranges))
    return Task(
        problem=settings.problem,
        arch=arch,
        counts=settings.counts,
        space=space.solutions,
        exhaustive=settings.exhaustive,
        modelled=settings.machine.timing is Timing.MODELLED,
        budget=for_cases,
        ranges=settings.ranges,
        range_budget=for_range,
        tolerance=settings.tolerance,
        max_kernels=settings.max_kernels,
        seed=settings.seed,
        cores=settings.site.cores,
        info=info,
        only=_candidates(settings, space),
        fallback=space.fallback,
        code=dict(zip(space.solutions, space.codes, strict=True)).get,
    )


def _candidates(settings: Searching, space: Space) -> dict[Case, Sequence[Solution]] | None:
    """A config's size is timed on the solutions of the groups that list it; a shape on all."""
    owners: dict[Case, tuple[int, ...]] = {}
    for number, cases in enumerate(settings.group_cases):
        owners |= {case: (*owners.get(case, ()), number) for case in cases}
    for case in settings.shape_cases:
        owners.pop(case, None)
    pooled = {
        key: [space.solutions[at] for number in key for at in space.groups[number]] for key in set(owners.values())
    }
    return {case: pooled[key] for case, key in owners.items()} or None
