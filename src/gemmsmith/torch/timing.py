"""Stopwatches over PyTorch calls."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor


class WallWatch:
    """The calls as a program makes them, Python included."""

    def __init__(self, calls: Sequence[Callable[[], Tensor]]):
        self._calls = calls

    def run(self) -> float:
        started = time.perf_counter()
        for call in self._calls:
            result = call()
        if result.is_cuda:
            torch.cuda.synchronize(result.device)
        return time.perf_counter() - started

    def close(self) -> None:
        self._calls = ()


class GraphWatch:
    """The calls' work on the GPU alone, replayed as a graph."""

    def __init__(self, calls: Sequence[Callable[[], Tensor]]):
        self._place, self._graph = calls[0]().device, torch.cuda.CUDAGraph()
        torch.cuda.synchronize(self._place)
        with torch.cuda.stream(_capture_stream(self._place)):
            calls[0]()  # sets up for this stream what cannot be set up in a capture
            torch.cuda.synchronize(self._place)
            self._graph.capture_begin()
            try:
                for call in calls:
                    call()
            finally:
                self._graph.capture_end()

    def run(self) -> float:
        with torch.cuda.device(self._place):
            before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            self._graph.replay()  # keeps the GPU busy while the timed replay is submitted
            before.record()
            self._graph.replay()
            after.record()
            after.synchronize()
            return before.elapsed_time(after) / 1e3

    def close(self) -> None:
        self._graph.reset()


@cache
def _capture_stream(place: torch.device) -> torch.cuda.Stream:
    """One for all captures, since the vendor's library keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream(place)
