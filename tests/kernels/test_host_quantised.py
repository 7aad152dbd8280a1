"""The host's layers with quantised weights against the exactly dequantised ones."""

import pytest
from support.host_calls import native, stand_in
from support.host_rows import check_calls
from support.linear import linear

from gemmsmith.core.datatype import DataType as T
from gemmsmith.devices.host import best_isa

USUAL = {"int4": linear(T.BF16, weights="int4"), "int8 f16": linear(T.F16, weights="int8")}
LAYERS = USUAL | {
    "int4 by 64, gated": linear(T.BF16, weights="int4", group_size=64, gated=True),
    "int4 by 32, to f32": linear(T.BF16, T.F32, weights="int4", group_size=32),
    "int4 f16": linear(T.F16, weights="int4", group_size=32, gated=True),
    "int8": linear(T.BF16, weights="int8", gated=True),
    "mxfp4": linear(T.BF16, weights="mxfp4"),
    "fp8_block": linear(T.BF16, weights="fp8_block"),
}


@pytest.mark.parametrize("name", USUAL)
def test_random_calls_are_right_stay_inside_d_and_repeat_their_bits(kernel_cache, name):
    check_calls(native(kernel_cache, best_isa()), best_isa(), USUAL[name], 30)


@pytest.mark.slow
@pytest.mark.parametrize("isa", ["portable", "avx2", "avx512", "avx512_bf16", "amx"])
@pytest.mark.parametrize("name", LAYERS)
def test_each_format_on_each_instruction_set(kernel_cache, isa, name):
    check_calls(native(kernel_cache, isa), isa, LAYERS[name], 50)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["int4", "int8"])
def test_on_a_stand_in_for_amx(tmp_path, name):
    check_calls(stand_in(tmp_path), "amx", LAYERS[name], 25, lambda solution: solution.instruction)
