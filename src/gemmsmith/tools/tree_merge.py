"""Merging two folders of logic files. Nothing is written unless every pair can be merged."""

from __future__ import annotations

import filecmp
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.formats.rewriting import rewrite_text
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import logic_text, read_logic
from gemmsmith.tools.merge import merge
from gemmsmith.tools.trees import Entry, each, entries, paired

_FAULTS_SHOWN = 10


class Result(NamedTuple):
    source: Path
    text: str | None = None  # None: the source is copied
    lines: tuple[str, ...] = ()  # what to tell the user


@dataclass(frozen=True)
class Merge:
    """Of two files, or of folders; one file may be merged into a folder."""

    a: Path
    b: Path
    out: Path
    prefer: int | None
    dialect: Dialect | None

    def run(self) -> Iterator[str]:
        if self.a.is_dir() or self.b.is_dir():
            return self._folders()
        out = self.out / self.a.name if self.out.is_dir() else self.out
        return _written(out, self._merged(self.a, self.b))

    def _folders(self) -> Iterator[str]:
        if self.out.exists() and not self.out.is_dir():
            raise InputError("folders are merged into a folder, and this is a file", "Give a folder.", self.out)
        pairs = paired(*(entries(root, self.dialect, without=self.out) for root in (self.a, self.b)))
        targets = self._targets(pairs)
        results = list(each(self._pair, [[entry.path for entry in pair if entry] for pair in pairs]))
        if faults := [str(result) for result in results if isinstance(result, InputError)]:
            listed = "".join(f"\n{fault}" for fault in faults[:_FAULTS_SHOWN])
            raise InputError(f"nothing was written, since {len(faults)} of the pairs cannot be merged:{listed}")
        for target, result in zip(targets, results, strict=True):
            assert isinstance(result, Result)
            yield from _written(target, result)
        counts = [sum((a is not None, b is not None) == has for a, b in pairs) for has in ((1, 1), (1, 0), (0, 1))]
        yield "{}: {} files in both, {} only in A, {} only in B".format(self.out, *counts)

    def _targets(self, pairs: list[tuple[Entry | None, Entry | None]]) -> list[Path]:
        """A file keeps its place in the folder that is written to, or else in A."""
        into_b = self.out.resolve() == self.b.resolve() or not self.a.is_dir()
        sources: dict[Path, Path] = {}
        for pair in pairs:
            entry = next(filter(None, pair[::-1] if into_b else pair))
            if (target := self.out / entry.relative) in sources:
                cause = f"{sources[target]} and {entry.path} hold different problems, and would both be {target}"
                raise InputError(cause, "Rename one.")
            sources[target] = entry.path
        return list(sources)

    def _pair(self, paths: list[Path]) -> Result | InputError:
        if len(paths) == 1 or filecmp.cmp(paths[0], paths[1], shallow=False):
            return Result(paths[0])
        try:
            return self._merged(*paths)
        except InputError as error:
            return error

    def _merged(self, first: Path, second: Path) -> Result:
        a, b = (read_logic(path, self.dialect) for path in (first, second))
        try:
            logic, taken, notes = merge(a, b, self.prefer)
        except InputError as error:
            raise error.at(f"{first} and {second}") from None
        counts = f"{len(logic.rows)} sizes ({taken[0]} from A, {taken[1]} from B), {len(logic.solutions)} solutions"
        return Result(first, logic_text(logic), (*notes, counts))


def _written(target: Path, result: Result) -> Iterator[str]:
    if result.text is not None:
        rewrite_text(target, result.text, like=target if target.exists() else result.source)
        yield from (f"note: {note}" for note in result.lines[:-1])
        yield f"{target}: {result.lines[-1]}"
    elif not target.exists() or not filecmp.cmp(target, result.source, shallow=False):
        write_atomically(target, result.source.read_bytes())
