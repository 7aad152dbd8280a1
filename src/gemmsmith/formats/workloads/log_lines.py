"""The lines of GEMM logs: each kind as named fields. The text is only ever split, never run."""

from __future__ import annotations

import re

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.workloads.bench_columns import paired
from gemmsmith.formats.workloads.words import field_name

_OPTION = re.compile(r"(?<!\S)(--?[A-Za-z]\w*)(?:(?:=|\s+(?!--?[A-Za-z]))[\"']?([^\s\"';|&]*))?")
_PAIR = re.compile(r"(?<![^\s{,])[\"']?(\w+)[\"']?\s*:\s*[\"']?([^\s,{}\"']*)")
_ROCBLAS_GEMM = re.compile(r"(?:rocblas_)?([sdhcz]?)gemm(?:_strided)?(?:_batched)?(?:_ex3?)?(?:_64)?")
_TUNABLE_OPERATOR = re.compile(r"(\w+?)TunableOp_([\w:<>]+)_[NTC]{2}\b")
_TUNABLE_SHAPE = re.compile(r"\b([ntc])([ntc])_(\d+)_(\d+)_(\d+)(?:_B_(\d+))?(?:_ld_(\d+)_(\d+)_(\d+))?(\w*)")
_TUNABLE_TYPE = re.compile(r"Float[48]_[^_]+(?:_x2)?|[^_]+")


def command_options(command: str) -> list[tuple[str, str]]:
    """Each option of a command line as it is spelt, with its value or an empty one."""
    return _OPTION.findall(command.partition(" #")[0])


def command_fields(command: str) -> dict[str, str]:
    """The options of `hipblaslt-bench ...` or `rocblas-bench ...`. An option without a value reads as 1."""
    if command.count("-bench ") > 1:
        raise InputError("two commands run into each other", "Give each process its own log file.")
    fields = {field_name(name): value or "1" for name, value in command_options(command)}
    if "apimethod" in fields and "stridea" in fields and "computetype" not in fields:
        raise InputError("the line is cut short")
    return _with_defaults(fields, rocblas=command.startswith("rocblas"))


def profile_fields(row: str) -> dict[str, str]:
    """The keys of one row of a YAML profile log, which is a flat mapping."""
    if "{" in row and "}" not in row:
        raise InputError("the row is cut short")
    fields = {field_name(name): value for name, value in _PAIR.findall(row)}
    return _with_defaults(fields, rocblas="rocblas_function" in row)


def tunable_fields(row: str) -> dict[str, str]:
    """One row of PyTorch's TunableOp CSV, tuned or not."""
    operator, shape = _TUNABLE_OPERATOR.match(row), _TUNABLE_SHAPE.search(row)
    if not operator or not shape:
        raise InputError("the row lacks an operator or a shape such as tn_200_100_20")
    kind, types = operator[1], _TUNABLE_TYPE.findall(operator[2])
    if kind not in ("Gemm", "GemmAndBias", "GemmStridedBatched", "ScaledGemm"):
        raise UnsupportedError(f"the operator {kind}TunableOp is not supported")
    names = ("transa", "transb", "m", "n", "k", "batch", "lda", "ldb", "ldc")
    fields = {name: value for name, value in zip(names, shape.groups(), strict=False) if value}
    fields |= dict(zip(("atype", "btype", "dest"), types, strict=False))
    fields |= {"ldd": fields.get("ldc", ""), "source": "pytorch"}
    if kind == "GemmAndBias":
        fields["bias"] = "1"
    if kind == "ScaledGemm":
        fields |= {"scale": "2" if "_rw_1" in shape[10] else "1", "bias": shape[10].partition("_bias_")[2]}
    return fields


def result_fields(text: str) -> dict[str, str]:
    """A header that a bench printed and, on a second line, the values below it."""
    header, _, values = text.partition("\n")
    columns = paired(header.split(","), values)
    if columns is None:
        raise InputError("the values do not match the header above them")
    return {field_name(name): value for name, value in columns.items()}


def _with_defaults(fields: dict[str, str], rocblas: bool) -> dict[str, str]:
    """Fills in what each bench assumes, and refuses functions that are no GEMM."""
    function = fields.get("function", "gemm" if rocblas else "matmul")
    fields["source"] = "rocblas" if rocblas else "hipblaslt"
    if not rocblas:
        if function != "matmul":
            raise UnsupportedError(f"the function {function[:40]} is not a GEMM")
        return fields if "atype" in fields else {"dtype": "f16_r"} | fields
    gemm = _ROCBLAS_GEMM.fullmatch(function)
    if not gemm:
        raise UnsupportedError(f"the function {function[:40]} is not a GEMM")
    if "_ex" not in function:  # D is C
        fields["ldd"] = fields.get("ldc", "")
    return fields if "atype" in fields else {"dtype": gemm[1] or "f32_r"} | fields
