"""The GPU client that HIP and CUDA share. HIP's module API mirrors CUDA's driver API, so bindings are thin."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from ctypes import byref, c_float, c_int, c_size_t, c_ubyte, c_ulonglong, c_void_p
from functools import cached_property, partial
from typing import Any

import numpy as np

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError
from gemmsmith.core.kernel import CodeObject
from gemmsmith.devices.base import Launch, Reusable

CAPTURE_RELAXED = 2  # other threads may allocate while a graph is captured
NON_BLOCKING = 1
NO_DESTRUCTOR_SYNC, MOVE_REFERENCE = 1, 1
SEMAPHORE_BYTES = 128


class GraphEnd:
    """A semaphore that the driver posts, from a thread of its own and with no Python, when a graph is gone.

    Its memory is never freed, since a graph may outlive whatever captured it.
    """

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._libc.malloc.restype = c_void_p
        self.post, self.semaphore = self._libc.sem_post, c_void_p(self._libc.malloc(c_size_t(SEMAPHORE_BYTES)))
        self._libc.sem_init(self.semaphore, 0, 0)

    def take(self) -> bool:
        """True once for each graph that has ended."""
        return not self._libc.sem_trywait(self.semaphore)


class Gpu(ABC):
    """A Device on one of the two runtimes. `symbols` maps each operation used here to the runtime's function."""

    info: DeviceInfo

    def __init__(self, library: ctypes.CDLL, symbols: Mapping[str, str]):
        self._library = library
        self._symbols = symbols
        self._loaded: dict[str, tuple[c_void_p, Any, bytes]] = {}
        self._held: dict[str, bytes] = {}

    @abstractmethod
    def current(self) -> AbstractContextManager[None]:
        """Makes this device the calling thread's, and then puts the caller's own back."""

    @abstractmethod
    def error_text(self, status: int) -> str: ...

    @abstractmethod
    def reusable(self, launch: Launch) -> Reusable:
        """Its start switches to this device only where the thread is on another."""

    def prepare(self, function: c_void_p, code: CodeObject) -> Any:
        """Runs once on a newly loaded function."""
        return function

    def mark_in_graph(self, event: c_void_p, stream: c_void_p) -> bool:
        """Records a timing event as a node of the graph being captured, where the runtime can."""
        return False

    def call(self, symbol: str, *arguments: Any) -> None:
        status = getattr(self._library, symbol)(*arguments)
        if status:
            raise DeviceError(f"{symbol} failed: {self.error_text(status)}")

    def do(self, operation: str, *arguments: Any) -> None:
        with self.current():
            self.call(self._symbols[operation], *arguments)

    def make(self, operation: str, *arguments: Any) -> c_void_p:
        """Runs an operation whose first argument receives a handle."""
        handle = c_void_p()
        self.do(operation, byref(handle), *arguments)
        return handle

    def allocate(self, nbytes: int) -> int:
        return self.make("allocate", c_size_t(max(nbytes, 1))).value or 0

    def free(self, address: int) -> None:
        self.do("free", c_void_p(address))

    def upload(self, address: int, data: np.ndarray) -> None:
        if data.nbytes:
            self.do("upload", c_void_p(address), c_void_p(data.ctypes.data), c_size_t(data.nbytes))

    def download(self, address: int, nbytes: int) -> np.ndarray:
        data = np.empty(nbytes, np.uint8)
        if nbytes:
            self.do("download", c_void_p(data.ctypes.data), c_void_p(address), c_size_t(nbytes))
        return data

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            self.do("copy", c_void_p(target), c_void_p(source), c_size_t(nbytes))

    def fill(self, address: int, byte: int, nbytes: int) -> None:
        if nbytes:
            self.do("fill", c_void_p(address), c_ubyte(byte), c_size_t(nbytes))

    def hold(self, code: CodeObject) -> None:
        if code.sha256 not in self._held:
            self._held[code.sha256] = code.path.read_bytes()

    def load(self, code: CodeObject) -> Any:
        if code.sha256 not in self._loaded:
            image = self._held.get(code.sha256) or code.path.read_bytes()  # kept: a runtime may read it at a launch
            module = self.make("load", image)
            function = self.make("function", module, code.symbol.encode())
            with self.current():
                self._loaded.setdefault(code.sha256, (module, self.prepare(function, code), image))
        return self._loaded[code.sha256][1]

    def launch(self, launch: Launch, stream: int = 0) -> None:
        self.reusable(launch).start(stream)

    def bind(self, launch: Launch, stream: int = 0) -> Callable[[], None]:
        return partial(self.launch, launch, stream)

    def capture_id(self, stream: int) -> int:
        """A number that is unique to the graph being captured on this stream; 0 when none is."""
        status, number = c_int(), c_ulonglong()
        self.call(self._symbols["capture_info"], c_void_p(stream), byref(status), byref(number))
        return number.value if status.value else 0

    def signal_end(self, stream: int, end: GraphEnd) -> None:
        """Posts `end` once the graph being captured on this stream, and every instance of it, has run and is gone."""
        graph = c_void_p()
        self.do("captured_graph", c_void_p(stream), byref(c_int()), byref(c_ulonglong()), byref(graph), None, None)
        token = self.make("user_object", end.semaphore, end.post, 1, NO_DESTRUCTOR_SYNC)
        self.do("give_to_graph", graph, token, 1, MOVE_REFERENCE)

    def zeros(self, nbytes: int) -> int:
        """Allocates and clears memory at once, in a way that is allowed while this thread captures a graph."""
        mode = c_int(CAPTURE_RELAXED)
        self.do("exchange_capture_mode", byref(mode))
        try:
            address, stream = self.allocate(nbytes), self.make("stream", NON_BLOCKING)
            self.do("fill_async", c_void_p(address), c_ubyte(0), c_size_t(nbytes), stream)
            self.do("wait_stream", stream)
            self.do("destroy_stream", stream)
        finally:
            self.do("exchange_capture_mode", byref(mode))
        return address

    def unload(self, code: CodeObject) -> None:
        if loaded := self._loaded.pop(code.sha256, None):
            self.do("unload", loaded[0])

    def synchronize(self) -> None:
        self.do("synchronize")

    @cached_property
    def timing_stream(self) -> c_void_p:
        """A stream of our own, since the default one cannot be captured. It waits for the default one's work."""
        return self.make("stream", 0)

    def stopwatch(self, launches: Sequence[Launch]) -> GraphStopwatch:
        for launch in launches:
            self.load(launch.code)

        def enqueue(stream: int) -> None:
            for launch in launches:
                self.launch(launch, stream)

        return GraphStopwatch(self, enqueue)

    def close(self) -> None:
        while self._loaded:
            self.do("unload", self._loaded.popitem()[1][0])


