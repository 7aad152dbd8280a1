"""What a Triton kernel and its launcher agree on: the variant that a solution means, and its arguments."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import FORMATS, group_of, quantises_x

ALIGNMENT = 16  # bytes in the widest load
MAP_ALIGNMENT = 64
CACHE_LINE = 128  # bytes; lines that start on one load faster than those that are merely aligned
SMALLEST_SIDE = 16  # of a matrix instruction
REPACK_BYTES = 4096  # what one workgroup copies
PROMOTED_COLUMNS = 32  # up to here, scaling a step's sums is less work than scaling its int4 weights
UNALIGNED_A, UNALIGNED_B, UNALIGNED_D = 1, 2, 4  # the bits of the option Unaligned; D stands for C and E too


class Field(NamedTuple):
    """One kernel argument. `multiple` is a promise to the compiler, which `refusal` guards."""

    dtype: DataType
    pointer: bool = False
    multiple: int = 1


class Box(NamedTuple):
    """The piece of a matrix that one TMA operation of the kernel moves."""

    dtype: DataType
    lines: int
    width: int
    entries: int = 1

    @property
    def swizzle(self) -> int:
        return min(self.width * self.dtype.bytes, 128)

    @property
    def transfer(self) -> tuple[int, int, int]:
        """The tensor map's box, contiguous dimension first: the compiler cuts wider pieces at the swizzle."""
        return self.swizzle // self.dtype.bytes, min(self.lines, 256), self.entries


Signature = dict[str, dict[str, Field]]
INT, LONG, WORDS = Field(DataType.I32), Field(DataType.I64), Field(DataType.I32, True)


def real(dtype: DataType) -> DataType:
    """The type of a number's parts. Kernels count a complex matrix's lines and strides in those."""
    return {DataType.C32: DataType.F32, DataType.C64: DataType.F64}.get(dtype, dtype)


def power_of_two(count: int) -> int:
    """The least that is no smaller."""
    return 1 << (max(count, 1) - 1).bit_length()


def sub_tiles(side: int) -> tuple[int, ...]:
    """The powers of two, largest first, that cover one side of a tile."""
    covered = side + -side % SMALLEST_SIDE
    return tuple(1 << bit for bit in reversed(range(covered.bit_length())) if covered >> bit & 1)


