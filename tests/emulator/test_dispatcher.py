"""The C dispatcher on gfx942, through the HIP test double."""

from contextlib import closing
from dataclasses import replace

import pytest
from support.dispatch import BAD_CALL, NOT_TUNED, WRONG_DEVICE, Dispatcher
from support.emulation import emulator
from support.hip_double import build_double

from gemmsmith.core.arch import architecture
from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.devices import open_device
from gemmsmith.families import family
from gemmsmith.families.base import Target
from gemmsmith.families.cache import build

TARGET = Target(architecture("gfx942"))
FUSED = ProblemType.of(DataType.F16, trans_a=True, bias=1, bias_types=(DataType.F16,), activation=True)
ODD, DEEP = Size(37, 21, 2, 45), Size(32, 16, 1, 512)


@pytest.fixture
def dispatcher(tmp_path, monkeypatch, kernel_cache):
    emulator()
    for name, value in build_double(tmp_path).items():
        monkeypatch.setenv(name, value)

    def make(problem, **options):
        plain = family("triton").space.fallback(problem, TARGET)
        winners = {ODD: plain, DEEP: replace(plain, split_k=2)}
        kernels = {size: build(problem, solution, TARGET, kernel_cache) for size, solution in winners.items()}
        return closing(Dispatcher(tmp_path / "library", open_device("gfx942"), kernels, **options))

    return make


@pytest.mark.parametrize("problem", [FUSED, ProblemType.of(DataType.F64), ProblemType.of(DataType.I8)])
def test_tuned_sizes_give_the_bits_of_the_python_path(dispatcher, problem):
    with dispatcher(problem) as c:
        c.assert_equals_python(ODD, beta=3, activation=Activation.RELU if problem.activation else Activation.NONE)
        c.assert_equals_python(DEEP)


def test_other_calls_launch_nothing_and_say_why(dispatcher):
    with dispatcher(FUSED) as c:
        call = c.random_call(FUSED, ODD)
        assert c.gemm(FUSED, c.random_call(FUSED, ODD._replace(n=22))) == NOT_TUNED
        for change in ({"a": call.a + 2}, {"stride_b": 0}, {"activation": Activation.TANH}):
            assert c.gemm(FUSED, call._replace(**change)) == NOT_TUNED
        for change in ({"along_n": True}, {"beta": 1, "c": 0}, {"scale_a": call.a}, {"size": ODD._replace(lda=3)}):
            assert c.gemm(FUSED, call._replace(**change)) == BAD_CALL
        assert c.gemm(replace(FUSED, trans_a=False), call) == BAD_CALL


def test_a_gpu_with_other_compute_units_is_refused(dispatcher):
    with dispatcher(FUSED, compute_units=80) as c:
        assert c.status == WRONG_DEVICE
