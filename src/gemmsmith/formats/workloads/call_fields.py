"""One GEMM call as named text fields: the form that shape CSVs and every kind of log are brought to.

Keys are spelt as `field_name` gives them, mostly after hipblaslt-bench's options.
"""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape, Size
from gemmsmith.formats.workloads import operations
from gemmsmith.formats.workloads.words import OFF, ON, Fields, data_type, switch, whole_field

SIZE_FIELDS = ("m", "n", "batch", "k", "ldd", "ldc", "lda", "ldb")
PROBLEM_FIELDS = (
    *("dtype", "atype", "btype", "ctype", "dest", "computetype", "computeinputtypea", "computeinputtypeb"),
    *("transa", "transb", "bias", "biastype", "biasaxis", "biassource", "activation"),
    *("scale", "scaleb", "scalec", "scaled", "scalealphavector", "usee", "auxtype", "amaxd", "gradient", "groupedgemm"),
    *("mathmode", *operations.FIELDS),
)

_XF32 = re.compile(r"[xt]f32|32xf")


def size_from(fields: Fields) -> Size:
    """The size as written: leading dimensions are not yet raised."""
    m, n, k = whole_field(fields, "m"), whole_field(fields, "n"), whole_field(fields, "k")
    leading = [whole_field(fields, name, 0, least=0) for name in SIZE_FIELDS[4:]]
    return Size(m, n, whole_field(fields, "batch", 1), k, *leading)


def call_from(fields: Fields, dtype: DataType) -> tuple[ProblemType, Case]:
    """What the fields describe. `dtype` stands in where they name no type."""
    problem, activation, residual = _problem(tuple(map(fields.get, PROBLEM_FIELDS)), dtype)
    try:
        reads_c = float(fields.get("beta") or 0) != 0 or float(fields.get("betai") or 0) != 0
    except ValueError:
        raise InputError(f"beta is {fields.get('beta', '')[:40]!r}", "Give a number.") from None
    bias_type = problem.bias_types[0] if problem.bias else None
    case = Case(size_from(fields).full(problem), reads_c, activation, bias_type, problem.bias == 2)
    operations.check_case(problem, case)
    return problem, replace(case, reads_c=True) if residual else case


def fields_of(shape: Shape) -> dict[str, str]:
    """The fields that `call_from` reads back, under hipblaslt-bench's names. Unused features are left out."""
    problem, case = shape.problem, shape.case
    fields = {name: str(value) for name, value in zip(SIZE_FIELDS, case.size.full(problem), strict=True)}
    fields["n"] = str(operations.tokens_of(shape))
    fields["trans_a"] = "C" if problem.conj_a else problem.transposes[0]
    fields["trans_b"] = "C" if problem.conj_b else problem.transposes[1]
    xf32 = problem.mac_a is DataType.XF32
    fields |= {"dtype": str(problem.mac_a if xf32 else problem.a), "dest": str(problem.dest)}
    optional = {
        "b_type": problem.b is not problem.a and problem.b,
        "compute_input_typeA": not xf32 and problem.mac_a is not problem.a and problem.mac_a,
        "compute_input_typeB": not xf32 and problem.mac_b is not problem.b and problem.mac_b,
        "beta": int(case.reads_c and problem.op != "linear"),
        "bias": case.bias_type,
        "bias_axis": case.bias_type and case.along_n and "N",
        "scale": problem.scale_ab.lower(),
        "scaleD": int(problem.scale_cd),
        "scaleAlpha_vector": int(bool(problem.alpha_vector)),
        "use_e": int(bool(problem.aux)),
        "aux_type": problem.aux,
        "amaxD": int(problem.amax),
        **operations.columns_of(problem, case),
        "op": problem.op != "gemm" and problem.op,
        "source": shape.source,
    }
    return fields | {name: str(value) for name, value in optional.items() if value}


