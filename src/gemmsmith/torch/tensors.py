"""torch tensors as operands, on the caller's stream."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

import torch

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.devices.base import Device
from gemmsmith.devices.gpu import Gpu
from gemmsmith.runtime.counters import StreamCounters, ThreadCounters
from gemmsmith.runtime.route import Route
from gemmsmith.runtime.strides import NeedsCopy, Strided

address_of = torch.Tensor.data_ptr
guards: Any = torch._C._dynamo.guards


@cache
def data_type(native: Any) -> DataType:
    return DataType.named(str(native).removeprefix("torch."))


@cache
def torch_type(dtype: DataType) -> torch.dtype:
    return getattr(torch, dtype.numpy.name)


def operand_of(tensor: torch.Tensor) -> Strided:
    return Strided(tuple(tensor.shape), tensor.stride(), data_type(tensor.dtype), tensor.is_conj())


class HostTensors:
    """New tensors come from the functions that Inductor's own code calls, which take half the time of torch.empty."""

    on_device = True
    address: Callable[[Any], int] = staticmethod(address_of)
    stream: Callable[[], int] = int
    data_type = staticmethod(data_type)
    written = staticmethod(torch.autograd.graph.increment_version)  # a backward pass that saved it must notice

    def __init__(self) -> None:
        self.place = torch.device("cpu")
        self.counters: Callable[[int], int] = ThreadCounters()
        self._empty: Callable[..., Any] = guards._empty_strided_cpu

    @staticmethod
    def signature(tensor: Any) -> tuple:
        return (
            tensor.shape,
            tensor.stride(),
            tensor.dtype,
            tensor.device,
            tensor.is_conj(),
            tensor.is_neg(),
            type(tensor),
        )

    def describe(self, name: str, tensor: Any) -> Strided:
        if not isinstance(tensor, torch.Tensor):
            raise InputError(
                f"{name} is a {type(tensor).__name__}", "Pass torch tensors for every operand, or numpy arrays."
            )
        if tensor.device != self.place:
            remedy = "Move it there, or load the library for its device with gemmsmith.load(folder, arch, device)."
            raise InputError(f"{name} is on {tensor.device}, and the library runs on {self.place}", remedy)
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise InputError(f"{name} is a {type(tensor).__name__}, which hides its memory", "Pass a plain tensor.")
        if tensor.is_nested or tensor.layout is not torch.strided:
            raise InputError(f"{name} is a sparse or nested tensor", "Pass a dense one.")
        if tensor.is_neg():  # its memory holds the values with the other sign
            raise NeedsCopy(name, tuple(tensor.shape))
        return operand_of(tensor)

    def maker(self, operand: Strided) -> Callable[[], Any]:
        return partial(self._empty, operand.shape, operand.strides, torch_type(operand.dtype))

    @staticmethod
    def run(route: Route, arrays: list[Any], alpha: complex, beta: complex) -> None:
        route.run([*map(address_of, arrays)], alpha, beta)


class GpuTensors(HostTensors):
    def __init__(self, gpu: Gpu, ordinal: int):
        self.place = place = torch.device("cuda", ordinal)
        self.counters = StreamCounters(gpu)
        self.stream = partial(torch._C._cuda_getCurrentRawStream, ordinal)
        current, quickly = torch._C._cuda_getDevice, guards._empty_strided_cuda

        def empty(shape: tuple, strides: tuple, dtype: torch.dtype) -> torch.Tensor:
            if current() == ordinal:
                return quickly(shape, strides, dtype)
            return torch.empty_strided(shape, strides, dtype=dtype, device=place)

        self._empty = quickly if torch.cuda.device_count() == 1 else empty


def tensors_on(device: Device, ordinal: int) -> HostTensors:
    return HostTensors() if device.info.arch == "host" else GpuTensors(cast(Gpu, device), ordinal)
