"""What a solution means for the kernel: its tile, shared memory and registers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from types import MappingProxyType
from typing import TypeVar

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.core.weights import FORMATS as WEIGHTS
from gemmsmith.core.weights import group_of, quantises_x
from gemmsmith.ops.grouped import most_groups

Each = TypeVar("Each")

FORMATS = (DataType.F32, DataType.BF16, DataType.F16)  # in the order of the kernel's `Format`
CODES = ("", "fp8_block", "int8", "int4", "mxfp4")  # and of its `Codes`
PTX_TYPES = MappingProxyType({DataType.BF16: "bf16", DataType.F16: "f16", DataType.F8: "e4m3", DataType.BF8: "e5m2"})
CHUNK_BYTES = 2048
HALF_SHARED_BYTES = 113 << 10  # leaves room for the next kernel to start beside this one
COPIERS = 128
# By consumer warps: a thread's registers as launched, and a consumer's and a producer's once they are moved.
REGISTERS = MappingProxyType({4: (255, 255, 0), 8: (168, 232, 40), 12: (128, 160, 32)})
REGISTERS_WITH_COPIERS = MappingProxyType({4: (255, 255, 0), 8: (168, 224, 56), 12: (128, 152, 56)})


def cluster_of(solution: Solution) -> tuple[int, int]:
    """Workgroups of a cluster along M and along N."""
    return solution.option("ClusterM") or 1, solution.option("ClusterN") or 1


def item_bytes(problem: ProblemType) -> int:
    """Of what the matrix unit multiplies."""
    return 1 if quantises_x(problem) else problem.a.bytes


@dataclass(frozen=True)
class Variant:
    """A solution in the kernel's terms: rows go to the matrix unit in blocks of 64, columns all at once."""

    problem: ProblemType
    solution: Solution

    @property
    def swap(self) -> bool:
        return bool(self.solution.option("SwapOperands"))

    @property
    def staged(self) -> bool:
        """Whether D leaves through shared memory."""
        return bool(self.solution.option("StagedStore") or not self.swap)

    def as_rows_and_columns(self, of_a: Each, of_b: Each) -> tuple[Each, Each]:
        return (of_a, of_b) if self.swap else (of_b, of_a)

    @property
    def tile(self) -> tuple[int, int]:
        return self.as_rows_and_columns(self.solution.tile_m, self.solution.tile_n)

    @property
    def k_major(self) -> tuple[int, int]:
        return self.as_rows_and_columns(self.problem.trans_a, not self.problem.trans_b)

    @property
    def tile_warps(self) -> int:
        return 4 if self.solution.option("PingPong") else self.solution.waves

    @property
    def blocks(self) -> int:
        return self.tile[0] // (16 * self.tile_warps)

    @property
    def slabs(self) -> int:
        return self.solution.depth_u * item_bytes(self.problem) // 128

    @property
    def groups(self) -> int:
        """That the kernel has room for; 0 where the columns come in none."""
        return -(-most_groups(self.problem) // 32) * 32 if self.problem.op in ("grouped", "moe") else 0

    @property
    def gathered(self) -> bool:
        return self.problem.op == "moe"

    @property
    def grain(self) -> int:
        """The step between the widths that a tile can have. Each has a main loop of its own."""
        columns = self.tile[1]
        steps = (step for step in (16, 32, 64) if not columns % step and columns <= step * (4 if self.codes else 8))
        return next(steps, columns) if self.groups else columns

    @property
    def codes(self) -> int:
        """The format of the weights that are unpacked in registers; 0 if none are."""
        return 0 if quantises_x(self.problem) else CODES.index(self.problem.weights)

    @property
    def row_bytes(self) -> int:
        """Of one row in one stage."""
        return self.solution.depth_u // WEIGHTS[self.problem.weights].per_byte if self.codes else 128 * self.slabs

    @property
    def slices(self) -> int:
        """Of 16 along K, that are unpacked at a time. A stage has an even count of such batches."""
        return math.gcd(4, 2 * self.slabs * (2 - self.blocks % 2))

    @property
    def word_k(self) -> int:
        """The weights of a row that one 32-bit word of scales serves."""
        return group_of(self.problem) * (4 if self.problem.weights == "mxfp4" else 1)

    @property
    def run(self) -> int:
        """The outputs of a block-scaled tile that always share their scale."""
        return math.gcd(self.problem.rows(self.solution.tile_m), 128)

    @property
    def scale_words(self) -> int:
        """Of one stage."""
        solution = self.solution
        if quantises_x(self.problem):
            return self.slabs * -(-(solution.tile_n + solution.tile_m // self.run) // 2) * 2
        return solution.tile_m * max(solution.depth_u // self.word_k, 1) if self.word_k else 0

    @property
    def copiers(self) -> int:
        return COPIERS if self.gathered or self.word_k else 0

    @property
    def stage_bytes(self) -> int:
        rows, columns = self.tile
        columns = columns if self.k_major[1] else -(-columns // 64) * 64
        return rows * self.row_bytes + 128 * self.slabs * columns + 4 * self.scale_words

    def shared_bytes(self, buffers: int) -> int:
        staging = self.staged * self.solution.waves * buffers * CHUNK_BYTES
        return self.solution.stages * (self.stage_bytes + 16) + staging + (self.groups and 12 * self.groups + 32) + 16

    def buffers(self, limit: int) -> int:
        """Chunks of D that a warp may have on their way out."""
        limit = HALF_SHARED_BYTES if self.shared_bytes(1) <= HALF_SHARED_BYTES else limit
        return next((count for count in (4, 3, 2) if self.shared_bytes(count) <= limit), 1)

    @property
    def register_limits(self) -> tuple[int, int, int]:
        return (REGISTERS_WITH_COPIERS if self.copiers else REGISTERS)[self.solution.waves]

    @property
    def registers(self) -> int:
        """An estimate of what a consumer thread needs."""
        (rows, columns), problem = self.tile, self.problem
        sums = rows * columns // (32 * self.tile_warps)
        held = problem.rows(sums) // 2 if self.solution.option("OverlapEpilogue") else 0
        vectors = (bool(problem.bias) + (problem.scale_ab == "Vector")) * columns // 32
        promoted = columns // 2 if item_bytes(problem) == 1 else 0
        factors = columns // (2 if problem.gated else 4) if self.swap and quantises_x(problem) else 0
        unpacked = 8 * self.slices + (36 if self.groups else 19) if self.codes else 0
        others = 24 if quantises_x(problem) and not self.swap else 42 if self.groups and self.blocks > 1 else 30
        return sums + held + vectors + promoted + factors + unpacked + others
