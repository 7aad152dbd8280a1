"""Tensile's ProblemType mapping: its defaults and derived keys, its name, and its meaning as our ProblemType."""

from __future__ import annotations

import re
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.problem import ProblemType
from gemmsmith.formats.tensile import parameters
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.values import Keys, is_whole, switch, whole, wrong_value

TYPE_KEYS = (
    *("DataType", "DataTypeA", "DataTypeB", "MacDataTypeA", "MacDataTypeB", "DestDataType", "ComputeDataType"),
    *("DataTypeE", "DataTypeAmaxD", "ActivationComputeDataType", "F32XdlMathOp"),
)

# Keys that ask for something we cannot compute when they are set, and the feature's name.
REFUSED = MappingProxyType(
    {
        **dict.fromkeys(("Sparse", "SparseA"), "sparse GEMM"),
        "Gradient": "gradient epilogue",
        "StochasticRounding": "stochastic rounding",
        "UseScaleDVec": "vector scale of D",
        **dict.fromkeys(("Fp16AltImpl", "Fp16AltImplRound"), "alternative f16 arithmetic"),
        **dict.fromkeys(("SwizzleTensorA", "SwizzleTensorB"), "swizzled operand"),
        **dict.fromkeys(("MXBlockA", "MXBlockB"), "block-scaled operand"),
        **dict.fromkeys(("UseInitialStrides", "UseInitialStridesAB", "UseInitialStridesCD"), "element stride"),
        **dict.fromkeys(("ZeroPadA", "ZeroPadB"), "zero padding"),
        **dict.fromkeys(("MirrorDimsA", "MirrorDimsB"), "mirrored dimension"),
    }
)
# Keys that fix a stride when Tensile's kernel is built. Ours take strides at run time, and share vectors in a batch.
IGNORED = ("SetConstStrideA", "SetConstStrideB", "SetConstStrideBias")
# Keys that Tensile lacks, each with its field of ProblemType and its default, at which it is not written.
OURS = MappingProxyType(
    {"Operation": ("op", "gemm"), "Gated": ("gated", False), "MoreActivations": ("more_activations", False)}
    | {"Experts": ("experts", 0), "TopK": ("top_k", 0), "Weights": ("weights", ""), "GroupSize": ("group_size", 0)}
)

_PAIRS = MappingProxyType(
    {"F8B8": ("F8", "B8"), "B8F8": ("B8", "F8"), "F8B8N": ("F8N", "B8N"), "B8F8N": ("B8N", "F8N")}
)
_BY_LETTER = MappingProxyType({dtype.letter: dtype for dtype in DataType if dtype is not DataType.I8X4})
_SWITCHES = ("TransposeA", "TransposeB", "ComplexConjugateA", "ComplexConjugateB", "Batched", "UseBeta")


def complete_problem(keys: Keys, dialect: Dialect) -> dict[str, Any]:
    """The mapping as a logic file holds it: defaults filled in, types as numbers, derived keys recomputed."""
    if not isinstance(keys, dict):
        raise wrong_value("ProblemType", keys, "a mapping")
    filled = {**parameters.defaults(dialect, "problem_type"), **keys, **_types(keys, dialect)}
    if dialect is not Dialect.CLASSIC:
        filled.setdefault("ActivationType", "none")
        if isinstance(filled["UseScaleAB"], int):  # older files have a boolean
            filled["UseScaleAB"] = "Scalar" if filled["UseScaleAB"] else ""
    if filled["OperationType"] == "GEMM":
        filled |= _indices(switch(filled, "TransposeA"), switch(filled, "TransposeB"), switch(filled, "Batched"))
    return dict(sorted(filled.items(), key=lambda item: str(item[0])))


