"""The JSON files that stages hand to one another."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gemmsmith.core.errors import GemmsmithError
from gemmsmith.core.files import replacing, write_atomically
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.formats.own.records import Record, case_from, plain, solution_from
from gemmsmith.formats.table import write_csv

VERSION = 1


def record_text(**items: Any) -> str:
    return json.dumps({"version": VERSION, **items}, default=plain, separators=(",", ":")) + "\n"


def write_record(path: Path, **items: Any) -> None:
    write_atomically(path, record_text(**items))


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
    except ValueError:
        record = None
    if not isinstance(record, dict) or record.pop("version", None) != VERSION:
        raise GemmsmithError(f"{path}: damaged, or not of format version {VERSION}. Delete it, and run again.")
    return record


def write_if_changed(path: Path, text: str) -> None:
    """Leaves an equal file alone, so that no rule is run again for it."""
    if not path.is_file() or path.read_bytes() != text.encode():
        write_atomically(path, text)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, itertools.chain([header], rows))


def packed(measurements: Sequence[Measurement]) -> Record:
    """Measurements with each case and solution spelt once: an exhaustive search has millions of pairs."""
    cases: dict[Any, int] = {}
    solutions: dict[Any, int] = {}
    rows = [
        (
            cases.setdefault(one.case, len(cases)),
            solutions.setdefault(one.solution, len(solutions)),
            *(one.timing, one.status, one.samples, one.detail, one.final, one.spent),
        )
        for one in measurements
    ]
    return {"cases": list(cases), "solutions": list(solutions), "rows": rows}


def unpacked(record: Record) -> list[Measurement]:
    cases, solutions = list(map(case_from, record["cases"])), list(map(solution_from, record["solutions"]))
    return [
        Measurement(cases[case], solutions[solution], Timing(timing), Status(status), tuple(samples), *rest)
        for case, solution, timing, status, samples, *rest in record["rows"]
    ]
