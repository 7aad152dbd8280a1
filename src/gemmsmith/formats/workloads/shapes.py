"""Shape CSVs: one GEMM a row, under a header or as bare sizes."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Shape
from gemmsmith.formats.limits import MAX_SHAPES
from gemmsmith.formats.spelling import nearest
from gemmsmith.formats.table import Table, csv_text, find_table, inert
from gemmsmith.formats.text import read_text
from gemmsmith.formats.workloads import operations
from gemmsmith.formats.workloads.call_fields import (
    PROBLEM_FIELDS,
    SIZE_FIELDS,
    call_from,
    fields_of,
    size_from,
)
from gemmsmith.formats.workloads.words import OFF, ON, field_name, whole_field

log = logging.getLogger(__name__)

SOURCES = ("pytorch", "numpy", "hipblaslt", "rocblas", "hipblas", "cublaslt", "mkl", "onednn", "aiter")

_WHOLE = (*SIZE_FIELDS, "count", "experts", "topk", "groupsize")
_COLUMNS = frozenset((*_WHOLE, *PROBLEM_FIELDS, "beta", "name", "source"))
_BARE_COLUMNS = {3: ("m", "n", "k"), 4: ("m", "n", "batch", "k"), 8: SIZE_FIELDS}
_SUMMARIES = ("total", "totals", "grand total", "subtotal", "sum", "average")
_LEADING = ("name", "m", "n", "k", "batch", "trans_a", "trans_b", "dtype", "dest", "count", "lda", "ldb", "ldc", "ldd")


def is_header(cells: Sequence[str]) -> bool:
    """Two of m, n and k make a header, so that the lack of the third can be named."""
    return len({"m", "n", "k"} & set(map(field_name, cells))) >= 2


def is_bare_size(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(filled) in _BARE_COLUMNS and all(re.fullmatch(r"\d[\d,.]*([eE]\+?\d+)?", cell) for cell in filled)


def read_shapes(path: Path, dtype: DataType) -> list[Shape]:
    """The file's rows, in order. `dtype` is for rows that name no type."""
    table, columns, rows = _open(path)
    shapes: list[Shape] = []
    for line, cells in rows:
        try:
            fields = _fields(table, columns, cells)
            if fields.get("name", "").lower().rstrip(":") in _SUMMARIES:
                log.warning("%s:%d: skipped the row %r, which sums up the others", path, line, fields["name"])
            elif any(name in fields for name in "mnk"):
                shapes.append(_shape(fields, dtype))
            else:
                log.warning("%s:%d: skipped a row with no m, n and k", path, line)
            if len(shapes) > MAX_SHAPES:
                raise InputError(f"there are more than {MAX_SHAPES:,} shapes", "Split the file.")
        except InputError as error:
            raise error.at(path, line) from None
    if not shapes:
        raise InputError("the file lists no shapes", "Add a row below the header.", path)
    return shapes


def write_shapes(path: Path, shapes: Iterable[Shape]) -> None:
    rows = [fields_of(shape) | {"name": inert(shape.name), "count": str(shape.count)} for shape in shapes]
    columns = list(dict.fromkeys(itertools.chain(_LEADING, *rows)))
    write_atomically(path, csv_text([columns, *([row.get(column, "") for column in columns] for row in rows)]))


def _open(path: Path) -> tuple[Table, list[str], Iterable[tuple[int, list[str]]]]:
    text = read_text(path)
    if table := find_table(path, text, is_header):
        columns = _without_own(table, _columns(table))
        return table, columns, ((line, cells) for line, cells in table.rows() if not is_header(cells))
    if table := find_table(path, text, is_bare_size):
        names = iter(_BARE_COLUMNS[sum(map(bool, table.first))])
        columns = [next(names) if cell else "" for cell in table.first]
        if table.line > 1 or "batch" in columns:
            named = ", ".join(filter(None, columns))
            log.warning("%s:%d: with no header, rows are read from this line on, as %s", path, table.line, named)
        return table, columns, itertools.chain([(table.line, list(table.first))], table.rows())
    raise InputError("no header with the columns m, n and k was found", "Save the table as UTF-8 CSV with one.", path)


