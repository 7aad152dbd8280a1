"""The matrix instructions (MFMA): D = A B + C on blocks whose elements are spread over a wave's lanes."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from gemmsmith.devices.emulator.conversions import eight_bit_type
from gemmsmith.devices.emulator.instruction import Instruction, UnknownInstructionError
from gemmsmith.devices.emulator.operands import CONSTANT, F32, TYPES, U32, constant
from gemmsmith.devices.emulator.waves import LANES, Step, Waves

NAME = re.compile(
    r"v_mfma_(?P<result>f32|f64|i32)_(?P<m>\d+)x(?P=m)x(?P<k>\d+)_?(?:\d+b_)?"
    r"(?P<source>f8f6f4|f64|f32|xf32|f16|bf16|i8|[fb][pf]8_[fb][pf]8)(?:_1k)?"
)
XF32_BITS = 0xFFFFE000  # ten bits of the significand are kept
Decoder = Callable[[np.ndarray], np.ndarray]


class Blocks(NamedTuple):
    """Blocks of side x side results, each a sum over `depth` products."""

    side: int
    depth: int
    blocks: int
    run: int  # a lane holds runs of this many consecutive rows of one column of D

    def factor(self, elements: np.ndarray) -> np.ndarray:
        """[wave, lane, element] as [wave, block, row of A or column of B, k]. Lanes count rows, blocks, then k."""
        count = len(elements)
        spread = elements.reshape(count, -1, self.blocks, self.side, elements.shape[2])
        return spread.transpose(0, 2, 3, 1, 4).reshape(count, self.blocks, self.side, self.depth)

    def registers(self, result: np.ndarray) -> np.ndarray:
        """[wave, block, row, column] as [element, wave, lane]. Runs go round the groups of lanes, then the elements."""
        runs = result.reshape(len(result), -1, LANES // self.side, self.run, self.side)
        return runs.transpose(1, 3, 0, 2, 4).reshape(-1, len(result), LANES)


@cache
def _values(dtype: np.dtype) -> np.ndarray:
    """The value of every bit pattern of a narrow type."""
    return np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(F32)


def _decoder(name: str, arch: str) -> Decoder:
    """What turns dwords into numbers."""
    if name in ("f32", "f64"):
        return lambda dwords: dwords.view(TYPES[name])
    if name == "xf32":
        return lambda dwords: (dwords & XF32_BITS).view(F32)
    dtype = np.dtype(np.int8) if name == "i8" else TYPES[name] if name in TYPES else eight_bit_type(name, arch)
    values, pattern = _values(dtype), np.dtype(f"u{dtype.itemsize}")
    return lambda dwords: values.take(dwords.view(pattern))


def _source_types(instruction: Instruction, source: str) -> list[str]:
    if source != "f8f6f4":
        return (source.split("_") * 2)[:2]
    formats = instruction.number("cbsz"), instruction.number("blgp")
    if max(formats) > 1:
        raise UnknownInstructionError("the emulator does not know 6-bit and 4-bit floats")
    return [("fp8", "bf8")[number] for number in formats]


def _gather(waves: Waves, registers: slice) -> np.ndarray:
    return np.ascontiguousarray(waves.vector[registers].transpose(1, 2, 0))


def _accumulator(instruction: Instruction, text: str, dtype: np.dtype) -> Callable[[Waves], np.ndarray]:
    if CONSTANT.match(text):
        value = constant(text, dtype)
        return lambda waves: value
    span = instruction.registers(text).span
    if dtype.itemsize == 4:
        return lambda waves: waves.vector[span].view(dtype)
    return lambda waves: _gather(waves, span).view(dtype).transpose(2, 0, 1)


def _dwords(elements: np.ndarray) -> np.ndarray:
    if elements.itemsize == 4:
        return elements.view(U32)
    return np.ascontiguousarray(elements.transpose(1, 2, 0)).view(U32).transpose(2, 0, 1)


def multiply(instruction: Instruction) -> Step:
    """Ignores EXEC. The registers' sizes tell how many blocks there are."""
    name = NAME.fullmatch(instruction.mnemonic)
    assert name
    dtype, side = TYPES[name["result"]], int(name["m"])
    d, a, b = (instruction.registers(text) for text in instruction.operands[:3])
    decode_a, decode_b = (_decoder(each, instruction.arch) for each in _source_types(instruction, name["source"]))
    blocks = d.size * 4 // dtype.itemsize * LANES // side**2
    if dtype.itemsize == 8 and blocks > 1:
        raise UnknownInstructionError("the emulator does not know the layout of several f64 blocks")
    form = Blocks(side, int(name["k"]), blocks, 1 if dtype.itemsize == 8 else 4)
    addend = _accumulator(instruction, instruction.operands[3], dtype)
    sharing = 1 << instruction.number("cbsz")  # this many blocks share the A of one of them
    a_blocks = np.arange(blocks) // sharing * sharing + instruction.number("abid") if sharing > 1 else slice(None)

    def step(waves: Waves) -> None:
        left = form.factor(decode_a(_gather(waves, a.span)))[:, a_blocks]
        right = form.factor(decode_b(_gather(waves, b.span)))
        product = form.registers(left @ right.mT).astype(dtype, copy=False)
        np.copyto(waves.vector[d.span], _dwords(product + addend(waves)), where=waves.rows)

    return step
