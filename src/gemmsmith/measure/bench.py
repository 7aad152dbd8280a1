"""The benchmark client: kernels are checked, then timed, in a worker process; what is journalled is never retaken."""

from __future__ import annotations

import json
import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError
from gemmsmith.core.files import digest
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, Size
from gemmsmith.devices import open_device
from gemmsmith.devices.base import Device
from gemmsmith.families import launcher, nominal_call
from gemmsmith.formats.own.journal import Entry, append, read_measurements
from gemmsmith.formats.own.records import plain
from gemmsmith.measure.timing import SCREEN, Effort
from gemmsmith.measure.worker import Lost, Overdue, Worker

log = logging.getLogger(__name__)

SALT = "0.1.0"  # of every key. Change it only when times taken before no longer compare with those taken now
HEAT = 8  # kernels that are screened in the same rounds
SLOWEST_HOST, SLOWEST_GPU = 2e8, 2e10  # flops a second under which a kernel is taken to hang
FINAL_SAMPLES = 3  # a final that a deadline cuts shorter than this decides nothing
EDGES = Case(Size(0, 0, 0, 0))  # stands for a kernel's edge sizes in the journal


class Bench:
    """A context manager over one device and one journal. The kernels of one call share a problem type.

    rotating_bytes: how much the copies of the operands fill; by default twice the last cache.
    max_workspace: a kernel that needs more bytes than this for a case is refused.
    hang_seconds: how long a kernel may take on top of what its size needs.
    connect: a picklable function that opens the device, in place of `arch` and `ordinal`.
    """

    def __init__(
        self,
        arch: str,
        journal: Path,
        ordinal: int = 0,
        *,
        rotating_bytes: int | None = None,
        max_workspace: int | None = None,
        hang_seconds: float = 10.0,
        connect: Callable[[], Device] | None = None,
    ):
        self._journal, self._rotating_bytes, self._hang_seconds = journal, rotating_bytes, hang_seconds
        self._max_workspace = max_workspace
        self._connect = connect or partial(open_device, arch, ordinal)
        self._known = read_measurements(journal)
        self._killed: set[Kernel] = set()
        self._worker = Worker(self._connect, rotating_bytes)
        self.info: DeviceInfo = self._worker.info
        self._device = _spelling(replace(self.info, memory_bytes=0))
        self.taken: list[Measurement] = []  # what this bench has added to the journal

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *exception: object) -> None:
        self._worker.close()
        if noisy := sum(each.final and each.detail.startswith("noisy") for each in self.taken):
            log.warning(
                "%d final timings stayed noisy when retaken. Is other work using the %s?", noisy, self.info.name
            )

    def measure(
        self,
        case: Case,
        kernels: Iterable[Kernel],
        effort: Effort = SCREEN,
        final: bool = False,
        deadline: float = math.inf,
        beat: float = math.inf,
    ) -> list[Measurement]:
        """One measurement a kernel, in order, but none for those that `deadline` (monotonic) left no time for.

        `beat` is the case's best time so far, for the effort's cutoff. Finalists all run in the same rounds, and
        are reused only as the same set. A kernel that has crashed or hung, on any case, is not run again.
        """
        kernels = list(dict.fromkeys(kernels))
        found = {kernel: refusal for kernel in kernels if (refusal := self._oversized(kernel, case))}
        keys = self._keys(case, [kernel for kernel in kernels if kernel not in found], effort, final)
        found |= self._recall(case, keys, final)
        pending = [kernel for kernel in kernels if kernel not in found]
        while pending and time.monotonic() < deadline:
            heat = pending if final else pending[:HEAT]
            best = min([beat, *(each.seconds or math.inf for each in found.values())])
            try:
                results = self._heat(heat, case, effort, final, deadline, best)
            except Lost as lost:
                results = self._blame(lost, heat, case)
            except Overdue:
                break
            else:
                if not results:
                    break
                deadline = -math.inf if final else deadline  # a final is run once
            self._note(results, keys)
            found |= results
            pending = [kernel for kernel in pending if kernel not in results]
        return [found[kernel] for kernel in kernels if kernel in found]

    def known(
        self, case: Case, kernels: Iterable[Kernel], effort: Effort = SCREEN, final: bool = False
    ) -> list[Measurement]:
        """What `measure` would take from the journal."""
        return self.measure(case, kernels, effort, final, -math.inf)

    def edge_fault(self, kernel: Kernel) -> str | None:
        """What goes wrong at small sizes around the kernel's tile, where its whole output is checked, or None."""
        keys = {kernel: self._key(kernel, "edges")}
        found = self._recall(EDGES, keys, False)
        while not found:
            started = time.monotonic()
            try:
                fault = self._ask("edges", [kernel], patience=10 * self._hang_seconds)
            except Lost as lost:
                found = self._blame(lost, [kernel], EDGES)
            else:
                status, spent = Status.WRONG if fault else Status.OK, time.monotonic() - started
                outcome = Measurement(EDGES, kernel.solution, Timing.MEASURED, status, detail=fault or "", spent=spent)
                found = {kernel: outcome}
            self._note(found, keys)
        return found[kernel].detail or None

    def _oversized(self, kernel: Kernel, case: Case) -> Measurement | None:
        detail = over_workspace(kernel, case, self.info.compute_units, self._max_workspace)
        return Measurement(case, kernel.solution, Timing.MEASURED, Status.REFUSED, detail=detail) if detail else None

    def _heat(
        self, kernels: Sequence[Kernel], case: Case, effort: Effort, final: bool, deadline: float, best: float
    ) -> dict[Kernel, Measurement]:
        problem = kernels[0].problem
        slowest = SLOWEST_HOST if self.info.arch == "host" else SLOWEST_GPU
        patience = self._hang_seconds + case.size.flops(problem) / slowest
        answer = self._ask("heat", kernels, case, effort, final, deadline, best, patience=patience, deadline=deadline)
        results = {kernels[position]: measurement for position, measurement in answer.items()}
        enough = min(FINAL_SAMPLES, effort.rounds)
        if final and (len(results) < len(kernels) or any(0 < len(each.samples) < enough for each in results.values())):
            return {kernel: each for kernel, each in results.items() if each.status is not Status.OK}
        return results

    def _ask(self, method: str, *arguments: Any, **limits: float) -> Any:
        if not self._worker.alive:
            self._worker.close()
            self._worker = Worker(self._connect, self._rotating_bytes)
        return self._worker.ask(method, *arguments, **limits)

    def _blame(self, lost: Lost, kernels: Sequence[Kernel], case: Case) -> dict[Kernel, Measurement]:
        """The failure of the kernel that was running. One whose worker was killed from outside gets a second try."""
        if lost.culprit is None:
            raise DeviceError(f"the benchmark stopped while no kernel was running: {lost}") from None
        kernel = kernels[lost.culprit]
        if lost.sent and kernel not in self._killed:
            self._killed.add(kernel)
            return {}
        return {kernel: Measurement(case, kernel.solution, Timing.MEASURED, lost.status, detail=str(lost))}

    def _keys(self, case: Case, kernels: Sequence[Kernel], effort: Effort, final: bool) -> dict[Kernel, str]:
        rivals = sorted(map(self._key, kernels)) if final else None
        method = digest(json.dumps([plain(case), effort.rounds, effort.sample_seconds, self._rotating_bytes, rivals]))
        return {kernel: self._key(kernel, method) for kernel in kernels}

    def _key(self, kernel: Kernel, method: str = "") -> str:
        """With no method, the key of the kernel's crash or hang."""
        code = [each.sha256 + f":{each.abi}" * (each.abi > 1) for each in kernel.objects]
        parts = [SALT, self._device, _spelling(kernel.problem), _spelling(kernel.solution), *code, method]
        return digest("\n".join(parts))[:32]

    def _recall(self, case: Case, keys: Mapping[Kernel, str], final: bool) -> dict[Kernel, Measurement]:
        found = {}
        for kernel, key in keys.items():
            if key in self._known:
                found[kernel] = self._known[key]
            elif fault := self._known.get(self._key(kernel)):
                elsewhere = replace(fault, case=case, detail=f"on another size: {fault.detail}", spent=0.0)
                found[kernel] = fault if fault.case == case else elsewhere
        if final and len(found) < len(keys):
            found = {kernel: each for kernel, each in found.items() if each.status is not Status.OK}
        return found

    def _note(self, results: Mapping[Kernel, Measurement], keys: Mapping[Kernel, str]) -> None:
        """Journals results. A refusal is left out unless a final needs it: free memory, for one, may change."""
        entries = []
        for kernel, result in results.items():
            if result.status not in (Status.OK, Status.REFUSED):
                log.warning("%s is left out (%s): %s", kernel.solution.name, result.status, result.detail)
            if result.status is not Status.REFUSED or result.final:
                key = self._key(kernel) if result.status in (Status.CRASHED, Status.HUNG) else keys[kernel]
                code = tuple(each.sha256 for each in kernel.objects)
                entries.append(Entry(key, kernel.problem, self.info, code, result))
        append(self._journal, entries)
        self._known |= {entry.key: entry.measurement for entry in entries}
        self.taken += [entry.measurement for entry in entries]


def over_workspace(kernel: Kernel, case: Case, compute_units: int, limit: int | None) -> str | None:
    """Why MaxWorkspaceSize rules the kernel out, or None."""
    if limit is None:
        return None
    call = nominal_call(kernel.problem, case.size, case.reads_c)
    needed = launcher(kernel.solution.family).workspace(kernel.problem, kernel.solution, call, compute_units)
    return f"it needs {needed} bytes of workspace, and MaxWorkspaceSize is {limit}" if needed > limit else None


@lru_cache(maxsize=1 << 14)
def _spelling(value: object) -> str:
    return json.dumps(plain(value))
