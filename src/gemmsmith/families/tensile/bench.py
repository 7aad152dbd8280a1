"""Checking and timing with Tensile's client: in few starts, with every result journalled and no fault spreading."""

from __future__ import annotations

import json
import logging
import math
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError, InputError
from gemmsmith.core.files import digest
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement, Status, Timing
from gemmsmith.core.problem import Case, Size
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.external import Workshop
from gemmsmith.families.tensile.client import Answer, Cell, ask
from gemmsmith.families.tensile.installation import installation, listed_devices
from gemmsmith.formats.own.journal import Entry, append, read_measurements
from gemmsmith.formats.tensile.dialect import Dialect

__all__ = ["Bench", "find", "listed_devices"]

log = logging.getLogger(__name__)

START_SECONDS, CHECK_SECONDS = 2.0, 0.005  # guesses, for planning: a start of the client, and checking one result
LONGEST_RUN = 60.0  # of one start, by those guesses: a kill loses no more
BELOW_PEAK = 3  # an average candidate's time over the roofline's
WITNESSES = 4  # solutions that must all die on a size for the size to take the blame
EDGE_SIZES = (Size(257, 131, 2, 67), Size(3, 5, 1, 1031), Size(272, 144, 1, 384))
_CLIENTS = ("tensilelite-client", "tensile_client")
_BUILT_IN = ("build_tmp/tensilelite/client", "build/client", "0_Build/client")


class Method(NamedTuple):
    passes: int  # over all sizes and solutions, each giving a sample
    sample_seconds: float
    whole: bool = False  # every element is checked


SCREEN, FINAL, EDGES = Method(2, 3e-4), Method(7, 2e-3), Method(1, 0.0, whole=True)


def find(target: Target, given: str | None) -> Path | None:
    if given and not shutil.which(given):
        raise InputError("this is no program", "Give --prebuilt-client the path of Tensile's client.", given)
    checkout = installation(target.program).generator.parent.parent.parent
    usual = (str(checkout / folder / name) for folder in _BUILT_IN for name in _CLIENTS)
    return next(
        (Path(found).absolute() for name in ([given] if given else usual) if (found := shutil.which(name))), None
    )


