"""Tensors under autograd and torch.compile."""

import shutil

import pytest
from support.linear import linear

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import UnsupportedError
from gemmsmith.core.problem import Activation, ProblemType

torch = pytest.importorskip("torch")
reference = pytest.importorskip("gemmsmith.torch.reference")

LAYERS = linear(T.F64), linear(T.F64, gated=True)
EXTRAS = ProblemType.of(T.F32, aux=T.F32, amax=True, scale_ab="Scalar", alpha_vector=1)


def draw(*shapes, **options):
    random = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=random, **{"dtype": torch.float64} | options) for shape in shapes]


@pytest.mark.parametrize("activation", [*(one.name for one in Activation), "swiglu", "geglu"])
def test_linear_and_its_gradients(library, activation):
    lib = library(*LAYERS)
    inputs = draw((2, 3, 4), (6, 4), (6,), (3, 3 if "glu" in activation else 6), requires_grad=True)
    x, w, bias, residual = inputs
    found = lib.linear(x, lib.pack(w), bias, activation, residual)
    expected = reference.linear(x, w, bias, activation, residual)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), inputs) for each in (found, expected)))


def test_second_derivatives_are_right_and_forward_ones_refused(library):
    lib, (x, w) = library(*LAYERS), draw((3,), (2, 3), requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x, w: lib.linear(x, w, None, "swiglu"), (x, w))
    with torch.autograd.forward_ad.dual_level(), torch.no_grad(), pytest.raises(UnsupportedError, match="forward"):
        lib.linear(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()), w)


@pytest.fixture(params=["out", "aux", "amax", "linear"])
def writer(request, library):
    """A tensor, and a function that has a kernel write it."""
    lib, (a, target) = library(EXTRAS, linear(T.F32)), draw((3, 3), (3, 3), dtype=torch.float32)
    if request.param == "linear":
        return target, lambda out: lib.linear(a, a, out=out)
    return torch.ones(1) if request.param == "amax" else target, lambda out: lib.matmul(a, a, **{request.param: out})


def test_a_tensor_that_needs_a_gradient_is_not_written(writer):
    target, write = writer
    inner = target.requires_grad_() * 2
    for each in (target, inner):
        with pytest.raises(RuntimeError, match="automatic differentiation"):
            write(each)
    assert torch.equal(inner, target * 2)
    with torch.no_grad():
        write(target)
    assert not torch.equal(inner, target * 2)


def test_a_backward_pass_notices_that_a_saved_tensor_was_written(writer):
    target, write = writer
    loss = (torch.ones_like(target, requires_grad=True) * target).sum()
    write(target)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_tensors_are_written(writer):
    target, write = writer
    with torch.inference_mode():
        write(own := target.clone())
    assert not torch.equal(own, target)


@pytest.mark.parametrize("name", ["scale_a", "alpha_vector"])
def test_a_scale_that_needs_a_gradient_is_refused(library, name):
    scale = torch.ones(1 if name == "scale_a" else 3, requires_grad=True)
    with pytest.raises(UnsupportedError):
        library(EXTRAS).matmul(torch.ones(3, 3), torch.ones(3, 3), **{name: scale}).sum().backward()


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_linear_compiles_once_for_every_count_and_outlives_its_folder(library, backend):
    lib, graphs = library(*LAYERS), []
    up, down, bias = draw((12, 4), (4, 6), (12,))
    packed = lib.pack(up)

    def counted(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend(backend)(graph, inputs)

    def block(x):
        return lib.linear(lib.linear(x + 1, packed, bias, "swiglu"), down, residual=x) * 2

    shutil.rmtree(lib.folder)
    compiled = torch.compile(block, backend=counted, fullgraph=True, dynamic=True)
    for x in draw((2, 3, 4), (2, 9, 4), (2, 70, 4)):
        expected = (reference.linear(x + 1, up, bias, "swiglu") @ down.T + x) * 2
        torch.testing.assert_close(compiled(x), expected)
    assert [graph.code.count("gemmsmith.linear") for graph in graphs] == [2]
    gradients = (torch.autograd.grad(each(x.requires_grad_()).sum(), x) for each in (compiled, block))
    torch.testing.assert_close(*gradients)
