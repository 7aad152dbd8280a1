"""The formats of quantised weights, as every kernel reads them: rows of codes, and rows of scales.

fp8_block   e4m3 codes; an f32 for each 128 x 128 block
int8        signed codes; an f32 for each row
int4        two codes a byte, the low nibble first; a word for each group, which is the scale as an f32 whose
            lowest ZERO_BITS bits hold the zero point in place of its own
mxfp4       two e2m1 codes a byte, the low nibble first; an e8m0 byte for each group
"""

from __future__ import annotations

from types import MappingProxyType
from typing import NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType

ZERO_BITS = 4


class Format(NamedTuple):
    per_byte: int  # codes
    groups: tuple[int, ...]  # the weights of a row that may share a scale, the default first; 0 is the whole row
    scale: DataType  # as it is stored
    block_rows: int = 1  # that share their scales

    def shapes(self, rows: int, k: int, group: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """Of a weight's codes, in bytes, and of its scales."""
        return (rows, k // self.per_byte), (-(-rows // self.block_rows), k // group if group else 1)


FORMATS = MappingProxyType(
    {
        "fp8_block": Format(1, (128,), DataType.F32, 128),
        "int8": Format(1, (0,), DataType.F32),
        "int4": Format(2, (128, 32, 64), DataType.I32),
        "mxfp4": Format(2, (32,), DataType.I8),
    }
)


def group_of(problem: ProblemType) -> int:
    """0 where the weight is plain, or has one scale for a row."""
    return problem.group_size or FORMATS[problem.weights].groups[0] if problem.weights in FORMATS else 0


def weight_bytes(problem: ProblemType, rows: int, k: int) -> int:
    if not problem.weights:
        return rows * k * problem.a.bytes
    form = FORMATS[problem.weights]
    codes, scales = form.shapes(rows, k, group_of(problem))
    return codes[0] * codes[1] + scales[0] * scales[1] * form.scale.bytes


def quantises_x(problem: ProblemType) -> bool:
    """Whether x is rounded to e4m3, for each group of a token's values, and multiplied as that."""
    return problem.weights == "fp8_block" and problem.op == "linear"


def undivided(problem: ProblemType, k: int) -> str | None:
    """Why a weight cannot have this many inputs, or None."""
    if (group := group_of(problem)) and k % group:
        return f"{problem.weights} weights have groups of {group}, which does not divide their {k} inputs"
    return None
