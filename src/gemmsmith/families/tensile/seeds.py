"""The user's own logic files: which of them serve a problem, and the solutions that they hold."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Case, Size
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.external import Keys, Workshop
from gemmsmith.families.tensile.candidates import stored
from gemmsmith.families.tensile.installation import installation
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, find_logic_files, parse_heading, parse_logic, read_logic
from gemmsmith.formats.tensile.solution_keys import MODELS
from gemmsmith.formats.text import read_text

log = logging.getLogger(__name__)

HEAD_BYTES = 1 << 15
NEAREST = 2  # rows of each file whose solutions count as what a size runs today
_IN_HIPBLASLT = "library/src/amd_detail/rocblaslt/src/Tensile/Logic"


class Seeds(NamedTuple):
    keys: dict[Solution, Keys]
    rejected: list[tuple[str, str]]
    tables: list[list[tuple[Size, Solution]]]  # each file's rows


def shipped_logic(target: Target) -> Path | None:
    """The logic of the hipBLASLt checkout that this TensileLite is part of."""
    package = installation(target.program).package
    return folder if package and (folder := package.parent.parent / _IN_HIPBLASLT).is_dir() else None


def headings(folder: Path, target: Target) -> Iterator[tuple[Path, Logic]]:
    """The files for this architecture and this kind of Tensile, perhaps without their solutions and rows."""
    classic = installation(target.program).dialect is Dialect.CLASSIC
    for path in find_logic_files(folder):
        try:
            logic = _heading(path)
            if logic.arch == target.arch.name and (logic.dialect is Dialect.CLASSIC) == classic:
                yield path, logic
        except InputError as error:
            log.warning("skipped %s", error.at(path))


def read_seeds(shop: Workshop) -> Seeds:
    seeds, dialect = Seeds({}, [], []), installation(shop.target.program).dialect
    for path in map(Path, shop.order.seeds):
        logic, own = read_logic(path), {}
        shared = logic.item("DefaultSolution") or {}
        for position, written in enumerate(logic.item("Solutions") or ()):
            try:
                own[position] = stored(logic.solutions[position], dialect)
                bare = {name: value for name, value in (shared | written).items() if name not in MODELS}
                seeds.keys.setdefault(own[position], bare)
            except InputError as error:
                seeds.rejected.append((logic.solution_name(position) or f"{path.name}#{position}", error.cause))
        seeds.tables.append([(row.size, own[row.position]) for row in logic.rows if row.position in own])
    return seeds


def incumbents(shop: Workshop, cases: Sequence[Case]) -> list[Solution]:
    """The solutions of the rows that lie nearest to each case, by the ratios of their extents."""
    found = []
    for table in filter(None, read_seeds(shop).tables):
        sizes = np.log2(np.maximum([size[:4] for size, _ in table], 1))
        for case in cases:
            distances = np.abs(sizes - np.log2(np.maximum(case.size[:4], 1))).sum(axis=1)
            found += [table[at][1] for at in distances.argsort(kind="stable")[:NEAREST]]
    return list(dict.fromkeys(found))


def _heading(path: Path) -> Logic:
    """A logic tree holds gigabytes, and the list form says what it is for in its first five items."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).decode(errors="replace")
    items = [match.start() for match in re.finditer(r"^-\s", head, re.MULTILINE)]
    if len(items) < 6 or re.search(r"^\w+:", head, re.MULTILINE):
        return parse_heading(read_text(path))
    return parse_logic(head[: items[5]] + "- null\n" * 4)
