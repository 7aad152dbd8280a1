"""Checkpoints are written here as each quantiser defines them, converted, packed, and read as the kernels read them."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from support.linear import linear

from gemmsmith.checkpoints import from_awq, from_compressed_tensors, from_fp8, from_gptq, input_order, joined, stacked
from gemmsmith.core.datatype import DataType as T
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.ops.weights import dequantised

OUT, IN, PATH = 24, 256, "model.layers.0.mlp.up_proj"
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 64, "sym": False}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 64, "version": "gemm"}
FP8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
random = np.random.default_rng(0)


def words(values, bits=4, order=None):
    """Along each row. `order` has the values of a word from its lowest bits up."""
    fields = values.astype(np.int64).reshape(len(values), -1, 32 // bits)[..., order or slice(None)]
    return (fields << np.arange(0, 32, bits)).sum(-1).astype(np.uint32).view(np.int32)


def drawn(bits, group, symmetric, owners=None):
    """Unsigned codes, scales, zero points, and the weight that they stand for."""
    owners = np.arange(IN) // (group if group > 0 else IN) if owners is None else owners
    codes, scales = (
        random.integers(0, 1 << bits, (OUT, IN)),
        random.uniform(0.5, 2, (OUT, owners.max() + 1)).astype("e"),
    )
    zeros = np.full(scales.shape, 1 << bits - 1) if symmetric else random.integers(0, 16, scales.shape)
    return codes, scales, zeros, (codes - zeros[:, owners]) * scales[:, owners].astype(float)


def named(**tensors):
    return {f"{PATH}.{name}": tensor for name, tensor in tensors.items()}


def gptq(config, owners=None):
    bits = config["bits"]
    codes, scales, zeros, weight = drawn(bits, config["group_size"], config["sym"], owners)
    lowered = 0 if config.get("checkpoint_format") == "gptq_v2" else {4: 0x11111111, 8: 0x01010101}[bits]
    tensors = named(qweight=words(codes, bits).T, qzeros=words(zeros.T, bits) - lowered, scales=scales.T)
    return tensors | (named(g_idx=owners.astype(np.int32)) if owners is not None else {}), weight


def awq():
    codes, scales, zeros, weight = drawn(4, 64, False)
    order = [0, 2, 4, 6, 1, 3, 5, 7]
    return named(qweight=words(codes.T, 4, order), qzeros=words(zeros.T, 4, order), scales=scales.T), weight


def compressed(layout="pack-quantized", **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups, "ignore": ["lm_head"]}


def fp8(scales_name, rows=200):
    codes = random.normal(size=(rows, IN)).astype(ml_dtypes.float8_e4m3fn)
    scales = random.uniform(0.5, 2, (-(-rows // 128), 2)).astype(ml_dtypes.bfloat16)
    weight = codes.astype(float) * np.kron(scales.astype(float), np.ones((128, 128)))[:rows]
    return named(weight=codes, **{scales_name: scales}), weight


@pytest.fixture(params=["numpy", "torch"])
def held(request):
    """Gives a mapping of arrays as one kind's."""
    if request.param == "numpy":
        return dict
    torch = pytest.importorskip("torch")

    def tensor(array):
        raw = torch.from_numpy(np.ascontiguousarray(array).view(f"i{array.itemsize}"))
        return raw.view(getattr(torch, array.dtype.name))

    return lambda arrays: {name: tensor(array) for name, array in arrays.items()}


@pytest.fixture
def value(library):
    """The weight that `pack` makes of these arguments."""
    lib = library(linear(T.BF16))

    def read(arguments):
        packed = lib.pack(**arguments)
        codes, scales = np.asarray(packed.codes), np.asarray(packed.scales)
        scales = scales.repeat(128, -2)[..., : codes.shape[-2], :] if packed.weights == "fp8_block" else scales
        rows = (each.reshape(-1, each.shape[-1]) for each in (codes, scales))
        return dequantised(packed.weights, *rows).reshape(packed.shape)

    return read


