"""Timing in this process: calls that take operand copies in turn, and shuffled rounds over several contenders."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from gemmsmith.core.measurement import noise_of
from gemmsmith.devices.base import Stopwatch

Key = TypeVar("Key", bound=Hashable)

SHORTEST_CALL = 8e-6  # a sample of shorter calls is left shorter: capturing each costs more than running it
RETAKES = 2


@dataclass(frozen=True)
class Effort:
    """How carefully contenders are timed."""

    rounds: int = 3  # samples of each
    sample_seconds: float = 2e-4  # short calls are repeated to fill a sample
    cutoff: float = 1.3  # one whose fastest sample is this many times the best gets no more samples
    noise: float = 0.03  # a median with a larger standard error gets `rounds` more samples, up to RETAKES times


SCREEN = Effort()
ONCE = Effort(rounds=0)  # the checked call is the only sample
FINAL = Effort(rounds=11, sample_seconds=2e-3, cutoff=math.inf, noise=0.01)


class Rotation:
    """Which copy of the operands has gone unused for longest. Contenders that share operands share one.

    graphs: the stopwatches are a GPU's, whose first run costs a microsecond or two more for each launch.
    """

    def __init__(self, copies: int, graphs: bool = False):
        self.copies, self.graphs, self.next = copies, graphs, 0


class Timer:
    """Called, it takes one sample and returns the seconds of one call.

    `stopwatch` makes a stopwatch over one call on each of the listed copies. `estimate` is a first call's seconds,
    where one has been run. Construction warms up, and finds how many calls fill a sample.
    """

    def __init__(
        self,
        stopwatch: Callable[[Sequence[int]], Stopwatch],
        rotation: Rotation,
        sample_seconds: float,
        estimate: float = 0.0,
    ):
        self._stopwatch, self._rotation = stopwatch, rotation
        self._watches: dict[int, Stopwatch] = {}
        self._calls = 1
        estimate = estimate or self()
        for _ in range(2):  # a first call is slow, so the count is corrected once
            calls = math.ceil(sample_seconds / max(estimate, SHORTEST_CALL))
            if calls < 2 * self._calls:
                break
            self.close()
            self._calls = calls
            estimate = self()
        while rotation.graphs and self._calls > 1 and len(self._watches) < rotation.copies // self._calls:
            self()

    def __call__(self) -> float:
        rotation, copies = self._rotation, self._rotation.copies
        parts = max(1, copies // self._calls)
        part = -(-rotation.next * parts // copies) % parts
        start, stop = part * copies // parts, (part + 1) * copies // parts
        order = [*range(start, stop)] * max(1, round(self._calls / copies))
        if part not in self._watches:
            self._watches[part] = self._stopwatch(order)
        rotation.next = stop
        return self._watches[part].run() / len(order)

    def close(self) -> None:
        while self._watches:
            self._watches.popitem()[1].close()


def interleave(
    timers: Mapping[Key, Callable[[], float]],
    effort: Effort = FINAL,
    deadline: float = math.inf,
    best: float = math.inf,
) -> dict[Key, list[float]]:
    """Samples of every timer, one a round and in a new order each round, so that drift falls on all alike.

    No round starts that would end after `deadline`, on the monotonic clock. `best` is a time to beat from elsewhere.
    """
    samples: dict[Key, list[float]] = {key: [] for key in timers}
    running, shuffler = list(timers), random.Random(0)
    costs = dict.fromkeys(timers, 0.0)
    for done in range(effort.rounds * (1 + RETAKES)):
        if done and done % effort.rounds == 0:
            noisy = [key for key in running if noise_of(samples[key]) > effort.noise]
            running = running if noisy and effort.cutoff == math.inf else noisy  # a race goes on with everyone
        if not running or time.monotonic() + sum(costs[key] for key in running) > deadline:
            break
        shuffler.shuffle(running)
        for key in running:
            started = time.monotonic()
            if 0 < (sample := timers[key]()) < math.inf:
                samples[key].append(sample)
                best = min(best, sample)
            costs[key] = time.monotonic() - started
        running = [key for key in running if min(samples[key], default=0) <= effort.cutoff * best]
    return samples


def remark(samples: Sequence[float], effort: Effort) -> str:
    """What a reader of these samples should know about their noise."""
    if (noise := noise_of(samples)) > effort.noise:
        return f"noisy: the median of {len(samples)} samples is uncertain by {noise:.1%}"
    return f"retaken for noise: {len(samples)} samples" if len(samples) > max(effort.rounds, 1) else ""
