"""The header and the line of values that a bench prints for a result."""

from __future__ import annotations

import re

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.words import field_name

_HEADER = re.compile(r"(?:\[(\d{1,9})\]:)?((?:function,(?:\w{1,20},){0,12})?transA, *transB,.*)")
_SPEED_COLUMN = re.compile(r"(hipblaslt|rocblas|hipblas)-Gflops")


def header_in(line: str) -> tuple[int | None, list[str]] | None:
    """The position in the run and the column names, if the line heads a result."""
    found = _SPEED_COLUMN.search(line) and _HEADER.search(line)
    return (int(found[1]) if found[1] else None, _cells(found[2])) if found else None


def paired(names: list[str], line: str) -> dict[str, str] | None:
    """The values of a line below a header, by name; None if they do not match it."""
    values = _cells(line)
    if len(values) != len(names):
        return None
    values[0] = values[0].rpartition(" ")[2]  # a launcher's prefix
    return dict(zip(names, values, strict=True))


def fields(text: str) -> dict[str, str]:
    """A header and, on a second line, the values below it."""
    header, _, values = text.partition("\n")
    columns, library = paired(header.split(","), values), _SPEED_COLUMN.search(header)
    if columns is None or library is None:
        raise InputError("the values do not match the header above them")
    named = {field_name(name): value for name, value in columns.items()} | {"source": library[1], "echo": "1"}
    if complex_beta := re.fullmatch(r"\((.*):(.*)\)", named.get("beta", "")):
        named["beta"], named["betai"] = complex_beta.groups()
    if "atype" not in named and "dtype" not in named:
        named["remark"] = "a result that names no type, and has no command in the log, is read as f32"
    return named


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().removesuffix(",").split(",")]
