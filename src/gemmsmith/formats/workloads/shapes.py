"""Shape CSVs: one GEMM a row, under a header or as bare sizes."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Shape
from gemmsmith.formats.limits import MAX_SHAPES
from gemmsmith.formats.table import Table, csv_text, inert
from gemmsmith.formats.text import read_text
from gemmsmith.formats.workloads import aiter, operations
from gemmsmith.formats.workloads.call_fields import PROBLEM_FIELDS, SIZE_FIELDS, call_from, fields_of, size_from
from gemmsmith.formats.workloads.columns import Columns
from gemmsmith.formats.workloads.logs.bench import command_fields, command_in
from gemmsmith.formats.workloads.order import from_torch_order, in_words
from gemmsmith.formats.workloads.sections import open_table
from gemmsmith.formats.workloads.skipped import Skipped
from gemmsmith.formats.workloads.words import whole_field

log = logging.getLogger(__name__)

SOURCES = ("pytorch", "numpy", "hipblaslt", "rocblas", "hipblas", "cublaslt", "mkl", "onednn", "aiter")

_WHOLE = frozenset((*SIZE_FIELDS, "count", "experts", "topk", "groupsize", "expert", *aiter.EXPERT_SIZES))
_UNUSED = ("-", "\u2013", "\u2014", "n/a", "na", "nan")  # in a column that only some operations have
_SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum", "average")
_LEADING = ("name", "m", "n", "k", "batch", "trans_a", "trans_b", "dtype", "dest", "count", "lda", "ldb", "ldc", "ldd")


class Workload(NamedTuple):
    shapes: list[Shape]
    understood: str = ""  # for a table, a line that says how its first row was read


def read_shapes(path: Path, dtype: DataType) -> list[Shape]:
    return read_table(path, dtype, None).shapes


def read_table(path: Path, dtype: DataType, order: str | None) -> Workload:
    """The file's rows, in order. `dtype` is for rows that name no type, and `order` for tables that show none."""
    table, rows = open_table(path, read_text(path))
    shapes: list[Shape] = []
    understood, skipped, remarks, keys = "", Skipped(path), set(), set()
    for line, cells, columns in rows:
        how = _order_of(path, columns, order)
        try:
            fields = _in_blas_order(_fields(table, columns.names, cells), how, path)
            if not _is_problem(fields, path, line):
                continue
            shape = _shape(fields, dtype)
        except InputError as error:
            if not columns.aiter:  # a person can mend a row, but aiter's tables list all that it runs
                raise error.at(path, line) from None
            skipped.add(line, error.cause, error.remedy)
            continue
        if how == "aiter" and "count" not in fields:  # a shape recurs for each device, which is no count of calls
            if shape in keys:
                continue
            keys.add(shape)
        shapes.append(shape)
        remarks |= {fields.get("remark"), operations.unused(fields)}
        understood = understood or f"{path}:{line}: {in_words(shape, how, columns, asked=bool(order))}"
        if len(shapes) > MAX_SHAPES:
            raise InputError(f"there are more than {MAX_SHAPES:,} shapes", "Split the file.", path, line)
    skipped.report(usable=bool(shapes))
    if not shapes:
        raise InputError("the file lists no shapes", "Add a row below the header.", path)
    for remark in sorted(filter(None, remarks)):
        log.warning("%s: %s", path, remark)
    return Workload(shapes, understood)


def gives_sizes_alone(path: Path) -> bool:
    """Whether no column says anything of the problem: its types, transposes or epilogue."""
    used = {columns for _, _, columns in open_table(path, read_text(path))[1]}
    return not any(one.aiter or {*one.names} & {*PROBLEM_FIELDS, "command", "transposes"} for one in used)


def write_shapes(path: Path, shapes: Iterable[Shape]) -> None:
    rows = [fields_of(shape) | {"name": _name_cell(shape.name), "count": str(shape.count)} for shape in shapes]
    columns = list(dict.fromkeys(itertools.chain(_LEADING, *rows)))
    write_atomically(path, csv_text([columns, *([row.get(column, "") for column in columns] for row in rows)]))


def _name_cell(name: str) -> str:
    """A name that starts with # would make its line a comment."""
    return f"'{name}" if name.startswith("#") else inert(name)


