"""Which solution a logic file picks for a size: the rules of Tensile's runtime, and then our fitted models."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from gemmsmith.core.arch import ARCHITECTURES
from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.tensile.intervals import Intervals
from gemmsmith.formats.tensile.logic import Logic
from gemmsmith.formats.tensile.solution_keys import solution_from_keys
from gemmsmith.formats.tensile.values import Keys, is_whole, positives, whole, wrong_value
from gemmsmith.runtime.selection import Selector, TileModel, model_of

Key = tuple[int, int, int, int]  # M, N, batch, K

SIMDS_PER_UNIT = 4
_OLDER_COMPUTE_UNITS = MappingProxyType({"gfx906": 60, "gfx908": 120, "gfx940": 228, "gfx941": 304})
_MULTIPLES = {"AssertFree0ElementMultiple": 0, "AssertFree1ElementMultiple": 1, "AssertSummationElementMultiple": 3}
_SIZE_TESTS = {
    "AssertSizeEqual": operator.eq,
    "AssertSizeGreaterThan": operator.gt,
    "AssertSizeLessThan": operator.lt,
    "AssertSizeMultiple": lambda size, factor: factor == 0 or size % factor == 0,
}


def _jensen_shannon(rows: np.ndarray, query: np.ndarray) -> np.ndarray:
    p, q = rows / rows.sum(axis=1, keepdims=True), query / query.sum()
    middle = (p + q) / 2
    return (p * np.log(p / middle) + q * np.log(q / middle)).sum(axis=1) / 2


DISTANCES = MappingProxyType(
    {
        "Euclidean": lambda rows, query: ((rows - query) ** 2).sum(axis=1),
        "Manhattan": lambda rows, query: np.abs(rows - query).sum(axis=1),
        "Ratio": lambda rows, query: 1 + np.abs(np.log(rows / query)).sum(axis=1),
        "JSD": _jensen_shannon,
        "Random": lambda rows, query: np.random.default_rng(query.astype(int)).random(len(rows)),
    }
)


class Pick(NamedTuple):
    position: int  # in the logic's solutions
    match: str  # "exact", "interval", "nearest", "grid", "tile" or "model"
    row: Key | None = None  # the size in the table that decided it


class Table:
    """A logic file's selection. `fold_batch=False` is Tensile's TENSILE_GRIDBASED_BATCH_EXP."""

    def __init__(self, logic: Logic, fold_batch: bool = True):
        if logic.library_type not in (*DISTANCES, "Equality", "GridBased", "FreeSize"):
            raise UnsupportedError(f"the selection rule of the library type {logic.library_type[:40]} is not known")
        self._logic, self._fold_batch = logic, fold_batch
        self._rows = sorted(logic.rows, key=lambda row: (row.size[:4], -row.speed))
        self._keys = np.array([row.size[:4] for row in self._rows], float).reshape(-1, 4)
        self._intervals = Intervals.of(logic.solutions)
        self._exact = {row.size[:4]: row.position for row in reversed(self._rows)}

    def select(self, m: int, n: int, batch: int, k: int) -> Pick | None:
        return next(self.ranked(m, n, batch, k), None)

    def ranked(self, m: int, n: int, batch: int, k: int) -> Iterator[Pick]:
        """Each solution that the rules offer and whose own conditions allow the size, best first."""
        seen, size = set(), (m, n, batch, k)
        for pick in self._offers(size):
            if pick.position not in seen:
                seen.add(pick.position)
                if not veto(self._logic.solutions[pick.position], size, self._logic.problem_keys["Batched"]):
                    yield pick

    def _offers(self, size: Key) -> Iterator[Pick]:
        kind, solutions = self._logic.library_type, self._logic.solutions
        ours = any(keys.get("KernelFamily") for keys in solutions)
        if kind == "Equality" or ours:
            yield from self._picks(np.flatnonzero((self._keys == size).all(axis=1)), size, "exact")
        if interval := self._intervals.find(*size):
            yield Pick(interval.position, "interval")
        if not ours:
            if kind == "GridBased":
                yield from self._grid(size)
            elif kind in DISTANCES:
                yield from self._nearest(size)
            yield from self._by_projection(size)
        if ours or any(self._models):
            selector = self._selector
            match = "model" if any(self._models) else "nearest"
            yield from (Pick(position, match) for position in selector.ranked(*size) if ours or self._models[position])

    def _picks(self, order: np.ndarray, size: Key, match: str) -> Iterator[Pick]:
        for index in order:
            row = self._rows[index]
            yield Pick(row.position, "exact" if row.size[:4] == size else match, row.size[:4])

    def _nearest(self, size: Key) -> Iterator[Pick]:
        """By distance over M, N and K; of equally near rows, the faster."""
        rows, query = self._keys[:, (0, 1, 3)].clip(1e-9), np.array(size, float)[[0, 1, 3]].clip(1e-9)
        distances = DISTANCES[self._logic.library_type](rows, query).round(12)
        return self._picks(np.lexsort((np.array([-row.speed for row in self._rows]), distances)), size, "nearest")

    def _grid(self, size: Key) -> Iterator[Pick]:
        """The cell that M and N round up to, then later cells, then earlier rows."""
        m, n, batch, k = size
        if self._fold_batch:
            m, n, batch = (m * batch, n, 1) if m > n else (m, n * batch, 1)
        if not self._rows:
            return
        ms, ns, batches, ks = self._keys.T
        band = np.flatnonzero(ms == _rounded_up(ms, m))
        start = band[ns[band] == _rounded_up(ns[band], n)][0]
        distances = np.abs(ks - k) / (ks + 8.0 * k).clip(1) + np.abs(batches - batch) / (batches + 8.0 * batch).clip(1)
        onward = np.lexsort((distances[start:], ns[start:], ms[start:])) + start
        yield from self._picks(np.concatenate([onward, np.arange(start)[::-1]]), size, "grid")

    def _by_projection(self, size: Key) -> Iterator[Pick]:
        solutions, listed = self._logic.solutions, self._logic.item("TileSelectionIndices") or ()
        speeds = {at: projected_speed(solutions[at], size, self._compute_units) for at in listed}
        return (Pick(position, "tile") for position in sorted(speeds, key=lambda position: -speeds[position]))

    @cached_property
    def _compute_units(self) -> int:
        name = self._logic.arch
        full = ARCHITECTURES[name].compute_units if name in ARCHITECTURES else _OLDER_COMPUTE_UNITS.get(name, 64)
        return max(1, self._logic.compute_units or full)

    @cached_property
    def _models(self) -> list[TileModel | None]:
        try:
            models = [model_of(keys, self._compute_units) for keys in self._logic.solutions]
            if np.isfinite(np.array([model for model in models if model], float)).all():
                return models
        except (TypeError, ValueError, LookupError, ArithmeticError):
            pass
        raise InputError(
            "a solution's LinearModel or TileModel is damaged", "Fit it again with `gemmsmith summations`."
        )

    @cached_property
    def _selector(self) -> Selector:
        return Selector(self._exact, self._models)


def veto(keys: Keys, size: Key, batched: bool = True) -> str | None:
    """The assertion of one of Tensile's solutions that rules a size out. Our kernels ignore those parameters."""
    if keys.get("KernelFamily"):
        return None
    for name, place in _MULTIPLES.items():
        if size[place] % max(1, whole(keys, name, 1)):
            return name
    by_index = dict(enumerate(size if batched else (size[0], size[1], size[3])))
    for name, holds in _SIZE_TESTS.items():
        bounds = keys.get(name) or {}
        if not isinstance(bounds, dict) or not all(map(is_whole, itertools.chain(*bounds.items()))):
            raise wrong_value(name, bounds, "a mapping of index numbers to sizes")
        if not all(
            holds(by_index[index], bound) for index, bound in bounds.items() if index in by_index and bound != -1
        ):
            return name
    return None


