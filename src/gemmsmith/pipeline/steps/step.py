"""What a step is given: its settings, and the files that its rule declares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.kernel import CodeObject
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Source
from gemmsmith.families.external import external
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.plan import Plan, read_plan
from gemmsmith.pipeline.planning.step_settings import Finished, Forking, Searching, StepSettings, settings_for
from gemmsmith.pipeline.planning.toolchain import Toolchain
from gemmsmith.pipeline.planning.workshop import workshop
from gemmsmith.pipeline.steps.space import Space, read_space
from gemmsmith.pipeline.store import Measurements, read_record
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.search.ranges.choice import Served

S_co = TypeVar("S_co", bound=StepSettings, covariant=True)


@dataclass(frozen=True)
class Generated:
    solutions: list[Solution]
    parts: list[list[str]]  # each solution's sources, by name
    sources: list[Source]  # those that no earlier round wrote, without their text
    device: DeviceInfo | None  # in the first round: of the journal's measurements from earlier runs
    earlier: Measurements


@dataclass(frozen=True)
class Compiled:
    objects: dict[str, CodeObject]  # by source
    errors: dict[str, str]


@dataclass(frozen=True)
class Timed:
    device: DeviceInfo | None
    measurements: Measurements
    ideals: Measurements  # for TileAwareSelection
    seconds: float = 0.0  # for which the search used the device


@dataclass(frozen=True)
class Checked:
    solutions: list[Solution]  # those that serve a case, then the fallback
    rows: Measurements
    gap: float
    measurements: Measurements  # the failures, and the times of the fallback where it took a failed kernel's place
    ranges: list[Served] = field(default_factory=list)


@dataclass(frozen=True)
class Chosen:
    kept: list[Solution]  # in the order of the logic file
    rows: Measurements
    gap: float  # how far from the smallest the kept set may be
    ranges: list[Served] = field(default_factory=list)

    @cached_property
    def within_intervals(self) -> set[Solution]:
        """The kept solutions that serve intervals and no row. They get no models, and so no sizes that nobody tuned."""
        serving = {piece.solution for served in self.ranges for piece in served.pieces}
        return serving - {row.solution for row in self.rows.unpacked()}


@dataclass(frozen=True)
class Swept:
    device: DeviceInfo | None
    reasons: list[str]  # for each solution of the logic file: why it gets no model, or nothing
    measurements: Measurements
    names: dict[int, str]  # that Tensile's build gave the solutions, by position


class Step(Generic[S_co]):
    """`input`, `output` and `params` hold the rule's paths by name. An input is read when it is first needed."""

    def __init__(self, kind: type[S_co], plan: Plan, scope: str, input: Mapping[str, Any], **more: Mapping[str, Any]):
        chain = read_record(input["definition"], Chain) if "definition" in input else None
        self.settings = settings_for(kind, plan, scope, chain)
        self.input = SimpleNamespace(**input)
        self.output, self.params = (SimpleNamespace(**more.get(name, {})) for name in ("output", "params"))

    def chains(self) -> Iterator[Step[Finished]]:
        """For a step of the whole run, whose inputs are named `stem:name`. One at a time: a run may have a hundred."""
        plan, files = read_plan(OutputTree(self.input.plan.parent)), defaultdict[str, dict](dict)
        for key, paths in vars(self.input).items():
            stem, _, name = key.rpartition(":")
            files[stem][name] = paths
        for stem, owner in plan.owners.items():
            yield Step(Finished, plan, stem, files[stem]) if owner is plan else finished_chain(plan, stem)

    @property
    def problem(self: Step[Forking]) -> ProblemType:
        assert self.settings.problem, "nothing is built for a problem that cannot be computed"
        return self.settings.problem

    @property
    def timing(self: Step[Searching]) -> Timing:
        return self.settings.machine.timing

    @cached_property
    def toolchain(self) -> Toolchain:
        return read_record(self.input.toolchain, Toolchain)

    @cached_property
    def toolchains(self) -> dict[str, Toolchain]:
        return {path.stem: read_record(path, Toolchain) for path in self.input.toolchains}

    @cached_property
    def space(self) -> Space:
        return read_space(self.input.space)

    @cached_property
    def generated(self) -> list[Generated]:
        return [read_record(path, Generated) for path in self.input.generated]

    @cached_property
    def compiled(self) -> list[Compiled]:
        return [read_record(path, Compiled) for path in self.input.compiled]

    @cached_property
    def timed(self) -> list[Timed]:
        return [read_record(path, Timed) for path in self.input.timed]

    @cached_property
    def checked(self) -> Checked:
        return read_record(self.input.checked, Checked)

    @cached_property
    def chosen(self) -> Chosen:
        return read_record(self.input.chosen, Chosen)

    @cached_property
    def swept(self) -> Swept:
        return read_record(self.input.swept, Swept)

    @cached_property
    def history(self) -> list[Measurement]:
        """The search's measurements and, for a step that follows the checks, theirs."""
        checks = self.checked.measurements.unpacked() if getattr(self.input, "checked", None) else []
        return [one for result in self.timed for one in result.measurements.unpacked()] + checks

    @cached_property
    def ideals(self) -> list[Measurement]:
        return [one for result in self.timed for one in result.ideals.unpacked()]

    @cached_property
    def described(self: Step[Forking]) -> dict[Solution, dict[str, Any]]:
        """The keys that the user's program has derived for each solution that was tried."""
        shop, tried = workshop(self.settings, self.toolchain), (*self.history, *self.ideals)
        return external(shop.order.family).build.described(shop, dict.fromkeys(one.solution for one in tried))

    @property
    def info(self: Step[Searching]) -> DeviceInfo | None:
        """The device that the benchmarks met, or else the one that was probed."""
        met = [result.device for result in self.timed if result.device]
        return next(iter(met or self.settings.machine.devices), self.toolchain.host)


def finished_chain(plan: Plan, stem: str) -> Step[Finished]:
    """For a command that reads an output folder outside the workflow, and for a chain that a run keeps."""
    plan = plan.owners[stem]
    files, paths = plan.files(stem), plan.tree.chain(stem)

    def unhidden(path: Any) -> Any:
        if isinstance(path, list):
            return list(map(unhidden, path))
        return paths.root / path.relative_to(paths.state) if path.is_relative_to(paths.state) else path

    if not paths.definition.exists():  # gemmsmith 0.1.0 kept these files in sight, and had no rule for the checks
        files = {name: unhidden(path) for name, path in files.items() if name != "checked"}
    return Step(Finished, plan, stem, files)
