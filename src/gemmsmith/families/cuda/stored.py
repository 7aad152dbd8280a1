"""Operands as they lie in memory, and the tensor maps through which the copy engine reads them."""

from __future__ import annotations

from typing import NamedTuple

from gemmsmith.core.kernel import Call
from gemmsmith.core.weights import FORMATS
from gemmsmith.devices.cuda import Cuda
from gemmsmith.families.cuda.variant import Variant, item_bytes


class Stored(NamedTuple):
    """A or B as it lies in memory: `lines` lines of `length` contiguous elements, in each of `batch` matrices."""

    address: int
    length: int
    lines: int
    batch: int
    ld: int
    stride: int
    itemsize: int
    k_major: bool

    @property
    def aligned(self) -> bool:
        """Whether the copy engine can address it."""
        steps = (self.ld if self.lines > 1 else 0, self.stride if self.batch > 1 else 0)
        return self.address % 16 == 0 and all(step * self.itemsize % 16 == 0 for step in steps)

    def repacked(self, address: int) -> Stored:
        ld = round_up(self.length, 128 // self.itemsize)
        return self._replace(address=address, ld=ld, stride=ld * self.lines)

    @property
    def repacked_bytes(self) -> int:
        return 0 if self.aligned else round_up(self.repacked(0).stride * self.batch * self.itemsize, 256)

    def tensor_map(self, device: Cuda, box: tuple[int, int], swizzle: int = 128) -> bytes:
        line = round_up(self.ld * self.itemsize, 16)
        strides = line, self.stride * self.itemsize if self.batch > 1 else line
        return device.tensor_map(self.address, self.itemsize, self[1:4], strides, (*box, 1), swizzle)

    def paired_map(self, device: Cuda, box: tuple[int, int], swizzle: int) -> bytes:
        """Gives 8 lines of a matrix's first half, the same 8 of its second, and so on. A batch has no gaps."""
        line, half = self.ld * self.itemsize, self.lines // 2
        shape, strides = (self.length, 8, 2, (self.batch * self.lines - half) // 8), (line, half * line, 8 * line)
        return device.tensor_map(self.address, self.itemsize, shape, strides, (box[0], 8, 2, box[1] // 16), swizzle)


def operands(variant: Variant, call: Call) -> tuple[Stored, Stored]:
    """A quantised A counts its bytes."""
    problem, (m, n, batch, k, _, _, lda, ldb) = variant.problem, call.size

    def operand(address: int, extent: int, ld: int, stride: int, k_major: bool, count: int) -> Stored:
        length, lines = (k, extent) if k_major else (extent, k)
        return Stored(address, length, lines, count if stride else 1, ld, stride, item_bytes(problem), k_major)

    a = operand(call.a, m, lda, call.stride_a, problem.trans_a, call.experts if variant.groups else batch)
    if problem.weights:
        per = FORMATS[problem.weights].per_byte
        a = a._replace(length=k // per, ld=lda // per, stride=a.stride // per, itemsize=1)
    return a, operand(call.b, n, ldb, call.stride_b, not problem.trans_b, batch)


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step
