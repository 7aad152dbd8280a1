"""A part of a size that is too slow to search whole. Its times are scaled to the whole, and say so."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case, ProblemType, Size

FEWEST_CALLS, QUICK = 20, 0.05  # a size is searched whole if its budget pays for so many calls, or one takes less
CALLS, SHORTEST = 250, 0.01  # a slice is cut until the budget pays for so many, or one takes less
GRAIN = 512  # extents keep their remainder by this, so that predicates and ragged tiles stay as they are
SCALED = "scaled from a slice"


def slice_of(problem: ProblemType, case: Case, budget: float, seconds: Callable[[Size], float]) -> Case:
    """The case itself if the budget allows. A slice keeps the leading dimensions, for the caches' conflicts."""
    if seconds(case.size) <= max(budget / FEWEST_CALLS, QUICK):
        return case
    size = case.size.full(problem)
    while seconds(size) > max(budget / CALLS, SHORTEST) and (smaller := _halved(size)):
        size = smaller
    return case if size[:4] == case.size[:4] else replace(case, size=size)


def scaled(problem: ProblemType, found: Measurement, whole: Case) -> Measurement:
    """A slice's measurement as one of the whole case."""
    if found.case == whole:
        return found
    factor = max(whole.size.flops(problem), 1) / max(found.case.size.flops(problem), 1)
    detail = "; ".join(filter(None, (found.detail, f"{SCALED} of {found.case.size}" if found.seconds else "")))
    return replace(found, case=whole, samples=tuple(factor * one for one in found.samples), detail=detail)


def sliced(measurement: Measurement) -> bool:
    """Whether this time, or the search that it ends, rests on a slice."""
    return SCALED in measurement.detail


def _halved(size: Size) -> Size | None:
    """Half the batch, or else half the longest side."""
    if size.batch > 1:
        return size._replace(batch=(size.batch + 1) // 2)
    length, side = max((getattr(size, side), side) for side in "mnk")
    return size._replace(**{side: length - length // (2 * GRAIN) * GRAIN}) if length >= 2 * GRAIN else None
