"""collect_benchmarks: the rounds' results as Tensile's table, and every rejection in one list."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.formats.table import inert
from gemmsmith.formats.tensile.client_csv import FAILED, write_client_csv
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.pipeline.steps.fork import REJECTED_COLUMNS
from gemmsmith.pipeline.steps.kernels import built_kernels
from gemmsmith.pipeline.steps.tensile_terms import compute_units, dialect, gflops
from gemmsmith.pipeline.steps.work import Work
from gemmsmith.pipeline.store import write_table
from gemmsmith.search.winners import FAULTS, faulty, latest

Results = Mapping[Case, Mapping[Solution, Measurement]]


def collect_benchmarks(work: Work) -> None:
    history = work.history()
    table = latest(history)
    write_results(work, work.paths.benchmark, table, list(work.chain.counts), tried(work, table))
    write_rejections(work, history)


def tried(work: Work, table: Results) -> list[Solution]:
    """The solutions that were tried on any case, in the order of the space."""
    seen = {solution for row in table.values() for solution in row}
    return [one for one in dict.fromkeys([*work.space.solutions, work.space.fallback]) if one and one in seen]


def write_results(work: Work, path: Path, table: Results, cases: Sequence[Case], columns: Sequence[Solution]) -> None:
    """A solution that went wrong on one size is marked as failed on all, so that no analysis of the table picks it."""
    tensile, out = work.chain.tensile, faulty({case: dict(row) for case, row in table.items()})
    divisor = compute_units(work, work.info()) if tensile.per_cu else 1

    def cell(one: Measurement | None) -> float | None:
        if one and one.solution in out:
            return FAILED
        speed = one and gflops(work.problem, one)
        return speed / divisor if speed else None

    speeds = [[cell(table.get(case, {}).get(solution)) for solution in columns] for case in cases]
    prefix = problem_name(work.problem, dialect(work))
    names, sizes = [f"{prefix}_{solution.name}" for solution in columns], [case.size for case in cases]
    options = (tensile.per_cu, tensile.csv_winners, tensile.csv_merge)
    write_client_csv(path, work.problem, names, sizes, speeds, work.timing, *options)


def rejections(work: Work, history: Sequence[Measurement]) -> list[tuple[str, str, str]]:
    """Each solution that is left out, with the stage and the reason."""
    faults = {one.solution: f"{one.status} at {one.case.size}: {one.detail}" for one in history if one.status in FAULTS}
    return [
        *((name, "fork", reason) for name, reason in work.space.rejected),
        *((solution.name, "compile", reason) for solution, reason in built_kernels(work)[1].items()),
        *((solution.name, "benchmark", reason) for solution, reason in faults.items()),
    ]


def write_rejections(work: Work, history: Sequence[Measurement]) -> None:
    write_table(work.paths.rejected, REJECTED_COLUMNS, [list(map(inert, row)) for row in rejections(work, history)])
