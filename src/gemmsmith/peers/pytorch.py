"""The vendor's library as PyTorch calls it, cuBLAS or hipBLASLt, on the operands that our kernels use."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import ToolchainError, UnsupportedError
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, ProblemType

Enqueue = Callable[[Call, int], None]  # puts one call on a stream


class TorchPeer:
    def __init__(self, ordinal: int):
        try:
            import torch
        except ImportError:
            raise ToolchainError("the vendor's library is reached through PyTorch. Install its GPU build.") from None
        if not torch.cuda.is_available():
            raise ToolchainError(f"PyTorch {torch.__version__} sees no GPU. Install its CUDA or ROCm build.")
        self._torch, self._ordinal = torch, ordinal
        if torch.version.hip:
            torch.backends.cuda.preferred_blas_library("hipblaslt")
        self.name = f"{'hipBLASLt' if torch.version.hip else 'cuBLAS'} through PyTorch {torch.__version__}"

    def gemm(self, problem: ProblemType, calls: list[Call]) -> Enqueue:
        """Raises UnsupportedError if PyTorch has no single operation for these calls."""
        torch = self._torch
        ready = {call: self._operation(problem, call) for call in calls}

        def enqueue(call: Call, stream: int) -> None:
            torch.backends.cuda.matmul.allow_tf32 = problem.mac_a is DataType.XF32
            try:
                with torch.cuda.stream(torch.cuda.ExternalStream(stream, self._ordinal)):
                    ready[call]()
            except RuntimeError as error:
                raise UnsupportedError(f"PyTorch refuses it: {str(error).splitlines()[0]}") from None

        return enqueue

    def _operation(self, problem: ProblemType, call: Call) -> Callable[[], object]:
        """PyTorch is row-major, so it computes D transposed, as op(B) transposed times op(A) transposed."""
        torch, (m, n, batch, k, ldd, ldc, lda, ldb) = self._torch, call.size
        if problem.conj_a or problem.conj_b or call.aux or call.amax or call.alpha_vector or call.scale_d:
            raise UnsupportedError("PyTorch has no GEMM with this epilogue")
        a = self._view(call.a, problem.a, (batch, k, m), (call.stride_a, *((1, lda) if problem.trans_a else (lda, 1))))
        b = self._view(call.b, problem.b, (batch, n, k), (call.stride_b, *((1, ldb) if problem.trans_b else (ldb, 1))))
        d = self._view(call.d, problem.dest, (batch, n, m), (call.stride_d, ldd, 1))
        c = self._view(call.c, problem.dest, (batch, n, m), (call.stride_c, ldc, 1))
        bias = self._view(call.bias, call.bias_type, (m,), (1,)) if call.bias_type and not call.along_n else None
        scalars = {"alpha": call.alpha, "beta": call.beta}
        if not (call.bias or call.activation or call.scale_a or problem.a.is_fp8):
            if batch > 1:
                return lambda: torch.baddbmm(c if call.beta else d, b, a, **scalars, out=d)
            return lambda: torch.addmm(c[0] if call.beta else d[0], b[0], a[0], **scalars, out=d[0])
        if batch == 1 and not call.beta and (bias is not None or not call.bias):
            if call.scale_a and problem.scale_ab == "Scalar" and call.alpha == 1 and not call.activation:
                scales = [self._view(at, DataType.F32, (1,), (1,)) for at in (call.scale_b, call.scale_a)]
                return lambda: torch._scaled_mm(b[0], a[0], *scales, bias, out_dtype=d.dtype, out=d[0])
            if call.bias and not call.scale_a and not call.activation:
                return lambda: torch.addmm(bias, b[0], a[0], alpha=call.alpha, out=d[0])
            if call.bias and not call.scale_a and call.activation in (Activation.RELU, Activation.GELU):
                fused = {"alpha": call.alpha, "use_gelu": call.activation is Activation.GELU}
                return lambda: torch._addmm_activation(bias, b[0], a[0], **fused, out=d[0])
        raise UnsupportedError("PyTorch has no GEMM with this epilogue")

    def _view(self, address: int, dtype: DataType, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        elements = 1 + sum((extent - 1) * stride for extent, stride in zip(shape, strides, strict=True))
        memory = {"shape": (elements * dtype.bytes,), "typestr": "|u1", "data": (address, False), "version": 2}
        raw = self._torch.as_tensor(SimpleNamespace(__cuda_array_interface__=memory), device=f"cuda:{self._ordinal}")
        return raw.view(getattr(self._torch, dtype.numpy.name)).as_strided(shape, strides)
