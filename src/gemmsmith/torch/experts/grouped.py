"""Finds a model's calls of torch._grouped_mm by running it, and redirects them while their module runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_compiling
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from gemmsmith.torch.discovery.trial import evaluating, example_run, text_model, text_run
from gemmsmith.torch.experts.sites import ExpertSite, Grouped, is_experts
from gemmsmith.torch.fp8 import standing_in
from gemmsmith.torch.sites import can_fuse
from gemmsmith.torch.tensors import data_type

GROUPED_MM: Any = getattr(torch, "_grouped_mm", None)  # torch.nn.functional.grouped_mm calls it
TRIAL_TOKENS = 10
_ARGUMENTS = ("input", "mat2", "offs", "bias", "out_dtype")


def _operands(args: tuple, kwargs: dict[str, Any]) -> tuple[Any, Any, Any] | None:
    """x, w and the offsets, of a call that multiplies groups of rows and does no more."""
    given: list[Any] = [*args, *(kwargs.get(name) for name in _ARGUMENTS[len(args) :])]
    x, w, offsets, bias, out_dtype = given
    plain = offsets is not None and bias is None and (x.ndim, w.ndim) == (2, 3) and out_dtype in (None, x.dtype)
    return (x, w, offsets) if plain else None


class _Redirecting(TorchFunctionMode):
    def __init__(self, runners: Sequence[Any]):
        super().__init__()
        self.runners = runners

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function is GROUPED_MM and len(args) > 1 and (operands := _operands(args, kwargs)):
            x, w, offsets = operands
            for runner in self.runners:
                if runner.fits([w]):
                    result = runner(x, [w], (offsets,))
                    return function(*args, **kwargs) if result is None else result
        return function(*args, **kwargs)


class Redirection:
    """The role of a module that calls torch._grouped_mm. `inner` is any role that it had."""

    def __init__(self, runners: Sequence[Any], inner: Any = None):
        self.runners, self.inner = runners, inner

    def run(self, block: nn.Module, forward: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
        with nullcontext() if is_compiling() else _Redirecting(self.runners):  # the compiler shows no mode this call
            if self.inner is None:
                return forward(block, *args, **kwargs)
            return self.inner.run(block, forward, args, kwargs)

    def joined(self, block: nn.Module) -> list[Any]:
        return [] if self.inner is None else self.inner.joined(block)


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.stack: list[str] = []
        self.calls: list[tuple[str, int, Tensor]] = []  # the module, the rows and the weight

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        if function is GROUPED_MM and self.stack and len(args) > 1 and (operands := _operands(args, kwargs or {})):
            self.calls.append((self.stack[-1], len(operands[0]), operands[1]))
        return function(*args, **kwargs or {})


def grouped_sites(model: nn.Module, example: Any) -> tuple[dict[str, ExpertSite], dict[str, str]]:
    """By their weights' names, and the reason for each module whose call cannot be served.

    The model is run only if it has a parameter of three axes that is no convolution's, nor a known expert layer's.
    """
    modules = {name: each for name, each in model.named_modules() if not is_experts(each)}
    holders = {
        (weight.data_ptr(), weight.shape): (f"{name}.{own}".lstrip("."), module)
        for name, module in modules.items()
        for own, weight in module._parameters.items()
        if type(weight) is nn.Parameter and weight.ndim == 3 and len(weight) > 1 and "Conv" not in type(module).__name__
    }
    if not (holders and GROUPED_MM):
        return {}, {}
    sites, skipped, (tokens, calls) = {}, {}, _trial(model, example)
    for block, rows, w in (call for call in calls if call[0] in modules):
        stored = w.mT if (by_rows := not w.is_contiguous()) else w
        name, holder = holders.get((stored.data_ptr(), stored.shape), ("", None))
        if holder is None or not stored.is_contiguous():
            skipped[block] = "its grouped GEMM has a weight that is no plain parameter"
        elif not can_fuse(modules[block]):
            skipped[block] = "it calls torch._grouped_mm, and its forward cannot be replaced"
        else:
            grouped = Grouped(data_type(w.dtype), len(w), w.shape[2], w.shape[1], by_rows, max(-(-rows // tokens), 1))
            sites[name] = ExpertSite((name,), (holder,), grouped, block)
    return sites, skipped


def _trial(model: nn.Module, example: Any) -> tuple[int, list[tuple[str, int, Tensor]]]:
    """The tokens that were run, and the calls. An example's tokens are its first tensor's ids, or its rows."""
    watcher, language = _Watcher(), text_model(model)
    if example is None and language is None:
        return 1, []
    run = text_run(language, 1, TRIAL_TOKENS) if example is None else example_run(model, example)
    with evaluating(model), standing_in(model), ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(_enter, watcher.stack, name)))
            hooks.enter_context(module.register_forward_hook(partial(_leave, watcher.stack)))
        try:
            with watcher:
                run()
        except Exception:  # the model's own, whatever it is
            if example is not None:
                raise
    first = next((each for each in tree_leaves(example) if isinstance(each, Tensor)), None)
    if first is None:
        return TRIAL_TOKENS, watcher.calls
    return max(math.prod(first.shape[:-1] if first.is_floating_point() else first.shape), 1), watcher.calls


def _enter(stack: list[str], name: str, *_: Any) -> None:
    stack.append(name)


def _leave(stack: list[str], *_: Any) -> None:
    stack.pop()