def _columns(table: Table) -> list[str]:
    columns = [field_name(cell) for cell in table.first]
    for name in "mnk":
        if name not in columns:
            raise InputError(f"the column {name} is missing", "Add it.", table.path, table.line)
    for cell, name in zip(table.first, columns, strict=True):
        if name in _COLUMNS and columns.count(name) > 1:
            raise InputError(f"there are two columns for {name}", "Remove one.", table.path, table.line)
        if name not in _COLUMNS and (meant := nearest(name, _COLUMNS.difference(columns), cutoff=0.8)):
            log.warning("%s:%d: the column %r is ignored. Did you mean %s?", table.path, table.line, cell, meant)
    return columns


def _without_own(table: Table, columns: list[str]) -> list[str]:
    """Blanks the columns that are the user's own, and only share a name with one of ours."""
    held: dict[str, set[str]] = {name: set() for name in operations.FIELDS}
    for _, cells in table.rows() if held.keys() & set(columns) else ():
        for name, cell in zip(columns, cells, strict=False):
            if name in held and not is_header(cells) and cell.lower() not in OFF:
                held[name].add(cell.lower())
    quantised, routed = any(map(operations.weight_format, held["weights"])), bool(held["op"] & {"grouped", "moe"})
    ours = {
        "op": (any(map(operations.is_operation, held["op"])), "it names no operation, such as gemm or linear"),
        "residual": (bool(held["residual"] & ON), "it holds no 1"),
        "weights": (quantised, f"it holds none of {', '.join(operations.WEIGHTS)}"),
        "groupsize": (quantised, "no row has quantised weights"),
        **dict.fromkeys(("experts", "topk"), (routed, "no row's op is grouped or moe")),
    }
    own = {name: reason for name, (used, reason) in ours.items() if held[name] and not used}
    for name, reason in own.items():
        cell = table.first[columns.index(name)]
        log.warning("%s:%d: the column %r is ignored, since %s", table.path, table.line, cell, reason)
    return ["" if name in own else name for name in columns]


def _fields(table: Table, columns: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    if any(cells[len(columns) :]):
        remedy = f"Put quotes round a cell that holds {table.separator!r}."
        raise InputError(f"the row has {len(cells)} cells for {len(columns)} columns", remedy)
    if any(name in _COLUMNS and name not in ("name", "source") for name in columns[len(cells) :]) and len(cells) > 1:
        raise InputError(f"the row has {len(cells)} cells for {len(columns)} columns", "Give every column a cell.")
    fields = {name: cell for name, cell in zip(columns, cells, strict=False) if cell and name in _COLUMNS}
    for name, cell in fields.items():
        try:
            if name == "n" and (ends := operations.range_ends(cell)):
                fields[name] = "..".join(str(table.whole(end)) for end in ends)
            elif name in _WHOLE:
                fields[name] = str(table.whole(cell))
            elif name == "beta":
                fields[name] = str(table.real(cell))
        except InputError as error:
            raise InputError(f"column {name}: {error.cause}", error.remedy) from None
    return fields


def _shape(fields: dict[str, str], dtype: DataType) -> Shape:
    first, _, last = fields.get("n", "").rpartition("..")
    fields = fields | {"n": last}
    problem, case = call_from(fields, dtype)
    for name, written, least in zip(SIZE_FIELDS, size_from(fields), case.size, strict=True):
        if 0 < written < least:
            remedy = "Sizes are column-major; leave the cell empty for a packed matrix."
            raise InputError(f"{name} is {written}, but the matrix has {least} rows", remedy)
    first_n = whole_field({"n": first or last}, "n")
    if first_n > case.size.n:
        raise InputError(f"the range {first}..{last} runs backwards", "Put the smaller count first.")
    if first_n < case.size.n and problem.trans_b and not size_from(fields).ldb:
        raise InputError("n is a range, but with trans_b T, ldb changes with n", "Give ldb, or a row for each n.")
    source = fields.get("source", "").lower()
    count, name = whole_field(fields, "count", 1), fields.get("name", "")
    return Shape(problem, case, count, name, first_n % case.size.n, source if source in SOURCES else "")
