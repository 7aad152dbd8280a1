"""Telling what kind of file a user has brought, by its content."""

from __future__ import annotations

import itertools
import re
from pathlib import Path
from typing import Literal

from gemmsmith.core.errors import InputError
from gemmsmith.formats.table import TITLE_LINES, find_table
from gemmsmith.formats.tensile import client_csv
from gemmsmith.formats.tensile.master import is_packed
from gemmsmith.formats.text import stream_lines
from gemmsmith.formats.workloads.columns import is_header
from gemmsmith.formats.workloads.logs.profiler import is_trace
from gemmsmith.formats.workloads.logs.scan import calls
from gemmsmith.formats.workloads.model_config import is_model_config
from gemmsmith.formats.workloads.sections import command_table, is_bare_size

Kind = Literal["config", "sizes", "logic", "solutions", "library", "benchmark", "shapes", "log", "model"]

_HEAD_LINES = 2000
_HEAD_WIDTH = 2000
_CONFIG_KEYS = "GlobalParameters|BenchmarkProblems|LibraryLogic|LibraryClient|ForkParameters|BenchmarkCommonParameters"
_LOGIC_KEYS = "MinimumRequiredVersion|ScheduleName|ArchitectureName"
_VERSION_ITEM = r"[-\[][\s{\"']*MinimumRequiredVersion"

# The first line of a YAML file that one of these matches settles its kind.
_YAML_KINDS: tuple[tuple[Kind, re.Pattern[str]], ...] = (
    ("config", re.compile(rf"[\s{{\"']*({_CONFIG_KEYS})[\s\"']*:", re.IGNORECASE)),
    ("logic", re.compile(rf"\s*{_VERSION_ITEM}|- +\{{?Provenance:|[{{\"']*({_LOGIC_KEYS})[\s\"']*:")),
    ("sizes", re.compile(r" ?- +\{?(Exact|Range) *:")),
    ("library", re.compile(r"(solutions|library):\s*$")),
)


def kind_of(path: Path) -> Kind:
    """The kind whose reader should be given the file. Only its head is read; a log is what is left."""
    if is_packed(path):
        return "library"
    head = [line[:_HEAD_WIDTH] for line in itertools.islice(stream_lines(path), _HEAD_LINES)]
    if not any(line.strip() for line in head) and len(head) < _HEAD_LINES:
        raise InputError("the file is empty", "", path)
    for line in head:
        for kind, pattern in _YAML_KINDS:
            if pattern.match(line):
                listed = kind == "logic" and any(re.match(r"- +\{?ProblemSizes:", each) for each in head[:10])
                return "solutions" if listed else kind
    if any(line.lstrip().startswith("matrix_size:") for line in head):
        remedy = "Run the bench on it with HIPBLASLT_LOG_MASK=32 or ROCBLAS_LAYER=2, and give that log."
        raise InputError("this is a bench's test matrix, whose types are defined in the bench's sources", remedy, path)
    if is_trace(path):
        return "log"
    if is_model_config(head):
        return "model"
    return _table_kind(path, head) or ("log" if any(calls(head)) else _by_suffix(path))


def _table_kind(path: Path, head: list[str]) -> Kind | None:
    top = "\n".join(head[:TITLE_LINES])
    if find_table(path, top, client_csv.is_header):
        return "benchmark"
    if command_table(path, top):
        return "shapes"
    if table := find_table(path, top, is_header):
        above, below = head[: table.line], head[table.line : table.line + 1]
        in_a_cell = any(line.count(table.separator) >= len(table.first) - 1 for line in below if "-bench" in line)
        return None if any(calls(above if in_a_cell else above + below)) else "shapes"
    if (table := find_table(path, top, is_bare_size)) and not any(calls(head)):
        rows = [is_bare_size(cells) for _, cells in table.rows()]
        return "shapes" if 2 * sum(rows) >= len(rows) else None
    return None


def _by_suffix(path: Path) -> Kind:
    """For a file that shows no sign of any kind: the reader whose complaint will help most."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".csv", ".tsv", ".xlsx", ".xls", ".ods"}:
        return "shapes"
    return "config" if suffixes & {".yaml", ".yml"} else "log"
