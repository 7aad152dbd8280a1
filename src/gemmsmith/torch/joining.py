"""Layers whose weights lie one after another, so that one GEMM reads them all and no weight is held twice."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gemmsmith.formats.workloads.projections import Projection
from gemmsmith.torch.fp8 import SCALES

PLAIN = (Tensor, nn.Parameter)


def tensors_of(layers: Sequence[Any]) -> list[Any]:
    """The weights, any biases, and any scales. A weight that is no longer a parameter, as after pruning, is None."""
    tensors = [layer._parameters.get("weight") for layer in layers]
    for layer in layers:
        bias = layer._parameters.get("bias", False)
        if bias is not None:
            tensors.append(bias)
    if SCALES in layers[0]._parameters:
        tensors += [layer._parameters.get(SCALES) for layer in layers]
    return tensors


def are_joined(parts: Sequence[Tensor]) -> bool:
    """Equal addresses alone could be the allocator's doing; with equal offsets, the storage is one."""
    address, offset = parts[0].data_ptr(), parts[0].storage_offset()
    for part in parts:
        if part.data_ptr() != address or part.storage_offset() != offset:
            return False
        address, offset = address + part.nbytes, offset + part.numel()
    return True


def by_name(tensors: Sequence[Tensor], layers: int) -> list[Sequence[Tensor]]:
    """What `tensors_of` gave, as the weights, the biases and the scales."""
    return [tensors[at : at + layers] for at in range(0, len(tensors), layers)]


def whole(first: Tensor, rows: int) -> Tensor:
    """The joined tensor that starts with this one. Nothing else holds it, so it goes when its parts do."""
    return first.as_strided((rows, *first.shape[1:]), first.stride())


def matrix_of(projection: Projection, first: Tensor) -> Tensor:
    """The weight of all its layers, as [out, in]."""
    return first.t() if projection.transposed else whole(first, projection.m)


def join(layers: Sequence[nn.Module]) -> None:
    """Makes the layers' parameters views of one tensor. Layers that no longer suit one another are left apart."""
    for parts in _parts(layers):
        if not are_joined(parts):
            with torch.inference_mode(parts[0].is_inference()), torch.no_grad():
                for part, view in zip(parts, torch.cat(parts).split([len(part) for part in parts]), strict=True):
                    part.data = view
            _free_cached(parts[0])


def separate(layers: Sequence[nn.Module]) -> None:
    for parts in _parts(layers):
        if are_joined(parts):
            with torch.inference_mode(parts[0].is_inference()):
                for part in parts:
                    part.data = part.data.clone()
            _free_cached(parts[0])


def standing_alone(tensor: Tensor) -> Tensor:
    """The same memory under a storage of its own: safetensors refuses, or copies, a part of a larger one."""
    if type(tensor) is not Tensor or tensor.is_meta or tensor.untyped_storage().nbytes() == tensor.nbytes:
        return tensor
    raw = tensor.view(torch.uint8) if tensor.itemsize == 1 else tensor  # not every PyTorch exports 8-bit floats
    return torch.from_dlpack(torch.utils.dlpack.to_dlpack(raw)).view(tensor.dtype)


def _parts(layers: Sequence[nn.Module]) -> Iterator[list[Any]]:
    for name in ("weight", "bias", SCALES) if len(layers) > 1 else ():
        parts = [layer._parameters.get(name) for layer in layers]
        if all(type(part) in PLAIN and part.layout is torch.strided and part.is_contiguous() for part in parts):
            alike = len({(part.dtype, part.device, part.shape[1:], part.is_inference()) for part in parts}) == 1
            if alike and not parts[0].is_meta:
                yield parts


def _free_cached(tensor: Tensor) -> None:
    """The blocks that were just freed are too small for the next join, and would pile up."""
    if tensor.is_cuda and tensor.ndim > 1:
        torch.cuda.empty_cache()
