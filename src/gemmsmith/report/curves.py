"""Plots over one dimension: each range's gain and speed over its tokens, and each solution's two models over K."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gemmsmith.core.problem import Shape, Size
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.pipeline.steps.outcome import Outcome
from gemmsmith.report.charts import COLOURS, Plot, Point, Series, number, plot
from gemmsmith.report.gains import Gain, Gains
from gemmsmith.search.ranges.choice import Served
from gemmsmith.search.winners import seconds


class Range(NamedTuple):
    name: str
    served: Served
    gains: list[Gain]  # by their tokens

    @property
    def kernels(self) -> int:
        return len({piece.solution for piece in self.served.pieces})


class RangePlots(NamedTuple):
    ranges: list[Range]
    gain: Plot | None
    speed: Plot | None


class Miss(NamedTuple):
    """A model's relative error at the sweep's points."""

    error: float  # root mean square
    worst: float


def range_plots(outcomes: Sequence[Outcome], gains: Gains | None) -> Iterator[RangePlots]:
    """As many ranges in a plot as there are colours."""
    found = [(outcome, served) for outcome in outcomes for served in outcome.ranges]
    for start in range(0, len(found), COLOURS):
        ranges, speeds = [], []
        for outcome, served in found[start : start + COLOURS]:
            shape, problems = served.shape, (outcome.stem, problem_name(served.shape.problem))
            own = (row for row in gains.rows if row.problem in problems and _holds(shape, row.size)) if gains else ()
            name = shape.name or f"{shape.case.size.m}x{shape.case.size.k}"
            ranges.append(Range(name, served, sorted(own, key=lambda row: row.size.n)))
            speeds.append(_speed(outcome, ranges[-1]))
        gain = plot(list(map(_gain, ranges)), "tokens", "speed-up", level=1.0)
        yield RangePlots(ranges, gain, plot(speeds, "tokens", "GFLOPS"))


def model_plot(outcome: Outcome) -> Plot | None:
    """The sweep's points in Tensile's units, with the TileModel as a line and Tensile's LinearModel dashed."""
    series = []
    for name, model in list(outcome.models.items())[:COLOURS]:
        sweep = _sweep(outcome, name)
        points = [Point(k, y, f"{name}, K = {k}: {number(1000 * k / y)} GFLOPS") for k, y in sweep.items()]
        ks = np.geomspace(min(sweep), max(sweep), 48).round().astype(int).tolist() if sweep else []
        floor = min(sweep.values(), default=0) / 4
        dashed = [Point(k, y) for k in ks if (y := model.slope * k + model.intercept) > floor]
        line = [Point(k, _predicted(outcome, name, k)) for k in ks if name in outcome.tile_models]
        series.append(Series(name, points, line, dashed))
    return plot(series, "K", "1000 K / GFLOPS")


def misses(outcome: Outcome) -> dict[str, Miss]:
    """Of each TileModel, at the points that Tensile's line is judged by."""
    errors = {
        name: np.abs([_predicted(outcome, name, k) / y - 1 for k, y in _sweep(outcome, name).items()])
        for name in outcome.tile_models
    }
    return {name: Miss(math.sqrt(np.mean(own**2)), own.max()) for name, own in errors.items() if own.size}


def _holds(shape: Shape, size: Size) -> bool:
    last = shape.case.size
    return (size.m, size.batch, size.k) == (last.m, last.batch, last.k) and shape.first_n <= size.n <= last.n


def _gain(one: Range) -> Series:
    points = [Point(row.size.n, row.ratio, f"{one.name}, {row.size.n} tokens: {row.ratio:.2f}") for row in one.gains]
    return Series(one.name, points, points)


def _speed(outcome: Outcome, one: Range) -> Series:
    shape = one.served.shape

    def point(n: int, time: float) -> Point:
        speed = shape.case.size._replace(n=n).flops(shape.problem) / time / 1e9
        return Point(n, speed, f"{one.name}, {n} tokens: {number(speed)} GFLOPS")

    timed = [point(case.size.n, seconds(row)) for case, row in outcome.winners.items() if _holds(shape, case.size)]
    return Series(one.name, timed, dashed=[point(*estimate) for estimate in one.served.estimates])


def _sweep(outcome: Outcome, name: str) -> dict[int, float]:
    return {k: 1000 * k / speed for k, speed in outcome.sweeps.get(name, {}).items() if speed > 0 and k}


def _predicted(outcome: Outcome, name: str, k: int) -> float:
    assert outcome.problem
    size = Size(*outcome.sweep_mn, 1, k)
    return 1e12 * k * float(outcome.tile_models[name].seconds(*size[:4])) / size.flops(outcome.problem)
