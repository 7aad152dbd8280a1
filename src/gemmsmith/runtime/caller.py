"""What a library's functions share: a route for each set of layouts, and copies of what no kernel takes as it lies."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

from gemmsmith.devices.base import Device
from gemmsmith.runtime.catalogue import Catalogue
from gemmsmith.runtime.matching import OUTPUTS, Match
from gemmsmith.runtime.replay import Replayer
from gemmsmith.runtime.route import Aliased, Arrays, Route
from gemmsmith.runtime.strides import NeedsCopy, Strided

log = logging.getLogger(__name__)

REMEMBERED_LAYOUTS = 4096


def remember(known: dict[Hashable, Any], key: Hashable, value: Any) -> Any:
    """Keeps the value, and the dictionary within its limit."""
    if len(known) >= REMEMBERED_LAYOUTS:
        known.clear()
    known[key] = value
    return value


class Caller(ABC):
    """One function of a library, for one kind of array. Safe to call from several threads."""

    def __init__(self, catalogue: Catalogue, device: Device, arrays: Arrays):
        self.catalogue, self.device, self.arrays, self.replayer = catalogue, device, arrays, Replayer(device)
        self._routes: dict[Hashable, Route | tuple] = {}  # or the arguments of a NeedsCopy
        self._said: set[str] = set()

    @abstractmethod
    def match(self, operands: Mapping[str, Strided], choices: tuple) -> Match:
        """Raises NeedsCopy for an operand that must be copied first, and UnsupportedError if no problem type serves."""

    def route(self, given: Mapping[str, Any], choices: tuple = (None, None, None)) -> Route:
        """`given` is keyed by argument, with any `out` last. `choices`: activation, its arguments, the result's type.

        Raises NeedsCopy where the arrays cannot be used as they lie.
        """
        try:
            key = (choices, *given, *map(self.arrays.signature, given.values()))
        except (AttributeError, RuntimeError):  # one is no dense array, which `describe` says
            key = ()
        route = self._routes.get(key)
        if route is None:
            try:
                route = self.new_route(given, choices)
            except NeedsCopy as need:
                route = need.args
            remember(self._routes, key, route)
        if isinstance(route, tuple):
            raise NeedsCopy(*route)
        return route

    def new_route(self, given: Mapping[str, Any], choices: tuple) -> Route:
        """The same, for a caller that remembers it."""
        operands = {name: self.arrays.describe(name, array) for name, array in given.items()}
        return Route(self, operands, self.match(operands, choices))

    def compute(self, given: dict[str, Any], alpha: complex, beta: complex, choices: tuple) -> Any:
        try:
            route = self.route(given, choices)
            arrays = [*given.values()] if "out" in given else [*given.values(), route.new_out()]
            self.arrays.run(route, arrays, alpha, beta)
        except NeedsCopy as need:
            name, layout = need.name, need.layout(self.arrays.data_type(given[need.name].dtype))
            self._say_once(need.warning)
        except Aliased:
            name, layout = "out", route.out.repacked()
        else:
            for name in OUTPUTS:
                if name in given:
                    self.arrays.written(given[name])
            return arrays[-1]
        original, copy = given[name], self.arrays.maker(layout)()
        if name != "out":
            copy[...] = original
        result = self.compute(given | {name: copy}, alpha, beta, choices)
        if name in OUTPUTS:
            original[...] = copy
        return given.get("out", result)

    def _say_once(self, warning: str) -> None:
        if warning and warning not in self._said:
            self._said.add(warning)
            log.warning("%s", warning)
