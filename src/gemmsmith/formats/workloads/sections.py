"""A shape table's rows with the header that each falls under. Files that were joined have several."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gemmsmith.core.errors import InputError
from gemmsmith.formats.table import Table, find_table
from gemmsmith.formats.workloads.call_fields import SIZE_FIELDS
from gemmsmith.formats.workloads.columns import Columns, columns_of, heads_commands, is_header
from gemmsmith.formats.workloads.logs.bench import command_in
from gemmsmith.formats.workloads.words import field_name

log = logging.getLogger(__name__)

_BARE_COLUMNS = {3: ("m", "n", "k"), 4: ("m", "n", "batch", "k"), 8: SIZE_FIELDS}
_BARE_CELL = re.compile(r"\d[\d,.]*(?:[eE]\+?\d+)?")
_CELLS_SAMPLED = 1000
_MOST_HEADERS = 100  # that differ

Header = tuple[str, ...]


def is_bare_size(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(filled) in _BARE_COLUMNS and all(map(_BARE_CELL.fullmatch, filled))


def command_table(path: Path, text: str) -> Table | None:
    """A table that has a count beside a bench's command."""
    table = find_table(path, text, heads_commands)
    first = table and next(table.lines(), None)
    return table if first and any(map(command_in, first[1])) else None


def open_table(path: Path, text: str) -> tuple[Table, Iterator[tuple[int, list[str], Columns]]]:
    bare = find_table(path, text, is_bare_size)
    if table := find_table(path, text, is_header) or command_table(path, text):
        if bare and bare.line < table.line:
            log.warning("%s:%d: skipped the numbers above the header, which is on line %d", path, bare.line, table.line)
        meanings = _meanings(table)
        return table, ((line, cells, meanings[header]) for line, cells, _, header in _rows(table, warn=True))
    if not bare:
        remedy = "Save the table as UTF-8 CSV with one."
        raise InputError("no header with the columns m, n and k was found", remedy, path)
    names = iter(_BARE_COLUMNS[sum(map(bool, bare.first))])
    columns = Columns(tuple(next(names) if cell else "" for cell in bare.first))
    if bare.line > 1 or "batch" in columns.names:
        named = ", ".join(filter(None, columns.names))
        log.warning("%s:%d: with no header, rows are read from this line on, as %s", path, bare.line, named)
    rows = itertools.chain([(bare.line, list(bare.first))], bare.rows())
    return bare, ((line, cells, columns) for line, cells in rows)


def _rows(table: Table, warn: bool = False) -> Iterator[tuple[int, list[str], int, Header]]:
    """Each row with its header's line and cells. Where the first header is a comment, a later one may be too."""
    start, header = table.line, table.first
    for line, cells, comment in table.lines():
        words = [cell for cell in cells if cell and not cell[0].isdigit()]
        heads = is_header(words) or (len(words) == sum(map(bool, cells)) and heads_commands(words))
        if heads and (not comment or (table.first[0].startswith("#") and set("mnk") <= set(map(field_name, words)))):
            start, header = line, tuple(cells)
        elif not comment:
            yield line, cells, start, header
        elif warn and len(cells) == len(header) and (heads or _may_be_named(header, cells)):
            remedy = "Remove the # of a header, and put quotes round a name that starts with one"
            log.warning("%s:%d: skipped this line as a comment. %s", table.path, line, remedy)


def _may_be_named(header: Header, cells: Sequence[str]) -> bool:
    return field_name(header[0]) not in (*SIZE_FIELDS, "count") and sum(cell.isdigit() for cell in cells) >= 3


def _meanings(table: Table) -> dict[Header, Columns]:
    """What a column means may depend on what it holds."""
    held: dict[Header, tuple[int, list[set[str]]]] = {table.first: (table.line, [set() for _ in table.first])}
    for _, cells, line, header in _rows(table):
        if header not in held:
            if len(held) >= _MOST_HEADERS:
                raise InputError(f"there are more than {_MOST_HEADERS} headers", "Split the file.", table.path, line)
            held[header] = line, [set() for _ in header]
        for sample, cell in zip(held[header][1], cells, strict=False):
            if cell and len(sample) < _CELLS_SAMPLED:
                sample.add(cell[:100].lower())
    return {header: columns_of(table.path, line, header, samples) for header, (line, samples) in held.items()}
