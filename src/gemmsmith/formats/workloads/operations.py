"""The fields that ask for more than one plain GEMM: the operation, its weights, and a range of tokens."""

from __future__ import annotations

import re
from dataclasses import replace
from types import MappingProxyType

from gemmsmith.core.errors import InputError
from gemmsmith.core.plugins import plugin_names
from gemmsmith.core.problem import Activation, Case, ProblemType, Shape
from gemmsmith.core.weights import FORMATS, undivided
from gemmsmith.formats.workloads.words import OFF, TYPES, Fields, switch, whole_field

FIELDS = ("op", "residual", "experts", "topk", "weights", "groupsize")
WEIGHTS = tuple(FORMATS)

_OWN = ("gemm", "linear", "grouped", "moe")
_GATED = MappingProxyType({"swiglu": Activation.SWISH, "geglu": Activation.GELU})
_ACTIVATIONS = MappingProxyType(
    {
        **{one.name.lower().replace("_", ""): one for one in Activation},
        **{"silu": Activation.SWISH, "gelutanh": Activation.GELU, **_GATED},
    }
)
# Spreadsheets turn three dots into an ellipsis, and a change of locale turns dots into commas.
_RANGE = re.compile(r"'?(\d.*?) *(?:\.{2,3}|,,|(?<![eE])-|[\u2026\u2013\u2014\u2212:~]|to) *(\d.*)", re.IGNORECASE)


def is_operation(name: str) -> bool:
    return name in _OWN or name in plugin_names("gemmsmith.ops")


def weight_format(text: str) -> str | None:
    name = re.sub(r"[ -]", "_", text.lower())
    return name if name in WEIGHTS else None


def activation_of(text: str) -> tuple[Activation, bool]:
    """The function, and whether it is a gate's."""
    name = "none" if text in OFF else re.sub(r"[ _-]", "", text)
    if name not in _ACTIVATIONS:
        names = [*(one.name.lower() for one in Activation), *_GATED]
        raise InputError(f"unknown activation {text[:40]!r}", f"Use one of {', '.join(names)}.")
    return _ACTIVATIONS[name], name in _GATED


def range_ends(text: str) -> tuple[str, str] | None:
    """The two numbers of a range such as `1..8192`, as they are written."""
    found = _RANGE.fullmatch(text[:80])
    return (found[1], found[2]) if found else None


def tokens_of(shape: Shape) -> int | str:
    """A shape's n as a table spells it."""
    return f"{shape.first_n}..{shape.case.size.n}" if shape.first_n else shape.case.size.n


def with_operation(problem: ProblemType, fields: Fields) -> ProblemType:
    """What only a linear layer can have makes the row one."""
    op, weights = fields["op"] or "gemm", _weights(problem, fields["weights"])
    if not is_operation(op):
        names = ", ".join(dict.fromkeys((*_OWN, *plugin_names("gemmsmith.ops"))))
        raise InputError(f"unknown operation {op[:40]!r}", f"Use one of {names}, or rename a column of your own.")
    if op == "gemm" and (problem.gated or weights or switch(fields, "residual")):
        op = "linear"
    problem = replace(problem, op=op, weights=weights)
    if weights and fields["groupsize"] not in OFF and (weights, fields["groupsize"]) != ("int8", "-1"):  # whole rows
        problem = replace(problem, group_size=whole_field(fields, "groupsize"))
    if op in ("grouped", "moe"):
        experts, top_k = (whole_field(fields, name, 0, least=0) for name in ("experts", "topk"))
        problem = replace(problem, batched=False, experts=experts, top_k=top_k * (op == "moe"))
        if switch(fields, "residual"):
            raise InputError(f"{op} has no residual", "Leave the cell empty.")
    if op == "grouped":
        return replace(problem, trans_a=problem.trans_a or not fields["transa"])
    if op not in ("linear", "moe"):
        return problem
    if (fields["transa"] and not problem.trans_a) or problem.trans_b or problem.conj_a:
        remedy = "It computes x @ w.T: leave trans_a and trans_b empty, or give T and N."
        raise InputError(f"{'an expert' if op == 'moe' else 'a linear'} layer has other transposes than T, N", remedy)
    problem = replace(problem, trans_a=True, batched=False)
    return replace(problem, activation=True, more_activations=True) if op == "moe" else problem  # it has every gate


def unused(fields: Fields) -> str:
    """A cell that means nothing beside an empty one, as below a spreadsheet's merged cells."""
    if fields.get("experts", "") not in OFF and not fields.get("op"):
        return "a row that has experts and no op is read as a plain GEMM"
    if fields.get("groupsize", "") not in OFF and not fields.get("weights"):
        return "a row that has a group_size and no weights is read as one with plain weights"
    return ""


def check_case(problem: ProblemType, case: Case) -> None:
    """The case is as written, before a residual is added."""
    for inputs in (case.size.k, case.size.m) if problem.op == "moe" else (case.size.k,):
        if fault := undivided(problem, inputs):
            raise InputError(fault, "Check k and group_size; an expert layer's m counts too.")
    if problem.op == "linear":
        _check_linear(problem, case)
    elif problem.op in ("grouped", "moe"):
        if not problem.experts or (problem.op == "moe" and not 0 < problem.top_k <= problem.experts):
            remedy = "Count the experts or groups in the column experts, and give moe a top_k from 1 to their number."
            top_k = f" and a top_k of {problem.top_k}" * (problem.op == "moe")
            raise InputError(f"{problem.op} has {problem.experts} experts{top_k}", remedy)
        if problem.op == "moe" and case.reads_c:
            raise InputError("moe adds nothing to its result", "Leave beta empty.")
        if case.size.batch != 1:
            raise InputError(f"{problem.op} has the batch {case.size.batch}", "Count every token in n.")


def _check_linear(problem: ProblemType, case: Case) -> None:
    if case.size.batch != 1:
        raise InputError(f"a linear layer has the batch {case.size.batch}", "Count every token in n, or use op gemm.")
    if case.along_n:
        raise InputError("a linear layer's bias runs along N", "Leave bias_axis empty.")
    if case.reads_c and case.activation:
        raise InputError("a linear layer adds nothing before its activation", "Give a residual in place of beta.")
    if problem.gated and case.size.m % 2:
        raise InputError(f"m is {case.size.m}, which is odd", "Count the gate's and the up projection's rows together.")


def columns_of(problem: ProblemType, case: Case) -> dict[str, str | int]:
    """Under the names of a shape CSV. What is unused is empty or 0."""
    gates = {function: name for name, function in _GATED.items() if problem.gated}
    return {
        "op": problem.op,
        "activation": gates.get(case.activation, case.activation.name.lower() if case.activation else ""),
        "residual": int(problem.op == "linear" and case.reads_c),
        **{name: getattr(problem, name) for name in ("experts", "top_k", "weights", "group_size")},
    }


def _weights(problem: ProblemType, text: str) -> str:
    if text in OFF or (TYPES.get(text) is problem.a and not problem.a.is_integer):
        return ""
    if not (name := weight_format(text)):
        remedy = f"Use one of {', '.join(WEIGHTS)}, or leave the cell empty for the row's type."
        raise InputError(f"unknown format of weights {text[:40]!r}", remedy)
    return name
