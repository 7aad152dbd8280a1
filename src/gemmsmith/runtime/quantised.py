"""`pack` for a quantised weight: the user's codes, scales and zeros in the layout of `core.weights`."""

from __future__ import annotations

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.weights import FORMATS, ZERO_BITS
from gemmsmith.runtime.route import Arrays
from gemmsmith.runtime.strides import Strided

FLOATS = ("float32", "bfloat16", "float16", "float64")
# The types that the codes and the scales of each format may come in.
TYPES = MappingProxyType(
    {
        "fp8_block": (("float8_e4m3fn",), FLOATS),
        "int8": (("int8",), FLOATS),
        "int4": (("uint8", "int8", "int32", "int64"), FLOATS),
        "mxfp4": (("uint8", "float4_e2m1fn_x2"), ("uint8", "float8_e8m0fnu")),
    }
)
NEGATIVE_ZERO = -128  # of e4m3, as a signed byte. In the fnuz encoding it is a NaN


@dataclass(frozen=True, eq=False, slots=True)
class Quantised:
    """A quantised weight that is ready for `linear`, `grouped_matmul` or `moe`."""

    codes: Any
    scales: Any
    weights: str
    group_size: int  # 0 where a row has one scale

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.codes.shape[:-1], self.codes.shape[-1] * FORMATS[self.weights].per_byte)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.scales.nbytes

    def __repr__(self) -> str:
        return f"<Quantised {self.weights} {list(self.shape)}, in {self.nbytes} bytes>"


def pack_quantised(arrays: Arrays, w: Any, scales: Any, zeros: Any, weights: Any, fnuz: bool) -> Quantised:
    """Codes that already lie as the kernels read them are shared, and not copied."""
    if not isinstance(weights, str) or weights not in FORMATS:
        cause = "scales or zeros came with no format" if weights is None else f"unknown format of weights {weights!r}"
        raise InputError(cause, f"Pass weights= one of {', '.join(FORMATS)}.")
    if scales is None or (zeros is not None and weights != "int4"):
        raise InputError(f"{weights} weights have {'no zeros' if scales is not None else 'scales'}", "See lib.pack.")
    for name, array, types in zip(("w", "scales"), (w, scales), TYPES[weights], strict=True):
        if (found := _type_of(array)) not in types:
            raise InputError(f"{name} holds {found}", f"For {weights}, pass {' or '.join(types)}.")
    if w.ndim not in (2, 3) or 0 in w.shape:
        raise InputError(f"w has the shape {tuple(w.shape)}", "Pass [out, in], or [experts, out, in].")
    form, group = FORMATS[weights], _group(weights, tuple(w.shape), tuple(scales.shape))
    byte = _new(arrays, (0,), DataType.I8).dtype
    if weights == "int4":
        return Quantised(*_int4(arrays, w, scales, zeros), weights, group)
    codes = _lying(arrays, "w", w.view(byte), DataType.I8)
    if weights == "fp8_block" and fnuz:
        codes = fnuz_codes(codes)
    scales = scales.view(byte) if weights == "mxfp4" else scales.reshape(*w.shape[:-1], 1) if not group else scales
    return Quantised(codes, _lying(arrays, "scales", scales, form.scale), weights, group)


def fnuz_codes(codes: Any) -> Any:
    """Read as fnuz, an e4m3 code means half as much, save for the negative zero."""
    negative = codes == NEGATIVE_ZERO
    return codes * ~negative if negative.any() else codes


def _type_of(array: Any) -> str:
    return str(array.dtype).removeprefix("torch.") if hasattr(array, "dtype") else f"a {type(array).__name__}"


def _group(weights: str, w: tuple[int, ...], scales: tuple[int, ...]) -> int:
    """The size of a group, which follows from the shapes."""
    form, k = FORMATS[weights], w[-1] * (2 if weights == "mxfp4" else 1)
    groups = [group for group in form.groups if not k % (group or 1)]
    sizes = " or ".join(map(str, sorted(form.groups)))
    if not groups:
        raise InputError(f"w has {k} inputs, and {weights} weights have groups of {sizes}", "Pad it to a multiple.")
    wanted = {(*w[:-2], *form.shapes(w[-2], k, group)[1]): group for group in groups}
    wanted = {w[:-1]: 0, **wanted} if groups == [0] else wanted
    if scales not in wanted:
        remedy = f"For {weights} weights of the shape {w}, pass {' or '.join(map(str, wanted))}."
        raise InputError(f"scales has the shape {scales}", remedy)
    return wanted[scales]


def _int4(arrays: Arrays, w: Any, scales: Any, zeros: Any) -> tuple[Any, Any]:
    if zeros is not None and tuple(getattr(zeros, "shape", ())) != tuple(scales.shape):
        raise InputError(f"zeros has the shape {tuple(getattr(zeros, 'shape', ()))}", f"Pass {tuple(scales.shape)}.")
    _require_nibbles("w", w)
    codes = _new(arrays, (*w.shape[:-1], w.shape[-1] // 2), DataType.I8)
    codes[...] = w[..., ::2] | w[..., 1::2] << 4
    exact, words = (_new(arrays, tuple(scales.shape), dtype) for dtype in (DataType.F32, DataType.I32))
    exact[...], words[...] = scales, 8 if zeros is None else _require_nibbles("zeros", zeros)
    words |= exact.view(words.dtype) + (1 << ZERO_BITS - 1) & -(1 << ZERO_BITS)
    return codes, words


def _require_nibbles(name: str, values: Any) -> Any:
    low, high = float(values.min()), float(values.max())
    if not 0 <= low <= high <= 15:
        remedy = "Pass values from 0 to 15, one in each element. gemmsmith.checkpoints unpacks a checkpoint's."
        raise InputError(f"{name} holds values from {low:g} to {high:g}", remedy)
    if "float" in _type_of(values) and (values % 1 != 0).any():
        raise InputError(f"{name} holds fractions", "Only whole zero points are computed.")
    return values


def _new(arrays: Arrays, shape: tuple[int, ...], dtype: DataType) -> Any:
    return arrays.maker(Strided.packed(shape, dtype))()


def _lying(arrays: Arrays, name: str, array: Any, dtype: DataType) -> Any:
    """The array itself if it is contiguous and has this type, and else such a copy."""
    wanted = Strided.packed(tuple(array.shape), dtype)
    if _type_of(array) == dtype.numpy.name and arrays.describe(name, array) == wanted:
        return array
    copy = arrays.maker(wanted)()
    copy[...] = array
    return copy
