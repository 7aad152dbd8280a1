"""Folders of logic files. A file is known by what it says of itself, since names and folders drift from contents."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from gemmsmith.core.errors import InputError
from gemmsmith.core.processes import forked_pool
from gemmsmith.families.isolation import usable_cores
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, find_logic_files, parse_heading
from gemmsmith.formats.text import read_text
from gemmsmith.formats.workloads.kinds import kind_of

Item = TypeVar("Item")
Result = TypeVar("Result")


class Entry(NamedTuple):
    path: Path
    relative: Path  # below the folder that was given
    heading: Logic  # without its solutions and tables

    @property
    def table(self) -> tuple[str, str, int | None, str]:
        """Files that agree in this are parts of one table."""
        return self.heading.arch, self.heading.problem_name, self.heading.compute_units, self.heading.library_type


def each(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """In order, on every core."""
    if (workers := min(usable_cores(), len(items) // 4)) <= 1:
        yield from map(function, items)
    else:
        with forked_pool(workers) as pool:
            yield from pool.map(function, items)


def entries(root: Path, dialect: Dialect | None, without: Path | None = None) -> list[Entry]:
    """The logic files of a folder, but for those in the folder `without` inside it. A file gives itself."""
    paths = find_logic_files(root)
    if without and root.resolve() in without.resolve().parents:
        paths = [path for path in paths if without.resolve() not in path.resolve().parents]
    found = [
        Entry(path, Path(path.name) if path == root else path.relative_to(root), heading)
        for path, heading in zip(paths, each(partial(_heading, dialect=dialect), paths), strict=True)
        if heading
    ]
    if not found:
        raise InputError("there is no logic file here", "Check the path.", root)
    return found


def paired(a: Sequence[Entry], b: Sequence[Entry]) -> list[tuple[Entry | None, Entry | None]]:
    """Every file once, with the other side's for the same table: the one at its path, or of its name, or the first."""
    partners: dict[int, Entry] = {}
    rest = list(b)
    likenesses: tuple[Callable[[Entry], object], ...] = (
        lambda entry: (entry.table, entry.relative),
        lambda entry: (entry.table, re.sub(r"\.gz$", "", entry.path.name)),
        lambda entry: entry.table,
        lambda entry: (entry.table[:2], entry.relative),
    )
    for likeness in likenesses:
        free = {likeness(entry): at for at, entry in reversed(list(enumerate(a))) if at not in partners}
        waiting, rest = rest, []
        for entry in waiting:
            if (at := free.pop(likeness(entry), None)) is None:
                rest.append(entry)
            else:
                partners[at] = entry
    return [*((entry, partners.get(at)) for at, entry in enumerate(a)), *((None, entry) for entry in rest)]


def _heading(path: Path, dialect: Dialect | None) -> Logic | None:
    """None for a YAML file of another kind. A damaged logic file is an error, since an answer might depend on it."""
    kind = None
    with suppress(InputError):
        kind = kind_of(path) if path.stat().st_size else "empty"
    if kind not in ("logic", None):
        return None
    try:
        return parse_heading(read_text(path), dialect)
    except InputError as error:
        raise error.at(path) from None
