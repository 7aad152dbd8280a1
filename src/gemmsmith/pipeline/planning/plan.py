"""The plan of a run: all that the rules need to know, and what each job starts from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import Timing
from gemmsmith.formats.own.records import Record, plain
from gemmsmith.pipeline.planning.settings import Settings
from gemmsmith.pipeline.store import read_record, record_text
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.search.task import GUIDED_ROUNDS

CLUSTER_SHARDS = 8


@dataclass(frozen=True)
class Machine:
    """How one architecture is timed."""

    timing: Timing
    devices: list[DeviceInfo]  # as probed at planning; none on a cluster, or when modelled


@dataclass(frozen=True)
class Entry:
    """A chain, as far as the rules see it. The rest is in its task file."""

    arch: str
    exhaustive: bool
    budget: float | None  # its share, in seconds
    wants_logic: bool
    digests: dict[str, str]  # by stage, of what it reads of the chain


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
    stamps: dict[str, str]  # fingerprints, by the name of what depends on them
    epochs: dict[str, int]  # how often the user has asked for a kind of work to be done again
    cores: int

    @cached_property
    def tree(self) -> OutputTree:
        return OutputTree(self.settings.outdir)

    @property
    def chains(self) -> dict[str, Entry]:
        return self.outline.chains

    @property
    def cache(self) -> Path:
        return Path(self.settings.cache) if self.settings.cache else self.tree.cache

    @property
    def ordinals(self) -> list[int]:
        return self.settings.device or [0]

    @property
    def shards(self) -> int:
        return self.settings.shards or (CLUSTER_SHARDS if self.settings.cluster else 1)

    def timing(self, stem: str) -> Timing:
        return self.machines[self.chains[stem].arch].timing

    def rounds(self, stem: str) -> int:
        return 1 if self.chains[stem].exhaustive or self.timing(stem) is Timing.MODELLED else GUIDED_ROUNDS

    def parts(self, stem: str) -> int:
        """The benchmark jobs of one round, between which the sizes are divided."""
        several = self.timing(stem) is Timing.MEASURED and self.chains[stem].arch != "host"
        return self.settings.benchmark_jobs or (len(self.ordinals) if several else 1)

    def compiled(self, stem: str, rounds: int | None = None) -> list[Path]:
        """The compile jobs' listings of the first rounds, or of all."""
        paths, count = self.tree.chain(stem), self.rounds(stem) if rounds is None else rounds
        return [paths.compiled(round_, shard) for round_ in range(count) for shard in range(self.shards)]

    def timed(self, stem: str, rounds: int | None = None) -> list[Path]:
        """The benchmark jobs' results of the first rounds, or of all."""
        paths, count = self.tree.chain(stem), self.rounds(stem) if rounds is None else rounds
        return [paths.timed(round_, part) for round_ in range(count) for part in range(self.parts(stem))]

    @property
    def finals(self) -> list[Path]:
        return [self.tree.chain(stem).final for stem, entry in self.chains.items() if entry.wants_logic]

    def text(self) -> str:
        return record_text(**plain(self))


def read_plan(tree: OutputTree) -> Plan:
    """The plan that a run left in a folder, which may have been moved since."""
    if not tree.plan.exists():
        raise InputError("no run has used this folder", "Name the output folder of `gemmsmith tune`.", tree.root)
    record = read_record(tree.plan)
    outline = record["outline"]
    chains = {stem: Entry(**entry) for stem, entry in outline["chains"].items()}
    machines = {
        arch: Machine(Timing(machine["timing"]), [DeviceInfo(**info) for info in machine["devices"]])
        for arch, machine in record["machines"].items()
    }
    settings = Settings(**record["settings"] | {"outdir": str(tree.root)})
    typed: Record = {"settings": settings, "outline": Outline(**outline | {"chains": chains}), "machines": machines}
    return Plan(**record | typed)
