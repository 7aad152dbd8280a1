"""The ops `gemmsmith::matmul` and `gemmsmith::linear`, through which torch.compile and autograd see a library."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.runtime.layer import named_activation, result_type
from gemmsmith.runtime.library import Library, find
from gemmsmith.runtime.matching import dest_preference
from gemmsmith.runtime.packing import Packed
from gemmsmith.torch import reference
from gemmsmith.torch.tensors import data_type, torch_type

# A compiled graph names its library by value, so that it can be cached and used by another process.
library_named = lru_cache(maxsize=64)(find)


def _result_type(library: Library, a: Tensor, b: Tensor) -> torch.dtype:
    pair = {data_type(a.dtype), data_type(b.dtype)}
    problems = [problem for problem in library.problems if {problem.a, problem.b} == pair]
    return torch_type(min(problems, key=dest_preference).dest) if problems else a.dtype


@torch.library.custom_op("gemmsmith::matmul", mutates_args=())  # no tags: PyTorch 2.6 takes none
def matmul(
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    bias: Tensor | None,
    scale_a: Tensor | None,
    scale_b: Tensor | None,
    alpha: float,
    beta: float,
    activation: str,
    activation_arguments: Sequence[float],
    out_dtype: torch.dtype | None,
    identity: str,
) -> Tensor:
    library = library_named(identity)
    options = {"scale_a": scale_a, "scale_b": scale_b, "activation_arguments": activation_arguments or None}
    options["out_dtype"] = out_dtype or _result_type(library, a, b)
    return library.on_tensors(a, b, None, c, alpha, beta, bias, activation, **options).contiguous()


@matmul.register_fake
def _shape_only(a: Tensor, b: Tensor, *rest: Any) -> Tensor:
    *_, out_dtype, identity = rest
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    return a.new_empty(shape, dtype=out_dtype or _result_type(library_named(identity), a, b))


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    a, b, c, bias, scale_a, scale_b, ctx.alpha, ctx.beta, activation = inputs[:9]
    ctx.linear = activation.lower() == "none" and scale_a is None and scale_b is None and min(a.ndim, b.ndim) > 1
    ctx.addends = [None if each is None else each.shape for each in (c, bias)]
    ctx.others = len(inputs) - 4
    ctx.save_for_backward(a, b)


def _backward(ctx: Any, gradient: Tensor) -> tuple:
    """Gradients are PyTorch's own products: a library tuned for the forward pass lacks their transposes."""
    if not ctx.linear:
        cause = "matmul has no gradient with a fused activation, with scales, or for a vector"
        raise UnsupportedError(cause, "Apply those outside it, or detach its inputs.")
    (a, b), wanted = ctx.saved_tensors, ctx.needs_input_grad
    parts = (
        (ctx.alpha * gradient @ b.mH.to(gradient.dtype)).sum_to_size(a.shape) if wanted[0] else None,
        (ctx.alpha * a.mH.to(gradient.dtype) @ gradient).sum_to_size(b.shape) if wanted[1] else None,
        ctx.beta * gradient.sum_to_size(ctx.addends[0]) if wanted[2] else None,
        gradient.sum_to_size(ctx.addends[1]) if wanted[3] else None,
    )
    return *parts, *[None] * ctx.others


matmul.register_autograd(_backward, setup_context=_save)


def traceable(
    identity: str,
    a: Tensor,
    b: Tensor,
    out: Tensor | None,
    c: Tensor | None,
    alpha: Any,
    beta: Any,
    bias: Tensor | None,
    activation: str | None,
    scale_a: Any = None,
    scale_b: Any = None,
    out_dtype: torch.dtype | None = None,
    activation_arguments: Sequence[float] | None = None,
    **others: Any,
) -> Tensor:
    """`Library.matmul` as a call of the op."""
    if others:
        cause = f"{', '.join(others)} cannot be used under torch.compile or autograd"
        raise UnsupportedError(cause, "Call matmul outside the compiled region, under torch.no_grad().")
    scales = []
    for scale in (scale_a, scale_b):
        alpha, scale = (alpha * scale, None) if isinstance(scale, (int, float)) else (alpha, scale)
        scales.append(scale)
    c = (out if c is None else c) if beta else None
    for typed in (c, out):
        out_dtype = out_dtype if typed is None else typed.dtype
    choices = activation or "none", list(activation_arguments or ()), out_dtype
    result = torch.ops.gemmsmith.matmul(a, b, c, bias, *scales, alpha, beta, *choices, identity)
    return result if out is None else out.copy_(result)


torch.library.define(
    "gemmsmith::linear",
    "(Tensor x, Tensor w, Tensor? bias, Tensor? residual, Tensor? image, str activation, float[] arguments, "
    "ScalarType? out_dtype, str identity) -> Tensor",
    tags=(torch.Tag.needs_fixed_stride_order,),
)


@torch.library.impl("gemmsmith::linear", "CompositeExplicitAutograd")  # custom_op would add checks to every call
def _linear(x: Tensor, w: Tensor, bias: Tensor | None, residual: Tensor | None, *choices: Any) -> Tensor:
    image, activation, arguments, out_dtype, identity = choices
    out = None if out_dtype is None else _linear_shape_only(x, w, bias, residual, *choices)
    library = library_named(identity)
    packed = w if image is None else Packed(w, image, library)
    return library.linear_on_tensors(x, packed, bias, activation, residual, out, arguments or None)


@torch.library.register_fake("gemmsmith::linear")
def _linear_shape_only(x: Tensor, w: Tensor, bias: Tensor | None, residual: Tensor | None, *choices: Any) -> Tensor:
    _, activation, _, out_dtype, _ = choices
    out_dtype = out_dtype or (torch_type(result_type(data_type(x.dtype))) if residual is None else residual.dtype)
    width = w.shape[0] // 2 if named_activation(activation)[1] else w.shape[0]
    return x.new_empty((*x.shape[:-1], width), dtype=out_dtype)


def _save_linear(ctx: Any, inputs: tuple, output: Tensor) -> None:
    x, w, bias, residual, _, ctx.activation, ctx.arguments = inputs[:7]
    ctx.residual = None if residual is None else residual.shape
    ctx.save_for_backward(x, w, bias)


def _linear_backward(ctx: Any, gradient: Tensor) -> tuple:
    """PyTorch's own products. A fused activation's input was never stored, so it is computed again."""
    (x, w, bias), wanted, inner = ctx.saved_tensors, ctx.needs_input_grad, gradient
    x, w = x.to(gradient.dtype), w.to(gradient.dtype)
    if named_activation(ctx.activation)[0]:
        before = reference.linear(x, w, None if bias is None else bias.to(gradient.dtype))
        _, pull_back = torch.func.vjp(partial(reference.activate, name=ctx.activation, arguments=ctx.arguments), before)
        (inner,) = pull_back(gradient)
    by_token = inner.unsqueeze(0).flatten(0, -2)
    parts = (
        inner @ w.conj() if wanted[0] else None,
        by_token.mT @ x.unsqueeze(0).flatten(0, -2).conj() if wanted[1] else None,
        by_token.sum(0) if wanted[2] else None,
        gradient.sum_to_size(ctx.residual) if wanted[3] else None,
    )
    return *parts, *[None] * 5


torch.library.register_autograd("gemmsmith::linear", _linear_backward, setup_context=_save_linear)
