"""The host's grouped GEMMs and layers of experts against the operations' references."""

import pytest
from support.host_calls import native, stand_in
from support.host_rows import check_calls
from support.linear import grouped, moe

from gemmsmith.core.datatype import DataType as T
from gemmsmith.devices.host import best_isa

EPILOGUE = {"bias": 3, "activation": True}


@pytest.mark.parametrize(
    "problem",
    [grouped(T.F32), moe(T.F32), moe(T.BF16, weights="int4", group_size=32)],
    ids=["grouped", "moe", "int4 moe"],
)
def test_random_calls_are_right_stay_inside_d_and_repeat_their_bits(kernel_cache, problem):
    check_calls(native(kernel_cache, best_isa()), best_isa(), problem, 25)


@pytest.mark.slow
@pytest.mark.parametrize("isa", ["portable", "avx2", "avx512", "avx512_bf16", "amx"])
@pytest.mark.parametrize(
    "problem",
    [moe(T.BF16), moe(T.F16, top_k=3), moe(T.BF16, weights="fp8_block"), grouped(T.F16, weights="mxfp4")],
    ids=["bf16", "f16", "fp8_block", "grouped mxfp4"],
)
def test_narrow_types_on_each_instruction_set(kernel_cache, isa, problem):
    check_calls(native(kernel_cache, isa), isa, problem, 40)


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [
        grouped(T.F32, trans_a=False, trans_b=True, bias_types=(T.F32,), **EPILOGUE),
        grouped(T.BF16, T.F32, trans_a=False, bias_types=(T.BF16,), **EPILOGUE),
        grouped(T.BF16, trans_b=True, weights="int8", bias_types=(T.BF16,), **EPILOGUE),
        grouped(T.F64, experts=0, batched=True),
        grouped(T.I8),
    ],
    ids=["NT", "NN to f32", "TT int8", "groups as a batch", "i8"],
)
def test_groups_have_a_gemms_transposes_types_and_epilogue(kernel_cache, problem):
    check_calls(native(kernel_cache, best_isa()), best_isa(), problem, 40)


@pytest.mark.slow
def test_a_layer_on_a_stand_in_for_amx(tmp_path):
    check_calls(stand_in(tmp_path), "amx", moe(T.BF16), 20, lambda solution: solution.instruction)
