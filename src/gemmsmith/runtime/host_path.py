"""The short way from `lib.matmul` on numpy arrays to a host kernel: one look-up and one foreign call.

The driver reads the arrays' addresses itself, and checks that the result overlaps no input. Whatever this path does not
take (alpha, beta, options, layouts that need a copy, errors) goes to the general one.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from gemmsmith.devices.host import objects
from gemmsmith.families.host import launch as host
from gemmsmith.runtime.arrays import DATA_OFFSET
from gemmsmith.runtime.caller import remember
from gemmsmith.runtime.matmul import Matmul
from gemmsmith.runtime.strides import NeedsCopy

SPANS = struct.Struct("5N")  # the end of `prepared` in kernels/cpu/driver.c


class _Shortcut(NamedTuple):
    entry: Callable[..., int]
    prepared: bytes
    swapped: bool
    new_out: Callable[[], Any]


def accelerate(general: Matmul) -> Callable[..., Any]:
    """A function that does what `general`, a matmul of numpy arrays on the host, does."""
    shortcuts: dict[Hashable, _Shortcut | None] = {}
    signature = general.arrays.signature

    def matmul(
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
        if options or type(alpha) not in (int, float) or alpha != 1 or beta:
            return general(a, b, out, c, alpha, beta, bias, activation, **options)
        try:
            key = signature(a), signature(b), out is None or signature(out), bias is None or signature(bias), activation
        except AttributeError:  # one is no array
            return general(a, b, out, c, alpha, beta, bias, activation)
        try:
            shortcut = shortcuts[key]
        except KeyError:
            arrays = {"a": a, "b": b, "bias": bias, "out": out}
            shortcut = remember(shortcuts, key, _prepare(general, arrays, activation))
        if shortcut:
            entry, prepared, swapped, new_out = shortcut
            d = new_out() if out is None else out
            first, second = (b, a) if swapped else (a, b)
            if not entry(prepared, id(first), id(second), None if bias is None else id(bias), id(d)):
                return d
        return general(a, b, out, c, alpha, beta, bias, activation)

    return matmul


def _prepare(general: Matmul, arrays: dict[str, Any], activation: str | None) -> _Shortcut | None:
    try:
        route = general.route(
            {name: each for name, each in arrays.items() if each is not None}, (activation, None, None)
        )
    except NeedsCopy:
        return None
    if not route.out.span:
        return None
    (launch,) = host.launches(general.catalogue.select(route.problem, route.call), route.call, general.device)
    entry = objects().load(launch.code)["gemmsmith_launch_on"]
    entry.argtypes = [ctypes.c_char_p, *[ctypes.c_void_p] * 4]
    names = (*("ba" if route.swapped else "ab"), "bias", "out")
    spans = (route.operands[name].span if name in route.operands else 0 for name in names)
    return _Shortcut(entry, launch.arguments + SPANS.pack(*spans, DATA_OFFSET), route.swapped, route.new_out)
