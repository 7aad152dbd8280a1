"""What the HIP test double does: each device is an emulator, and a clock counts made-up milliseconds.

Like the real runtime it runs work late, at a wait, ties handles to a device, and stays failed after a kernel's fault.
HIP_DOUBLE_DEVICES lists the devices as `name with features/compute units`.
"""

import ctypes
import itertools
import os
import struct
import sys
import tempfile
import traceback
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint64
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from gemmsmith.core.arch import bare_name
from gemmsmith.core.errors import DeviceError
from gemmsmith.core.files import digest
from gemmsmith.core.kernel import CodeObject
from gemmsmith.devices.base import Launch
from gemmsmith.devices.emulator.code_object import read_executable
from gemmsmith.devices.emulator.device import Emulator

NAME = b"HIP test double (its times are made up)"
MEMORY_BYTES = 2 << 20  # so that the sizes which would take the emulator minutes are refused
HANDLER = ctypes.CFUNCTYPE(ctypes.c_void_p, c_char_p, ctypes.POINTER(c_uint64), c_size_t)


class Refusal(Exception):
    """Its argument is the name of a HIP error."""


@dataclass
class Handle:
    kind: str
    device: int
    value: object = None
    work: list = field(default_factory=list)  # of a graph, or of a stream that is being captured


def require(condition, error):
    if not condition:
        raise Refusal(error)


def visible(devices, *variables):
    """The first variable that is set picks devices by number, up to its first entry that names none."""
    listed = next((os.environ[name].split(",") for name in variables if name in os.environ), None)
    if listed is None:
        return devices
    return [devices[int(n)] for n in itertools.takewhile(lambda n: n.isdigit() and int(n) < len(devices), listed)]


@cache
def c_string(text):
    return ctypes.create_string_buffer(text.encode())


