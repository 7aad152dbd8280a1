"""The plan of a run: all that the rules need to know, and what each job starts from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import Timing
from gemmsmith.formats.own.records import Record
from gemmsmith.pipeline.ledger import Names
from gemmsmith.pipeline.planning.settings import Settings
from gemmsmith.pipeline.store import read_record
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.search.task import GUIDED_ROUNDS

CLUSTER_SHARDS = 8
_BEFORE_TIMING = ("definition", "toolchain", "space", "generated", "compiled")


@dataclass(frozen=True)
class Machine:
    """How one architecture is timed."""

    timing: Timing
    devices: list[DeviceInfo]  # as probed at planning; none on a cluster, or when modelled


@dataclass(frozen=True)
class Entry:
    """A chain, as far as the rules see it. The rest is in its definition."""

    arch: str
    exhaustive: bool
    budget: float | None  # its share, in seconds
    wants_logic: bool
    digest: str = ""  # of its definition


@dataclass(frozen=True)
class Outline:
    """What the input files ask for. It is worked out again only when `key` changes."""

    key: str
    archs: list[str]
    chains: dict[str, Entry]
    logic_files: dict[str, str]  # existing files for the library, with their digests
    analysed: str | None  # a config whose LibraryLogic section reads existing benchmark data
    wants_library: bool
    wants_client: bool
    defaults: Record  # settings that a Tensile config gives, for those left on auto
    notices: list[str]
    redo_logic: bool = False  # a config says ForceRedoLibraryLogic


@dataclass(frozen=True)
class Plan:
    settings: Settings
    outline: Outline
    machines: dict[str, Machine]
    epochs: dict[str, int]  # how often the user has asked for a kind of work to be done again
    cores: int
    tools: dict[str, str] = field(default_factory=dict)  # the fingerprint of each architecture's compilers
    found: dict[str, str] = field(default_factory=dict)  # digests of the results that the user brought
    stamps: dict[str, str] = field(default_factory=dict)  # the fingerprint of each step's settings
    origin: str | None = None  # the logic that `summations` was given, of which this run may take a part
    kept: list[Plan] = field(default_factory=list)  # of earlier runs, each with the chains that this one leaves alone
    names: Names = field(default_factory=Names)  # what the folder holds of ours after this run
    replaces: bool = False  # whether an earlier input has left results to remove

    @cached_property
    def tree(self) -> OutputTree:
        return OutputTree(self.settings.outdir)

    @property
    def chains(self) -> dict[str, Entry]:
        return self.outline.chains

    @cached_property
    def owners(self) -> dict[str, Plan]:
        """Every chain whose results the folder holds, with the plan that it was made under."""
        owners = {stem: plan for plan in (self, *self.kept) for stem in plan.chains}
        return dict(sorted(owners.items())) if self.kept else owners

    @property
    def cache(self) -> Path:
        return Path(self.settings.cache) if self.settings.cache else self.tree.cache

    @property
    def ordinals(self) -> list[int]:
        return self.settings.device or [0]

    @property
    def shards(self) -> int:
        return self.settings.shards or (CLUSTER_SHARDS if self.settings.cluster else 1)

    @property
    def races(self) -> bool:
        """Whether the run ends with a short race. A budget is not spent on one, nor a place in a cluster's queue."""
        settings, guided = self.settings, any(not entry.exhaustive for entry in self.chains.values())
        other = settings.budget or settings.cluster or settings.quicktune or settings.tensile or settings.logic
        measured = [machine.timing for machine in self.machines.values()] == [Timing.MEASURED]
        return settings.race and guided and measured and self.outline.wants_library and not other

    def timing(self, stem: str) -> Timing:
        return self.machines[self.chains[stem].arch].timing

    def rounds(self, stem: str) -> int:
        return 1 if self.chains[stem].exhaustive or self.timing(stem) is Timing.MODELLED else GUIDED_ROUNDS

    def parts(self, stem: str) -> int:
        """The benchmark jobs of one round, between which the sizes are divided."""
        several = self.timing(stem) is Timing.MEASURED and self.chains[stem].arch != "host"
        return self.settings.benchmark_jobs or (len(self.ordinals) if several else 1)

    def files(self, stem: str, rounds: int | None = None) -> dict[str, Any]:
        """The files that this run makes for a chain, by the names that rules give them; of the first rounds, or all."""
        paths, entry, existing = self.tree.chain(stem), self.chains[stem], self.settings.logic
        numbers = range(self.rounds(stem) if rounds is None else rounds)
        files: dict[str, Any] = {"definition": paths.definition, "benchmark": paths.benchmark, "timed": []}
        if not self.settings.imports_timings:
            files |= {"toolchain": self.tree.toolchain(entry.arch), "space": paths.space}
            files["generated"] = [paths.generated(number) for number in numbers]
            files["compiled"] = [paths.compiled(number, shard) for number in numbers for shard in range(self.shards)]
        if self.settings.builds_only and rounds is None:
            return {name: paths for name, paths in self.files(stem, 1).items() if name in _BEFORE_TIMING}
        if not existing:
            files["timed"] = [paths.timed(number, part) for number in numbers for part in range(self.parts(stem))]
            files["checked"] = paths.checked
        if entry.wants_logic:
            files |= {"swept": paths.swept, "table": paths.benchmark, "models": paths.models, "final": paths.final}
            files |= {} if existing else {"table": paths.summations, "logic": paths.logic, "chosen": paths.chosen}
        return files

    @property
    def finals(self) -> list[Path]:
        return [self.tree.chain(stem).final for stem, entry in self.chains.items() if entry.wants_logic]


def read_plan(tree: OutputTree) -> Plan:
    """The plan that a run left in a folder, which may have been moved since."""
    if not tree.plan.exists():
        raise InputError("no run has used this folder", "Name the output folder of `gemmsmith tune`.", tree.root)
    return _moved(read_record(tree.plan, Plan), tree.root)


def _moved(plan: Plan, out: Path) -> Plan:
    return replace(plan, settings=replace(plan.settings, outdir=str(out)), kept=[_moved(one, out) for one in plan.kept])
