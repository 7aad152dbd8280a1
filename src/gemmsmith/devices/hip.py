"""The binding to AMD's HIP runtime, version 6 or newer."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from itertools import product
from pathlib import Path
from types import MappingProxyType

from gemmsmith.core.arch import DeviceInfo, bare_name
from gemmsmith.core.errors import DeviceError, NoDeviceError
from gemmsmith.devices.base import Launch, Reusable, words_of
from gemmsmith.devices.gpu import Gpu

SYMBOLS = MappingProxyType(
    {
        "allocate": "hipMalloc",
        "free": "hipFree",
        "upload": "hipMemcpyHtoD",
        "download": "hipMemcpyDtoH",
        "copy": "hipMemcpyDtoD",
        "fill": "hipMemsetD8",
        "fill_async": "hipMemsetD8Async",
        "load": "hipModuleLoadData",
        "function": "hipModuleGetFunction",
        "unload": "hipModuleUnload",
        "synchronize": "hipDeviceSynchronize",
        "stream": "hipStreamCreateWithFlags",
        "wait_stream": "hipStreamSynchronize",
        "destroy_stream": "hipStreamDestroy",
        "event": "hipEventCreateWithFlags",
        "record": "hipEventRecord",
        "elapsed": "hipEventElapsedTime",
        "destroy_event": "hipEventDestroy",
        "begin_capture": "hipStreamBeginCapture",
        "end_capture": "hipStreamEndCapture",
        "capture_info": "hipStreamGetCaptureInfo",
        "captured_graph": "hipStreamGetCaptureInfo_v2",
        "user_object": "hipUserObjectCreate",
        "give_to_graph": "hipGraphRetainUserObject",
        "exchange_capture_mode": "hipThreadExchangeStreamCaptureMode",
        "instantiate": "hipGraphInstantiateWithFlags",
        "launch_graph": "hipGraphLaunch",
        "destroy_graph": "hipGraphDestroy",
        "destroy_instance": "hipGraphExecDestroy",
    }
)
LIBRARY_VARIABLE = "GEMMSMITH_HIP_LIBRARY"
LIBRARY_NAMES = ("libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6")
VISIBILITY_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
KERNEL_DRIVER = Path("/dev/kfd")
OLDEST_MAJOR = 6  # the layout of hipDeviceProp_t, and the attributes' numbers, date from it
PROPERTIES_BYTES, ARCH_NAME_OFFSET = 1472, 1160
L2_CACHE_SIZE, MULTIPROCESSOR_COUNT, WARP_SIZE = 19, 63, 87
BUFFER_POINTER, BUFFER_SIZE, END = 1, 2, 3
# HIP reports one die's L2, and not the Infinity Cache behind it, which rotating buffers must also overflow.
INFINITY_CACHE_MIB = MappingProxyType({"gfx942": 256, "gfx950": 256, "gfx1100": 96, "gfx1151": 32, "gfx1201": 64})


class Hip(Gpu):
    """The runtime itself applies the visible-devices variables, and lists each partition as a device."""

    def __init__(self, library: ctypes.CDLL, ordinal: int):
        super().__init__(library, SYMBOLS)
        self.ordinal = ordinal
        library.hipGetErrorString.restype = c_char_p
        major, minor, patch = self._version()
        if major < OLDEST_MAJOR:
            raise DeviceError(f"the runtime is HIP {major}.{minor}, and {OLDEST_MAJOR}.0 or newer is needed")
        count, memory, properties = c_int(), c_size_t(), ctypes.create_string_buffer(PROPERTIES_BYTES)
        self.call("hipGetDeviceCount", byref(count))
        if not 0 <= ordinal < count.value:
            raise DeviceError(f"HIP sees {count.value}, numbered from 0")
        self.call("hipGetDevicePropertiesR0600", properties, ordinal)
        self.call("hipDeviceTotalMem", byref(memory), ordinal)
        arch = bare_name(ctypes.string_at(byref(properties, ARCH_NAME_OFFSET)).decode())
        paired = self._attribute(WARP_SIZE) == 32  # on RDNA, HIP counts pairs of compute units
        self.info = DeviceInfo(
            arch=arch,
            name=properties.value.decode() or arch,
            compute_units=self._attribute(MULTIPROCESSOR_COUNT) * (2 if paired else 1),
            cache_bytes=max(self._attribute(L2_CACHE_SIZE), INFINITY_CACHE_MIB.get(arch, 0) << 20),
            memory_bytes=memory.value,
            driver=f"HIP {major}.{minor}.{patch}",
        )

    def _version(self) -> tuple[int, int, int]:
        version = c_int()
        self.call("hipRuntimeGetVersion", byref(version))
        return version.value // 10_000_000, version.value // 100_000 % 100, version.value % 100_000

    def _attribute(self, which: int) -> int:
        value = c_int()
        self.call("hipDeviceGetAttribute", byref(value), which, self.ordinal)
        return value.value

    def error_text(self, status: int) -> str:
        self._library.hipGetLastError()  # clears it, or PyTorch's next check would report it as its own
        return f"{self._library.hipGetErrorString(status).decode()} (HIP error {status})"

    @contextmanager
    def current(self) -> Iterator[None]:
        callers = c_int()
        self.call("hipGetDevice", byref(callers))
        if callers.value == self.ordinal:
            yield
            return
        self.call("hipSetDevice", self.ordinal)
        try:
            yield
        finally:
            self._library.hipSetDevice(callers)

    def reusable(self, launch: Launch) -> Reusable:
        code, words, size = launch.code, words_of(launch.arguments), c_size_t(len(launch.arguments))
        if launch.grid * code.threads >= 1 << 32:
            raise DeviceError(f"HIP cannot launch {launch.grid} workgroups of {code.threads}: that is 2^32 threads")
        extra = (c_void_p * 5)(BUFFER_POINTER, words.buffer_info()[0], BUFFER_SIZE, ctypes.addressof(size), END)
        on, found, run = c_void_p(), c_int(-1), self._library.hipModuleLaunchKernel
        arguments = self.load(code), launch.grid, 1, 1, code.threads, 1, 1, code.shared, on, None, extra
        current, into_found = self._library.hipGetDevice, byref(found)

        def start(stream: int, _pointed_at: tuple = (words, size)) -> None:
            on.value = stream
            current(into_found)
            if found.value == self.ordinal:
                status = run(*arguments)
            else:
                with self.current():
                    status = run(*arguments)
            if status:
                raise DeviceError(f"hipModuleLaunchKernel failed: {self.error_text(status)}")

        return Reusable(words, start)


def connect(ordinal: int = 0) -> Hip:
    library = _runtime()
    try:
        return Hip(library, ordinal)
    except DeviceError as error:
        raise NoDeviceError(f"no AMD GPU {ordinal}: {error}. {_advice()}") from None


def rocm_wheel() -> list[Path]:
    """The root of a ROCm that pip installed, if there is one. A PyTorch of that kind carries no runtime of its own."""
    found = importlib.util.find_spec("_rocm_sdk_core")
    return [Path(folder) for folder in (found and found.submodule_search_locations) or ()]


def _runtime() -> ctypes.CDLL:
    """A process must have one runtime, since streams belong to it: the one that is loaded, or else PyTorch's."""
    if chosen := os.environ.get(LIBRARY_VARIABLE):
        try:
            return ctypes.CDLL(chosen)
        except OSError as error:
            raise NoDeviceError(f"{LIBRARY_VARIABLE} names no HIP runtime that loads: {error}") from None
    torch = importlib.util.find_spec("torch")
    folders = [Path(torch.origin).with_name("lib")] if torch and torch.origin else []
    folders += [*(root / "lib" for root in rocm_wheel()), Path()]
    folders += [Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib"), Path(sys.prefix, "lib")]
    broken = []
    for mode, folder, name in product((os.RTLD_NOLOAD, os.RTLD_LOCAL), folders, LIBRARY_NAMES):
        try:
            return ctypes.CDLL(str(folder / name), mode)  # a bare name is looked for on the loader's path
        except OSError as error:
            if mode == os.RTLD_LOCAL and (folder / name).exists():
                broken.append(f"{folder / name} does not load: {error}")
    if broken:
        raise NoDeviceError(f"no AMD GPU: {broken[0]}. Put the libraries that it needs on LD_LIBRARY_PATH.")
    raise NoDeviceError(
        f"no AMD GPU: the HIP runtime, {LIBRARY_NAMES[0]}, was not found. "
        f"Install ROCm {OLDEST_MAJOR} or newer, or set ROCM_PATH or {LIBRARY_VARIABLE}."
    )


def _advice() -> str:
    if limits := [f"{name}={os.environ[name]!r}" for name in VISIBILITY_VARIABLES if name in os.environ]:
        return f"What it sees is limited by {' and '.join(limits)}."
    if KERNEL_DRIVER.exists() and not os.access(KERNEL_DRIVER, os.R_OK | os.W_OK):
        return f"You may not use {KERNEL_DRIVER}: join its group, usually `render`."
    return f"Check with rocminfo; a container needs {KERNEL_DRIVER} and /dev/dri."
