"""`linear` for one kind of array: activation(x @ w.T + bias) + residual, from a `linear` table or a `gemm` one."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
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
from gemmsmith.runtime.matching import Match, activation_arguments, fuses, held, rounds
from gemmsmith.runtime.packing import Packed
from gemmsmith.runtime.route import Arrays
from gemmsmith.runtime.strides import NeedsCopy, Strided

FIELDS = {"x": "b", "w": "a", "bias": "bias", "residual": "c", "out": "d"}
FIELDS_OF_PACKED = {"x": "b", "image": "packed", "bias": "bias", "residual": "c", "out": "d"}
COPIED = (
    "the weight's rows are not contiguous and the library has no NN kernels for it, so linear copies it on every call. "
    "Pack it once with lib.pack."
)


class _Asked(NamedTuple):
    """All that decides which problem types can serve a call."""

    w: Strided
    x: DataType
    dest: DataType
    bias: DataType | None
    activation: Activation
    gated: bool
    residual: bool
    image: bool
    weights: tuple[str, int]  # the format, and the size of its groups


def named_activation(name: str | None) -> tuple[Activation, bool]:
    """The function, and whether it is a gate's."""
    if not isinstance(name, str | None):
        raise InputError(f"the activation is a {type(name).__name__}", "Pass its name, such as 'relu'.")
    return _activation_of(name)


@lru_cache(64)
def _activation_of(name: str | None) -> tuple[Activation, bool]:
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
            of, (plain, image) = self._signature, self.parts(w)
            w = plain if image is None else w
            try:
                key = of(x), of(plain), image is None, bias is None or of(bias), residual is None or of(residual)
                run = self._prepared.get((key, activation))
                if run is None:
                    run = remember(self._prepared, (key, activation), self.prepare(x, w, bias, activation, residual))
            except (AttributeError, TypeError, RuntimeError, InputError):
                pass  # the general way copies an operand, or says what is wrong
            else:
                return run(x, w, bias, residual)
        named_activation(activation)
        choices = activation, None if arguments is None else tuple(arguments), None
        return self.compute(self._given(x, w, bias, residual, out), 1, int(residual is not None), choices)

    def parts(self, w: Any) -> tuple[Any, Any]:
        """The plain weight, and its image if this library made one."""
        if not isinstance(w, Packed):
            return w, None
        return w.weight, w.image if w.library is self.catalogue else None

    def prepare(
        self, x: Any, w: Any, bias: Any = None, activation: str | None = None, residual: Any = None, out: Any = None
    ) -> Callable[..., Any]:
        """A function of (x, w, bias, residual, out) that returns the result, and reads only its arguments' addresses.

        Its caller answers for their shapes, strides, types and device being those of the arrays given here, and for
        w being packed in the same way. It raises Aliased where `out` overlaps an input.
        """
        try:
            route = self.new_route(self._given(x, w, bias, residual, out), (activation, None, None))
        except NeedsCopy as need:
            raise InputError(f"no kernel takes {need.name} as it lies", "Make it contiguous.") from None
        weight = "image" if "image" in route.fields else "w"
        run = route.shortcut(("x", weight, "bias", "residual"), int(residual is not None))
        if not isinstance(w, Packed):
            return run
        if weight == "image":
            return lambda x, w, bias=None, residual=None, out=None: run(x, w.image, bias, residual, out)
        return lambda x, w, bias=None, residual=None, out=None: run(x, w.weight, bias, residual, out)

    def _given(self, x: Any, w: Any, bias: Any, residual: Any, out: Any = None) -> dict[str, Any]:
        w, image = self.parts(w)
        optional = {"image": image, "bias": bias, "residual": residual, "out": out}
        return {"x": x, "w": w} | {name: each for name, each in optional.items() if each is not None}

    def problem(
        self, x: Any, w: Any, bias: Any = None, activation: str | None = None, residual: Any = None
    ) -> ProblemType:
        """The problem type that serves this call, after any copies."""
        given = self._given(x, w, bias, residual)
        operands = {name: self.arrays.describe(name, each) for name, each in given.items()}
        while True:
            try:
                return self.match(operands, (activation, None, None)).problem
            except NeedsCopy as need:
                operands[need.name] = need.layout(operands[need.name].dtype)

    def match(self, operands: Mapping[str, Strided], choices: tuple) -> Match:
        x, w, bias, residual, out = map(operands.get, FIELDS)
        assert x and w
        activation, gated = named_activation(choices[0])
        shape = _result_shape(operands, gated)
        (m, k), n = w.shape, math.prod(shape[:-1])
        dest = typed.dtype if (typed := out or residual) else result_type(x.dtype)
        if residual and residual.dtype is not dest:
            raise InputError(f"residual holds {residual.dtype}, and out {dest}", "Give them one type.")
        epilogue = bias and bias.dtype, activation, gated, bool(residual)
        asked = _Asked(w, x.dtype, dest, *epilogue, "image" in operands, choices[2] or ("", 0))
        problems = self._serving(asked)
        if not problems:
            raise _lacking(asked, n, choices[0], self.catalogue.problems)
        operands = {**operands, "out": out or Strided.packed(shape, dest)}
        if residual and residual.shape != shape:
            raise NeedsCopy("residual", shape)
        pitches = {name: each.pitch for name, each in operands.items() if name not in ("w", "image")}
        for name, pitch in pitches.items():
            if not pitch:
                raise NeedsCopy(name, operands[name].shape)
        reads_image = asked.image and problems[0].op == "linear"
        lda = (k, 0) if reads_image else (w.pitch, w.turned().pitch)
        problems = [one for one in problems if lda[not one.trans_a]]
        if not problems:
            raise NeedsCopy("w", w.shape, False, COPIED)
        tuned = (one for one in problems if self.catalogue.tuned(one, Size(m, n, 1, k)))
        problem = next(tuned, problems[0]) if problems[1:] else problems[0]
        ldd = pitches["out"]
        size = Size(m, n, 1, k, ldd, pitches.get("residual", ldd), lda[not problem.trans_a], pitches["x"])
        call = Call(size, 0, 0, 0, 0, *size.strides(problem), bias_type=asked.bias, activation=activation)
        call = call._replace(activation_arguments=activation_arguments(activation, choices[1]))
        return Match(problem, call, True, FIELDS_OF_PACKED if reads_image else FIELDS, operands["out"])

    def _find_serving(self, asked: _Asked) -> list[ProblemType]:
        """Best first: those that were tuned for this weight at some count of tokens, and then the plainest.

        Precision comes before speed, so that it never depends on the size.
        """
        found = [one for one in self.catalogue.problems if _serves(one, asked)]
        found = [one for one in found if not rounds(one)] or found
        if asked.image:
            found = [one for one in found if one.op == "linear"] or found
        if not asked.w.turned().pitch:  # only a weight that lies by columns, as a Conv1D's does, takes NN kernels
            found = [one for one in found if one.trans_a]
        tables = [table for table in self.catalogue.tables if table.problem in found]
        weight = asked.w.shape
        known = {table.problem for table in tables if any((row.size[0], row.size[3]) == weight for row in table.rows)}
        return sorted(found, key=lambda one: (one not in known, len(one.features), one.op == "gemm"))


