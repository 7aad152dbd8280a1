"""PyTorch on a GPU, with cuBLAS, hipBLASLt or rocBLAS under it, on the operands that our kernels use."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType, SimpleNamespace
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import ToolchainError, UnsupportedError
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, ProblemType
from gemmsmith.peers import TITLES
from gemmsmith.peers.layers import Layer, import_torch

Enqueue = Callable[[Call, int], None]  # puts one call on a stream

BACKENDS = MappingProxyType({"hipblaslt": "hipblaslt", "rocblas": "hipblas"})  # by PyTorch's names


def in_steps(problem: ProblemType, call: Call) -> bool:
    """Whether PyTorch's users run more kernels than the product, and round what passes between them."""
    return problem.op == "linear" and bool(call.activation or call.beta or problem.gated)


class TorchPeer:
    def __init__(self, ordinal: int):
        torch = import_torch()
        if not torch.cuda.is_available():
            raise ToolchainError(f"PyTorch {torch.__version__} sees no GPU. Install its CUDA or ROCm build.")
        self._torch, self._ordinal = torch, ordinal
        self._own_choice = torch.backends.cuda.preferred_blas_library() if torch.version.hip else None

    def name(self, peer: str) -> str:
        through = f"PyTorch {self._torch.__version__}"
        if not self._torch.version.hip:
            return f"cuBLAS through {through}"
        return f"{TITLES[peer]} through {through}" if peer in BACKENDS else through

    def contenders(self, peer: str, problem: ProblemType, calls: list[Call]) -> dict[str, Enqueue]:
        """Raises UnsupportedError if PyTorch cannot compute these calls."""
        if self._torch.version.hip:
            self._torch.backends.cuda.preferred_blas_library(BACKENDS.get(peer, self._own_choice))
        first = calls[0]
        if not in_steps(problem, first):
            return {"peer": self._enqueue(problem, {call: self._operation(problem, call) for call in calls})}
        if first.scale_a or first.scale_d or problem.a is not problem.dest:
            raise UnsupportedError("PyTorch's linear takes no scales, and one type")
        operands = {call: self._of_layer(problem, call) for call in calls}
        ways = Layer(self._torch, first.activation, problem.gated, alpha=first.alpha).ways()
        return {
            name: self._enqueue(problem, {call: partial(layer, *own) for call, own in operands.items()})
            for name, layer in ways.items()
        }

    def _of_layer(self, problem: ProblemType, call: Call) -> tuple[Any, ...]:
        """x, w, the bias, the residual and the output."""
        m, n, _, k, ldd, ldc, lda, ldb = call.size
        return (
            self._view(call.b, problem.b, (n, k), (ldb, 1)),
            self._view(call.a, problem.a, (m, k), (lda, 1)),
            self._view(call.bias, call.bias_type, (m,), (1,)) if call.bias_type else None,
            self._view(call.c, problem.dest, (n, problem.rows(m)), (ldc, 1)) if call.beta else None,
            self._view(call.d, problem.dest, (n, problem.rows(m)), (ldd, 1)),
        )

    def _enqueue(self, problem: ProblemType, ready: Mapping[Call, Callable[[], object]]) -> Enqueue:
        torch = self._torch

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
