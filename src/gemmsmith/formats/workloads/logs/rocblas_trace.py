"""What ROCBLAS_LAYER=1 prints: a call's arguments, in the order of the C function."""

from __future__ import annotations

import re

from gemmsmith.formats.workloads.logs.bench import ROCBLAS_GEMM, with_defaults
from gemmsmith.formats.workloads.logs.record import Call, by_position, without_addresses

MARKER = "rocblas_"

_CALL = re.compile(rf"(?=rocblas_){ROCBLAS_GEMM.pattern},(?:[NTC]|11[123]),")
_COMPLEX = re.compile(r"\(([^,()]*),([^,()]*)\)")
_ARGUMENTS = (
    "function transa transb m n k alpha a atype lda stridea b btype ldb strideb beta c ctype ldc stridec "
    "d dest ldd strided batch computetype"
)
_ONLY_EX = ("atype", "btype", "ctype", "d", "dest", "ldd", "strided", "computetype")


def call_in(line: str) -> Call | None:
    found = _CALL.search(line, line.find(MARKER))
    return found and (1, fields, without_addresses(line[found.start() :]))


def fields(text: str) -> dict[str, str]:
    values = _COMPLEX.sub(r"\1 \2", text).split(",")
    absent = {
        "_ex": _ONLY_EX,
        "_strided": ("stridea", "strideb", "stridec", "strided"),
        "_batched": ("batch",),
    }
    left_out = {name for part, names in absent.items() if part not in values[0] for name in names}
    named = by_position([name for name in _ARGUMENTS.split() if name not in left_out], values)
    for name in ("transa", "transb"):  # old releases print the enum's number
        named[name] = {"111": "N", "112": "T", "113": "C"}.get(named[name], named[name])
    named["beta"], _, named["betai"] = named["beta"].partition(" ")
    del named["alpha"]
    return with_defaults(named, "rocblas") | {"echo": "1"}
