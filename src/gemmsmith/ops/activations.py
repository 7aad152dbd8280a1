"""The activation functions in float64, and the error that each passes on."""

from __future__ import annotations

import math

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import Call
from gemmsmith.core.problem import Activation, ProblemType

BOUNDED = (Activation.SIGMOID, Activation.TANH)
TRANSCENDENTAL = (*BOUNDED, Activation.GELU, Activation.GELUSCALING, Activation.SWISH, Activation.GELU_ERF)


def activate(x: np.ndarray, function: Activation, p: float, q: float) -> np.ndarray:
    match function:
        case Activation.ABS:
            return np.abs(x)
        case Activation.CLIPPEDRELU:
            return np.where(x > p, np.minimum(x, q), 0)
        case Activation.GELU:
            return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
        case Activation.GELUSCALING:
            return p * activate(x, Activation.GELU, p, q)
        case Activation.LEAKYRELU:
            return np.where(x > 0, x, p * x)
        case Activation.RELU:
            return np.maximum(x, 0)
        case Activation.SIGMOID:
            return 0.5 + 0.5 * np.tanh(x / 2)
        case Activation.TANH:
            return q * np.tanh(p * x)
        case Activation.SWISH:
            return x * activate(p * x, Activation.SIGMOID, p, q)
        case Activation.CLAMP:
            return np.minimum(np.maximum(x, p), q)
        case Activation.GELU_ERF:
            return 0.5 * x * (1 + np.vectorize(math.erf, [float])(x / math.sqrt(2)))
    return x


def activated(problem: ProblemType, call: Call, x: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The activation's value, and how far it moves while x moves within its error."""
    if call.activation is Activation.NONE:
        return x, error
    value, low, high = (activate(at, call.activation, *call.activation_arguments) for at in (x, x - error, x + error))
    error = np.maximum(np.abs(low - value), np.abs(high - value))
    if call.activation in TRANSCENDENTAL:  # hardware's approximate tanh will do where D is as coarse
        coarse = 2.0**-10 if problem.dest.bytes < 4 else 32 * (problem.scalar.roundoff or DataType.F32.roundoff)
        error = error + coarse * (1 if call.activation in BOUNDED else np.abs(x))
    return value, error