def _serves(problem: ProblemType, asked: _Asked) -> bool:
    if (problem.a, problem.b, problem.dest, problem.gated) != (asked.w.dtype, asked.x, asked.dest, asked.gated):
        return False
    if problem.trans_b or problem.conj_a or problem.conj_b or not fuses(problem, asked.activation, asked.weights):
        return False
    if asked.bias and not (problem.bias & 1 and asked.bias in problem.bias_types):
        return False
    return not asked.residual or (problem.use_beta and (problem.op == "linear" or not asked.activation))


def _result_shape(operands: Mapping[str, Strided], gated: bool) -> tuple[int, ...]:
    x, w, bias, residual, out = (operands[name].shape if name in operands else None for name in FIELDS)
    assert x is not None and w is not None
    if len(w) != 2:
        raise InputError(f"w has the shape {w}", "Pass a matrix, [out, in]. Experts go to moe or grouped_matmul.")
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
        "weights": asked.weights[0],
        "group_size": asked.weights[0] == "int4" and asked.weights[1],
    }
    wanted = " ".join([f"dtype={asked.x}", *(f"{name}={value}" for name, value in extras.items() if value)])
    return UnsupportedError(
        f"the library has no kernels for a linear layer with {wanted}; it holds {held(problems)}",
        f"Add a row with op=linear m={m} n={max(n, 1)} k={k} {wanted} to your shape CSV, where n may be a range such "
        "as 1..8192, and run `gemmsmith tune` again.",
    )
