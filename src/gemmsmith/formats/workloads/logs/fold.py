"""Counting a log's calls, in memory that grows only with the distinct ones."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Shape
from gemmsmith.formats.limits import MAX_SHAPES
from gemmsmith.formats.text import require_text
from gemmsmith.formats.workloads.call_fields import call_from
from gemmsmith.formats.workloads.logs.record import MAX_TEXT, Splitter
from gemmsmith.formats.workloads.logs.scan import calls_of
from gemmsmith.formats.workloads.skipped import Skipped
from gemmsmith.formats.workloads.words import Fields, whole_field

log = logging.getLogger(__name__)

Key = TypeVar("Key", bound=Hashable)

_TEXTS_REMEMBERED = 200_000
_REMARKS_SHOWN = 10


@dataclass(slots=True)
class Tally:
    size: int  # a hash of what a call and its echo are sure to share
    source: str
    remark: str
    count: int = 0


def read_log(path: Path) -> list[Shape]:
    """The log's distinct GEMMs with their counts, in order of first appearance."""
    tallies = fold_log(path, lambda text, fields: call_from(fields, DataType.F32))
    for remark in list(dict.fromkeys(tally.remark for tally in tallies.values() if tally.remark))[:_REMARKS_SHOWN]:
        log.warning("%s: %s", path, remark)
    return [Shape(problem, case, tally.count, source=tally.source) for (problem, case), tally in tallies.items()]


def fold_log(path: Path, key_of: Callable[[str, Fields], Key]) -> dict[Key, Tally]:
    """Counts the calls by the key that their text and fields give. Unusable lines are reported, cause by cause."""
    tallies: dict[tuple[Key, bool], Tally] = {}
    seen: dict[int, tuple[Tally, int] | tuple[str, str]] = {}  # by hash, since the texts would fill the memory
    skipped = Skipped(path)

    def tally_for(split: Splitter, text: str) -> tuple[Tally, int] | tuple[str, str]:
        if len(text) > MAX_TEXT:
            return f"it has over {MAX_TEXT} characters", ""
        try:
            fields = split(text)
            times = whole_field(fields, "count", 1)
            tally = tallies.setdefault((key_of(text, fields), "echo" in fields), _tally(fields))
        except InputError as error:
            return error.cause, error.remedy
        tally.remark = tally.remark or fields.get("remark", "")
        return tally, times

    for line, (count, split, text) in calls_of(path):
        if (found := seen.get(known := hash((split, text)))) is None:
            if len(seen) >= _TEXTS_REMEMBERED:
                seen.clear()
            found = seen[known] = tally_for(split, text)
            if len(tallies) > MAX_SHAPES:
                raise InputError(f"the log has more than {MAX_SHAPES:,} distinct GEMMs", "Split it.", path, line)
        if isinstance(found[0], Tally):
            found[0].count += count * int(found[1])
        else:
            skipped.add(line, found[0], str(found[1]))
    if not tallies and not skipped:
        require_text(path)
        remedy = "Log with HIPBLASLT_LOG_MASK=32, ROCBLAS_LAYER=2, CUBLASLT_LOG_MASK=2, or as docs/inputs.md says."
        raise InputError("no GEMM was found", remedy, path)
    skipped.report(usable=bool(tallies))
    return _without_echoes(tallies)


def _tally(fields: Fields) -> Tally:
    sizes = (fields.get("m"), fields.get("n"), fields.get("k"), fields.get("batch") or "1")
    transposes = (fields.get(name, "n").lower() == "n" for name in ("transa", "transb"))
    return Tally(hash((*sizes, *transposes)), fields.get("source", ""), "")


def _without_echoes(tallies: dict[tuple[Key, bool], Tally]) -> dict[Key, Tally]:
    told = {tally.size for (_, echo), tally in tallies.items() if not echo}
    kept: dict[Key, Tally] = {}
    for (key, echo), tally in tallies.items():
        if not echo or tally.size not in told:
            tally.count = max(tally.count, 1)
            kept.setdefault(key, tally)
    return kept
