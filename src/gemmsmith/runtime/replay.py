"""A call's launches, planned once and then run at any addresses of the same alignment.

The family is given addresses that can be recognised, and its packed arguments are searched for them. The first time
that a kernel shows a pattern of places, the result is compared with what the family packs for real addresses.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from operator import itemgetter
from struct import Struct
from typing import Any, cast

from gemmsmith.core.errors import DeviceError
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.devices.base import Device, Launch, Native, words_of
from gemmsmith.devices.host import HostDevice, objects, require_success
from gemmsmith.families import launcher
from gemmsmith.runtime.recording import MARK, MARK_SHIFT

ALIGNMENT = 16  # all that a family may read of an address
ANY_ADDRESS = 1 << 40  # for a tensor map, whose encoding reads no memory
REMEMBERED_ADDRESSES = 512
REMEMBERED_MAPS = 256  # a weight's serves every count of tokens, and layers share those of their inputs and results

Start = Callable[[int, tuple[int, ...]], None]  # takes a stream and the addresses
Holes = tuple[tuple[int, int, int], ...]  # a word of the arguments, the address that goes there, and what is added


class Replayer:
    def __init__(self, device: Device):
        self._device, self._native = device, isinstance(device, Native)
        self._marking = _Marking(device)
        self._trusted: dict[Hashable, bool] = {}

    def prepare(self, kernel: Kernel, call_at: Callable[[Sequence[int]], Call], addresses: Sequence[int]) -> Start:
        """`call_at` gives the call for any addresses. What is returned may be used by several threads at once."""

        def launches(at: Sequence[int], device: Any = self._device) -> tuple[Launch, ...]:
            return launcher(kernel.solution.family).launches(kernel, call_at(at), device)

        if self._native:
            marks = [(MARK + index << MARK_SHIFT) + address % ALIGNMENT for index, address in enumerate(addresses)]
            try:
                marked = launches(marks, self._marking)
            except DeviceError:
                return _by_address(self._device, launches)
            holes = [_holes(launch, marks) for launch in marked]
            pattern = id(kernel), *(tuple(hole[:2] for hole in own) for own in holes)
            if pattern not in self._trusted:
                filled = [_filled(launch, own, addresses) for launch, own in zip(marked, holes, strict=True)]
                self._trusted[pattern] = filled == [*launches(addresses)]
            if self._trusted[pattern]:
                if isinstance(self._device, HostDevice) and len(marked) == 1 and not any(hole[2] for hole in holes[0]):
                    return _by_value(marked[0], holes[0], len(addresses))
                return _by_filling(cast(Native, self._device), marked, holes)
        return _by_address(self._device, launches)


class _Marking:
    """A device whose tensor maps are real, but for a marked address in their first eight bytes."""

    def __init__(self, device: Any):
        self._device, self.info = device, device.info
        self._rest = lru_cache(REMEMBERED_MAPS)(lambda *layout: device.tensor_map(ANY_ADDRESS, *layout)[8:])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    def tensor_map(
        self,
        address: int,
        itemsize: int,
        shape: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle: int,
    ) -> bytes:
        return address.to_bytes(8, "little") + self._rest(itemsize, (*shape,), (*strides,), (*box,), swizzle)


def _holes(launch: Launch, marks: Sequence[int]) -> Holes:
    least, most = MARK << MARK_SHIFT, MARK + len(marks) << MARK_SHIFT
    found = [(at, word) for at, word in enumerate(words_of(launch.arguments)) if least <= word < most]
    return tuple((at, index := (word >> MARK_SHIFT) - MARK, word - marks[index]) for at, word in found)


def _filled(launch: Launch, holes: Holes, addresses: Sequence[int]) -> Launch:
    words = words_of(launch.arguments)
    for at, index, addend in holes:
        words[at] = addresses[index] + addend
    return launch._replace(arguments=words.tobytes()[: len(launch.arguments)])


def _by_filling(device: Native, marked: Sequence[Launch], holes: Sequence[Holes]) -> Start:
    """A thread takes a copy of the arguments for as long as its call lasts, so there is no lock."""
    idle: list[Any] = []

    def start(stream: int, addresses: Sequence[int]) -> None:
        try:
            steps = idle.pop()
        except IndexError:
            steps = [(own, *device.reusable(launch)) for launch, own in zip(marked, holes, strict=True)]
        for own, words, launch in steps:
            for at, index, addend in own:
                words[at] = addresses[index] + addend if addend else addresses[index]
            launch(stream)
        idle.append(steps)

    return start


def _by_value(launch: Launch, holes: Holes, count: int) -> Start:
    """The host's driver takes its arguments as one string, and joining a new one is quicker than filling one in."""
    entry = getattr(objects().load(launch.code), launch.code.symbol)
    layout, order, fixed, end = "", [], list[bytes](), 0
    for at, index, _ in (*holes, (len(launch.arguments), None, 0)):
        if between := launch.arguments[end : 8 * at]:
            layout += f"{len(between)}s"
            order.append(count + len(fixed))
            fixed.append(between)
        if index is not None:
            layout, end = f"{layout}Q", 8 * at + 8
            order.append(index)
    pack, pick, rest = Struct(layout).pack, itemgetter(*order), tuple(fixed)

    def start(stream: int, addresses: tuple[int, ...]) -> None:
        if failed := entry(pack(*pick(addresses + rest))):
            require_success(failed)

    return start


def _by_address(device: Device, launches: Callable[[Sequence[int]], Sequence[Launch]]) -> Start:
    """For a family or device whose launches cannot be filled in: each new set of addresses is planned afresh."""

    @lru_cache(REMEMBERED_ADDRESSES)
    def bound(stream: int, *addresses: int) -> list[Callable[[], None]]:
        return [device.bind(launch, stream) for launch in launches(addresses)]

    def start(stream: int, addresses: Sequence[int]) -> None:
        for step in bound(stream, *addresses):
            step()

    return start
