"""The binding to NVIDIA's driver API."""

from __future__ import annotations

import ctypes
import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from types import MappingProxyType
from typing import NamedTuple

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import DeviceError, NoDeviceError
from gemmsmith.core.kernel import CodeObject
from gemmsmith.devices.base import Launch, Reusable, words_of
from gemmsmith.devices.gpu import Gpu

SYMBOLS = MappingProxyType(
    {
        "allocate": "cuMemAlloc_v2",
        "free": "cuMemFree_v2",
        "upload": "cuMemcpyHtoD_v2",
        "download": "cuMemcpyDtoH_v2",
        "copy": "cuMemcpyDtoD_v2",
        "fill": "cuMemsetD8_v2",
        "load": "cuModuleLoadData",
        "function": "cuModuleGetFunction",
        "unload": "cuModuleUnload",
        "synchronize": "cuCtxSynchronize",
        "stream": "cuStreamCreate",
        "wait_stream": "cuStreamSynchronize",
        "event": "cuEventCreate",
        "record": "cuEventRecord",
        "elapsed": "cuEventElapsedTime",
        "destroy_event": "cuEventDestroy_v2",
        "begin_capture": "cuStreamBeginCapture_v2",
        "end_capture": "cuStreamEndCapture",
        "instantiate": "cuGraphInstantiateWithFlags",
        "launch_graph": "cuGraphLaunch",
        "destroy_graph": "cuGraphDestroy",
        "destroy_instance": "cuGraphExecDestroy",
        "capture_info": "cuStreamGetCaptureInfo",
        "captured_graph": "cuStreamGetCaptureInfo_v2",
        "user_object": "cuUserObjectCreate",
        "give_to_graph": "cuGraphRetainUserObject",
        "exchange_capture_mode": "cuThreadExchangeStreamCaptureMode",
        "fill_async": "cuMemsetD8Async",
        "destroy_stream": "cuStreamDestroy_v2",
    }
)
OLDEST_DRIVER = 12040  # cuFuncGetParamInfo
MULTIPROCESSOR_COUNT, L2_CACHE_SIZE, CAPABILITY_MAJOR, CAPABILITY_MINOR = 16, 38, 75, 76
MAX_DYNAMIC_SHARED = 8
CLUSTER_DIMENSION, PROGRAMMATIC_SERIALIZATION = 4, 6
RECORD_EXTERNAL = 1
L2_PROMOTION_256 = 3
MAP_TYPES = MappingProxyType({1: 0, 2: 1, 4: 2, 8: 4})  # by an element's bytes
MAP_SWIZZLES = (0, 32, 64, 128)
LAUNCH_CONFIG = struct.Struct("=7I4xQQI4x")
STREAM_WORD = 4  # of a launch's configuration
LAUNCH_ATTRIBUTE = struct.Struct("=I4x3I52x")


class Function(NamedTuple):
    handle: c_void_p
    offsets: tuple[int, ...]
    nbytes: int


