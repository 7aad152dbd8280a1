"""One GEMM call as named text fields: the form that shape CSVs and every kind of log are brought to.

Keys are spelt as `field_name` gives them, mostly after hipblaslt-bench's options.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape, Size
from gemmsmith.formats.table import heading

Fields = Mapping[str, str]

MAX_DIMENSION = 2**31 - 1
MAX_SHAPES = 100_000  # distinct ones in a file

SIZE_FIELDS = ("m", "n", "batch", "k", "ldd", "ldc", "lda", "ldb")
PROBLEM_FIELDS = (
    *("dtype", "atype", "btype", "ctype", "dest", "computetype", "computeinputtypea", "computeinputtypeb"),
    *("transa", "transb", "bias", "biastype", "biasaxis", "biassource", "activation"),
    *("scale", "scaleb", "scalec", "scaled", "scalealphavector", "usee", "auxtype", "amaxd", "gradient", "groupedgemm"),
)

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
            "function": "f rocblasfunction",
        }.items()
        for synonym in synonyms.split()
    }
)

_TYPES = MappingProxyType(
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
            DataType.I8: "int8",
            DataType.I32: "i int32",
            DataType.F8: "fp8 e4m3 float8_e4m3fn",
            DataType.BF8: "b8 e5m2 float8_e5m2",
            DataType.F8_FNUZ: "f8n float8_e4m3fnuz",
            DataType.BF8_FNUZ: "b8n float8_e5m2fnuz",
        }.items()
        for spelling in (dtype.label, f"{dtype.label}_r", *spellings.split())
    }
)

_OFF = frozenset(("", "0", "0.0", "false", "no", "n", "none"))
_ON = frozenset(("1", "1.0", "true", "yes", "y"))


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
    if spelling in _TYPES:
        return _TYPES[spelling]
    if spelling.startswith(("f4", "f6", "bf6", "float4")):
        raise UnsupportedError(f"4-bit and 6-bit floats ({text}) are not supported")
    return DataType.named(text)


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


def size_from(fields: Fields) -> Size:
    """The size as written: leading dimensions are not yet raised."""
    m, n, k = whole_field(fields, "m"), whole_field(fields, "n"), whole_field(fields, "k")
    leading = [whole_field(fields, name, 0, least=0) for name in SIZE_FIELDS[4:]]
    return Size(m, n, whole_field(fields, "batch", 1), k, *leading)


def call_from(fields: Fields, dtype: DataType) -> tuple[ProblemType, Case]:
    """What the fields describe. `dtype` stands in where they name no type."""
    problem, activation = _problem(tuple(map(fields.get, PROBLEM_FIELDS)), dtype)
    try:
        reads_c = float(fields.get("beta") or 0) != 0 or float(fields.get("betai") or 0) != 0
    except ValueError:
        raise InputError(f"beta is {fields.get('beta', '')[:40]!r}", "Give a number.") from None
    bias_type = problem.bias_types[0] if problem.bias else None
    return problem, Case(size_from(fields).full(problem), reads_c, activation, bias_type, problem.bias == 2)


def fields_of(shape: Shape) -> dict[str, str]:
    """The fields that `call_from` reads back, under hipblaslt-bench's names. Unused features are left out."""
    problem, case = shape.problem, shape.case
    fields = {name: str(value) for name, value in zip(SIZE_FIELDS, case.size.full(problem), strict=True)}
    fields["trans_a"] = "C" if problem.conj_a else problem.transposes[0]
    fields["trans_b"] = "C" if problem.conj_b else problem.transposes[1]
    xf32 = problem.mac_a is DataType.XF32
    fields |= {"dtype": str(problem.mac_a if xf32 else problem.a), "dest": str(problem.dest)}
    optional = {
        "b_type": problem.b is not problem.a and problem.b,
        "compute_input_typeA": not xf32 and problem.mac_a is not problem.a and problem.mac_a,
        "compute_input_typeB": not xf32 and problem.mac_b is not problem.b and problem.mac_b,
        "beta": int(case.reads_c),
        "bias": case.bias_type,
        "bias_axis": case.bias_type and case.along_n and "N",
        "activation": case.activation and case.activation.name.lower(),
        "scale": problem.scale_ab.lower(),
        "scaleD": int(problem.scale_cd),
        "scaleAlpha_vector": int(bool(problem.alpha_vector)),
        "use_e": int(bool(problem.aux)),
        "aux_type": problem.aux,
        "amaxD": int(problem.amax),
    }
    return fields | {name: str(value) for name, value in optional.items() if value}


