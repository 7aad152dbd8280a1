"""Child processes that end with their parent, and leave Ctrl-C to it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

POLL_SECONDS = 0.25


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Ctrl-C waits for the end of the block. A process that starts within it never hears one, even as it loads."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def end_now(status: int = 1) -> NoReturn:
    """Ends this process and all that it started, from any thread."""
    try:
        import psutil

        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
    finally:
        os._exit(status)


def when(condition: Callable[[], bool], action: Callable[[], object]) -> None:
    """Acts once, in a thread of its own, as soon as the condition holds."""

    def watch() -> None:
        while not condition():
            time.sleep(POLL_SECONDS)
        action()

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def forked_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """On leaving it, for whatever reason, running calls finish and waiting ones are dropped."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _serve, (os.getpid(),))
    try:
        with interrupts_held():
            pool.submit(int)  # the first call forks every worker
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _serve(parent: int) -> None:
    when(lambda: os.getppid() != parent, end_now)