def problem_from_keys(keys: Keys, dialect: Dialect) -> ProblemType:
    """Before Lite 5 the architecture decides the encoding of 8-bit floats: apply `encoded` to the result."""
    full = complete_problem(keys, dialect)
    _refuse_unsupported(full)

    def dtype(value: Any, side: int = 0) -> DataType:
        letter = dialect.letter(value)
        letter = _PAIRS[letter][side] if letter in _PAIRS else letter
        if letter not in _BY_LETTER:
            raise UnsupportedError(f"the data type {letter} is not supported")
        return _BY_LETTER[letter]

    a, b = (dtype(full.get(f"DataType{name}", full["DataType"]), side) for side, name in enumerate("AB"))
    macs = [dtype(full.get(f"MacDataType{name}", full["DataType"]), side) for side, name in enumerate("AB")]
    if dialect.letter(full["F32XdlMathOp"]) != "S":
        macs = [dtype(full["F32XdlMathOp"]) if mac is DataType.F32 else mac for mac in macs]
    dest, compute = dtype(full["DestDataType"]), dtype(full["ComputeDataType"])
    trans_a, trans_b, conj_a, conj_b, batched, use_beta = (switch(full, name) for name in _SWITCHES)
    bias, ours = _direction(full, "UseBias"), {OURS[name][0]: value for name, value in _ours(full).items()}
    if switch(full, "GroupedGemm") and ours.setdefault("op", "grouped") != "grouped":
        raise InputError(f"GroupedGemm is set, and Operation is {ours['op']}", "Remove one of the two.")
    return ProblemType(
        *(a, b, macs[0], macs[1], dest, compute.accumulator if compute.bytes == 1 else compute),
        *(trans_a, trans_b, conj_a and a.is_complex, conj_b and b.is_complex, batched, use_beta),
        bias=bias,
        bias_types=tuple(map(dtype, full.get("BiasDataTypeList", ()))) if bias else (),
        activation=switch(full, "Activation"),
        scale_ab=_scale_ab(full),
        scale_cd=switch(full, "UseScaleCD"),
        alpha_vector=_direction(full, "UseScaleAlphaVec"),
        aux=dtype(full.get("DataTypeE", full["DestDataType"])) if switch(full, "UseE") else None,
        amax=switch(full, "OutputAmaxD"),
        **ours,
    )


def keys_of_problem(problem: ProblemType, dialect: Dialect = Dialect.LITE5) -> dict[str, Any]:
    """The complete mapping that `problem_from_keys` turns back into this problem."""
    macs = tuple("S" if mac is DataType.XF32 else mac.letter for mac in (problem.mac_a, problem.mac_b))
    data = next((letter for letter, pair in _PAIRS.items() if pair == macs), macs[0])
    flags = problem.trans_a, problem.trans_b, problem.conj_a, problem.conj_b, problem.batched, problem.use_beta
    keys: dict[str, Any] = dict(zip(_SWITCHES, flags, strict=True)) | {
        "DataType": data,
        "DestDataType": problem.dest.letter,
        "ComputeDataType": problem.compute.letter,
        "HighPrecisionAccumulate": problem.compute.bytes > problem.mac_a.bytes,
        "F32XdlMathOp": "X" if problem.mac_a is DataType.XF32 else "S",
    }
    if dialect is not Dialect.CLASSIC:
        keys |= {
            "DataTypeA": data if problem.a.letter == macs[0] else problem.a.letter,
            "DataTypeB": data if problem.b.letter == macs[1] else problem.b.letter,
            "UseBias": problem.bias,
            "BiasDataTypeList": [dtype.letter for dtype in problem.bias_types],
            "Activation": problem.activation,
            "ActivationType": "all" if problem.activation else "none",
            "UseScaleAB": problem.scale_ab,
            "UseScaleCD": problem.scale_cd,
            "UseScaleAlphaVec": problem.alpha_vector,
            "UseE": problem.aux is not None,
            "DataTypeE": (problem.aux or problem.dest).letter,
            "OutputAmaxD": problem.amax,
            "DataTypeAmaxD": "S" if problem.amax else None,
            "SupportUserArgs": False,
        }
    if dialect is Dialect.LITE5:
        keys |= {"MacDataTypeA": macs[0], "MacDataTypeB": macs[1]}
    if problem.op == "grouped" and not problem.experts and dialect is not Dialect.CLASSIC:
        keys, problem = keys | {"GroupedGemm": True}, replace(problem, op="gemm")
    keys |= _ours({name: getattr(problem, field) for name, (field, _) in OURS.items()})
    return complete_problem(keys, dialect)


