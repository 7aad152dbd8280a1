"""Checks a layer's contenders, and times them in shuffled rounds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from statistics import median
from types import MappingProxyType

import torch
from torch import Tensor

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.problem import Shape
from gemmsmith.measure.timing import Effort, interleave
from gemmsmith.peers import host
from gemmsmith.peers.tensors.grouped import Grouped
from gemmsmith.peers.tensors.layer import Layer, Side, Turn
from gemmsmith.peers.tensors.linear import Linear
from gemmsmith.peers.tensors.moe import Moe
from gemmsmith.peers.tensors.watches import GraphWatch, WallWatch, waits
from gemmsmith.runtime.library import Library

Calls = Mapping[str, Sequence[Callable[[], Tensor]]]  # each contender's, one for each turn

LAYERS: Mapping[str, Callable[..., Layer]] = MappingProxyType({"linear": Linear, "grouped": Grouped, "moe": Moe})
ON_GPU, FEWEST = Effort(7, cutoff=math.inf, noise=0.01), Effort(3, cutoff=math.inf, noise=math.inf)
GRAPH_CALLS, GRAPH_SECONDS = 32, 2e-3  # a graph holds so many calls, unless fewer fill this time
OTHER_WORK = "other work"
ROWS_ON_HOST = 8  # that are checked; a GPU checks all


class TensorContest:
    """Called as a GpuContest is. It keeps the last weights, since the counts of a range come one after another."""

    def __init__(self, library: Library, warm: bool = False):
        self._library, self._warm = library, warm and library.arch == "host"
        self._layers: dict[tuple, Layer] = {}

    def __call__(self, shape: Shape, notes: list[str], wanted_by: float, deadline: float) -> dict[str, list[float]]:
        size = shape.case.size
        key = shape.problem, replace(shape.case, size=size._replace(n=1))
        try:
            if key not in self._layers:
                self._layers.clear()
                self._layers[key] = LAYERS[shape.problem.op](self._library, shape, self._warm)
            layer = self._layers[key]
            sides = {"ours": layer.ours} | {f"peer: {name}": side for name, side in layer.peers().items()}
            return timed(self._library, checked(layer, layer.turns(size.n), sides, notes), notes, wanted_by, deadline)
        except torch.OutOfMemoryError:
            raise UnsupportedError("the operands do not fit in the device's memory") from None


def checked(layer: Layer, turns: Sequence[Turn], sides: Mapping[str, Side], notes: list[str]) -> Calls:
    """The calls of the sides whose result is right. `notes` is told of the others."""
    count, right = len(turns[-1].x), {}
    sampled = torch.arange(count) if layer.place.type == "cuda" else torch.linspace(0, count - 1, ROWS_ON_HOST)
    rows = sampled.long().unique().to(layer.place)
    expected = layer.expected(turns[-1], rows)
    sizes = expected.norm(dim=1).clamp(min=expected.norm(dim=1).mean())
    rounding = torch.finfo(torch.bfloat16 if layer.problem.mac_a is not layer.problem.a else layer.dtype).eps
    allowed = max(2 * rounding, 8 * torch.finfo(torch.float32).eps * math.sqrt(layer.case.size.k))
    for name, side in sides.items():
        try:
            calls = [side(turn) for turn in turns]
            error = float(((calls[-1]()[rows].to(layer.wide) - expected).norm(dim=1) / sizes).max())
        except UnsupportedError as refusal:
            notes.append(refusal.cause)
        except RuntimeError as refusal:
            notes.append(f"{name} was not timed, since it refuses: {str(refusal).strip().splitlines()[0][:200]}")
        else:
            if error <= allowed:
                right[name] = calls
            else:
                notes.append(f"{name} was not timed, since a row is wrong by {error:.2g}, and {allowed:.2g} is allowed")
    return right


def timed(
    library: Library, calls: Calls, notes: list[str], wanted_by: float = math.inf, deadline: float = math.inf
) -> dict[str, list[float]]:
    """Seconds for each call, one figure a round.

    In a graph the calls run back to back. "serial" is then ours with a kernel of PyTorch's before each call, which
    leaves dependent launch nothing of ours to overlap, less that kernel's own time.
    """
    if not calls:
        return {}
    if library.arch == "host":
        torch.set_num_threads(library.info.compute_units)
        started = time.monotonic()
        for own in calls.values():
            own[0]()
        return host.in_rounds(calls, time.monotonic() - started, wanted_by, deadline)
    with torch.cuda.device(library.ordinal), ExitStack() as stack:
        stack.callback(torch.cuda.empty_cache)  # a capture cannot take back what earlier graphs held
        waiting = [name for name, own in calls.items() if waits(own[0], torch.device("cuda", library.ordinal))]
        if waiting:
            notes.append(f"{waiting[0]} waits for the device, so no graph was used, and the times include Python's")
        elif "ours" in calls:
            other = torch.ones(1, device="cuda").zero_
            calls = {**calls, "serial": [partial(_after, other, call) for call in calls["ours"]], OTHER_WORK: [other]}
        timers = {name: _timer(own, WallWatch if waiting else GraphWatch, stack) for name, own in calls.items()}
        samples = interleave(timers, ON_GPU, wanted_by)
        if min(map(len, samples.values())) < FEWEST.rounds:
            samples = interleave(timers, FEWEST, deadline)
    if between := samples.pop(OTHER_WORK, None):
        samples["serial"] = [seconds - median(between) for seconds in samples["serial"]]
    return {name: own for name, own in samples.items() if own}


def _after(other: Callable[[], Tensor], call: Callable[[], Tensor]) -> Tensor:
    other()
    return call()


def _timer(calls: Sequence[Callable[[], Tensor]], kind: Callable, stack: ExitStack) -> Callable[[], float]:
    """Every sample takes all the turns."""
    WallWatch(calls).run()
    repeats = min(math.ceil(GRAPH_CALLS / len(calls)), math.ceil(GRAPH_SECONDS / WallWatch(calls).run()))
    watch = stack.enter_context(closing(kind([*calls] * repeats)))
    return lambda: watch.run() / (repeats * len(calls))
