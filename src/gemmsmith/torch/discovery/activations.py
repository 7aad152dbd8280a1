"""Finds the blocks that begin with a layer and its activation, or with a gate, by running them on a symbol."""

from __future__ import annotations

import copy
import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith.torch.fusions import undisturbed
from gemmsmith.torch.reference import activate
from gemmsmith.torch.sites import ACTIVATED, Site, can_fuse, can_join, fused

_GATES = {"swish": "swiglu", "gelu": "geglu"}
_PRODUCT = "*"


class _Symbol:
    """A value in a block's forward pass. All that it can take part in is a call of one argument, and a product."""

    def __init__(self, made: list[_Symbol], maker: Any = None, *inputs: _Symbol):
        if not all(type(each) is _Symbol for each in inputs):
            raise TypeError("a symbol met a value")
        self._made, self.maker, self.inputs = made, maker, inputs  # the maker is a child's name, or a function
        made.append(self)

    def __mul__(self, other: Any) -> _Symbol:
        return _Symbol(self._made, _PRODUCT, self, other)

    def __bool__(self) -> bool:
        raise TypeError("a symbol has no value")

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> _Symbol:
        (x,) = args
        return _Symbol(x._made, partial(function, **kwargs or {}), x)


def activated_site(name: str, block: nn.Module, singles: Mapping[str, Site], owners: Counter[int]) -> Site | None:
    """The block must do the same in training as in evaluation, since its fusion does not look which it is in."""
    prefix = f"{name}." if name else ""
    own = {child: singles[prefix + child] for child in block._modules if prefix + child in singles}
    if not own or not can_fuse(block) or len(inspect.signature(block.forward).parameters) != 1:
        return None
    found, training = (_pattern(block, mode, own) for mode in (False, True))
    if not found or repr(found) != repr(training):
        return None
    layers, maker, rest = found
    children = [*layers, *([maker] if isinstance(maker, str) else [])]
    if not all(undisturbed(block._modules[child], type(block._modules[child]).__name__) for child in children):
        return None
    function = block._modules[maker] if isinstance(maker, str) else maker
    activation, parts = _identified(function), [own[layer] for layer in layers]
    if len(parts) == 2:
        alike = parts[0].projection == parts[1].projection and can_join(parts, owners)
        activation = _GATES.get(activation, "") if alike else ""
    if not activation or len({*layers, *rest}) < len(layers) + len(rest):
        return None
    skipped, passed = (tuple(prefix + child for child in each) for each in (children[len(layers) :], rest))
    return fused(parts, activation, role=ACTIVATED, block=name, skipped=skipped, passed=passed, function=function)


def _pattern(block: nn.Module, training: bool, layers: Mapping[str, Site]) -> tuple[list[str], Any, list[str]] | None:
    """The fused layers, the activation, and the children that follow, if the block does that and nothing else."""
    made: list[_Symbol] = []
    x, double = _Symbol(made), copy.copy(block)
    vars(double).update({child: partial(_Symbol, made, child) for child in block._modules}, training=training)
    before = dict(vars(double))
    try:
        value = double.forward(x)
    except Exception:  # it needs a real tensor, so it does something else
        return None
    if type(value) is not _Symbol or any(before.get(key) is not kept for key, kept in vars(double).items()):
        return None

    def is_layer(one: _Symbol) -> bool:
        return one.maker in layers and one.inputs == (x,)

    def is_activated(one: _Symbol) -> bool:
        return len(one.inputs) == 1 and is_layer(one.inputs[0])

    rest: list[str] = []
    while isinstance(value.maker, str) and len(value.inputs) == 1 and not is_activated(value):
        rest, value = [value.maker, *rest], value.inputs[0]
    if is_activated(value) and len(made) == 3 + len(rest):
        return [value.inputs[0].maker], value.maker, rest
    for gate, up in (value.inputs, value.inputs[::-1]) if value.maker == _PRODUCT and len(value.inputs) == 2 else ():
        if is_activated(gate) and is_layer(up) and len(made) == 5 + len(rest):
            return [gate.inputs[0].maker, up.maker], gate.maker, rest
    return None


def _identified(function: Callable[[Tensor], Tensor]) -> str:
    """The name of the activation that gives the same values, whatever its class is called; empty if there is none."""
    if isinstance(function, nn.Module) and (function._modules or function._parameters or function._buffers):
        return ""
    x = torch.linspace(-7, 7, 64, dtype=torch.float64, device="cpu").sinh().view(8, 8)  # far enough to meet a clamp
    try:
        y = function(x.clone())
        names = ("swish", "gelu", "gelu_erf", "relu")
        return next((name for name in names if torch.allclose(y, activate(x, name), rtol=1e-6, atol=1e-6)), "")
    except Exception:  # it is no function of each value alone
        return ""
