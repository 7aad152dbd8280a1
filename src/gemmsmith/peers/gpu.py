"""Times a library against a peer on a GPU: in graphs, on the same rotating operands, in shuffled rounds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from statistics import median
from typing import cast

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import ProblemType, Shape
from gemmsmith.devices.base import Launch
from gemmsmith.devices.gpu import Gpu, GraphStopwatch
from gemmsmith.families import launcher
from gemmsmith.measure.copies import Copies
from gemmsmith.measure.timing import SCREEN, Effort, Rotation, Timer, interleave
from gemmsmith.peers.cublaslt import CublasLt
from gemmsmith.peers.pytorch import Enqueue, TorchPeer, in_steps
from gemmsmith.runtime.library import Library

CONTEST = Effort(rounds=21, sample_seconds=2e-3, cutoff=math.inf, noise=0.01)
FEWEST = Effort(rounds=3, cutoff=math.inf, noise=math.inf)
HEURISTIC_CANDIDATES = 16
STEP_ROUNDINGS = 6  # to D's type, that a peer may make between the kernels of one layer


class GpuContest:
    """Called with a shape, it gives each contender's samples in seconds, and says in `notes` why one is missing.

    ours: the library's choice, each call behind another of ours.
    serial: the same without dependent launch, where it uses that.
    peer: its default kernel. Where its users have several ways, each has a name that starts so.
    best_peer: with `heuristics`, the fastest of the kernels that cuBLASLt's heuristic offers.
    """

    def __init__(self, library: Library, heuristics: bool = False):
        self._library, self._gpu, self._heuristics = library, cast(Gpu, library.device), heuristics
        self._torch = TorchPeer(library.ordinal)
        self._lt = CublasLt(self._gpu) if architecture(library.arch).backend == "cuda" else None

    def peer_name(self, peer: str) -> str:
        return "cuBLASLt" if peer == "cublaslt" else self._torch.name(peer)

    def close(self) -> None:
        if self._lt:
            self._lt.close()

    def __call__(
        self, shape: Shape, peer: str, notes: list[str], wanted_by: float, deadline: float
    ) -> dict[str, list[float]]:
        """The rounds end at `wanted_by` if the fewest fit before it, and at `deadline` in any case."""
        with closing(_Track(self._gpu, shape)) as track:
            contenders, stepped = {}, in_steps(shape.problem, track.operands.calls[0])
            for side, roundings in ((self._ours, 0), (partial(self._peers, peer), STEP_ROUNDINGS * stepped)):
                try:
                    for name, enqueue in side(shape.problem, track):
                        if fault := track.fault(enqueue, roundings):
                            notes.append(f"{name} was not timed, since it is wrong: {fault}")
                        else:
                            contenders[name] = enqueue
                except UnsupportedError as error:
                    notes.append(error.cause)
            return track.race(contenders, CONTEST, wanted_by, deadline)

    def _ours(self, problem: ProblemType, track: _Track) -> Iterator[tuple[str, Enqueue]]:
        first = track.operands.calls[0]
        kernel = self._library.select(problem, first)
        workspace = track.operands.workspace(self._library.workspace(kernel, first))

        @cache
        def launches(call: Call) -> tuple[Launch, ...]:
            return launcher(kernel.solution.family).launches(kernel, call._replace(workspace=workspace), self._gpu)

        def enqueue(call: Call, stream: int, serial: bool = False) -> None:
            for launch in launches(call):
                self._gpu.launch(launch._replace(dependent=False) if serial else launch, stream)

        yield "ours", enqueue
        if any(launch.dependent for launch in launches(first)):
            yield "serial", partial(enqueue, serial=True)

    def _peers(self, peer: str, problem: ProblemType, track: _Track) -> Iterator[tuple[str, Enqueue]]:
        first = track.operands.calls[0]
        fusable = not (problem.gated or (problem.op == "linear" and first.beta and first.activation))
        if self._lt and peer == "cublaslt":
            if not fusable:
                raise UnsupportedError("cuBLASLt has no gate, and adds no residual after an activation")
            yield "peer", self._lt.candidates(problem, first, 1)[0]
        else:
            yield from self._torch.contenders(peer, problem, track.operands.calls).items()
        if self._lt and self._heuristics and fusable:
            right: dict[str, Enqueue] = {}
            for enqueue in self._lt.candidates(problem, first, HEURISTIC_CANDIDATES):
                with suppress(UnsupportedError):
                    right |= {} if track.fault(enqueue) else {str(len(right)): enqueue}
            if samples := track.race(right, SCREEN):
                yield "best_peer", right[min(samples, key=lambda name: median(samples[name]))]


class _Track:
    """One shape's operands, on which contenders are checked and timed."""

    def __init__(self, gpu: Gpu, shape: Shape):
        self._gpu, self.operands = gpu, Copies(gpu, shape.problem, shape.case)
        self._rotation = Rotation(len(self.operands.calls), graphs=True)
        self.close = self.operands.close

    def fault(self, enqueue: Enqueue, roundings: int = 0) -> str | None:
        self.operands.poison()
        enqueue(self.operands.calls[0], self._gpu.timing_stream.value or 0)
        self._gpu.synchronize()
        return self.operands.mismatch(roundings)

    def race(
        self, contenders: dict[str, Enqueue], effort: Effort, wanted_by: float = math.inf, deadline: float = math.inf
    ) -> dict[str, list[float]]:
        with ExitStack() as stack:
            timers: dict[str, Callable[[], float]] = {}
            for name, enqueue in contenders.items():
                timer = Timer(partial(self._graph, enqueue), self._rotation, effort.sample_seconds)
                timers[name] = stack.enter_context(closing(timer))
            samples = interleave(timers, effort, wanted_by)
            short = any(len(own) < FEWEST.rounds for own in samples.values())
            return interleave(timers, FEWEST, deadline) if short else samples

    def _graph(self, enqueue: Enqueue, copies: Sequence[int]) -> GraphStopwatch:
        def record(stream: int) -> None:
            for copy in copies:
                enqueue(self.operands.calls[copy], stream)

        return GraphStopwatch(self._gpu, record)
