"""A GPU call's launches, planned with no device and no operands, and the places where a caller puts those in.

The launchers are given operands and scalars that can be recognised, and the packed arguments are searched for them.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.kernel import Call, Kernel
from gemmsmith.core.problem import Activation, ProblemType, Size
from gemmsmith.devices.base import Device, Launch
from gemmsmith.families import launcher

# In the order of the AT_ constants of kernels/dispatch/tables.h.
OPERANDS = ("a", "b", "c", "d", "bias", "scale_a", "scale_b", "workspace", "counters", "alpha", "beta")
MARK, MARK_SHIFT = 0x5EA0, 48  # an address's top bits: MARK plus its operand's number
MAP = len(OPERANDS)  # the number of a tensor map's placeholder
SCALARS = {"alpha": -0x5EA1AB, "beta": -0x5EA2CD}  # exact in f32, and no size or stride is negative


class TensorMap(NamedTuple):
    itemsize: int
    shape: Sequence[int]
    strides: Sequence[int]
    box: Sequence[int]
    swizzle: int


class Hole(NamedTuple):
    offset: int
    operand: int
    addend: int = 0
    map: TensorMap | None = None


class Recorded(NamedTuple):
    launch: Launch
    holes: list[Hole]


class _Recorder:
    """All that the launchers ask of a device."""

    def __init__(self, info: DeviceInfo):
        self.info = info
        self.maps: list[tuple[int, TensorMap]] = []

    def tensor_map(
        self,
        address: int,
        itemsize: int,
        shape: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        swizzle: int,
    ) -> bytes:
        self.maps.append((address, TensorMap(itemsize, shape, strides, box, swizzle)))
        return struct.pack("=Q120x", _marked(MAP) + len(self.maps) - 1)


def marked_call(problem: ProblemType, size: Size, activation: Activation) -> Call:
    """With batch entries back to back. The bias has D's type where the problem type allows that."""
    absent = {"bias": not problem.bias, "scale_a": not problem.scale_ab, "scale_b": not problem.scale_ab}
    addresses = {name: _marked(at) for at, name in enumerate(OPERANDS) if name not in SCALARS and not absent.get(name)}
    strides = dict(zip(("stride_a", "stride_b", "stride_c", "stride_d"), size.strides(problem), strict=True))
    bias_type = problem.dest if problem.dest in problem.bias_types else next(iter(problem.bias_types), None)
    call = Call(size.full(problem), 0, 0, 0, 0, bias_type=bias_type, along_n=problem.bias == 2, activation=activation)
    return call._replace(**addresses, **strides, **SCALARS)  # type: ignore[arg-type]


def record(kernel: Kernel, call: Call, info: DeviceInfo) -> list[Recorded]:
    recorder = _Recorder(info)
    launches = launcher(kernel.solution.family).launches(kernel, call, cast(Device, recorder))
    return [Recorded(one, list(_holes(one.arguments, scalar_code(kernel.problem), recorder))) for one in launches]


def scalar_code(problem: ProblemType) -> str:
    """The struct code of alpha and beta, or of their real parts."""
    return "i" if problem.scalar.is_integer else "d" if problem.scalar.precision > 24 else "f"


def _marked(number: int) -> int:
    return (MARK + number) << MARK_SHIFT


def _split(address: int) -> tuple[int, int]:
    top, addend = divmod(address, 1 << MARK_SHIFT)
    return top - MARK, addend


def _holes(arguments: bytes, code: str, recorder: _Recorder) -> Iterator[Hole]:
    for offset in range(0, len(arguments) - 7, 8):
        operand, addend = _split(*struct.unpack_from("=Q", arguments, offset))
        if operand == MAP:
            address, tensor_map = recorder.maps[addend]
            yield Hole(offset, *_split(address), tensor_map)
        elif 0 <= operand < MAP:
            yield Hole(offset, operand, addend)
    for name, value in SCALARS.items():
        packed = struct.pack(code, value)
        places = (at for at in range(0, len(arguments), len(packed)) if arguments.startswith(packed, at))
        yield from (Hole(offset, OPERANDS.index(name)) for offset in places)
