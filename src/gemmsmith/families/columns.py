"""Many solutions as one array for each parameter, so that a model judges them all at once."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from gemmsmith.core.kernel import Kernel
from gemmsmith.core.solution import Solution

FIELDS = ("tile_m", "tile_n", "depth_u", "waves", "instruction", "stages", "split_k", "stream_k", "group")
COMPILED = ("shared", "registers", "spills")


class Columns(dict[str, np.ndarray]):
    """Keys are Solution's fields and options, and the compiler's figures. What is not known reads as zeros."""

    def __init__(self, solutions: Sequence[Solution], kernels: Mapping[Solution, Kernel] | None = None):
        self.count = len(solutions)
        super().__init__({name: np.array([getattr(one, name) for one in solutions], float) for name in FIELDS})
        for index, solution in enumerate(solutions):
            for name, value in solution.numbers:
                self._put(name, index, value)
            if kernels and solution in kernels:
                for name in COMPILED:
                    self._put(name, index, getattr(kernels[solution].code(), name))

    def __missing__(self, name: str) -> np.ndarray:
        return np.zeros(self.count)

    def _put(self, name: str, index: int, value: float) -> None:
        self[name] = column = self[name]
        column[index] = value


def soft_max(power: np.ndarray | float, *terms: np.ndarray | float) -> np.ndarray:
    """The time of activities that overlap: their sum at power 1, and nearer the longest as the power grows."""
    return np.asarray(sum(np.power(term, power) for term in terms)) ** (1 / power)


@cache
def fitted(beside: str) -> Mapping[str, Mapping[str, float]]:
    """By architecture, from the rates.json beside a module, which benchmarks/cost_model.py writes."""
    return json.loads(Path(beside).with_name("rates.json").read_bytes())
