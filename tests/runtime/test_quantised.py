"""`pack` and `linear` with quantised weights on numpy arrays, with the host's kernels."""

import pickle
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from support.host_calls import library_of, native
from support.linear import linear
from support.quantised import BF16, E4M3, assert_near, quantised, swiglu

from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.devices.host import best_isa

ROWS, K = 150, 384
TYPES = {"int4": BF16, "int8": np.float16, "fp8_block": BF16, "mxfp4": BF16}


@pytest.fixture(scope="module")
def lib(tmp_path_factory, kernel_cache):
    problems = [linear(T.F16 if dtype is np.float16 else T.BF16, weights=name) for name, dtype in TYPES.items()]
    problems += [linear(T.BF16, weights="int4", group_size=64, gated=True)]
    return library_of(tmp_path_factory.mktemp("quantised"), native(kernel_cache, best_isa()), best_isa(), *problems)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def in_e4m3(x):
    """The codes, the scales, and the values that they stand for."""
    groups = x.astype("f").reshape(len(x), -1, 128)
    scales = np.abs(groups).max(-1, keepdims=True) / np.float32(448)
    codes = (groups / np.where(scales, scales, 1)).astype(E4M3)
    return codes.reshape(x.shape), scales[..., 0], (codes.astype("d") * scales).reshape(x.shape)


@pytest.mark.parametrize("tokens", [1, 6, 45])
@pytest.mark.parametrize("weights", TYPES)
def test_each_format_gives_what_its_dequantised_weight_would(lib, random, weights, tokens):
    parts, exact = quantised(random, weights, (ROWS, K))
    x, bias, residual = (
        random.normal(size=shape).astype(TYPES[weights]) for shape in ((tokens, K), ROWS, (tokens, ROWS))
    )
    sums, packed = (in_e4m3(x)[2] if weights == "fp8_block" else x.astype("d")) @ exact.T, lib.pack(**parts)
    assert packed.shape == (ROWS, K)
    assert_near(lib.linear(x, packed), sums)
    assert_near(lib.linear(x, packed, bias, "relu", residual), (sums + bias.astype("d")).clip(0) + residual.astype("d"))


