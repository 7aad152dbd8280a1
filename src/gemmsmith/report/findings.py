"""What a run's chains show: the roofline, the rejections, and the parameters that mattered."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from gemmsmith.core.arch import ARCHITECTURES
from gemmsmith.core.hardware import hardware
from gemmsmith.core.measurement import Status
from gemmsmith.core.solution import Solution
from gemmsmith.pipeline.steps.outcome import Outcome
from gemmsmith.report.charts import Plot, Point, Series, number, plot
from gemmsmith.search.winners import latest, seconds

MOST_POINTS = 400


class Roofline(NamedTuple):
    caption: str
    plot: Plot


class Influence(NamedTuple):
    parameter: str
    loss: float  # of the fastest solution that has another value than the winner, in geomean over the sizes
    sizes: int
    winning: list[tuple[str, int]]  # values, and how many sizes each wins


class Rejection(NamedTuple):
    stage: str
    reason: str
    solutions: int
    example: str


def rooflines(outcomes: Sequence[Outcome]) -> list[Roofline]:
    """One for each multiplied type, since each has its own roof. The chains share a device."""
    points, found = defaultdict(list), []
    arch = ARCHITECTURES.get(outcomes[0].arch) if outcomes else None
    row = hardware(arch, outcomes[0].info) if arch else None
    for outcome in outcomes:
        for case, best in outcome.winners.items():
            if outcome.problem and (flops := case.size.flops(outcome.problem)):
                speed = flops / seconds(best) / 1e9
                title = f"{case.size} {outcome.problem.kind}: {number(speed)} GFLOPS"
                dtype = row.multiplied(outcome.problem) if row else outcome.problem.mac_a
                points[dtype].append(Point(flops / case.size.traffic(outcome.problem), speed, title))
    for dtype, own in points.items():
        caption, roof = str(dtype), []
        if row:
            peak, flow = row.peak(dtype) / 1e9, row.bandwidth / 1e9
            corners = min(peak / flow / 2, *(p.x for p in own)), peak / flow, max(2 * peak / flow, *(p.x for p in own))
            roof = [Point(x, min(peak, x * flow)) for x in corners]
            caption += f", under the roof of {row.part}: {number(peak)} GFLOPS and {number(flow)} GB/s"
        series = Series(str(dtype), own[:: math.ceil(len(own) / MOST_POINTS)], roof)
        if drawn := plot([series], "operations per byte", "GFLOPS"):
            found.append(Roofline(caption, drawn))
    return found


def influences(outcomes: Sequence[Outcome]) -> list[Influence]:
    losses: dict[str, list[float]] = defaultdict(list)
    winning: dict[str, Counter[str]] = defaultdict(Counter)
    for outcome in outcomes:
        solutions = {one.solution: _parameters(one.solution) for one in outcome.history}
        names = {name for parameters in solutions.values() for name in parameters}
        for row in latest(outcome.history).values():
            ranked = sorted((seconds(one), solution) for solution, one in row.items() if one.seconds)
            for name in names if ranked else ():
                value = solutions[ranked[0][1]].get(name, 0)
                if other := next((time for time, one in ranked if solutions[one].get(name, 0) != value), None):
                    losses[name].append(other / ranked[0][0])
                    winning[name][str(value)] += 1
    found = [
        Influence(name, geometric_mean(ratios) - 1, len(ratios), winning[name].most_common(4))
        for name, ratios in losses.items()
    ]
    return sorted(found, key=lambda influence: (-influence.loss * influence.sizes, influence.parameter))


def rejections(outcomes: Sequence[Outcome]) -> list[Rejection]:
    """Commonest first. Reasons that differ only in their numbers count as one."""
    found = [(outcome.stem, *row) for outcome in outcomes for row in outcome.rejected]
    for outcome in outcomes:
        failed = (one for one in outcome.history if one.status is not Status.OK)
        found += [(outcome.stem, one.solution.name, f"benchmark: {one.status}", one.detail) for one in failed]
    names: dict[tuple[str, str], dict[tuple[str, str], str]] = defaultdict(dict)
    reasons: dict[tuple[str, str], str] = {}
    for stem, name, stage, reason in found:
        key = stage, re.sub(r"[\d.]+", "", reason)
        names[key][stem, name] = name
        reasons.setdefault(key, reason)
    rows = [Rejection(key[0], reasons[key], len(own), next(iter(own.values()))) for key, own in names.items()]
    return sorted(rows, key=lambda row: -row.solutions)


def _parameters(solution: Solution) -> dict[str, object]:
    return {
        "KernelFamily": solution.family,
        "MacroTile": f"{solution.tile_m}x{solution.tile_n}",
        "DepthU": solution.depth_u,
        "Wavefronts": solution.waves,
        "MatrixInstruction": solution.instruction,
        "PrefetchGlobalRead": solution.stages - 1,
        "GlobalSplitU": solution.split_k,
        "StreamK": solution.stream_k,
        "WorkGroupMapping": solution.group,
        **dict(solution.options),
    }
