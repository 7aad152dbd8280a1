"""A line now and then from a long stage."""

from __future__ import annotations

import logging
import time

log = logging.getLogger(__name__)

INTERVAL_SECONDS = 5.0


class Progress:
    """Called with how much of how much is done. A stage that ends within the interval says nothing."""

    def __init__(self, label: str):
        self._label = label
        self._started = self._said = time.monotonic()

    def __call__(self, done: int, total: int = 0) -> None:
        now = time.monotonic()
        if now - self._said >= INTERVAL_SECONDS:
            self._said = now
            log.info("%s: %s, %.0f s", self._label, f"{done} of {total}" if total else done, now - self._started)
