"""How tools and people spell a call's fields, and the types, numbers and switches in them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.limits import MAX_DIMENSION
from gemmsmith.formats.table import heading

Fields = Mapping[str, str]

_SYNONYMS = MappingProxyType(
    {
        synonym: name
        for name, synonyms in {
            "m": "sizem",
            "n": "sizen",
            "k": "sizek",
            "batch": "batchcount batchsize batches",
            "transa": "transposea opa",
            "transb": "transposeb opb",
            "dtype": "r precision datatype",
            "dest": "outdtype outputtype desttype destdatatype",
            "count": "callcount calls",
            "bias": "biasvector",
            "activation": "activationtype",
            "scale": "scalea",
            "experts": "numexperts nexperts numlocalexperts nroutedexperts",
            "topk": "expertspertoken numexpertspertok",
            "function": "f rocblasfunction",
        }.items()
        for synonym in synonyms.split()
    }
)

TYPES = MappingProxyType(
    {
        spelling: dtype
        for dtype, spellings in {
            DataType.F32: "s fp32 float float32 single",
            DataType.F64: "d fp64 double float64",
            DataType.F16: "h fp16 half float16",
            DataType.BF16: "b bfloat16",
            DataType.XF32: "x tf32",
            DataType.C32: "c f32_c complex64 c10::complex<float>",
            DataType.C64: "z f64_c complex128 c10::complex<double>",
            DataType.I8: "int8 s8",
            DataType.I32: "i int32 s32",
            DataType.F8: "fp8 e4m3 float8_e4m3fn",
            DataType.BF8: "b8 e5m2 float8_e5m2",
            DataType.F8_FNUZ: "f8n float8_e4m3fnuz",
            DataType.BF8_FNUZ: "b8n float8_e5m2fnuz",
        }.items()
        for spelling in (dtype.label, f"{dtype.label}_r", *spellings.split())
    }
)

_NARROW = re.compile(r"(?:(?:mx|nv)?fp?|bf|float|u?int|[isu])[46](?!\d)")
_UNSIGNED = re.compile(r"u(?:int)?8|unsigned char")

OFF = frozenset(("", "0", "0.0", "false", "no", "n", "none"))
ON = frozenset(("1", "1.0", "true", "yes", "y"))


@lru_cache(maxsize=1024)
def field_name(text: str) -> str:
    """The key for a column, option or YAML key. D's type is `dest`, since `d_type` would read as `dtype`."""
    if text.lstrip("-").lower() in ("d_type", "d type"):
        return "dest"
    name = heading(text)
    return _SYNONYMS.get(name, name)


def data_type(text: str) -> DataType:
    """A type as gemmsmith, numpy, PyTorch, rocBLAS or hipBLASLt spells it."""
    spelling = text.lower().removeprefix("torch.")
    if spelling in TYPES:
        return TYPES[spelling]
    if _NARROW.match(spelling):
        raise UnsupportedError(f"4-bit and 6-bit types ({text[:40]}) are not supported")
    if _UNSIGNED.match(spelling):
        raise UnsupportedError(f"unsigned integers ({text[:40]}) are not supported")
    return DataType.named(text[:40])


def is_type(text: str) -> bool:
    """Whether lower-case text names a type, even one that is not supported."""
    spelling = text.removeprefix("torch.")
    return spelling in TYPES or bool(_NARROW.match(spelling) or _UNSIGNED.match(spelling))


def whole_field(fields: Fields, name: str, default: int | None = None, least: int = 1) -> int:
    text = fields.get(name)
    if not text:
        if default is None:
            raise InputError(f"{name} is missing", "Give m, n and k for every GEMM.")
        return default
    if len(text) > 18 or not text.removeprefix("-").isdecimal():
        raise InputError(f"{name} is {text[:40]!r}", "Give a whole number.")
    value = int(text)
    if value < least or (value > MAX_DIMENSION and name != "count"):
        raise InputError(f"{name} is {value}", f"Give a number from {least} to {MAX_DIMENSION}.")
    return value


def switch(fields: Fields, name: str) -> bool:
    if fields[name] not in ON | OFF:
        raise InputError(f"{name} is {fields[name][:40]!r}", "Use 0 or 1.")
    return fields[name] in ON
