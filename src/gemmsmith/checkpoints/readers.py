"""Each quantiser's tensors for one linear layer."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from gemmsmith.checkpoints.tensors import MISMATCH, Arguments, Layer, cast, counting, library_of, type_of, unpacked
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.weights import FORMATS
from gemmsmith.formats.quantisation.layers import layer_schemes, method_of
from gemmsmith.formats.quantisation.schemes import Scheme, mapping

WORDS, INDICES, FLOATS = ("int32",), ("int32", "int64"), ("float16", "bfloat16", "float32")
AWQ_PLACES = (0, 4, 1, 5, 2, 6, 3, 7)  # a word holds its even outputs below its odd ones


def from_gptq(tensors: Mapping[str, Any], layer: str, config: Any, order: Any = None) -> Arguments:
    """From `qweight`, `qzeros`, `scales` and `g_idx`. With `order`, the result is for `x[..., order]`."""
    own = Layer(tensors, layer)
    scheme = _scheme(own, config, "gptq")
    bits = 4 if scheme.weights == "int4" else 8
    codes = unpacked(own.get("qweight", WORDS, None, None).T, bits)
    rows, groups = len(codes), _groups(scheme, codes.shape[1])
    scales, words = own.get("scales", FLOATS, groups, rows), own.get("qzeros", WORDS, groups, -(-rows * bits // 32))
    if scheme.lowered_zeros:  # by the word, so a zero point of 0 borrowed from its neighbour
        words = words + sum(1 << place for place in range(0, 32, bits))
    zeros, middle = unpacked(words, bits)[:, :rows], 1 << bits - 1
    if scheme.symmetric and any((zeros == middle + step).all() for step in (-1, 1)):
        remedy = "The formats gptq and gptq_v2 differ by one there: correct the config's checkpoint_format."
        raise InputError(f"{own.key('qzeros')} reads as {int(zeros[0, 0])}, where symmetry has {middle}", remedy)
    codes = _in_groups(own, "g_idx", codes, scheme, order)
    if bits == 4:
        return _int4(own, codes, scales.T, zeros.T, scheme)
    if (zeros != middle).any():
        raise UnsupportedError(f"{own.key('qzeros')}: 8-bit weights with zero points are not supported")
    return _arguments("int8", cast(codes ^ 128, "int8"), scales[0])


def from_awq(tensors: Mapping[str, Any], layer: str, config: Any) -> Arguments:
    """From `qweight`, `qzeros` and `scales`, in the format that AWQ calls GEMM."""
    own = Layer(tensors, layer)
    scheme, words = _scheme(own, config, "awq"), own.get("qweight", WORDS, None, None)
    groups = _groups(scheme, len(words))
    scales, zeros = (
        own.get("scales", FLOATS, groups, 8 * words.shape[1]),
        own.get("qzeros", WORDS, groups, words.shape[1]),
    )
    return _int4(own, unpacked(words, 4, AWQ_PLACES).T, scales.T, unpacked(zeros, 4, AWQ_PLACES).T, scheme)


def from_fp8(tensors: Mapping[str, Any], layer: str, config: Any) -> Arguments:
    """From `weight` and `weight_scale_inv`, which despite its name multiplies the codes."""
    own = Layer(tensors, layer)
    if _scheme(own, config, "fp8").weights != "fp8_block":
        raise UnsupportedError(f"{layer}: the fp4 experts of an fp8 checkpoint are not converted")
    return _fp8_block(own, "weight_scale_inv")


def from_compressed_tensors(tensors: Mapping[str, Any], layer: str, config: Any, order: Any = None) -> Arguments:
    """From `weight_packed` or `weight`, `weight_scale`, and their companions. `order` is as in `from_gptq`."""
    own = Layer(tensors, layer)
    scheme = _scheme(own, config, "compressed-tensors")
    if scheme.weights in ("fp8_block", "mxfp4") and order is not None:
        raise InputError(f"{scheme.weights} weights have no order of their own", "Leave order out.")
    if scheme.weights == "fp8_block":
        return _fp8_block(own, "weight_scale")
    if scheme.weights == "mxfp4":
        codes = own.get("weight_packed", ("uint8",), None, None)
        return _arguments("mxfp4", codes, own.get("weight_scale", ("uint8",), len(codes), codes.shape[1] // 16))
    codes = _in_groups(own, "weight_g_idx", _unsigned(own, 4 if scheme.weights == "int4" else 8), scheme, order)
    shape = len(codes), _groups(scheme, codes.shape[1])
    scales = _spread(own, "weight_scale", FLOATS, shape)
    if scheme.weights == "int8":
        return _arguments("int8", cast(codes ^ 128, "int8"), scales[:, 0])
    if scheme.symmetric:
        zeros = None
    elif type_of(own.get("weight_zero_point", ("int8", *WORDS))) == "int8":
        zeros = cast(_spread(own, "weight_zero_point", ("int8",), shape) + 8, "uint8")
    else:
        zeros = unpacked(own.get("weight_zero_point", WORDS, -(-shape[0] // 8), shape[1]).T, 4).T[: shape[0]]
    return _int4(own, codes, scales, zeros, scheme)


def input_order(tensors: Mapping[str, Any], layer: str) -> Any:
    """For a layer that was quantised in activation order: the `order` that puts each group's inputs side by side."""
    own = Layer(tensors, layer)
    groups = own.get("weight_g_idx" if own.has("weight_g_idx") else "g_idx", INDICES, None)
    return library_of(groups).argsort(groups, stable=True)


