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
from gemmsmith.formats.spelling import nearest
from gemmsmith.formats.table import Table, csv_text, find_table, inert
from gemmsmith.formats.text import read_text
from gemmsmith.formats.workloads.call_fields import (
    MAX_SHAPES,
    PROBLEM_FIELDS,
    SIZE_FIELDS,
    call_from,
    field_name,
    fields_of,
    size_from,
    whole_field,
)

log = logging.getLogger(__name__)

_WHOLE = (*SIZE_FIELDS, "count")
_COLUMNS = frozenset((*_WHOLE, *PROBLEM_FIELDS, "beta", "name"))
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
        columns = _columns(table)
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


def _fields(table: Table, columns: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    if any(cells[len(columns) :]):
        remedy = f"Put quotes round a cell that holds {table.separator!r}."
        raise InputError(f"the row has {len(cells)} cells for {len(columns)} columns", remedy)
    if any(name in _COLUMNS and name != "name" for name in columns[len(cells) :]) and len(cells) > 1:
        raise InputError(f"the row has {len(cells)} cells for {len(columns)} columns", "Give every column a cell.")
    fields = {name: cell for name, cell in zip(columns, cells, strict=False) if cell and name in _COLUMNS}
    for name, cell in fields.items():
        try:
            if name in _WHOLE:
                fields[name] = str(table.whole(cell))
            elif name == "beta":
                fields[name] = str(table.real(cell))
        except InputError as error:
            raise InputError(f"column {name}: {error.cause}", error.remedy) from None
    return fields


def _shape(fields: dict[str, str], dtype: DataType) -> Shape:
    problem, case = call_from(fields, dtype)
    for name, written, least in zip(SIZE_FIELDS, size_from(fields), case.size, strict=True):
        if 0 < written < least:
            remedy = "Sizes are column-major; leave the cell empty for a packed matrix."
            raise InputError(f"{name} is {written}, but the matrix has {least} rows", remedy)
    return Shape(problem, case, whole_field(fields, "count", 1), fields.get("name", ""))
