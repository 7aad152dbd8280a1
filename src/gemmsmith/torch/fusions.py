"""How a block's layers come to run as one kernel. No model's `forward` is copied here: each block runs its own.

A fusion holds the names of its modules and never the modules, and looks at them on each call. So a copy of the block
has a fusion of its own, and a layer that is later wrapped, hooked or replaced runs as it would without us.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.nn.modules.module import _global_forward_hooks, _global_forward_pre_hooks
from torch.utils._pytree import tree_map_only

from gemmsmith.torch.joining import tensors_of
from gemmsmith.torch.runner import CHANGED, Runner, Step

ADDITIONS = (Tensor.add, Tensor.__add__, Tensor.__radd__, torch.add)


def undisturbed(module: Any, class_name: str) -> bool:
    """Whether the module is still what it was, with nobody looking at its input or its result."""
    if type(module).__name__ != class_name or module._forward_hooks or module._forward_pre_hooks:
        return False
    return "forward" not in module.__dict__


def _linears(block: nn.Module, names: Sequence[str], runner: Runner) -> list[Any]:
    """The layers whose weights the runner wants joined, if they are still there."""
    layers = [block._modules.get(name) for name in names]
    return layers if runner.gains and all(isinstance(layer, nn.Linear) for layer in layers) else []


class Activated:
    """A block that is one layer and its activation, or a gate and an up projection, followed by other modules.

    It is also the role of those layers, which are PyTorch's whenever they are called themselves.
    """

    def __init__(self, runner: Runner, skipped: Sequence[tuple[str, str]], rest: Sequence[str]):
        self.runner, self.rest = runner, tuple(rest)
        self.skipped = tuple(skipped)  # the names and classes of the layers, then of any activation module

    def __call__(self, layer: nn.Module, x: Tensor) -> None:
        return None

    def run(self, block: Any, forward: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
        if len(args) != 1 or kwargs or _global_forward_hooks or _global_forward_pre_hooks:
            return forward(block, *args, **kwargs)
        modules = []
        for name, class_name in self.skipped:
            modules.append(block._modules.get(name))
            if not undisturbed(modules[-1], class_name):
                return forward(block, *args)
        x = self.runner(args[0], tensors_of(modules[: self.runner.layers]))
        if x is None:
            return forward(block, *args)
        for name in self.rest:
            x = block._modules[name](x)
        return x

    def joined(self, block: nn.Module) -> list[Any]:
        return _linears(block, [name for name, _ in self.skipped[: self.runner.layers]], self.runner)


class _Shelf:
    """What one call of a block holds for its layers."""

    def __init__(self) -> None:
        self.held: Any = None


class _ThreadShelf(threading.local):
    held: Any = None

    def __reduce__(self) -> tuple:
        return _ThreadShelf, ()


class Siblings:
    """Layers that read one input. During the block's call, the first computes all, and the others take their parts."""

    def __init__(self, runner: Runner, names: Sequence[str]):
        self.runner, self.names = runner, tuple(names)
        self.eager, self.traced = _ThreadShelf(), _Shelf()  # the compiler follows a plain object's changes

    def run(self, block: Any, forward: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
        layers = [block._modules.get(name) for name in self.names]
        for layer in layers:
            if type(layer).__name__ not in ("TunedLinear", "TunedFP8Linear") or layer._forward_pre_hooks:
                return forward(block, *args, **kwargs)
        shelf = self.traced if is_compiling() else self.eager
        shelf.held = [tensors_of(layers), None, None]
        try:
            return forward(block, *args, **kwargs)
        finally:
            shelf.held = None

    def joined(self, block: nn.Module) -> list[Any]:
        return _linears(block, self.names, self.runner)


class Sibling:
    """The role of one of them."""

    def __init__(self, siblings: Siblings, position: int):
        self.siblings, self.position, self.runner = siblings, position, siblings.runner

    def __call__(self, layer: nn.Module, x: Tensor) -> Tensor | None:
        compiling = is_compiling()
        held = (self.siblings.traced if compiling else self.siblings.eager).held
        if held is not None and held[1] is None:
            result = self.runner(x, held[0])
            held[1], held[2] = x, None if result is None else list(result.split_with_sizes(self.runner.widths, -1))
        elif held is None or held[1] is not x:
            if not compiling:
                self.runner.calls[CHANGED] += 1
            return None
        if held[2] is None:
            return None
        part, held[2][self.position] = held[2][self.position], None  # given once, since its taker may write to it
        return part


class Residuals:
    """A block that does nothing with some layers' results but add them to a tensor. Their kernels then do that.

    Under torch.compile this is left out, since the compiler fuses the sum into what follows.
    """

    def __init__(self, passed: Sequence[tuple[tuple[str, ...], str]]):
        self.passed = tuple(passed)  # the paths and classes of the modules that such a result goes through
        self.shelf = _ThreadShelf()

    def run(self, block: Any, forward: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
        if is_compiling() or _global_forward_hooks or _global_forward_pre_hooks:
            return forward(block, *args, **kwargs)
        for path, class_name in self.passed:  # in order, so that a module is known good before its children are sought
            module = block
            for name in path:
                module = module._modules.get(name)
            if not undisturbed(module, class_name):
                return forward(block, *args, **kwargs)
        self.shelf.held = True
        try:
            return forward(block, *args, **kwargs)
        finally:
            self.shelf.held = None

    def joined(self, block: nn.Module) -> list[Any]:
        return []


class Closing:
    """The role of such a layer."""

    def __init__(self, runner: Runner, residuals: Residuals):
        self.runner, self.residuals = runner, residuals

    def __call__(self, layer: nn.Module, x: Tensor) -> Any:
        runner, tensors = self.runner, tensors_of((layer,))
        if is_compiling():
            return runner(x, tensors)
        step = runner.step(x, tensors)
        if step.adding and self.residuals.shelf.held:
            return Pending(runner, step, layer, x, tensors)
        return runner.take(step, x, tensors)


class Pending:
    """A layer's result that waits for the tensor that it will be added to. Any other use computes it as it is."""

    __slots__ = ("_call", "_layer", "_result", "_runner")

    def __init__(self, runner: Runner, step: Step, layer: Any, x: Tensor, tensors: list[Any]):
        self._runner, self._layer, self._call = runner, layer, (step, x, tensors)
        self._result: Tensor | None = None

    def value(self) -> Tensor:
        if self._result is None:
            result = self._runner.take(*self._call)
            self._result = self._layer.plain_class.forward(self._layer, self._call[1]) if result is None else result
        return self._result

    def __add__(self, residual: Any) -> Tensor:
        total = self._runner.add(*self._call, residual) if self._result is None else None
        return self.value() + residual if total is None else total

    __radd__ = __add__

    def __getattr__(self, name: str) -> Any:
        return getattr(self.value(), name)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if function in ADDITIONS and len(args) == 2 and not kwargs:
            return args[1] + args[0] if type(args[1]) is cls else args[0] + args[1]
        if is_idle_dropout(function, kwargs):
            return args[0]
        args, kwargs = tree_map_only(cls, cls.value, (args, kwargs or {}))
        return function(*args, **kwargs)


def _on_value(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self.value(), name)(*args)


for _name in ("sub", "rsub", "mul", "rmul", "truediv", "rtruediv", "pow", "matmul", "neg", "getitem", "len", "iter"):
    setattr(Pending, f"__{_name}__", _on_value(f"__{_name}__"))  # Python looks these up on the class alone


def is_idle_dropout(function: Any, kwargs: Any) -> bool:
    return function is nn.functional.dropout and not (kwargs["training"] and kwargs["p"])