def test_words_as_the_quantisers_write_them():
    """AutoAWQ packs the outputs 0 to 7 as 0x75316420, and AutoGPTQ a zero point of 8 as 7."""
    ones, word = np.ones((1, 8), "e"), lambda rows, bits, columns=1: np.full((rows, columns), bits, np.int32)
    found = from_awq({"qweight": word(64, 0x75316420), "qzeros": word(1, 0x75316420), "scales": ones}, "", AWQ)
    assert found["w"][:, 5].tolist() == found["zeros"][:, 0].tolist() == list(range(8))
    found = from_gptq({"qweight": word(8, 0x76543210, 8), "qzeros": word(1, 0x77777777), "scales": ones}, "", GPTQ)
    assert found["w"][3].tolist() == list(range(8)) * 8 and found["zeros"].tolist() == [[8]] * 8


@pytest.mark.parametrize("layout", ["gptq", "gptq_v2"])
@pytest.mark.parametrize(
    ("bits", "group", "sym"), [(4, 32, False), (4, 128, True), (4, 256, False), (4, -1, False), (8, -1, True)]
)
def test_gptq(held, value, layout, bits, group, sym):
    config = GPTQ | {"bits": bits, "group_size": group, "sym": sym, "checkpoint_format": layout}
    tensors, weight = gptq(config)
    assert np.array_equal(value(from_gptq(held(tensors), PATH, config)), weight)


