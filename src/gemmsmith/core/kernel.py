"""Compiled code, and the operands of one call to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import Activation, ProblemType, Size, later
from gemmsmith.core.solution import Solution

COUNTER_BYTES = 1 << 18


def padded(nbytes: int) -> int:
    """Room in the workspace that leaves what follows at the start of a GPU's cache line."""
    return nbytes + -nbytes % 128


@dataclass(frozen=True)
class CodeObject:
    """One compiled file and what the compiler said about it."""

    role: str  # "gemm" for the main one; a family names its helpers ("repack", "pool", ...)
    symbol: str
    path: Path
    sha256: str
    threads: int = 0  # per workgroup
    shared: int = 0  # bytes of LDS to ask for at launch
    registers: int = 0  # vector registers per thread
    spills: int = 0
    abi: int = later(1)  # the version of its arguments' layout, counted by each family


@dataclass(frozen=True)
class Kernel:
    """A solution compiled for one problem type and architecture."""

    problem: ProblemType
    solution: Solution
    arch: str
    objects: tuple[CodeObject, ...]

    def code(self, role: str = "gemm") -> CodeObject:
        return next(code for code in self.objects if code.role == role)


class Call(NamedTuple):
    """The operands of one call, as device addresses. An address of 0 means that the operand is absent.

    Strides count elements between batch entries; 0 shares one matrix. Vectors are shared by the whole batch.
    """

    size: Size  # with its leading dimensions filled in
    a: int
    b: int
    c: int  # never read when beta is 0; may equal d
    d: int
    stride_a: int = 0
    stride_b: int = 0
    stride_c: int = 0
    stride_d: int = 0
    alpha: complex = 1.0
    beta: complex = 0.0
    bias: int = 0
    bias_type: DataType | None = None
    along_n: bool = False  # bias and alpha_vector run along N
    activation: Activation = Activation.NONE
    activation_arguments: tuple[float, float] = (1.0, 1.0)
    scale_a: int = 0
    scale_b: int = 0
    scale_c: int = 0
    scale_d: int = 0
    alpha_vector: int = 0
    aux: int = 0  # laid out as D is
    amax: int = 0  # one f32, which the caller sets to 0 and the kernel raises
    workspace: int = 0  # as many bytes as the launcher asks for, 256-byte aligned, with any content
    counters: int = 0  # COUNTER_BYTES of zeros, which every kernel leaves as zeros
    packed: int = 0  # a linear layer's weight as its family packed it, which is then read in place of A
    others: tuple[tuple[str, int], ...] = ()  # the addresses of operands that a GEMM lacks, by name
    types: tuple[tuple[str, DataType], ...] = ()  # of those among them whose type a call chooses
    experts: int = 0  # of `grouped` and `moe`; at most the problem type's
    top_k: int = 0
    b_scale_steps: tuple[int, int] = (0, 0)  # of a B that comes quantised: between two tokens' scales, and two groups'

    @classmethod
    def of(cls, problem: ProblemType, size: Size) -> Call:
        """With no addresses, and batch entries that lie one after another."""
        return cls(size.full(problem), 0, 0, 0, 0, *size.strides(problem), experts=problem.experts, top_k=problem.top_k)

    def at(self, addresses: Mapping[str, Any]) -> Call:
        """This call with these operands, by name, at these addresses."""
        own = {name: address for name, address in addresses.items() if name in self._fields}
        others = dict(self.others) | {name: addresses[name] for name in addresses.keys() - own}
        return self._replace(**own, others=tuple(sorted(others.items())))

    def address(self, name: str) -> int:
        return getattr(self, name) if name in self._fields else dict(self.others).get(name, 0)
