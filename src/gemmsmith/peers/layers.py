"""What follows the product in a layer, as PyTorch's users write it: one kernel for each step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from gemmsmith.core.errors import ToolchainError, UnsupportedError
from gemmsmith.core.problem import Activation


def import_torch() -> ModuleType:
    try:
        import torch
    except ImportError:
        raise ToolchainError("the peer is reached through PyTorch, which is not installed. Install it.") from None
    return torch


@dataclass(frozen=True)
class Layer:
    """activation(alpha x w' + bias) + residual, whose last step writes `out`. The activation has its usual arguments.

    `split` gives a gate and its up projection a product each, as Transformers does, and not one for both.
    """

    torch: Any
    activation: Activation
    gated: bool = False
    split: bool = False
    alpha: complex = 1

    def __call__(self, x: Any, w: Any, bias: Any, residual: Any, out: Any) -> None:
        torch, last = self.torch, out if residual is None else None
        if self.gated:
            if self.split:
                biases = (None, None) if bias is None else bias.chunk(2)
                gate, up = (self._product(x, half, own) for half, own in zip(w.chunk(2), biases, strict=True))
            else:
                gate, up = self._product(x, w, bias).chunk(2, -1)
            y = torch.mul(activate(torch, self.activation, gate), up, out=last)
        elif self.activation:
            y = activate(torch, self.activation, self._product(x, w, bias), last)
        else:
            y = self._product(x, w, bias, last)
        if residual is not None:
            torch.add(y, residual, out=out)

    def ways(self) -> dict[str, Layer]:
        """By the contender's name. The faster one counts."""
        return {"peer": self} | ({"peer, with two products": replace(self, split=True)} if self.gated else {})

    def _product(self, x: Any, w: Any, bias: Any, out: Any = None) -> Any:
        """The two operators that torch.nn.functional.linear calls. Unlike it, they take an alpha."""
        if bias is not None:
            return self.torch.addmm(bias, x, w.T, alpha=self.alpha, out=out)
        if self.alpha == 1:
            return self.torch.mm(x, w.T, out=out)
        out = x.new_empty(len(x), len(w)) if out is None else out
        return self.torch.addmm(out, x, w.T, beta=0, alpha=self.alpha, out=out)


def activate(torch: Any, function: Activation, x: Any, out: Any = None) -> Any:
    """By the operators under torch.nn.functional, which take an `out`."""
    nn, (p, q) = torch._C._nn, function.default_arguments
    steps: dict[Activation, Callable[[], Any]] = {
        Activation.NONE: lambda: x,
        Activation.ABS: lambda: torch.abs(x, out=out),
        Activation.CLIPPEDRELU: lambda: torch.clamp(x, p, q, out=out),
        Activation.CLAMP: lambda: torch.clamp(x, p, q, out=out),
        Activation.GELU: lambda: nn.gelu(x, approximate="tanh", out=out),
        Activation.GELU_ERF: lambda: nn.gelu(x, out=out),
        Activation.LEAKYRELU: lambda: nn.leaky_relu(x, p, out=out),
        Activation.RELU: lambda: torch.clamp_min(x, 0, out=out),
        Activation.SIGMOID: lambda: torch.sigmoid(x, out=out),
        Activation.SWISH: lambda: nn.silu(x, out=out),
        Activation.TANH: lambda: torch.tanh(x, out=out),
    }
    if function not in steps:
        raise UnsupportedError(f"PyTorch has no {function.name.lower()}")
    return steps[function]()
