"""Which measurement speaks for a pair, and which solution wins a case."""

from __future__ import annotations

import math
from collections.abc import Iterable

from gemmsmith.core.measurement import Measurement, Status
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution

WIDEST_TIE = 0.01  # however noisy the samples, a larger difference is not given away
FAULTS = (Status.WRONG, Status.CRASHED, Status.HUNG)


def latest(history: Iterable[Measurement]) -> dict[Case, dict[Solution, Measurement]]:
    """One measurement a pair: the last, except that a screening time never replaces a final one."""
    table: dict[Case, dict[Solution, Measurement]] = {}
    for measurement in history:
        row = table.setdefault(measurement.case, {})
        earlier = row.get(measurement.solution)
        if not (earlier and earlier.final and not measurement.final and measurement.seconds):
            row[measurement.solution] = measurement
    return table


def faulty(table: dict[Case, dict[Solution, Measurement]]) -> set[Solution]:
    """Solutions that went wrong on any case. A library would run them on sizes that nobody checked."""
    return {solution for row in table.values() for solution, result in row.items() if result.status in FAULTS}


def seconds(measurement: Measurement) -> float:
    return measurement.seconds or math.inf


def contenders(measurements: Iterable[Measurement]) -> list[Measurement]:
    """The timed measurements that may be compared, fastest first: the final ones, where there are any."""
    timed = sorted((measurement for measurement in measurements if measurement.seconds), key=seconds)
    return [measurement for measurement in timed if measurement.final] or timed


def tied(best: Measurement, other: Measurement) -> bool:
    """Whether the two differ by no more than the standard error of their difference."""
    return seconds(other) <= seconds(best) * (1 + min(WIDEST_TIE, math.hypot(best.noise, other.noise)))


def winner(measurements: Iterable[Measurement]) -> Measurement | None:
    """The fastest. Of those tied with it, one that splits K least wins: it needs less workspace."""
    ranked = contenders(measurements)
    ties = [measurement for measurement in ranked if tied(ranked[0], measurement)]
    return min(ties, key=lambda tie: (tie.solution.split_k, tie.solution.stream_k > 0), default=None)
