"""Finding the calls among an application's other output."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gemmsmith.formats.text import stream_lines
from gemmsmith.formats.workloads.logs import (
    aiter_experts,
    aiter_misses,
    bench,
    lt_trace,
    mkl,
    onednn,
    profile_rows,
    profiler,
    results,
    rocblas_trace,
    tunableop,
)
from gemmsmith.formats.workloads.logs.record import MAX_TEXT, Call, cut_short

# The kinds that have a line for a call. A reader is asked about the lines that hold its marker.
_READERS = tuple(
    (reader.MARKER, reader.call_in)
    for reader in (tunableop, lt_trace, mkl, onednn, aiter_misses, aiter_experts, rocblas_trace)
)
_COLOUR = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_COMMENT = re.compile(r"\s*#(?!\d+ )")  # `docker build` starts a program's lines with #12
_COUNTED = re.compile(r"(?= {1,6}\d{1,6} ) *(\d+) (?<=^.{8})|\s*(\d{1,9})\s+(?:\[[^\]]*\]:?\s*)*(?:\S*/)?$")


def calls_of(path: Path) -> Iterator[tuple[int, Call]]:
    return profiler.calls(path) if profiler.is_trace(path) else calls(stream_lines(path, keep_ends=True))


def calls(lines: Iterable[str]) -> Iterator[tuple[int, Call]]:
    """Each call with its line's number. A YAML row or a bench's result may take several lines."""
    row, start = "", 0  # a YAML row that may go on
    header, repeat = "", False  # the header of the results that follow; whether they repeat a problem
    earlier = ""  # the last command
    for number, line, ended in _statements(lines):
        if row:
            if len(row) <= MAX_TEXT and (longer := profile_rows.continued(row, line)):
                row = longer
                continue
            if "function" in row:
                yield start, (1, profile_rows.fields, row)
            row = ""
        if "-bench" in line and (command := bench.command_in(line)):
            at, text = command
            torn = not ended and (text.endswith("\\") or bench.is_start_of(text, earlier))
            yield number, (_count(line[:at]) if at else 1, cut_short if torn else bench.command_fields, text)
            earlier = text
        elif call := _call_in(line):
            yield number, (call[0] * _count(line[:8] + "?"), call[1], call[2]) if line[0] == " " else call
        elif (at := line.find("{")) >= 0 and ("function" in line or line[:at].strip() == "-"):
            if "}" not in line:
                row, start = line[at:].rstrip(), number
            for count, split, text in profile_rows.calls_in(line[at:]) if not row else ():
                yield number, (count * _count(line[:at].rstrip("- ") + " "), split, text)
        elif "transA," in line and (found := results.header_in(line)):
            header, repeat = ",".join(found[1]), repeat or bool(found[0])
        elif header and 2 * line.count(",") > header.count(","):
            yield number, (int(not repeat), results.fields, f"{header}\n{line.strip()}")
            repeat = False
        elif "Winner:" in line:
            repeat = True
        elif profile_rows.starts_block(line):
            row, start = line[2:].partition(" #")[0].strip(), number
    if "function" in row:
        yield start, (1, profile_rows.fields, row)


def _call_in(line: str) -> Call | None:
    for marker, call_in in _READERS:
        if marker in line and (call := call_in(line)):
            return call
    return None


def _statements(lines: Iterable[str]) -> Iterator[tuple[int, str, bool]]:
    """The lines without colours and comments, a command's joined at its backslashes, and whether each was ended."""
    begun, start = "", 0
    for number, whole in enumerate(lines, 1):
        line = whole.removesuffix("\n")
        if "\x1b" in line:
            line = _COLOUR.sub("", line)
        if begun:
            line, number, begun = f"{begun[:-1]} {line}", start, ""
        elif not line or ("#" in line and _COMMENT.match(line)):
            continue
        if "$" in line:
            line = bench.with_program_named(line)
        if "\\" in line and "-bench" in line and line.rstrip().endswith("\\") and len(line) <= MAX_TEXT:
            begun, start = line.rstrip(), number
        else:
            yield number, line, whole.endswith("\n")
    if begun:
        yield start, begun, False


def _count(prefix: str) -> int:
    """The count that `uniq -c` or a person put before a call."""
    found = _COUNTED.match(prefix, 0, 200)
    return int(found[1] or found[2]) if found else 1
