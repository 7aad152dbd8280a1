"""The class that a patched `nn.Linear` takes."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith.core.errors import InputError
from gemmsmith.runtime.layout import NeedsCopy
from gemmsmith.runtime.library import Library
from gemmsmith.runtime.route import Route
from gemmsmith.torch.op import traceable

PLAIN = (Tensor, nn.Parameter)


class _Routes(dict[Hashable, Route | None]):
    def __reduce__(self) -> tuple:
        return _Routes, ()  # a copy of the layer starts with none


class TunedLinear(nn.Linear):
    """Runs the library for the counts of tokens in `tokens`, and PyTorch's own kernel for everything else."""

    library: Library
    tokens: tuple[int, ...]
    tuned_for: tuple[torch.dtype, torch.device]
    routes: _Routes

    @classmethod
    def adopt(cls, layer: Any, library: Library, tokens: tuple[int, ...]) -> None:
        layer.__class__, layer.library, layer.tokens, layer.routes = cls, library, tokens, _Routes()
        layer.tuned_for = layer.weight.dtype, layer.weight.device

    @staticmethod
    def release(layer: Any) -> None:
        del layer.library, layer.tokens, layer.tuned_for, layer.routes
        layer.__class__ = nn.Linear

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, tokens={self.tokens}"

    def forward(self, input: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return self._traced(input)
        weight, bias = self._parameters["weight"], self._parameters["bias"]  # an attribute takes a microsecond
        if input.numel() // self.in_features in self.tokens and _inference(input, weight, bias):
            arrays = self.library.on_tensors.arrays
            key = arrays.signature(input), arrays.signature(weight), bias is None or arrays.signature(bias)
            if key not in self.routes:
                self.routes[key] = self._route(input, weight, bias)
            if route := self.routes[key]:
                out = route.new_out()
                arrays.run(route, [input, weight, out] if bias is None else [input, weight, bias, out], 1, 0)
                return out
        return nn.functional.linear(input, weight, bias)

    def _route(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Route | None:
        """None unless the call is the very one that was tuned and measured."""
        if (weight.dtype, weight.device) != self.tuned_for or not (input.is_contiguous() and weight.is_contiguous()):
            return None
        given = {"a": input, "b": weight.t()} | ({} if bias is None else {"bias": bias})
        try:
            route = self.library.on_tensors.route(given, (None, None, weight.dtype))
        except (InputError, NeedsCopy):  # PyTorch's own message will say what is wrong
            return None
        return route if route.swapped else None

    def _traced(self, input: Tensor) -> Tensor:
        weight, bias, tokens = self.weight, self.bias, input.numel() // self.in_features
        same = (input.dtype, input.device) == (weight.dtype, weight.device) == self.tuned_for
        if same and _inference(input, weight, bias) and any(tokens == count for count in self.tokens):
            a, b = input.contiguous(), weight.contiguous().t()
            return traceable(self.library.identity, a, b, None, None, 1.0, 0.0, bias, None, out_dtype=weight.dtype)
        return nn.functional.linear(input, weight, bias)


def _inference(input: Tensor, weight: Any, bias: Any) -> bool:
    if type(input) not in PLAIN or type(weight) not in PLAIN or input.is_nested or torch._C._is_any_autocast_enabled():
        return False
    learning = input.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)
    return not (learning and torch.is_grad_enabled())
