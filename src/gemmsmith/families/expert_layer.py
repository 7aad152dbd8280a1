"""An expert layer on a GPU: a sort, a gated grouped GEMM that gathers its columns, a second one, and a weighted sum."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from gemmsmith.core.kernel import Call, padded
from gemmsmith.core.problem import ProblemType, Size


class Scratch(NamedTuple):
    """Addresses in the workspace. A pair is a token with one of its experts, and its place is its rank by expert."""

    offsets: int  # the place after each expert's last
    lines: int  # the token at each place
    places: int  # of each pair; -1 where its expert is outside the range
    inner: int  # the gated product at each place
    results: int  # the expert's result at each place
    rest: int  # for the GEMMs

    @classmethod
    def of(cls, problem: ProblemType, call: Call, address: int = 0) -> Scratch:
        pairs, width = call.size.n * call.top_k, problem.dest.bytes
        sizes = 4 * call.experts, 4 * pairs, 4 * pairs, pairs * call.size.m * width, pairs * call.size.k * width
        return cls(*accumulate(map(padded, sizes), initial=address))


def gemm_problems(problem: ProblemType) -> tuple[ProblemType, ProblemType]:
    first = replace(problem, trans_a=True, trans_b=False, use_beta=False)
    return first, replace(first, op="grouped", gated=False, activation=False, more_activations=False, top_k=0)


def gemm_calls(call: Call, scratch: Scratch) -> dict[str, Call]:
    """By the role of their code objects."""
    (m, n, _, k), pairs = call.size[:4], call.size.n * call.top_k
    shared = call._replace(alpha=1.0, beta=0.0, workspace=scratch.rest)
    shared = shared.at({"offsets": scratch.offsets, "lines": scratch.lines})
    first = Size(2 * m, pairs, 1, k, m, m, k, call.size.ldb if n > 1 else k)
    down = {"a": call.address("down"), "a_scales": call.address("down_scales"), "b": scratch.inner}
    return {
        "gemm": shared._replace(size=first, d=scratch.inner),
        "down": shared._replace(size=Size(k, pairs, 1, m, k, k, m, m), d=scratch.results).at(down),
    }


def result_pitch(call: Call) -> int:
    return call.size.ldd if call.size.n > 1 else call.size.k