@lru_cache(maxsize=1024)
def _problem(values: tuple[str | None, ...], dtype: DataType) -> tuple[ProblemType, Activation]:
    fields = {name: (value or "").lower() for name, value in zip(PROBLEM_FIELDS, values, strict=True)}
    _refuse_features(fields)
    a, b, mac_a, mac_b = _input_types(fields, dtype)
    dest = _stored(data_type(fields["dest"] or fields["ctype"])) if fields["dest"] or fields["ctype"] else None
    dest = dest or ProblemType.of(mac_a if a.is_fp8 else a).dest
    if fields["ctype"] and _stored(data_type(fields["ctype"])) is not dest:
        raise UnsupportedError("a C of another type than D is not supported")
    op_a, op_b = _operation(fields, "transa"), _operation(fields, "transb")
    bias_type = _bias_type(fields, dest)
    axis = 2 if fields["biasaxis"] == "n" else 1
    activation = Activation.named(None if fields["activation"] in _OFF else fields["activation"])
    problem = ProblemType(
        *(a, b, mac_a, mac_b, dest, mac_a.accumulator),
        trans_a=op_a != "n",
        trans_b=op_b != "n",
        conj_a=op_a == "c" and a.is_complex,
        conj_b=op_b == "c" and b.is_complex,
        bias=axis if bias_type else 0,
        bias_types=(bias_type,) if bias_type else (),
        activation=activation is not Activation.NONE,
        scale_ab=max(_scale(fields["scale"]), _scale(fields["scaleb"])),
        scale_cd=bool(_scale(fields["scalec"]) or _scale(fields["scaled"])),
        alpha_vector=axis if _switch(fields, "scalealphavector") else 0,
        aux=(_TYPES.get(fields["auxtype"]) or dest) if _switch(fields, "usee") else None,
        amax=_switch(fields, "amaxd"),
    )
    return problem, activation


def _refuse_features(fields: Fields) -> None:
    if _switch(fields, "gradient") or fields["biassource"] in ("a", "b"):
        raise UnsupportedError("gradient problems are not supported")
    if fields["groupedgemm"] not in _OFF:
        raise UnsupportedError("grouped GEMM is not supported")


def _input_types(fields: Fields, dtype: DataType) -> tuple[DataType, DataType, DataType, DataType]:
    """The stored types of A and B, then the types that are multiplied."""
    common = data_type(fields["dtype"]) if fields["dtype"] else dtype
    a = data_type(fields["atype"]) if fields["atype"] else common
    b = data_type(fields["btype"]) if fields["btype"] else common if fields["dtype"] else a
    mac_a, mac_b = (a, b) if a.bytes == b.bytes else (max(a, b, key=lambda each: each.bytes),) * 2
    # xf32_r, f32_bf16_r and c_f32_fast_f16_r name the type that the inputs are rounded to.
    compute = fields["computetype"].removeprefix("c_").replace("fast_", "")
    if compute.startswith("xf32") and a is DataType.F32:
        mac_a = mac_b = DataType.XF32
    elif compute.startswith("f32_") and compute[4:].endswith("_r"):
        mac_a = mac_b = data_type(compute[4:])
    mac_a = _TYPES.get(fields["computeinputtypea"], mac_a)
    mac_b = _TYPES.get(fields["computeinputtypeb"], mac_b)
    return _stored(a), _stored(b), mac_a, mac_b


def _stored(dtype: DataType) -> DataType:
    return DataType.F32 if dtype is DataType.XF32 else dtype


def _operation(fields: Fields, name: str) -> str:
    text = fields[name]
    if text in _OFF:
        return "n"
    if text in _ON or text in ("t", "c"):
        return "c" if text == "c" else "t"
    raise InputError(f"trans_{name[-1]} is {text[:40]!r}", "Use N, T or C.")


def _switch(fields: Fields, name: str) -> bool:
    if fields[name] not in _ON | _OFF:
        raise InputError(f"{name} is {fields[name][:40]!r}", "Use 0 or 1.")
    return fields[name] in _ON


def _bias_type(fields: Fields, dest: DataType) -> DataType | None:
    if fields["bias"] in _OFF:
        return None
    if fields["bias"] not in _ON:
        return data_type(fields["bias"])
    return _TYPES.get(fields["biastype"]) or (DataType.F32 if dest.is_fp8 or dest.is_integer else dest)


def _scale(text: str) -> str:
    if text in _OFF:
        return ""
    if text in _ON or text in ("s", "scalar"):
        return "Scalar"
    if text in ("2", "v", "vector"):
        return "Vector"
    if text.isdecimal() or text == "b":
        raise UnsupportedError("block scaling is not supported")
    raise InputError(f"scale is {text[:40]!r}", "Use none, scalar or vector.")
