"""The trace lines of cuBLASLt and hipBLASLt, which describe a call's matrices as they are stored."""

from __future__ import annotations

import re
from types import MappingProxyType

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.workloads.logs.record import CUT_SHORT, Call, without_addresses
from gemmsmith.formats.workloads.words import Fields

MARKER = "][Trace]["

_CALL = re.compile(r"\]\[Trace\]\[(cublasLt[A-Z0-9]*Matmul|rocblaslt_matmul)\]")
_DESCRIPTOR = re.compile(r"(\w+)=\[([^\]]*)\]")
_BETA = re.compile(r" beta=(\S+) ")
_TYPES = MappingProxyType(
    {
        **{"r_32f": "f32", "r_64f": "f64", "r_16f": "f16", "r_16bf": "bf16", "r_8i": "i8", "r_32i": "i32"},
        **{"c_32f": "c32", "c_64f": "c64", "r_8f_e4m3": "f8", "r_8f_e5m2": "bf8"},
        **{"r_8f_e4m3_fnuz": "f8_fnuz", "r_8f_e5m2_fnuz": "bf8_fnuz"},
    }
)
_NO_ACTIVATION = frozenset(("", "rocblaslt", "epilogue", "default", "bias", "aux", "ext"))


def call_in(line: str) -> Call | None:
    found = _CALL.search(line)
    return found and (1, fields, without_addresses(line[found.start(1) :]))


def fields(text: str) -> dict[str, str]:
    text = text.lower()
    if "][trace][" in text:
        raise InputError("two lines run into each other", "Give each process its own log file.")
    described = {name: _pairs(inside) for name, inside in _DESCRIPTOR.findall(text)}
    beta = _BETA.search(text)
    if not beta or not {"adesc", "bdesc", "cdesc", "ddesc", "computedesc"} <= described.keys():
        raise InputError(CUT_SHORT)
    a, b, c, d, compute = (described[f"{name}desc"] for name in (*"abcd", "compute"))
    named = _scales(compute) | _epilogue(compute)
    for name, matrix in zip("abcd", (a, b, c, d), strict=True):
        if not matrix.get("order", "col").endswith("col"):
            raise UnsupportedError(f"a matrix in {matrix['order'].upper()[:40]} is not supported")
        named[f"ld{name}"] = matrix.get("ld", "")
    named |= {name: compute.get(name, "n").removeprefix("op_") for name in ("transa", "transb")}
    named |= {"m": d.get("rows", ""), "n": d.get("cols", ""), "batch": d.get("batchcount", "")}
    named |= {"k": a.get("cols" if named["transa"] == "n" else "rows", "")}
    named |= {"atype": _type(a), "btype": _type(b), "dest": _type(d), "computetype": compute.get("computetype", "")}
    if named["bias"] and (stated := compute.get("biastype") or compute.get("biasdatatype")):
        named["bias"] = _type({"type": stated})
    elif named["bias"]:
        named["bias"] = _type(c if "f8" in named["dest"] else d)
    if beta[1] == "?":
        named["remark"] = "where the trace has beta=?, C is taken to be read"
    if beta[1] != "0":
        named |= {"beta": beta[1].replace("?", "1"), "ctype": _type(c)}
    named["scalealphavector"] = str(int("alphavector=" in text or "vector" in compute.get("pointermode", "")))
    return named | ({"source": "cublaslt"} if text.startswith("cublas") else {"source": "hipblaslt", "echo": "1"})


def _pairs(text: str) -> dict[str, str]:
    return {name.replace("_", ""): value for name, _, value in (word.partition("=") for word in text.split())}


def _type(matrix: Fields) -> str:
    name = matrix.get("type", "")
    if name in ("", "invalid"):
        raise InputError("the library printed no name for a type", "Log its bench lines, with HIPBLASLT_LOG_MASK=32.")
    if name not in _TYPES:
        raise UnsupportedError(f"the type {name.upper()[:40]} is not supported")
    return _TYPES[name]


def _given(compute: Fields, pointer: str) -> bool:
    return compute.get(f"{pointer}pointer", "0x0") not in ("0x0", "0", "(nil)")


def _scales(compute: Fields) -> dict[str, str]:
    named = {"amaxd": str(int(_given(compute, "amaxd")))}
    for matrix, name in zip("abcd", ("scale", "scaleb", "scalec", "scaled"), strict=True):
        mode = compute.get(f"{matrix}scalemode", "scalar")
        if not mode.startswith(("scalar", "outer_vec")):
            raise UnsupportedError(f"block scaling ({mode.upper()[:40]}) is not supported")
        if _given(compute, f"{matrix}scale"):
            named[name] = "scalar" if mode.startswith("scalar") else "vector"
    return named


def _epilogue(compute: Fields) -> dict[str, str]:
    words = compute.get("epilogue", "").split("_")
    if any(word.startswith(("dgelu", "drelu", "bgrad")) for word in words):
        return {"gradient": "1", "bias": ""}
    named = {"activation": "_".join(word for word in words if word not in _NO_ACTIVATION)}
    if "aux" in words:
        named |= {"usee": "1", "auxtype": _TYPES.get(compute.get("epilogueauxdatatype", ""), "")}
    return named | {"bias": "1" if "bias" in words else ""}
