"""The zeroed counters of kernels that share a tile. Work that may run at the same time never gets the same set."""

from __future__ import annotations

import threading

import numpy as np

from gemmsmith.core.kernel import COUNTER_BYTES
from gemmsmith.devices.gpu import Gpu, GraphEnd


class ThreadCounters(threading.local):
    """In host memory, a set for each thread."""

    def __init__(self) -> None:
        self._zeros = np.zeros(COUNTER_BYTES + 255, np.uint8)
        self._address = self._zeros.ctypes.data + 255 & -256

    def __call__(self, stream: int) -> int:
        return self._address


class StreamCounters:
    """Kernels on one stream run in turn, so they share a set.

    A captured graph has its own, since any two may be replayed at once. When it is gone, the next capture gets that
    set, which kernels leave as zeros: so a graph needs no node to clear it, and holds nothing of the caller's pool.
    """

    def __init__(self, gpu: Gpu):
        self._gpu, self._lock = gpu, threading.Lock()
        self._sets: dict[tuple[int, int], int] = {}  # by stream and capture
        self._ends: dict[tuple[int, int], GraphEnd] = {}

    def __call__(self, stream: int) -> int:
        lane = stream, stream and self._gpu.capture_id(stream)  # the default stream cannot be captured
        return self._sets.get(lane) or self._new(lane)

    def _new(self, lane: tuple[int, int]) -> int:
        with self._lock:
            if lane not in self._sets:
                self._sets[lane] = self._for_graph(lane) if lane[1] else self._gpu.zeros(COUNTER_BYTES)
            return self._sets[lane]

    def _for_graph(self, lane: tuple[int, int]) -> int:
        gone = next((other for other, end in self._ends.items() if end.take()), None)
        address = self._sets.pop(gone) if gone else self._gpu.zeros(COUNTER_BYTES)
        self._ends[lane] = self._ends.pop(gone) if gone else GraphEnd()
        self._gpu.signal_end(lane[0], self._ends[lane])
        return address
