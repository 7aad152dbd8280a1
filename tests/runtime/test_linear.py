import copy
import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.linear import linear
from support.numpy_kernel import NumpyLauncher, matrices

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import ProblemType
from gemmsmith.formats.own.library import Row
from gemmsmith.formats.workloads.shapes import read_shapes

PLAIN, GATED = linear(T.F64), linear(T.F64, gated=True)
GEMM = ProblemType.of(T.F64, trans_a=True, bias=1, bias_types=(T.F64,), activation=True)
random = np.random.default_rng(0)


def gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def swish(x):
    return x / (1 + np.exp(-x))


FUNCTIONS = {
    None: lambda x: x,
    "ReLU": lambda x: x.clip(0),
    "swish": swish,
    "clamp": lambda x: x.clip(-1, 1),
    "gelu_erf": lambda x: x / 2 * (1 + np.vectorize(math.erf, otypes="d")(x / 2**0.5)),
    "swiglu": lambda x: swish(np.split(x, 2, -1)[0]) * np.split(x, 2, -1)[1],
    "geglu": lambda x: gelu(np.split(x, 2, -1)[0]) * np.split(x, 2, -1)[1],
}
LAYOUTS = {
    "packed": lambda shape: random.normal(size=shape),
    "padded": lambda shape: random.normal(size=(*shape[:-1], shape[-1] + 3))[..., 1:-2],
    "permuted": lambda shape: random.normal(size=shape[::-1]).T,
    "reversed": lambda shape: random.normal(size=shape)[::-1],
}


@pytest.fixture
def planned(monkeypatch):
    calls, plan = [], NumpyLauncher.launches

    def launches(self, kernel, call, device):
        calls.append((kernel.problem, call))
        return plan(self, kernel, call, device)

    monkeypatch.setattr(NumpyLauncher, "launches", launches)
    return calls


def test_any_layout_and_epilogue_agrees_with_numpy(library):
    lib = library(PLAIN, GATED)

    @settings(max_examples=300)
    @given(st.data())
    def agrees(data):
        def pick(*choices):
            return data.draw(st.sampled_from(choices))

        def array(*shape):
            return LAYOUTS[pick(*LAYOUTS)](shape)

        m, k, activation = pick(2, 6), pick(1, 5, 0), pick(*FUNCTIONS)
        x, w = array(*pick((), (1,), (4,), (2, 3), (2, 1, 2), (0,), (3, 0)), k), array(m, k)
        bias = pick(None, array(m))
        expected = FUNCTIONS[activation](x @ w.T + (0 if bias is None else bias))
        residual = pick(None, array(*expected.shape), array(expected.shape[-1]))
        expected = expected + (0 if residual is None else residual)
        out = pick(None, array(*expected.shape), residual if np.shape(residual) == expected.shape else None)
        found = lib.linear(x, pick(w, lib.pack(w)), bias, activation, residual, out=out)
        assert out is None or found is out
        np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)

    agrees()


def test_nothing_is_copied(library, planned):
    lib, x, w = library(PLAIN), LAYOUTS["padded"]((2, 3, 7)), random.normal(size=(9, 7))[2:8]
    residual = random.normal(size=(2, 3, 6))
    lib.linear(x, lib.pack(w), residual=residual, out=residual)
    ((_, call),) = planned
    assert (call.a, call.b, call.c, call.d) == tuple(each.ctypes.data for each in (w, x, residual, residual))


def test_the_result_may_overwrite_the_input(library):
    x, w = random.normal(size=(2, 4, 4))
    expected = x @ w.T + x
    np.testing.assert_allclose(library(PLAIN).linear(x, w, residual=x, out=x), expected)


def test_a_gemm_table_serves_where_it_computes_the_same(library):
    lib, (x, w, residual) = library(GEMM), random.normal(size=(3, 4, 4))
    np.testing.assert_allclose(lib.linear(x, w, w[0], "relu"), (x @ w.T + w[0]).clip(0))
    np.testing.assert_allclose(lib.linear(x, w, residual=residual), x @ w.T + residual)
    for activation, added in ("relu", residual), ("swish", None), ("geglu", None):
        with pytest.raises(UnsupportedError, match=f"activation={activation}"):
            lib.linear(x, w, None, activation, added)


def test_matmul_takes_a_linear_table_where_it_computes_the_same(library):
    lib, (x, w, c) = library(PLAIN, GATED), random.normal(size=(3, 4, 4))
    np.testing.assert_allclose(lib.matmul(x, w.T, activation="swish"), swish(x @ w.T))
    np.testing.assert_allclose(lib.matmul(x, w.T, c=c, alpha=2, beta=3), 2 * x @ w.T + 3 * c)
    with pytest.raises(UnsupportedError):
        lib.matmul(x, w.T, c=c, beta=1, activation="relu")
    with pytest.raises(UnsupportedError):
        library(GATED).matmul(x, w.T)


def test_the_table_that_was_tuned_for_the_size_or_else_the_weight_serves(library, table, planned):
    lib = library(
        table(GEMM, rows=[Row((6, 3, 1, 4), 0, 1.0), Row((2, 3, 1, 4), 0, 1.0)]),
        table(PLAIN, rows=[Row((6, 5, 1, 4), 0, 1.0), Row((8, 3, 1, 4), 0, 1.0)]),
    )
    for m, n in (6, 3), (6, 5), (2, 9), (8, 9):
        lib.linear(np.ones((n, 4)), np.ones((m, 4)))
    assert [problem.op for problem, _ in planned] == ["gemm", "linear", "gemm", "linear"]