def test_a_gated_layer_with_leading_axes_and_the_usual_zero_point(lib, random):
    parts, _ = quantised(random, "int4", (ROWS, K), 64)
    exact = (parts["w"] - 8.0) * parts["scales"].repeat(64, -1)
    x, out = random.normal(0, 0.1, (2, 3, K)).astype(BF16), np.empty((2, 3, ROWS // 2), BF16)
    packed = pickle.loads(pickle.dumps(lib.pack(**parts | {"zeros": None})))
    assert lib.linear(x, packed, activation="swiglu", out=out) is out
    assert_near(out, swiglu(x.astype("d") @ exact.T))
    assert lib.linear(x[0, :0], packed, activation="swiglu").shape == (0, ROWS // 2)


def test_x_may_come_quantised_with_its_scales_in_either_order(lib, random):
    parts, exact = quantised(random, "fp8_block", (ROWS, K))
    x = random.normal(size=(7, K)) * np.exp2(random.integers(-9, 9, (7, 3))).repeat(128, -1)
    (codes, scales, values), packed = in_e4m3(x), lib.pack(**parts)
    for given in (scales, np.asfortranarray(scales), np.ascontiguousarray(scales.T)):
        assert_near(lib.linear(codes, packed, x_scales=given), values @ exact.T)


def test_x_is_rounded_as_e4m3_is_and_a_group_of_zeros_stays_zero(lib, random):
    x = (random.normal(size=(9, 256)) * np.exp2(random.integers(-16, 1, (9, 256)))).astype(BF16)
    x[4, :128] = 0
    found = lib.linear(x, lib.pack(np.eye(256).astype(E4M3), np.ones((2, 2), "f"), weights="fp8_block"))
    np.testing.assert_allclose(found.astype("d"), in_e4m3(x)[2], rtol=2**-8)


@pytest.mark.parametrize("step", [4, 128], ids=["few tokens", "many"])
def test_every_code_has_its_value(lib, step):
    def values(packed, dtype, size=1):
        x = size * np.eye(128, dtype=dtype)
        return (
            np.concatenate([lib.linear(x[at : at + step], packed) for at in range(0, 128, step)]).T.astype("d") / size
        )

    codes = np.arange(256, dtype=np.uint8).reshape(2, 128)
    assert np.array_equal(
        values(lib.pack(codes.view(np.int8), np.ones(2), weights="int8"), np.float16), codes.view(np.int8)
    )
    exponents = np.array([[30, 127, 128, 250]], np.uint8)
    exact = (codes[:1] % 16).view(ml_dtypes.float4_e2m1fn).astype("d") * 2.0 ** (exponents.repeat(32) - 127.0)
    nibbles = codes[:1, ::2] % 16 + 16 * (codes[:1, 1::2] % 16)
    assert np.array_equal(values(lib.pack(nibbles, exponents, weights="mxfp4"), BF16), exact)
    fp8 = np.concatenate([np.where(codes % 128 == 127, 0, codes), codes]).view(E4M3)
    found = values(lib.pack(fp8, np.ones((1, 1)), weights="fp8_block"), BF16)
    assert np.array_equal(found[:2], fp8[:2].astype("d")) and np.isnan(found[2:]).all()


@pytest.mark.parametrize(
    ("weights", "name", "change", "message"),
    [
        (
            "int4",
            "scales",
            lambda s: s[:, :2],
            r"scales has the shape \(150, 2\).*\(150, 3\) or \(150, 12\) or \(150, 6\)",
        ),
        ("int4", "scales", lambda s: s.T, r"scales has the shape \(3, 150\)"),
        ("int4", "scales", lambda s: None, "int4 weights have scales"),
        ("int4", "scales", lambda s: s.tolist(), "scales holds a list"),
        ("int4", "w", lambda w: w[:, :100], "w has 100 inputs, and int4 weights have groups of 32 or 64 or 128"),
        ("int4", "w", lambda w: w + 1, "w holds values from 1 to 16"),
        ("int4", "w", lambda w: w.astype("f"), "w holds float32"),
        ("int4", "w", lambda w: w[0], r"w has the shape \(384,\)"),
        ("int4", "zeros", lambda z: z[1:], r"zeros has the shape \(149, 3\)"),
        ("int4", "zeros", lambda z: z / 2, "zeros holds fractions"),
        ("int4", "zeros", lambda z: z - 1.0, "zeros holds values from -1 to 14"),
        ("int4", "weights", lambda _: "nf4", "unknown format of weights 'nf4'"),
        ("int4", "weights", lambda _: None, "came with no format"),
        ("int8", "scales", lambda s: s[1:], r"scales has the shape \(149,\)"),
        ("int8", "zeros", lambda _: np.zeros(ROWS), "int8 weights have no zeros"),
        ("fp8_block", "w", lambda w: w[:, :320], "w has 320 inputs, and fp8_block weights have groups of 128"),
        ("fp8_block", "scales", lambda s: s[:1], r"scales has the shape \(1, 3\).*\(2, 3\)"),
        ("mxfp4", "scales", lambda s: s.astype("f"), "scales holds float32"),
        ("mxfp4", "w", lambda w: w[:, :100], "w has 200 inputs"),
    ],
)
def test_a_wrong_argument_of_pack_is_named(lib, random, weights, name, change, message):
    parts, _ = quantised(random, weights, (ROWS, K))
    with pytest.raises(InputError, match=f"(?s){message}"):
        lib.pack(**parts | {name: change(parts.get(name))})


def test_a_wrong_argument_of_linear_is_named(lib, random):
    int4, fp8 = (lib.pack(**quantised(random, name, (ROWS, K))[0]) for name in ("int4", "fp8_block"))
    x, scales = np.ones((4, K), BF16), np.ones((4, 3), "f")
    for message, arguments, x_scales in (
        (r"x has the shape \(4, 383\)", (x[:, 1:], int4), None),
        ("x is quantised, and w holds int4", (x.astype(E4M3), int4), scales),
        ("there are no x_scales", (x.astype(E4M3), fp8), None),
        ("x holds bf16, and there are x_scales", (x, fp8), scales),
        (r"x_scales is f32 \(4, 2\)", (x.astype(E4M3), fp8), scales[:, :2]),
        ("x_scales came with a plain weight", (x, x), scales),
        ("changed after it was packed", (x, replace(int4, scales=int4.scales[1:])), None),
        ("Experts go to moe", (x, lib.pack(**quantised(random, "int4", (2, 8, K))[0])), None),
    ):
        with pytest.raises(InputError, match=message):
            lib.linear(*arguments, x_scales=x_scales)


def test_a_group_size_that_was_not_tuned_is_named_with_the_row_to_tune(lib, random):
    with pytest.raises(UnsupportedError, match="op=linear m=150 n=4 k=384 dtype=bf16 weights=int4 group_size=32"):
        lib.linear(np.ones((4, K), BF16), lib.pack(**quantised(random, "int4", (ROWS, K), 32)[0]))
