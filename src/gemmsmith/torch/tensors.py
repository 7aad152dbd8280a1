"""torch tensors as operands, on the caller's stream."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, cast

import torch

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.kernel import COUNTER_BYTES
from gemmsmith.devices.base import Device
from gemmsmith.devices.gpu import Gpu
from gemmsmith.runtime.arrays import ThreadCounters
from gemmsmith.runtime.layout import Operand
from gemmsmith.runtime.matmul import Route


def data_type(native: Any) -> DataType:
    return DataType.named(str(native).removeprefix("torch."))


def torch_type(dtype: DataType) -> torch.dtype:
    return getattr(torch, dtype.numpy.name)


def operand_of(tensor: torch.Tensor) -> Operand:
    return Operand(tuple(tensor.shape), tensor.stride(), data_type(tensor.dtype), tensor.is_conj())


class HostTensors:
    address: Callable[[Any], int] = staticmethod(torch.Tensor.data_ptr)
    data_type = staticmethod(data_type)

    def __init__(self) -> None:
        self.place = torch.device("cpu")
        self._counters = ThreadCounters()

    @staticmethod
    def signature(tensor: Any) -> Hashable:
        return tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.is_conj()

    def describe(self, name: str, tensor: Any) -> Operand:
        if not isinstance(tensor, torch.Tensor):
            raise InputError(f"{name} is a {type(tensor).__name__}", "Pass a torch tensor, as a is.")
        if tensor.device != self.place:
            remedy = "Move it there, or load the library for its device with gemmsmith.load(folder, arch, device)."
            raise InputError(f"{name} is on {tensor.device}, and the library runs on {self.place}", remedy)
        return operand_of(tensor)

    def maker(self, operand: Operand) -> Callable[[], Any]:
        dtype = torch_type(operand.dtype)
        return partial(torch.empty_strided, operand.shape, operand.strides, dtype=dtype, device=self.place)

    def run(self, route: Route, arrays: list[Any], alpha: complex, beta: complex) -> None:
        route.bound(0, self._counters.address, alpha, beta, *map(self.address, arrays))()


class GpuTensors(HostTensors):
    """Kernels on one stream run in turn, so they share counters. Each captured graph gets its own: any two may
    be replayed at once, whichever stream they were captured on."""

    def __init__(self, gpu: Gpu, ordinal: int):
        self.place = torch.device("cuda", ordinal)
        self._gpu, self._lock = gpu, threading.Lock()
        self._lanes: dict[tuple[int, int], int] = {}
        self._stream = partial(torch._C._cuda_getCurrentRawStream, ordinal)

    def run(self, route: Route, arrays: list[Any], alpha: complex, beta: complex) -> None:
        stream = self._stream()
        lane = stream, stream and self._gpu.capture_id(stream)  # the default stream cannot be captured
        counters = self._lanes.get(lane) or self._new_counters(lane)
        route.bound(stream, counters, alpha, beta, *map(self.address, arrays))()

    def _new_counters(self, lane: tuple[int, int]) -> int:
        with self._lock:
            if lane not in self._lanes:
                self._lanes[lane] = self._gpu.zeros(COUNTER_BYTES)
        return self._lanes[lane]


def tensors_on(device: Device, ordinal: int) -> HostTensors:
    return HostTensors() if device.info.arch == "host" else GpuTensors(cast(Gpu, device), ordinal)
