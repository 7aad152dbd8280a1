"""Stopwatches over PyTorch calls."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

SLEEP_HERTZ = 2e9  # no GPU's clock is much faster, so a sleep lasts at least as long as was asked
QUEUE_TRIES = 3
PROBE_SECONDS = (0.003, 0.03)  # the second tells a wait from a slow call


def waits(call: Callable[[], Any], place: torch.device) -> bool:
    """Whether a call waits for the GPU, so that it can be neither queued nor captured."""
    with torch.cuda.device(place):
        call()
        for seconds in PROBE_SECONDS:
            torch.cuda._sleep(int(seconds * SLEEP_HERTZ))
            (awake := torch.cuda.Event()).record()
            call()
            waited = awake.query()
            torch.cuda.synchronize()
            if not waited:
                return False
    return True


class WallWatch:
    """The calls as a program makes them, Python included. `before` runs ahead of each, and is not timed."""

    def __init__(self, calls: Sequence[Callable[[], Any]], before: Callable[[], Any] | None = None):
        self._calls, self._before = calls, before

    def run(self) -> float:
        seconds = 0.0
        for call in self._calls:
            if self._before:
                self._before()
            started = time.perf_counter()
            result = call()
            seconds += time.perf_counter() - started
        started = time.perf_counter()
        if getattr(result, "is_cuda", False):
            torch.cuda.synchronize(result.device)
        return seconds + time.perf_counter() - started

    def close(self) -> None:
        self._calls = ()


class QueueWatch:
    """The calls' work on the GPU alone. They queue up behind a kernel that sleeps, so Python's time is left out.

    Unlike a graph, it takes no memory of its own and nothing to set up, which matters over hundreds of sizes.
    """

    def __init__(self, calls: Sequence[Callable[[], Any]], place: torch.device):
        self._calls, self._place = calls, place
        self._lead = 1e-4 + 6e-5 * len(calls)  # seconds that queueing the calls may take

    def run(self) -> float:
        with torch.cuda.device(self._place):
            before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            for _ in range(QUEUE_TRIES):
                started = time.perf_counter()
                torch.cuda._sleep(int(self._lead * SLEEP_HERTZ))
                before.record()
                for call in self._calls:
                    call()
                after.record()
                late, queueing = before.query(), time.perf_counter() - started
                after.synchronize()
                self._lead = min(
                    1.3 * queueing + 5e-5, 4 * self._lead
                )  # a first call may take far longer than the next
                if not late:
                    break
            return before.elapsed_time(after) / 1e3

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