def problem_name(problem: ProblemType | Keys, dialect: Dialect = Dialect.LITE5) -> str:
    """Tensile's name for a problem, such as `Cijk_Alik_Bljk_BBS_BH`."""
    keys = keys_of_problem(problem, dialect) if isinstance(problem, ProblemType) else complete_problem(problem, dialect)
    letters = {name: dialect.letter(keys[name]) for name in TYPE_KEYS if name in keys}
    data, dest, compute = letters["DataType"], letters["DestDataType"], letters["ComputeDataType"]
    stored = letters.get("DataTypeA", data), letters.get("DataTypeB", data)
    xf32 = data == "S" and letters["F32XdlMathOp"] != "S"
    name = operation_name(keys) + "_"
    if stored != (data, data):
        name += "".join(stored) + "_"
    name += data
    unspelt = [
        (data, data, data),
        ("I8", "I8", "I"),
        ("4xi8", "I", "I"),
        *[("B8", "B", "S")] * (dialect is Dialect.LITE),
    ]
    if (data, dest, compute) not in unspelt:
        name += f"{dest}{compute}_"
    if xf32 and dialect is not Dialect.CLASSIC:
        name += f"_M{letters['F32XdlMathOp']}_"
    name += "B" * switch(keys, "UseBeta")
    name += "H" * (switch(keys, "HighPrecisionAccumulate") and not keys["SilentHighPrecisionAccumulate"])
    if dialect is Dialect.CLASSIC:
        parts = {"GB": not keys["StridedBatched"], "MX": xf32, "SR": keys["StochasticRounding"]}
    else:
        parts = _lite_suffixes(keys, letters, dialect)
    for key, value in _ours(keys).items():
        parts[key if value is True else value[0].upper() + value[1:] if isinstance(value, str) else f"{key}{value}"] = 1
    return "_".join([name.rstrip("_"), *(part for part, present in parts.items() if present)])


def serves(offered: ProblemType, asked: ProblemType) -> bool:
    """Whether a library would run the logic of one problem type for calls of another: an epilogue is optional."""
    same = ("a", "b", "mac_a", "mac_b", "dest", "compute", "trans_a", "trans_b", "conj_a", "conj_b", "aux", "amax")
    ours = ("op", "gated", "experts", "top_k", "weights", "group_size")
    covered = ("batched", "use_beta", "activation", "scale_cd", "bias", "alpha_vector")
    return (
        all(getattr(offered, name) == getattr(asked, name) for name in (*same, *ours))
        and all(getattr(offered, name) & getattr(asked, name) == getattr(asked, name) for name in covered)
        and set(asked.bias_types) <= set(offered.bias_types)
        and asked.scale_ab in ("", offered.scale_ab)
    )


def operation_name(full: Keys) -> str:
    """The index letters of C, A and B, from a complete mapping."""

    def spelt(name: str, indices: Any) -> str:
        if not isinstance(indices, list) or not all(is_whole(index) and 0 <= index < 18 for index in indices):
            raise wrong_value(name, indices, "index numbers")
        return "".join(chr(ord("i") + index) for index in indices)

    parts = ["C" + spelt("NumIndicesC", list(range(min(19, whole(full, "NumIndicesC")))))]
    for side in "AB":
        indices = spelt(f"IndexAssignments{side}", full[f"IndexAssignments{side}"])
        parts.append(side + indices + "C" * switch(full, f"ComplexConjugate{side}"))
    return "_".join(parts)


def _ours(keys: Keys) -> dict[str, Any]:
    """Those of our own keys that are not at their defaults."""
    found = {name: switch(keys, name) if default is False else keys.get(name) for name, (_, default) in OURS.items()}
    for name, value in found.items():
        kind = type(OURS[name][1])
        if value and kind is str and not (isinstance(value, str) and re.fullmatch(r"(?a)\w{1,32}", value)):
            raise wrong_value(name, value, "a short name of letters, digits and underscores")
        if value and kind is int and not (is_whole(value) and value > 0):
            raise wrong_value(name, value, "a whole number above 0")
    return {name: value for name, value in found.items() if value and value != OURS[name][1]}


def _lite_suffixes(keys: Keys, letters: Keys, dialect: Dialect) -> dict[str, Any]:
    bias, alpha_vector = _direction(keys, "UseBias"), _direction(keys, "UseScaleAlphaVec")
    bias_types = keys["BiasDataTypeList"]
    listed = "" if bias_types == _default_bias_types(keys, dialect) else "".join(map(dialect.letter, bias_types))
    activation = str(keys["ActivationType"]).lower() if keys["Activation"] else "none"
    return {
        f"Bias{listed}": bias,
        f"BiasSrc{keys['BiasSrc']}": bias and keys["Gradient"],
        "FDN" if max(bias, alpha_vector) == 2 else "FDMN": max(bias, alpha_vector) > 1,
        ("Grad" if keys["Gradient"] else "Aux") + letters["DataTypeE"]: keys["UseE"] and activation != "none",
        "AmaxD": keys["OutputAmaxD"],
        "SPB" if keys["Sparse"] == 2 else "SPA": keys["Sparse"],
        "GG" if keys["GroupedGemm"] else "GB": keys["GroupedGemm"] or not keys["StridedBatched"],
        ("HA" if activation == "hipblaslt_all" else "A") + letters["ComputeDataType"]: activation != "none",
        "SABV" if _scale_ab(keys) == "Vector" else "SAB": keys["UseScaleAB"],
        "SCD": keys["UseScaleCD"],
        "SAV": alpha_vector,
        "UserArgs": keys["SupportUserArgs"],
    }


