"""numpy arrays as operands: in place on the host, and copied there and back on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from ctypes import c_size_t
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.kernel import COUNTER_BYTES
from gemmsmith.devices.base import Device
from gemmsmith.runtime.counters import ThreadCounters
from gemmsmith.runtime.matching import OUTPUTS
from gemmsmith.runtime.route import Route
from gemmsmith.runtime.strides import NeedsCopy, Strided

DATA_OFFSET = object.__basicsize__  # in numpy's C ABI, an array's data pointer follows the object's header
_pointer_at = c_size_t.from_address


@lru_cache
def _data_type(native: Any) -> DataType:
    return DataType.named(native if isinstance(native, str) else np.dtype(native).name)


class HostArrays:
    on_device = True
    signature: Callable[[Any], Hashable] = attrgetter("__class__", "shape", "strides", "dtype", "flags.num")
    stream: Callable[[], int] = int
    data_type = staticmethod(_data_type)

    def __init__(self) -> None:
        self.counters = ThreadCounters()

    @staticmethod
    def address(array: Any) -> int:
        """`array.ctypes.data` takes four times as long."""
        return _pointer_at(id(array) + DATA_OFFSET).value

    def describe(self, name: str, array: Any) -> Strided:
        if not isinstance(array, np.ndarray):
            raise InputError(
                f"{name} is a {type(array).__name__}", "Pass numpy arrays for every operand, or torch tensors."
            )
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            raise InputError(f"{name} is a masked array", "Kernels know no masks: pass its .filled(0) or its .data.")
        if name in OUTPUTS and not array.flags.writeable:
            raise InputError(f"{name} is read-only", "Pass an array that may be written.")
        dtype = self.data_type(array.dtype)
        if not (array.flags.aligned and array.dtype.isnative) or any(step % dtype.bytes for step in array.strides):
            raise NeedsCopy(name, array.shape)
        return Strided(array.shape, tuple(step // dtype.bytes for step in array.strides), dtype)

    def maker(self, operand: Strided) -> Callable[[], Any]:
        strides = tuple(stride * operand.dtype.bytes for stride in operand.strides)
        return partial[Any](np.ndarray, operand.shape, operand.dtype.numpy, None, 0, strides)

    def written(self, array: Any) -> None:
        """numpy keeps no account of writes."""

    def run(self, route: Route, arrays: list[Any], alpha: complex, beta: complex) -> None:
        route.run([*map(self.address, arrays)], alpha, beta)


class StagedArrays(HostArrays):
    on_device = False

    def __init__(self, device: Device):
        super().__init__()
        self._device = device

    def run(self, route: Route, arrays: list[Any], alpha: complex, beta: complex) -> None:
        if not route.out.span:
            return
        device = self._device
        with ExitStack() as stack:

            def allocate(nbytes: int) -> int:
                address = device.allocate(max(nbytes, 1))
                stack.callback(device.free, address)
                return address

            counters = allocate(COUNTER_BYTES)
            device.fill(counters, 0, COUNTER_BYTES)
            addresses = [allocate(operand.span) for operand in route.operands.values()]
            for address, array, operand in zip(addresses, arrays, route.operands.values(), strict=True):
                device.upload(address, as_strided(array, (operand.span // array.itemsize,), (array.itemsize,)))
            route.run_once(counters, alpha, beta, addresses, allocate)
            for address, array, (name, operand) in zip(addresses, arrays, route.operands.items(), strict=True):
                if name in OUTPUTS and operand.span:
                    data = device.download(address, operand.span)
                    array[...] = np.ndarray(array.shape, array.dtype, data, strides=array.strides)
