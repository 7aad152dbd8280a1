"""A workload: the GEMMs of a shape CSV or of a log."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.logs import read_log
from gemmsmith.formats.workloads.shapes import read_shapes


def read_workload(path: Path, dtype: DataType) -> list[Shape]:
    """The distinct GEMMs, repeats folded into counts. `dtype` is for shapes that name no type."""
    kind = kind_of(path)
    if kind == "log":
        return read_log(path)
    if kind != "shapes":
        raise InputError(f"this is a {kind} file", "Give a shape CSV or a GEMM log.", path)
    folded: dict[tuple[ProblemType, Case, int], Shape] = {}
    for shape in read_shapes(path, dtype):
        earlier = folded.get(key := (shape.problem, shape.case, shape.first_n))
        if earlier:
            shape = replace(earlier, count=earlier.count + shape.count, source=earlier.source or shape.source)
        folded[key] = shape
    return list(folded.values())
