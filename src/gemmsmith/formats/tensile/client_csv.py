"""The results table of Tensile's client: a row per size, a column of GFLOPS per solution."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.formats.table import Table, find_table, heading
from gemmsmith.formats.text import read_text

FAILED = -1.0  # the cell of a solution whose output was wrong

_LEADING = ("LDD", "LDC", "LDA", "LDB")
_WINNER = ("WinnerGFlops", "WinnerTimeUS", "WinnerIdx", "WinnerName")
_MONITORED = ("WinnerFreq", "WinnerPower", "WinnerTemperature")
_NOT_SOLUTIONS = frozenset(
    map(heading, (*_LEADING, *_WINNER, *_MONITORED, "TotalFlops", "TilesPerCu", "TotalGranularity", "GbpsBW"))
)
_UNITS = frozenset(("gflops", "gflopspercu", "gflopsmodelled", "gflopspercumodelled"))
_NO_FIGURE = frozenset(("", "nan", "-nan", "inf", "-inf", "na", "n/a", "#n/a", "-", "null"))


@dataclass(frozen=True, eq=False)
class ClientCsv:
    names: tuple[str, ...]  # of the solution columns; they may repeat
    sizes: tuple[Size, ...]
    speeds: np.ndarray  # sizes x names; NaN where a cell is empty, failed, zero or infinite
    per_cu: bool  # the unit is GFLOPS per compute unit
    modelled: bool
    batched: bool


def _is_size_column(cell: str) -> bool:
    return len(cell) < 10 and re.fullmatch(r"size[i-z]", heading(cell)) is not None


def is_header(cells: Sequence[str]) -> bool:
    return {"sizei", "sizej", "sizek"} <= set(map(heading, filter(_is_size_column, cells)))


def read_client_csv(path: Path) -> ClientCsv:
    table = find_table(path, read_text(path), is_header)
    if table is None:
        raise InputError("no header with SizeI, SizeJ and SizeK was found", "Give the CSV of Tensile's client.", path)
    headings = [heading(cell) for cell in table.first]
    unit = next((name for name in headings if name in _UNITS), "gflops")
    size_columns = list(filter(_is_size_column, headings))
    if len(size_columns) > 4:
        raise InputError(f"the sizes have {len(size_columns)} indices", "Only GEMMs are read.", path, table.line)
    described = _NOT_SOLUTIONS | _UNITS | {"", *size_columns}
    solutions = [
        column for column, name in enumerate(headings) if name not in described and not name.startswith("unnamed")
    ]
    batched = "sizel" in headings
    wanted = ("sizei", "sizej", *(("sizek", "sizel") if batched else ("batch", "sizek")), *map(heading, _LEADING))
    places = [headings.index(name) if name in headings else None for name in wanted]
    needed = max(column for column, name in enumerate(headings) if name) + 1
    sizes, speeds = [], []
    for line, cells in table.rows():
        if is_header(cells):
            _check_same_header(table, line, cells)
            continue
        try:
            if len(cells) < needed or any(cells[needed:]):
                raise InputError(f"the row has {len(cells)} cells for {needed} columns", "Complete it or remove it.")
            sizes.append(_size(table, cells, places))
            speeds.append(np.array([_speed(table, cells, column) for column in solutions], dtype=float))
        except InputError as error:
            raise error.at(path, line) from None
    figures = np.array(speeds, dtype=float).reshape(len(sizes), len(solutions))
    figures[~((figures > 0) & np.isfinite(figures))] = np.nan
    names = tuple(table.first[column] for column in solutions)
    return ClientCsv(names, tuple(sizes), figures, "percu" in unit, "modelled" in unit, batched)


def write_client_csv(
    path: Path,
    problem: ProblemType,
    names: Sequence[str],
    sizes: Sequence[Size],
    speeds: Sequence[Sequence[float | None]],
    timing: Timing = Timing.MEASURED,
    per_cu: bool = False,
    winners: bool = False,
    merge: bool = False,
) -> None:
    """Writes a row per size. None or NaN is an untimed cell. `merge` folds repeats of a size, keeping maxima."""
    rows = [(size.full(problem), np.array(row, dtype=float)) for size, row in zip(sizes, speeds, strict=True)]
    if merge:
        best: dict[Size, np.ndarray] = {}
        for size, row in rows:
            best[size] = np.fmax(best.get(size, row), row)
        rows = list(best.items())
    unit = "GFlops" + "PerCU" * per_cu + "Modelled" * (timing is Timing.MODELLED)
    indices = [f"Size{letter}" for letter in ("IJKL" if problem.batched else "IJK")]
    lines = [[unit, *indices, *_LEADING, "TotalFlops", *(_WINNER if winners else ()), *names]]
    for number, (size, row) in enumerate(rows):
        place = size if problem.batched else size[:2] + size[3:]
        cells = [str(value) for value in (number, *place, size.flops(problem))]
        if winners:
            cells += _winner_cells(names, row, None if per_cu else size.flops(problem))
        lines.append(cells + [_cell(speed) for speed in row.tolist()])
    write_atomically(path, "".join(", ".join(cells) + "\n" for cells in lines))


def _check_same_header(table: Table, line: int, cells: Sequence[str]) -> None:
    if tuple(cells) != table.first:
        raise InputError("a second header names other columns", "Keep one table in a file.", table.path, line)


def _size(table: Table, cells: Sequence[str], places: Sequence[int | None]) -> Size:
    defaults = Size(0, 0, 1, 0)
    values = [default if at is None else table.whole(cells[at]) for at, default in zip(places, defaults, strict=True)]
    if min(values) < 0:
        raise InputError(f"a size is {min(values)}", "Sizes cannot be negative.")
    return Size(*values)


def _speed(table: Table, cells: Sequence[str], column: int) -> float:
    try:
        return float(cells[column])
    except ValueError:
        if cells[column].lower() in _NO_FIGURE:
            return math.nan
    try:
        return table.real(cells[column])
    except InputError as error:
        remedy = "Every column after the sizes is a solution's; remove any other."
        raise InputError(f"column {table.first[column][:100]}: {error.cause}", remedy) from None


def _cell(speed: float) -> str:
    """Every digit is kept, so that a fit made from the file equals one made before it was written."""
    return repr(speed).removesuffix(".0") if math.isfinite(speed) else ""


def _winner_cells(names: Sequence[str], row: np.ndarray, flops: int | None) -> list[str]:
    usable = np.where(np.isfinite(row) & (row > 0), row, 0)
    if not usable.any():
        return [""] * len(_WINNER)
    column = int(usable.argmax())
    speed = float(usable[column])
    return [_cell(speed), "" if flops is None else f"{flops / speed / 1e3:.6g}", str(column), names[column]]
