"""The JSON files that steps hand to one another."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gemmsmith.core.errors import GemmsmithError
from gemmsmith.core.files import replacing, write_atomically
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.formats.own.records import loads, typed
from gemmsmith.formats.table import write_csv

VERSION = 1
T = TypeVar("T")


def record_text(record: Any) -> str:
    """Of a dataclass or a dict. msgspec's own JSON has no NaN, which a sample may be."""
    return json.dumps({"version": VERSION, **msgspec.to_builtins(record, enc_hook=str)}, separators=(",", ":")) + "\n"


def write_record(path: Path, record: Any) -> None:
    write_atomically(path, record_text(record))


def read_record(path: Path, kind: type[T]) -> T:
    try:
        record = loads(path.read_bytes())
        if isinstance(record, dict) and record.pop("version", None) == VERSION:
            return typed(record, kind)
        cause = f"not of format version {VERSION}"
    except ValueError as error:
        cause = f"damaged ({error})"
    raise GemmsmithError(f"{path}: {cause}. Delete it, and run again.")


def write_if_changed(path: Path, text: str) -> None:
    """Leaves an equal file alone, so that no rule is run again for it."""
    if not path.is_file() or path.read_bytes() != text.encode():
        write_atomically(path, text)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, itertools.chain([header], rows))


@dataclass(frozen=True)
class Measurements:
    """With each case and solution spelt once: an exhaustive search has millions of pairs."""

    cases: list[Case]
    solutions: list[Solution]
    rows: list[tuple[int, int, Timing, Status, tuple[float, ...], str, bool, float]]

    def unpacked(self) -> list[Measurement]:
        return [Measurement(self.cases[row[0]], self.solutions[row[1]], *row[2:]) for row in self.rows]


def packed(measurements: Iterable[Measurement]) -> Measurements:
    cases: dict[Case, int] = {}
    solutions: dict[Solution, int] = {}
    rows = [
        (
            cases.setdefault(one.case, len(cases)),
            solutions.setdefault(one.solution, len(solutions)),
            *(one.timing, one.status, tuple(map(float, one.samples)), one.detail, one.final, float(one.spent)),
        )
        for one in measurements
    ]
    return Measurements(list(cases), list(solutions), rows)
