"""What each chain of a finished run found, for the summary and the report."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.core.solution import Solution
from gemmsmith.formats.own.records import solution_from
from gemmsmith.pipeline.planning.plan import read_plan
from gemmsmith.pipeline.steps.collect import rejections
from gemmsmith.pipeline.steps.models import read_models, read_sweep, stood_in
from gemmsmith.pipeline.steps.sweep import swept_logic
from gemmsmith.pipeline.steps.work import Work
from gemmsmith.pipeline.store import read_record, unpacked
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.search.fits import LinearModel
from gemmsmith.search.winners import latest, winner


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
    kept: list[Solution] = field(default_factory=list)
    sweeps: dict[str, dict[int, float]] = field(default_factory=dict)
    sweep_mn: tuple[int, int] = (0, 0)
    models: dict[str, LinearModel] = field(default_factory=dict)
    unmodelled: dict[str, str] = field(default_factory=dict)  # with the reason
    rejected: list[tuple[str, str, str]] = field(default_factory=list)  # name, stage and reason
    candidates: int = 0
    compiled: int = 0  # code objects
    gap: float = 0.0  # how far from the smallest the kept set may be
    stood_in: bool = False  # our kernels were timed in the place of AMD's


def read_outcomes(out: Path) -> Iterator[Outcome]:
    """One at a time, since a run may have a hundred."""
    plan = read_plan(OutputTree(out))
    return (_outcome(Work(plan, stem)) for stem in plan.chains)


def _outcome(work: Work) -> Outcome:
    chain, ours = work.chain, not work.plan.settings.imports_timings
    outcome = Outcome(work.stem, chain.arch, chain.problem, work.timing, shapes=chain.workload)
    swept: list[Measurement] = []
    if not chain.source:
        outcome.info, outcome.history = work.info(), work.history()
        rows = (winner(row.values()) for row in latest(outcome.history).values())
        outcome.winners = {row.case: row for row in rows if row}
    if not chain.source and work.entry.wants_logic:
        selection = read_record(work.paths.selection)
        outcome.winners = {row.case: row for row in unpacked(selection["rows"])}
        outcome.kept, outcome.gap = list(map(solution_from, selection["kept"])), selection["gap"]
    if work.entry.wants_logic:
        record = read_record(work.paths.sweep)
        outcome.info = outcome.info or (record["device"] and DeviceInfo(**record["device"]))
        swept = unpacked(record["measurements"])
        _add_models(work, outcome)
    if ours:
        outcome.toolchain, outcome.candidates = work.toolchain.versions, len(work.space.solutions)
        outcome.compiled = sum(len(read_record(path)["objects"]) for path in work.plan.compiled(work.stem))
        outcome.rejected = rejections(work, [*outcome.history, *swept])
    return outcome


def _add_models(work: Work, outcome: Outcome) -> None:
    logic, fitted = swept_logic(work), read_models(work.paths.models)
    sweep = read_sweep(work, logic)
    names = [solution.name for solution in outcome.kept] or [row.name for row in fitted]
    outcome.timing, outcome.sweep_mn = sweep.timing, (sweep.m, sweep.n)
    outcome.sweeps = {names[position]: speeds for position, speeds in sweep.gflops.items()}
    outcome.models = {name: row.model for name, row in zip(names, fitted, strict=True) if row.model}
    outcome.unmodelled = {name: row.reason for name, row in zip(names, fitted, strict=True) if not row.model}
    outcome.stood_in = not work.plan.settings.imports_timings and stood_in(logic)
