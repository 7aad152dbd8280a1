"""`matmul` for one kind of array. Layouts are worked out once, and launches once for each set of addresses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from numbers import Number
from typing import Any, Protocol

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import InputError
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import Activation
from gemmsmith.devices.base import Device
from gemmsmith.families import launcher
from gemmsmith.runtime.catalogue import Catalogue
from gemmsmith.runtime.layout import NeedsCopy, Operand
from gemmsmith.runtime.matching import OUTPUTS, VECTORS, Match, Request, match

REMEMBERED_LAYOUTS = 4096
REMEMBERED_ADDRESSES = 512  # for each layout
OPTIONS = (*VECTORS[1:], "aux", "out_dtype", "activation_arguments")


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

    def run(self, route: Route, arrays: list[Any], alpha: complex, beta: complex) -> None:
        """Calls `route.bound` with the arrays' addresses, a stream and its counters, and then what that returns."""


class Aliased(Exception):
    """The result would overwrite an input."""


class Route:
    """How arrays of given shapes, strides and types are multiplied. They come in the order of `operands`."""

    def __init__(self, owner: Matmul, operands: Mapping[str, Operand], found: Match):
        self._catalogue, self._device, self._arrays = owner.catalogue, owner.device, owner.arrays
        self._fields = found.fields
        self.problem, self.call, self.swapped, self.out = found.problem, found.call, found.swapped, found.out
        self.operands = {name: each for name, each in operands.items() if name != "out"} | {"out": found.out}
        self.new_out = owner.arrays.maker(found.out)
        self.bound = lru_cache(REMEMBERED_ADDRESSES)(self._bind)

    def run_once(
        self, counters: int, alpha: complex, beta: complex, addresses: Sequence[int], allocate: Callable[[int], int]
    ) -> None:
        """Launches on the default stream with a workspace from `allocate`, and remembers nothing."""
        if self.out.span:
            kernel, call = self._choose(counters, alpha, beta, addresses)
            self._launches(kernel, call, 0, allocate(self._catalogue.workspace(kernel, call)))()

    def _choose(self, counters: int, alpha: complex, beta: complex, addresses: Sequence[int]) -> tuple[Kernel, Call]:
        at = dict(zip(self.operands, addresses, strict=True))
        self._require_apart(at)
        self._require_scalars(alpha, beta)
        fields: dict[str, Any] = {"c": at["out"]} | {self._fields[name]: address for name, address in at.items()}
        call = self.call._replace(alpha=alpha, beta=beta, counters=counters, **fields)
        return self._catalogue.select(self.problem, call), call

    def _bind(self, stream: int, counters: int, alpha: complex, beta: complex, *addresses: int) -> Callable[[], None]:
        if not self.out.span:
            return lambda: None
        kernel, call = self._choose(counters, alpha, beta, addresses)
        needed = self._catalogue.workspace(kernel, call)
        start: Callable[[int], Callable[[], None]] = partial(self._launches, kernel, call, stream)
        if not needed:
            return start(0)
        # The workspace comes from the arrays' own allocator, which knows streams, threads and graphs.
        new, address = self._arrays.maker(Operand.packed((needed + 255,), DataType.I8)), self._arrays.address
        start = lru_cache(8)(start)

        def with_workspace() -> None:
            workspace = new()
            start(address(workspace) + 255 & -256)()

        return with_workspace

    def _launches(self, kernel: Kernel, call: Call, stream: int, workspace: int) -> Callable[[], None]:
        device = self._device
        plan = launcher(kernel.solution.family).launches(kernel, call._replace(workspace=workspace), device)
        steps = [device.bind(launch, stream) for launch in plan]

        def in_turn() -> None:
            for step in steps:
                step()

        return steps[0] if len(steps) == 1 else in_turn

    def _require_apart(self, at: Mapping[str, int]) -> None:
        for name, each in self.operands.items():
            in_place = name == "c" and at["c"] == at["out"] and each == self.out
            touches = at[name] < at["out"] + self.out.span and at["out"] < at[name] + each.span
            if touches and each.span and name not in OUTPUTS and not in_place:
                raise Aliased

    def _require_scalars(self, *scalars: complex) -> None:
        kind = self.problem.scalar
        for value in scalars:
            if not isinstance(value, Number):
                raise InputError(f"alpha or beta is a {type(value).__name__}", "Pass a number.")
            if (value.imag and not kind.is_complex) or (kind.is_integer and value.real % 1):
                raise InputError(f"alpha or beta is {value}, which is no {kind}", f"Pass a value of the type {kind}.")


