"""What the worker does on its device: it checks a few kernels on one case, then times those that were right."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial

from gemmsmith.core.errors import DeviceError
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, ProblemType
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families import launcher
from gemmsmith.measure.check import check_edges
from gemmsmith.measure.copies import Copies
from gemmsmith.measure.timing import Effort, Rotation, Timer, interleave, remark

LOADED_OBJECTS = 256
KEPT_CASES = 32
KEPT_HOST_BYTES = 1 << 28
WORKSPACE_SHARE = 0.1  # of the device's memory
HEAT_SECONDS = 2.0  # the most timing that a kill may lose, finals aside


@dataclass
class _Entrant:
    index: int
    kernel: Kernel
    status: Status = Status.OK
    detail: str = ""
    first: float = 0.0  # seconds of the checked call
    spent: float = 0.0
    samples: list[float] = field(default_factory=list)


class Trials:
    """`running` hears the position of each kernel that is about to run, and None when the device is ours again.

    A fault that leaves the device unusable, as any bad access does on a GPU, is raised as DeviceError.
    """

    def __init__(self, device: Device, running: Callable[[int | None], None], rotating_bytes: int | None = None):
        self.device, self._running, self._rotating_bytes = device, running, rotating_bytes
        self._copies: dict[tuple[ProblemType, Case], Copies] = {}
        self._loaded: dict[str, CodeObject] = {}

    def edges(self, kernels: Sequence[Kernel]) -> str | None:
        """The first fault at any kernel's edge sizes."""
        self._keep_loaded(kernels)
        for index, kernel in enumerate(kernels):
            self._running(index)
            if fault := check_edges(self.device, kernel):
                return fault
        return None

    def heat(
        self, kernels: Sequence[Kernel], case: Case, effort: Effort, final: bool, deadline: float, best: float
    ) -> dict[int, Measurement]:
        """Measurements by position, of as many of the kernels as there is time for."""
        started, problem = time.monotonic(), kernels[0].problem
        self._keep_loaded(kernels)
        entrants = [_Entrant(index, kernel) for index, kernel in enumerate(kernels)]
        try:
            self._copies_of(problem, case)
        except DeviceError as error:
            self.device.synchronize()
            for entrant in entrants:
                entrant.status, entrant.detail = Status.REFUSED, str(error)
        else:
            limit = deadline if final else min(deadline, time.monotonic() + HEAT_SECONDS)
            entrants = list(self._admit(entrants, case, effort.sample_seconds, 1 if final else effort.rounds, limit))
            if right := [entrant for entrant in entrants if entrant.status is Status.OK]:
                self._time(right, self._copies_of(problem, case), effort, deadline, best)
            for entrant in right if final else ():
                self._check(entrant, case)  # a race between workgroups may show only on a warm device
        self._running(None)
        done = [entrant for entrant in entrants if entrant.samples or entrant.status is not Status.OK]
        share = (time.monotonic() - started - sum(entrant.spent for entrant in done)) / max(len(done), 1)
        return {entrant.index: _measurement(entrant, case, effort, final, share) for entrant in done}

    def _admit(
        self, entrants: Sequence[_Entrant], case: Case, sample_seconds: float, rounds: int, limit: float
    ) -> Iterator[_Entrant]:
        """Checks kernels in turn, while there is time left to sample those that passed, and one more."""
        costs: list[float] = []
        for entrant in entrants:
            if time.monotonic() + rounds * sum(costs) + (rounds + 1) * max(costs, default=0) > limit:
                return
            self._check(entrant, case)
            if entrant.status is Status.OK:
                costs.append(max(entrant.first, sample_seconds))
            yield entrant

    def _check(self, entrant: _Entrant, case: Case) -> None:
        kernel, info = entrant.kernel, self.device.info
        copies, family = self._copies_of(kernel.problem, case), launcher(kernel.solution.family)
        if reason := family.refusal(kernel.problem, kernel.solution, copies.calls[0]):
            entrant.status, entrant.detail = Status.REFUSED, reason
            return
        needed = family.workspace(kernel.problem, kernel.solution, copies.calls[0], info.compute_units)
        if needed > WORKSPACE_SHARE * info.memory_bytes:
            entrant.status, entrant.detail = Status.REFUSED, f"it needs {needed >> 20} MiB of workspace"
            return
        copies.workspace(needed)
        copies.poison()
        try:
            with self._charged(entrant), closing(self.device.stopwatch(self._launches(kernel, copies, 0))) as watch:
                entrant.first = watch.run()
        except DeviceError as error:
            entrant.status, entrant.detail = Status.CRASHED, str(error)
            self._survive(error)
        else:
            if fault := copies.mismatch():
                entrant.status, entrant.detail = Status.WRONG, fault
        if entrant.status is not Status.OK:
            self._copies.pop((kernel.problem, case)).close()  # it may have written to the inputs

    def _survive(self, error: DeviceError) -> None:
        try:
            self.device.synchronize()
        except DeviceError:
            raise error from None

    def _time(self, entrants: Sequence[_Entrant], copies: Copies, effort: Effort, deadline: float, best: float) -> None:
        if not effort.rounds:
            for entrant in entrants:
                entrant.samples = [entrant.first]
            return
        for entrant in entrants:  # the workspace takes its final size before any launch is planned
            self._launches(entrant.kernel, copies, 0)
        rotation = Rotation(len(copies.calls), graphs=self.device.info.arch != "host")
        rotation.next = 1
        with ExitStack() as stack:
            timers = {}
            for entrant in entrants:
                with self._charged(entrant):
                    timer = self._timer(entrant, copies, rotation, effort)
                stack.callback(timer.close)
                timers[entrant.index] = partial(self._sample, entrant, timer)
            samples = interleave(timers, effort, deadline, best)
        for entrant in entrants:
            entrant.samples = samples[entrant.index]

    def _timer(self, entrant: _Entrant, copies: Copies, rotation: Rotation, effort: Effort) -> Timer:
        launches = cache(partial(self._launches, entrant.kernel, copies))
        return Timer(
            lambda order: self.device.stopwatch([launch for copy in order for launch in launches(copy)]),
            rotation,
            effort.sample_seconds,
            entrant.first,
        )

    def _sample(self, entrant: _Entrant, timer: Timer) -> float:
        with self._charged(entrant):
            return timer()

    @contextmanager
    def _charged(self, entrant: _Entrant) -> Iterator[None]:
        self._running(entrant.index)
        started = time.monotonic()
        yield
        entrant.spent += time.monotonic() - started

    def _launches(self, kernel: Kernel, copies: Copies, copy: int) -> tuple[Launch, ...]:
        family, call = launcher(kernel.solution.family), copies.calls_for(kernel)[copy]
        needed = family.workspace(kernel.problem, kernel.solution, call, self.device.info.compute_units)
        launches = family.launches(kernel, call._replace(workspace=copies.workspace(needed)), self.device)
        return launches if kernel.problem.chained else (launches[0]._replace(dependent=False), *launches[1:])

    def _copies_of(self, problem: ProblemType, case: Case) -> Copies:
        """Recent cases stay on the device, since a search comes back to them."""
        copies = self._copies.pop((problem, case), None)
        if copies is None:
            self._running(None)
            info = self.device.info
            room = (KEPT_HOST_BYTES if info.arch == "host" else info.memory_bytes // 4) - case.size.traffic(problem)
            kept = self._copies
            while kept and (len(kept) >= KEPT_CASES or sum(each.nbytes for each in kept.values()) > room):
                kept.pop(next(iter(kept))).close()
            copies = Copies(self.device, problem, case, self._rotating_bytes)
        self._copies[problem, case] = copies
        return copies

    def _keep_loaded(self, kernels: Sequence[Kernel]) -> None:
        wanted = {code.sha256: code for kernel in kernels for code in kernel.objects}
        self._loaded = {key: code for key, code in self._loaded.items() if key not in wanted} | wanted
        while len(self._loaded) > max(LOADED_OBJECTS, len(wanted)):
            self.device.unload(self._loaded.pop(next(iter(self._loaded))))


def _measurement(entrant: _Entrant, case: Case, effort: Effort, final: bool, share: float) -> Measurement:
    samples = tuple(entrant.samples) if entrant.status is Status.OK else ()
    detail = entrant.detail or remark(samples, effort)
    solution = entrant.kernel.solution
    return Measurement(case, solution, Timing.MEASURED, entrant.status, samples, detail, final, entrant.spent + share)
