"""Runs kernels on edge-case sizes: on the device if there is one, or else in the emulator."""

from __future__ import annotations

import importlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import NoDeviceError, ToolchainError
from gemmsmith.core.kernel import Kernel
from gemmsmith.devices import emulator, open_device
from gemmsmith.devices.base import Device
from gemmsmith.devices.emulator.disassembler import find_disassembler
from gemmsmith.families.isolation import usable_cores
from gemmsmith.families.triton.ordering import exchanging, ordering_fault
from gemmsmith.measure.check import edge_cases
from gemmsmith.measure.worker import Lost, Worker
from gemmsmith.pipeline.progress import Progress

DEVICE_SECONDS, EMULATOR_SECONDS = 60, 600  # for one kernel's sizes, before it is taken to hang
ORDERED = "release and acquire checked"


class Method(StrEnum):
    DEVICE = "on the device"
    EMULATOR = "in the emulator"
    COMPILED = "compiled only"


@dataclass(frozen=True)
class Venue:
    """Where an architecture's kernels can run."""

    method: Method
    detail: str  # the device, or why there is none
    connect: Callable[[], Device] | None = None


@dataclass(frozen=True)
class Verdict:
    kernel: Kernel
    sizes: int  # on which it was run
    fault: str = ""
    ordering: str = ""  # for gfx kernels whose workgroups exchange data


def choose_venue(arch: str, ordinal: int = 0, emulate: bool = False) -> Venue:
    """With `emulate`, a GPU that the emulator can stand in for is left alone."""
    absent = "The emulator was asked for."
    if not (emulate and arch in emulator.ARCHITECTURES):
        connect = partial(open_device, arch, 0 if arch == "host" else ordinal)
        try:
            with closing(Worker(connect)) as worker:
                return Venue(Method.DEVICE, ", ".join(filter(None, (worker.info.name, worker.info.driver))), connect)
        except NoDeviceError as error:
            absent = str(error)
    if arch not in emulator.ARCHITECTURES:
        return Venue(
            Method.COMPILED, f"the emulator does not run {arch}, and there is {absent.removeprefix('there is ')}"
        )
    device = importlib.import_module(f"{emulator.__name__}.device")
    return Venue(Method.EMULATOR, f"decoded by LLVM {find_disassembler(arch).version}", partial(device.Emulator, arch))


def verify_kernels(kernels: Sequence[Kernel], venue: Venue, cores: int = 0) -> list[Verdict]:
    """One verdict a kernel, in order. A crash or a hang costs only that kernel's process."""
    waiting, verdicts, progress = deque(kernels), {}, Progress(f"verifying {venue.method}")

    def work(_: int) -> None:
        for verdict in _verify_in_turn(waiting, venue):
            verdicts[verdict.kernel] = verdict
            progress(len(verdicts), len(kernels))

    count = 1 if venue.method is Method.DEVICE else cores or usable_cores()
    with ThreadPoolExecutor(count) as pool:
        try:
            list(pool.map(work, range(count)))
        finally:
            waiting.clear()
    return [verdicts[kernel] for kernel in kernels]


def _verify_in_turn(waiting: deque[Kernel], venue: Venue) -> Iterator[Verdict]:
    worker, patience = None, DEVICE_SECONDS if venue.method is Method.DEVICE else EMULATOR_SECONDS
    try:
        while kernel := _next(waiting):
            (ordering, fault), sizes = _ordering(kernel), 0
            if venue.connect:
                worker = worker if worker and worker.alive else Worker(venue.connect)
                sizes = len(edge_cases(kernel.problem, kernel.solution))
                fault = _run(worker, kernel, patience) or fault
            yield Verdict(kernel, sizes, fault, ordering)
    finally:
        if worker and worker.alive:
            worker.close()


def _next(waiting: deque[Kernel]) -> Kernel | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


def _run(worker: Worker, kernel: Kernel, patience: float) -> str:
    try:
        return worker.ask("edges", [kernel], patience=patience) or ""
    except Lost as lost:
        return str(lost)


def _ordering(kernel: Kernel) -> tuple[str, str]:
    """What is known of the memory ordering in the compiled code, and any fault in it. No run can prove it."""
    if architecture(kernel.arch).backend != "hip" or not (sharing := exchanging(kernel)):
        return "", ""
    try:
        listings = [find_disassembler(kernel.arch).decode(code.path, kernel.arch) for code in sharing]
    except ToolchainError as error:
        return f"not checked: {error}", ""
    fault = next(filter(None, (ordering_fault("\n".join(one.values()), kernel.arch) for one in listings)), None)
    return ("faulty", fault) if fault else (ORDERED, "")
