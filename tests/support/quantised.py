"""Quantised weights as a user holds them, with their values by the formats' definitions."""

import ml_dtypes
import numpy as np

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


def quantised(random, weights, shape, group=128):
    """`pack`'s arguments, and the weight in float64. Its codes and scales are arbitrary, and its size is about 1."""
    *outer, rows, k = shape
    if weights == "int8":
        w, scales = random.integers(-128, 128, shape, np.int8), random.uniform(0.005, 0.02, shape[:-1]).astype("f")
        return {"w": w, "scales": scales, "weights": weights}, w * scales[..., None].astype("d")
    if weights == "int4":
        w, zeros = (random.integers(0, 16, (*outer, rows, count), np.uint8) for count in (k, k // group))
        scales = random.uniform(0.05, 0.2, zeros.shape).astype(np.float16)
        exact = (w.astype("d") - zeros.repeat(group, -1)) * scales.repeat(group, -1)
        return {"w": w, "scales": scales, "zeros": zeros, "weights": weights}, exact
    if weights == "mxfp4":
        codes, scales = (
            random.integers(0, 16, shape, np.uint8),
            random.integers(124, 127, (*outer, rows, k // 32), np.uint8),
        )
        exact = codes.view(ml_dtypes.float4_e2m1fn).astype("d") * 2.0 ** (scales.repeat(32, -1) - 127.0)
        return {"w": codes[..., ::2] + 16 * codes[..., 1::2], "scales": scales, "weights": weights}, exact
    w = (100 * random.normal(size=shape)).clip(-448, 448).astype(E4M3)
    scales = random.uniform(0.005, 0.02, (*outer, -(-rows // 128), k // 128)).astype("f")
    exact = w.astype("d") * scales.repeat(128, -1).repeat(128, -2)[..., :rows, :]
    return {"w": w, "scales": scales, "weights": weights}, exact


def swiglu(sums):
    gate, up = np.split(sums, 2, -1)
    return gate / (1 + np.exp(-gate)) * up


def geglu(sums):
    gate, up = np.split(sums, 2, -1)
    return gate / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3))) * up


def assert_near(found, expected, roundings=2):
    """Each row is within so many roundings to the result's type, or for f32 within the error of its sums."""
    assert found.shape == expected.shape
    allowed = max(roundings * float(ml_dtypes.finfo(found.dtype).eps) / 2, 2e-6)
    errors, sizes = (np.linalg.norm(rows, axis=-1) for rows in (found.astype("d") - expected, expected))
    assert (errors <= allowed * sizes).all(), np.max(errors / (sizes + 1e-300))
