"""Small cases around a solution's tile and K step, with every run-time choice."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import cycle, islice

from gemmsmith.core.problem import Activation, Case, ProblemType, Size
from gemmsmith.core.solution import Solution

ACTIVATIONS = (Activation.RELU, Activation.NONE, Activation.GELU)
UNITS = ((1, 1), (1, 128), (16, 128), (256, 128))  # of M and K


def edge_cases(problem: ProblemType, solution: Solution, takes: Callable[[Size], bool]) -> list[Case]:
    sizes = list(padded(problem, edge_sizes(problem, solution), takes))
    cases = list(varied(problem, sizes, ACTIVATIONS if problem.activation else [Activation.NONE]))
    return cases + [Case(sizes[-1], activation=one) for one in problem.activations if one > Activation.TANH and sizes]


def edge_sizes(problem: ProblemType, solution: Solution) -> list[Size]:
    m, n, step = solution.tile_m, solution.tile_n, solution.depth_u
    batch = 2 if problem.batched else 1
    deep = step * (max(solution.split_k, solution.stages) + 1)
    return [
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


def padded(problem: ProblemType, sizes: Iterable[Size], takes: Callable[[Size], bool]) -> Iterator[Size]:
    """Each size comes with odd leading dimensions if the solution takes those, or else with aligned ones. If it takes
    neither, K and then M are rounded up until it does.
    """

    def ways(size: Size) -> Iterator[Size]:
        for m_unit, k_unit in UNITS:
            packed = size._replace(m=size.m + -size.m % m_unit, k=size.k + -size.k % k_unit).full(problem)
            odd = Size(*packed[:4], *((ld + 2) | 1 for ld in packed[4:]))
            aligned = Size(*packed[:4], *(ld // 16 * 16 + 16 for ld in packed[4:]))
            yield from (one.full(problem) for one in ((aligned, odd) if packed.m % 16 == 0 else (odd, aligned)))

    for size in sizes:
        yield from islice(filter(takes, ways(size)), 1)


def varied(problem: ProblemType, sizes: Iterable[Size], activations: Iterable[Activation]) -> Iterator[Case]:
    bias_types = (*problem.bias_types, None) if problem.bias else (None,)
    sides = (problem.bias, problem.alpha_vector)
    for index, (size, activation, bias_type) in enumerate(zip(sizes, cycle(activations), cycle(bias_types))):
        along_n = 2 in sides or (3 in sides and 1 not in sides and index % 4 < 2)
        yield Case(size, problem.use_beta and index % 2 == 1, activation, bias_type, along_n)
