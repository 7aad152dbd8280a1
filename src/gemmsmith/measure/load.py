"""How much of the machine other work took while something was timed on the host."""

from __future__ import annotations

import os
import time

import psutil

BUSY = 0.15  # the share of our cores that other work may take unremarked


class Load:
    """It counts from its construction."""

    def __init__(self) -> None:
        self._started, self._taken = time.monotonic(), _taken_by_others()

    def share(self) -> float:
        return max(0.0, _taken_by_others() - self._taken) / (time.monotonic() - self._started)


def _taken_by_others() -> float:
    """Seconds so far, for each core that we may run on, that it gave to other processes or to its hypervisor."""
    cores, times = os.sched_getaffinity(0), psutil.cpu_times(percpu=True)
    used = sum(one.user + one.nice + one.system + one.steal for core, one in enumerate(times) if core in cores)
    return (used - time.process_time()) / len(cores)
