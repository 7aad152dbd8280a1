"""A linear layer with a quantised weight, against PyTorch's with a 16-bit one, and against torch._scaled_mm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from gemmsmith.core.weights import quantises_x
from gemmsmith.peers.tensors.layer import Layer, Side, Turn
from gemmsmith.peers.tensors.weights import BLOCK, torch_type

SCALED_ROWS = 4  # cuBLAS takes block scales only for a multiple of so many tokens


class Linear(Layer):
    """A turn has a bias, a residual, and x as e4m3 with its scales. Each is None where the shape has none."""

    def weight_shapes(self) -> Sequence[tuple[int, ...]]:
        return [(self.case.size.m, self.case.size.k)]

    def turns(self, n: int, skew: float = 0) -> list[Turn]:
        (m, _, _, k), bias_type, source = self.case.size[:4], self.case.bias_type, self.source
        bias = source.normal(m).to(torch_type(bias_type)) if bias_type else None
        residual = source.normal(n, self.problem.rows(m)) if self.case.reads_c else None
        if quantises_x(self.problem):
            codes, scales = source.quantised(n, k)
            x, given = (codes.float() * scales.repeat_interleave(BLOCK, 1)).to(self.dtype), (codes, scales)
        else:
            x, given = source.normal(n, k), None
        return [Turn(copy, x, (bias, residual, given)) for copy in range(len(self.weights))]

    def ours(self, turn: Turn) -> Callable[[], Tensor]:
        bias, residual, _ = turn.more
        return partial(self.library.linear, turn.x, self.packed[turn.copy][0], bias, self.activation, residual)

    def peers(self) -> dict[str, Side]:
        peers: dict[str, Side] = {f"linear{self.on_plain}": self.unquantised}
        if quantises_x(self.problem) and self.place.type == "cuda" and not torch.version.hip:
            peers["torch._scaled_mm, given x in e4m3"] = self.scaled
        return peers

    def unquantised(self, turn: Turn) -> Callable[[], Tensor]:
        (bias, residual, _), (w,) = turn.more, self.plain[turn.copy]
        bias = None if bias is None else bias.to(self.dtype)
        return lambda: self.finished(functional.linear(turn.x, w, bias), None, residual)

    def scaled(self, turn: Turn) -> Callable[[], Tensor]:
        (bias, residual, (codes, scales)), (w,), n = turn.more, self.weights[turn.copy], len(turn.x)
        padding = 0, 0, 0, -n % SCALED_ROWS
        codes = functional.pad(codes.view(torch.uint8), padding).view(codes.dtype)
        operands = codes, w.codes.T, functional.pad(scales, padding).T.contiguous().T, w.scales.T
        return lambda: self.finished(torch._scaled_mm(*operands, out_dtype=self.dtype)[:n], bias, residual)

    def expected(self, turn: Turn, rows: Tensor) -> Tensor:
        (bias, residual, _), (w,) = turn.more, self.weights[turn.copy]
        product = turn.x[rows].to(self.wide) @ w.values(self.wide).T
        return self.finished(product, bias, None if residual is None else residual[rows])

    def finished(self, product: Tensor, bias: Tensor | None, residual: Tensor | None) -> Tensor:
        result = self.activated(product if bias is None else product.add_(bias))
        return result if residual is None else result + residual
