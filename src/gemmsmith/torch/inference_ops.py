"""The ops of the functions that have no derivative: a quantised `linear`, `grouped_matmul` and `moe`.

A weight reaches an op as its tensor, its scales or None, its format, and the size of its groups.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gemmsmith.core.errors import UnsupportedError
from gemmsmith.runtime.layer import named_activation, result_type
from gemmsmith.runtime.packing import Packed
from gemmsmith.runtime.quantised import Quantised
from gemmsmith.torch.op import library_named
from gemmsmith.torch.tensors import data_type, torch_type


class GradientError(UnsupportedError, RuntimeError):
    """A call that autograd could not follow. PyTorch raises a RuntimeError for those."""


def parts_of(w: Any) -> tuple[Any, Any, str, int]:
    if type(w) is Quantised:
        return w.codes, w.scales, w.weights, w.group_size
    return w.weight if type(w) is Packed else w, None, "", 0


def _weight(w: Tensor, scales: Tensor | None, weights: str, group: int) -> Any:
    return w if scales is None else Quantised(w, scales, weights, group)


def _quantised_linear(x: Tensor, *rest: Any) -> Tensor:
    *w, bias, residual, x_scales, activation, arguments, out_dtype, identity = rest
    out = None if out_dtype is None else _quantised_linear_shape(x, *rest)
    caller = library_named(identity).layers_on_tensors.quantised
    return caller.apply(x, _weight(*w), bias, activation, residual, x_scales, out, arguments or None)


def _quantised_linear_shape(x: Tensor, codes: Tensor, *rest: Any) -> Tensor:
    _, weights, _, bias, residual, x_scales, activation, _, out_dtype, identity = rest
    if out_dtype is None and x_scales is not None:
        named = [data_type(each.dtype) for each in (residual, bias) if each is not None]
        out_dtype = torch_type(library_named(identity).layers_on_tensors.quantised.result_type(named, weights))
    width = codes.shape[0] // 2 if named_activation(activation)[1] else codes.shape[0]
    return x.new_empty((*x.shape[:-1], width), dtype=out_dtype or (x if residual is None else residual).dtype)


def _grouped_matmul(x: Tensor, *rest: Any) -> Tensor:
    *w, offsets, out_dtype, identity = rest
    out = None if out_dtype is None else _grouped_matmul_shape(x, *rest)
    return library_named(identity).layers_on_tensors.grouped(x, _weight(*w), offsets, out)


def _grouped_matmul_shape(x: Tensor, w: Tensor, scales: Tensor | None, *rest: Any) -> Tensor:
    """A plain w is [groups, in, out], and a quantised one [groups, out, in]."""
    dtype = rest[-2] or torch_type(result_type(data_type(x.dtype)))
    return x.new_empty((x.shape[0], w.shape[-1 if scales is None else -2]), dtype=dtype)


def _moe(x: Tensor, *rest: Any) -> Tensor:
    gate_up, down, (ids, shares, activation, identity) = _weight(*rest[:4]), _weight(*rest[4:8]), rest[8:]
    return library_named(identity).layers_on_tensors.moe(x, gate_up, down, ids, shares, activation)


@torch.library.custom_op("gemmsmith::no_gradient", mutates_args=())
def _no_gradient(gradient: Tensor, function: str) -> Tensor:
    """An op, so that the compiler can trace a backward pass which only a caller who runs it is refused."""
    remedy = "It is for inference: call it under torch.no_grad(), and train with PyTorch's own functions."
    raise GradientError(f"{function} has no gradient", remedy)


_no_gradient.register_fake(lambda gradient, function: gradient.new_empty(()))


def _note_forms(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.forms = [(each.shape, each.dtype) if isinstance(each, Tensor) else None for each in inputs]


def _refuse(function: str, ctx: Any, gradient: Tensor) -> tuple:
    never = torch.ops.gemmsmith.no_gradient(gradient, function)
    forms = zip(ctx.forms, ctx.needs_input_grad, strict=False)
    parts = [never.to(form[1]).expand(form[0]) if wanted else None for form, wanted in forms]
    return tuple(parts)


def _define(name: str, title: str, arguments: str, run: Callable[..., Tensor], shape: Callable[..., Tensor]) -> None:
    name = f"gemmsmith::{name}"
    torch.library.define(name, f"({arguments}, str identity) -> Tensor", tags=(torch.Tag.needs_fixed_stride_order,))
    torch.library.impl(name, "CompositeExplicitAutograd", run)
    torch.library.register_fake(name, shape)
    torch.library.register_autograd(name, partial(_refuse, title), setup_context=_note_forms)


_WEIGHT = "Tensor {0}, Tensor? {0}_scales, str {0}_format, int {0}_group"
_define(
    "quantised_linear",
    "linear with a quantised weight",
    f"Tensor x, {_WEIGHT.format('w')}, Tensor? bias, Tensor? residual, Tensor? x_scales, str activation, "
    "float[] arguments, ScalarType? out_dtype",
    _quantised_linear,
    _quantised_linear_shape,
)
_define(
    "grouped_matmul",
    "grouped_matmul",
    f"Tensor x, {_WEIGHT.format('w')}, Tensor offsets, ScalarType? out_dtype",
    _grouped_matmul,
    _grouped_matmul_shape,
)
_define(
    "moe",
    "moe",
    f"Tensor x, {_WEIGHT.format('gate_up')}, {_WEIGHT.format('down')}, Tensor ids, Tensor shares, str activation",
    _moe,
    lambda x, *rest: x.new_empty(x.shape),
)