def test_a_weight_that_lies_by_columns(library, planned, caplog):
    x, w = random.normal(size=(3, 4)), random.normal(size=(4, 6)).T
    lib = library(GEMM, replace(GEMM, trans_a=False))
    np.testing.assert_allclose(lib.linear(x, w), x @ w.T)
    assert planned[-1][1].a == w.ctypes.data
    lib = library(PLAIN)
    np.testing.assert_allclose(lib.linear(x, lib.pack(w)), x @ w.T)
    assert not caplog.messages
    for _ in range(2):
        np.testing.assert_allclose(lib.linear(x, w), x @ w.T)
    assert ["lib.pack" in said for said in caplog.messages] == [True]


@pytest.mark.parametrize(("activation", "biased"), list(product(["swiglu", "gelu_erf", None], [False, True])))
def test_the_row_that_the_error_names_serves_the_call(library, tmp_path, activation, biased):
    x, w = np.ones((3, 4), "f"), np.ones((6, 4), "f")
    arguments = x, w, w[:, 0] if biased else None, activation, np.ones(1, "f")
    with pytest.raises(UnsupportedError) as error:
        library(PLAIN).linear(*arguments)
    cells = dict(word.split("=") for word in error.value.remedy.split() if "=" in word)
    (tmp_path / "row.csv").write_text(f"{','.join(cells)}\n{','.join(cells.values())}\n")
    (shape,) = read_shapes(tmp_path / "row.csv", T.BF16)
    assert shape.case.size[:4] == (6, 3, 1, 4)
    assert library(shape.problem).linear(*arguments).shape == (3, 3 if activation == "swiglu" else 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [1.0]}, "x is (a list|neither)"),
        ({"x": np.ones(())}, r"x has the shape \(\)"),
        ({"x": np.ones((3, 5))}, r"w is \[out, in\]"),
        ({"x": np.ones((3, 4), "f")}, "x holds f32, and w f64"),
        ({"packed": None}, "w is a NoneType"),
        ({"packed": np.ones((2, 6, 4))}, "Experts go to moe"),
        ({"packed": np.ones((5, 4)), "activation": "swiglu"}, "odd"),
        ({"bias": np.ones(3), "activation": "swiglu"}, r"shape \(6,\)"),
        ({"residual": np.ones((3, 6)), "activation": "swiglu"}, r"broadcasts to \(3, 3\)"),
        ({"residual": np.ones((3, 6), "f"), "out": np.ones((3, 6))}, "residual holds f32"),
        ({"out": np.ones((6, 3))}, "out has the shape"),
        ({"activation": "swoosh"}, "unknown activation.*swiglu"),
        ({"activation": np.tanh}, "Pass its name"),
        ({"activation": "clamp", "activation_arguments": (1,)}, "two numbers"),
        ({"x_scales": np.ones(3)}, "x_scales came with a plain weight"),
    ],
)
def test_bad_arguments(library, arguments, message):
    with pytest.raises(InputError, match=message):
        library(PLAIN, GATED).linear(**{"x": np.ones((3, 4)), "packed": np.ones((6, 4))} | arguments)


@pytest.fixture
def packs(monkeypatch):
    """The numpy family packs a weight with its rows in reverse."""
    plan = NumpyLauncher.launches

    def image(call):
        return matrices(call.packed, T.F64, 1, call.size.m, call.size.k, call.size.m, 0)[0][::-1]

    def pack(self, kernel, call, device, by_columns):
        (m, _, _, k), lda = call.size[:4], call.size.lda
        assert call.packed % 256 == 0
        lines = matrices(call.a, T.F64, 1, *((m, k) if by_columns else (k, m)), lda, 0)[0]
        image(call)[...] = lines if by_columns else lines.T

    def launches(self, kernel, call, device):
        if not call.packed:
            return plan(self, kernel, call, device)
        assert (kernel.problem.op, call.a) == ("linear", 0)

        def launch():
            w = image(call).copy("C")
            plan(self, kernel, call._replace(a=w.ctypes.data), device)[0]()

        return (launch,)

    monkeypatch.setattr(NumpyLauncher, "packed_bytes", lambda self, kernel, m, k: 8 * m * k, raising=False)
    monkeypatch.setattr(NumpyLauncher, "pack", pack, raising=False)
    monkeypatch.setattr(NumpyLauncher, "launches", launches)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["numpy", "torch", "compiled"])
def test_a_familys_image_is_read_in_place_of_the_weight(library, packs, layout, kind):
    lib, x, w = library(PLAIN, GEMM), random.normal(size=(3, 4)), LAYOUTS[layout]((6, 4))
    expected, function = x @ w.T, lib.linear
    if kind != "numpy":
        torch = pytest.importorskip("torch")
        x, w = torch.from_numpy(x), torch.from_numpy(w.copy() if layout == "reversed" else w)
        if kind == "compiled":
            function = torch.compile(lambda *all, **out: lib.linear(*all, **out), fullgraph=True, backend="aot_eager")
    packed = lib.pack(w)
    assert (packed.nbytes, packed.weight is w or layout == "reversed") == (8 * 24, True)
    copied = copy.deepcopy(packed)
    packed.weight[...] = 0
    for one in (packed, packed, copied):
        np.testing.assert_allclose(function(x, one), expected)
    np.testing.assert_allclose(function(x, packed, out=lib.linear(x, packed.weight)), expected)


def test_an_image_is_for_the_linear_tables_of_its_own_library(library, packs):
    first, second = library(linear(T.F64, bias=0, bias_types=()), GEMM), library(PLAIN)
    x, w = random.normal(size=(2, 4, 4))
    packed = first.pack(w)
    packed.image[...] = 0
    np.testing.assert_allclose(first.linear(x, packed, w[0]), x @ w.T + w[0])
    np.testing.assert_allclose(second.linear(x, packed), x @ w.T)
    np.testing.assert_allclose(second.linear(x, second.pack(packed)), x @ w.T)
    assert not first.linear(x, packed).any()
