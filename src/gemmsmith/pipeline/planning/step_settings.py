"""The settings that each step uses. A step sees no others, and runs again when one of them changes.

A field takes its value by name: from `_derived`, the chain, its Tensile parameters, the plan, the outline or the
config. One with `compare=False` is no reason to run again. A later step of a chain inherits the settings of the earlier
ones, since it runs again after them anyway.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.files import digest
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.families.external import Order
from gemmsmith.formats.own.records import plain
from gemmsmith.formats.tensile.config import LibraryLogic
from gemmsmith.formats.tensile.config_axes import Axis
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.pipeline.planning.chain import Chain
from gemmsmith.pipeline.planning.plan import Machine, Plan
from gemmsmith.pipeline.planning.settings import Settings

TOLERANCE = 0.02  # for shapes and logs


@dataclass(frozen=True)
class Site:
    """Where jobs run."""

    cache: Path
    locks: Path
    ordinals: list[int]
    client_lock: str | None
    cluster: bool
    cores: int


@dataclass(frozen=True)
class StepSettings:
    site: Site = field(compare=False)


@dataclass(frozen=True)
class Validating(StepSettings):
    arch: str
    host: DeviceInfo | None
    families: list[str]
    c_compiler: str
    code_object_version: int | None
    tensile: str | None
    tools: str
    epoch: int


@dataclass(frozen=True)
class Forking(StepSettings):
    stem: str
    arch: str
    problem: ProblemType | None
    name: str
    axes: list[tuple[Axis, ...]]  # of each config group
    has_shapes: bool
    source: str | None = field(compare=False)
    source_digest: str
    exhaustive: bool
    dialect: Dialect | None
    external: Order | None


@dataclass(frozen=True)
class Compiling(Forking):
    shards: int


@dataclass(frozen=True)
class Searching(Forking):
    counts: dict[Case, int]
    ranges: list[Shape]
    shape_cases: list[Case]
    group_cases: list[tuple[Case, ...]]
    tile_aware: list[bool]  # for each group
    samples: int
    rotating_mib: int | None
    max_workspace: int | None
    max_lds: int | None
    machine: Machine
    prebuilt_client: str | None
    budget: float | None
    share: float | None = field(compare=False)  # of the budget; it moves whenever another chain's sizes do
    seed: int
    rounds: int
    parts: int
    tolerance: float = field(compare=False)
    max_kernels: int = field(compare=False)


@dataclass(frozen=True)
class Selecting(Searching):
    tolerance: float
    max_kernels: int
    header: LibraryLogic | None
    per_cu: bool
    csv_winners: bool
    csv_merge: bool
    logic_epoch: int


@dataclass(frozen=True)
class Sweeping(Selecting):
    sweep_m: int | None
    sweep_n: int | None
    sweep_k: list[int] | None
    imports_timings: bool
    benchmark_csv: str | None
    found: dict[str, str]
    epoch: int


@dataclass(frozen=True)
class Finished(Sweeping):
    """A chain as the steps of the whole run see it."""

    workload: list[Shape]
    wants_logic: bool


@dataclass(frozen=True)
class Building(StepSettings):
    all_stems: list[str]
    library_format: str | None
    logic_files: dict[str, str]
    found: dict[str, str]


@dataclass(frozen=True)
class Checking(Building):
    machines: dict[str, Machine]


@dataclass(frozen=True)
class Rereading(StepSettings):
    """For steps that read the user's files again. `key` covers those files and the whole config."""

    key: str
    config: Settings = field(compare=False)
    epoch: int


@dataclass(frozen=True)
class Analysing(Rereading):
    analysed: str | None
    found: dict[str, str]
    logic_epoch: int


@dataclass(frozen=True)
class Quicktuning(Rereading):
    machines: dict[str, Machine]


@dataclass(frozen=True)
class Racing(StepSettings):
    archs: list[str]
    seed: int


@dataclass(frozen=True)
class Reporting(StepSettings):
    stems: list[str]
    all_stems: list[str]  # with those that it keeps of earlier runs
    archs: list[str]
    wants_library: bool
    drives_bench: bool
    notices: list[str]


@dataclass(frozen=True)
class Replacing(StepSettings):
    results: list[str]


S = TypeVar("S", bound=StepSettings)
OF_A_CHAIN = (Forking, Compiling, Searching, Selecting, Sweeping)
OF_THE_RUN = (StepSettings, Building, Checking, Analysing, Quicktuning, Racing, Reporting, Replacing)


def settings_for(kind: type[S], plan: Plan, scope: str = "", chain: Chain | None = None) -> S:
    """The scope is a chain's stem, an architecture, or nothing for the whole run."""
    value = _values(plan, scope, chain)
    return kind(**{one.name: value(one.name) for one in fields(kind)})


def stamps(plan: Plan, scope: str = "", chain: Chain | None = None) -> Iterator[tuple[str, str]]:
    """The name and the fingerprint of each kind of settings in the scope."""
    value = _values(plan, scope, chain)
    part = cache(lambda name: fingerprint([*one.items()] if isinstance(one := value(name), dict) else one))
    for kind in OF_A_CHAIN if chain else (Validating,) if scope else OF_THE_RUN:
        yield stamp_name(kind, scope), fingerprint([part(one.name) for one in fields(kind) if one.compare])


def stamp_name(kind: type[StepSettings], scope: str) -> str:
    return Path(scope, kind.__name__).as_posix()


def fingerprint(*values: Any) -> str:
    return digest(json.dumps(values, default=plain))


def _values(plan: Plan, scope: str, chain: Chain | None) -> Callable[[str], Any]:
    own = (chain, chain.tensile) if chain else ()
    sources = SimpleNamespace(**_derived(plan, scope, chain)), *own, plan, plan.outline, plan.settings
    return lambda name: next(getattr(source, name) for source in sources if hasattr(source, name))


def _derived(plan: Plan, scope: str, chain: Chain | None) -> dict[str, Any]:
    config = plan.settings
    values = {
        "site": Site(plan.cache, plan.tree.state, plan.ordinals, config.client_lock, config.cluster, plan.cores),
        "config": config,
        "stems": list(plan.chains),
        "all_stems": list(plan.owners),
        "results": sorted(plan.names.results) if not scope else [],
        "dialect": config.tensile_dialect,
        "epoch": plan.epochs["all"],
        "logic_epoch": plan.epochs["logic"],
    }
    if chain:
        entry = plan.chains[scope]
        return values | {
            "stem": scope,
            "exhaustive": entry.exhaustive,
            "wants_logic": entry.wants_logic,
            "share": entry.budget,
            "machine": plan.machines[entry.arch],
            "rounds": plan.rounds(scope),
            "parts": plan.parts(scope),
            "tolerance": _tolerance(chain) if config.tolerance is None else config.tolerance,
            "axes": [group.axes for group in chain.groups],
            "group_cases": [group.cases for group in chain.groups],
            "tile_aware": [group.tile_aware for group in chain.groups],
            "shape_cases": [shape.case for shape in chain.shapes if not shape.first_n],
            "has_shapes": bool(chain.shapes),
        }
    if scope:
        host = next(iter(plan.machines[scope].devices), None) if scope == "host" else None
        return values | {"arch": scope, "host": host, "tools": plan.tools[scope]}
    return values


def _tolerance(chain: Chain) -> float:
    if chain.shapes:
        return TOLERANCE
    return chain.header.importance if chain.header and not chain.tensile.keep_winners else 0.0
