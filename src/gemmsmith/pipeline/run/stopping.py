"""Ctrl-C, or the death of the command above it, ends a run and its jobs at once. The next run goes on from there."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import psutil

from gemmsmith.core.processes import end_now, interrupts_held, when

PARENT = "GEMMSMITH_PARENT"  # the environment variable with the id of the process that this one must not outlive
INTERRUPTED = 130
CANCEL_SECONDS = 30


def follow_parent(stop: Callable[[], object] = end_now) -> None:
    if not (pid := os.environ.pop(PARENT, "")):
        return

    def gone() -> bool:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        return True

    when(gone, stop)


def lead_jobs() -> None:
    """The jobs that this process starts on its own machine end with it."""
    os.environ[PARENT] = str(os.getpid())


def run_snakemake(command: Sequence[str]) -> int:
    """It hears Ctrl-C only once it has read the Snakefile, since it would print a traceback before."""
    follow_parent(lambda: os._exit(1))  # Snakemake then cancels what it has queued on a cluster
    process = None
    try:
        with interrupts_held():
            process = subprocess.Popen(command, env=os.environ | {PARENT: str(os.getpid())})
        return process.wait()
    except KeyboardInterrupt:
        if process:
            process.send_signal(signal.SIGINT)
            process.wait()
        raise


def stop_on_request(workflow: Any) -> None:
    """In Snakemake's main process. Its jobs are deaf to Ctrl-C, so none of them reports it as a failure."""
    from snakemake.shell import shell

    stopping = threading.Lock()

    def stop(*_: object) -> None:
        if stopping.acquire(blocking=False):
            _stop(workflow)

    follow_parent(stop)
    shell.prefix("set -eu; trap '' INT; ")
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


def _stop(workflow: Any) -> NoReturn:
    try:
        if workflow.scheduler and workflow.non_local_exec:
            cancelling = threading.Thread(target=workflow.scheduler._executor.cancel, daemon=True)
            cancelling.start()
            cancelling.join(CANCEL_SECONDS)
        os.write(2, b"\ngemmsmith: stopped. The same command goes on from here.\n")
    finally:
        end_now(INTERRUPTED)
