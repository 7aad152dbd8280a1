"""Writes the host family's sources from kernels/cpu."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.resources import resource
from gemmsmith.core.solution import Solution
from gemmsmith.devices.host import VECTOR_BYTES
from gemmsmith.families.base import Source, Target
from gemmsmith.families.host.space import EDGE_TILES, REGISTERS, isa_of, kind_of, register_tile


def generate(problem: ProblemType, solution: Solution, target: Target) -> tuple[Source, ...]:
    dtype, isa = problem.dest, isa_of(target)
    edge = [_micro_kernel("edge", dtype, isa, "dot", *EDGE_TILES[REGISTERS[isa]])] if solution.option("DotEdge") else []
    shared = _shared(dtype, isa, problem.op == "linear", problem.gated, problem.more_activations)
    return _micro_kernel("gemm", dtype, isa, kind_of(solution), *register_tile(solution)), *edge, *shared


@cache
def _micro_kernel(role: str, dtype: DataType, isa: str, kind: str, mr: int, nr: int) -> Source:
    down = mr if kind == "dot" else mr * dtype.bytes // VECTOR_BYTES[isa]
    rows = (" ".join(f"DO({i + 1}, {j + 1})" for j in range(nr)) for i in range(down))
    macros = {"REAL_BYTES": dtype.bytes, "VECTOR_BYTES": VECTOR_BYTES[isa], "MR": mr, "NR": nr}
    tiles = {"EACH_TILE(DO)": "".join(f"\\\n    {row} " for row in rows).rstrip()}
    return _source(role, kind, f"{kind if role == 'gemm' else role}_{dtype}_{isa}_{mr}x{nr}", macros | tiles)


@cache
def _shared(dtype: DataType, isa: str, linear: bool, gated: bool, more_activations: bool) -> tuple[Source, Source]:
    fusions = {"LINEAR": int(linear), "GATED": int(gated), "MORE_ACTIVATIONS": int(more_activations)}
    name = "_".join([f"driver_{dtype}_{isa}", *(macro.lower() for macro, on in fusions.items() if on)])
    macros = {"REAL_BYTES": dtype.bytes, "VECTOR_BYTES": VECTOR_BYTES[isa]} | fusions
    return _source("driver", "driver", name, macros), _source("pool", "pool", "pool", {"VECTOR_BYTES": 0})


def _source(role: str, template: str, name: str, macros: Mapping[str, int | str]) -> Source:
    head = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
    text = f"{head}const int gemmsmith_vector_bytes = VECTOR_BYTES;\n\n{template_text(f'{template}.c')}"
    return Source("host", role, f"{name}.c", text)


@cache
def template_text(name: str) -> str:
    """A file of kernels/cpu, with the project's headers written out in place."""
    text = resource("kernels", "cpu", name).read_text()
    return re.sub(r'^#include "(\w+\.h)"$', lambda match: template_text(match[1]), text, flags=re.MULTILINE)
