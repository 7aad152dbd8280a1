"""`linear` for one kind of array: activation(x @ w.T + bias) + residual, from a `linear` table or a `gemm` one."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.devices.base import Device
from gemmsmith.formats.workloads.operations import activation_of
from gemmsmith.runtime.caller import REMEMBERED_LAYOUTS, Caller, remember
from gemmsmith.runtime.catalogue import Catalogue
from gemmsmith.runtime.layout import NeedsCopy, Operand
from gemmsmith.runtime.matching import Match, activation_arguments, fuses, held, rounds
from gemmsmith.runtime.route import Arrays

FIELDS = {"x": "b", "w": "a", "bias": "bias", "residual": "c", "out": "d"}
COPIED = (
    "the weight's rows are not contiguous and the library has no NN kernels for it, so linear copies it on every call. "
    "Pack it once with lib.pack."
)


@dataclass(frozen=True, eq=False)
class Packed:
    """A weight as a library's kernels read it. A plain one shares the memory of what was packed."""

    weight: Any


class _Asked(NamedTuple):
    """All that decides which problem types can serve a call."""

    w: Operand
    x: DataType
    dest: DataType
    bias: DataType | None
    activation: Activation
    gated: bool
    residual: bool


@lru_cache(64)
def named_activation(name: str | None) -> tuple[Activation, bool]:
    """The function, and whether it is a gate's."""
    if not isinstance(name, str | None):
        raise InputError(f"the activation is a {type(name).__name__}", "Pass its name, such as 'relu'.")
    return activation_of((name or "none").strip().lower())


@lru_cache
def result_type(x: DataType) -> DataType:
    """Where neither `out` nor a residual names one."""
    return ProblemType.of(x).dest


class Linear(Caller):
    def __init__(self, catalogue: Catalogue, device: Device, arrays: Arrays):
        super().__init__(catalogue, device, arrays)
        self._signature = arrays.signature
        self._prepared: dict[Hashable, Callable[..., Any]] = {}
        self._serving = lru_cache(REMEMBERED_LAYOUTS)(self._find_serving)

    def __call__(
        self,
        x: Any,
        w: Any,
        bias: Any = None,
        activation: str | None = None,
        residual: Any = None,
        out: Any = None,
        arguments: Sequence[float] | None = None,
    ) -> Any:
        if out is None and arguments is None:
            of = self._signature
            try:
                key = of(x), of(w), bias is None or of(bias), activation, residual is None or of(residual)
                run = self._prepared.get(key)
                if run is None:
                    run = remember(self._prepared, key, self.prepare(x, w, bias, activation, residual))
            except (AttributeError, InputError):  # the general way copies an operand, or says what is wrong
                pass
            else:
                return run(x, w, bias, residual)
        choices = activation, None if arguments is None else tuple(arguments), None
        return self.compute(_given(x, w, bias, residual, out), 1, int(residual is not None), choices)

    def prepare(
        self, x: Any, w: Any, bias: Any = None, activation: str | None = None, residual: Any = None
    ) -> Callable[..., Any]:
        """A function of (x, w, bias, residual) that returns a new array, and reads only its arguments' addresses.

        Its caller answers for their shapes, strides, types and device being those of the arrays given here.
        """
        try:
            route = self.route(_given(x, w, bias, residual), (activation, None, None))
        except NeedsCopy as need:
            raise InputError(f"no kernel takes {need.name} as it lies", "Make it contiguous.") from None
        new_out, start, beta = route.new_out, self.arrays.run, int(residual is not None)

        def run(x: Any, w: Any, bias: Any = None, residual: Any = None) -> Any:
            arrays = [x, w] if bias is None else [x, w, bias]
            out = new_out()
            arrays += (out,) if residual is None else (residual, out)
            start(route, arrays, 1, beta)
            return out

        return run

    def problem(
        self, x: Any, w: Any, bias: Any = None, activation: str | None = None, residual: Any = None
    ) -> ProblemType:
        """The problem type that serves this call, after any copies."""
        operands = {name: self.arrays.describe(name, each) for name, each in _given(x, w, bias, residual).items()}
        while True:
            try:
                return self.match(operands, (activation, None, None)).problem
            except NeedsCopy as need:
                operands[need.name] = need.layout(operands[need.name].dtype)

    def pack(self, w: Any) -> Packed:
        """Copies the weight only if every call would have to."""
        try:
            operand = self.arrays.describe("w", w)
            _require_matrix(operand)
            problems = [one for one in self.catalogue.problems if one.a is operand.dtype and not one.trans_b]
            by_columns = problems and not any(one.trans_a for one in problems)
            if _pitch(operand) or (by_columns and _pitch(operand.turned())):
                return Packed(w)
        except NeedsCopy:
            pass
        copy = self.arrays.maker(Operand.packed(tuple(w.shape), self.arrays.data_type(w.dtype)))()
        copy[...] = w
        return Packed(copy)

    def match(self, operands: Mapping[str, Operand], choices: tuple) -> Match:
        x, w, bias, residual, out = map(operands.get, FIELDS)
        assert x and w
        activation, gated = named_activation(choices[0])
        shape = _result_shape(operands, gated)
        (m, k), n = w.shape, math.prod(shape[:-1])
        dest = typed.dtype if (typed := out or residual) else result_type(x.dtype)
        if residual and residual.dtype is not dest:
            raise InputError(f"residual holds {residual.dtype}, and out {dest}", "Give them one type.")
        asked = _Asked(w, x.dtype, dest, bias and bias.dtype, activation, gated, bool(residual))
        problems = self._serving(asked)
        if not problems:
            raise _lacking(asked, n, choices[0], self.catalogue.problems)
        operands = {**operands, "out": out or Operand.packed(shape, dest)}
        if residual and residual.shape != shape:
            raise NeedsCopy("residual", shape)
        pitches = {name: _pitch(each) for name, each in operands.items() if name != "w"}
        for name, pitch in pitches.items():
            if not pitch:
                raise NeedsCopy(name, operands[name].shape)
        lda = _pitch(w), _pitch(w.turned())
        problems = [one for one in problems if lda[not one.trans_a]]
        if not problems:
            raise NeedsCopy("w", w.shape, False, COPIED)
        tuned = (one for one in problems if self.catalogue.tuned(one, Size(m, n, 1, k)))
        problem = next(tuned, problems[0]) if problems[1:] else problems[0]
        ldd = pitches["out"]
        size = Size(m, n, 1, k, ldd, pitches.get("residual", ldd), lda[not problem.trans_a], pitches["x"])
        call = Call(size, 0, 0, 0, 0, *size.strides(problem), bias_type=asked.bias, activation=activation)
        call = call._replace(activation_arguments=activation_arguments(activation, choices[1]))
        return Match(problem, call, True, FIELDS, operands["out"])

    def _find_serving(self, asked: _Asked) -> list[ProblemType]:
        """Best first: those that were tuned for this weight at some count of tokens, and then the plainest.

        Precision comes before speed, so that it never depends on the size.
        """
        found = [one for one in self.catalogue.problems if _serves(one, asked)]
        found = [one for one in found if not rounds(one)] or found
        if not _pitch(asked.w.turned()):  # only a weight that lies by columns, as a Conv1D's does, takes NN kernels
            found = [one for one in found if one.trans_a]
        tables = [table for table in self.catalogue.tables if table.problem in found]
        weight = asked.w.shape
        known = {table.problem for table in tables if any((row.size[0], row.size[3]) == weight for row in table.rows)}
        return sorted(found, key=lambda one: (one not in known, len(one.features), one.op == "gemm"))