def _order_of(path: Path, columns: Columns, order: str | None) -> str:
    if "command" in columns.names:
        return "command"
    if columns.aiter or (not order and aiter.names_table(path.name, columns.names)):
        return "aiter"
    return order or "blas"


def _fields(table: Table, columns: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    if any(cells[len(columns) :]):
        remedy = f"Put quotes round a cell that holds {table.separator!r}."
        raise InputError(f"the row has {len(cells)} cells for {len(columns)} columns", remedy)
    if any(name not in ("", "name", "source", *operations.FIELDS) for name in columns[len(cells) :]) and len(cells) > 1:
        raise InputError(f"the row has {len(cells)} cells for {len(columns)} columns", "Give every column a cell.")
    given = ((name, cell) for name, cell in zip(columns, cells, strict=False) if cell and name)
    fields = {name: cell for name, cell in given if name not in operations.FIELDS or cell.lower() not in _UNUSED}
    for name, cell in fields.items():
        try:
            if name in ("m", "n") and (ends := operations.range_ends(cell)):
                fields[name] = "..".join(str(table.whole(end)) for end in ends)
            elif name == "groupsize" and cell.lower() == "128x128":
                fields[name] = "128"
            elif name in _WHOLE:
                fields[name] = str(table.whole(cell))
            elif name == "beta":
                fields[name] = str(table.real(cell))
        except InputError as error:
            raise InputError(f"column {name}: {error.cause}", error.remedy) from None
    if both := fields.pop("transposes", None):
        if len(both) not in (2, 3):
            raise InputError(f"the transposes are {both[:40]!r}", "Give two letters, such as TN.")
        fields |= {"transa": both[0], "transb": both[-1]}
    return fields


def _in_blas_order(fields: dict[str, str], how: str, path: Path) -> dict[str, str]:
    if how == "command" and "command" in fields:
        if not (found := command_in(fields["command"])):
            raise InputError("the command is not a bench's", "Give one of hipblaslt-bench or rocblas-bench.")
        own = command_fields(found[1]) | {name: fields[name] for name in ("name", "count", "command") if name in fields}
        if not {fields[name] for name in "mnk" if name in fields} <= {own.get(name) for name in "mnk"}:
            raise InputError("the command has other sizes than m, n and k", "Correct one of the two.")
        return own
    if how == "aiter":
        return aiter.call_fields(fields, path.name)
    return from_torch_order(fields) if how == "torch" else fields


def _is_problem(fields: dict[str, str], path: Path, line: int) -> bool:
    if fields.get("name", "").lower().rstrip(":") in _SUMMARIES:
        log.warning("%s:%d: skipped the row %r, which sums up the others", path, line, fields["name"])
    elif not any(map(fields.get, "mnk")):
        log.warning("%s:%d: skipped a row with no m, n and k", path, line)
    else:
        return True
    return False


def _shape(fields: dict[str, str], dtype: DataType) -> Shape:
    if ".." in fields.get("m", ""):
        remedy = "Only the tokens may be one: they are n in blas order, and M with --order torch."
        raise InputError(f"the output features are the range {fields['m']}", remedy)
    first, _, last = fields.get("n", "").rpartition("..")
    fields = fields | {"n": last}
    problem, case = call_from(fields, dtype)
    for name, written, least in zip(SIZE_FIELDS, size_from(fields), case.size, strict=True):
        if 0 < written < least and "command" not in fields:
            remedy = "Sizes are column-major; leave the cell empty for a packed matrix."
            raise InputError(f"{name} is {written}, but the matrix has {least} rows", remedy)
    source = fields.get("source", "").lower()
    shape = Shape(problem, case, whole_field(fields, "count", 1), re.sub("^'#", "#", fields.get("name", "")))
    shape = replace(shape, source=source) if source in SOURCES else shape
    first_n = whole_field({"n": first or last}, "n")
    if first_n > case.size.n:
        raise InputError(f"the range {first}..{last} runs backwards", "Put the smaller count first.")
    if first_n < case.size.n and problem.trans_b and not size_from(fields).ldb:
        raise InputError("n is a range, but with trans_b T, ldb changes with n", "Give ldb, or a row for each n.")
    return replace(shape, first_n=first_n) if first_n < case.size.n else shape
