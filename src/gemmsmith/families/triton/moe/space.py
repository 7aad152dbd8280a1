"""An expert layer's candidates: the aligned kernels of its first GEMM, each with a few splits of the second."""

from __future__ import annotations

from collections.abc import Iterator

from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.families.base import Target
from gemmsmith.families.triton import space
from gemmsmith.families.triton.space import adopt, fallback

__all__ = ["adopt", "candidates", "fallback"]

SPLITS = (1, 2, 4, 8)
SPLIT_COLUMNS = 16  # only a few tokens leave compute units idle, and those take the narrowest tiles


def candidates(problem: ProblemType, target: Target) -> Iterator[Solution]:
    for first in space.candidates(problem, target):
        splits = SPLITS if first.tile_n <= SPLIT_COLUMNS else SPLITS[:1]
        if first.split_k in splits and not first.option("Unaligned") and first.tile_m >= 32:
            yield from (first.with_options(Repack=0, SecondSplit=ways * (ways > 1)) for ways in splits[:3])