class Runtime:
    def __init__(self, folder):
        installed = [each.split("/") for each in os.environ["HIP_DOUBLE_DEVICES"].split()]
        allowed = visible(installed, "ROCR_VISIBLE_DEVICES")
        self.devices = visible(allowed, "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
        self.emulators = cache(lambda ordinal: Emulator(self.devices[ordinal][0]))
        self.current, self.clock, self.faulted, self.relaxed = 0, 0.0, False, False
        self.handles, self.numbers, self.pending = {}, itertools.count(0x7F00_0000_0000, 16), []
        self.folder = tempfile.TemporaryDirectory(dir=folder)

    def __call__(self, name, arguments, count):
        try:
            require(self.devices, "hipErrorNoDevice")
            require(not self.faulted, "hipErrorIllegalAddress")
            getattr(self, name.decode())(*arguments[:count])
        except Refusal as refusal:
            return ctypes.addressof(c_string(refusal.args[0]))
        except Exception as error:
            traceback.print_exc()
            return ctypes.addressof(c_string("hipErrorInvalidValue" if isinstance(error, DeviceError) else "unknown"))

    @property
    def emulator(self):
        return self.emulators(self.current)

    def make(self, pointer, kind, value=None, work=()):
        number = c_uint64.from_address(pointer).value = next(self.numbers)
        self.handles[number] = Handle(kind, self.current, value, list(work))

    def get(self, number, kind):
        handle = self.handles.get(number)
        require(handle and (handle.kind, handle.device) == (kind, self.current), "hipErrorInvalidHandle")
        return handle

    def destroy(self, number, kind):
        self.get(number, ctypes.string_at(kind).decode())
        del self.handles[number]

    def capturing(self, stream):
        return stream and self.get(stream, "Stream").value

    def enqueue(self, stream, *work):
        (self.get(stream, "Stream").work if self.capturing(stream) else self.pending).extend(work)

    def wait(self):
        work, self.pending = self.pending, []
        try:
            for action in work:
                action()
        except DeviceError as error:
            print(f"HIP test double: {error}", file=sys.stderr)
            self.faulted = True
            raise Refusal("hipErrorIllegalAddress") from None

    def describe(self, ordinal, name, arch, compute_units, l2_bytes, wavefront, memory_bytes):
        require(ordinal < len(self.devices), "hipErrorInvalidDevice")
        target, count = self.devices[ordinal]
        ctypes.memmove(name, NAME, len(NAME))
        ctypes.memmove(arch, target.encode(), len(target))
        c_int.from_address(compute_units).value = int(count)
        c_int.from_address(l2_bytes).value = 4 << 20
        c_int.from_address(wavefront).value = 64 if target.startswith("gfx9") else 32
        c_size_t.from_address(memory_bytes).value = MEMORY_BYTES

    def hipRuntimeGetVersion(self, pointer, headers):
        c_int.from_address(pointer).value = int(os.environ.get("HIP_DOUBLE_VERSION", headers))

    def hipGetDeviceCount(self, pointer):
        c_int.from_address(pointer).value = len(self.devices)

    def hipGetDevice(self, pointer):
        c_int.from_address(pointer).value = self.current

    def hipSetDevice(self, ordinal):
        require(ordinal < len(self.devices), "hipErrorInvalidDevice")
        self.current = ordinal

    def hipMalloc(self, pointer, nbytes):
        strict = any(each.kind == "Stream" and each.value and not each.value[1] for each in self.handles.values())
        require(self.relaxed or not strict, "hipErrorStreamCaptureUnsupported")
        require(nbytes <= MEMORY_BYTES, "hipErrorOutOfMemory")
        c_uint64.from_address(pointer).value = self.emulator.allocate(nbytes)

    def hipFree(self, address):
        self.wait()
        self.emulator.free(address)

    def hipMemcpyHtoD(self, target, source, nbytes):
        self.wait()
        self.emulator.upload(target, np.frombuffer(ctypes.string_at(source, nbytes), np.uint8))

    def hipMemcpyDtoH(self, target, source, nbytes):
        self.wait()
        ctypes.memmove(target, self.emulator.download(source, nbytes).tobytes(), nbytes)

    def hipMemcpyDtoD(self, target, source, nbytes):
        self.enqueue(0, partial(self.emulator.copy, target, source, nbytes))

    def hipMemsetD8Async(self, target, byte, nbytes, stream=0):
        self.enqueue(stream, partial(self.emulator.fill, target, byte, nbytes))

    hipMemsetD8 = hipMemsetD8Async

    def hipModuleLoadData(self, pointer, image):
        require(ctypes.string_at(image, 4) == b"\x7fELF", "hipErrorInvalidImage")
        table, entry_bytes, entries = struct.unpack("<40xQ10xHH", ctypes.string_at(image, 62))
        ends = (
            sum(struct.unpack("<24xQQ", ctypes.string_at(image + table + n * entry_bytes, 40))) for n in range(entries)
        )
        content = ctypes.string_at(image, max(table + entry_bytes * entries, *ends))
        require(f"--{bare_name(self.devices[self.current][0])}".encode() in content, "hipErrorNoBinaryForGpu")
        path = Path(self.folder.name, digest(content))
        path.write_bytes(content)
        self.make(pointer, "Module", path)

    def hipModuleUnload(self, module):
        self.get(module, "Module")
        del self.handles[module]

    def hipModuleGetFunction(self, pointer, module, name):
        path, symbol = self.get(module, "Module").value, ctypes.string_at(name).decode()
        try:
            read_executable(path, symbol)
        except DeviceError:
            raise Refusal("hipErrorNotFound") from None
        self.make(pointer, "Function", (module, CodeObject("", symbol, path, path.name)))

    def hipModuleLaunchKernel(self, function, grid, threads, shared, stream, arguments, nbytes):
        (module, code), emulator = self.get(function, "Function").value, self.emulator
        require(grid and threads, "hipErrorInvalidConfiguration")
        launch = Launch(replace(code, threads=threads, shared=shared), ctypes.string_at(arguments, nbytes), grid)
        self.get(module, "Module")

        def run():
            if module not in self.handles:
                raise DeviceError("a kernel's module was unloaded before it ran")
            emulator.launch(launch)
            self.clock += 5 + grid

        self.enqueue(stream, run)

    def hipStreamCreateWithFlags(self, pointer):
        self.make(pointer, "Stream")

    def hipStreamSynchronize(self, stream):
        require(not self.capturing(stream), "hipErrorStreamCaptureUnsupported")
        self.wait()

    def hipEventCreateWithFlags(self, pointer):
        self.make(pointer, "Event")

    def hipEventRecord(self, number, stream):
        event = self.get(number, "Event")
        event.value = None
        self.enqueue(stream, lambda: setattr(event, "value", self.clock))

    def hipEventElapsedTime(self, pointer, *events):
        start, stop = (self.get(number, "Event").value for number in events)
        require(None not in (start, stop), "hipErrorNotReady")
        c_float.from_address(pointer).value = stop - start

    def hipStreamBeginCapture(self, stream, relaxed):
        require(stream, "hipErrorStreamCaptureUnsupported")
        require(not self.capturing(stream), "hipErrorIllegalState")
        self.get(stream, "Stream").value = next(self.numbers), relaxed

    def hipStreamEndCapture(self, number, pointer):
        require(self.capturing(number), "hipErrorIllegalState")
        stream = self.get(number, "Stream")
        self.make(pointer, "Graph", work=stream.work)
        stream.value, stream.work = None, []

    def hipStreamGetCaptureInfo(self, stream, pointer):
        c_uint64.from_address(pointer).value = (self.capturing(stream) or [0])[0]

    def hipThreadExchangeStreamCaptureMode(self, relaxed):
        self.relaxed = relaxed

    def hipGraphInstantiateWithFlags(self, pointer, graph):
        self.make(pointer, "Instance", work=self.get(graph, "Graph").work)

    def hipGraphLaunch(self, instance, stream):
        self.enqueue(stream, *self.get(instance, "Instance").work)


def start(path):
    """Gives the library its handler, for the life of the process."""
    handler = HANDLER(Runtime(Path(path).parent))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(handler))
    ctypes.c_void_p.in_dll(ctypes.CDLL(path), "handler").value = ctypes.cast(handler, ctypes.c_void_p).value
