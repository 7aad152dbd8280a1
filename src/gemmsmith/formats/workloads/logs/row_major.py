"""A row-major product X @ W as the column-major GEMM that computes it, whose A is W and whose B is X."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Matrix(NamedTuple):
    dims: Sequence[int]  # any batch, then rows and columns
    strides: Sequence[int]
    dtype: str

    def stored(self) -> tuple[str, int]:
        """BLAS's transpose and leading dimension. What has no stride of 1 is copied, and so is packed."""
        (rows, columns), (down, across) = self.dims[-2:], self.strides[-2:]
        if down == 1 and across != 1:
            return "T", across if columns > 1 else 0
        return "N", down if across == 1 and rows > 1 else 0

    @property
    def transposed(self) -> Matrix:
        dims, strides = ([*values[:-2], values[-1], values[-2]] for values in (self.dims, self.strides))
        return Matrix(dims, strides, self.dtype)


def product_fields(x: Matrix, w: Matrix) -> dict[str, str]:
    """A batch of 1 on either side is broadcast."""
    batch = 1
    for own, other in zip(x.dims[:-2], w.dims[:-2], strict=True):
        batch *= max(own, other)
    (trans_a, lda), (trans_b, ldb) = w.stored(), x.stored()
    sizes = {"m": w.dims[-1], "n": x.dims[-2], "k": x.dims[-1], "batch": batch, "lda": lda, "ldb": ldb}
    named = {"transa": trans_a, "transb": trans_b, "atype": w.dtype, "btype": x.dtype}
    return named | {name: str(value) for name, value in sizes.items()}
