"""Checks of the host's kernels that read their weights as they lie."""

import random
from dataclasses import replace
from functools import cache

from support.host_calls import HOST, target_of

from gemmsmith.core.problem import Activation, Case, Size
from gemmsmith.core.weights import group_of
from gemmsmith.devices.host import HostDevice
from gemmsmith.families.cache import assemble
from gemmsmith.measure.check import check, check_edges

SIDES, TOKENS = (1, 7, 16, 33, 64, 97, 131), (1, 2, 3, 4, 5, 7, 8, 13, 20, 21, 50, 131)


def check_calls(compile, isa, problem, count, keep=lambda solution: True):
    """The first solution at its edges, and then random solutions, sizes, strides and counts of threads."""
    target, device, compiled, draw = target_of(isa), HostDevice(), cache(compile), random.Random(count)
    assert HOST.unsupported(problem, target) is None
    space = [*filter(keep, HOST.space.candidates(problem, target))]
    assert not any(HOST.reject(problem, solution, target) for solution in space)

    def kernel_of(solution):
        return assemble(problem, solution, target, map(compiled, HOST.source.generate(problem, solution, target)))

    assert check_edges(device, kernel_of(space[0])) is None
    unit, layer = group_of(problem) or 1, problem.op == "moe"
    for seed in range(count):
        solution = draw.choice(space)
        if draw.random() < 0.5:  # blocks so small that these sizes have several
            solution = solution.with_options(BlockM=2 * solution.tile_m, BlockN=2 * solution.tile_n, BlockK=96)
        m, n, k = draw.choice(SIDES), draw.choice(TOKENS), draw.choice((*SIDES, 290, 700))
        m = m + -m % unit if layer else m * (1 + problem.gated)
        tight = Size(m, n, 1, k + -k % unit).full(problem)
        size = Size(*tight[:4], *(ld + draw.choice((0, 5)) for ld in tight[4:])).full(problem)
        activation = draw.choice((Activation.SWISH, Activation.GELU) if layer else problem.activations)
        bias, along_n = draw.choice((None, *problem.bias_types)), problem.bias == 3 and draw.random() < 0.5
        case = Case(size, not layer and draw.random() < 0.5, activation, bias, along_n)
        device.info = replace(device.info, compute_units=draw.choice((1, 2, 3, 8)))
        fault = check(device, kernel_of(solution), case, seed, offset=seed % 2, repeatable=True)
        assert fault is None, (fault, solution.name, case)
