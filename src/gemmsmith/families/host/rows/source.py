"""Writes the sources from kernels/cpu/rows."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import group_of
from gemmsmith.families.base import Source, Target
from gemmsmith.families.host.source import driver_macros, from_template, panel_kernel, panel_macros, pool
from gemmsmith.families.host.space import isa_of


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    isa = isa_of(target, problem.a)
    kernel = panel_kernel(problem.a, isa, solution.option("Panels"), solution.tile_n, bool(solution.instruction))
    return kernel, *_drivers(problem, isa), pool()


@cache
def _drivers(problem: ProblemType, isa: str) -> tuple[Source, ...]:
    if problem.op != "moe":
        return (_product("driver", problem, isa),)
    layer = from_template("driver", "rows/experts", f"experts_{problem.a}_{isa}", panel_macros(problem.a, isa))
    first = replace(problem, op="linear")
    return layer, _product("gate_up", first, isa), _product("down", replace(first, gated=False), isa)


def _product(role: str, problem: ProblemType, isa: str) -> Source:
    name, macros = driver_macros(problem, isa)
    weights: dict[str, int | str] = {"WEIGHTS": problem.weights.upper() or 0, "GROUP": group_of(problem)}
    parts = "rows", name, problem.weights, group_of(problem), role
    return from_template(role, "rows/driver", "_".join(str(part) for part in parts if part), macros | weights)
