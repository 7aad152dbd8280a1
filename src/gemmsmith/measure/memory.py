"""Device memory that is freed as a whole, and buffers with guard bands."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import DeviceError
from gemmsmith.devices.base import Device

GUARD_BYTES = 4096


def poison(dtype: DataType) -> int:
    """The byte that, repeated, is a NaN of this type, or an integer far from most results."""
    return 0x80 if dtype.is_integer or dtype in (DataType.F8_FNUZ, DataType.BF8_FNUZ) else 0xFF


class Arena:
    """Allocations that end together."""

    def __init__(self, device: Device):
        self.device = device
        self.nbytes = 0
        self._addresses: list[int] = []

    def allocate(self, nbytes: int, byte: int | None = None) -> int:
        address = self.device.allocate(max(nbytes, 1))
        self._addresses.append(address)
        self.nbytes += nbytes
        if byte is not None and nbytes:
            self.device.fill(address, byte, nbytes)
        return address

    def put(self, data: np.ndarray) -> int:
        address = self.allocate(data.nbytes)
        self.device.upload(address, data)
        return address

    def close(self) -> None:
        self.nbytes = 0
        with suppress(DeviceError):  # after a fault every call fails; the first error is the one to report
            while self._addresses:
                self.device.free(self._addresses.pop())


class Guarded:
    """A batch of column-major matrices on the device, with poison before, after and between their columns.

    A kernel that reads the poison makes NaNs; one that writes it is caught by `trespass`.
    """

    def __init__(self, arena: Arena, dtype: DataType, shape: tuple[int, int, int], ld: int = 0, offset: int = 0):
        """`shape` is (batch, rows, columns). The first element lies `offset` elements past an aligned address."""
        self.dtype, self.shape, self.ld = dtype, shape, ld or shape[1]
        self._device = arena.device
        self._start = GUARD_BYTES + offset * dtype.bytes
        self._stop = self._start + shape[0] * shape[2] * self.ld * dtype.bytes
        self._image = np.full(self._stop + GUARD_BYTES, poison(dtype), np.uint8)
        self._base = arena.allocate(self._image.nbytes)
        self.address = self._base + self._start

    def write(self, values: np.ndarray | None = None) -> Guarded:
        """Uploads the poison, and the values that were last given."""
        if values is not None:
            self.elements(self._image)[...] = values
        self._device.upload(self._base, self._image)
        return self

    def read(self) -> np.ndarray:
        """All the bytes, guard bands included."""
        return np.array(self._device.download(self._base, self._image.nbytes))

    def elements(self, image: np.ndarray) -> np.ndarray:
        """The matrices within what `read` gave, indexed [batch, row, column]."""
        batch, rows, columns = self.shape
        stored = image[self._start : self._stop].view(self.dtype.numpy).reshape(batch, columns, self.ld)
        return stored[:, :, :rows].transpose(0, 2, 1)

    def trespass(self, name: str, image: np.ndarray, writable: bool) -> str | None:
        """Where `image` has changed though it may not, or None."""
        allowed = self._image
        if writable:
            allowed = allowed.copy()
            self.elements(allowed)[...] = self.elements(image)
        changed = np.flatnonzero(image != allowed)
        if not changed.size:
            return None
        return f"{changed.size} bytes were overwritten, the first {self._place(name, int(changed[0]))}"

    def _place(self, name: str, byte: int) -> str:
        if byte < self._start:
            return f"{self._start - byte} bytes before {name}"
        if byte >= self._stop:
            return f"{byte - self._stop} bytes past the end of {name}"
        line, row = divmod((byte - self._start) // self.dtype.bytes, self.ld)
        batch, column = divmod(line, self.shape[2])
        part = "in the padding of" if row >= self.shape[1] else "in the input"
        return f"{part} {name}, at row {row}, column {column}, batch {batch}"