class Bench:
    """The client times a slice of one batch's library on a list of sizes, so kernels are grouped that way."""

    def __init__(self, shop: Workshop, client: Path, info: DeviceInfo, journal: Path, ordinal: int):
        self._shop, self._client, self._info, self._journal, self._ordinal = shop, client, info, journal, ordinal
        self._known = read_measurements(journal)
        self._who = digest(client.read_bytes() + repr(replace(info, memory_bytes=0)).encode())
        self._proven: set[Case] = set()  # sizes on which some solution has run to its end
        self._lost: dict[Case, str] = {}  # and those on which none does
        self._dead: set[tuple[Path, int]] = set()
        self._method, self._deadline = SCREEN, math.inf
        self._wanted: Mapping[Case, Sequence[Kernel]] = {}
        self._pending: list[tuple[Sequence[Kernel], Sequence[Case]]] = []  # runs, the next one last

    @property
    def has_run(self) -> bool:
        return bool(self._proven)

    def measure(
        self, wanted: Mapping[Case, Sequence[Kernel]], final: bool = False, deadline: float = math.inf
    ) -> list[Measurement]:
        return self._measure(wanted, FINAL if final else SCREEN, deadline)

    def edge_faults(self, kernels: Sequence[Kernel]) -> dict[Solution, str]:
        problem = self._shop.problem
        sizes = [size if problem.batched else size._replace(batch=1) for size in EDGE_SIZES]
        found = self._measure({Case(size, problem.use_beta): kernels for size in sizes}, EDGES, math.inf)
        faults = (one for one in found if one.status not in (Status.OK, Status.REFUSED))
        return {one.solution: f"{one.case.size}: {one.detail}" for one in faults}

    def _measure(self, wanted: Mapping[Case, Sequence[Kernel]], method: Method, deadline: float) -> list[Measurement]:
        self._wanted, self._method, self._deadline = wanted, method, deadline
        self._pending = [run[1:] for run in sorted(self._runs(), key=lambda run: run[0])][::-1]
        while self._pending:
            self._settle(*self._pending.pop())
        found = (self._recall(case, kernel) for case, kernels in wanted.items() for kernel in kernels)
        return [one for one in found if one]

    def _runs(self) -> Iterator[tuple[int, Sequence[Kernel], Sequence[Case]]]:
        """Cases that want the same slice, under the same epilogue and with launches of a like length, go together.

        Each run has its turn, so that a deadline leaves every case with some times.
        """
        together: dict[tuple[object, ...], list[Case]] = defaultdict(list)
        slices: dict[tuple[object, ...], dict[Kernel, None]] = defaultdict(dict)
        for case, kernels in self._wanted.items():
            missing = sorted((one for one in kernels if not self._recall(case, one)), key=_place)
            for members in _slices(missing, START_SECONDS / self._seconds(case)):
                key = _place(members[0]), _place(members[-1]), replace(case, size=EDGE_SIZES[0]), self._launches(case)
                together[key].append(case)
                slices[key] |= dict.fromkeys(members)
        for kind, cases in together.items():
            members = sorted(slices[kind], key=_place)
            share = min(LONGEST_RUN, (self._deadline - time.monotonic()) / len(together) / 2)
            step = max(WITNESSES, int(share / sum(map(self._seconds, cases))))
            yield from ((at // step, members[at : at + step], cases) for at in range(0, len(members), step))

    def _settle(self, kernels: Sequence[Kernel], cases: Sequence[Case]) -> None:
        """Runs until each pair has a result. After a crash, only the unfinished sizes are run again."""
        cases = [case for case in cases if not all(self._recall(case, one) for one in kernels)]
        kernels = [one for one in kernels if not all(self._recall(case, one) for case in cases)]
        if not kernels or time.monotonic() >= self._deadline:
            return
        parts = self._around_the_dead(kernels)
        if len(parts) == 1:
            answer, dead = self._ask(kernels, cases), len(self._dead)
            if answer.failed is None or time.monotonic() >= self._deadline:
                return
            self._blame(kernels, cases[answer.failed], answer)
            if len(self._dead) == dead and cases[answer.failed] not in self._lost:  # they fail only together
                parts = [kernels[: len(kernels) // 2], kernels[len(kernels) // 2 :]]
        self._pending += [(part, cases) for part in parts]

    def _blame(self, kernels: Sequence[Kernel], case: Case, answer: Answer) -> None:
        """Finds what ended the client on this size: the solution that its log points at, or else by halving."""
        if not self._runs_at_all(case, answer):
            return
        if len(kernels) == 1:
            status = Status.HUNG if answer.ending.status is None else Status.CRASHED
            self._dead.add(_place(kernels[0]))
            self._note([(kernels[0], case, Cell(status, detail=f"the client ends on it: {answer.ending.cause}"))], 0.0)
            return
        at = next((at for at, one in enumerate(kernels) if _place(one)[1] == answer.suspect), None)
        half = len(kernels) // 2
        parts = (
            [kernels[:half], kernels[half:]] if at is None else [kernels[at : at + 1], kernels[:at], kernels[at + 1 :]]
        )
        for part in filter(None, parts):
            if (again := self._ask(part, [case])).failed is not None and time.monotonic() < self._deadline:
                self._blame(part, case, again)

    def _runs_at_all(self, case: Case, answer: Answer) -> bool:
        """A size that is too large, or a client that cannot start, is no solution's fault."""
        alive = [one for one in self._wanted.get(case, ()) if _place(one) not in self._dead]
        for kernel in alive[:: -max(1, math.ceil(len(alive) / WITNESSES))]:
            if case not in self._proven:
                self._ask([kernel], [case])
        if case in self._proven or time.monotonic() >= self._deadline:
            return case in self._proven
        if not self._proven and self._lost:
            raise DeviceError(f"{self._client} times nothing: {answer.ending.cause}")
        self._lost[case] = f"the client ends on this size with any solution: {answer.ending.cause}"
        return False

    def _around_the_dead(self, kernels: Sequence[Kernel]) -> Sequence[Sequence[Kernel]]:
        """A slice takes in what lies between its members, so it must not span one that ends the client."""
        folder, parts = _place(kernels[0])[0], [[kernels[0]]]
        for kernel in kernels[1:]:
            between = range(_place(parts[-1][-1])[1] + 1, _place(kernel)[1])
            if any((folder, index) in self._dead for index in between):
                parts.append([])
            parts[-1].append(kernel)
        return parts

    def _ask(self, kernels: Sequence[Kernel], cases: Sequence[Case]) -> Answer:
        (batch, first), last, started = _place(kernels[0]), _place(kernels[-1])[1], time.monotonic()
        indices = range(first, last + 1)
        answer = ask(self._shop, self._client, batch, cases, indices, self._settings(cases[0]), self._deadline)
        rows = zip(cases, answer.rows, strict=False)
        cells = [(one, case, row[_place(one)[1] - first]) for case, row in rows for one in kernels]
        self._proven.update(cases[: len(answer.rows)])
        self._note(cells, time.monotonic() - started)
        return answer

    def _settings(self, case: Case) -> dict[str, object]:
        """A config's own counts are the least that is done. Tensile's defaults would time one cold launch."""
        given, method = self._shop.order.options, self._method

        def at_least(name: str, count: int) -> int:
            return max(count, given[name]) if isinstance(given.get(name), int) and not method.whole else count

        settings = {
            "device-idx": self._ordinal,
            "num-benchmarks": at_least("NumBenchmarks", method.passes),
            "num-warmups": at_least("NumWarmups", 2),
            "num-enqueues-per-sync": at_least("EnqueuesPerSync", self._launches(case)),
            "num-syncs-per-benchmark": at_least("SyncsPerBenchmark", 1),
            "num-elements-to-validate": -1 if method.whole else given.get("NumElementsToValidate") or 1024,
            "sleep-percent": given.get("SleepPercent", 0),
        }
        if installation(self._shop.target.program).dialect is not Dialect.CLASSIC:
            settings["rotating-buffer-size"] = 0 if method.whole else given.get("RotatingBufferSize", 512)
        return settings

    def _launches(self, case: Case) -> int:
        """To fill a sample: a power of 8, so that sizes share starts."""
        needed = self._method.sample_seconds / self._launch_seconds(case)
        return 8 ** min(2, max(0, round(math.log(max(needed, 1), 8))))

    def _launch_seconds(self, case: Case) -> float:
        return 5e-6 + BELOW_PEAK * floor_seconds(self._shop.problem, case.size, self._shop.target.arch)

    def _seconds(self, case: Case) -> float:
        return self._method.passes * (CHECK_SECONDS + (2 + self._launches(case)) * self._launch_seconds(case))

    def _key(self, kernel: Kernel, case: Case | None = None) -> str:
        """With no case, the key of the kernel's crash or hang."""
        return digest(json.dumps([self._who, kernel.code().sha256, case and [repr(case), self._method]]))[:32]

    def _recall(self, case: Case, kernel: Kernel) -> Measurement | None:
        if death := self._known.get(self._key(kernel)):
            self._dead.add(_place(kernel))
            return replace(death, case=case, solution=kernel.solution, spent=0.0)
        if found := self._known.get(self._key(kernel, case)):
            self._proven.add(case)
            return replace(found, solution=kernel.solution)
        lost = self._lost.get(case)
        return Measurement(case, kernel.solution, Timing.MEASURED, Status.REFUSED, detail=lost) if lost else None

    def _note(self, cells: Sequence[tuple[Kernel, Case, Cell]], seconds: float) -> None:
        entries, problem, final = [], self._shop.problem, self._method is FINAL
        for kernel, case, (status, gflops, detail) in cells:
            if status not in (Status.OK, Status.REFUSED):
                log.warning("%s is left out (%s at %s): %s", kernel.solution.name, status, case.size, detail)
            samples = tuple(case.size.flops(problem) / speed / 1e9 for speed in gflops)
            one = Measurement(
                case, kernel.solution, Timing.MEASURED, status, samples, detail, final, seconds / len(cells)
            )
            key = self._key(kernel, None if status in (Status.CRASHED, Status.HUNG) else case)
            entries.append(Entry(key, problem, self._info, (kernel.code().sha256,), one))
        append(self._journal, entries)
        self._known |= {entry.key: entry.measurement for entry in entries}


def _place(kernel: Kernel) -> tuple[Path, int]:
    return kernel.code().path, int(kernel.code().symbol)


def _slices(kernels: Sequence[Kernel], widest_gap: float) -> list[list[Kernel]]:
    """Kernels in order, parted where timing those between them would cost more than another start."""
    slices: list[list[Kernel]] = []
    for kernel in kernels:
        folder, index = _place(kernel)
        if not slices or (last := _place(slices[-1][-1]))[0] != folder or index - last[1] > 1 + widest_gap:
            slices.append([])
        slices[-1].append(kernel)
    return slices
