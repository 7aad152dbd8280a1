"""What MKL_VERBOSE=1 prints: a call's Fortran arguments. alpha and beta are only addresses there."""

from __future__ import annotations

import re
from types import MappingProxyType

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.workloads.logs.record import CUT_SHORT, Call, by_position, without_addresses

MARKER = "MKL_VERBOSE "

_CALL = re.compile(r"MKL_VERBOSE ([SDCZH]?GEMM(?!T)\w*\([^)]*\)?)")
_TYPES = MappingProxyType(
    {
        **{f"{letter}GEMM": (letter, letter) for letter in "SDCZH"},
        **{f"{letter}GEMM3M": (letter, letter) for letter in "CZ"},
        **{"GEMM_BF16BF16F32": ("bf16", "f32"), "GEMM_F16F16F32": ("f16", "f32")},
    }
)
_PLAIN = "transa transb m n k _ a lda b ldb _ c ldc"
_STRIDED = "transa transb m n k _ a lda stridea b ldb strideb _ c ldc stridec batch"


def call_in(line: str) -> Call | None:
    found = _CALL.search(line)
    return found and (1, fields, without_addresses(found[1]))


def fields(text: str) -> dict[str, str]:
    function, _, arguments = text.partition("(")
    if not arguments.endswith(")"):
        raise InputError(CUT_SHORT)
    routine, strided, _ = function.removesuffix("_64").partition("_BATCH_STRIDED")
    if routine.endswith("_BATCH"):
        raise InputError(f"{function[:40]} prints addresses in place of its sizes")
    if routine not in _TYPES:
        raise UnsupportedError(f"the routine {function[:40]} is not supported")
    named = by_position((_STRIDED if strided else _PLAIN).split(), arguments[:-1].split(","))
    return named | {"dtype": _TYPES[routine][0], "dest": _TYPES[routine][1], "ldd": named["ldc"], "source": "mkl"}
