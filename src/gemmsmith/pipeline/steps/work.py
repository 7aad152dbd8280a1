"""What a job knows of its chain. Each file is read when it is first needed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.formats.own.records import Record
from gemmsmith.pipeline.planning.chain import Chain, read_chain
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.planning.toolchain import Toolchain, read_toolchain
from gemmsmith.pipeline.steps.space import Space, read_space
from gemmsmith.pipeline.store import read_record, unpacked
from gemmsmith.search.task import Task

TOLERANCE = 0.02  # for shapes and logs
SEARCH_SHARE = 0.8  # of a chain's budget; the rest is for the edge checks and the sweep
CHECK_SHARE = 0.1


class Work:
    def __init__(self, plan: Plan, stem: str):
        self.plan, self.stem, self.entry = plan, stem, plan.chains[stem]
        self.paths, self.timing = plan.tree.chain(stem), plan.timing(stem)
        self._results: dict[Path, Record] = {}

    @cached_property
    def chain(self) -> Chain:
        return read_chain(self.paths.task)

    @property
    def problem(self) -> ProblemType:
        assert self.chain.problem, "nothing is built for a problem that cannot be computed"
        return self.chain.problem

    @cached_property
    def toolchain(self) -> Toolchain:
        return read_toolchain(self.plan.tree.toolchain(self.entry.arch))

    @cached_property
    def space(self) -> Space:
        return read_space(self.paths.space)

    def results(self, rounds: int | None = None) -> list[Record]:
        """What the benchmark jobs of the first rounds, or of all, wrote."""
        paths = self.plan.timed(self.stem, rounds)
        self._results |= {path: read_record(path) for path in paths if path not in self._results}
        return [self._results[path] for path in paths]

    def history(self, rounds: int | None = None, item: str = "measurements") -> list[Measurement]:
        return [one for result in self.results(rounds) for one in unpacked(result[item])]

    def info(self, rounds: int | None = None) -> DeviceInfo | None:
        """The device that the benchmarks met, or else the one that was probed."""
        met = [DeviceInfo(**result["device"]) for result in self.results(rounds) if result["device"]]
        return next(iter(met or self.plan.machines[self.entry.arch].devices), self.toolchain.host)

    def task(self, info: DeviceInfo | None, counts: Mapping[Case, int] | None = None) -> Task:
        return make_task(self.plan, self.stem, self.chain, self.space, info, counts)


def make_task(
    plan: Plan, stem: str, chain: Chain, space: Space, info: DeviceInfo | None, counts: Mapping[Case, int] | None = None
) -> Task:
    entry, settings = plan.chains[stem], plan.settings
    codes = dict(zip(space.solutions, space.codes, strict=True))
    assert chain.problem
    return Task(
        problem=chain.problem,
        arch=architecture(chain.arch),
        counts=chain.counts if counts is None else counts,
        space=space.solutions,
        exhaustive=entry.exhaustive,
        modelled=plan.timing(stem) is Timing.MODELLED,
        budget=entry.budget * SEARCH_SHARE if entry.budget else math.inf,
        tolerance=_tolerance(chain) if settings.tolerance is None else settings.tolerance,
        max_kernels=settings.max_kernels,
        seed=settings.seed,
        cores=plan.cores,
        info=info,
        only=_candidates(chain, space),
        fallback=space.fallback,
        code=codes.get,
    )


def _tolerance(chain: Chain) -> float:
    if chain.shapes:
        return TOLERANCE
    return chain.header.importance if chain.header and not chain.tensile.keep_winners else 0.0


def _candidates(chain: Chain, space: Space) -> dict[Case, Sequence[Solution]] | None:
    """A config's size is timed on the solutions of the groups that list it; a shape on all."""
    owners: dict[Case, tuple[int, ...]] = {}
    for number, group in enumerate(chain.groups):
        owners |= {case: (*owners.get(case, ()), number) for case in group.cases}
    for shape in chain.shapes:
        owners.pop(shape.case, None)
    pooled = {
        key: [space.solutions[at] for number in key for at in space.groups[number]] for key in set(owners.values())
    }
    return {case: pooled[key] for case, key in owners.items()} or None
