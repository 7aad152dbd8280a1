"""Transformers' layers with block-scaled fp8 weights. They are known by name, so that nothing is imported."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gemmsmith.core.errors import InputError
from gemmsmith.formats.workloads.projections import Projection
from gemmsmith.peers.tensors.weights import BLOCK, Weight
from gemmsmith.runtime.library import Library
from gemmsmith.runtime.quantised import Quantised
from gemmsmith.runtime.strides import NeedsCopy

FORMAT, SCALES = "fp8_block", "weight_scale_inv"
LINEAR, EXPERTS = "FP8Linear", "FP8Experts"
ALLOWED = 0.1  # of a result's norm: each rounding of the activations to e4m3 moves it by about 3%


def is_fp8(kind: type, name: str) -> bool:
    return kind.__name__ == name and kind.__module__.startswith("transformers.")


def activations_type(model: nn.Module) -> torch.dtype:
    """An fp8 layer does not know its input's type, so it is taken to be that of most of the other parameters."""
    sizes = Counter({torch.bfloat16: 0})
    for name, each in model.named_parameters():
        if each.is_floating_point() and each.itemsize > 1 and "scale" not in name.rpartition(".")[2]:
            sizes[each.dtype] += each.numel()
    return sizes.most_common(1)[0][0]


def require_blocks(module: Any, weight: Tensor, scales: Any) -> None:
    """The kernels read the layer's own tensors, so that no copy of them can go stale."""
    if weight.dtype is not torch.float8_e4m3fn:
        raise InputError(f"its weight holds {weight.dtype}")
    if getattr(module, "activation_scheme", "dynamic") != "dynamic":
        raise InputError("it quantises its input with a fixed scale")
    if tuple(module.block_size or ()) != (BLOCK, BLOCK) or weight.shape[-1] % BLOCK:
        raise InputError(f"its weight does not have a scale for each whole block of {BLOCK} inputs and outputs")
    shape = (*weight.shape[:-2], -(-weight.shape[-2] // BLOCK), weight.shape[-1] // BLOCK)
    found = type(scales) is nn.Parameter and (scales.shape, scales.dtype, scales.device, scales.is_contiguous())
    if found != (shape, torch.float32, weight.device, True):
        raise InputError(f"its scales are no plain f32 parameter of the shape {shape}")


def quantised(weight: Tensor, scales: Tensor) -> Quantised:
    return Quantised(weight.view(torch.int8), scales, FORMAT, BLOCK)


def prepared(
    library: Library, projection: Projection, x: Tensor, weight: Tensor, tensors: Sequence[Tensor], *addends: Any
) -> Callable[..., Tensor]:
    """A function of x, the layers' tensors, the bias and the residual, which reads only their addresses."""
    layers, caller = len(projection.widths), library.layers_on_tensors.quantised
    scales = tensors[-layers].as_strided((-(-projection.m // BLOCK), projection.k // BLOCK), (projection.k // BLOCK, 1))
    given = {"x": x, "w": weight.view(torch.int8), "scales": scales}
    given |= {name: each for name, each in zip(("bias", "residual"), addends, strict=True) if each is not None}
    try:
        route = caller.new_route(given, (projection.activation or None, None, (FORMAT, BLOCK)))
    except NeedsCopy as need:
        raise InputError(f"no kernel takes {need.name} as it lies") from None

    def run(x: Tensor, tensors: Sequence[Tensor], bias: Tensor | None, residual: Tensor | None) -> Tensor:
        operands = x, tensors[0], tensors[-layers], bias, residual, (out := route.new_out())
        route.run([each.data_ptr() for each in operands if each is not None], 1, int(residual is not None))
        return out

    return run


def dequantised(tensors: Sequence[Tensor], layers: int, dtype: torch.dtype) -> list[Tensor]:
    """Weights, any biases and scales, as plain layers' weights and biases."""
    weights = [Weight(*pair, FORMAT).values(dtype) for pair in zip(tensors, tensors[-layers:], strict=False)]
    return [*weights, *tensors[layers:-layers]]


def with_tensors(layers: Sequence[nn.Module], tensors: Sequence[Tensor]) -> list[nn.Module]:
    """Doubles of the layers, which hold these weights, biases and scales."""
    names = ("weight", "bias", SCALES) if len(tensors) == 3 * len(layers) else ("weight", SCALES)
    doubles = [copy.copy(layer) for layer in layers]
    for place, double in enumerate(doubles):
        double._parameters = double._parameters | dict(zip(names, tensors[place :: len(layers)], strict=True))
    return doubles


def runs(call: Callable[[], Any]) -> bool:
    """Transformers fetches its fp8 kernels from a hub, and has none for a CPU."""
    try:
        with torch.no_grad():
            call()
    except torch.OutOfMemoryError:
        raise
    except Exception:
        return False
    return True


@contextmanager
def standing_in(model: nn.Module) -> Iterator[None]:
    """Lets a model's fusions be tried without Transformers' kernels, and without their rounding."""
    swapped: list[tuple[Any, type]] = [(each, type(each)) for each in model.modules() if _has_stand_in(each)]
    try:
        for module, kind in swapped:
            module.__class__ = _stand_in(kind)
        yield
    finally:
        for module, kind in swapped:
            module.__class__ = kind


def _has_stand_in(module: Any) -> bool:
    if not is_fp8(type(module), LINEAR):
        return is_fp8(type(module), EXPERTS)
    try:
        require_blocks(module, module.weight, module.weight_scale_inv)
    except InputError:
        return False
    return True


@cache
def _stand_in(kind: type) -> type:
    def linear(self: Any, input: Tensor) -> Tensor:
        return functional.linear(
            input, Weight(self.weight, self.weight_scale_inv, FORMAT).values(input.dtype), self.bias
        )

    def experts(self: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return hidden_states.clone()  # no fusion reaches into them

    members = {"forward": linear if kind.__name__ == LINEAR else experts, "__module__": kind.__module__}
    return type(kind.__name__, (kind,), members)
