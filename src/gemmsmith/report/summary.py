"""summary.txt, which a run ends with: a row for each logic file, remarks, and the heaviest shapes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import geometric_mean

from tabulate import tabulate

from gemmsmith.core.measurement import Timing
from gemmsmith.pipeline.steps.models import STAND_IN
from gemmsmith.pipeline.steps.outcome import Outcome
from gemmsmith.pipeline.steps.sweep import ONLY_INTERVALS
from gemmsmith.pipeline.steps.tensile_terms import gflops
from gemmsmith.report.gains import Gain, Gains
from gemmsmith.search.slices import sliced
from gemmsmith.search.winners import latest, seconds

MOST_SHAPES = 10


def summary_text(outcomes: Sequence[Outcome], notices: Iterable[str], raced: Gains | None, keeps_baseline: bool) -> str:
    """keeps_baseline: the run's result says to go on with the peer wherever it was not beaten."""
    notes = [notice for notice in notices if "NOT TUNED" in notice or notice.startswith("skipped")]
    notes += [f"{outcome.stem}: {remark}" for outcome in outcomes for remark in _remarks(outcome)]
    notes += [note for outcome in outcomes for note in (_whose(outcome), *[STAND_IN] * outcome.stood_in)]
    shapes = _raced(raced, keeps_baseline) if raced else _tuned(outcomes)
    parts = [_table(list(map(_row, outcomes))), "\n".join(dict.fromkeys(notes)), shapes]
    return "\n".join(f"{part}\n" for part in parts if part)


def _table(rows: Sequence[Mapping[str, object]], formats: Mapping[str, str] | None = None) -> str:
    """Without the columns that no row has."""
    columns = list(dict.fromkeys(name for row in rows for name, cell in row.items() if cell is not None))
    cells, floats = [list(map(row.get, columns)) for row in rows], [(formats or {}).get(one, ",.0f") for one in columns]
    return tabulate(cells, columns, floatfmt=floats, disable_numparse=[0]) if rows else ""


def _row(outcome: Outcome) -> dict[str, object]:
    row: dict[str, object] = {"logic file": outcome.stem, "times": outcome.timing}
    kept, built = len(outcome.models) + len(outcome.unmodelled), bool(outcome.toolchain)
    if outcome.shapes or outcome.history:
        row |= {"sizes": len(outcome.shapes), "candidates": outcome.candidates, "compiled": outcome.compiled}
        row |= {"rejected": len(outcome.rejected), "tried": len({one.solution for one in outcome.history})}
        return row | {"kept": kept or None, "intervals": sum(len(one.pieces) for one in outcome.ranges) or None}
    row |= {"solutions": kept, "compiled": outcome.compiled if built else None, "fitted": len(outcome.models)}
    worst = max((model.error for model in outcome.models.values()), default=None)
    best = max((model.max for model in outcome.models.values()), default=None)
    return row | {"largest rms error": None if worst is None else f"{worst:.1%}", "best GFLOPS": best}


def _tuned(outcomes: Sequence[Outcome]) -> str:
    """Each kind of time has a column of its own."""
    weighed: list[tuple[float, dict[str, object]]] = []
    for outcome in outcomes:
        for shape in dict.fromkeys(outcome.shapes):
            if outcome.problem and (best := outcome.winners.get(shape.case)):
                problem = f"{outcome.problem.mac_a} {outcome.problem.kind}"
                row = {"shape": shape.name or problem, "M x N x K": str(shape.case.size)}
                figures = {"us": 1e6 * seconds(best), "GFLOPS": gflops(outcome.problem, best)}
                timed = {f"{outcome.timing} {unit}": figure for unit, figure in figures.items()}
                arch = outcome.arch if len({one.arch for one in outcomes}) > 1 else None
                weighed.append((shape.count * seconds(best), {**row, "arch": arch, **timed}))
    rows = [row for _, row in sorted(weighed, key=lambda pair: -pair[0])]
    return _heaviest(rows, {f"{timing} us": ",.1f" for timing in Timing})


def _raced(gains: Gains, keeps_baseline: bool) -> str:
    def row(one: Gain) -> dict[str, object]:
        verdict = "a tie" if one.tie else "slower" if one.ratio < 1 else ""
        times = {"peer us": 1e6 * one.before, "tuned us": 1e6 * one.after, "speed-up": one.ratio}
        note = "kept the baseline" if verdict and keeps_baseline else verdict or None
        return {"shape": one.name or one.problem, "M x N x K": str(one.size), **times, " ": note}

    table = _heaviest(list(map(row, gains.rows)), {"peer us": ",.1f", "tuned us": ",.1f", "speed-up": ".2f"})
    headline = (
        f"Measured: {gains.geomean:.2f} times the speed of {gains.baseline}, in geomean over {len(gains.rows)} shapes."
        f" Slower on {gains.losses}." + f" {gains.missing} more were not timed on both sides." * bool(gains.missing)
    )
    return "\n".join([table, "", headline, *(f"Warning: {warning}" for warning in gains.warnings)])


def _heaviest(rows: Sequence[Mapping[str, object]], formats: Mapping[str, str]) -> str:
    more = f"\nThese are the heaviest {MOST_SHAPES} of {len(rows)}." * (len(rows) > MOST_SHAPES)
    return _table(rows[:MOST_SHAPES], formats) + more


def _whose(outcome: Outcome) -> str:
    if outcome.timing is Timing.IMPORTED:
        return "Imported: the times are those of Tensile's client."
    kernels = f"the kernels of {outcome.generator}" if outcome.generator else "gemmsmith's own kernels"
    if outcome.timing is Timing.MODELLED:
        return f"MODELLED: a cost model of {kernels} stood in for the device. Nothing was measured."
    if outcome.generator:
        return f"Measured with {kernels} and its client: the logic in final/ is for building hipBLASLt or rocBLAS."
    return f"Measured with {kernels}, for its runtime; the times say nothing of Tensile's."


def _remarks(outcome: Outcome) -> Iterator[str]:
    if gains := outcome.over_stored:
        rival = "the speed of the fastest solution timed from your logic files"
        losses = sum(gain < 1 for gain in gains)
        yield f"{geometric_mean(gains):.2f} times {rival}, in geomean over {len(gains)} sizes; slower on {losses}"
    if untimed := [shape.case for shape in outcome.shapes if shape.case not in outcome.winners]:
        details = [one.detail for one in latest(outcome.history).get(untimed[0], {}).values()]
        cause = details[0] if details else "the budget ran out"
        yield f"{len(untimed)} sizes have no row, such as {untimed[0].size}: {cause}"
    if faults := sum(stage == "benchmark" for _, stage, _ in outcome.rejected):
        yield f"{faults} solutions crashed, hung or were wrong, and are left out (rejected.csv)"
    if noisy := sum(row.detail.startswith("noisy") for row in outcome.winners.values()):
        yield f"the times of {noisy} winners stayed noisy when retaken"
    for row in filter(sliced, outcome.winners.values()):
        yield f"{row.case.size} is too slow to search whole: {row.detail}"
    if outcome.gap:
        yield f"the kernel set is within {outcome.gap:.1%} of the optimum; the solver's time ran out"
    for reason, count in Counter(outcome.unmodelled.values()).most_common(3):
        if reason != ONLY_INTERVALS:
            yield f"no model for {count} solutions (data/models.csv): {reason}"
