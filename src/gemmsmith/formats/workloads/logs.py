"""GEMM logs: finding the calls among an application's other output, and counting them."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.formats.limits import MAX_SHAPES
from gemmsmith.formats.text import stream_lines
from gemmsmith.formats.workloads.bench_columns import header_in
from gemmsmith.formats.workloads.call_fields import call_from
from gemmsmith.formats.workloads.log_lines import command_fields, profile_fields, result_fields, tunable_fields
from gemmsmith.formats.workloads.words import Fields, whole_field

log = logging.getLogger(__name__)

Key = TypeVar("Key", bound=Hashable)
Splitter = Callable[[str], dict[str, str]]
Record = tuple[int, int, Splitter, str]  # a call's line, its count, what splits it into fields, and its text

MAX_RECORD = 8192  # characters; real ones have under 1,000

_TEXTS_REMEMBERED = 200_000
_CAUSES_SHOWN = 10
_COUNTED = re.compile(r"(?= {1,6}\d{1,6} ) *(\d+) (?<=^.{8})|\s*(\d{1,9})\s+(?:\[[^\]]*\]:?\s*)*(?:\S*/)?$")
_CALL_COUNT = re.compile(r", call_count: (\d{1,18}) ?\}")
_TUNABLE = re.compile(r"\b[A-Z][A-Za-z]{1,40}TunableOp_(?:[^,;\t]*[,;\t][^,;\t]*|\w*_[NTC]{2}\b.*)")
_BLOCK_KEY = re.compile(r"\s*(?:-\s+)?\w+:\s+\S+\s*$")


def read_log(path: Path) -> list[Shape]:
    """The log's distinct GEMMs with their counts, in order of first appearance."""
    sources: dict[tuple[ProblemType, Case], str] = {}

    def key_of(text: str, fields: Fields) -> tuple[ProblemType, Case]:
        sources.setdefault(call := call_from(fields, DataType.F32), fields.get("source", ""))
        return call

    return [Shape(*call, count, source=sources[call]) for call, count in fold_log(path, key_of).items()]


def fold_log(path: Path, key_of: Callable[[str, Fields], Key]) -> dict[Key, int]:
    """Counts the calls by the key that their text and fields give. Unusable lines are reported, cause by cause."""
    tallies: dict[Key, list[int]] = {}
    skipped: dict[str, list[int]] = {}
    seen: dict[int, tuple[list[int], int] | str] = {}  # by the text's hash, since the texts would fill the memory

    def tally_for(split: Splitter, text: str) -> tuple[list[int], int] | str:
        if len(text) > MAX_RECORD:
            return f"it has over {MAX_RECORD} characters"
        try:
            fields = split(text)
            times = whole_field(fields, "count", 1)
            return tallies.setdefault(key_of(text, fields), [0]), times
        except InputError as error:
            return error.cause

    for line, count, split, text in records(stream_lines(path)):
        if (found := seen.get(hash(text))) is None:
            if len(seen) >= _TEXTS_REMEMBERED:
                seen.clear()
            found = seen[hash(text)] = tally_for(split, text)
            if len(tallies) > MAX_SHAPES:
                raise InputError(f"the log has more than {MAX_SHAPES:,} distinct GEMMs", "Split it.", path, line)
        if isinstance(found, str):
            cause = found if found in skipped or len(skipped) < _CAUSES_SHOWN else "other faults"
            skipped.setdefault(cause, [line, 0])[1] += 1
        else:
            found[0][0] += count * found[1]
    _report(path, skipped, usable=bool(tallies))
    return {key: max(count, 1) for key, (count,) in tallies.items()}


def records(lines: Iterable[str]) -> Iterator[Record]:
    """The calls among the lines. A YAML row or a bench's result may take several lines."""
    row, start = "", 0  # a YAML row that may go on
    header, repeat = "", False  # the header of the results that follow; whether they repeat a problem
    for number, line in enumerate(lines, 1):
        if row:
            if len(row) <= MAX_RECORD and _continues(row, line):
                row += ", " + line.strip() if "{" not in row else " " + line.strip()
                continue
            if "function" in row:
                yield start, 1, profile_fields, row
            row = ""
        if "-bench" in line and (command := _command(number, line)):
            yield command
        elif (at := line.find("{")) >= 0 and ("function" in line or line[:at].strip() == "-"):
            if "}" not in line:
                row, start = line[at:].rstrip(), number
            elif "function:" in line or 'function":' in line:
                yield _profile_row(number, line, at)
        elif "TunableOp_" in line and (operator := _TUNABLE.search(line)):
            yield number, 1, tunable_fields, operator[0]
        elif "transA," in line and (found := header_in(line)):
            header, repeat = ",".join(found[1]), repeat or bool(found[0])
        elif header and 2 * line.count(",") > header.count(","):
            yield number, int(not repeat), result_fields, f"{header}\n{line.strip()}"
            repeat = False
        elif "Winner:" in line:
            repeat = True
        elif line.startswith("- ") and _BLOCK_KEY.match(line):
            row, start = line[2:].strip(), number
    if "function" in row:
        yield start, 1, profile_fields, row


def _command(number: int, line: str) -> Record | None:
    at = line.find("-bench")
    program = "hipblaslt" if line.endswith("hipblaslt", 0, at) else "rocblas"
    if not line.endswith(program, 0, at) or not line.startswith((" ", "\t", ".exe "), at + 6):
        found = re.search(r"(hipblaslt|rocblas)-bench(\.exe)?\s", line)
        if not found:
            return None
        at, program = found.end(1), found[1]
    at -= len(program)
    if not (" -m" in line or "\t-m" in line or " --sizem" in line or " -f " in line or " --api_method" in line):
        return None
    text = line[at:]
    if program == "rocblas" and (cut := text.rfind(" --workspace_size 0x")) >= 0 and text.count(" ", cut) <= 3:
        text = text[:cut]  # an address, which would make every line a new one
    return number, _count(line[:at]) if at else 1, command_fields, text


def _profile_row(number: int, line: str, at: int) -> Record:
    count = _count(line[:at].rstrip("- ") + " ")
    if calls := _CALL_COUNT.match(line, line.rfind(",")):  # taken apart, so that the rest can be recognised
        return number, count * int(calls[1]), profile_fields, line[at : calls.start()] + "}"
    return number, count, profile_fields, line[at:]


def _continues(row: str, line: str) -> bool:
    if not line.startswith(" ") or line.lstrip().startswith("- "):
        return False
    return "}" not in row if "{" in row else bool(_BLOCK_KEY.match(line))


def _count(prefix: str) -> int:
    """The count that `uniq -c` or a person put before a call."""
    found = _COUNTED.match(prefix, 0, 200)
    return int(found[1] or found[2]) if found else 1


def _report(path: Path, skipped: dict[str, list[int]], usable: bool) -> None:
    if not usable and not skipped:
        remedy = "Log with HIPBLASLT_LOG_MASK=32, ROCBLAS_LAYER=2 or TunableOp, and save the log as UTF-8."
        raise InputError("no GEMM was found", remedy, path)
    if not usable:
        cause, (line, _) = next(iter(skipped.items()))
        raise InputError(f"no GEMM of the log is usable: {cause}", "", path, line)
    for cause, (line, lines) in skipped.items():
        more = f" and {lines - 1:,} more" if lines > 1 else ""
        log.warning("%s:%d: skipped this line%s: %s", path, line, more, cause)
