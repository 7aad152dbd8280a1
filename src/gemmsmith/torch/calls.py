"""A library's functions on tensors: straight to the kernel, or through an op where a compiler or autograd looks on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.runtime.library import Library
from gemmsmith.torch.op import traceable


class GradientError(UnsupportedError, RuntimeError):
    """A call that autograd could not follow. PyTorch raises a RuntimeError for those."""


def matmul(
    library: Library,
    a: Tensor,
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
    if is_grad_enabled() or forward_ad._current_level >= 0:
        outputs = {"out": out, "aux": options.get("aux"), "amax": options.get("amax")}
        inputs = a, b, c, bias, *(value for name, value in options.items() if name not in outputs)
        if _watched(inputs, outputs):
            return traceable(library.identity, a, b, out, c, alpha, beta, bias, activation, **options)
    return library.on_tensors(a, b, out, c, alpha, beta, bias, activation, **options)


def linear(
    library: Library,
    x: Tensor,
    w: Any,
    bias: Any,
    activation: str | None,
    residual: Any,
    out: Any,
    arguments: Sequence[float] | None,
) -> Tensor:
    if not is_compiling():
        recording = is_grad_enabled() or forward_ad._current_level >= 0
        if not (recording and _watched((x, w, bias, residual), {"out": out})):
            return library.linear_on_tensors(x, w, bias, activation, residual, out, arguments)
    choices = activation or "none", list(arguments or ()), None if out is None else out.dtype
    result = torch.ops.gemmsmith.linear(x, w, bias, residual, *choices, library.identity)
    if out is not None and out.shape != result.shape:
        raise UnsupportedError(f"out has the shape {tuple(out.shape)}", f"Pass one of shape {tuple(result.shape)}.")
    return result if out is None else out.copy_(result)


def _watched(inputs: Iterable[Any], outputs: Mapping[str, Any]) -> bool:
    """Whether an input needs a gradient. Raises where a kernel's write would go unseen by autograd."""
    if forward_ad._current_level >= 0:
        for each in (*inputs, *outputs.values()):
            if isinstance(each, Tensor) and forward_ad.unpack_dual(each).tangent is not None:
                raise GradientError("a library's functions have no forward-mode derivative", "Use PyTorch's own.")
        if not is_grad_enabled():
            return False
    for each in inputs:
        if getattr(each, "requires_grad", False):
            return True
    for name, each in outputs.items():
        if getattr(each, "requires_grad", False):
            cause = (
                f"{name} requires grad, and functions with out=... arguments don't support automatic differentiation"
            )
            raise GradientError(cause, f"Leave {name} out, or call this under torch.no_grad().")
    return False
