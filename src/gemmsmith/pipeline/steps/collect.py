"""collect_benchmarks: the rounds' results as Tensile's table, and every rejection in one list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from gemmsmith.core.arch import architecture
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.formats.table import inert
from gemmsmith.formats.tensile.client_csv import FAILED, write_client_csv
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.pipeline.planning.step_settings import Selecting
from gemmsmith.pipeline.steps.fork import REJECTED_COLUMNS
from gemmsmith.pipeline.steps.kernels import build_failures
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.steps.tensile_terms import compute_units, dialect, gflops
from gemmsmith.pipeline.store import write_table
from gemmsmith.search.ranges.grid import Grid
from gemmsmith.search.winners import FAULTS, faulty, latest

Results = Mapping[Case, Mapping[Solution, Measurement]]


def collect_benchmarks(step: Step[Selecting]) -> None:
    table = latest(step.history)
    grids = [Grid(shape, architecture(step.settings.arch)) for shape in step.settings.ranges]
    cases = dict.fromkeys([*step.settings.counts, *(one.case(n) for one in grids for n in one.counts[one.landmarks])])
    columns = tried(step, {case: table.get(case, {}) for case in cases})
    write_results(step, step.output.benchmark, table, list(cases), columns)
    write_rejections(step, step.history)


def tried(step: Step[Selecting], table: Results) -> list[Solution]:
    """The solutions that were tried on any case, in the order of the space."""
    seen = {solution for row in table.values() for solution in row}
    return [one for one in step.space.with_fallback if one in seen]


def write_results(
    step: Step[Selecting], path: Path, table: Results, cases: Sequence[Case], columns: Sequence[Solution]
) -> None:
    """A solution that went wrong on one size is marked as failed on all, so that no analysis of the table picks it."""
    settings, out = step.settings, faulty({case: dict(row) for case, row in table.items()})
    divisor = compute_units(step, step.info) if settings.per_cu else 1

    def cell(one: Measurement | None) -> float | None:
        if one and one.solution in out:
            return FAILED
        speed = one and gflops(step.problem, one)
        return speed / divisor if speed else None

    speeds = [[cell(table.get(case, {}).get(solution)) for solution in columns] for case in cases]
    prefix = problem_name(step.problem, dialect(step))
    names, sizes = [f"{prefix}_{solution.name}" for solution in columns], [case.size for case in cases]
    options = (settings.per_cu, settings.csv_winners, settings.csv_merge)
    write_client_csv(path, step.problem, names, sizes, speeds, step.timing, *options)


def rejections(step: Step[Selecting], history: Sequence[Measurement]) -> list[tuple[str, str, str]]:
    """Each solution that is left out, with the stage and the reason."""
    faults = {one.solution: f"{one.status} at {one.case.size}: {one.detail}" for one in history if one.status in FAULTS}
    return [
        *((name, "fork", reason) for name, reason in step.space.rejected),
        *((solution.name, "compile", reason) for solution, reason in build_failures(step).items()),
        *((solution.name, "benchmark", reason) for solution, reason in faults.items()),
    ]


def write_rejections(step: Step[Selecting], history: Sequence[Measurement]) -> None:
    write_table(step.params.rejected, REJECTED_COLUMNS, [list(map(inert, row)) for row in rejections(step, history)])
