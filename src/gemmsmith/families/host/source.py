"""Writes the host family's sources from kernels/cpu."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from functools import cache

from gemmsmith.core.datatype import DataType
from gemmsmith.core.isa import VECTOR_BYTES, runs
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.resources import resource
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Source, Target
from gemmsmith.families.host.panels import smaller_tiles
from gemmsmith.families.host.space import EDGE_TILES, REGISTERS, isa_of, kind_of, register_tile

INCLUDE = re.compile(r'^#include "([\w./]+\.h)"$', re.MULTILINE)


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    dtype, isa = problem.a, isa_of(target, problem.a)
    if count := solution.option("Panels"):
        kernel = panel_kernel(dtype, isa, count, solution.tile_n, bool(solution.instruction))
        return kernel, _panel_driver(problem, isa), pool()
    edge = [_micro_kernel("edge", dtype, isa, "dot", *EDGE_TILES[REGISTERS[isa]])] if solution.option("DotEdge") else []
    kernel = _micro_kernel("gemm", dtype, isa, kind_of(solution), *register_tile(solution))
    return kernel, *edge, _driver(dtype, isa), pool()


@cache
def _micro_kernel(role: str, dtype: DataType, isa: str, kind: str, mr: int, nr: int) -> Source:
    down = mr if kind == "dot" else mr * dtype.bytes // VECTOR_BYTES[isa]
    rows = (" ".join(f"DO({i + 1}, {j + 1})" for j in range(nr)) for i in range(down))
    macros = {"REAL_BYTES": dtype.bytes, "VECTOR_BYTES": VECTOR_BYTES[isa], "MR": mr, "NR": nr}
    tiles = {"EACH_TILE(DO)": "".join(f"\\\n    {row} " for row in rows).rstrip()}
    return from_template(role, kind, f"{kind if role == 'gemm' else role}_{dtype}_{isa}_{mr}x{nr}", macros | tiles)


@cache
def _driver(dtype: DataType, isa: str) -> Source:
    macros = {"REAL_BYTES": dtype.bytes, "VECTOR_BYTES": VECTOR_BYTES[isa]}
    return from_template("driver", "driver", f"driver_{dtype}_{isa}", macros)


@cache
def panel_kernel(dtype: DataType, isa: str, panels: int, columns: int, matrix: bool) -> Source:
    if matrix:
        return from_template("gemm", "panels/matrices", f"matrices_{dtype}_{isa}", panel_macros(dtype, isa))
    tiles = " ".join(f"DO({p}, {c})" for p, c in smaller_tiles(panels, columns))
    macros = panel_macros(dtype, isa)
    macros.update({"PANELS": panels, "COLUMNS": columns, "EACH_TILE(DO)": tiles})
    return from_template("gemm", "panels/vectors", f"vectors_{dtype}_{isa}_{panels}x{columns}", macros)


@cache
def _panel_driver(problem: ProblemType, isa: str) -> Source:
    name, macros = driver_macros(problem, isa)
    return from_template("driver", "panels/driver", f"panels_{name}", macros)


def driver_macros(problem: ProblemType, isa: str) -> tuple[str, dict[str, int | str]]:
    """Those of a driver of panels, after a name that tells them apart."""
    bias, linear, gated = (*problem.bias_types, problem.dest)[0], problem.op == "linear", problem.gated
    switches = {"LINEAR": linear, "GATED": gated, "INTEGER": problem.scalar.is_integer, "MATRIX": isa == "amx"}
    macros = panel_macros(problem.a, isa) | {name: int(value) for name, value in switches.items()}
    name = "_".join([f"{problem.a}_{problem.dest}_{bias}_{isa}", *["linear"] * linear, *["gated"] * gated])
    return name, macros | {"OUT": problem.dest.name, "BIAS_TYPE": bias.name}


def panel_macros(dtype: DataType, isa: str) -> dict[str, int | str]:
    sizes = {"REAL_BYTES": max(dtype.bytes, 4), "VECTOR_BYTES": VECTOR_BYTES[isa]}
    return {**sizes, "IN": dtype.name, "EXTENDED": int(not runs("avx512", isa))}


@cache
def pool() -> Source:
    return from_template("pool", "pool", "pool", {"VECTOR_BYTES": 0})


def from_template(role: str, template: str, name: str, macros: Mapping[str, int | str]) -> Source:
    head = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
    text = f"{head}const int gemmsmith_vector_bytes = VECTOR_BYTES;\n\n{template_text(f'{template}.c')}"
    return Source("host", role, f"{name}.c", text)


@cache
def template_text(name: str) -> str:
    """A file of kernels/cpu, with the project's headers written out in place."""
    text, folder = resource("kernels", "cpu", name).read_text(), posixpath.dirname(name)
    return INCLUDE.sub(lambda match: template_text(posixpath.normpath(posixpath.join(folder, match[1]))), text)
