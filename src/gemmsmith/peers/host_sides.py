"""One shape as ours, numpy and PyTorch compute it on the host, each through the calls that its users make."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gemmsmith.core.errors import DeviceError
from gemmsmith.core.problem import Activation, Shape
from gemmsmith.ops.activations import activate
from gemmsmith.peers import layers
from gemmsmith.runtime.library import Library

SAMPLED_ROWS, ALL = 8, slice(None)
EXACT_DEPTH = 1024  # up to which f32 holds any sum of products of 8-bit integers


class Arrays(NamedTuple):
    """Row-major operands of d = x @ y, which is the shape's column-major GEMM transposed: x is op(B), y is op(A)."""

    x: np.ndarray
    y: np.ndarray
    d: np.ndarray


Side = Callable[[Arrays], Callable[[], Any]]  # gives the call that is timed on one copy of the operands


class Sides:
    """With `torch`, the peer is PyTorch and both sides are given tensors."""

    def __init__(self, shape: Shape, torch: Any = None):
        self._problem, self._case, self._torch = shape.problem, shape.case, torch
        case, random, self._linear = shape.case, np.random.default_rng(1), shape.problem.op == "linear"
        length = (case.size.n, 1) if case.along_n else (case.size.m,)
        self._bias = random.random(length).astype(case.bias_type.numpy) if case.bias_type else None
        self._c = None
        if case.reads_c:
            pool = random.random(65521).astype(shape.problem.dest.numpy)
            self._c = np.resize(pool, (case.size.n, shape.problem.rows(case.size.m)))
        self._plain = not (case.reads_c or case.bias_type or case.activation or self._linear)

    def ours(self, library: Library, arrays: Arrays) -> Callable[[], Any]:
        x, y, d, c, bias = map(self._native, (*arrays, self._c, self._bias))
        function = self._case.activation
        name = function.name.lower() if function else None
        if self._linear:
            name = ("swiglu" if function is Activation.SWISH else "geglu") if self._problem.gated else name
            return partial(library.linear, x, library.pack(y.T), bias, name, c, out=d)
        if self._plain:
            return partial(library.matmul, x, y, d)
        return partial(library.matmul, x, y, d, c, 1, int(self._case.reads_c), bias, name)

    def peers(self) -> dict[str, Side]:
        if not self._torch:
            return {"peer": self._numpy}
        if not self._linear:
            return {"peer": self._torch_gemm}
        ways = layers.Layer(self._torch, self._case.activation, self._problem.gated).ways()
        return {name: partial(self._torch_layer, layer) for name, layer in ways.items()}

    def check(self, name: str, call: Callable[[], Any], arrays: Arrays) -> None:
        x, y, d = arrays
        rows, columns = np.unique(np.linspace(0, x.shape[-2] - 1, SAMPLED_ROWS, dtype=int)), y.shape[-1]
        d.fill(np.iinfo(d.dtype).min if d.dtype.kind == "i" else np.nan)
        call()
        left, step = x[..., rows, :].astype(np.float64), max(1, (1 << 22) * columns // max(y.size, 1))
        product = np.concatenate(
            [left @ y[..., at : at + step].astype(np.float64) for at in range(0, columns, step)], -1
        )
        scale = np.abs(product).max(initial=0) + 1 if self._problem.gated else 1  # of the factor beside an error
        expected = self._saturated(self._after(product, rows))
        k = x.shape[-1] + 4  # a Gram matrix's diagonal grows with K, and its rounding error with it
        tolerance = 2 * self._problem.scalar.roundoff * (16 * k * scale + math.sqrt(k) * np.abs(expected))
        tolerance += 8 * self._problem.dest.roundoff * (np.abs(expected) + expected.std())
        tolerance += self._problem.dest.is_integer
        if not np.all(np.abs(d[..., rows, :].astype(np.float64) - expected) <= tolerance):
            raise DeviceError(f"{name} gave a wrong result for {self._case.size}, and was not timed")

    def _native(self, array: np.ndarray | None) -> Any:
        if array is None or not self._torch:
            return array
        bits = self._torch.from_numpy(array.view(f"i{array.itemsize}"))  # numpy's bf16 is not PyTorch's
        return bits.view(getattr(self._torch, array.dtype.name))

    def _numpy(self, arrays: Arrays) -> Callable[[], Any]:
        x, y, d = arrays
        if x.itemsize < 4:  # numpy has no BLAS for these, so its users convert
            wide = np.float64 if self._problem.a.is_integer and x.shape[-1] > EXACT_DEPTH else np.float32
            return lambda: np.copyto(d, self._saturated(self._after(x.astype(wide) @ y.astype(wide), ALL)), "unsafe")
        if self._plain:
            return partial(np.matmul, x, y, d)
        return lambda: self._after(np.matmul(x, y, None if self._problem.gated else d), ALL, d)

    def _saturated(self, e: np.ndarray) -> np.ndarray:
        return e.clip(-128, 127) if self._problem.dest.bytes == 1 else e

    def _after(self, e: np.ndarray, rows: Any, out: np.ndarray | None = None) -> np.ndarray:
        """What the shape asks for beyond the product. numpy does it in further passes, as its users must."""
        function = self._case.activation
        if self._c is not None and not self._linear:
            e += self._c[rows]
        if self._bias is not None:
            e += self._bias[rows] if self._case.along_n else self._bias
        if self._problem.gated:
            gate, up = np.split(e, 2, -1)
            e = np.multiply(activate(gate, function, *function.default_arguments), up, out)
        elif function:
            e[...] = activate(e, function, *function.default_arguments)
        if self._c is not None and self._linear:
            e += self._c[rows]
        return e

    def _torch_layer(self, layer: layers.Layer, arrays: Arrays) -> Callable[[], Any]:
        x, y, d, c, bias = map(self._native, (*arrays, self._c, self._bias))
        return partial(layer, x, y.T, bias, c, d)

    def _torch_gemm(self, arrays: Arrays) -> Callable[[], Any]:
        torch, function = self._torch, self._case.activation
        x, y, d, c, bias = map(self._native, (*arrays, self._c, self._bias))
        first, *more = [one for one in (c, bias) if one is not None] or [None]
        add = partial(torch.baddbmm if x.ndim > 2 else torch.addmm, first)
        product = partial(torch.matmul if first is None else add, x, y, out=d)
        if x.dtype is torch.int8 and self._plain:
            return partial(torch._int_mm, x, y, out=d)
        if not (more or function):
            return product

        def call() -> None:
            product()
            for addend in more:
                d.add_(addend)
            layers.activate(torch, function, d, d)

        return call
