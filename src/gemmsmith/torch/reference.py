"""A library's functions in plain PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MappingProxyType

import torch
from torch import Tensor
from torch.nn import functional

from gemmsmith.core.problem import Activation
from gemmsmith.runtime.layer import named_activation

_FUNCTIONS: MappingProxyType[Activation, Callable[[Tensor, float, float], Tensor]] = MappingProxyType(
    {
        Activation.NONE: lambda x, p, q: x,
        Activation.ABS: lambda x, p, q: x.abs(),
        Activation.CLIPPEDRELU: lambda x, p, q: torch.where(x > p, x.clamp(max=q), 0),
        Activation.GELU: lambda x, p, q: functional.gelu(x, approximate="tanh"),
        Activation.GELUSCALING: lambda x, p, q: p * functional.gelu(x, approximate="tanh"),
        Activation.LEAKYRELU: lambda x, p, q: functional.leaky_relu(x, p),
        Activation.RELU: lambda x, p, q: x.relu(),
        Activation.SIGMOID: lambda x, p, q: x.sigmoid(),
        Activation.TANH: lambda x, p, q: q * (p * x).tanh(),
        Activation.SWISH: lambda x, p, q: functional.silu(x) if p == 1 else x * (p * x).sigmoid(),
        Activation.CLAMP: lambda x, p, q: x.clamp(p, q),
        Activation.GELU_ERF: lambda x, p, q: functional.gelu(x),
    }
)


def activate(x: Tensor, name: str | None, arguments: Sequence[float] | None = None) -> Tensor:
    activation, gated = named_activation(name)
    function, (p, q) = _FUNCTIONS[activation], arguments or activation.default_arguments
    if not gated:
        return function(x, p, q)
    gate, up = x.chunk(2, -1)
    return function(gate, p, q) * up


def linear(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    activation: str | None = None,
    residual: Tensor | None = None,
    arguments: Sequence[float] | None = None,
) -> Tensor:
    result = activate(functional.linear(x, w, bias), activation, arguments)
    return result if residual is None else result + residual
