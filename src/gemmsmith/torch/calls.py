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
from torch.compiler import is_compiling, is_dynamo_compiling

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.runtime.caller import remember
from gemmsmith.runtime.library import Library
from gemmsmith.runtime.packing import Packed
from gemmsmith.runtime.quantised import Quantised
from gemmsmith.runtime.route import Aliased
from gemmsmith.runtime.strides import NeedsCopy
from gemmsmith.torch.inference_ops import GradientError, parts_of
from gemmsmith.torch.op import traceable
from gemmsmith.torch.tensors import tensors_on

__all__ = ["grouped_matmul", "linear", "matmul", "moe", "quantised_linear", "tensors_on"]

SHORTCUTS_OF_A_KEY = 8  # tensors with equal counts of elements, that differ in anything else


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
    if is_dynamo_compiling():
        return traceable(library.identity, a, b, out, c, alpha, beta, bias, activation, **options)
    key = None
    plain = type(alpha) in (int, float) and alpha == 1 and not (beta or options)
    if plain and forward_ad._current_level < 0 and not _len_torch_dispatch_stack():
        tensors: tuple = (a, b) if bias is None else (a, b, bias)
        if out is not None:
            tensors += (out,)
        try:
            key = a.numel(), b.numel(), activation, bias is None, out is None
            shortcuts = library.shortcuts.get(key, ())
        except (AttributeError, TypeError):
            key, shortcuts = None, ()
        try:
            for fits, learning, run in shortcuts:
                if fits(*tensors) and not (learning and is_grad_enabled()):
                    return run(a, b, bias, None, out)
        except Aliased:
            key = None
    outputs = {"out": out, "aux": options.get("aux"), "amax": options.get("amax")}
    if _watched((a, b, c, bias, *(value for name, value in options.items() if name not in outputs)), outputs):
        return traceable(library.identity, a, b, out, c, alpha, beta, bias, activation, **options)
    if key:
        with suppress(NeedsCopy, Aliased):
            given = {"a": a, "b": b} | {name: each for name, each in (("bias", bias), ("out", out)) if each is not None}
            run = library.on_tensors.route(given, (activation, None, None)).shortcut(("a", "b", "bias", "c"), 0)
            return _keep(library, key, tensors, run)(a, b, bias, None, out)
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
    if type(packed) is Packed:
        w, image = packed.weight, packed.image if packed.library is library else None
        packed = w if image is None else packed
    if not is_dynamo_compiling():
        key = None
        if arguments is None and forward_ad._current_level < 0 and not _len_torch_dispatch_stack():
            tensors: tuple = (x, w) if bias is None else (x, w, bias)
            if residual is not None:
                tensors += (residual,)
            if out is not None:
                tensors += (out,)
            try:
                key = x.numel(), w.numel(), activation, bias is None, residual is None, out is None, image is None
                shortcuts = library.shortcuts.get(key, ())
            except (AttributeError, TypeError):
                key, shortcuts = None, ()
            try:
                for fits, learning, run in shortcuts:
                    if fits(*tensors) and not (learning and is_grad_enabled()):
                        return run(x, packed, bias, residual, out)
            except Aliased:
                key = None
        if not _watched((x, w, bias, residual), {"out": out}):
            if key:
                with suppress(InputError, Aliased):  # the general way copies an operand, or says what is wrong
                    run = library.linear_on_tensors.prepare(x, packed, bias, activation, residual, out)
                    return _keep(library, key, tensors, run)(x, packed, bias, residual, out)
            return library.linear_on_tensors(x, packed, bias, activation, residual, out, arguments)
    if w.requires_grad and is_grad_enabled():  # a weight that is being trained leaves its image behind
        image = None
    choices = activation or "none", list(arguments or ()), None if out is None else out.dtype
    return _into(out, torch.ops.gemmsmith.linear(x, w, bias, residual, image, *choices, library.identity))


def quantised_linear(
    library: Library,
    x: Any,
    w: Quantised,
    bias: Any,
    activation: str | None,
    residual: Any,
    x_scales: Any,
    out: Any,
    arguments: Sequence[float] | None,
) -> Tensor:
    if not (is_dynamo_compiling() or _watched((x, w.scales, bias, residual, x_scales), {"out": out})):
        return library.layers_on_tensors.quantised.apply(x, w, bias, activation, residual, x_scales, out, arguments)
    choices = activation or "none", list(arguments or ()), None if out is None else out.dtype, library.identity
    return _into(out, torch.ops.gemmsmith.quantised_linear(x, *parts_of(w), bias, residual, x_scales, *choices))


def grouped_matmul(library: Library, x: Any, w: Any, offsets: Any, out: Any) -> Tensor:
    tensor, scales, *kind = parts_of(w)
    if not (is_dynamo_compiling() or _watched((x, tensor, scales), {"out": out})):
        return library.layers_on_tensors.grouped(x, w, offsets, out)
    tensor, out_dtype = tensor.mT if type(w) is Packed else tensor, None if out is None else out.dtype
    result = torch.ops.gemmsmith.grouped_matmul(x, tensor, scales, *kind, offsets, out_dtype, library.identity)
    if out is not None and out.shape == result.shape:  # its rows after the last offset stay as they are
        result = torch.where(torch.arange(x.shape[0], device=x.device)[:, None] < offsets[-1], result, out)
    return _into(out, result)


def moe(library: Library, x: Any, gate_up: Any, down: Any, ids: Any, shares: Any, activation: str, out: Any) -> Tensor:
    first, second = parts_of(gate_up), parts_of(down)
    if not (is_dynamo_compiling() or _watched((x, shares, *first[:2], *second[:2]), {"out": out})):
        return library.layers_on_tensors.moe(x, gate_up, down, ids, shares, activation, out)
    return _into(out, torch.ops.gemmsmith.moe(x, *first, *second, ids, shares, activation or "none", library.identity))


def _into(out: Tensor | None, result: Tensor) -> Tensor:
    if out is not None and out.shape != result.shape:
        raise UnsupportedError(f"out has the shape {tuple(out.shape)}", f"Pass one of shape {tuple(result.shape)}.")
    return result if out is None else out.copy_(result)


def _keep(library: Library, key: Hashable, tensors: tuple, run: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Later calls go straight to `run` if they pass the test that torch.compile puts before its own graphs.

    That is one call for every tensor's class, type, device, sizes, strides and need of a gradient.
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
    tracing = is_compiling() or _get_tracing_state() or _len_torch_dispatch_stack()
    return bool(tracing) or _are_functorch_transforms_active()
