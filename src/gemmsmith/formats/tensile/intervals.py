"""A solution's key Intervals: the ranges of N that it was tuned for. It is ours alone, and Tensile ignores it."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from gemmsmith.formats.tensile.values import Keys, is_whole, wrong_value

KEY = "Intervals"
FORM = "a list of [M, first N, last N, batch, K]"


class Interval(NamedTuple):
    m: int
    batch: int
    k: int
    first: int
    last: int
    position: int  # of the solution that serves every N from the first to the last


class Intervals:
    """In order, and with no overlap: where two meet, the one that was given first stays whole."""

    def __init__(self, intervals: Iterable[Interval] = ()):
        self._lines: dict[tuple[int, int, int], list[Interval]] = {}
        for one in intervals:
            line = self._lines.setdefault(one[:3], [])
            line[:] = sorted([*line, *_outside(one, line)])
        self._firsts = {key: [one.first for one in line] for key, line in self._lines.items()}

    @classmethod
    def of(cls, solutions: Sequence[Keys]) -> Intervals:
        return cls(one for position, keys in enumerate(solutions) for one in _read(keys.get(KEY) or [], position))

    def __iter__(self) -> Iterator[Interval]:
        return (one for line in self._lines.values() for one in line)

    def along(self, m: int, batch: int, k: int) -> Sequence[Interval]:
        return self._lines.get((m, batch, k), ())

    def find(self, m: int, n: int, batch: int, k: int) -> Interval | None:
        after = bisect_right(self._firsts.get((m, batch, k), ()), n)
        return one if after and (one := self._lines[m, batch, k][after - 1]).last >= n else None

    def stored_in(self, solutions: Sequence[Keys]) -> list[dict[str, Any]]:
        """Copies of the solutions that hold these intervals and no others."""
        copies = [{name: value for name, value in keys.items() if name != KEY} for keys in solutions]
        for one in self:
            copies[one.position].setdefault(KEY, []).append([one.m, one.first, one.last, one.batch, one.k])
        return copies


def _read(entries: Any, position: int) -> Iterator[Interval]:
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        match entry:
            case [m, first, last, batch, k] if all(map(is_whole, entry)) and 0 < first <= last:
                yield Interval(m, batch, k, first, last, position)
            case _:
                raise wrong_value(f"{KEY} of solution {position}", entry, FORM)


def _outside(one: Interval, line: Sequence[Interval]) -> Iterator[Interval]:
    """The parts of an interval that the line leaves free."""
    first = one.first
    for other in line:
        if other.last >= first and other.first <= one.last:
            if other.first > first:
                yield one._replace(first=first, last=other.first - 1)
            first = other.last + 1
    if first <= one.last:
        yield one._replace(first=first)
