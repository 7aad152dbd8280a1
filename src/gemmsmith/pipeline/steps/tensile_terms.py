"""A chain's results in the terms of Tensile's files: speeds, names, keys and provenance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.measurement import Measurement, Timing
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import GENERATOR, provenance
from gemmsmith.formats.tensile.problem_keys import keys_of_problem
from gemmsmith.formats.tensile.solution_keys import keys_of_solution
from gemmsmith.pipeline.planning.chain import schedule_name
from gemmsmith.pipeline.planning.step_settings import Selecting
from gemmsmith.pipeline.steps.step import Step


def gflops(problem: ProblemType, measurement: Measurement) -> float | None:
    seconds = measurement.seconds
    return measurement.case.size.flops(problem) / seconds / 1e9 if seconds else None


def speeds_by_k(problem: ProblemType, measurements: Sequence[Measurement]) -> dict[Solution, dict[int, float]]:
    sweeps: dict[Solution, dict[int, float]] = {}
    for one in measurements:
        if speed := gflops(problem, one):
            sweeps.setdefault(one.solution, {})[one.case.size.k] = speed
    return sweeps


def dialect(step: Step[Selecting]) -> Dialect:
    return step.settings.dialect or Dialect.LITE5


def schedule(step: Step[Selecting]) -> str:
    settings = step.settings
    return schedule_name(settings.arch, settings.header, settings.dialect if settings.external else None)


def problem_keys(step: Step[Selecting]) -> dict[str, Any]:
    if step.settings.external:
        return step.settings.external.problem
    return keys_of_problem(step.problem, dialect(step)) | {"TileAwareSelection": any(step.settings.tile_aware)}


def solution_keys(step: Step[Selecting], solution: Solution) -> dict[str, Any]:
    if step.settings.external:
        return step.described[solution]
    arch, given = architecture(step.settings.arch), step.space.given.get(solution)
    return keys_of_solution(step.problem, solution, arch, given, dialect(step))


def compute_units(step: Step[Selecting], info: DeviceInfo | None) -> int:
    return info.compute_units if info else architecture(step.settings.arch).compute_units


def origin(step: Step[Selecting], info: DeviceInfo | None) -> dict[str, Any]:
    """The provenance of the chain's times. It holds no date, so that equal runs give equal files."""
    tools = {name: version for versions in step.toolchain.families.values() for name, version in versions.items()}
    if info is None or step.timing is Timing.MODELLED:
        return provenance(step.timing, f"none (a cost model of {step.settings.arch})", tools)
    generator = " ".join(next(iter(tools.items()))) if step.settings.external else GENERATOR  # its first tool is itself
    return provenance(step.timing, info.name, tools, generator) | {
        "ComputeUnits": info.compute_units,
        "Driver": info.driver,
    }
