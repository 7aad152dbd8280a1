"""Scatter plots with lines, as coordinates. The template turns them into SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

WIDTH, HEIGHT = 520, 300
LEFT, RIGHT, TOP, BOTTOM = 64, 500, 10, 258
COLOURS = 8  # that the page has for series
MOST_TICKS = 8


class Point(NamedTuple):
    x: float
    y: float
    title: str = ""


class Series(NamedTuple):
    name: str
    points: Sequence[Point]
    line: Sequence[Point] = ()
    dashed: Sequence[Point] = ()


class Plot(NamedTuple):
    """Everything is in pixels. A tick is a position and its label."""

    series: list[Series]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_label: str
    y_label: str
    level: float | None  # of a line across, such as that of no gain


class Axis:
    """A logarithmic axis, a little longer than its values need."""

    def __init__(self, values: Iterable[float], start: int, end: int):
        logs = [math.log10(value) for value in values]
        margin = max(0.02, (max(logs) - min(logs)) / 20)
        self._low, self._high = min(logs) - margin, max(logs) + margin
        self._start, self._end = start, end

    def pixel(self, value: float) -> float:
        share = (math.log10(value) - self._low) / (self._high - self._low)
        return round(self._start + share * (self._end - self._start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """The coarsest round values of which the axis holds enough: by decades, or evenly spaced on a short one."""
        least, most = 10**self._low, 10**self._high
        powers = range(math.floor(self._low), math.floor(self._high) + 1)
        rows = [[step * 10.0**power for power in powers for step in steps] for steps in ((1,), (1, 2, 5))]
        evenly = (step * 10.0 ** (powers[-1] - finer) for finer in range(4) for step in (1, 0.5, 0.2))
        spaced = ([step * at for at in range(int(least / step), int(most / step) + 1)] for step in evenly)
        held = ([value for value in row if least <= value <= most] for row in chain(rows, spaced))
        shown = next(row for row in held if len(row) >= 3)
        return [(self.pixel(value), _short(value)) for value in shown[:: math.ceil(len(shown) / MOST_TICKS)]]


def plot(series: Sequence[Series], x_label: str, y_label: str, level: float | None = None) -> Plot | None:
    """Both axes are logarithmic, so what is not positive is left out. None when no point is left."""
    shown = [Series(one.name, *map(_positive, one[1:])) for one in series]
    if not any(one.points for one in shown):
        return None
    everything = [point for one in shown for points in one[1:] for point in points]
    across = Axis((point.x for point in everything), LEFT, RIGHT)
    up = Axis([point.y for point in everything] + ([level] if level else []), BOTTOM, TOP)

    def placed(points: Sequence[Point]) -> list[Point]:
        return [Point(across.pixel(point.x), up.pixel(point.y), point.title) for point in points]

    drawn = [Series(one.name, *map(placed, one[1:])) for one in shown]
    return Plot(drawn, across.ticks(), up.ticks(), x_label, y_label, level and up.pixel(level))


def number(value: float) -> str:
    """Three digits, or a whole number with separators."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if abs(seconds) >= 1 else (1e3, "ms") if abs(seconds) >= 1e-3 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def _positive(points: Sequence[Point]) -> list[Point]:
    return [point for point in points if 0 < point.x < math.inf and 0 < point.y < math.inf]


def _short(value: float) -> str:
    """At most six characters, for which the margins have room."""
    scale, suffix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= 10 * pair[0]), (1, ""))
    return f"{value / scale:g}{suffix}"