class GraphStopwatch:
    """Whatever `enqueue` puts on a stream, captured as a graph and timed between two events."""

    def __init__(self, gpu: Gpu, enqueue: Callable[[int], None]):
        self._gpu, self._stream = gpu, gpu.timing_stream
        self._before, self._after = gpu.make("event", 0), gpu.make("event", 0)
        graph = c_void_p()
        gpu.do("begin_capture", self._stream, CAPTURE_RELAXED)
        try:
            self._marked = gpu.mark_in_graph(self._before, self._stream)
            enqueue(self._stream.value or 0)
            gpu.mark_in_graph(self._after, self._stream)
        finally:
            gpu.do("end_capture", self._stream, byref(graph))
        self._graph = gpu.make("instantiate", graph, c_ulonglong(0))
        gpu.do("destroy_graph", graph)

    def run(self) -> float:
        gpu, milliseconds = self._gpu, c_float()
        if not self._marked:
            gpu.do("record", self._before, self._stream)
        gpu.do("launch_graph", self._graph, self._stream)
        if not self._marked:
            gpu.do("record", self._after, self._stream)
        gpu.do("wait_stream", self._stream)
        gpu.do("elapsed", byref(milliseconds), self._before, self._after)
        return milliseconds.value / 1e3

    def close(self) -> None:
        self._gpu.do("destroy_instance", self._graph)
        self._gpu.do("destroy_event", self._before)
        self._gpu.do("destroy_event", self._after)
