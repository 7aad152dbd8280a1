"""tuning_result.csv: for each problem of a log, the baseline beside the tuned result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.formats.table import csv_text, inert
from gemmsmith.formats.workloads.call_fields import size_from
from gemmsmith.formats.workloads.words import Fields

NO_SOLUTION = "NO_SOLUTION"
PARSE_ERROR = "PARSE_ERROR"

_COLUMNS = (
    *("m", "n", "k", "lda", "ldb", "ldc", "ldd", "a_type", "b_type", "c_type", "d_type", "count"),
    *("baseline_latency(us)", "baseline_solution_idx", "tuned_latency(us)", "tuned_solution_idx", "baseline/tuned"),
    *("status", "transA", "transB", "batch_count", "timing", "note", "baseline"),
)


@dataclass(frozen=True)
class Side:
    """The baseline's or the tuning's outcome."""

    solution: str = NO_SOLUTION
    microseconds: float | None = None


@dataclass(frozen=True)
class Row:
    fields: Mapping[str, str]  # the problem, in hipblaslt-bench's terms
    count: int
    baseline: Side
    tuned: Side
    tie: bool = False  # the two differ by no more than their noise
    timing: Timing = Timing.MEASURED
    note: str = ""
    peer: str = ""  # the library that ran the baseline

    @property
    def ratio(self) -> float | None:
        baseline, tuned = self.baseline.microseconds, self.tuned.microseconds
        return baseline / tuned if baseline and tuned else None

    @property
    def faster(self) -> bool:
        return not self.tie and (self.ratio or 0) > 1

    @property
    def slower(self) -> bool:
        return not self.tie and (self.ratio or 1) < 1

    @property
    def status(self) -> str:
        """A tuning that lost to the baseline has failed, although it has a time."""
        if self.baseline.microseconds is None:
            return "BOTH_FAILED" if self.tuned.microseconds is None else "BASELINE_FAILED"
        return "TUNING_FAILED" if self.tuned.microseconds is None or self.slower else "SUCCESS"

    @property
    def saved(self) -> float:
        """Microseconds saved over all calls, where the baseline is kept unless it was beaten."""
        return self.count * ((self.baseline.microseconds or 0) - (self.tuned.microseconds or 0)) if self.faster else 0


@dataclass(frozen=True)
class Results:
    rows: list[Row]
    warnings: tuple[str, ...] = ()  # what a reader must know before believing the saving


def write_tuning_result(path: Path, rows: Iterable[Row]) -> None:
    write_atomically(path, csv_text([_COLUMNS, *map(_cells, rows)]))


def _cells(row: Row) -> list[object]:
    cells = [*_problem_cells(row.fields), row.count]
    for side in (row.baseline, row.tuned):
        cells += [-1 if side.microseconds is None else f"{side.microseconds:.6g}", inert(side.solution)]
    cells += [f"{100 * row.ratio:.1f}%" if row.ratio else "", row.status]
    cells += [inert(row.fields.get(name, "N")) for name in ("transa", "transb")]
    verdict = "slower than the baseline" if row.slower else "a tie" if row.ratio and not row.faster else ""
    note = "; ".join(filter(None, (verdict, row.note)))
    return [*cells, size_from(row.fields).batch, row.timing, inert(note), inert(row.peer)]


def _problem_cells(fields: Fields) -> list[object]:
    size = size_from(fields)
    rows_a = size.m if fields.get("transa", "N").upper() == "N" else size.k
    rows_b = size.k if fields.get("transb", "N").upper() == "N" else size.n
    leading = (size.lda or rows_a, size.ldb or rows_b, size.ldc or size.m, size.ldd or size.m)
    types = [inert(fields.get(name) or fields.get("dtype", "f16_r")) for name in ("atype", "btype", "ctype", "dest")]
    return [size.m, size.n, size.k, *leading, *types]
