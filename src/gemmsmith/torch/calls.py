"""A library's functions on tensors: straight to the kernel, or through an op where a compiler or autograd looks on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _are_functorch_transforms_active, _get_tracing_state, _len_torch_dispatch_stack
from torch._C._dynamo.guards import TensorGuards
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.runtime.caller import remember
from gemmsmith.runtime.layout import NeedsCopy
from gemmsmith.runtime.library import Library
from gemmsmith.runtime.packing import Packed
from gemmsmith.torch.op import traceable
from gemmsmith.torch.tensors import tensors_on

__all__ = ["linear", "matmul", "tensors_on"]

SHORTCUTS_OF_A_KEY = 8  # tensors with equal counts of elements, that differ in anything else


class GradientError(UnsupportedError, RuntimeError):
    """A call that autograd could not follow. PyTorch raises a RuntimeError for those."""


def matmul(
    library: Library,
    a: Any,
    b: Any,
    out: Any,
    c: Any,
    alpha: complex,
    beta: complex,
    bias: Any,
    activation: str | None,
    options: Mapping[str, Any],
) -> Tensor:
    if is_compiling():
        return traceable(library.identity, a, b, out, c, alpha, beta, bias, activation, **options)
    key = None
    if out is None and type(alpha) is int and alpha == 1 and not (beta or options) and forward_ad._current_level < 0:
        tensors = (a, b) if bias is None else (a, b, bias)
        try:
            shortcuts = library.shortcuts.get(key := (a.numel(), b.numel(), activation, bias is None), ())
        except (AttributeError, TypeError):
            key, shortcuts = None, ()
        for fits, learning, run in shortcuts:
            if fits(*tensors) and not (learning and is_grad_enabled()):
                return run(a, b, bias)
    outputs = {"out": out, "aux": options.get("aux"), "amax": options.get("amax")}
    if _watched((a, b, c, bias, *(value for name, value in options.items() if name not in outputs)), outputs):
        return traceable(library.identity, a, b, out, c, alpha, beta, bias, activation, **options)
    if key:
        with suppress(NeedsCopy):
            given = dict(zip(("a", "b", "bias"), tensors, strict=False))
            run = library.on_tensors.route(given, (activation, None, None)).shortcut(("a", "b", "bias", "c"), 0)
            return _keep(library, key, tensors, run)(a, b, bias)
    return library.on_tensors(a, b, out, c, alpha, beta, bias, activation, **options)


def linear(
    library: Library,
    x: Any,
    packed: Any,
    bias: Any,
    activation: str | None,
    residual: Any,
    out: Any,
    arguments: Sequence[float] | None,
) -> Tensor:
    w, image = packed, None
    if isinstance(packed, Packed):
        w, image = packed.weight, packed.image if packed.library is library else None
    packed = w if image is None else packed
    if not is_compiling():
        key = None
        if out is None and arguments is None and forward_ad._current_level < 0:
            tensors: tuple = (x, w) if bias is None else (x, w, bias)
            if residual is not None:
                tensors += (residual,)
            try:
                key = x.numel(), w.numel(), activation, bias is None, residual is None, image is None
                shortcuts = library.shortcuts.get(key, ())
            except (AttributeError, TypeError):
                key, shortcuts = None, ()
            for fits, learning, run in shortcuts:
                if fits(*tensors) and not (learning and is_grad_enabled()):
                    return run(x, packed, bias, residual)
        if not _watched((x, w, bias, residual), {"out": out}):
            if key:
                with suppress(InputError):  # the general way copies an operand, or says what is wrong
                    run = library.linear_on_tensors.prepare(x, packed, bias, activation, residual)
                    return _keep(library, key, tensors, run)(x, packed, bias, residual)
            return library.linear_on_tensors(x, packed, bias, activation, residual, out, arguments)
    if w.requires_grad and is_grad_enabled():  # a weight that is being trained leaves its image behind
        image = None
    choices = activation or "none", list(arguments or ()), None if out is None else out.dtype
    result = torch.ops.gemmsmith.linear(x, w, bias, residual, image, *choices, library.identity)
    if out is not None and out.shape != result.shape:
        raise UnsupportedError(f"out has the shape {tuple(out.shape)}", f"Pass one of shape {tuple(result.shape)}.")
    return result if out is None else out.copy_(result)


def _keep(library: Library, key: Hashable, tensors: tuple, run: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Later calls go straight to `run` if they pass the test that torch.compile puts before its own graphs.

    That is one call for every tensor's class, type, device, sizes, strides and need of a gradient, and for the modes of
    the dispatcher.
    """
    guards = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
    shortcut = guards.check, any(each.requires_grad for each in tensors), run
    remember(library.shortcuts, key, (shortcut, *library.shortcuts.get(key, ()))[:SHORTCUTS_OF_A_KEY])
    return run


def _watched(inputs: Iterable[Any], outputs: Mapping[str, Any]) -> bool:
    """Whether autograd or a tracer must see the call. Raises where a kernel's write would go unseen by autograd."""
    if forward_ad._current_level >= 0:
        for each in (*inputs, *outputs.values()):
            if isinstance(each, Tensor) and forward_ad.unpack_dual(each).tangent is not None:
                raise GradientError("a library's functions have no forward-mode derivative", "Use PyTorch's own.")
    if is_grad_enabled():
        if any(getattr(each, "requires_grad", False) for each in inputs):
            return True
        for name, each in outputs.items():
            if getattr(each, "requires_grad", False):
                cause = f"{name} requires grad, and functions with out=... don't support automatic differentiation"
                raise GradientError(cause, f"Leave {name} out, or call this under torch.no_grad().")
    return bool(_get_tracing_state() or _len_torch_dispatch_stack() or _are_functorch_transforms_active())