def _given(x: Any, w: Any, bias: Any, residual: Any, out: Any = None) -> dict[str, Any]:
    optional = {"bias": bias, "residual": residual, "out": out}
    return {"x": x, "w": w} | {name: each for name, each in optional.items() if each is not None}


def _serves(problem: ProblemType, asked: _Asked) -> bool:
    if (problem.a, problem.b, problem.dest, problem.gated) != (asked.w.dtype, asked.x, asked.dest, asked.gated):
        return False
    if problem.trans_b or problem.conj_a or problem.conj_b or not fuses(problem, asked.activation):
        return False
    if asked.bias and not (problem.bias & 1 and asked.bias in problem.bias_types):
        return False
    return not asked.residual or (problem.use_beta and (problem.op == "linear" or not asked.activation))


def _pitch(operand: Operand) -> int:
    """The elements between its rows, if it lies as one row-major matrix; else 0."""
    width, pitch, rows = operand.shape[-1], 0, 1
    if 0 in operand.shape:
        return max(width, 1)
    if operand.conj or (width > 1 and operand.strides[-1] != 1):
        return 0
    for length, stride in zip(operand.shape[-2::-1], operand.strides[-2::-1], strict=True):
        if length > 1:
            pitch = pitch or stride
            if pitch < width or stride != pitch * rows:
                return 0
            rows *= length
    return pitch or width


def _require_matrix(w: Operand) -> None:
    if len(w.shape) == 3:
        raise UnsupportedError(f"w has the shape {w.shape}, and no kernel takes experts' weights", "Pass [out, in].")
    if len(w.shape) != 2:
        raise InputError(f"w has the shape {w.shape}", "Pass a matrix, [out, in].")


def _result_shape(operands: Mapping[str, Operand], gated: bool) -> tuple[int, ...]:
    x, w, bias, residual, out = (operands[name].shape if name in operands else None for name in FIELDS)
    assert x is not None and w is not None
    _require_matrix(operands["w"])
    if x[-1:] != w[1:]:
        raise InputError(f"x has the shape {x}, and w {w}", "Their last sizes must be equal: w is [out, in].")
    if gated and w[0] % 2:
        raise InputError(f"w has {w[0]} rows, which is odd", "Pass the gate's rows and then the up projection's.")
    shape = (*x[:-1], w[0] // 2 if gated else w[0])
    if bias not in (None, w[:1]):
        raise InputError(f"bias has the shape {bias}", f"Pass one of shape {w[:1]}.")
    if out not in (None, shape):
        raise InputError(f"out has the shape {out}", f"Pass one of shape {shape}.")
    if residual is not None and not operands["residual"].broadcasts_to(shape):
        raise InputError(f"residual has the shape {residual}", f"Pass one that broadcasts to {shape}.")
    return shape


def _lacking(asked: _Asked, n: int, activation: str | None, problems: Sequence[ProblemType]) -> UnsupportedError:
    m, k = asked.w.shape
    if asked.x is not asked.w.dtype:
        return UnsupportedError(f"x holds {asked.x}, and w {asked.w.dtype}", "Give them one type.")
    extras = {
        "dest": asked.dest is not result_type(asked.x) and asked.dest,
        "bias": asked.bias,
        "activation": asked.activation and activation,
        "residual": int(asked.residual),
    }
    wanted = " ".join([f"dtype={asked.x}", *(f"{name}={value}" for name, value in extras.items() if value)])
    return UnsupportedError(
        f"the library has no kernels for a linear layer with {wanted}; it holds {held(problems)}",
        f"Add a row with op=linear m={m} n={max(n, 1)} k={k} {wanted} to your shape CSV, where n may be a range such "
        "as 1..8192, and run `gemmsmith tune` again.",
    )
