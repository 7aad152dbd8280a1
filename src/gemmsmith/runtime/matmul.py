"""`matmul` for one kind of array."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Number
from typing import Any

from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import Activation
from gemmsmith.runtime.caller import Caller
from gemmsmith.runtime.matching import VECTORS, Match, Request, activation_arguments, match
from gemmsmith.runtime.strides import Strided

OPTIONS = (*VECTORS[1:], "aux", "out_dtype", "activation_arguments")


class Matmul(Caller):
    def __call__(
        self,
        a: Any,
        b: Any,
        out: Any = None,
        c: Any = None,
        alpha: complex = 1,
        beta: complex = 0,
        bias: Any = None,
        activation: str | None = None,
        **options: Any,
    ) -> Any:
        given, choices = {"a": a, "b": b}, (activation, None, None)
        if beta:
            if c is None and out is None:
                raise InputError(f"beta is {beta}, but there is no c", "Pass c, or an `out` to add to.")
            given["c"] = out if c is None else c
        if bias is not None:
            given["bias"] = bias
        if options:
            alpha, choices = _take_options(options, given, alpha, activation)
        if out is not None:
            given["out"] = out
        return self.compute(given, alpha, beta, choices)

    def match(self, operands: Mapping[str, Strided], choices: tuple) -> Match:
        activation = Activation.named(choices[0])
        dest = None if choices[2] is None else self.arrays.data_type(choices[2])
        request = Request(operands, activation, activation_arguments(activation, choices[1]), dest)
        return match(request, self.catalogue.problems, self.catalogue.tuned)


def _take_options(
    options: Mapping[str, Any], given: dict[str, Any], alpha: complex, activation: str | None
) -> tuple[complex, tuple]:
    """Adds the arrays among the keyword arguments to `given`. A scale of A or B that is a number joins alpha."""
    for name, value in options.items():
        if name not in OPTIONS:
            raise TypeError(f"matmul() got an unexpected keyword argument {name!r}; it takes {', '.join(OPTIONS)}")
        if name in ("scale_a", "scale_b") and isinstance(value, Number):
            alpha = alpha * options[name]
        elif value is not None and name not in OPTIONS[-2:]:
            given[name] = value
    arguments = options.get("activation_arguments")
    return alpha, (activation, arguments and tuple(arguments), options.get("out_dtype"))
