"""Runs compilers in parallel processes, so that one that crashes or hangs costs one source."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import TypeVar

from gemmsmith.core.processes import forked_pool

Item = TypeVar("Item")
Result = TypeVar("Result")


class Crash:
    """Stands for the result of a call that ended its process, or ran out of time."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_isolated(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int, seconds: int
) -> Iterator[tuple[Item, Result | Crash]]:
    """Each item with its result, as they finish. 0 workers means one a core. An exception is raised here."""
    workers = min(workers or usable_cores(), usable_cores())
    pending = list(items)
    while pending:
        lost: list[Item] = []
        yield from _attempt(function, pending, workers, seconds, lost)
        # A dead worker takes the pool with it. Calls start in order, so the culprit is among the first lost.
        suspects, pending = lost[:workers], lost[workers:]
        for item in suspects:
            guilty: list[Item] = []
            yield from _attempt(function, [item], 1, seconds, guilty)
            if guilty:
                yield item, Crash()


def _attempt(
    function: Callable[[Item], Result], items: list[Item], workers: int, seconds: int, lost: list[Item]
) -> Iterator[tuple[Item, Result]]:
    finished = set()
    # The pool may break while calls are still being submitted.
    with suppress(BrokenProcessPool), forked_pool(min(workers, len(items))) as pool:
        futures = {pool.submit(_timed, function, item, seconds): index for index, item in enumerate(items)}
        for future in as_completed(futures):
            if not isinstance(future.exception(), BrokenProcessPool):
                finished.add(futures[future])
                yield items[futures[future]], future.result()
    lost.extend(item for index, item in enumerate(items) if index not in finished)


def _timed(function: Callable[[Item], Result], item: Item, seconds: int) -> Result:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # ends the process even inside native code
    signal.alarm(seconds)
    try:
        return function(item)
    finally:
        signal.alarm(0)
