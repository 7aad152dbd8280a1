"""time_problems and write_tuning_result: for each problem of a log, what ran it beside the tuned result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.formats.hipblaslt import tuning_result
from gemmsmith.formats.hipblaslt.tuning_result import Results, Row
from gemmsmith.pipeline.planning.step_settings import (
    Quicktuning,
    StepSettings,
)
from gemmsmith.pipeline.steps.quicktune import hipblaslt, ours
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import read_record, write_record


def time_problems(step: Step[Quicktuning]) -> None:
    engine = hipblaslt if step.settings.config.drives_bench else ours
    write_record(step.output.problems, engine.time_problems(step))


def read_rows(path: Path) -> list[Row]:
    return read_record(path, Results).rows


def write_tuning_result(step: Step[StepSettings]) -> None:
    results = read_record(step.input.problems, Results)
    tuning_result.write_tuning_result(step.output.table, results.rows)
    lines = [*_savings(results.rows), *(f"Warning: {text}" for text in results.warnings)]
    write_atomically(step.output.savings, "".join(f"{line}\n" for line in lines))


def _savings(rows: Sequence[Row]) -> Iterator[str]:
    statuses = ", ".join(f"{count} {status}" for status, count in Counter(map(_verdict, rows)).items())
    yield f"tuning_result.csv has {len(rows)} problems: {statuses}."
    for note, count in Counter(row.note for row in rows if row.note).most_common(5):
        yield f"  {count} of them: {note}"
    if any(row.timing is Timing.MODELLED for row in rows):
        yield "The tuned times are MODELLED, so nothing was compared and no saving is known."
    if total := sum(row.count * (row.baseline.microseconds or 0) for row in rows):
        saved = sum(row.saved for row in rows)
        timed = [row for row in rows if row.baseline.microseconds]
        peers = " and ".join(dict.fromkeys(row.peer for row in timed))
        yield f"The baseline is {peers}, timed on {len(timed)} of {len(rows)} problems."
        yield f"Time saved, weighted by count: {saved:,.1f} us of {total:,.1f} us ({saved / total:.1%})."


def _verdict(row: Row) -> str:
    if row.ratio:
        return "faster" if row.faster else "kept the baseline"
    return "with no baseline" if row.tuned.microseconds else "not tuned" if row.baseline.microseconds else "not timed"
