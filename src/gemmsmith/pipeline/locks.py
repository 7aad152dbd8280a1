"""Locks that the system frees when their holder dies, so that a killed run never needs unlocking."""

from __future__ import annotations

import fcntl
import logging
import os
import threading
import time
import uuid
from pathlib import Path
from typing import IO

from gemmsmith.core.files import write_atomically
from gemmsmith.pipeline.tree import OutputTree

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25


def hold(path: Path, waiting_for: str, mode: int = fcntl.LOCK_EX) -> IO[str]:
    """Waits for the lock, and holds it until the returned file is closed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+")
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        log.warning("waiting for %s", waiting_for)
        fcntl.flock(file, mode)
    return file


def claim(tree: OutputTree) -> tuple[IO[str], str]:
    """Takes the output folder, once the jobs that outlived an earlier run have left it. Gives the lock and a token."""
    lock = hold(tree.state / "run.lock", f"another run that is using {tree.root.resolve()}")
    token = uuid.uuid4().hex
    write_atomically(tree.state / "token", token)
    hold(tree.state / "jobs.lock", "the jobs of an interrupted run to stop").close()
    return lock, token


def enlist(tree: OutputTree, token: str) -> IO[str]:
    """Counts this process as a job of the run with this token, and ends it as soon as another run takes over."""

    def leave_if_superseded() -> None:
        try:
            superseded = (tree.state / "token").read_text() != token
        except OSError:  # a network file system may lose sight of a file that is being replaced
            return
        if superseded:
            os._exit(1)

    def watch() -> None:
        while True:
            time.sleep(POLL_SECONDS)
            leave_if_superseded()

    lock = hold(tree.state / "jobs.lock", "a new run to take the folder", fcntl.LOCK_SH)
    leave_if_superseded()
    threading.Thread(target=watch, daemon=True).start()
    return lock
