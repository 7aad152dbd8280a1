"""Which of a library's problem types computes a `matmul`, and the call to make."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple, SupportsFloat

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.core.weights import group_of
from gemmsmith.runtime.strides import Form, NeedsCopy, Strided, forms, result_shape

VECTORS = ("bias", "alpha_vector", "scale_a", "scale_b", "scale_c", "scale_d", "amax")
OUTPUTS = ("out", "aux", "amax")
SWAPPED = {"a": "b", "b": "a", "scale_a": "scale_b", "scale_b": "scale_a"}


class Match(NamedTuple):
    problem: ProblemType
    call: Call  # with no addresses, alpha or beta yet
    swapped: bool
    fields: Mapping[str, str]  # the field of `Call` that each array goes to
    out: Strided


class Request(NamedTuple):
    """A call of `matmul` without its data. `operands` is keyed by the names of its arguments."""

    operands: Mapping[str, Strided]
    activation: Activation = Activation.NONE
    arguments: tuple[float, float] = (1.0, 1.0)
    dest: DataType | None = None


def match(request: Request, problems: Iterable[ProblemType], tuned: Callable[[ProblemType, Size], bool]) -> Match:
    """Raises NeedsCopy for an operand that must be packed first, and UnsupportedError if no problem type serves."""
    operands = request.operands
    shape = result_shape(operands["a"], operands["b"])
    rows, columns = (operands["a"].shape[-2:-1] or (1,))[0], (operands["b"].shape[1:] or (1,))[-1]
    of_vector = len(operands["b"].shape) == 1
    sides = {name: _side(name, operands[name], rows, columns, of_vector) for name in VECTORS if name in operands}
    fold = rows not in [math.prod(operands[name].shape) for name, side in sides.items() if side == "rows"]

    def served(given: Mapping[str, Strided]) -> list[tuple[Form, ProblemType]]:
        asked, found = request._replace(operands=given), forms(given, fold)
        if 0 in shape:  # nothing runs, so any transposes will do
            found = [
                form._replace(trans_a=a, trans_b=b) for form in found for a in (False, True) for b in (False, True)
            ]
        return [(form, problem) for form in found for problem in problems if _serves(problem, form, asked, sides)]

    if not (pairs := served(operands)):
        form = forms(operands, fold)[0]
        raise _transposed_copy(form, operands, served) or _lacking(form, request, problems)
    form, problem = min(pairs, key=lambda pair: _preference(pair[0], pair[1], tuned(pair[1], pair[0].size)))
    if 0 not in shape:
        _require_lengths(problem, form, operands, sides)
    out = operands.get("out") or Strided.packed(shape, problem.dest)
    if not form.swapped and "out" not in operands and len(shape) == 2 and form.size[:2] == shape:
        out = out._replace(strides=(1, shape[0]))
    if "aux" in operands and operands["aux"][:2] != out[:2]:
        raise InputError("aux is laid out differently from the result", "Pass an `out` of aux's shape and strides.")
    bias_type = operands["bias"].dtype if "bias" in operands else None
    along_n = any(_along_n(sides[name], form) for name in ("bias", "alpha_vector") if name in sides)
    call = Call(form.size, 0, 0, 0, 0, *form.strides, bias_type=bias_type, along_n=along_n)
    call = call._replace(activation=request.activation, activation_arguments=request.arguments)
    fields = {name: _field(name, form) for name in operands} | {"out": "d"}
    return Match(problem, call, form.swapped, fields, out)


def activation_arguments(activation: Activation, given: Sequence[float] | None) -> tuple[float, float]:
    if not given:
        return activation.default_arguments
    if len(given) != 2 or not all(isinstance(value, SupportsFloat) for value in given):
        raise InputError(f"activation_arguments is {given}", "Pass two numbers, p and q.")
    return float(given[0]), float(given[1])


def fuses(problem: ProblemType, activation: Activation, weights: tuple[str, int] = ("", 0)) -> bool:
    """Whether its kernels compute one product, with this activation, and an A of this format and size of group."""
    same = (problem.weights, group_of(problem)) == weights
    return problem.op in ("gemm", "linear") and same and activation in problem.activations


def rounds(problem: ProblemType) -> bool:
    """Whether it multiplies or sums with less precision than its types suggest."""
    return (problem.mac_a, problem.mac_b) != (problem.a, problem.b) or problem.compute.bytes < 4


def held(problems: Iterable[ProblemType]) -> str:
    return ", ".join(dict.fromkeys(map(_summary, problems)))


def _transposed_copy(
    form: Form, operands: Mapping[str, Strided], served: Callable[[Mapping[str, Strided]], list]
) -> NeedsCopy | None:
    """The first of the fewest copies, in the other order of rows and columns, with which the library serves a call."""
    lacked = f"the library has no {operands['a'].dtype} {'NT'[form.trans_a]}{'NT'[form.trans_b]} kernels for this call"
    remedy = f"Tune it with trans_a={'NT'[form.trans_a]} trans_b={'NT'[form.trans_b]} to save that."
    copies: dict[str, list[NeedsCopy | None]] = {}
    for name in "ab":
        warning = f"{lacked}, so matmul copies an operand each time. {remedy}"
        copies[name] = [None, *(NeedsCopy(name, operands[name].shape, order, warning) for order in (False, True))]
    ways = []
    for way in itertools.product(*copies.values()):
        needs = [need for need in way if need]
        changed = {need.name: need.layout(operands[need.name].dtype) for need in needs}
        with suppress(NeedsCopy):
            if pairs := served({**operands, **changed}):
                by_columns = not any(form.swapped for form, _ in pairs)
                ways.append(((by_columns, sum(each.span for each in changed.values())), needs[0]))
    return min(ways, key=itemgetter(0))[1] if ways else None


def _field(name: str, form: Form) -> str:
    return SWAPPED.get(name, name) if form.swapped else name


def _along_n(side: str, form: Form) -> bool:
    return side == ("rows" if form.swapped else "columns")


def _side(name: str, vector: Strided, rows: int, columns: int, of_vector: bool) -> str:
    """What of the result a vector has one element for: "rows", "columns", or "" for a scalar."""
    packed = Strided.packed(vector.shape, vector.dtype)
    axes = zip(vector.shape, vector.strides, packed.strides, strict=True)
    if vector.conj or any(length > 1 and stride != wanted for length, stride, wanted in axes):
        raise NeedsCopy(name, vector.shape)
    length = math.prod(vector.shape)
    if name in ("bias", "alpha_vector"):
        if of_vector and vector.shape == (rows,):  # the result has lost its axis of columns
            return "rows"
        if of_vector and length == 1:
            raise NeedsCopy(name, (rows,))
        if vector.shape[-1:] == (columns,) and length == columns:
            return "columns"
        if vector.shape[-2:] == (rows, 1):
            return "rows"
        shapes = f"({rows},)" if of_vector else f"({columns},) or ({rows}, 1)"
        raise InputError(f"{name} has the shape {vector.shape}", f"Pass one of shape {shapes}.")
    if length != 1 and name not in ("scale_a", "scale_b"):
        raise InputError(f"{name} has {length} elements", "Pass one.")
    return "" if length == 1 else "rows" if name == "scale_a" else "columns"


def _serves(problem: ProblemType, form: Form, request: Request, sides: Mapping[str, str]) -> bool:
    given = request.operands
    a, b = given[_field("a", form)], given[_field("b", form)]
    if (problem.a, problem.b, problem.conj_a, problem.conj_b) != (a.dtype, b.dtype, a.conj, b.conj):
        return False
    if (problem.trans_a, problem.trans_b) != (form.trans_a, form.trans_b):
        return False
    if request.dest not in (None, problem.dest) or problem.gated or not fuses(problem, request.activation):
        return False
    if problem.op == "linear" and request.activation and "c" in given:  # it would add c after the activation
        return False
    along = {_along_n(sides[name], form) for name in ("bias", "alpha_vector") if name in sides}
    side = 2 if True in along else 1
    scales = problem.scale_ab == "Vector" or (problem.scale_ab and not (sides.get("scale_a") or sides.get("scale_b")))
    types = {"out": [problem.dest], "c": [problem.dest] * problem.use_beta, "aux": [problem.aux] if problem.aux else []}
    types["bias"] = list(problem.bias_types) if problem.bias & side else []
    types["alpha_vector"] = [problem.scalar] if problem.alpha_vector & side else []
    types["scale_a"] = types["scale_b"] = [problem.scalar] if scales else []
    types["scale_c"] = types["scale_d"] = [problem.scalar] * problem.scale_cd
    types["amax"] = [DataType.F32] * problem.amax
    fits = all(given[name].dtype in allowed for name, allowed in types.items() if name in given)
    return fits and len(along) < 2 and (problem.batched or form.size.batch == 1)


def dest_preference(problem: ProblemType) -> tuple[bool, str]:
    """Least for the type of result that a call gets when it names none."""
    return problem.dest is not ProblemType.of(problem.a).dest, problem.dest.label


def _preference(form: Form, problem: ProblemType, tuned: bool) -> tuple:
    """The result's type, precision and layout come before speed, so that they never depend on the size."""
    plainness = len(_features(problem)), problem.op != "gemm"
    return dest_preference(problem), rounds(problem), not form.swapped, not tuned, plainness


