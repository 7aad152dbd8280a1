"""What the compiler made of the tuned space on CDNA: matrix instructions, wide loads and no spills."""

import re

import pytest
from support.emulation import emulator

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.problem import ProblemType
from gemmsmith.devices.emulator.disassembler import find_disassembler
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build

NATIVE = {
    "gfx942": {
        T.BF16: "v_mfma_f32_16x16x16_bf16",
        T.F16: "v_mfma_f32_16x16x16_f16",
        T.F32: "v_mfma_f32_16x16x4_f32",
        T.XF32: "v_mfma_f32_16x16x8_xf32",
        T.F64: "v_mfma_f64_16x16x4_f64",
        T.I8: "v_mfma_i32_16x16x32_i8",
        T.F8_FNUZ: "v_mfma_f32_16x16x32_fp8_fp8",
        T.BF8_FNUZ: "v_mfma_f32_16x16x32_bf8_bf8",
    },
    "gfx950": {
        T.BF16: "v_mfma_f32_16x16x32_bf16",
        T.F16: "v_mfma_f32_16x16x32_f16",
        T.F32: "v_mfma_f32_16x16x4_f32",
        T.F64: "v_mfma_f64_16x16x4_f64",
        T.I8: "v_mfma_i32_16x16x64_i8",
        T.F8: "v_mfma_f32_16x16x128_f8f6f4",
        T.BF8: "v_mfma_f32_16x16x128_f8f6f4",
    },
}
LAYOUTS = ({"trans_a": True}, {}, {"trans_b": True}, {"trans_a": True, "trans_b": True})


def main_loop(listing):
    """The instructions of the shortest loop that multiplies."""
    loops = []
    for address, text in listing.items():
        if (branch := re.match(r"s_c?branch\w* (\d+)", text)) and int(branch[1]) >= 1 << 15:
            start = address + 4 + 4 * (int(branch[1]) - (1 << 16))
            loops.append([each for at, each in listing.items() if start <= at <= address])
    return min((loop for loop in loops if any("mfma" in each for each in loop)), key=len)


@pytest.mark.parametrize(("arch", "dtype"), [(arch, dtype) for arch, types in NATIVE.items() for dtype in types])
def test_the_main_loop_has_the_native_instruction_and_128_bit_loads(kernel_cache, arch, dtype):
    emulator(arch)
    target = Target(architecture(arch))
    problem = ProblemType.of(dtype, **LAYOUTS[list(NATIVE[arch]).index(dtype) % 4])
    chosen = next(
        one for one in family("triton").space.candidates(problem, target) if (one.tile_m, one.tile_n) == (64, 64)
    )
    code = build(problem, chosen, target, kernel_cache).code()
    loop = [text.split()[0] for text in main_loop(find_disassembler(arch).decode(code.path, arch))]
    assert {name.replace("_scale", "") for name in loop if "mfma" in name} == {NATIVE[arch][dtype]}
    accesses = {found[2] for name in loop if (found := re.match(r"(buffer|global|flat|scratch)_(.*)", name))}
    assert accesses == {"load_dwordx4"}
    assert code.spills == 0