def projected_speed(keys: Keys, size: Key, compute_units: int) -> float:
    """A solution's Ideals at the nearest K, scaled by how fully the size fills its tiles and the device."""
    ideals = keys.get("Ideals") or {0: 0}
    if not isinstance(ideals, dict) or not all(isinstance(x, int | float) for x in itertools.chain(*ideals.items())):
        raise wrong_value("Ideals", ideals, "a mapping of K to GFLOPS")
    (m, n, batch, k), solution = size, solution_from_keys(keys)
    along_m, along_n = m / solution.tile_m, n / solution.tile_n
    splits = solution.split_k * positives(keys, "WorkGroup", 3)[2]
    per_unit = batch * math.ceil(along_m) * math.ceil(along_n) * splits / compute_units
    occupancy = min(1.0, math.floor(per_unit + 1) * solution.waves / SIMDS_PER_UNIT)
    filled = math.prod(share / max(1, math.ceil(share)) for share in (along_m, along_n, per_unit))
    return ideals[min(ideals, key=lambda depth: abs(depth - k))] * filled * occupancy


def _rounded_up(values: np.ndarray, wanted: int) -> float:
    """The least of the sorted values that is not below `wanted`, or else the greatest."""
    return values[min(int(np.searchsorted(values, float(wanted))), len(values) - 1)]
