"""What each chain of a finished run found, for the summary and the report."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.core.solution import Solution
from gemmsmith.families.external import Order, external
from gemmsmith.formats.tensile.logic import read_logic
from gemmsmith.pipeline.planning.step_settings import Finished
from gemmsmith.pipeline.steps.collect import rejections
from gemmsmith.pipeline.steps.models import read_models, read_sweep, stood_in
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.steps.sweep import swept_logic
from gemmsmith.runtime.selection import TileModel
from gemmsmith.search.fits import LinearModel
from gemmsmith.search.ranges.choice import Served
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.winners import contenders, latest, seconds, winner


@dataclass
class Outcome:
    """Sweeps and models go by `Solution.name`, or for an existing logic file by its own names."""

    stem: str
    arch: str
    problem: ProblemType | None
    timing: Timing
    info: DeviceInfo | None = None
    toolchain: dict[str, dict[str, str]] = field(default_factory=dict)  # versions by family
    shapes: list[Shape] = field(default_factory=list)
    history: list[Measurement] = field(default_factory=list)
    winners: dict[Case, Measurement] = field(default_factory=dict)
    ranges: list[Served] = field(default_factory=list)  # `shapes` has their landmarks in their place
    kept: list[Solution] = field(default_factory=list)
    sweeps: dict[str, dict[int, float]] = field(default_factory=dict)
    sweep_mn: tuple[int, int] = (0, 0)
    models: dict[str, LinearModel] = field(default_factory=dict)
    tile_models: dict[str, TileModel] = field(default_factory=dict)
    unmodelled: dict[str, str] = field(default_factory=dict)  # with the reason
    rejected: list[tuple[str, str, str]] = field(default_factory=list)  # name, stage and reason
    candidates: int = 0
    compiled: int = 0  # code objects
    gap: float = 0.0  # how far from the smallest the kept set may be
    generator: str = ""  # the program that made the kernels, unless they are ours
    over_stored: list[float] = field(default_factory=list)  # each winner's speed over the best of the user's solutions
    stood_in: bool = False  # our kernels were timed in the place of AMD's


def outcome_of(step: Step[Finished]) -> Outcome:
    settings, swept = step.settings, list[Measurement]()
    outcome = Outcome(settings.stem, settings.arch, settings.problem, settings.machine.timing, shapes=settings.workload)
    if not settings.source:
        outcome.info, outcome.history = step.info, step.history
        rows = (winner(row.values()) for row in latest(outcome.history).values())
        outcome.winners = {row.case: row for row in rows if row}
    if not settings.source and settings.wants_logic:
        outcome.winners = {row.case: row for row in step.chosen.rows.unpacked()}
        outcome.kept, outcome.gap = step.chosen.kept, step.chosen.gap
        outcome.ranges = step.chosen.ranges
        outcome.shapes = [one for one in settings.workload if not one.first_n] + _landmarks(settings, outcome.winners)
    if settings.wants_logic:
        outcome.info, swept = outcome.info or step.swept.device, step.swept.measurements.unpacked()
        _add_models(step, outcome)
    if not settings.imports_timings:
        outcome.toolchain, outcome.candidates = step.toolchain.families, len(step.space.solutions)
        tools = (f"{name} {version}" for own in outcome.toolchain.values() for name, version in own.items())
        outcome.generator = next(tools) if settings.external else ""
        outcome.over_stored = _over_stored(settings.external, outcome)
        outcome.compiled = sum(len(shard.objects) for shard in step.compiled)
        outcome.rejected = rejections(step, [*outcome.history, *swept])
    return outcome


def _landmarks(settings: Finished, rows: Collection[Case]) -> list[Shape]:
    """The counts of the ranges that have rows, with each range's calls divided among its own."""
    shapes = []
    for shape in settings.ranges:
        grid = Grid(shape, architecture(settings.arch))
        cases = [case for case in rows if grid.holds(case) and case not in settings.counts] or [shape.case]
        shapes += [replace(shape, case=case, count=-(-shape.count // len(cases)), first_n=0) for case in cases]
    return shapes


def _over_stored(order: Order | None, outcome: Outcome) -> list[float]:
    """Only times of the same care are compared."""
    if not order or order.retuned:
        return []
    table, is_stored, gains = latest(outcome.history), external(order.family).space.is_stored, []
    for case, best in outcome.winners.items():
        alike = (one for one in table[case].values() if one.final == best.final and is_stored(one.solution))
        gains += [seconds(one) / seconds(best) for one in contenders(alike)[:1]]
    return gains


def _add_models(step: Step[Finished], outcome: Outcome) -> None:
    logic, fitted = swept_logic(step), read_models(step.input.models)
    sweep = read_sweep(step, logic)
    names = [solution.name for solution in outcome.kept] or [row.name for row in fitted]
    outcome.timing, outcome.sweep_mn = sweep.timing, (sweep.m, sweep.n)
    outcome.sweeps = {names[position]: speeds for position, speeds in sweep.gflops.items()}
    outcome.models = {name: row.model for name, row in zip(names, fitted, strict=True) if row.model}
    outcome.unmodelled = {name: row.reason for name, row in zip(names, fitted, strict=True) if not row.model}
    if not step.settings.imports_timings and not step.settings.external:
        outcome.stood_in = stood_in(logic)
        solutions = zip(names, read_logic(step.input.final).solutions, strict=True)
        outcome.tile_models = {name: TileModel(**keys["TileModel"]) for name, keys in solutions if "TileModel" in keys}
