"""Delimited tables as programs, people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from gemmsmith.core.errors import InputError

SEPARATORS = ",;\t|"
TITLE_LINES = 50  # a header is looked for this far down

_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '_\xa0\u202f\u2019])\d{3}(?:\1\d{3})*")
_COMMENT = re.compile(r"```|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #REF!
_RULE = re.compile(r"[\s|:+=-]*")  # below the header of a Markdown table
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)


def heading(text: str) -> str:
    """A column's or an option's name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", text.lower())


@dataclass(frozen=True)
class Table:
    """A table from its first row of interest on."""

    path: Path
    text: str
    separator: str
    line: int  # of `first`
    first: tuple[str, ...]  # the header, if the table has one

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Line numbers and stripped cells below the first row, without empty rows and comments."""
        return ((number, cells) for number, cells, comment in self.lines() if not comment)

    def lines(self) -> Iterator[tuple[int, list[str], bool]]:
        """As `rows`, with the comments too, and whether each is one. A # inside quotes starts none."""
        lines = itertools.islice(enumerate(io.StringIO(self.text, newline=None), 1), self.line, None)
        for number, line in lines:
            comment = bool(_COMMENT.match(line.lstrip(" ")))
            if comment or '"' not in line:
                cells = line.split(self.separator)
            else:
                cells = self._quoted(number, line, (more for _, more in lines))
            cells = [cell.strip().strip("`*") if self.separator == "|" else cell.strip() for cell in cells]
            if any(cells) and not (self.separator == "|" and _RULE.fullmatch(line)):
                yield number, cells, comment

    def _quoted(self, number: int, line: str, rest: Iterator[str]) -> list[str]:
        """A cell in quotes may go on over more lines, but one whose quote was left open would swallow rows."""
        lines = itertools.chain([line], rest)
        try:
            cells = next(csv.reader(lines, delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"the row cannot be read ({error})", "Check its quotes.", self.path, number) from None
        for swallowed in (inner for cell in cells for inner in cell.split("\n")[1:]):
            numbers = sum(part.strip()[:1].isdigit() for part in swallowed.split(self.separator))
            if numbers >= 3 or "-bench " in swallowed:
                raise InputError("a quote is not closed, and takes in the rows below", "Close it.", self.path, number)
        return cells

    def whole(self, cell: str) -> int:
        """A whole number, which a spreadsheet may have written as `4,096`, `4096.0` or `4.096E+03`."""
        if grouped := _GROUPED.fullmatch(cell):
            mark = grouped[1]
            decimal = mark == "." or (mark == "," and self.separator != ",")
            if decimal and cell.count(mark) == 1 and (cell.endswith("000") or mark + self.separator == ".,"):
                raise InputError(f"{cell!r} may hold a decimal or a thousands mark", "Write the digits alone.")
            cell = cell.replace(mark, "")
        value = self.real(cell)
        if not value.is_integer():
            raise InputError(f"{cell!r} is not a whole number")
        return int(value)

    def real(self, cell: str) -> float:
        """A number, with a decimal point or, where the comma is not the separator, a decimal comma."""
        text = cell.removeprefix("'").replace("\u2212", "-")
        if "," in text and "." in text:
            thousands = "," if text.rfind(",") < text.rfind(".") else "."
            text = text.replace(thousands, "").replace(",", ".")
        elif "," in text and _GROUPED.fullmatch(text) and self.separator != ";":
            text = text.replace(",", "")
        else:
            text = text.replace(",", ".")
        if not _NUMBER.fullmatch(text):
            raise InputError(f"{cell[:40]!r} is not a number" if cell else "the cell is empty")
        return float(text)


def find_table(path: Path, text: str, starts: Callable[[Sequence[str]], bool]) -> Table | None:
    """The table whose first row `starts` accepts. That row settles the separator; titles above it are skipped.

    A comment may be the first row, as numpy writes it, unless another follows before any numbers do.
    """
    commented = None
    for number, line in enumerate(itertools.islice(io.StringIO(text, newline=None), TITLE_LINES), 1):
        comment = _COMMENT.match(line.lstrip(" "))
        for separator in SEPARATORS:
            try:
                row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            cells = tuple(cell.strip() for cell in row)
            if starts(cells) and not comment:
                return Table(path, text, separator, number, cells)
            if starts(cells) and not commented:
                commented = Table(path, text, separator, number, cells)
        if commented and not comment and any(cell.strip().isdigit() for cell in line.split(commented.separator)):
            break
    return commented


def inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return "'" + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def write_csv(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(rows)


def csv_text(rows: Sequence[Sequence[object]]) -> str:
    out = io.StringIO()
    write_csv(out, rows)
    return out.getvalue()
