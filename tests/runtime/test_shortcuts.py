"""A repeated call on tensors skips nearly every check. Whatever differs from the first call must still be noticed."""

import pytest
from support import numpy_kernel
from support.linear import linear

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx


@pytest.fixture(params=["linear", "matmul"])
def product(request, library):
    """x @ w.T + bias, which has been called on square f32 tensors with and without a bias and an `out`."""
    lib = library(linear(T.F32), linear(T.F64))

    def product(x, w, bias=None, out=None):
        return lib.linear(x, w, bias, out=out) if request.param == "linear" else lib.matmul(x, w.mT, out, bias=bias)

    torch.manual_seed(0)
    for bias in (None, torch.randn(4)):
        for out in (None, torch.randn(4, 4)):
            product(*torch.randn(2, 4, 4), bias, out)
    return product


CHANGES = {
    "strides": lambda x, w: (x.T, w.T),
    "shape": lambda x, w: (x.view(2, 8), w.view(2, 8)),
    "batch": lambda x, w: (x.view(2, 2, 4), w),
    "type": lambda x, w: (x.double(), w.double()),
    "alignment": lambda x, w: (torch.randn(17)[1:].view(4, 4), w),
    "sign": lambda x, w: (torch._neg_view(x), w),
}


@pytest.mark.parametrize("change", CHANGES)
def test_other_tensors_with_as_many_elements(product, change):
    x, w = CHANGES[change](*torch.randn(2, 4, 4))
    for _ in range(2):
        torch.testing.assert_close(product(x, w), x @ w.T)


def test_tensors_that_no_kernel_reads_are_refused(product):
    x = torch.randn(4, 4)
    for other, message in (x.to("meta"), "is on meta"), (x.to_sparse(), "sparse"), ([1.0], "is a list"):
        with pytest.raises(InputError, match=message):
            product(other, x)


def test_a_gradient_is_recorded_after_calls_that_needed_none(product):
    x, w = torch.randn(4, 4), torch.randn(4, 4, requires_grad=True)
    with torch.no_grad():
        assert not product(x, w).requires_grad
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), w) for y in (product(x, w), x @ w.T)))


def test_a_write_is_noticed_by_autograd(product):
    x, w, out = (torch.randn(4, 4) for _ in range(3))
    loss = (torch.ones(4, 4, requires_grad=True) * out).sum()
    product(x, w, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("start", [0, 4, 28, 32, 36, 60, 64])
def test_out_may_overlap_any_input(product, start, monkeypatch):
    """The kernel here clears its result first, so an overlap that went unseen would show."""

    def gemm(problem, call, fault, compute=numpy_kernel.gemm):
        numpy_kernel.memory(call.d, 64)[...] = 0
        compute(problem, call, fault)

    monkeypatch.setattr(numpy_kernel, "gemm", gemm)
    room = torch.randn(80)
    x, w, bias = room[16:32].view(4, 4), room[48:64].view(4, 4), room[76:]
    expected = x @ w.T + bias
    torch.testing.assert_close(product(x, w, bias, room[start : start + 16].view(4, 4)), expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*")
@pytest.mark.parametrize("trace", [torch.jit.trace, lambda f, inputs: make_fx(f)(*inputs), lambda f, _: torch.vmap(f)])
def test_a_tracer_sees_the_call(product, trace):
    x, w = torch.randn(2, 4, 4)
    traced, other = trace(lambda x: product(x, w), (x,)), torch.randn(4, 4)
    torch.testing.assert_close(traced(other), other @ w.T)
