"""The instruction sets that host kernels are built for. Each runs the code of those before it."""

from __future__ import annotations

from types import MappingProxyType
from typing import NamedTuple

from gemmsmith.core.datatype import DataType


class InstructionSet(NamedTuple):
    vector_bytes: int
    features: tuple[str, ...]  # what it adds to the one before, as numpy or Linux names them


INSTRUCTION_SETS = MappingProxyType(
    {
        "portable": InstructionSet(16, ()),
        "avx2": InstructionSet(32, ("avx2", "fma3", "f16c")),
        "avx512": InstructionSet(64, ("avx512f",)),
        "avx512_vnni": InstructionSet(64, ("avx512_vnni",)),
        "avx512_bf16": InstructionSet(64, ("avx512_bf16", "avx512vl")),
        "amx": InstructionSet(64, ("amx_tile", "amx_bf16", "amx_int8")),
    }
)
VECTOR_BYTES = MappingProxyType({name: one.vector_bytes for name, one in INSTRUCTION_SETS.items()})
# The sets that each type gains from. AVX-512's foundation has no arithmetic on narrow integers.
_USED = {
    DataType.BF16: ("portable", "avx2", "avx512", "avx512_bf16", "amx"),
    DataType.I8: ("portable", "avx2", "avx512_vnni", "amx"),
}


def runs(processor: str, code: str) -> bool:
    """Code for a GPU names no set. One that this version does not know is newer than any that it does."""
    names = ["", *INSTRUCTION_SETS]
    return code in names[: names.index(processor) + 1]


def needed_for(dtype: DataType, processor: str) -> str:
    """What the kernels that multiply this type use of a processor."""
    usable = [name for name in _USED.get(dtype, ("portable", "avx2", "avx512")) if runs(processor, name)]
    return usable[-1] if usable else ""
