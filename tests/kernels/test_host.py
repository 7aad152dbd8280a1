"""The host's kernels against numpy, on each instruction set that this processor has, and in plain C on the others."""

from dataclasses import replace
from itertools import product

import pytest
from support.host_calls import HOST, compiler, native, random_calls, stand_in, target_of
from support.linear import linear

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.isa import INSTRUCTION_SETS, needed_for
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.devices.host import HostDevice, best_isa
from gemmsmith.families.cache import assemble
from gemmsmith.measure.check import check


def gemms(dtype, dest=None):
    features = {"bias": 3, "bias_types": (ProblemType.of(dtype, dest).dest,), "activation": True}
    return [ProblemType.of(dtype, dest, trans_a=a, trans_b=b, **features) for a, b in product((False, True), repeat=2)]


def layers(dtype):
    return [linear(dtype, T.I32)] if dtype is T.I8 else [linear(dtype), linear(dtype, gated=True)]


def sets_for(*dtypes, quick):
    """Each type on each set that has kernels of its own for it. Only the best set's quick types always run."""
    pairs = [(isa, dtype) for dtype in dtypes for isa in INSTRUCTION_SETS if needed_for(dtype, isa) == isa]
    usual = [(needed_for(dtype, best_isa()), dtype) for dtype in quick]
    return [
        pytest.param(*pair, marks=() if pair in usual else pytest.mark.slow, id=f"{pair[0]}-{pair[1]}")
        for pair in pairs
    ]


@pytest.mark.parametrize(
    ("isa", "dtype"), sets_for(T.F32, T.F64, T.BF16, T.F16, T.I8, quick=(T.F32, T.F64, T.F16, T.I8))
)
def test_random_calls_agree_with_numpy_stay_inside_d_and_repeat_their_bits(kernel_cache, isa, dtype):
    random_calls(native(kernel_cache, isa), isa, gemms(dtype), 150 if dtype.bytes >= 4 else 60)
    if dtype.bytes >= 4:  # a draw from all the solutions seldom meets these
        random_calls(native(kernel_cache, isa), isa, gemms(dtype), 40, lambda solution: solution.option("Panels"))


@pytest.mark.parametrize(("isa", "dtype"), sets_for(T.F32, T.F64, T.BF16, T.F16, T.I8, quick=(T.F32, T.BF16)))
def test_linear_layers_packed_or_not_with_every_activation_a_residual_and_a_gate(kernel_cache, isa, dtype):
    random_calls(native(kernel_cache, isa), isa, layers(dtype), 80)


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [
        linear(T.BF16, T.F32),
        linear(T.F16, bias_types=(T.F32,)),
        ProblemType.of(T.I8, T.I8, activation=True),
        ProblemType(T.I8, T.I8, T.I8, T.I8, T.BF16, T.F32, trans_a=True, bias=1, bias_types=(T.F32,), activation=True),
    ],
    ids=["bf16 to f32", "f32 bias", "i8 to i8", "i8 to bf16"],
)
def test_results_of_another_type(kernel_cache, problem):
    random_calls(native(kernel_cache, best_isa()), best_isa(), [problem], 60)


@pytest.mark.parametrize(
    ("dtype", "side"),
    [(T.BF16, 16), *(pytest.param(*pair, marks=pytest.mark.slow) for pair in ((T.I8, 16), (T.BF16, 0), (T.I8, 0)))],
    ids=["AMX bf16", "AMX i8", "AVX-512 bf16", "VNNI"],
)
def test_the_extensions_kernels_on_a_stand_in_for_their_instructions(tmp_path, dtype, side):
    random_calls(stand_in(tmp_path), "amx", layers(dtype)[-1:], 40, lambda solution: solution.instruction == side)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [T.BF16, T.I8], ids=str)
def test_the_extensions_kernels_assemble(kernel_cache, dtype):
    problem, target = layers(dtype)[0], target_of("amx")
    sources = {
        one for each in HOST.space.candidates(problem, target) for one in HOST.source.generate(problem, each, target)
    }
    assert all(code.path.exists() for code in map(compiler(kernel_cache, "amx"), sources))


@pytest.mark.parametrize(
    ("transposes", "swap", "size"),
    [("NN", 0, Size(1201, 131, 1, 420)), ("NT", 0, Size(83, 1207, 1, 700)), ("NN", 1, Size(131, 1201, 1, 420))],
    ids=["rows", "columns", "swapped"],
)
def test_threads_that_take_pieces_in_turn_cover_the_result_and_repeat_its_bits(kernel_cache, transposes, swap, size):
    problem = ProblemType.of(T.F32, trans_b=transposes[1] == "T", bias=1, bias_types=(T.F32,), activation=True)
    target, device, compile = target_of(best_isa()), HostDevice(), native(kernel_cache, best_isa())
    solution = HOST.space.fallback(problem, target)
    if swap:
        solution = replace(solution, tile_m=solution.tile_n, tile_n=solution.tile_m).with_options(SwapOperands=1)
    kernel = assemble(problem, solution, target, map(compile, HOST.source.generate(problem, solution, target)))
    for threads in (2, 3):
        device.info = replace(device.info, compute_units=threads)
        assert check(device, kernel, Case(size, True, Activation.RELU, T.F32), in_place=True) is None
        assert check(device, kernel, Case(size), repeatable=True) is None