class Cuda(Gpu):
    def __init__(self, library: ctypes.CDLL, ordinal: int):
        super().__init__(library, SYMBOLS)
        self.ordinal = ordinal
        self._device, self._context = c_int(), c_void_p()
        version, memory, name = c_int(), c_size_t(), ctypes.create_string_buffer(256)
        self.call("cuInit", 0)
        self.call("cuDriverGetVersion", byref(version))
        driver = f"CUDA {version.value // 1000}.{version.value % 1000 // 10}"
        if version.value < OLDEST_DRIVER:
            raise DeviceError(f"the driver offers {driver}, and 12.4 or newer is needed")
        self.call("cuDeviceGet", byref(self._device), ordinal)
        self.call("cuDeviceGetName", name, len(name), self._device)
        self.call("cuDeviceTotalMem_v2", byref(memory), self._device)
        self.info = DeviceInfo(
            arch=f"sm_{self._attribute(CAPABILITY_MAJOR)}{self._attribute(CAPABILITY_MINOR)}",
            name=name.value.decode(),
            compute_units=self._attribute(MULTIPROCESSOR_COUNT),
            cache_bytes=self._attribute(L2_CACHE_SIZE),
            memory_bytes=memory.value,
            driver=driver,
        )

    def _attribute(self, which: int) -> int:
        value = c_int()
        self.call("cuDeviceGetAttribute", byref(value), which, self._device)
        return value.value

    def error_text(self, status: int) -> str:
        text = c_char_p()
        self._library.cuGetErrorString(status, byref(text))
        return f"{(text.value or b'unknown error').decode()} (CUDA error {status})"

    def current(self) -> AbstractContextManager[None]:
        if not self._context:  # made on first use: it takes a second, and probing needs none
            self.call("cuDevicePrimaryCtxRetain", byref(self._context), self._device)
        found = c_void_p()
        self._library.cuCtxGetCurrent(byref(found))
        return nullcontext() if found.value == self._context.value else self._pushed()

    @contextmanager
    def _pushed(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self._library.cuCtxPopCurrent_v2(byref(c_void_p()))

    def prepare(self, function: c_void_p, code: CodeObject) -> Function:
        self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, code.shared)
        sizes, size = list[int](), c_size_t()
        while not self._library.cuFuncGetParamInfo(function, c_size_t(len(sizes)), byref(c_size_t()), byref(size)):
            sizes.append(size.value)
        return Function(function, *laid_out(sizes))

    def reusable(self, launch: Launch) -> Reusable:
        function, words = self.load(launch.code), words_of(launch.arguments)
        config, pointers, attributes = _pack(function, launch, words.buffer_info()[0])
        arguments = c_void_p(config.buffer_info()[0]), function.handle, pointers, None
        found, ours, run = c_void_p(), self._context.value, self._library.cuLaunchKernelEx
        current, into_found = self._library.cuCtxGetCurrent, byref(found)

        def start(stream: int, _pointed_at: tuple = (words, attributes)) -> None:
            config[STREAM_WORD] = stream
            current(into_found)
            if found.value == ours:  # as in any thread that runs PyTorch on this GPU
                status = run(*arguments)
            else:
                with self.current():
                    status = run(*arguments)
            if status:
                raise DeviceError(f"cuLaunchKernelEx failed: {self.error_text(status)}")

        return Reusable(words, start)

    def mark_in_graph(self, event: c_void_p, stream: c_void_p) -> bool:
        with self.current():
            self.call("cuEventRecordWithFlags", event, stream, RECORD_EXTERNAL)
        return True

    def tensor_map(
        self,
        address: int,
        itemsize: int,
        shape: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle: int,
    ) -> bytes:
        """A 128-byte TMA descriptor, to be packed by value at a multiple of 64 bytes. Out of bounds reads as zero.

        `shape` and `box` count elements, the contiguous dimension first. `strides` counts bytes, and leaves that
        dimension out. The address and the strides are multiples of 16. `swizzle` is 0, 32, 64 or 128 bytes.
        """
        rank, space = len(shape), ctypes.create_string_buffer(256)
        offset = -ctypes.addressof(space) % 128
        with self.current():
            self.call(
                "cuTensorMapEncodeTiled",
                byref(space, offset),
                MAP_TYPES[itemsize],
                rank,
                c_void_p(address),
                array("Q", shape).tobytes(),
                array("Q", [*strides, 0]).tobytes(),
                array("I", box).tobytes(),
                array("I", [1] * rank).tobytes(),
                0,
                MAP_SWIZZLES.index(swizzle),
                L2_PROMOTION_256,
                0,
            )
        return space.raw[offset : offset + 128]


def laid_out(sizes: Iterable[int]) -> tuple[tuple[int, ...], int]:
    """Where each argument lies in the packed bytes, and their end. Its size's largest power of two, to 64, aligns it.

    The offsets that the driver reports will not do, since they count from a base that is not 64-byte aligned.
    """
    offsets, end = [], 0
    for size in sizes:
        offsets.append(end + -end % min(size & -size, 64))
        end = offsets[-1] + size
    return tuple(offsets), end


def _pack(function: Function, launch: Launch, base: int) -> tuple[array[int], bytes, array[int]]:
    """The launch's configuration, pointers to its arguments at `base`, and the attributes that the first points at."""
    code = launch.code
    if len(launch.arguments) < function.nbytes:
        raise DeviceError(f"{code.symbol} takes {function.nbytes} bytes of arguments, not {len(launch.arguments)}")
    listed = [LAUNCH_ATTRIBUTE.pack(CLUSTER_DIMENSION, launch.cluster, 1, 1)] if launch.cluster > 1 else []
    listed += [LAUNCH_ATTRIBUTE.pack(PROGRAMMATIC_SERIALIZATION, 1, 0, 0)] if launch.dependent else []
    attributes = words_of(b"".join(listed))
    geometry = launch.grid, 1, 1, code.threads, 1, 1, code.shared
    config = words_of(LAUNCH_CONFIG.pack(*geometry, 0, attributes.buffer_info()[0] if listed else 0, len(listed)))
    return config, array("Q", [base + offset for offset in function.offsets]).tobytes(), attributes


def connect(ordinal: int = 0) -> Cuda:
    try:
        return Cuda(ctypes.CDLL("libcuda.so.1"), ordinal)
    except (OSError, DeviceError) as error:
        raise NoDeviceError(
            f"no NVIDIA GPU {ordinal}: {error}. Check the driver with nvidia-smi, and CUDA_VISIBLE_DEVICES."
        ) from None
