"""A chain's results in the terms of Tensile's files: speeds, names, keys and provenance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import provenance
from gemmsmith.formats.tensile.problem_keys import keys_of_problem
from gemmsmith.formats.tensile.solution_keys import keys_of_solution
from gemmsmith.pipeline.planning.inputs import dialect_of
from gemmsmith.pipeline.steps.work import Work


def gflops(problem: ProblemType, measurement: Measurement) -> float | None:
    seconds = measurement.seconds
    return measurement.case.size.flops(problem) / seconds / 1e9 if seconds else None


def speeds_by_k(problem: ProblemType, measurements: Sequence[Measurement]) -> dict[Solution, dict[int, float]]:
    sweeps: dict[Solution, dict[int, float]] = {}
    for one in measurements:
        if speed := gflops(problem, one):
            sweeps.setdefault(one.solution, {})[one.case.size.k] = speed
    return sweeps


def dialect(work: Work) -> Dialect:
    return dialect_of(work.plan.settings) or Dialect.LITE5


def schedule(work: Work) -> str:
    return work.chain.header.schedule if work.chain.header else architecture(work.entry.arch).codename


def problem_keys(work: Work) -> dict[str, Any]:
    tile_aware_groups = any(group.tile_aware for group in work.chain.groups)
    return keys_of_problem(work.problem, dialect(work)) | {"TileAwareSelection": tile_aware_groups}


def solution_keys(work: Work, solution: Solution) -> dict[str, Any]:
    arch, given = architecture(work.entry.arch), work.space.given.get(solution)
    return keys_of_solution(work.problem, solution, arch, given, dialect(work))


def compute_units(work: Work, info: DeviceInfo | None) -> int:
    return info.compute_units if info else architecture(work.entry.arch).compute_units


def origin(work: Work, info: DeviceInfo | None) -> dict[str, Any]:
    """The provenance of times taken with our kernels. It holds no date, so that equal runs give equal files."""
    tools = {name: version for versions in work.toolchain.versions.values() for name, version in versions.items()}
    if info is None or work.timing is Timing.MODELLED:
        return provenance(work.timing, f"none (a cost model of {work.entry.arch})", tools)
    return provenance(work.timing, info.name, tools) | {"ComputeUnits": info.compute_units, "Driver": info.driver}