class Matmul:
    """Safe to call from several threads."""

    def __init__(self, catalogue: Catalogue, device: Device, arrays: Arrays):
        self.catalogue, self.device, self.arrays = catalogue, device, arrays
        self._routes: dict[Hashable, Route] = {}

    def __call__(
        self,
        a: Any,
        b: Any,
        out: Any = None,
        c: Any = None,
        alpha: complex = 1,
        beta: complex = 0,
        bias: Any = None,
        activation: str | None = None,
        **options: Any,
    ) -> Any:
        given, choices = {"a": a, "b": b}, (activation, None, None)
        if beta:
            if c is None and out is None:
                raise InputError(f"beta is {beta}, but there is no c", "Pass c, or an `out` to add to.")
            given["c"] = out if c is None else c
        if bias is not None:
            given["bias"] = bias
        if options:
            alpha, choices = _take_options(options, given, alpha, activation)
        if out is not None:
            given["out"] = out
        return self._multiply(given, alpha, beta, choices)

    def route(self, given: Mapping[str, Any], choices: tuple = (None, None, None)) -> Route:
        """`given` is keyed by argument, with any `out` last. `choices`: activation, its arguments, the result's type.

        Raises NeedsCopy where the arrays cannot be used as they lie.
        """
        try:
            key = (choices, *given, *map(self.arrays.signature, given.values()))
        except AttributeError:  # one is no array, which `describe` says
            key = ()
        route = self._routes.get(key)
        if route is None:
            operands = {name: self.arrays.describe(name, array) for name, array in given.items()}
            activation = Activation.named(choices[0])
            dest = None if choices[2] is None else self.arrays.data_type(choices[2])
            request = Request(operands, activation, choices[1] or activation.default_arguments, dest)
            found = match(request, self.catalogue.problems, self.catalogue.tuned)
            if len(self._routes) >= REMEMBERED_LAYOUTS:
                self._routes = {}
            route = self._routes[key] = Route(self, operands, found)
        return route

    def _multiply(self, given: dict[str, Any], alpha: complex, beta: complex, choices: tuple) -> Any:
        try:
            route = self.route(given, choices)
            arrays = [*given.values()] if "out" in given else [*given.values(), route.new_out()]
            self.arrays.run(route, arrays, alpha, beta)
            return arrays[-1]
        except NeedsCopy as need:
            name, original = need.name, given[need.name]
            copy = self.arrays.maker(Operand.packed(need.shape, self.arrays.data_type(original.dtype)))()
        except Aliased:
            name, original = "out", given["out"]
            copy = self.arrays.maker(route.out.repacked())()
        if name != "out":
            copy[...] = original
        result = self._multiply(given | {name: copy}, alpha, beta, choices)
        if name in OUTPUTS:
            original[...] = copy
        return given.get("out", result)


def _take_options(
    options: Mapping[str, Any], given: dict[str, Any], alpha: complex, activation: str | None
) -> tuple[complex, tuple]:
    """Adds the arrays among the keyword arguments to `given`. A scale of A or B that is a number joins alpha."""
    for name, value in options.items():
        if name not in OPTIONS:
            raise TypeError(f"matmul() got an unexpected keyword argument {name!r}; it takes {', '.join(OPTIONS)}")
        if name in ("scale_a", "scale_b") and isinstance(value, Number):
            alpha = alpha * options[name]
        elif value is not None and name not in OPTIONS[-2:]:
            given[name] = value
    arguments = options.get("activation_arguments")
    return alpha, (activation, arguments and tuple(arguments), options.get("out_dtype"))
