"""The lines of a program's output that cannot be used, which are reported and do not stop the rest."""

from __future__ import annotations

import logging
from collections import Counter
from pathlib import Path

from gemmsmith.core.errors import InputError

log = logging.getLogger(__name__)

_CAUSES_SHOWN = 10


class Skipped:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._first: dict[str, tuple[int, str]] = {}
        self._lines: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._first)

    def add(self, line: int, cause: str, remedy: str) -> None:
        if cause not in self._first and len(self._first) >= _CAUSES_SHOWN:
            cause = "other faults"
        self._first.setdefault(cause, (line, remedy))
        self._lines[cause] += 1

    def report(self, usable: bool) -> None:
        """Warns of each cause. If nothing else was usable, the first is an error."""
        for cause, (line, remedy) in self._first.items():
            if not usable:
                raise InputError(f"no GEMM of the file is usable: {cause}", remedy, self._path, line)
            more = f" and {self._lines[cause] - 1:,} more" if self._lines[cause] > 1 else ""
            log.warning("%s:%d: skipped this line%s: %s", self._path, line, more, cause)
