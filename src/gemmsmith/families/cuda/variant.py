"""What a solution means for the kernel: its tile, shared memory and registers."""

from __future__ import annotations

from dataclasses import dataclass
from types import MappingProxyType

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.cuda.launch import is_staged

PTX_TYPES = MappingProxyType({DataType.BF16: "bf16", DataType.F16: "f16", DataType.F8: "e4m3", DataType.BF8: "e5m2"})
CHUNK_BYTES = 2048
HALF_SHARED_BYTES = 113 << 10  # leaves room for the next kernel to start beside this one
# By consumer warps: a thread's registers as launched, and a consumer's and a producer's once they are moved.
REGISTERS = MappingProxyType({4: (255, 255, 0), 8: (168, 232, 40), 12: (128, 160, 32)})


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
        return is_staged(self.solution)

    def as_rows_and_columns(self, of_a: int, of_b: int) -> tuple[int, int]:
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
    def slabs(self) -> int:
        return self.solution.depth_u * self.problem.a.bytes // 128

    @property
    def stage_bytes(self) -> int:
        rows, columns = self.tile
        return 128 * self.slabs * (rows + (columns if self.k_major[1] else -(-columns // 64) * 64))

    def shared_bytes(self, buffers: int) -> int:
        staging = self.staged * self.solution.waves * buffers * CHUNK_BYTES
        return self.solution.stages * (self.stage_bytes + 16) + staging + 16

    def buffers(self, limit: int) -> int:
        """Chunks of D that a warp may have on their way out."""
        limit = HALF_SHARED_BYTES if self.shared_bytes(1) <= HALF_SHARED_BYTES else limit
        return next((count for count in (4, 3, 2) if self.shared_bytes(count) <= limit), 1)

    @property
    def registers(self) -> int:
        """An estimate of what a consumer thread needs."""
        rows, columns = self.tile
        sums = rows * columns // (32 * self.tile_warps)
        held = self.problem.rows(sums) // 2 if self.solution.option("OverlapEpilogue") else 0
        vectors = (bool(self.problem.bias) + (self.problem.scale_ab == "Vector")) * columns // 32
        return sums + held + vectors + (columns // 2 if self.problem.a.is_fp8 else 0) + 30