def _scheme(layer: Layer, config: Any, method: str) -> Scheme:
    """`config` may also be the whole model's, and either may be Transformers' object for it."""
    keys = config.to_dict() if hasattr(config, "to_dict") else config
    if not isinstance(keys, Mapping):
        raise InputError(f"the config is a {type(config).__name__}", "Pass the model's quantization_config.")
    keys = json.loads(json.dumps(dict(keys), default=str))  # an enumeration becomes its text
    keys = {"quant_method": method, **(mapping(keys, "quantization_config") or keys)}
    if method_of(keys) != method:
        raise InputError(f"the config's quant_method is {method_of(keys)}, not {method}", "Use that method's function.")
    try:
        scheme = layer_schemes(keys)(layer.path)
    except InputError as error:
        raise error.at(layer.path or None) from None
    if not scheme.weights:
        raise InputError(
            f"the config does not quantise the layer {layer.path!r}", "Pass its weight to lib.pack as it is."
        )
    return scheme


def _arguments(weights: str, w: Any, scales: Any, zeros: Any = None) -> Arguments:
    return {"w": w, "scales": scales, "zeros": zeros, "weights": weights}


def _groups(scheme: Scheme, k: int) -> int:
    return -(-k // (scheme.group or k))


def _in_groups(layer: Layer, name: str, codes: Any, scheme: Scheme, order: Any) -> Any:
    """The codes with their columns in `order`, in which the tensor `name` must count the groups off."""
    k = codes.shape[1]
    inputs = counting(k, codes)
    wanted = inputs // (scheme.group or k)
    groups = layer.get(name, INDICES, k) if scheme.reordered or layer.has(name) else wanted
    groups = wanted if (groups == -1).all() else groups  # as compressed-tensors leaves it where it is not used
    if order is not None:
        order = Layer({"order": order}, "").get("order", INDICES, k)
        if not (order[order.argsort()] == inputs).all():
            raise InputError(f"order does not hold each of the {k} inputs once", "Pass what input_order gives.")
        codes, groups = codes[:, order], groups[order]
    if (groups == wanted).all():
        return codes
    if not (groups[groups.argsort()] == wanted).all():
        raise UnsupportedError(f"{layer.key(name)} has groups that are not all of {scheme.group or k} inputs", MISMATCH)
    remedy = "Pass order=input_order(tensors, layer), and multiply x[..., order]."
    if order is not None:
        raise InputError(f"{layer.key(name)} needs another order than the one given", remedy)
    raise UnsupportedError(f"{layer.key(name)} is in activation order (desc_act, actorder)", remedy)


def _int4(layer: Layer, codes: Any, scales: Any, zeros: Any, scheme: Scheme) -> Arguments:
    """A group that is larger than the kernels' gives its scale and its zero point to each of theirs."""
    k = codes.shape[1]
    if k % (size := scheme.group_size(k)):
        raise UnsupportedError(f"{layer.path or 'the layer'} has {k} inputs, which groups of {size} do not divide")
    owners = counting(k // size, scales) * size // (scheme.group or k)
    return _arguments("int4", codes, scales[:, owners], None if zeros is None else zeros[:, owners])


def _fp8_block(layer: Layer, name: str) -> Arguments:
    codes, side = layer.get("weight", ("float8_e4m3fn",), None, None), FORMATS["fp8_block"].block_rows
    scales = layer.get(name, (*FLOATS, "float8_e8m0fnu"), *(-(-length // side) for length in codes.shape))
    return _arguments("fp8_block", codes, cast(scales, "float32"))


def _unsigned(layer: Layer, bits: int) -> Any:
    """compressed-tensors' signed codes, raised by half their range, which is how it packs them."""
    if not layer.has("weight_packed"):
        return cast(layer.get("weight", ("int8",), None, None), "uint8") + (1 << bits - 1)
    rows, k = layer.get("weight_shape", INDICES, 2).tolist()
    return unpacked(layer.get("weight_packed", WORDS, rows, -(-k * bits // 32)), bits)[:, :k]


def _spread(layer: Layer, name: str, types: tuple[str, ...], shape: tuple[int, int]) -> Any:
    """A value for each row and group, of which there may be one for the whole weight."""
    values = layer.get(name, types)
    if shape[1] == 1 and values.shape in ((), (1,)):
        return library_of(values).broadcast_to(values, shape)
    return layer.get(name, types, *shape)
