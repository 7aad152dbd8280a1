"""From arrays of known shapes, strides and types to launches. A steady call only reads their addresses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, reduce
from numbers import Number
from operator import or_
from typing import Any, NamedTuple, Protocol

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.devices.base import Device
from gemmsmith.families import launcher
from gemmsmith.runtime.catalogue import Catalogue
from gemmsmith.runtime.layout import Operand
from gemmsmith.runtime.matching import OUTPUTS, Match
from gemmsmith.runtime.replay import ALIGNMENT, ANY_ADDRESS, Replayer, Start

REMEMBERED_VARIANTS = 64  # of one route: alignments, alphas and betas


class Arrays(Protocol):
    """What differs between numpy arrays and torch tensors."""

    def signature(self, array: Any) -> Hashable:
        """Everything that `describe` reads, cheaply."""

    def describe(self, name: str, array: Any) -> Operand:
        """Raises InputError for what is not such an array, or lies on another device."""

    def data_type(self, native: Any) -> DataType: ...

    def maker(self, operand: Operand) -> Callable[[], Any]:
        """A function that makes uninitialised arrays of a packed layout."""

    def address(self, array: Any) -> int: ...

    def stream(self) -> int:
        """The caller's."""

    def counters(self, stream: int) -> int:
        """The address of counters that nothing uses beside the work that is put on this stream now."""

    def written(self, array: Any) -> None:
        """Is told of each of the caller's arrays that a kernel wrote."""

    def run(self, route: Route, arrays: list[Any], alpha: complex, beta: complex) -> None: ...


class Owner(Protocol):
    catalogue: Catalogue
    device: Device
    arrays: Arrays
    replayer: Replayer


class Aliased(Exception):
    """The result would overwrite an input."""


class _Variant(NamedTuple):
    start: Start
    new_workspace: Callable[[], Any] | None


class Route:
    """How arrays of given shapes, strides and types are multiplied. They come in the order of `operands`."""

    def __init__(self, owner: Owner, operands: Mapping[str, Operand], found: Match):
        self._owner, self._arrays = owner, owner.arrays
        self.problem, self.call, self.swapped, self.out = found.problem, found.call, found.swapped, found.out
        self.operands = {name: each for name, each in operands.items() if name != "out"} | {"out": found.out}
        self.new_out = owner.arrays.maker(found.out)
        self._fields = [*(found.fields[name] for name in self.operands), "workspace", "counters"]
        self._spans = [each.span for each in self.operands.values()] if "out" in operands else None
        self._variants: dict[Hashable, _Variant] = {}

    def run(self, addresses: list[int], alpha: complex, beta: complex) -> None:
        """Launches on the caller's stream. The list is used up."""
        if self._spans:
            self._require_apart(addresses, self._spans)
        key = alpha, beta, reduce(or_, addresses) % ALIGNMENT and tuple([each % ALIGNMENT for each in addresses])
        start, new_workspace = self._variants.get(key) or self._new_variant(key, addresses, alpha, beta)
        arrays = self._arrays
        stream = arrays.stream()
        if new_workspace:
            workspace = new_workspace()  # from the arrays' own allocator, which knows streams, threads and graphs
            addresses += arrays.address(workspace) + 255 & -256, arrays.counters(stream)
        start(stream, addresses)

    def run_once(
        self, counters: int, alpha: complex, beta: complex, addresses: Sequence[int], allocate: Callable[[int], int]
    ) -> None:
        """Launches on the default stream with a workspace from `allocate`, and remembers nothing."""
        kernel, needed = self._choose(addresses, alpha, beta)
        call, device = self._call(alpha, beta, [*addresses, allocate(needed), counters]), self._owner.device
        for launch in launcher(kernel.solution.family).launches(kernel, call, device):
            device.launch(launch)

    def _new_variant(self, key: Hashable, addresses: list[int], alpha: complex, beta: complex) -> _Variant:
        variant = _Variant(lambda stream, addresses: None, None)
        if self.out.span:
            kernel, needed = self._choose(addresses, alpha, beta)
            scratch = [2 * ANY_ADDRESS, 3 * ANY_ADDRESS] if needed else []
            start = self._owner.replayer.prepare(kernel, partial(self._call, alpha, beta), addresses + scratch)
            workspace = Operand((needed + 255,), (1,), DataType.I8)
            variant = _Variant(start, self._arrays.maker(workspace) if needed else None)
        if len(self._variants) >= REMEMBERED_VARIANTS:
            self._variants = {}
        self._variants[key] = variant
        return variant

    def _choose(self, addresses: Sequence[int], alpha: complex, beta: complex) -> tuple[Kernel, int]:
        """The kernel, and the bytes of its workspace."""
        self._require_scalars(alpha, beta)
        call, catalogue = self._call(alpha, beta, addresses), self._owner.catalogue
        kernel = catalogue.select(self.problem, call)
        return kernel, catalogue.workspace(kernel, call)

    def _call(self, alpha: complex, beta: complex, addresses: Sequence[int]) -> Call:
        at: dict[str, Any] = dict(zip(self._fields, addresses, strict=False))
        return self.call._replace(alpha=alpha, beta=beta, **{"c": at["d"]} | at)

    def _require_apart(self, addresses: Sequence[int], spans: Sequence[int]) -> None:
        out, end = addresses[-1], addresses[-1] + spans[-1]
        for name, field, address, span in zip(self.operands, self._fields, addresses, spans, strict=False):
            if address < end and out < address + span and span and name not in OUTPUTS:
                in_place = field == "c" and address == out and self.operands[name] == self.out
                if not in_place:
                    raise Aliased

    def _require_scalars(self, *scalars: complex) -> None:
        kind = self.problem.scalar
        for value in scalars:
            if not isinstance(value, Number):
                raise InputError(f"alpha or beta is a {type(value).__name__}", "Pass a number.")
            if (value.imag and not kind.is_complex) or (kind.is_integer and value.real % 1):
                raise InputError(f"alpha or beta is {value}, which is no {kind}", f"Pass a value of the type {kind}.")
