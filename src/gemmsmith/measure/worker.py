"""The process that kernels run in, and the handle that watches it. A crash or a hang ends only that process."""

from __future__ import annotations

import math
import mmap
import os
import signal
import struct
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from itertools import count
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError, GemmsmithError
from gemmsmith.core.measurement import Status
from gemmsmith.core.processes import interrupts_held
from gemmsmith.devices.base import Device
from gemmsmith.measure.trials import Trials

PROGRESS = struct.Struct("=qq")  # a step count, and the position of the running kernel or -1; in shared memory
POLL_SECONDS = 0.2
SETUP_SECONDS = 600  # for a step that runs no kernel
GRACE_SECONDS = 1.0
SENT_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Lost(DeviceError):
    """The worker has ended. `culprit` is the position of the kernel that was running, if one was."""

    def __init__(self, detail: str, status: Status, culprit: int | None, sent: bool = False):
        super().__init__(detail)
        self.status, self.culprit = status, culprit
        self.sent = sent  # by a signal that other processes send, so perhaps through no fault of the kernel


class Overdue(Exception):
    """The worker was stopped because its time had run out."""


class Worker:
    """A `Trials` in a process of its own. `connect` is pickled, and opens the device there."""

    def __init__(self, connect: Callable[[], Device], rotating_bytes: int | None = None):
        self._pipe, theirs = Pipe()
        with theirs, tempfile.TemporaryFile() as shared, interrupts_held():
            shared.write(PROGRESS.pack(0, -1))
            shared.flush()
            self._progress = mmap.mmap(shared.fileno(), PROGRESS.size)
            descriptors = theirs.fileno(), shared.fileno()
            # The reference's BLAS would leave threads spinning on the cores that host kernels are timed on.
            environment = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env=os.environ | environment,
            )
        self.info: DeviceInfo = self._exchange((connect, rotating_bytes), SETUP_SECONDS, math.inf)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, method: str, *arguments: Any, patience: float, deadline: float = math.inf) -> Any:
        """Calls a method of `Trials`. A kernel that takes more than `patience` seconds over one step has hung."""
        return self._exchange((method, arguments), patience, deadline)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._pipe.close()

    def _exchange(self, request: tuple, patience: float, deadline: float) -> Any:
        try:
            return self._answer(request, patience, deadline)
        except BaseException:
            self.close()
            raise

    def _answer(self, request: tuple, patience: float, deadline: float) -> Any:
        try:
            self._pipe.send(request)
            self._wait(patience, deadline)
            answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            status = self._process.wait()
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise Lost(f"the worker ended: {cause}", Status.CRASHED, self._culprit(), -status in SENT_SIGNALS) from None
        if isinstance(answer, DeviceError) and self._culprit() is not None:
            raise Lost(str(answer), Status.CRASHED, self._culprit())
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _wait(self, patience: float, deadline: float) -> None:
        """Counts its own polls, not the clock, so that a job that was suspended does not look hung."""
        seen, waited = self._progress[:], 0.0
        while not self._pipe.poll(POLL_SECONDS):
            waited = waited + POLL_SECONDS if self._progress[:] == seen else 0.0
            seen, culprit = self._progress[:], self._culprit()
            if waited > (SETUP_SECONDS if culprit is None else patience):
                raise Lost(f"no answer in {waited:.0f} s", Status.HUNG, culprit)
            if time.monotonic() > deadline + GRACE_SECONDS:
                raise Overdue

    def _culprit(self) -> int | None:
        position = PROGRESS.unpack(self._progress)[1]
        return None if position < 0 else position


def _serve(pipe: Connection, progress: mmap.mmap) -> None:
    steps = count(1)

    def running(position: int | None) -> None:
        PROGRESS.pack_into(progress, 0, next(steps), -1 if position is None else position)

    try:
        connect, rotating_bytes = pipe.recv()
        trials = Trials(connect(), running, rotating_bytes)
        trials.device.synchronize()  # makes the context now, outside any deadline
        pipe.send(trials.device.info)
        while True:
            method, arguments = pipe.recv()
            answer = getattr(trials, method)(*arguments)
            running(None)
            pipe.send(answer)
    except (EOFError, ConnectionError):
        return
    except (GemmsmithError, OSError) as error:
        pipe.send(error)
    except Exception:
        pipe.send(RuntimeError(f"in the worker:\n{traceback.format_exc()}"))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _serve(Connection(int(sys.argv[1])), mmap.mmap(int(sys.argv[2]), PROGRESS.size))
