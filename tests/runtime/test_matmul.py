from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.numpy_kernel import NumpyLauncher

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import ProblemType, Size
from gemmsmith.runtime.arrays import StagedArrays
from gemmsmith.runtime.matmul import Matmul

FUSED = {"bias": 3, "bias_types": (T.F64,), "activation": True}
EVERY = [ProblemType.of(T.F64, trans_a=a, trans_b=b, **FUSED) for a, b in product((False, True), repeat=2)]
NN, TN = ProblemType.of(T.F64), ProblemType.of(T.F64, trans_a=True)
LAYOUTS = ("packed", "transposed", "padded", "stepped", "reversed", "permuted", "unaligned")
random = np.random.default_rng(0)


def laid_out(shape, layout):
    if layout == "transposed" and len(shape) > 1:
        return random.normal(size=(*shape[:-2], shape[-1], shape[-2])).mT
    if layout == "permuted":
        return random.normal(size=shape[::-1]).T
    if layout in ("padded", "stepped", "reversed") and shape:
        wide = random.normal(size=(*shape[:-1], 2 * shape[-1] + 1))
        return wide[..., {"padded": np.s_[:], "stepped": np.s_[::2], "reversed": np.s_[::-1]}[layout]][..., : shape[-1]]
    array = np.ndarray(shape, float, bytearray(8 * int(np.prod(shape)) + 1), offset=layout == "unaligned")
    array[...] = random.normal(size=shape)
    return array


@st.composite
def calls(draw):
    m, n, k = (draw(st.sampled_from([1, 1, 2, 3, 5, 0])) for _ in "mnk")
    batches = st.sampled_from([(), (), (), (1,), (3,), (2, 1), (2, 3), (0, 1, 1)])
    a = laid_out(draw(st.just((k,)) | batches.map(lambda batch: (*batch, m, k))), draw(st.sampled_from(LAYOUTS)))
    b = laid_out(draw(batches.map(lambda batch: (*batch, k, n)) | st.just((k,))), draw(st.sampled_from(LAYOUTS)))
    shape, optional = np.shape(a @ b), st.none() | st.sampled_from(LAYOUTS)
    shapes = {"out": shape, "c": shape[draw(st.integers(0, 1)) :]} | (
        {"bias": shape[-1:]} if b.ndim > 1 or a.ndim > 1 else {}
    )
    return a, b, {name: laid_out(own, layout) for name, own in shapes.items() if (layout := draw(optional))}


@pytest.mark.parametrize(("staged", "problems"), [(False, EVERY), (True, EVERY), *((False, [one]) for one in EVERY)])
def test_any_layout_agrees_with_numpy(library, staged, problems):
    lib = library(*problems)
    matmul = Matmul(lib, lib.device, StagedArrays(lib.device)) if staged else lib.matmul

    @settings(max_examples=100 if staged or len(problems) == 1 else 500)
    @given(calls())
    def agrees(call):
        a, b, rest = call
        expected = np.maximum(2 * (a @ b) - 3 * rest.get("c", 0) + rest.get("bias", 0), 0)
        found = matmul(a, b, alpha=2, beta=-3 * ("c" in rest), activation="ReLU", **rest)
        assert found is rest.get("out", found)
        np.testing.assert_allclose(found, expected, atol=1e-12, strict=True)

    agrees()
    assert not lib.device.blocks


@pytest.fixture
def planned(monkeypatch):
    calls, plan = [], NumpyLauncher.launches
    monkeypatch.setattr(NumpyLauncher, "launches", lambda *arguments: calls.append(arguments[2]) or plan(*arguments))
    return calls


def test_row_major_arrays_are_used_where_they_lie(library, planned):
    x, weight = laid_out((4, 6, 7), "packed"), laid_out((5, 7), "padded")
    out = library(TN).matmul(x, weight.T)
    (call,) = planned
    assert (call.a, call.b, call.d) == (weight.ctypes.data, x.ctypes.data, out.ctypes.data)
    assert call.size == Size(5, 24, 1, 7, 5, 5, 15, 7)
    assert out.flags.c_contiguous


def test_column_major_arrays_use_the_same_kernels(library):
    a, b = laid_out((4, 3), "transposed"), laid_out((3, 5), "transposed")
    found = library(NN).matmul(a, b)
    np.testing.assert_allclose(found, a @ b)
    assert found.flags.f_contiguous


def test_the_result_may_overwrite_an_input(library):
    lib, a, b = library(NN), laid_out((4, 4), "packed"), laid_out((4, 4), "packed")
    expected = a @ b + 2 * a
    np.testing.assert_allclose(lib.matmul(a, b, out=a, beta=2), expected)
    a, b = a.T, b.T
    expected = a @ b
    np.testing.assert_allclose(lib.matmul(a, b, out=b), expected)