@dataclass(frozen=True)
class Variant:
    """The compile-time consequences of a solution's parameters. Pairs are for A and B, or M and N."""

    problem: ProblemType
    solution: Solution
    fnuz: bool = False  # it changes no argument's size, so a launcher need not know

    @property
    def stored(self) -> tuple[DataType, DataType]:
        """The types that the kernel loads."""
        problem = self.problem
        if not problem.weights:
            return problem.a, problem.b
        codes = DataType.F8.encoded(self.fnuz)
        return (codes, codes) if quantises_x(problem) else (DataType.I8, problem.b)

    @property
    def per_element(self) -> int:
        """The weights in one stored element of A."""
        return FORMATS[self.problem.weights].per_byte if self.problem.weights else 1

    @property
    def depths(self) -> tuple[int, int]:
        """The stored elements in one K step."""
        return self.solution.depth_u // self.per_element, self.solution.depth_u

    @property
    def promoted(self) -> bool:
        """Whether the scales are applied to each step's sums, and not to the weights."""
        narrow = self.solution.tile_n <= PROMOTED_COLUMNS and self.solution.depth_u <= group_of(self.problem)
        return self.problem.weights == "fp8_block" or (self.problem.weights == "int4" and narrow)

    @property
    def grouped(self) -> bool:
        return self.problem.op in ("grouped", "moe")

    @property
    def gathered(self) -> bool:
        """An expert layer's first GEMM finds its columns' lines of B in a list."""
        return self.problem.op == "moe"

    @property
    def tile(self) -> tuple[int, int]:
        return self.solution.tile_m, self.solution.tile_n

    @property
    def height(self) -> int:
        """The rows of D in a tile."""
        return self.problem.rows(self.solution.tile_m)

    @property
    def longest_half(self) -> int:
        """The most elements from a gate's row to its partner, without WideOffsets or TMA."""
        return 2**30 // self.stored[0].bytes

    @property
    def gemv(self) -> bool:
        return 1 in self.tile

    @property
    def sides(self) -> tuple[tuple[int, ...], ...]:
        return tuple((side,) if self.gemv else sub_tiles(side) for side in self.tile)

    @property
    def swap(self) -> int:
        return min(self.solution.option("SwapOperands"), 1)

    @property
    def k_major(self) -> tuple[bool, bool]:
        return self.problem.trans_a, not self.problem.trans_b

    @property
    def schedule(self) -> str:
        if self.solution.stream_k:
            return "stream"
        if self.solution.split_k > 1:
            return "split"
        return "persistent" if self.solution.option("PersistentKernel") else "tile"

    @property
    def parts(self) -> int:
        return 2 if self.problem.a.is_complex else 1

    @property
    def sum_type(self) -> DataType:
        return real(self.problem.mac_a.accumulator)

    @property
    def slot_bytes(self) -> int:
        return sum(self.sides[0]) * self.solution.tile_n * self.parts * self.sum_type.bytes

    @property
    def slice(self) -> int:
        """The most of the accumulator's second axis that the epilogue handles at once."""
        side = self.problem.rows(self.sides[0][0]) if self.swap else self.sides[1][0]
        return max(side // max(self.solution.option("EpilogueSlices"), 1), 1)

    @property
    def tma(self) -> bool:
        return bool(self.solution.option("TMA"))

    @property
    def longest_line(self) -> int:
        """The largest leading dimension, in parts, that keeps offsets within a tile under 1 GiB; 0 for any."""
        if self.solution.option("WideOffsets"):
            return 0
        problem = self.problem
        widest = max(real(dtype).bytes for dtype in (problem.a, problem.b, problem.dest, problem.aux or problem.dest))
        return 2**30 // (widest * max(*map(sum, self.sides), self.solution.depth_u))

    def aligned(self, bit: int) -> bool:
        return not self.solution.option("Unaligned") & bit

    def multiple(self, name: str) -> int:
        """The number of parts that a matrix's leading dimension, batch stride and lines are a multiple of."""
        dtype, bit = self._matrix(name)
        return ALIGNMENT // dtype.bytes if self.aligned(bit) else 1

    @property
    def boxes(self) -> dict[str, Box]:
        """The matrices that move by TMA."""
        if not self.tma:
            return {}
        boxes = {
            name: Box(self._matrix(name)[0], *((side, depth) if k_major else (depth, side)))
            for name, side, depth, k_major in zip("ab", self.tile, self.depths, self.k_major, strict=True)
            if not (name == "b" and self.gathered)
        }
        if self.problem.gated:  # the halves of A are two batch entries
            boxes["a"] = boxes["a"]._replace(lines=self.height, entries=2)
        if self.solution.option("TMA") == 2:
            shape = (self.tile[1], self.slice) if self.swap else (self.slice, self.height)
            boxes["d"] = Box(self.problem.dest, *shape)
        return boxes

    @property
    def signature(self) -> Signature:
        """The arguments that follow the tensor maps, in order."""
        work = dict.fromkeys(("grid", "dies", "group", "steps", "tiles", "first_tile", "share"), INT)
        work |= {"slots": Field(self.sum_type, True, ALIGNMENT), "counters": WORDS}
        wide = not self.longest_line
        matrices = {name: matrix_fields(self._matrix(name)[0], self.multiple(name), wide) for name in "abcd"}
        size = dict.fromkeys("mnk", INT)
        return {"size": size, "work": work, **matrices, "epilogue": self._epilogue(), "extra": self._extra()}

    def _extra(self) -> dict[str, Field]:
        """What a plain GEMM lacks."""
        weights = self.problem.weights
        fields = {"offsets": WORDS, "groups": INT, "tiles_n": INT} if self.grouped else {}
        fields |= {"lines": WORDS} if self.gathered else {}
        if weights:
            fields |= {"scales": Field(FORMATS[weights].scale, True), "scales_stride": LONG, "scales_ld": INT}
        if quantises_x(self.problem):
            fields |= {"x_scales": Field(DataType.F32, True), "token_step": LONG, "group_step": LONG}
        return fields

    def _matrix(self, name: str) -> tuple[DataType, int]:
        if name == "a":
            return real(self.stored[0]), UNALIGNED_A
        if name == "b":
            return real(self.stored[1]), UNALIGNED_B
        return real(self.problem.dest), UNALIGNED_D

    def _epilogue(self) -> dict[str, Field]:
        problem, scalar = self.problem, real(self.problem.scalar)
        scale, argument = Field(scalar, True), Field(DataType.F64 if scalar is DataType.F64 else DataType.F32)
        aux = Field(problem.aux or scalar, True, ALIGNMENT if self.aligned(UNALIGNED_D) else 1)
        groups = [
            (True, dict.fromkeys(("alpha", "beta"), Field(scalar))),
            (self.parts == 2, dict.fromkeys(("alpha_imaginary", "beta_imaginary"), Field(scalar))),
            (problem.scale_ab, {"scale_a": scale, "scale_b": scale}),
            (problem.scale_cd, {"scale_c": scale, "scale_d": scale}),
            (problem.alpha_vector, {"alpha_vector": scale}),
            (problem.bias, {"bias": Field(DataType.I8, True), "bias_type": INT}),
            (problem.bias or problem.alpha_vector, {"along_n": INT}),
            (problem.activation, {"activation": INT, "p": argument, "q": argument}),
            (problem.aux, {"aux": aux}),
            (problem.amax, {"amax": WORDS}),
        ]
        return {name: field for wanted, fields in groups if wanted for name, field in fields.items()}


def matrix_fields(dtype: DataType, multiple: int, wide: bool) -> dict[str, Field]:
    """A batch of matrices: `ld` apart lie lines of `length` contiguous elements."""
    return {
        "pointer": Field(dtype, True, multiple * dtype.bytes),
        "stride": Field(DataType.I64, multiple=multiple),
        "ld": Field(DataType.I64 if wide else DataType.I32, multiple=multiple),
        "length": Field(DataType.I32, multiple=multiple),
    }


def repack_signature(itemsize: int) -> Signature:
    bits = {1: DataType.I8, 2: DataType.F16, 4: DataType.I32, 8: DataType.I64}[itemsize]
    return {
        "source": matrix_fields(bits, 1, wide=True),
        "target": matrix_fields(bits, ALIGNMENT // itemsize, wide=False),
        "size": {"lines": INT, "blocks": INT},
    }


def pack(signature: Signature, values: Mapping[str, Mapping[str, Any]], maps: tuple[bytes, ...] = ()) -> bytes:
    """The arguments as the kernel reads them, each at its natural alignment.

    Triton follows each tensor map with its shape and strides, and the whole with two scratch pointers. These
    kernels read none of them.
    """
    codes = {DataType.I32: "i", DataType.I64: "q", DataType.F32: "f", DataType.F64: "d"}
    head = b""
    for tensor_map in maps:
        head += bytes(-len(head) % MAP_ALIGNMENT) + tensor_map + bytes(struct.calcsize("3i3q"))
    layout = "".join("Q" if one.pointer else codes[one.dtype] for group in signature.values() for one in group.values())
    flat = [values[group][name] for group, fields in signature.items() for name in fields]
    return head + struct.pack(layout + "2Q", *flat, 0, 0)
