"""The generated C dispatcher, compiled and called through ctypes, beside the Python launchers on one GPU."""

import ctypes
import subprocess

import numpy as np

from gemmsmith.core.kernel import COUNTER_BYTES, Call
from gemmsmith.core.problem import Activation
from gemmsmith.families import launcher
from gemmsmith.families.host import launch as host
from gemmsmith.formats.own.library import Row, Table, read_library, write_library
from gemmsmith.runtime.c_interface import TYPES
from gemmsmith.runtime.dispatcher import write_dispatcher

OK, WRONG_DEVICE, BAD_CALL, NOT_TUNED = 0, 3, 4, 5


class Types(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("a", "b", "d", "bias"))


class Dispatcher:
    """Of a library in which each kernel is the winner of one size."""

    def __init__(self, folder, device, winners, compute_units=None):
        self.device, self.winners, kernels = device, winners, tuple(winners.values())
        rows = tuple(Row(size, at, 1.0) for at, size in enumerate(winners))
        units = compute_units or device.info.compute_units
        table = Table("a.yaml", device.info.arch, kernels[0].problem, kernels, ({},) * len(rows), rows, "", "", units)
        write_library(folder, [table])
        write_dispatcher(read_library(folder))
        flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, folder / "gemmsmith.c", "-o", folder / "c.so", "-ldl", "-lm"], check=True)
        self.c, self.handle = ctypes.CDLL(str(folder / "c.so")), ctypes.c_void_p()
        with self.device.current():
            self.status = self.c.gemmsmith_open(bytes(folder), 0, ctypes.byref(self.handle))
            self.library = ctypes.c_void_p()
            assert self.c.gemmsmith_load(bytes(folder), None, ctypes.byref(self.library)) == self.status

    def gemm(self, problem, call, whole=False):
        """Through the handle of the one table, or that of the whole library."""
        packed = host.CALL.pack(
            *(*call.size, call.stride_a, call.stride_b, call.stride_c, call.stride_d),
            *(problem.trans_a, problem.trans_b, call.along_n, call.activation, call.alpha, call.beta, 1, 1),
            *(call.a, call.b, call.c, call.d, call.bias),
        )
        options = (ctypes.c_uint64 * 3)(0, call.scale_a, call.scale_b)
        types = Types(*(TYPES.index(one) + 1 for one in (problem.a, problem.b, problem.dest)))
        with self.device.current():
            if whole:
                return self.c.gemmsmith_matmul(self.library, types, packed, options)
            return self.c.gemmsmith_gemm(self.handle, packed, options)

    def close(self):
        self.device.synchronize()
        with self.device.current():
            self.c.gemmsmith_close(self.handle)
            self.c.gemmsmith_unload(self.library)

    def random_call(self, problem, size, **fields):
        def filled(count, dtype):
            data = np.random.default_rng(count).integers(-3, 4, count).astype(dtype.numpy)
            self.device.upload(address := self.device.allocate(data.nbytes), data)
            return address

        strides, types = size.strides(problem), (problem.a, problem.b, problem.dest, problem.dest)
        matrices = [filled(stride * size.batch, dtype) for stride, dtype in zip(strides, types, strict=True)]
        if problem.bias:
            fields |= {"bias": filled(size.m, problem.dest), "bias_type": problem.dest}
        if problem.scale_ab:
            fields |= {"scale_a": filled(size.m, problem.scalar), "scale_b": filled(size.n, problem.scalar)}
        return Call(size.full(problem), *matrices, *strides, **fields)

    def assert_equals_python(self, size, alpha=2, beta=0, activation=Activation.NONE):
        kernel, device = self.winners[size], self.device
        call = self.random_call(kernel.problem, size, alpha=alpha, beta=beta, activation=activation)
        nbytes, rules = call.stride_d * size.batch * kernel.problem.dest.bytes, launcher(kernel.solution.family)
        device.fill(call.d, 0, nbytes)
        assert self.gemm(kernel.problem, call if beta else call._replace(c=0)) == OK
        found = device.download(call.d, nbytes)
        device.fill(call.d, 0, nbytes)
        assert self.gemm(kernel.problem, call, whole=True) == OK
        assert np.array_equal(found, device.download(call.d, nbytes))
        device.fill(call.d, 0, nbytes)
        device.fill(counters := device.allocate(COUNTER_BYTES), 0, COUNTER_BYTES)
        workspace = device.allocate(rules.workspace(kernel.problem, kernel.solution, call, device.info.compute_units))
        for launch in rules.launches(kernel, call._replace(workspace=workspace, counters=counters), device):
            device.launch(launch)
        assert found.any()
        assert np.array_equal(found, device.download(call.d, nbytes)), (kernel.solution.name, size)
