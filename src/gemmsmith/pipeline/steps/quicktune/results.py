"""time_problems and write_tuning_result: for each problem of a log, the vendor's default beside the tuned result."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.formats.hipblaslt import tuning_result
from gemmsmith.formats.hipblaslt.tuning_result import Row, Side
from gemmsmith.formats.own.records import Record
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.steps.quicktune import hipblaslt as quicktune_hipblaslt
from gemmsmith.pipeline.steps.quicktune import ours as quicktune_gemmsmith
from gemmsmith.pipeline.store import read_record, write_record
from gemmsmith.pipeline.tree import OutputTree


def time_problems(plan: Plan) -> None:
    engine = quicktune_hipblaslt if plan.settings.drives_bench else quicktune_gemmsmith
    write_record(plan.tree.timed_problems, rows=engine.time_problems(plan))


def read_rows(tree: OutputTree) -> list[Row]:
    rows = []
    for record in read_record(tree.timed_problems)["rows"]:
        typed: Record = {name: Side(**record[name]) for name in ("baseline", "tuned")}
        rows.append(Row(**record | typed | {"timing": Timing(record["timing"])}))
    return rows


def write_tuning_result(plan: Plan) -> None:
    rows = read_rows(plan.tree)
    tuning_result.write_tuning_result(plan.tree.tuning_result, rows)
    write_atomically(plan.tree.savings, "".join(f"{line}\n" for line in _savings(rows)))


def _savings(rows: Sequence[Row]) -> Iterator[str]:
    statuses = ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in rows).items())
    yield f"tuning_result.csv has {len(rows)} problems: {statuses}."
    for note, count in Counter(row.note for row in rows if row.note).most_common(5):
        yield f"  {count} of them: {note}"
    if any(row.timing is Timing.MODELLED for row in rows):
        yield "The tuned times are MODELLED, so nothing was compared and no saving is known."
    if total := sum(row.count * (row.baseline.microseconds or 0) for row in rows):
        saved, faster = sum(row.saved for row in rows), sum(row.faster for row in rows)
        yield f"Time saved, weighted by count: {saved:,.1f} us of {total:,.1f} us ({saved / total:.1%})."
        yield f"{faster} problems are faster than the baseline. The others are counted as keeping it."
