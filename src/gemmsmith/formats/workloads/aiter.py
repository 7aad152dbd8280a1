"""The keys of aiter and gradlib, in their tables and logs. Each GEMM is x @ w.T, with x of M x K and w of N x K."""

from __future__ import annotations

import re
from collections.abc import Collection

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.formats.workloads.words import ON, Fields, data_type

EXPERT_SIZES = ("interdim", "token", "modeldim")  # m, n and k
_OF_EXPERTS = (*EXPERT_SIZES, "expert", "acttype", "useg1u1", "qtype", "qdtypea")
COLUMNS = frozenset(("scaleab", "bpreshuffle", "qdtypew", "kernelname", "libtype", *_OF_EXPERTS))

_MARKS = frozenset(("scaleab", "bpreshuffle", "qdtypew", "cunum", "solidx", "errratio", "interdim"))
_UNTUNED = frozenset(("", "m", "n", "k", "batch", "bias", "dtype", "dest"))
_BOTH_MX = re.compile(r"a[46]w[46]|f4gemm|fp4|mxscale|mxfp8")


def marks_table(columns: Collection[str]) -> bool:
    return not _MARKS.isdisjoint(columns) and "transa" not in columns and "transb" not in columns


def names_table(file_name: str, columns: Collection[str]) -> bool:
    """An untuned table may have no column that tells it from a column-major one."""
    return bool(re.search(r"(?:untuned|a\dw\d).*gemm|gemm.*a\dw\d", file_name.lower())) and _UNTUNED.issuperset(columns)


def call_fields(row: Fields, table: str) -> dict[str, str]:
    """Where the keys name no type, the name of the kernel or of the table does."""
    named = {name: row[name] for name in ("k", "batch", "bias", "dtype", "dest", "name", "count") if name in row}
    named |= {"source": "aiter"}
    if "interdim" in row or "token" in row:
        return named | _experts(row)
    named |= {"m": row.get("n", ""), "n": row.get("m", ""), "transa": "T"}
    kernel, table = row.get("kernelname", "").lower(), table.lower()
    if row.get("bpreshuffle", "").lower() in ON or "bpreshuffle" in kernel + table:
        named["remark"] = "a preshuffled weight is read as a plain one"
    kind = table.partition("tuned")[0]  # a model's name may follow, with types of its own
    if "dtype" not in row and ("blockscale" in kind or _BOTH_MX.search(kind)):
        return _types_in(f"{kind} {kernel}") | named
    if "qdtypew" in row:
        return {"dest": "bf16"} | named | {"dtype": row["qdtypew"], "scale": "vector"}
    if row.get("scaleab", "").lower() in ON:
        return named | {"scale": "vector" if data_type(row.get("dtype", "f8")).is_fp8 else "scalar"}
    return named if "dtype" in row else (_types_in(kernel) or _types_in(table)) | named


def _types_in(name: str) -> dict[str, str]:
    if _BOTH_MX.search(name):
        raise UnsupportedError("block scaling of both operands is not supported")
    if "blockscale" in name:
        return {"dtype": "bf16", "weights": "fp8_block"}
    if "a8w8" in name:
        return {"dtype": "i8", "dest": "bf16", "scale": "vector"}
    return {"dtype": "bf16"} if name.startswith("bf16") else {}


def _experts(row: Fields) -> dict[str, str]:
    named = {size: row.get(name, "") for size, name in zip("mnk", EXPERT_SIZES, strict=True)}
    named |= {"op": "moe", "experts": row.get("expert", ""), "topk": row.get("topk", "")}
    function, scales = (row.get(name, "").lower().rpartition(".")[2] for name in ("acttype", "qtype"))
    gates = {"silu": "swiglu", "gelu": "geglu"} if row.get("useg1u1", "1").lower() in ON else {}
    if function not in ("", "no", "silu", "gelu", "swiglu"):
        raise UnsupportedError(f"the experts' activation {function[:40]} is not supported")
    named["activation"] = gates.get(function, function.replace("no", ""))
    if function == "swiglu":
        named["remark"] = "aiter's Swiglu clamps its gate, and is read as a swiglu that does not"
    if scales in ("", "no"):
        return named
    weights = row.get("qdtypew", "")
    if scales in ("per_1x128", "per_128x128"):
        return named | {"weights": "fp8_block"}
    if scales == "per_1x32" and "float4" in weights:
        return named | {"weights": "mxfp4"} | _wider_inputs(row, named)
    if scales == "per_1x32" and weights.endswith("int4"):
        return named | {"weights": "int4", "groupsize": "32"} | _wider_inputs(row, named)
    if scales not in ("per_token", "per_tensor"):
        raise UnsupportedError(f"block scaling ({scales[:40]} of {weights[:40] or 'the weights'}) is not supported")
    named |= {"dtype": weights, "dest": row.get("dtype", "bf16")}
    return named | {"scale": "vector" if scales == "per_token" else "scalar"}


def _wider_inputs(row: Fields, named: Fields) -> dict[str, str]:
    """With 4-bit weights, our x has the layer's own type."""
    own, quantised = row.get("dtype", "bf16"), row.get("qdtypea", "")
    wider = f"an x of {quantised[:40]} is read as {own[:40]}" if quantised not in ("", own) else ""
    return {"remark": "; ".join(filter(None, (named.get("remark"), wider)))}
