"""select_solutions: the logic file of the checked winners."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import GemmsmithError
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import Size
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.config import LibraryLogic
from gemmsmith.formats.tensile.intervals import Interval, Intervals
from gemmsmith.formats.tensile.logic import Row, new_logic, write_logic
from gemmsmith.formats.tensile.solution_keys import solution_from_keys
from gemmsmith.pipeline.planning.step_settings import Selecting
from gemmsmith.pipeline.steps.external.logic import THEIR_KERNELS, candidates_of
from gemmsmith.pipeline.steps.step import Chosen, Step
from gemmsmith.pipeline.steps.tensile_terms import (
    compute_units,
    dialect,
    gflops,
    origin,
    problem_keys,
    schedule,
    solution_keys,
    speeds_by_k,
)
from gemmsmith.pipeline.store import write_record
from gemmsmith.search.ranges.choice import Served
from gemmsmith.search.tile_aware import tile_aware
from gemmsmith.search.winners import faulty, latest

OUR_KERNELS = "gemmsmith's own kernels were timed: this file is for its runtime, not for building hipBLASLt or rocBLAS."
MODELLED = "Every speed and model here is MODELLED by a cost model. Nothing was measured on a device."


def select_solutions(step: Step[Selecting]) -> None:
    settings, history, ideals, info = step.settings, step.history, step.ideals, step.info
    out = faulty(latest([*history, *ideals]))
    choice, rows = step.checked, step.checked.rows.unpacked()
    _require_usable(step, rows, history, out)
    serving = {row.solution for row in rows}
    kept = [one for one in choice.solutions if settings.has_shapes or one in serving]  # a library adds its fallback
    solutions, selected = [solution_keys(step, one) for one in kept], None
    solutions = _intervals(choice.ranges, kept).stored_in(solutions)
    if ideals:
        sweeps = speeds_by_k(step.problem, [one for one in ideals if one.solution not in out])
        solutions, selected = tile_aware(solutions, [solution_keys(step, one) for one in sweeps], list(sweeps.values()))
    header = settings.header or LibraryLogic(library_type="Equality")
    units = compute_units(step, info)
    logic = new_logic(
        schedule=schedule(step),
        arch=settings.arch,
        problem=problem_keys(step),
        solutions=solutions,
        rows=_rows(step, rows, kept, units if settings.per_cu else 1),
        provenance=origin(step, info),
        dialect=dialect(step),
        compute_units=None if units == architecture(settings.arch).compute_units else units,
        device_names=header.device_names,
        library_type=header.library_type,
        per_cu=settings.per_cu,
        tile_selection=selected,
        comment="\n".join(
            [
                THEIR_KERNELS if settings.external else OUR_KERNELS,
                *([MODELLED] if step.timing is Timing.MODELLED else []),
            ]
        ),
    )
    write_logic(step.output.logic, logic)
    kept = candidates_of(step, solutions, kept) if settings.external else list(map(solution_from_keys, solutions))
    write_record(step.output.chosen, Chosen(kept, choice.rows, choice.gap, choice.ranges))


def _intervals(ranges: Sequence[Served], kept: list[Solution]) -> Intervals:
    pieces = ((served.shape.case.size, piece) for served in ranges for piece in served.pieces)
    return Intervals(
        Interval(size.m, size.batch, size.k, one.first, one.last, kept.index(one.solution)) for size, one in pieces
    )


def _rows(step: Step[Selecting], rows: Sequence[Measurement], kept: list[Solution], divisor: int) -> list[Row]:
    """A row a size. Of the cases that share a size, the one that is called most decides."""
    counts, positions = step.settings.counts, {solution: position for position, solution in enumerate(kept)}
    deciding: dict[Size, Measurement] = {}
    for row in rows:
        size = row.case.size.full(step.problem)
        if size not in deciding or counts.get(row.case, 0) > counts.get(deciding[size].case, 0):
            deciding[size] = row
    speeds = {size: (gflops(step.problem, row) or 0.0) / divisor for size, row in deciding.items()}
    bare = all(size == Size(*size[:4]).full(step.problem) for size in deciding)
    return [Row(Size(*s[:4]) if bare else s, positions[row.solution], speeds[s]) for s, row in deciding.items()]


def _require_usable(
    step: Step[Selecting], rows: Sequence[Measurement], history: Sequence[Measurement], out: set[Solution]
) -> None:
    see = f"See {step.params.rejected}."
    if step.space.fallback in out:
        raise GemmsmithError(f"{step.settings.stem}: the kernel that must serve any size failed its check. {see}")
    if not rows:
        causes = Counter(one.detail for one in history if not one.seconds).most_common(1)
        cause = causes[0][0] if causes else "no kernel was built"
        raise GemmsmithError(f"{step.settings.stem}: no size has a time: {cause}. {see}")