def test_activation_order_is_refused_until_the_caller_reorders_x(held, value):
    config = GPTQ | {"desc_act": True}
    (tensors, weight), (other, _) = (gptq(config, random.permutation(IN) // 64) for _ in range(2))
    tensors, other = held(tensors), held(other)
    with pytest.raises(UnsupportedError, match=r"up_proj.g_idx is in activation order \(desc_act.*input_order"):
        from_gptq(tensors, PATH, config)
    order, x = input_order(tensors, PATH), random.normal(size=(3, IN))
    assert np.allclose(x[:, order] @ value(from_gptq(tensors, PATH, config, order)).T, x @ weight.T)
    with pytest.raises(InputError, match="another order"):
        from_gptq(other, PATH, config, order)


def test_awq(held, value):
    tensors, weight = awq()
    assert np.array_equal(value(from_awq(held(tensors), PATH, {"quantization_config": AWQ})), weight)


@pytest.mark.parametrize("layout", ["pack-quantized", "int-quantized"])
@pytest.mark.parametrize(
    ("bits", "group", "symmetric"), [(4, 128, True), (4, 32, False), (4, -1, False), (8, -1, True)]
)
def test_compressed_tensors_integers(held, value, layout, bits, group, symmetric):
    codes, scales, zeros, weight = drawn(bits, group, symmetric)
    if layout == "pack-quantized":
        tensors = named(weight_packed=words(codes, bits), weight_shape=np.array([OUT, IN]))
        points = words(zeros.T, bits).T
    else:
        tensors, points = named(weight=(codes - (1 << bits - 1)).astype(np.int8)), (zeros - 8).astype(np.int8)
    tensors |= named(weight_scale=scales) | ({} if symmetric else named(weight_zero_point=points))
    config = compressed(layout, num_bits=bits, group_size=group, symmetric=symmetric)
    assert np.array_equal(value(from_compressed_tensors(held(tensors), PATH, config)), weight)


def test_compressed_tensors_in_activation_order(held, value):
    owners = random.permutation(IN) // 64
    codes, scales, _, weight = drawn(4, 64, True, owners)
    packed = named(weight_packed=words(codes), weight_shape=np.array([OUT, IN]), weight_scale=scales)
    tensors, config = held(packed | named(weight_g_idx=owners)), compressed(num_bits=4, group_size=64, actorder="group")
    order = input_order(tensors, PATH)
    assert np.array_equal(value(from_compressed_tensors(tensors, PATH, config, order)), weight[:, order])


def test_one_scale_for_a_whole_weight(held, value):
    codes = random.integers(-128, 128, (OUT, IN), np.int8)
    tensors = held(named(weight=codes, weight_scale=np.array([0.25], "f")))
    assert np.array_equal(value(from_compressed_tensors(tensors, PATH, compressed("int-quantized"))), codes / 4)


def test_fp8_blocks(held, value):
    config = compressed("float-quantized", type="float", strategy="block", block_structure=[128, 128])
    for convert, name, keys in ((from_compressed_tensors, "weight_scale", config), (from_fp8, "weight_scale_inv", FP8)):
        tensors, weight = fp8(name)
        assert np.array_equal(value(convert(held(tensors), PATH, keys)), weight)


def test_mxfp4(held, value):
    codes, powers = random.integers(0, 16, (OUT, IN), np.uint8), random.integers(120, 130, (OUT, IN // 32), np.uint8)
    weight = codes.view(ml_dtypes.float4_e2m1fn).astype(float) * np.exp2(powers - 127.0).repeat(32, 1)
    tensors = held(named(weight_packed=codes[:, ::2] | codes[:, 1::2] << 4, weight_scale=powers))
    config = compressed("mxfp4-pack-quantized", type="float", num_bits=4, group_size=32)
    assert np.array_equal(value(from_compressed_tensors(tensors, PATH, config)), weight)


def test_gates_and_experts_are_put_together(held, value):
    for draw, convert, config in ((awq, from_awq, AWQ), (lambda: fp8("weight_scale_inv", 128), from_fp8, FP8)):
        drawn = [[draw() for _ in range(2)] for _ in range(3)]
        experts = stacked(joined(convert(held(tensors), PATH, config) for tensors, _ in pair) for pair in drawn)
        assert np.array_equal(value(experts), [np.concatenate([weight for _, weight in pair]) for pair in drawn])
    ragged, integers = from_fp8(held(fp8("weight_scale_inv")[0]), PATH, FP8), from_awq(held(awq()[0]), PATH, AWQ)
    with pytest.raises(InputError, match="200 outputs ends inside a block"):
        joined([ragged, ragged])
    with pytest.raises(
        InputError, match=r"unlike layers cannot be stacked: fp8_block.*, and int4 with w uint8\[24, 256"
    ):
        stacked([ragged, integers])


SYMMETRIC = GPTQ | {"sym": True}


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (SYMMETRIC | {"checkpoint_format": "gptq_v2"}, {}, "qzeros reads as 7.*checkpoint_format"),
        (SYMMETRIC | {"bits": 3}, {}, "up_proj: 3-bit GPTQ weights are not supported"),
        (SYMMETRIC | {"group_size": 32}, {}, r"scales has the shape \(4, 24\), not \(8, 24\)"),
        (SYMMETRIC | {"desc_act": True}, {}, "there is no tensor model.*g_idx"),
        (SYMMETRIC | {"dynamic": {"-:.*up_proj": {}}}, {}, "does not quantise the layer"),
        (SYMMETRIC, {"g_idx": np.arange(IN) // 100}, "not all of 64 inputs"),
        (SYMMETRIC, {"qweight": np.zeros((64, OUT), np.int16)}, "qweight holds int16, not int32"),
        (SYMMETRIC, {"scales": [1.0]}, "scales holds a list"),
        (AWQ, {}, "quant_method is awq, not gptq"),
        (None, {}, "Pass the model's quantization_config"),
    ],
)
def test_tensors_that_do_not_fit_their_config_are_named(config, changes, message):
    with pytest.raises(InputError, match=message):
        from_gptq(gptq(SYMMETRIC)[0] | named(**changes), PATH, config)


def test_pytorch_is_not_imported():
    program = "import sys, gemmsmith.checkpoints; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
