"""cuBLASLt, called directly: its fused epilogues, and the kernels that its heuristic offers beyond the first."""

from __future__ import annotations

import ctypes
from contextlib import ExitStack
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from types import MappingProxyType
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, ProblemType
from gemmsmith.devices.gpu import Gpu
from gemmsmith.peers.pytorch import Enqueue

TYPES = MappingProxyType({DataType.F32: 0, DataType.F16: 2, DataType.BF16: 14, DataType.F8: 28, DataType.BF8: 29})
EPILOGUES = MappingProxyType({Activation.NONE: 0, Activation.RELU: 2, Activation.GELU: 32})
NO_EPILOGUE, WITH_BIAS = 1, 4
COMPUTE_F32, COMPUTE_TF32 = 68, 77
TRANS_A, TRANS_B, EPILOGUE, BIAS, SCALE_A, SCALE_B, BIAS_TYPE, SCALE_A_MODE, SCALE_B_MODE = (
    3,
    4,
    7,
    8,
    17,
    18,
    26,
    31,
    32,
)
OUTER_VECTOR = 3
BATCH_COUNT, BATCH_STRIDE = 5, 6
MAX_WORKSPACE = 1
WORKSPACE_BYTES = 128 << 20
RESULT_BYTES = 96  # of a cublasLtMatmulHeuristicResult_t, which starts with the algorithm


class CublasLt:
    """Uses the copy of the library that PyTorch has loaded. Close it at the end."""

    def __init__(self, gpu: Gpu):
        import torch

        self._library = ctypes.CDLL(f"libcublasLt.so.{str(torch.version.cuda).partition('.')[0]}")
        self._gpu, self._owned = gpu, ExitStack()
        self.close = self._owned.close
        self._workspace = gpu.allocate(WORKSPACE_BYTES)
        self._owned.callback(gpu.free, self._workspace)
        self._handle = self._create("")
        self._preference = self._create("MatmulPreference")
        self._set("MatmulPreference", self._preference, MAX_WORKSPACE, c_uint64(WORKSPACE_BYTES))

    def candidates(self, problem: ProblemType, call: Call, count: int) -> list[Enqueue]:
        """Up to `count` kernels, the library's own choice first. Raises UnsupportedError if it has none."""
        types = {problem.a, problem.b, problem.dest, call.bias_type or DataType.F32}
        extras = call.aux or call.amax or call.alpha_vector or call.scale_d or (call.bias and call.along_n)
        if extras or not types <= TYPES.keys() or call.activation not in EPILOGUES:
            raise UnsupportedError("cuBLASLt is not called for these types or this epilogue")
        m, n, batch, k, ldd, ldc, lda, ldb = call.size
        layouts = (
            self._layout(problem.a, (k, m) if problem.trans_a else (m, k), lda, batch, call.stride_a),
            self._layout(problem.b, (n, k) if problem.trans_b else (k, n), ldb, batch, call.stride_b),
            self._layout(problem.dest, (m, n), ldc, batch, call.stride_c),
            self._layout(problem.dest, (m, n), ldd, batch, call.stride_d),
        )
        operation = self._operation(problem, call)
        results, found = ctypes.create_string_buffer(RESULT_BYTES * count), c_int()
        self._call(
            "MatmulAlgoGetHeuristic", self._handle, operation, *layouts, self._preference, count, results, byref(found)
        )
        if not found.value:
            raise UnsupportedError("cuBLASLt offers no kernel")
        starts = range(0, found.value * RESULT_BYTES, RESULT_BYTES)
        return [partial(self._matmul, operation, layouts, results.raw[at : at + RESULT_BYTES]) for at in starts]

    def _matmul(self, operation: c_void_p, layouts: tuple[c_void_p, ...], algo: bytes, call: Call, stream: int) -> None:
        a, b, c, d = zip(map(c_void_p, (call.a, call.b, call.c, call.d)), layouts, strict=True)
        alpha, beta = byref(c_float(call.alpha.real)), byref(c_float(call.beta.real))
        scratch = c_void_p(self._workspace), c_size_t(WORKSPACE_BYTES)
        self._call("Matmul", self._handle, operation, alpha, *a, *b, beta, *c, *d, algo, *scratch, c_void_p(stream))

    def _operation(self, problem: ProblemType, call: Call) -> c_void_p:
        compute = COMPUTE_TF32 if problem.mac_a is DataType.XF32 else COMPUTE_F32
        operation = self._create("MatmulDesc", compute, TYPES[DataType.F32])
        epilogue = EPILOGUES[call.activation] | (WITH_BIAS if call.bias else 0) or NO_EPILOGUE
        settings: dict[int, Any] = {TRANS_A: c_int(problem.trans_a), TRANS_B: c_int(problem.trans_b)}
        settings[EPILOGUE] = c_int(epilogue)
        if call.bias_type:
            settings |= {BIAS: c_void_p(call.bias), BIAS_TYPE: c_int(TYPES[call.bias_type])}
        if call.scale_a:
            settings |= {SCALE_A: c_void_p(call.scale_a), SCALE_B: c_void_p(call.scale_b)}
        if problem.scale_ab == "Vector":
            settings |= dict.fromkeys((SCALE_A_MODE, SCALE_B_MODE), c_int(OUTER_VECTOR))
        for attribute, value in settings.items():
            self._set("MatmulDesc", operation, attribute, value)
        return operation

    def _layout(self, dtype: DataType, shape: tuple[int, int], ld: int, batch: int, stride: int) -> c_void_p:
        layout = self._create("MatrixLayout", TYPES[dtype], *map(c_int64, (*shape, ld)))
        if batch > 1:
            self._set("MatrixLayout", layout, BATCH_COUNT, c_int(batch))
            self._set("MatrixLayout", layout, BATCH_STRIDE, c_int64(stride))
        return layout

    def _create(self, kind: str, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self._call(f"{kind}Create", byref(handle), *arguments)
        self._owned.callback(self._call, f"{kind}Destroy", handle)
        return handle

    def _set(self, kind: str, handle: c_void_p, attribute: int, value: Any) -> None:
        self._call(f"{kind}SetAttribute", handle, attribute, byref(value), c_size_t(ctypes.sizeof(value)))

    def _call(self, name: str, *arguments: Any) -> None:
        with self._gpu.current():
            if status := getattr(self._library, f"cublasLt{name}")(*arguments):
                raise UnsupportedError(f"cuBLASLt refuses it: cublasLt{name} gave status {status}")