def test_fp8_with_scales(library):
    lib = library(ProblemType.of(T.F8, T.F32, trans_a=True, scale_ab="Vector", amax=True))
    x, weight = (random.normal(size=shape).astype(T.F8.numpy) for shape in ((2, 3, 16), (5, 16)))
    per_token, per_channel = np.float32(random.random((2, 3, 1))), np.float32(random.random(5))
    plain, amax = x.astype(float) @ weight.astype(float).T, np.zeros(1, np.float32)
    for scale_a, scale_b in (per_token, per_channel), (per_token[0], 0.5), (np.float32([2]), per_channel):
        amax[0], expected = 0, plain * scale_a * scale_b
        np.testing.assert_allclose(lib.matmul(x, weight.T, scale_a=scale_a, scale_b=scale_b, amax=amax), expected, 1e-5)
        assert amax[0] == pytest.approx(abs(expected).max())
    with pytest.raises(InputError, match="scale_b has 3 elements"):
        lib.matmul(x, weight.T, scale_b=per_channel[:3])


def test_the_result_type_and_precision_are_chosen_by_the_call(library):
    lib = library(ProblemType.of(T.F16, T.F32), ProblemType.of(T.F16), ProblemType.of(T.XF32), ProblemType.of(T.F32))
    ones = np.ones((2, 2), np.float16)
    assert lib.matmul(ones, ones).dtype == np.float16
    assert lib.matmul(ones, ones, out_dtype=np.float32).dtype == np.float32
    single = ones.astype(np.float32)
    assert Matmul(lib, lib.device, StagedArrays(lib.device)).route({"a": single, "b": single}).problem.mac_a is T.F32


def test_what_the_library_lacks_is_named_with_the_remedy(library):
    lib, a = library(NN, replace(NN, trans_a=True, batched=False)), np.ones((3, 3))
    with pytest.raises(UnsupportedError, match=r"f32 x f32 NT; it holds f64 x f64 NN.*trans_b=T.*gemmsmith tune"):
        lib.matmul(np.float32(a).T, np.float32(a))
    with pytest.raises(UnsupportedError, match=r"with bias \(f64\), gelu"):
        lib.matmul(a, a, bias=a[0], activation="gelu")
    with pytest.raises(UnsupportedError, match="batch=2"):
        library(replace(TN, batched=False)).matmul(np.ones((2, 3, 3)), np.ones((2, 3, 3)).mT)


def test_a_transpose_that_the_library_lacks_is_copied_and_said_once(library, planned, caplog):
    lib, a, b = library(TN), laid_out((40, 6), "packed"), laid_out((6, 5), "packed")
    for rows in (40, 40, 30):
        np.testing.assert_allclose(lib.matmul(a[:rows], b), a[:rows] @ b)
    assert {call.b for call in planned} == {a.ctypes.data}
    (said,) = caplog.messages
    assert "no f64 NN kernels" in said
    assert "trans_a=N trans_b=N" in said


def test_old_kernels_never_get_a_new_activation(library):
    a = laid_out((3, 3), "packed")
    with pytest.raises(UnsupportedError, match="with clamp"):
        library(*EVERY).matmul(a, a, activation="clamp")
    found = library(replace(EVERY[0], more_activations=True)).matmul(a, a, activation="clamp")
    np.testing.assert_allclose(found, (a @ a).clip(-1, 1))


@pytest.mark.parametrize("shapes", [((0, 3, 4), (4, 5)), ((0, 3, 4), (0, 4, 5)), ((2, 0, 3, 4), (2, 1, 4, 5))])
def test_an_empty_batch(library, shapes):
    a, b = map(np.ones, shapes)
    assert library(TN).matmul(a, b).shape == (a @ b).shape


def test_a_matrix_times_a_vector_takes_a_bias_for_its_rows(library):
    w, vector, bias = laid_out((5, 7), "packed"), laid_out((7,), "packed"), laid_out((5,), "packed")
    lib = library(replace(TN, bias=1, bias_types=(T.F64,)))
    np.testing.assert_allclose(lib.matmul(w, vector, bias=bias), w @ vector + bias, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"b": np.ones((4, 3))}, r"cannot multiply \(3, 3\) by \(4, 3\)"),
        ({"a": [[1.0]]}, "a is (a list|neither)"),
        ({"b": 2.0}, "b is a float"),
        ({"out": np.ones((3, 4))}, "out has the shape"),
        ({"out": np.broadcast_to(1.0, (3, 3))}, "read-only"),
        *(({name: np.ma.masked_less(np.eye(3), 1)}, f"{name} is a masked array") for name in ("a", "b", "out")),
        ({"beta": 1}, "there is no c"),
        ({"c": np.ones((2, 3)), "beta": 1}, "c has the shape"),
        ({"bias": np.ones(4)}, "bias has the shape"),
        ({"alpha": 1j}, "which is no f64"),
        ({"activation": "swoosh"}, "unknown activation"),
        ({"a": np.ones((3, 3), object)}, "unknown data type"),
    ],
)
def test_bad_arguments(library, arguments, message):
    with pytest.raises(InputError, match=message):
        library(*EVERY).matmul(**{"a": np.ones((3, 3)), "b": np.ones((3, 3))} | arguments)


def test_threads_share_a_library_but_no_counters(library, planned):
    lib, b = library(NN), laid_out((9, 7), "packed")
    inputs = [laid_out((1 + number % 5, 9), "packed") for number in range(300)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda a: lib.matmul(a, b), inputs))
    assert all(np.allclose(found, a @ b) for found, a in zip(results, inputs, strict=True))
    lib.matmul(inputs[0], b)
    assert planned[-1].counters not in {call.counters for call in planned[:-1]}