def _types(keys: Keys, dialect: Dialect) -> dict[str, Any]:
    """Every type field as a number; one that is left out follows the others."""
    if keys.get("DataType") is None:
        raise InputError("ProblemType has no DataType", "Add one, such as `DataType: s`.")
    types: dict[str, Any] = {name: dialect.number(keys[name]) for name in TYPE_KEYS if keys.get(name) is not None}
    dest = types.setdefault("DestDataType", types["DataType"])
    compute = dialect.letter(types.get("ComputeDataType", dest))
    if switch(keys, "HighPrecisionAccumulate"):
        compute = {"H": "S", "B": "S", "I8": "I"}.get(compute, compute)
    types["ComputeDataType"] = dialect.number(compute)
    types.setdefault("F32XdlMathOp", 0)
    if dialect is Dialect.CLASSIC:
        return types
    inputs = dict.fromkeys(("DataTypeA", "DataTypeB"), types["DataType"])
    computed = dict.fromkeys(("ActivationComputeDataType", "DataTypeAmaxD"), types["ComputeDataType"])
    types = inputs | {"DataTypeE": dest} | computed | types
    listed = keys.get("BiasDataTypeList") or (_default_bias_types(types, dialect) if keys.get("UseBias") else [])
    if not isinstance(listed, list):
        raise wrong_value("BiasDataTypeList", listed, "a list of types")
    return types | {"BiasDataTypeList": [dialect.number(each) for each in listed]}


def _default_bias_types(types: Keys, dialect: Dialect) -> list[int]:
    return sorted({types["DataType"], types["DestDataType"], types["ComputeDataType"]} - {dialect.number("I8")})


def _indices(trans_a: bool, trans_b: bool, batched: bool) -> dict[str, Any]:
    k, batch = (3, [2]) if batched else (2, [])
    return {
        "AssignedDerivedParameters": True,
        "IndexAssignmentsA": ([k, 0] if trans_a else [0, k]) + batch,
        "IndexAssignmentsB": ([1, k] if trans_b else [k, 1]) + batch,
        "IndexAssignmentsLD": list(range(k + 1, k + 5)),
        "IndicesBatch": batch,
        "IndicesFree": [0, 1],
        "IndicesSummation": [k],
        "IndexUnroll": k,
        "IndexUnrollA": int(not trans_a),
        "IndexUnrollB": int(trans_b),
        "TLUA": not trans_a,
        "TLUB": trans_b,
        "NumIndicesBatch": len(batch),
        "NumIndicesC": k,
        "NumIndicesFree": 2,
        "NumIndicesSummation": 1,
        "TotalIndices": k + 1,
        **dict.fromkeys(("Index0", "Index01A", "Tensor0", "TileA"), 0),
        **dict.fromkeys(("Index1", "Index01B", "Tensor1", "TileB"), 1),
    }


def _refuse_unsupported(full: Keys) -> None:
    operation = str(full["OperationType"])[:40]
    features = [f"{feature} ({name})" for name, feature in REFUSED.items() if full.get(name)]
    if not full["StridedBatched"]:
        features.append("batch of pointers (StridedBatched: false)")
    if operation != "GEMM":
        kind = "convolution" if operation.startswith("Convolution") else "an operation other than GEMM"
        features = [f"{kind} (OperationType: {operation})"]
    if features:
        raise UnsupportedError(f"not supported: {', '.join(features)}", "Only dense GEMMs are computed.")


def _direction(keys: Keys, name: str) -> int:
    if keys.get(name, 0) not in range(4):
        raise wrong_value(name, keys[name], "0, 1 (along M), 2 (along N) or 3 (either)")
    return int(keys.get(name, 0))


def _scale_ab(keys: Keys) -> str:
    kind = str(keys.get("UseScaleAB") or "").capitalize()
    if kind not in ("", "Scalar", "Vector"):
        raise wrong_value("UseScaleAB", keys["UseScaleAB"], '"", Scalar or Vector')
    return kind
