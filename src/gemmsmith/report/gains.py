"""What tuning gained on each shape: against the peer where that was raced, or else against no tuning."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Case, Size
from gemmsmith.core.solution import Solution
from gemmsmith.formats.hipblaslt.tuning_result import Row
from gemmsmith.formats.workloads.call_fields import size_from
from gemmsmith.pipeline.steps.outcome import Outcome
from gemmsmith.search.winners import latest, seconds

UNTUNED = "the cost model's first choice"


@dataclass(frozen=True)
class Gain:
    name: str
    size: Size
    problem: str
    count: int
    solution: str
    before: float
    after: float
    tie: bool = False  # the two differ by no more than their noise

    @property
    def ratio(self) -> float:
        return self.before / self.after

    @property
    def saved(self) -> float:
        return 0.0 if self.tie else self.count * (self.before - self.after)


@dataclass(frozen=True)
class Gains:
    baseline: str
    rows: list[Gain]  # heaviest first
    missing: int  # shapes that lack one of the two times
    warnings: Sequence[str] = ()

    @property
    def geomean(self) -> float:
        return geometric_mean(row.ratio for row in self.rows)

    @property
    def before(self) -> float:
        return sum(row.count * row.before for row in self.rows)

    @property
    def saved(self) -> float:
        return sum(row.saved for row in self.rows)

    @property
    def losses(self) -> int:
        return sum(round(row.ratio, 2) < 1 and not row.tie for row in self.rows)


def against_peer(path: Path, outcomes: Sequence[Outcome]) -> Gains | None:
    """The comparison in the file, if it was made on this device and with the kernels that these chains keep."""
    if not path.exists():
        return None
    comparison, outcomes = json.loads(path.read_bytes()), [one for one in outcomes if one.timing is Timing.MEASURED]
    timed = [row for row in comparison["shapes"] if row["ratio"]]
    kept = {solution.name for outcome in outcomes for solution in outcome.kept}
    devices = {outcome.info.name for outcome in outcomes if outcome.info}
    if comparison["device"] not in devices or any(row["solution"] not in kept for row in timed):
        return None
    rows = []
    for row in timed:
        size, peer = Size(row["m"], row["n"], row["batch"], row["k"]), row["peer_us"] / 1e6
        outcome = row["solution"], peer, peer / row["ratio_serial"], row.get("tie", False)
        rows.append(Gain(row["name"], size, row["problem"], row["count"], *outcome))
    return _gains(comparison["peer"], rows, len(comparison["shapes"]), comparison.get("warnings", ()))


def of_the_bench(rows: Sequence[Row]) -> Gains | None:
    """hipBLASLt's own kernels, as its bench timed them."""
    found = []
    for row in rows:
        if (before := row.baseline.microseconds) and (after := row.tuned.microseconds):
            problem = " ".join(row.fields.get(name, "") for name in ("transa", "transb", "atype"))
            outcome = row.tuned.solution, before / 1e6, after / 1e6, row.tie
            found.append(Gain("", size_from(row.fields), problem, row.count, *outcome))
    return _gains("hipBLASLt's default choice", found, len(rows))


def against_untuned(outcomes: Sequence[Outcome]) -> Gains | None:
    """A search times the model's favourite first, and that is what a case would get with no tuning."""
    rows = []
    for outcome in outcomes:
        table, shapes = latest(outcome.history), {shape.case: shape for shape in reversed(outcome.shapes)}
        for case, best in outcome.winners.items():
            if first := _first(table, case):
                name, count = (shapes[case].name, shapes[case].count) if case in shapes else ("", 1)
                rows.append(Gain(name, case.size, outcome.stem, count, best.solution.name, first, seconds(best)))
    return _gains(UNTUNED, rows, sum(len({shape.case for shape in one.shapes} | {*one.winners}) for one in outcomes))


def _first(table: dict[Case, dict[Solution, Measurement]], case: Case) -> float | None:
    return next((one.seconds for one in table.get(case, {}).values() if one.seconds), None)


def _gains(baseline: str, rows: list[Gain], shapes: int, warnings: Sequence[str] = ()) -> Gains | None:
    ranked = sorted(rows, key=lambda row: -row.count * row.before)
    return Gains(baseline, ranked, shapes - len(rows), warnings) if rows else None
