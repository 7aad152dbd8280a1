"""A workload: the GEMMs of a shape CSV, a log or a model's config."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.formats.workloads.kinds import kind_of
from gemmsmith.formats.workloads.logs.fold import read_log
from gemmsmith.formats.workloads.model_config import read_model_config
from gemmsmith.formats.workloads.shapes import Workload, read_table


@dataclass(frozen=True)
class Reading:
    """What the user says of a file, where the file does not."""

    order: str | None = None  # of a table's M, N and K: blas or torch
    tokens: str | None = None  # this and the rest are for a model's config
    tensor_parallel: int = 1
    dtype: DataType | None = None  # in place of the config's own
    packed: bool = False  # the target's kernels read a copy of each weight

    def require_use(self, kinds: Iterable[str]) -> None:
        """An option that applies to none of the files would be dropped in silence."""
        for_a_model = self.tokens or self.tensor_parallel > 1
        found = set(kinds if self.order or for_a_model else ())
        if self.order and "shapes" not in found:
            raise InputError("--order is for a table of shapes", "Leave it out: this input states its own order.")
        if for_a_model and "model" not in found:
            remedy = "In a shape CSV, give n as a range, such as 1..8192."
            raise InputError("--tokens and --tensor-parallel are for a model's config.json", remedy)


def read_workload(path: Path, dtype: DataType, reading: Reading | None = None) -> list[Shape]:
    return open_workload(path, dtype, reading).shapes


def open_workload(path: Path, dtype: DataType, reading: Reading | None = None) -> Workload:
    """The distinct GEMMs, repeats folded into counts. `dtype` is for shapes that name no type."""
    kind, reading = kind_of(path), reading or Reading()
    if kind == "log":
        return Workload(read_log(path))
    if kind == "model":
        options = reading.tokens, reading.tensor_parallel, reading.dtype, reading.packed
        return Workload(read_model_config(path, dtype, *options))
    if kind != "shapes":
        raise InputError(f"this is a {kind} file", "Give a shape CSV, a GEMM log or a model's config.", path)
    rows, understood = read_table(path, dtype, reading.order)
    folded: dict[tuple[ProblemType, Case, int], Shape] = {}
    for shape in rows:
        if earlier := folded.get(key := (shape.problem, shape.case, shape.first_n)):
            shape = replace(earlier, count=earlier.count + shape.count, source=earlier.source or shape.source)
        folded[key] = shape
    return Workload(list(folded.values()), understood)
