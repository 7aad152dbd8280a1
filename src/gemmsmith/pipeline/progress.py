"""A line now and then from a long step. A job's go to its log, where the console reads the last one."""

from __future__ import annotations

import logging
import re
import time
from pathlib import Path

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 2.0
_LINE = re.compile(rb": (\d+) of (\d+), \d+ s$", re.MULTILINE)
_TAIL_BYTES = 2000


class Progress:
    """Called with how much of how much is done. A step that ends within the interval says nothing."""

    def __init__(self, label: str):
        self._label = label
        self._started = self._said = time.monotonic()

    def __call__(self, done: int, total: int = 0) -> None:
        now = time.monotonic()
        if now - self._said >= INTERVAL_SECONDS:
            self._said = now
            log.info("%s: %s, %.0f s", self._label, f"{done} of {total}" if total else done, now - self._started)


def last_progress(path: Path) -> tuple[int, int]:
    """How much of how much a job has done, by its log. Zeros if it has not said."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
            done, total = [(0, 0), *_LINE.findall(file.read())][-1]
    except OSError:
        return 0, 0
    return int(done), int(total)
