"""Tensile's TileAwareSelection: the best solution of each tile class at each K, with its Ideals."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gemmsmith.core.problem import Case
from gemmsmith.search.fits import sweep_cases

Keys = Mapping[str, Any]

TILES = 36
IDEAL_K = (32, 64, 96, 128, 256, 512, 1024, 2048, 4096, 8192, 16192)  # Tensile's list does end in 16192
LABELS = ("SolutionIndex", "SolutionNameMin", "KernelNameMin", "Ideals", "LinearModel", "TileModel")


def tile_aware_cases(solutions: Sequence[Keys]) -> list[Case]:
    m, n = (TILES * max(keys[side] for keys in solutions) for side in ("MacroTile0", "MacroTile1"))
    return sweep_cases(m, n, IDEAL_K)


def tile_aware(
    winners: Sequence[Keys], candidates: Sequence[Keys], gflops: Sequence[Mapping[int, float]]
) -> tuple[list[dict[str, Any]], list[int]]:
    """The winners, in their places, followed by the classes' best that are new; and the positions of the best.

    `gflops` holds each candidate's {K: GFLOPS}.
    """
    timed = list(map(_timed, gflops))
    merged = [dict(keys) for keys in winners]
    parameters = [_parameters(keys) for keys in winners]
    selected = set()
    for index in class_winners(candidates, timed):
        own = _parameters(candidates[index])
        if own not in parameters:
            parameters.append(own)
            merged.append(dict(candidates[index]))
        position = parameters.index(own)
        earlier = merged[position]["Ideals"] if position in selected else {}
        speeds = {k: max(speed, earlier.get(k, 0.0)) for k, speed in timed[index].items()}
        merged[position]["Ideals"] = dict(sorted((earlier | speeds).items()))
        selected.add(position)
    return [keys | {"SolutionIndex": position} for position, keys in enumerate(merged)], sorted(selected)


def class_winners(candidates: Sequence[Keys], gflops: Sequence[Mapping[int, float]]) -> list[int]:
    timed = list(map(_timed, gflops))
    best: dict[tuple[int, ...], int] = {}
    for index, (keys, sweep) in enumerate(zip(candidates, timed, strict=True)):
        local_split = keys.get("WorkGroup", (16, 16, 1))[2]
        for k, speed in sweep.items():
            slot = (keys["MacroTile0"], keys["MacroTile1"], local_split, keys.get("GlobalSplitU", 1), k)
            if slot not in best or speed > timed[best[slot]][k]:
                best[slot] = index
    return sorted(set(best.values()))


def _timed(sweep: Mapping[int, float]) -> dict[int, float]:
    return {int(k): float(speed) for k, speed in sweep.items() if 0 < speed < math.inf}


def _parameters(keys: Keys) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if name not in LABELS}
