"""Checks a kernel's whole output against the reference, and that it writes nothing else."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import COUNTER_BYTES, Call, Kernel
from gemmsmith.core.problem import Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device
from gemmsmith.families import launcher, nominal_call, pack, packed_bytes
from gemmsmith.measure.memory import Arena, Guarded
from gemmsmith.ops import operation
from gemmsmith.ops.base import Inputs
from gemmsmith.ops.expected import Expected, Grid

REFUSED = "refused: "


def check(
    device: Device,
    kernel: Kernel,
    case: Case,
    seed: int = 0,
    *,
    alpha: complex | None = None,
    beta: complex | None = None,
    offset: int = 0,
    in_place: bool = False,
    broadcast: str = "",
    bare: bool = False,
    repeatable: bool = False,
    packed: bool = False,
) -> str | None:
    """What is wrong with the kernel's result for this case, or None. A fault on the device raises DeviceError.

    A call that the kernel's predicates rule out gives a text that starts with REFUSED. By default alpha is not 1,
    and beta is 0 (with C full of NaN) unless the case reads C.

    offset: every operand starts this many elements past an aligned address.
    in_place: C is D.
    broadcast: the operands, of "abc", whose batch entries are all one matrix.
    bare: the call passes no optional operand.
    repeatable: a second run must give the same bits.
    packed: A is packed first, if the kernel can read it so.
    """
    problem, op, random = kernel.problem, operation(kernel.problem.op), np.random.default_rng(seed)
    call = op.trial_call(problem, case, False)
    changes: dict[str, Any] = {"alpha": alpha, "beta": beta} | {f"stride_{name}": 0 for name in broadcast}
    if in_place:
        changes |= {"size": call.size._replace(ldc=call.size.ldd), "stride_c": call.stride_d}
    call = call._replace(**{name: value for name, value in changes.items() if value is not None})
    call = call._replace(bias_type=None) if bare else call
    operands = [one for one in op.operands(problem, call) if not (bare and one.optional)]
    values = {one.name: (one.edge or one.draw)(random, one.shape) for one in operands if one.draw}
    expected = op.expect(problem, call, Inputs(operands, values, Grid.whole))
    homes = {one.name: one.within if in_place and one.within else one.name for one in operands}
    with closing(Arena(device)) as arena:
        own = [one for one in operands if homes[one.name] == one.name]
        buffers = {one.name: Guarded(arena, one.dtype, one.shape, one.ld, offset) for one in own}
        contents = {homes[name]: each for name, each in values.items()}
        for name, buffer in buffers.items():
            buffer.write(contents.get(name))
        trial = _Trial(arena, buffers, {one.name: expected[one.name] for one in operands if one.written})
        call = call.at({name: buffers[home].address for name, home in homes.items()})
        if packed and (nbytes := packed_bytes(kernel, call.size)):
            image = buffers["the packed weight"] = Guarded(arena, DataType.BF8, (1, nbytes, 1)).write()
            call = pack(kernel, call, image.address, device)
            image.write(image.elements(image.read()))
        return trial.run(kernel, call, 2 if repeatable else 1)


class _Trial:
    """The buffers of one check, by their operands' names."""

    def __init__(self, arena: Arena, buffers: dict[str, Guarded], expected: Mapping[str, Expected]):
        self.arena, self.buffers, self.expected = arena, buffers, expected

    def run(self, kernel: Kernel, call: Call, runs: int) -> str | None:
        device, family = self.arena.device, launcher(kernel.solution.family)
        if reason := family.refusal(kernel.problem, kernel.solution, call):
            return REFUSED + reason
        needed = family.workspace(kernel.problem, kernel.solution, call, device.info.compute_units)
        self.buffers["workspace"] = Guarded(self.arena, DataType.BF8, (1, needed, 1)).write()
        self.buffers["counters"] = Guarded(self.arena, DataType.I32, (1, COUNTER_BYTES // 4, 1)).write(np.zeros(1))
        call = call._replace(workspace=self.buffers["workspace"].address, counters=self.buffers["counters"].address)
        launches = family.launches(kernel, call, device)
        earlier: dict[str, np.ndarray] = {}
        for _ in range(runs):
            for name in self.expected if earlier else ():
                self.buffers[name].write()
            for launch in launches:
                device.launch(launch)
            device.synchronize()
            images = {name: buffer.read() for name, buffer in self.buffers.items()}
            if fault := self._fault(images, earlier):
                return fault
            earlier = images
        return None

    def _fault(self, images: dict[str, np.ndarray], earlier: dict[str, np.ndarray]) -> str | None:
        for name, expected in self.expected.items():
            if fault := expected.mismatch(self.buffers[name].elements(images[name])):
                return fault
            if earlier and not np.array_equal(images[name], earlier[name]):
                return f"a second run gave other bits in {expected.name}"
        if left := np.count_nonzero(self.buffers["counters"].elements(images["counters"])):
            return f"{left} counters were not left at zero"
        for name, buffer in self.buffers.items():
            writable = name in self.expected or name == "workspace"
            if fault := buffer.trespass(name.upper() if len(name) == 1 else name, images[name], writable):
                return fault
        return None


def edge_cases(problem: ProblemType, solution: Solution) -> list[Case]:
    """The operation's edge cases that the solution's predicates allow."""

    def takes(size: Size) -> bool:
        return not launcher(solution.family).refusal(problem, solution, nominal_call(problem, size, True))

    return operation(problem.op).edge_cases(problem, solution, takes)


def check_edges(device: Device, kernel: Kernel) -> str | None:
    """The first fault at any of the kernel's edge cases, or None."""
    for seed, case in enumerate(edge_cases(kernel.problem, kernel.solution)):
        for packed in (False, True) if packed_bytes(kernel, case.size) else (False,):
            fault = check(device, kernel, case, seed, packed=packed)
            if fault and not fault.startswith(REFUSED):
                return f"at {case.size}: {fault}"
    return None
