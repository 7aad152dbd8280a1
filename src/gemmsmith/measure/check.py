"""Checks a kernel's whole output against the reference, and that it writes nothing else."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace
from itertools import cycle

import numpy as np

from gemmsmith.core.datatype import DataType
from gemmsmith.core.kernel import COUNTER_BYTES, Call, Kernel
from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.solution import Solution
from gemmsmith.devices.base import Device
from gemmsmith.families import launcher, nominal_call
from gemmsmith.measure.inputs import Distribution, Epilogue, addends
from gemmsmith.measure.memory import Arena, Guarded
from gemmsmith.measure.reference import Expected, Grid, expect, factor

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
) -> str | None:
    """What is wrong with the kernel's result for this case, or None. A fault on the device raises DeviceError.

    A call that the kernel's predicates rule out gives a text that starts with REFUSED. By default alpha is not 1,
    and beta is 0 (with C full of NaN) unless the case reads C.

    offset: every operand starts this many elements past an aligned address.
    in_place: C is D.
    broadcast: the operands, of "abc", whose batch entries are all one matrix.
    bare: the call passes no bias, scale, E or amax.
    repeatable: a second run must give the same bits.
    """
    problem = kernel.problem
    size = case.size.full(problem)
    random = np.random.default_rng(seed)
    epilogue = Epilogue.draw(problem, case, random)
    epilogue = replace(
        epilogue,
        alpha=epilogue.alpha if alpha is None else alpha,
        beta=epilogue.beta if beta is None else beta,
        vectors={} if bare else epilogue.vectors,
    )
    with closing(Arena(device)) as arena:
        trial = _Trial(arena, replace(problem, aux=None, amax=False) if bare else problem, offset)
        call = trial.lay_out(size._replace(ldc=size.ldd) if in_place else size, epilogue, random, in_place, broadcast)
        return trial.run(kernel, call, 2 if repeatable else 1)


class _Trial:
    """The buffers of one check, keyed by their fields of `Call`."""

    def __init__(self, arena: Arena, problem: ProblemType, offset: int):
        self.arena, self.problem, self.offset = arena, problem, offset
        self.buffers: dict[str, Guarded] = {}
        self.expected: dict[str, Expected] = {}

    def lay_out(
        self, size: Size, epilogue: Epilogue, random: np.random.Generator, in_place: bool, broadcast: str
    ) -> Call:
        problem, (m, n, batch, k) = self.problem, size[:4]
        count = {name: 1 if name in broadcast and not (in_place and name == "c") else batch for name in "abcd"}
        data = Distribution.of(problem, k)
        a = data.draw(random, (count["a"], m, k), problem.a, problem.mac_a)
        b = data.draw(random, (count["b"], k, n), problem.b, problem.mac_b)
        c = addends(random, (count["c"], m, n), problem.dest) if epilogue.beta else None
        product = factor(a, problem.mac_a, problem.conj_a) @ factor(b, problem.mac_b, problem.conj_b)
        self.expected = expect(problem, k, Grid.whole(size), np.broadcast_to(product, (batch, m, n)), c, epilogue)

        self._input("a", problem.a, a.mT if problem.trans_a else a, size.lda)
        self._input("b", problem.b, b.mT if problem.trans_b else b, size.ldb)
        self._buffer("d", problem.dest, (batch, m, n), size.ldd).write(c if in_place else None)
        if not in_place:
            self._buffer("c", problem.dest, (count["c"], m, n), size.ldc).write(c)
        if problem.aux:
            self._buffer("aux", problem.aux, (batch, m, n), size.ldd).write()
        if problem.amax:
            self._input("amax", DataType.F32, np.zeros((1, 1, 1)))
        for name, vector in epilogue.vectors.items():
            self._input(name, DataType.named(vector.dtype.name), vector[None, :, None])

        strides = [s if count[name] == batch else 0 for name, s in zip("abcd", size.strides(problem), strict=True)]
        addresses = {"c": self.buffers["d"].address} | {name: each.address for name, each in self.buffers.items()}
        return epilogue.call(size, strides, addresses)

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

    def _buffer(self, name: str, dtype: DataType, shape: tuple[int, int, int], ld: int) -> Guarded:
        self.buffers[name] = Guarded(self.arena, dtype, shape, ld, self.offset)
        return self.buffers[name]

    def _input(self, name: str, dtype: DataType, values: np.ndarray, ld: int = 0) -> None:
        batch, rows, columns = values.shape
        self._buffer(name, dtype, (batch, rows, columns), ld).write(values)


def edge_cases(problem: ProblemType, solution: Solution) -> list[Case]:
    """Small cases around the solution's tile and K step that its predicates allow, with every run-time choice."""
    activations = cycle(
        (Activation.RELU, Activation.NONE, Activation.GELU) if problem.activation else (Activation.NONE,)
    )
    bias_types = cycle((*problem.bias_types, None) if problem.bias else (None,))
    sides = (problem.bias, problem.alpha_vector)
    cases = []
    for index, size in enumerate(_edge_sizes(problem, solution)):
        along_n = 2 in sides or (3 in sides and 1 not in sides and index % 4 < 2)
        cases.append(Case(size, problem.use_beta and index % 2 == 1, next(activations), next(bias_types), along_n))
    return cases


def _edge_sizes(problem: ProblemType, solution: Solution) -> list[Size]:
    """Each size comes with odd leading dimensions if the solution takes those, or else with aligned ones."""
    m, n, step = solution.tile_m, solution.tile_n, solution.depth_u
    batch = 2 if problem.batched else 1
    deep = step * (max(solution.split_k, solution.stages) + 1)
    sizes = [
        Size(1, 1, 1, 1),
        Size(m, n, 1, step),
        Size(m + 1, n + 1, 1, step + 1),
        Size(max(m - 1, 1), max(n - 1, 1), batch, max(2 * step - 1, 1)),
        Size(16, 16, batch, 0),
        Size(37, 1, 1, deep + 3),
        Size(1, 29, batch, 13),
        Size(m + 16, 3, batch, deep),
        Size(m + 16, n + 16, 1, deep + 16),
    ]
    allowed = []
    for size in sizes:
        packed = size.full(problem)
        odd = Size(*size[:4], *((ld + 2) | 1 for ld in packed[4:]))
        aligned = Size(*size[:4], *(ld // 16 * 16 + 16 for ld in packed[4:]))
        for choice in (aligned, odd) if size.m % 16 == 0 else (odd, aligned):
            if not launcher(solution.family).refusal(problem, solution, nominal_call(problem, choice, True)):
                allowed.append(choice)
                break
    return allowed


def check_edges(device: Device, kernel: Kernel) -> str | None:
    """The first fault at any of the kernel's edge cases, or None."""
    for seed, case in enumerate(edge_cases(kernel.problem, kernel.solution)):
        fault = check(device, kernel, case, seed)
        if fault and not fault.startswith(REFUSED):
            return f"at {case.size}: {fault}"
    return None