@lru_cache(maxsize=1024)
def _problem(values: tuple[str | None, ...], dtype: DataType) -> tuple[ProblemType, Activation, bool]:
    """Also the activation, and whether a residual is added."""
    fields = {name: (value or "").lower() for name, value in zip(PROBLEM_FIELDS, values, strict=True)}
    _refuse_features(fields)
    a, b, mac_a, mac_b = _input_types(fields, dtype)
    dest = _stored(data_type(fields["dest"] or fields["ctype"])) if fields["dest"] or fields["ctype"] else None
    dest = dest or ProblemType.of(mac_a if a.is_fp8 else a).dest
    if fields["ctype"] and _stored(data_type(fields["ctype"])) is not dest:
        raise UnsupportedError("a C of another type than D is not supported")
    op_a, op_b = _operation(fields, "transa"), _operation(fields, "transb")
    bias_type = _bias_type(fields, dest)
    if fields["biasaxis"] not in ("", "m", "n"):
        raise InputError(f"bias_axis is {fields['biasaxis'][:40]!r}", "Use M or N.")
    axis = 2 if fields["biasaxis"] == "n" else 1
    activation, gated = operations.activation_of(fields["activation"] or "swiglu" * (fields["op"] == "moe"))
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
        alpha_vector=axis if switch(fields, "scalealphavector") else 0,
        aux=(_named(fields, "auxtype") or dest) if switch(fields, "usee") else None,
        amax=switch(fields, "amaxd"),
        gated=gated,
        more_activations=activation > Activation.TANH,
    )
    return operations.with_operation(problem, fields), activation, switch(fields, "residual")


def _refuse_features(fields: Fields) -> None:
    if switch(fields, "gradient") or fields["biassource"] in ("a", "b"):
        raise UnsupportedError("gradient problems are not supported")
    if fields["groupedgemm"] not in OFF:
        raise UnsupportedError(
            "a bench's grouped GEMM is not supported", "Give a shape CSV a row with op grouped, and n for all groups."
        )


def _input_types(fields: Fields, dtype: DataType) -> tuple[DataType, DataType, DataType, DataType]:
    """The stored types of A and B, then the types that are multiplied."""
    common = data_type(fields["dtype"]) if fields["dtype"] else dtype
    a = data_type(fields["atype"]) if fields["atype"] else common
    b = data_type(fields["btype"]) if fields["btype"] else common if fields["dtype"] else a
    mac_a, mac_b = (a, b) if a.bytes == b.bytes else (max(a, b, key=lambda each: each.bytes),) * 2
    # xf32_r, f32_bf16_r and COMPUTE_32F_FAST_16BF name the type that the inputs are rounded to.
    compute = fields["computetype"].removeprefix("c_").replace("fast_", "")
    if a is DataType.F32 and (_XF32.search(compute) or _XF32.search(fields["mathmode"]) or fields["mathmode"] == "1"):
        mac_a = mac_b = DataType.XF32
    elif compute.startswith("f32_") and compute[4:].endswith("_r"):
        mac_a = mac_b = data_type(compute[4:])
    elif a is DataType.F32 and compute.endswith(("32f_16f", "32f_16bf")):
        mac_a = mac_b = DataType.BF16 if compute.endswith("bf") else DataType.F16
    mac_a, mac_b = _named(fields, "computeinputtypea") or mac_a, _named(fields, "computeinputtypeb") or mac_b
    return _stored(a), _stored(b), mac_a, mac_b


def _named(fields: Fields, name: str) -> DataType | None:
    """A type that a bench may print a placeholder for."""
    text = fields[name]
    return None if text in OFF or text.startswith(("default", "invalid", "non-supported")) else data_type(text)


def _stored(dtype: DataType) -> DataType:
    return DataType.F32 if dtype is DataType.XF32 else dtype


def _operation(fields: Fields, name: str) -> str:
    text = fields[name]
    if text in OFF:
        return "n"
    if text in ON or text in ("t", "c"):
        return "c" if text == "c" else "t"
    raise InputError(f"trans_{name[-1]} is {text[:40]!r}", "Use N, T or C.")


def _bias_type(fields: Fields, dest: DataType) -> DataType | None:
    if fields["bias"] in OFF:
        return None
    if fields["bias"] not in ON:
        return data_type(fields["bias"])
    return _named(fields, "biastype") or (DataType.F32 if dest.is_fp8 or dest.is_integer else dest)


def _scale(text: str) -> str:
    if text in OFF:
        return ""
    if text in ON or text in ("s", "scalar"):
        return "Scalar"
    if text in ("2", "v", "vector"):
        return "Vector"
    if text.isdecimal() or text == "b":
        raise UnsupportedError("block scaling is not supported")
    raise InputError(f"scale is {text[:40]!r}", "Use none, scalar or vector.")
