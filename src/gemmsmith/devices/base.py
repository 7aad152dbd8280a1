"""The protocol that HIP, CUDA, the host and the emulator share."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.kernel import CodeObject


class Launch(NamedTuple):
    """One kernel launch, with its arguments packed as the kernel expects them in memory."""

    code: CodeObject
    arguments: bytes
    grid: int = 1  # workgroups, in one dimension
    cluster: int = 1  # sm_90: workgroups in a cluster
    dependent: bool = False  # sm_90: may start early, and waits by itself before it touches memory


class Reusable(NamedTuple):
    """A launch whose arguments may be changed between starts."""

    words: array[int]
    start: Callable[[int], None]  # takes the stream


def words_of(packed: bytes) -> array[int]:
    return array("Q", packed + bytes(-len(packed) % 8))


class Stopwatch(Protocol):
    """A fixed sequence of launches, made ready to run with no host work in between."""

    def run(self) -> float:
        """Runs the sequence once, waits, and returns its seconds."""

    def close(self) -> None: ...


class Device(Protocol):
    """Memory is addressed by plain integers. Every failure is a DeviceError."""

    info: DeviceInfo

    def allocate(self, nbytes: int) -> int:
        """Returns an address that is a multiple of 256."""

    def free(self, address: int) -> None: ...

    def upload(self, address: int, data: np.ndarray) -> None:
        """Copies a contiguous array's bytes to the device."""

    def download(self, address: int, nbytes: int) -> np.ndarray:
        """Waits for earlier launches on the default stream, and returns the bytes as uint8."""

    def copy(self, target: int, source: int, nbytes: int) -> None: ...

    def fill(self, address: int, byte: int, nbytes: int) -> None: ...

    def launch(self, launch: Launch, stream: int = 0) -> None:
        """Loads the code object on first use, and starts the kernel."""

    def bind(self, launch: Launch, stream: int = 0) -> Callable[[], None]:
        """A function that does what `launch` does, with as much as possible worked out beforehand."""

    def unload(self, code: CodeObject) -> None:
        """Forgets a code object, so that memory stays flat over many candidates."""

    def synchronize(self) -> None: ...

    def stopwatch(self, launches: Sequence[Launch]) -> Stopwatch: ...

    def close(self) -> None: ...


@runtime_checkable
class Native(Protocol):
    """What a device that runs code objects itself, and so serves programs, has beside."""

    def hold(self, code: CodeObject) -> None:
        """Takes the code object in now, so that its file may go."""

    def reusable(self, launch: Launch) -> Reusable: ...
