"""The reference and the edge cases of a linear layer pass a right kernel, and no wrong one."""

from contextlib import closing

import pytest
from support.linear import linear
from support.numpy_kernel import NumpyDevice, NumpyLauncher, gemm, numpy_kernel

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.measure import check as checking
from gemmsmith.measure.copies import Copies
from gemmsmith.ops import operation

PLAIN, GATED = linear(T.BF16), linear(T.BF16, gated=True)


@pytest.fixture
def edge_fault(monkeypatch):
    def run(problem, fault=""):
        monkeypatch.setattr(checking, "launcher", lambda family: NumpyLauncher(fault))
        return checking.check_edges(NumpyDevice(), numpy_kernel(problem))

    return run


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("dtype", [T.BF16, T.F16, T.F32, T.F64])
def test_a_right_kernel_passes(edge_fault, dtype, gated):
    assert edge_fault(linear(dtype, gated=gated)) is None


@pytest.mark.parametrize("fault", ["adds the residual first", "forgets the bias", "drops a K step", "applies GELU"])
@pytest.mark.parametrize("problem", [PLAIN, GATED], ids=["plain", "gated"])
def test_a_wrong_one_does_not(edge_fault, problem, fault):
    assert "is allowed" in edge_fault(problem, fault)


@pytest.mark.parametrize(
    ("dtype", "activation", "fault", "right"),
    [
        (T.F16, Activation.SWISH, "approximates tanh", True),
        (T.F32, Activation.SWISH, "approximates tanh", False),
        (T.BF16, Activation.SWISH, "swaps gate and up", False),
        (T.BF16, Activation.SWISH, "applies GELU", False),
        (T.BF16, Activation.CLAMP, "applies CLIPPEDRELU", False),
        (T.F32, Activation.GELU_ERF, "applies GELU", False),
    ],
)
def test_the_sampled_check_tells_gated_activations_apart(dtype, activation, fault, right):
    problem = linear(dtype, gated=True)
    with closing(Copies(NumpyDevice(), problem, Case(Size(272, 40, 1, 96), True, activation, dtype))) as copies:
        gemm(problem, copies.calls[0], "")
        assert copies.mismatch() is None
        gemm(problem, copies.calls[0], fault)
        assert (copies.mismatch() is None) == right


def test_timed_operands_of_a_deep_gated_layer_do_not_overflow_f16():
    problem = linear(T.F16, gated=True)
    with closing(Copies(NumpyDevice(), problem, Case(Size(64, 16, 1, 60_000), False, Activation.SWISH))) as copies:
        gemm(problem, copies.calls[0], "")
        assert copies.mismatch() is None


@pytest.mark.parametrize("problem", [PLAIN, GATED], ids=["plain", "gated"])
@pytest.mark.parametrize("multiple", [1, 16])
def test_every_activation_meets_a_size_that_shows_it(problem, multiple):
    cases = operation("linear").edge_cases(problem, Solution("", 128, 64, 64), lambda size: size.m % multiple == 0)
    assert {case.activation for case in cases if case.size.k and case.size.m * case.size.n >= 16} == set(Activation)
    assert {case.reads_c for case in cases} == {False, True}
    assert not problem.gated or all(case.size.m % 2 == 0 for case in cases)


def test_features_with_no_meaning_are_refused():
    assert "gated" in operation("gemm").unsupported(ProblemType.of(T.F32, gated=True))
    assert "transposes" in operation("linear").unsupported(linear(T.F32, trans_a=False))
    assert operation("linear").unsupported(GATED) is None
