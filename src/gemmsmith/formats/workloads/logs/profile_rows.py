"""Rows of the YAML profiles of hipBLASLt and rocBLAS, each a flat mapping."""

from __future__ import annotations

import re

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.logs.bench import ROCBLAS_GEMM, with_defaults
from gemmsmith.formats.workloads.logs.record import Call
from gemmsmith.formats.workloads.words import field_name

_PAIR = re.compile(r"(?<![^\s{,])[\"']?(\w+)[\"']?\s*:\s*[\"']?([^\s,{}\"']*)")
_CALL_COUNT = re.compile(r", call_count: (\d{1,18}) ?$")
_BLOCK_KEY = re.compile(r"\s*(?:-\s+)?[\"']?(?:\w+|<<)[\"']?:\s+\S+(?:\s+#.*|\s*)$")


def calls_in(text: str) -> list[Call]:
    """The rows in text that starts with a brace and closes it."""
    calls: list[Call] = []
    for row in text.partition(" #")[0].split("}"):
        if "function:" in row or 'function":' in row or "function':" in row:
            count = _CALL_COUNT.match(row, row.rfind(","))  # taken apart, so that the rest can be recognised
            calls.append((int(count[1]), fields, row[: count.start()] + "}") if count else (1, fields, row + "}"))
    return calls


def starts_block(line: str) -> bool:
    return line.startswith("- ") and bool(_BLOCK_KEY.match(line))


def continued(row: str, line: str) -> str | None:
    """The row with its next line, if the line is one."""
    if not line.startswith(" ") or line.lstrip().startswith("- "):
        return None
    more = line.partition(" #")[0].strip()
    if "{" in row:
        return None if "}" in row else f"{row} {more}"
    return f"{row}, {more}" if _BLOCK_KEY.match(line) else None


def fields(row: str) -> dict[str, str]:
    if "{" in row and "}" not in row:
        raise InputError("the row is cut short")
    if "<<" in row:
        raise InputError("the row takes keys from another, with <<")
    named = {field_name(name): value for name, value in _PAIR.findall(row)}
    of_rocblas = "rocblas_function" in row or ROCBLAS_GEMM.fullmatch(named.get("function", ""))
    return with_defaults(named, "rocblas" if of_rocblas else "hipblaslt")
