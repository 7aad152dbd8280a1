import copy

import pytest

import gemmsmith
from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Case, ProblemType, Shape, Size
from gemmsmith.formats.own.library import Row
from gemmsmith.formats.workloads.shapes import read_shapes

torch = pytest.importorskip("torch")

BIASED = ProblemType.of(T.F32, trans_a=True, bias=1, bias_types=(T.F32,))
FUSED = ProblemType.of(T.F32, bias=1, bias_types=(T.F32,), activation=True)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_tensors(library):
    lib = library(ProblemType.of(T.BF16, trans_a=True), ProblemType.of(T.C32, trans_a=True, conj_a=True))
    x, weight = torch.randn(2, 3, 8).bfloat16(), torch.randn(5, 8).bfloat16()
    torch.testing.assert_close(lib.matmul(x, weight.T), x @ weight.T)
    x, weight = torch.randn(3, 8, dtype=torch.cfloat), torch.randn(5, 8, dtype=torch.cfloat)
    torch.testing.assert_close(lib.matmul(x, weight.mH), x @ weight.mH)
    with pytest.raises(InputError, match="b is on meta"):
        lib.matmul(x, weight.mH.to("meta"))


def test_matmul_compiles_to_one_graph_with_the_op(library):
    lib, graphs = library(FUSED), []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(
        lambda a, b, bias: lib.matmul(a + 1, b, bias=bias, activation="relu") * 2,
        backend=backend,
        fullgraph=True,
        dynamic=True,
    )
    for rows in (3, 9):
        a, b, bias = torch.randn(rows, 4), torch.randn(4, 5), torch.randn(5)
        torch.testing.assert_close(compiled(a, b, bias), ((a + 1) @ b + bias).relu() * 2)
    assert ["gemmsmith.matmul" in graph.code for graph in graphs] == [True]


def test_gradients(library):
    lib = library(FUSED)
    a, b, c, bias = inputs = [torch.randn(shape, requires_grad=True) for shape in ((2, 3, 4), (4, 5), (3, 5), (5,))]
    found = torch.autograd.grad(lib.matmul(a, b, c=c, alpha=2, beta=3, bias=bias).square().sum(), inputs)
    expected = torch.autograd.grad((2 * a @ b + 3 * c + bias).square().sum(), inputs)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    with pytest.raises(UnsupportedError, match="no gradient"):
        lib.matmul(a, b, activation="relu").sum().backward()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_record_folds_repeats_into_a_file_that_tune_reads(tmp_path, mode):
    layer, x = torch.nn.Linear(8, 5), torch.randn(2, 3, 8)
    with mode(), gemmsmith.record(tmp_path / "shapes.csv"):
        results = layer(x), layer(x)
        x @ torch.randn(2, 8, 4)
    torch.testing.assert_close(results[0], layer(x))
    assert read_shapes(tmp_path / "shapes.csv", T.BF16) == [
        Shape(BIASED, Case(Size(5, 6, 1, 8).full(BIASED), bias_type=T.F32), 2, "Linear", source="pytorch"),
        Shape(ProblemType.of(T.F32), Case(Size(4, 3, 2, 8).full(FUSED)), source="pytorch"),
    ]


def test_record_sees_the_backward_pass_and_survives_an_error(tmp_path):
    layer, x = torch.nn.Linear(8, 5, bias=False), torch.randn(3, 8, requires_grad=True)
    with pytest.raises(ZeroDivisionError), gemmsmith.record(tmp_path / "shapes.csv"):
        layer(x).square().sum().backward()
        raise ZeroDivisionError
    found = {(shape.problem.transposes, str(shape.case.size)) for shape in read_shapes(tmp_path / "shapes.csv", T.F32)}
    assert found == {("TN", "5x3x8"), ("NN", "8x3x5"), ("NT", "8x5x3")}


@pytest.fixture
def patched(library, table, monkeypatch):
    """A model whose first layer measures faster at 6 tokens and slower at 2, and whose second is slower at 6."""
    rows = [Row(size, 0, 1.0) for size in ((5, 2, 1, 8), (5, 6, 1, 8), (4, 6, 1, 5))]
    lib, ran = library(table(BIASED, rows=rows)), []
    medians = iter([2.0, 0.5, 0.995])
    monkeypatch.setattr("gemmsmith.torch.contest.interleave", lambda *_: {"ours": [next(medians)], "pytorch": [1.0]})
    model = torch.nn.Sequential(torch.nn.Linear(8, 5), torch.nn.Linear(5, 4), torch.nn.Linear(4, 3))
    original, report = copy.deepcopy(model), gemmsmith.patch(model, lib)
    monkeypatch.setattr(type(lib.device), "bind", lambda self, launch, stream: lambda: ran.append(launch()))
    return model, original, report, ran


def test_patch_keeps_the_vendor_wherever_ours_is_not_faster(patched):
    model, original, report, ran = patched
    assert list(report.replaced) == ["0"]
    assert list(report.skipped) == ["2"]
    assert "1 of 3 linear layers replaced" in str(report)
    for shape, calls in ((2, 8), 0), ((7, 8), 0), ((6, 8), 1), ((2, 3, 8), 2):
        x = torch.randn(shape)
        with torch.no_grad():
            torch.testing.assert_close(model(x), original(x))
        assert len(ran) == calls
    assert (report.served, report.declined) == (2, 2)
    assert list(model.state_dict()) == list(original.state_dict())
    report.undo()
    assert type(model[0]) is torch.nn.Linear


def test_a_patched_model_trains_copies_and_changes_type_as_before(patched):
    model, original, _, ran = patched
    x = torch.randn(6, 8)
    model(x).sum().backward()
    assert model[0].weight.grad is not None
    with torch.no_grad():
        with torch.autocast("cpu"):
            assert model[0](x).dtype is torch.bfloat16
        assert not ran
        model(x)
        twin = copy.deepcopy(model)
        torch.testing.assert_close(twin(x), original(x))
        torch.testing.assert_close(twin.double()(x.double()), original.double()(x.double()))
    assert len(ran) == 2


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_a_patched_model_compiles(patched, backend):
    model, original, _, ran = patched
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    for tokens, calls in (6, 1), (7, 1), (6, 2):
        x = torch.randn(tokens, 8)
        with torch.no_grad():
            torch.testing.assert_close(compiled(x), original(x))
        assert len(ran) == calls
