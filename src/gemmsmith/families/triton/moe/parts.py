"""What the kernels of an expert layer and their launcher agree on."""

from __future__ import annotations

from dataclasses import replace

from gemmsmith.core.datatype import DataType
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.expert_layer import gemm_problems
from gemmsmith.families.triton.variant import ALIGNMENT, INT, WORDS, Field, Signature, Variant

COMBINED = 2048  # elements of a token's result that one workgroup sums
ORDER: Signature = {
    "routing": {"ids": WORDS, "wide": INT, "pairs": INT, "top_k": INT, "experts": INT},
    "target": dict.fromkeys(("offsets", "lines", "places"), WORDS),
}


def gemms(problem: ProblemType, solution: Solution, fnuz: bool = False) -> dict[str, Variant]:
    """By role. They share a tile, and each has its own split of K, since one's K is the other's M."""
    (first, second), own = gemm_problems(problem), solution.with_options(SecondSplit=0)
    split = replace(own, split_k=max(solution.option("SecondSplit"), 1))
    return {"gemm": Variant(first, own, fnuz), "down": Variant(second, split, fnuz)}


def combine_signature(down: Variant) -> Signature:
    dtype, multiple = down.problem.dest, down.multiple("d")
    d = {"pointer": Field(dtype, True, multiple * dtype.bytes), "ld": Field(DataType.I64, multiple=multiple)}
    return {
        "results": {"pointer": Field(dtype, True, ALIGNMENT), "ld": Field(DataType.I32, multiple=multiple)},
        "d": d | {"length": Field(DataType.I32, multiple=multiple), "blocks": INT},
        "routing": {"places": WORDS, "shares": Field(DataType.I8, True), "share_type": INT, "top_k": INT},
    }
