"""The table that a run ends with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from tabulate import tabulate

from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.pipeline.planning.step_settings import (
    Reporting,
)
from gemmsmith.pipeline.steps.models import STAND_IN
from gemmsmith.pipeline.steps.outcome import Outcome
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.steps.tensile_terms import gflops
from gemmsmith.search.winners import latest

COLUMNS = ("logic file", "times", "sizes", "candidates", "compiled", "rejected", "tried", "kept", "best GFLOPS")
WHOSE = {
    Timing.MEASURED: "Measured with gemmsmith's own kernels, for its runtime; the times say nothing of Tensile's.",
    Timing.MODELLED: "MODELLED: a cost model of gemmsmith's own kernels stood in for the device. Nothing was measured.",
    Timing.IMPORTED: "Imported: the times are those of Tensile's client.",
}


def write_summary(step: Step[Reporting], outcomes: Iterable[Outcome]) -> None:
    rows, notes = [], []
    for outcome in outcomes:
        rows.append(_row(outcome))
        notes += [f"{outcome.stem}: {note}" for note in _remarks(outcome)]
        notes += [WHOSE[outcome.timing], *[STAND_IN] * outcome.stood_in]
    omitted = [notice for notice in step.settings.notices if "NOT TUNED" in notice or notice.startswith("skipped")]
    lines = [tabulate(rows, COLUMNS, floatfmt=".0f"), "", *omitted, *dict.fromkeys(notes)]
    write_atomically(step.output.summary, "\n".join(lines) + "\n" if rows else "")


def _row(outcome: Outcome) -> list[object]:
    speeds = [gflops(outcome.problem, row) or 0.0 for row in outcome.winners.values() if outcome.problem]
    best = max(speeds or [model.max for model in outcome.models.values()], default=None)
    tried = len({one.solution for one in outcome.history}) or len(outcome.sweeps)
    kept = len(outcome.models) + len(outcome.unmodelled)
    counts = (len(outcome.shapes), outcome.candidates, outcome.compiled, len(outcome.rejected), tried, kept)
    return [outcome.stem, outcome.timing, *counts, best]


def _remarks(outcome: Outcome) -> list[str]:
    untimed = [shape.case for shape in outcome.shapes if shape.case not in outcome.winners]
    faults = sum(stage == "benchmark" for _, stage, _ in outcome.rejected)
    noisy = sum(row.detail.startswith("noisy") for row in outcome.winners.values())
    remarks = []
    if untimed:
        details = [one.detail for one in latest(outcome.history).get(untimed[0], {}).values()]
        cause = details[0] if details else "the budget ran out"
        remarks.append(f"{len(untimed)} sizes have no row, such as {untimed[0].size}: {cause}")
    if faults:
        remarks.append(f"{faults} solutions crashed, hung or were wrong, and are left out (rejected.csv)")
    if noisy:
        remarks.append(f"the times of {noisy} winners stayed noisy when retaken")
    if outcome.gap:
        remarks.append(f"the kernel set is within {outcome.gap:.1%} of the optimum; the solver's time ran out")
    for reason, count in Counter(outcome.unmodelled.values()).most_common(3):
        remarks.append(f"no model for {count} solutions (data/models.csv): {reason}")
    return remarks
