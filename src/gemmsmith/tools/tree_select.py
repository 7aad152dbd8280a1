"""Which solution a library built from a folder of logic files picks, in the order in which hipBLASLt tries them."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.arch import ARCHITECTURES, bare_name
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.formats.tensile.problem_keys import operation_name, serves
from gemmsmith.runtime.tables import Pick, Table
from gemmsmith.tools.trees import Entry, entries

log = logging.getLogger(__name__)

_NAMES_SHOWN = 30
_TYPE_KEYS = ("DataType", "DataTypeA", "DataTypeB", "DestDataType", "ComputeDataType", "F32XdlMathOp")


class Answer(NamedTuple):
    path: Path
    logic: Logic
    pick: Pick | None


@dataclass(frozen=True)
class Query:
    size: Size
    arch: str | None
    compute_units: int | None
    problem: str  # a part of the problem type's name
    dialect: Dialect | None
    fold_batch: bool


def select(root: Path, query: Query) -> Answer:
    """The first table that has a solution answers. A fitted model answers only where no table does."""
    if not root.is_dir():
        return _answer([root], query)
    # hipBLASLt's build leaves out a folder of this name.
    found = [entry for entry in entries(root, query.dialect) if "Experimental" not in entry.relative.parts]
    try:
        found = _of_arch(found, query.arch)
        found = _on_device(_of_problem(found, query.problem or _tuned_for(found, query)), query.compute_units)
    except InputError as error:
        raise error.at(root) from None
    answers = []
    for paths in _tables(found):
        try:
            answers.append(answer := _answer(paths, query))
        except UnsupportedError as error:
            log.warning("passed over %s", error)
            continue
        if answer.pick and answer.pick.match != "model":
            return answer
    if not answers:
        raise UnsupportedError("no file for this problem has a selection rule that is known", "", root)
    return next((answer for answer in answers if answer.pick), answers[0])


def _of_arch(found: list[Entry], arch: str | None) -> list[Entry]:
    held = sorted({entry.heading.arch for entry in found} - {"fallback"})
    if (arch is None and len(held) > 1) or (arch and bare_name(arch) not in held):
        raise InputError(f"the folder has files for {', '.join(held) or 'fallback'}", "Choose one with --arch.")
    return [entry for entry in found if not arch or entry.heading.arch in (bare_name(arch), "fallback")]


def _tuned_for(found: list[Entry], query: Query) -> str:
    """Where several problem types of gemmsmith's own would be asked about, the only one that was tuned for the size."""
    if len({_gemm(entry.heading) for entry in found}) < 2 or not all(entry.heading.provenance for entry in found):
        return ""
    picks = ((entry.heading.problem_name, _answer([entry.path], query).pick) for entry in found)
    names = {name for name, pick in picks if pick and pick.match in ("exact", "interval")}
    return names.pop() if len(names) == 1 else ""


def _of_problem(found: list[Entry], part: str) -> list[Entry]:
    """The plainest problem type whose name has the part, and the types that serve its calls too."""
    ordered = sorted(found, key=lambda entry: len(entry.heading.problem_name))
    named = [entry for entry in ordered if part.lower() in entry.heading.problem_name.lower()]
    gemms = {_gemm(entry.heading): entry.heading.problem_name for entry in reversed(named or ordered)}
    exact = [entry for entry in named if entry.heading.problem_name.lower() == part.lower()]
    if not named or (len(gemms) > 1 and not exact):
        names = sorted(gemms.values())
        more = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        cause = f"{'several problem types' if named else 'no problem type'} of the folder fit"
        remedy = f"Give --problem with a part of one name: {', '.join(names[:_NAMES_SHOWN])}{more}."
        raise InputError(cause + "s" * (not named), remedy)
    asked = (exact or named)[0].heading
    return [entry for entry in named if _gemm(entry.heading) == _gemm(asked) and _serves(entry.heading, asked)]


def _gemm(logic: Logic) -> tuple[str, ...]:
    keys = logic.problem_keys
    types = (logic.dialect.letter(keys.get(name, keys["DataType"])) for name in _TYPE_KEYS)
    return operation_name(keys), str(keys.get("Operation")), str(keys.get("Gated")), *types


def _serves(offered: Logic, asked: Logic) -> bool:
    try:
        plain = replace(asked.problem, bias=0, bias_types=(), activation=False, alpha_vector=0, scale_cd=False)
        return serves(offered.problem, replace(plain, scale_ab="", more_activations=False))
    except UnsupportedError:
        return offered.problem_name == asked.problem_name


def _on_device(found: list[Entry], given: int | None) -> list[Entry]:
    """A file that states a count of compute units is for that device alone."""
    stated = {entry.heading.compute_units for entry in found}
    full = {ARCHITECTURES[name].compute_units for entry in found if (name := entry.heading.arch) in ARCHITECTURES}
    wanted = {given} if given else stated if len(stated) == 1 else full
    if not (kept := [entry for entry in found if entry.heading.compute_units in (None, *wanted)]):
        counts = " and ".join(map(str, sorted(filter(None, stated))))
        raise InputError(f"the files are for devices of {counts} compute units", "Choose one with --compute-units.")
    return kept


def _tables(found: Sequence[Entry]) -> Iterator[list[Path]]:
    """The device's own files first, then the plainest problem type, and within that Equality before the others."""

    def rank(entry: Entry) -> tuple[object, ...]:
        logic = entry.heading
        device = logic.arch == "fallback", not logic.compute_units, logic.item("PerfMetric") == "CUEfficiency"
        problem = len(logic.problem_name), logic.problem_name
        alone = str(entry.path) if logic.provenance else ""  # our files have models and ranges of their own
        return *device, *problem, logic.library_type != "Equality", logic.library_type, alone

    for _, parts in itertools.groupby(sorted(found, key=rank), rank):
        yield [entry.path for entry in parts]


def _answer(paths: Sequence[Path], query: Query) -> Answer:
    """The files are parts of one table, whose rows a build pools."""
    parts = [read_logic(path, query.dialect) for path in paths]
    starts = [0, *itertools.accumulate(len(part.solutions) for part in parts)]
    pooled = parts[0]
    if len(parts) > 1:
        rows = (row._replace(position=row.position + starts[at]) for at, part in enumerate(parts) for row in part.rows)
        pooled = pooled.changed(Solutions=[keys for part in parts for keys in part.solutions]).with_rows(rows)
    try:
        pick = Table(pooled, query.fold_batch).select(*query.size[:4])
    except InputError as error:
        raise error.at(paths[0]) from None
    if not pick:
        return Answer(paths[0], parts[0], None)
    at = max(at for at in range(len(parts)) if starts[at] <= pick.position)
    return Answer(paths[at], parts[at], pick._replace(position=pick.position - starts[at]))
