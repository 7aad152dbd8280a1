"""One start of Tensile's client: some sizes, on a slice of one batch's solutions."""

from __future__ import annotations

import csv
import json
import math
import re
import tempfile
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import Status
from gemmsmith.core.problem import Case
from gemmsmith.families.external import Workshop
from gemmsmith.families.tensile.build import LIBRARY, RECORD
from gemmsmith.families.tensile.installation import installation
from gemmsmith.families.tensile.program import Ending, run
from gemmsmith.formats.tensile import client_ini
from gemmsmith.formats.tensile.client_csv import read_client_csv

SILENCE = 180.0  # seconds without a line of output after which the client is taken to hang
_REFUSALS = ("DID_NOT_SATISFY_ASSERTS", "WRONG_HARDWARE")
_PROGRESS = re.compile(r"\d+/\d+")
_VERDICTS = frozenset(("PASSED", "NO_CHECK", "FAILED", "FAILED_CONV", "INVALID", *_REFUSALS))


class Cell(NamedTuple):
    status: Status
    gflops: tuple[float, ...] = ()
    detail: str = ""


class Answer(NamedTuple):
    rows: list[list[Cell]]  # of the first cases, as far as the client came; a cell for each index of the slice
    failed: int | None  # if it ended early: the position of the case at which it did
    suspect: int | None  # and the index that it was at, if its log tells
    ending: Ending


def ask(
    shop: Workshop,
    client: Path,
    batch: Path,
    cases: Sequence[Case],
    indices: range,
    method: Mapping[str, object],
    deadline: float,
) -> Answer:
    """The cases share an epilogue. Each start has a fresh folder, so an old table is never read as a result."""
    tensile = installation(shop.target.program)
    with tempfile.TemporaryDirectory(prefix="gemmsmith-") as name:
        folder = Path(name)
        (folder / LIBRARY).symlink_to(batch / LIBRARY)  # a path that the settings can hold, whatever the cache's is
        own = {"results-file": folder / "results.csv", "solution-start-idx": indices[0], "num-solutions": len(indices)}
        settings = client_ini.for_cases(_settings(batch), shop.problem, cases, {**method, **own})
        client_ini.write_settings(folder / "client.ini", settings, folder / LIBRARY)
        command: list[Path | str] = [client, "--config-file", folder / "client.ini"]
        ending = run(command, folder / "log.txt", tensile.environment, SILENCE, deadline)
        table = _table(folder / "results.csv", cases, len(indices))
    verdicts = _verdicts(ending.output)
    passes = [table[at :: len(cases)] for at in range(min(len(cases), len(table)))]
    rows = [
        [_cell([row[column] for row in own], verdicts.get((at, index), [])) for column, index in enumerate(indices)]
        for at, own in enumerate(passes)
    ]
    if len(table) >= len(cases) * int(str(method["num-benchmarks"])):
        return Answer(rows, None, None, ending)
    run_, failed = divmod(len(table), len(cases))
    unfinished = (index for index in indices if len(verdicts.get((failed, index), ())) <= run_)
    return Answer(rows, failed, next(unfinished, None) if verdicts else None, ending)


@lru_cache(64)
def _settings(batch: Path) -> client_ini.Settings:
    return tuple(map(tuple, json.loads((batch / RECORD).read_bytes())["settings"]))


def _table(path: Path, cases: Sequence[Case], columns: int) -> list[list[float]]:
    """The whole rows, by position. Solutions of one name share a column, and such a table is worth nothing."""
    text = path.read_text(errors="replace") if path.is_file() else ""
    path.write_text(text[: text.rfind("\n") + 1])
    try:
        table = read_client_csv(path)
    except InputError:
        return []
    expected = (cases[number % len(cases)].size[:4] for number in range(len(table.sizes)))
    in_order = all(size[:4] == wanted for size, wanted in zip(table.sizes, expected, strict=True))
    return table.speeds.tolist() if in_order and len(table.names) == columns else []


def _verdicts(output: str) -> dict[tuple[int, int], list[str]]:
    """From the log, by problem and solution: a table's -1 is a wrong result, a failed predicate or an exception."""
    found: dict[tuple[int, int], list[str]] = {}
    for cells in (next(csv.reader([line])) for line in output.splitlines() if line[:1].isdigit() and "/" in line):
        places = [int(cell.partition("/")[0]) for cell in cells if _PROGRESS.fullmatch(cell)]
        if len(places) == 2 and (verdicts := _VERDICTS.intersection(cells)):
            found.setdefault((places[0], places[1]), []).extend(verdicts)
    return found


def _cell(speeds: Sequence[float], verdicts: Sequence[str]) -> Cell:
    """A failure that the log does not explain counts as a wrong result."""
    if refusal := next((verdict for verdict in verdicts if verdict in _REFUSALS), None):
        return Cell(Status.REFUSED, detail=f"its predicates refuse the size ({refusal})")
    if "NO_CHECK" in verdicts:
        return Cell(Status.REFUSED, detail="the client did not check its result")
    if "INVALID" in verdicts:
        return Cell(Status.CRASHED, detail="the client caught an exception from it")
    if any(verdict != "PASSED" for verdict in verdicts) or (not verdicts and any(map(math.isnan, speeds))):
        return Cell(Status.WRONG, detail="it fails the client's check against the reference")
    if any(map(math.isnan, speeds)):
        return Cell(Status.REFUSED, detail="the client gives it no speed")
    return Cell(Status.OK, tuple(speeds))