def _features(problem: ProblemType) -> list[str]:
    names = ("bias", "activation", "more_activations", "gated", "scale_ab", "scale_cd", "alpha_vector", "aux", "amax")
    return [name for name in names if getattr(problem, name)]


def _require_lengths(problem: ProblemType, form: Form, given: Mapping[str, Strided], sides: Mapping[str, str]) -> None:
    for name, side in sides.items():
        if side or (name in ("scale_a", "scale_b") and problem.scale_ab == "Vector"):
            wanted = (
                form.size.n if _along_n(side or ("rows" if name == "scale_a" else "columns"), form) else form.size.m
            )
            length = math.prod(given[name].shape)
            if length == 1 != wanted and not side:
                raise NeedsCopy(name, (wanted,))
            if length != wanted:
                raise InputError(
                    f"{name} has {length} elements", f"Pass {wanted}, one for each of the result's {side}."
                )


def _lacking(form: Form, request: Request, problems: Iterable[ProblemType]) -> UnsupportedError:
    given, size = request.operands, form.size
    a, b = given[_field("a", form)], given[_field("b", form)]
    letters = ["C" if each.conj else "NT"[turned] for each, turned in ((a, form.trans_a), (b, form.trans_b))]
    extras = [f"{name} ({each.dtype})" for name, each in given.items() if name not in ("a", "b")]
    extras += [request.activation.name.lower()] * bool(request.activation)
    extras += [f"a result of {request.dest}"] * bool(request.dest)
    wanted = f"{a.dtype} x {b.dtype} {''.join(letters)}" + (f" with {', '.join(extras)}" if extras else "")
    row = (
        f"m={size.m} n={size.n} k={size.k} batch={size.batch} trans_a={letters[0]} trans_b={letters[1]} dtype={a.dtype}"
    )
    return UnsupportedError(
        f"the library has no kernels for {wanted}; it holds {held(problems)}",
        f"Add a row with {row}{' and that epilogue' * bool(extras)} to your shape CSV, or capture the program with "
        "gemmsmith.record(), and run `gemmsmith tune` again.",
    )


def _summary(problem: ProblemType) -> str:
    kind = problem.transposes if problem.op == "gemm" else problem.op
    kind += f" of {problem.experts} experts" * bool(problem.experts) + f" {problem.weights}" * bool(problem.weights)
    kind += f" in groups of {group_of(problem)}" * (problem.weights == "int4")
    return " +".join([f"{problem.a} x {problem.b} {kind} to {problem.dest}", *_features(problem)])
