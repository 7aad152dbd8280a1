"""The processor that this program runs on, as a device: memory from numpy, kernels from shared objects."""

from __future__ import annotations

import ctypes
import os
import platform
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError, InputError
from gemmsmith.core.isa import INSTRUCTION_SETS, VECTOR_BYTES, runs
from gemmsmith.core.kernel import CodeObject
from gemmsmith.devices.base import Launch, Reusable, words_of

ALIGNMENT = 256
USUAL_CACHE_BYTES = 32 << 20  # where the system does not say
FAILURES = {  # by what a launch returns: see kernels/cpu/plan.h
    1: "the host kernel could not allocate its scratch memory",
    3: "the host kernel uses instructions that this processor lacks. Tune here.",
}
MATRIX_REQUEST = (158, 0x1023, 18)  # arch_prctl, ARCH_REQ_XCOMP_PERM, and the state of the matrix registers


@cache
def best_isa() -> str:
    """The last instruction set that the processor and the system support, with all those before it."""
    # numpy asks the processor itself, and so is right under an emulator too, but does not know every feature.
    known = {name.lower(): present for name, present in __cpu_features__.items()}
    listed = _cpu_info().get("flags", "").split()

    def has(name: str) -> bool:
        return all(known.get(one.replace("_", ""), one in listed) for one in INSTRUCTION_SETS[name].features)

    *_, before, best = ["", *takewhile(has, INSTRUCTION_SETS)]
    return before if best == "amx" and ctypes.CDLL(None).syscall(*map(ctypes.c_long, MATRIX_REQUEST)) else best


def require_success(status: int) -> None:
    if status:
        raise DeviceError(FAILURES.get(status, f"the host kernel returned {status}"))


def host_isa() -> str:
    """The instruction set to build for: the best, unless GEMMSMITH_ISA names a narrower one."""
    best = best_isa()
    wanted = os.environ.get("GEMMSMITH_ISA", "").strip().lower() or best
    usable = [isa for isa in INSTRUCTION_SETS if runs(best, isa)]
    if wanted not in usable:
        raise InputError(f"GEMMSMITH_ISA is {wanted!r}", f"This processor runs {', '.join(usable)}.")
    return wanted


def describe() -> DeviceInfo:
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return DeviceInfo("host", _processor_name(), threads, _last_cache_bytes(), memory, isa=host_isa())


@cache
def _cpu_info() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    first = path.read_text().partition("\n\n")[0] if path.exists() else ""
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}


def _processor_name() -> str:
    """Virtual machines give one name to many generations, so the family and model numbers are part of it."""
    fields = _cpu_info()
    numbers = f" (family {fields['cpu family']}, model {fields['model']})" if "cpu family" in fields else ""
    return fields.get("model name", platform.machine()) + numbers


@cache
def _last_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip().rstrip("K")) << 10 for size in sizes), default=USUAL_CACHE_BYTES)


class Objects:
    """Shared objects by content, so that equal copies in several folders share one pool of threads."""

    def __init__(self) -> None:
        self._loaded: dict[str, ctypes.CDLL] = {}

    def load(self, code: CodeObject) -> ctypes.CDLL:
        if code.sha256 not in self._loaded:
            try:
                library = ctypes.CDLL(str(code.path.absolute()))
                width = ctypes.c_int.in_dll(library, "gemmsmith_vector_bytes").value
            except (OSError, ValueError) as error:
                raise DeviceError(f"cannot load {code.path}: {error}") from None
            if width > VECTOR_BYTES[best_isa()]:
                raise DeviceError(f"{code.path} needs {8 * width}-bit vectors, which this processor lacks. Tune here.")
            self._loaded[code.sha256] = library
        return self._loaded[code.sha256]

    def address(self, code: CodeObject) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self.load(code), code.symbol))


@cache
def objects() -> Objects:
    """The process's shared objects. None is ever unloaded: the pool's threads run inside one."""
    return Objects()


class HostStopwatch:
    """The launches of one data type, run back to back by the driver with no Python in between."""

    def __init__(self, launches: Sequence[Launch]):
        self._run = objects().load(launches[0].code).gemmsmith_launch_all
        self._arguments = b"".join(launch.arguments for launch in launches), ctypes.c_size_t(len(launches))

    def run(self) -> float:
        start = time.perf_counter()
        failed = self._run(*self._arguments)
        seconds = time.perf_counter() - start
        require_success(failed)
        return seconds

    def close(self) -> None:
        """Holds nothing to release."""


class HostDevice:
    def __init__(self) -> None:
        self.info = describe()
        self._blocks: dict[int, np.ndarray] = {}

    def allocate(self, nbytes: int) -> int:
        try:
            block = np.empty(nbytes + ALIGNMENT, np.uint8)
        except MemoryError:
            raise DeviceError(f"cannot allocate {nbytes >> 20} MiB") from None
        address = -(-block.ctypes.data // ALIGNMENT) * ALIGNMENT
        self._blocks[address] = block
        return address

    def free(self, address: int) -> None:
        del self._blocks[address]

    def upload(self, address: int, data: np.ndarray) -> None:
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def download(self, address: int, nbytes: int) -> np.ndarray:
        data = np.empty(nbytes, np.uint8)
        ctypes.memmove(data.ctypes.data, address, nbytes)
        return data

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def fill(self, address: int, byte: int, nbytes: int) -> None:
        ctypes.memset(address, byte, nbytes)

    def launch(self, launch: Launch, stream: int = 0) -> None:
        self.bind(launch)()

    def bind(self, launch: Launch, stream: int = 0) -> Callable[[], None]:
        return partial(self.reusable(launch).start, stream)

    def reusable(self, launch: Launch) -> Reusable:
        entry, words = getattr(objects().load(launch.code), launch.code.symbol), words_of(launch.arguments)
        arguments = (ctypes.c_char * len(launch.arguments)).from_buffer(words)

        def start(stream: int) -> None:
            if failed := entry(arguments):
                require_success(failed)

        return Reusable(words, start)

    def hold(self, code: CodeObject) -> None:
        with suppress(DeviceError):  # a call that needs it will say why it does not load
            objects().load(code)

    def unload(self, code: CodeObject) -> None:
        """Keeps it: a handful of small objects serve every solution."""

    def synchronize(self) -> None:
        """A launch has ended when it returns."""

    def stopwatch(self, launches: Sequence[Launch]) -> HostStopwatch:
        return HostStopwatch(launches)

    def close(self) -> None:
        self._blocks.clear()


def connect(ordinal: int = 0) -> HostDevice:
    """There is one host, whatever the ordinal."""
    return HostDevice()
