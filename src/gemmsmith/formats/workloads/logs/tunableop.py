"""PyTorch's TunableOp: its CSVs of results and of untuned shapes, and what PYTORCH_TUNABLEOP_VERBOSE prints."""

from __future__ import annotations

import re

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.workloads.logs.record import CUT_SHORT, Call

MARKER = "TunableOp_"

_CALL = re.compile(r"\b[A-Z][A-Za-z]{1,40}TunableOp_(?:[\w:<>]*\(\w*|[^,;\t]*[,;\t][^,;\t]*|\w*_[NTC]{2}\b.*)")
_OPERATOR = re.compile(r"(\w+?)TunableOp_([\w:<>]+)_[NTC]{2}\b")
_SIGNATURE = re.compile(r"\b([ntc])([ntc])_(\d+)_(\d+)_(\d+)(?:_B_(\d+))?(?:_ld_(\d+)_(\d+)_(\d+))?(\w*)")
_TYPE = re.compile(r"Float[48]_[^_]+(?:_x2)?|[^_]+")
_PARAMETER = re.compile(r"\b(beta|activation): (\([^)]*\)|[\w.+-]*)")


def call_in(line: str) -> Call | None:
    if not (found := _CALL.search(line)):
        return None
    if "(" in found[0]:  # a search is one call, however many candidates it names
        return int("finding fastest" in line), _search_fields, found[0]
    parameters = line.partition("BLAS_PARAMS")[2]
    if parameters and "}" not in parameters:
        return 1, fields, found[0] + " {"
    return 1, fields, " ".join([found[0], *(one[0] for one in _PARAMETER.finditer(parameters))])


def fields(row: str) -> dict[str, str]:
    """BLAS_PARAMS names a bias's type where there is none, so only beta and the activation are taken from it."""
    operator, signature = _OPERATOR.match(row), _SIGNATURE.search(row)
    if not operator or not signature:
        raise InputError("the row lacks an operator or a shape such as tn_200_100_20")
    kind, types, rest = operator[1], _TYPE.findall(operator[2]), signature[10]
    if kind not in ("Gemm", "GemmAndBias", "GemmStridedBatched", "ScaledGemm"):
        raise UnsupportedError(f"the operator {kind}TunableOp is not supported")
    if row.endswith("{") or rest == "_" or rest.startswith("_l") or (kind == "GemmStridedBatched" and not signature[6]):
        raise InputError(CUT_SHORT)
    names = ("transa", "transb", "m", "n", "k", "batch", "lda", "ldb", "ldc")
    named = {name: value for name, value in zip(names, signature.groups(), strict=False) if value}
    named |= dict(zip(("atype", "btype", "dest"), types, strict=False)) | dict(_PARAMETER.findall(row))
    named["beta"], _, named["betai"] = named.get("beta", "").strip("()").partition(",")
    if kind == "GemmAndBias":
        named |= {"bias": "1", "beta": "", "betai": ""}
    if kind == "ScaledGemm":
        named |= {"scale": "2" if "_rw_1" in rest else "1", "bias": rest.partition("_bias_")[2]}
    return named | {"ldd": named.get("ldc", ""), "source": "pytorch"}


def _search_fields(text: str) -> dict[str, str]:
    return fields(text) | {"echo": "1"}
