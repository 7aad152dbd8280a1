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
from gemmsmith.runtime.matching import OUTPUTS, Match
from gemmsmith.runtime.replay import ALIGNMENT, ANY_ADDRESS, Replayer, Start
from gemmsmith.runtime.strides import Strided

REMEMBERED_VARIANTS = 64  # of one route: alignments, alphas and betas
MISALIGNED = ALIGNMENT - 1
NOMINAL_ADDRESSES = tuple(ANY_ADDRESS * count for count in range(2, 7))
SCRATCH_ADDRESSES = 7 * ANY_ADDRESS, 8 * ANY_ADDRESS


class Arrays(Protocol):
    """What differs between numpy arrays and torch tensors."""

    on_device: bool  # whether kernels read them where they lie

    def signature(self, array: Any) -> Hashable:
        """Everything that `describe` reads, cheaply."""

    def describe(self, name: str, array: Any) -> Strided:
        """Raises InputError for what is not such an array, or lies on another device."""

    def data_type(self, native: Any) -> DataType: ...

    def maker(self, operand: Strided) -> Callable[[], Any]:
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

    def __init__(self, owner: Owner, operands: Mapping[str, Strided], found: Match):
        self._owner, self._arrays = owner, owner.arrays
        self.problem, self.call, self.swapped, self.out = found.problem, found.call, found.swapped, found.out
        self.operands = {name: each for name, each in operands.items() if name != "out"} | {"out": found.out}
        self.new_out = owner.arrays.maker(found.out)
        self.fields = {name: found.fields[name] for name in self.operands if name in found.fields}  # of those read
        self._spans = [each.span for each in self.operands.values()] if "out" in operands else None
        self._variants: dict[Hashable, _Variant] = {}

    def run(self, addresses: list[int], alpha: complex, beta: complex) -> None:
        """Launches on the caller's stream. The list is used up."""
        if self._spans:
            self._require_apart(addresses, self._spans)
        key = alpha, beta, reduce(or_, addresses) % ALIGNMENT and tuple([each % ALIGNMENT for each in addresses])
        start, new_workspace = self._variants.get(key) or self._remembered(key, addresses, alpha, beta)
        arrays = self._arrays
        stream = arrays.stream()
        if new_workspace:
            workspace = new_workspace()  # from the arrays' own allocator, which knows streams, threads and graphs
            addresses += arrays.address(workspace) + 255 & -256, arrays.counters(stream)
        start(stream, tuple(addresses))

    def shortcut(self, names: tuple[str, str, str, str], beta: int) -> Callable[..., Any]:
        """A function of these four operands and `out`, each None where the route has none, that returns the result.

        It is planned now, for aligned addresses, and does no more than a steady call must. It raises Aliased.
        """
        arrays, new_out, slots = self._arrays, self.new_out, (*names, "out")
        address, stream, counters, written = arrays.address, arrays.stream, arrays.counters, arrays.written
        spans = dict(zip(self.operands, self._spans, strict=True)) if self._spans else {}
        p_span, q_span, r_span, s_span, span = (spans.get(name, 0) for name in slots)
        in_place = self.operands.get(names[3]) == self.out
        start, new_workspace = self._variant(slots, NOMINAL_ADDRESSES, 1, beta) if arrays.on_device else (None, None)

        def run(first: Any, second: Any, third: Any = None, fourth: Any = None, out: Any = None) -> Any:
            p, q = address(first), address(second)
            r, s = 0 if third is None else address(third), 0 if fourth is None else address(fourth)
            if out is None:
                d = address(out := new_out())
            else:
                d = address(out)
                if -span < d - p < p_span or -span < d - q < q_span or (r and -span < d - r < r_span):
                    raise Aliased
                if s and -span < d - s < s_span and not (in_place and s == d):
                    raise Aliased
                written(out)
            if (p | q | r | s | d) & MISALIGNED or not start:
                named = dict(zip(slots, (first, second, third, fourth, out), strict=True))
                arrays.run(self, [named.get(name, first) for name in self.operands], 1, beta)  # any, for one not read
            elif new_workspace:
                workspace, on = new_workspace(), stream()
                start(on, (p, q, r, s, d, address(workspace) + 255 & -256, counters(on)))
            else:
                start(stream(), (p, q, r, s, d))
            return out

        return run

    def run_once(
        self, counters: int, alpha: complex, beta: complex, addresses: Sequence[int], allocate: Callable[[int], int]
    ) -> None:
        """Launches on the default stream with a workspace from `allocate`, and remembers nothing."""
        call, device = self._call([*self.operands], alpha, beta, addresses), self._owner.device
        kernel, needed = self._choose(call)
        call = call._replace(workspace=allocate(needed), counters=counters)
        for launch in launcher(kernel.solution.family).launches(kernel, call, device):
            device.launch(launch)

    def _remembered(self, key: Hashable, addresses: Sequence[int], alpha: complex, beta: complex) -> _Variant:
        if len(self._variants) >= REMEMBERED_VARIANTS:
            self._variants = {}
        return self._variants.setdefault(key, self._variant([*self.operands], addresses, alpha, beta))

    def _variant(self, names: Sequence[str], addresses: Sequence[int], alpha: complex, beta: complex) -> _Variant:
        """Its start takes the addresses of these operands, and then those of any workspace and counters."""
        if not self.out.span:
            return _Variant(lambda stream, addresses: None, None)
        call_at = partial(self._call, names, alpha, beta)
        kernel, needed = self._choose(call_at(addresses))
        start = self._owner.replayer.prepare(kernel, call_at, (*addresses, *SCRATCH_ADDRESSES[: needed and 2]))
        return _Variant(start, self._arrays.maker(Strided((needed + 255,), (1,), DataType.I8)) if needed else None)

    def _choose(self, call: Call) -> tuple[Kernel, int]:
        """The kernel, and the bytes of its workspace."""
        self._require_scalars(call.alpha, call.beta)
        kernel = self._owner.catalogue.select(self.problem, call)
        return kernel, self._owner.catalogue.workspace(kernel, call)

    def _call(self, names: Sequence[str], alpha: complex, beta: complex, addresses: Sequence[int]) -> Call:
        fields, pairs = self.fields, zip(names, addresses, strict=False)
        at: dict[str, Any] = {fields[name]: address for name, address in pairs if name in fields}
        at.setdefault("c", at["d"])
        if len(addresses) > len(names):
            at["workspace"], at["counters"] = addresses[-2:]
        return self.call._replace(alpha=alpha, beta=beta).at(at)

    def _require_apart(self, addresses: Sequence[int], spans: Sequence[int]) -> None:
        out, end = addresses[-1], addresses[-1] + spans[-1]
        for name, address, span in zip(self.operands, addresses, spans, strict=True):
            if address < end and out < address + span and span and name not in OUTPUTS:
                in_place = self.fields.get(name) == "c" and address == out and self.operands[name] == self.out
                if not in_place:
                    raise Aliased

    def _require_scalars(self, *scalars: complex) -> None:
        kind = self.problem.scalar
        for value in scalars:
            if not isinstance(value, Number):
                raise InputError(f"alpha or beta is a {type(value).__name__}", "Pass a number.")
            if (value.imag and not kind.is_complex) or (kind.is_integer and value.real % 1):
                raise InputError(f"alpha or beta is {value}, which is no {kind}", f"Pass a value of the type {kind}.")
