"""A device and a kernel family made of numpy, whose kernel can be given a chosen fault."""

import ctypes
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import NormalDist

import ml_dtypes
import numpy as np

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import DeviceError
from gemmsmith.core.kernel import CodeObject, Kernel
from gemmsmith.core.problem import Activation
from gemmsmith.core.solution import Solution

STEP = 16
LAUNCHER = "gemmsmith.families.host.launch"
FAULTS = ("", "crashes", "hangs", "is killed", "faults the device", "does not launch", "drops a K step")
FAULTS += ("drops the last row", "leaves a counter", "ruins A")


def memory(address, nbytes):
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


class NumpyDevice:
    info = DeviceInfo("host", "numpy", 1, 1 << 16, 1 << 32)

    def __init__(self):
        self.blocks, self.poisoned = {}, False

    def allocate(self, nbytes):
        block = np.empty(nbytes + 256, np.uint8)
        address = -(-block.ctypes.data // 256) * 256
        self.blocks[address] = block
        return address

    def free(self, address):
        del self.blocks[address]

    def upload(self, address, data):
        ctypes.memmove(address, data.ctypes.data, data.nbytes)

    def download(self, address, nbytes):
        return memory(address, nbytes).copy()

    def copy(self, target, source, nbytes):
        ctypes.memmove(target, source, nbytes)

    def fill(self, address, byte, nbytes):
        ctypes.memset(address, byte, nbytes)

    def launch(self, launch, stream=0):
        launch()

    def bind(self, launch, stream=0):
        return launch

    def unload(self, code):
        pass

    def synchronize(self):
        if self.poisoned:
            raise DeviceError("an earlier launch failed")

    def stopwatch(self, launches):
        return NumpyStopwatch(launches)


class NumpyStopwatch:
    """Runs the launches, and reports the time that they claim, so that no test depends on a clock."""

    def __init__(self, launches):
        self.launches = launches

    def run(self):
        return sum(launch() for launch in self.launches)

    def close(self):
        pass


class NumpyLauncher:
    ABIS = (1,)

    def __init__(self, fault=""):
        self.fault = fault

    def refusal(self, problem, solution, call):
        multiple = solution.option("Multiple")
        return f"M is no multiple of {multiple}" if multiple and call.size.m % multiple else None

    def workspace(self, problem, solution, call, compute_units):
        return 64

    def launches(self, kernel, call, device):
        def launch():
            fault = self.fault or FAULTS[kernel.solution.option("Fault")]
            misbehave(fault, device)
            gemm(kernel.problem, call, fault)
            return kernel.solution.option("Milliseconds") / 1e3

        return (launch,)


def misbehave(fault, device):
    if fault == "crashes":
        ctypes.string_at(0)
    if fault == "hangs":
        time.sleep(1000)
    if fault == "is killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault in ("faults the device", "does not launch"):
        device.poisoned = fault == "faults the device"
        raise DeviceError(f"it {fault}")


def numpy_kernel(problem, milliseconds=1, fault="", **options):
    solution = Solution("host", 16, 16, STEP).with_options(Milliseconds=milliseconds, Fault=FAULTS.index(fault))
    return Kernel(problem, solution.with_options(**options), "host", (CodeObject("gemm", "gemm", Path("none"), "0"),))


def connect(**info):
    """For a worker process: the device, with the numpy kernels standing in for the host family."""
    sys.modules[LAUNCHER] = NumpyLauncher()
    device = NumpyDevice()
    device.info = replace(device.info, **info)
    return device


def matrices(address, dtype, batch, rows, columns, ld, stride):
    if not rows * columns:
        return np.empty((batch, rows, columns), dtype.numpy)
    extent = (batch - 1) * stride + (columns - 1) * ld + rows
    flat = memory(address, extent * dtype.bytes).view(dtype.numpy)
    strides = (stride * dtype.bytes, dtype.bytes, ld * dtype.bytes)
    return np.ndarray((batch, rows, columns), dtype.numpy, flat, strides=strides)


def convert(values, dtype):
    if dtype.is_integer:
        return np.clip(np.rint(values), np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max).astype(dtype.numpy)
    top = float(ml_dtypes.finfo(dtype.numpy).max)
    return (np.clip(values, -top, top) if dtype.is_fp8 else values).astype(dtype.numpy)


def activation(x, function, p, q):
    def gelu():
        return x / (1 + np.exp(-2 * (2 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x)))

    with np.errstate(over="ignore"):
        return {
            Activation.NONE: lambda: x,
            Activation.ABS: lambda: abs(x),
            Activation.CLIPPEDRELU: lambda: (x > p) * x.clip(None, q),
            Activation.GELU: gelu,
            Activation.GELUSCALING: lambda: p * gelu(),
            Activation.LEAKYRELU: lambda: x.clip(0) + p * x.clip(None, 0),
            Activation.RELU: lambda: x.clip(0),
            Activation.SIGMOID: lambda: 1 / (1 + np.exp(-x)),
            Activation.TANH: lambda: q * np.tanh(p * x),
            Activation.SWISH: lambda: x / (1 + np.exp(-p * x)),
            Activation.CLAMP: lambda: x.clip(p, q),
            Activation.GELU_ERF: lambda: x * np.vectorize(NormalDist().cdf)(x).astype(x.dtype),
        }[function]()


def product(problem, call, fault):
    m, n, batch, k, _, _, lda, ldb = call.size
    a = matrices(call.a, problem.a, batch, *((k, m) if problem.trans_a else (m, k)), lda, call.stride_a)
    b = matrices(call.b, problem.b, batch, *((n, k) if problem.trans_b else (k, n)), ldb, call.stride_b)
    a = (a.mT if problem.trans_a else a).astype(problem.mac_a.numpy).astype(problem.scalar.numpy)
    b = (b.mT if problem.trans_b else b).astype(problem.mac_b.numpy).astype(problem.scalar.numpy)
    a, b = a.conj() if problem.conj_a else a, b.conj() if problem.conj_b else b
    if fault == "ruins A":
        memory(call.a, 64)[...], a = 0, a * 0
    if fault == "drops a K step":
        a[..., k // 2 : k // 2 + STEP] = 0
    if fault == "multiplies in half precision":
        a = a.astype(np.float16).astype(a.dtype)
    return a @ b


def gemm(problem, call, fault):
    m, n, batch, _, ldd, ldc, _, _ = call.size

    def vector(address, along, absent=1, dtype=problem.scalar):
        shape = {"m": (m, 1), "n": (1, n), "": (1, 1)}[along]
        if not address:
            return absent
        return matrices(address, dtype, 1, *shape, shape[0], 0).astype(problem.scalar.numpy)

    side, vectors = "n" if call.along_n else "m", problem.scale_ab == "Vector"
    scale = vector(call.scale_a, "m" * vectors) * vector(call.scale_b, "n" * vectors) * vector(call.alpha_vector, side)
    e = call.alpha * scale * product(problem, call, fault)
    if fault != "forgets the bias":
        e = e + vector(call.bias, side, 0, call.bias_type)
    m, addend = problem.rows(m), 0
    if call.beta or fault == "reads C when beta is 0":
        c = matrices(call.c, problem.dest, batch, m, n, ldc, call.stride_c)
        addend = call.beta * vector(call.scale_c, "") * c.astype(problem.scalar.numpy)
    e = np.roll(e, m, 1) if fault == "swaps gate and up" else e
    e, up = (e[:, :m], e[:, m:]) if problem.gated else (e, 1)
    if problem.op == "gemm" or fault == "adds the residual first":
        e, addend = e + addend, 0
    function = Activation[fault.removeprefix("applies ")] if fault.startswith("applies ") else call.activation
    activated = activation(e, function, *call.activation_arguments)
    if fault == "approximates tanh":  # as far off as sm_90's instruction may be
        activated = e * (0.5 + 0.5 * np.tanh(call.activation_arguments[0] * e / 2) * (1 + 2.0**-11))
    activated = activated * up + addend
    if call.aux:
        matrices(call.aux, problem.aux, batch, m, n, ldd, call.stride_d)[...] = convert(e, problem.aux)
    if call.amax:
        matrices(call.amax, DataType.F32, 1, 1, 1, 1, 0)[...] = abs(activated).max()
    rows = m - (fault == "drops the last row")
    d = matrices(call.d, problem.dest, batch, m, n, ldd, call.stride_d)
    d[:, :rows] = convert(vector(call.scale_d, "") * activated, problem.dest)[:, :rows]
    if fault == "varies":
        d[0, 0, 0] = np.nextafter(d[0, 0, 0], np.inf) if memory(call.workspace, 1)[0] else d[0, 0, 0]
        memory(call.workspace, 1)[0] = 0
    stray = {
        "writes the padding": call.d + m * problem.dest.bytes,
        "writes before D": call.d - 1,
        "writes past the workspace": call.workspace + 64,
        "writes A": call.a + 1,
        "leaves a counter": call.counters + 40,
    }
    if fault in stray:
        memory(stray[fault], 1)[0] ^= 1
