"""Tensile's solution mapping: its tile geometry, and its meaning as our Solution."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from gemmsmith.core.arch import Arch
from gemmsmith.core.errors import InputError
from gemmsmith.core.problem import ProblemType
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.problem_keys import problem_name
from gemmsmith.formats.tensile.values import Keys, positives, whole, wrong_value

DERIVED_DEPTH_U = 16  # stands for a DepthU of -1, unless the matrix instruction is deeper

MODELS = ("Ideals", "LinearModel", "TileModel")
# Keys that say what a solution is called or how it fared, and not what it does.
LABELS = frozenset(
    (
        *("SolutionIndex", "SolutionUID", "SolutionNameMin", "KernelNameMin", "BaseName", "ProblemType", "Intervals"),
        *MODELS,
    )
)


def parameters_of(keys: Keys) -> dict[str, Any]:
    """What identifies a solution: neither its index nor its name does."""
    return {name: value for name, value in keys.items() if name not in LABELS}


def identity(keys: Keys) -> str:
    """A text that is equal for solutions with equal parameters, whatever their order; 1 and true are the same."""
    pairs = sorted(
        f"{name}={int(value) if value in (0, 1) else value!r}" for name, value in parameters_of(keys).items()
    )
    return "\n".join(pairs)


def geometry(keys: Keys) -> dict[str, Any]:
    """The keys that follow from WorkGroup, ThreadTile and MatrixInstruction. InputError says why they make no tile."""
    keys = {"WorkGroup": [16, 16, 1], "ThreadTile": [4, 4], **keys}
    group, wavefront = positives(keys, "WorkGroup", 3), _wavefront(keys)
    if keys.get("MatrixInstruction"):
        derived = _matrix_geometry(keys, group, wavefront)
    else:
        tile = positives(keys, "ThreadTile", 2)
        derived = {"MacroTile0": group[0] * tile[0], "MacroTile1": group[1] * tile[1], "WorkGroup": group}
    threads = math.prod(derived["WorkGroup"])
    if threads % wavefront:
        raise InputError(f"WorkGroup's {threads} threads are no multiple of WavefrontSize {wavefront}")
    if keys.get("MacroTile") and positives(keys, "MacroTile", 2) != [derived["MacroTile0"], derived["MacroTile1"]]:
        raise InputError("MacroTile differs from the tile that the other parameters give")
    return derived | {"NumThreads": threads, "LocalSplitU": group[2]}


def solution_from_keys(keys: Keys) -> Solution:
    """The tile that a logic file states, or else the one that a config's parameters give."""
    if "MacroTile0" not in keys or "MacroTile1" not in keys:
        keys = {**keys, **geometry(keys)}
    elif "NumThreads" not in keys:
        keys = {**keys, "NumThreads": math.prod(positives(keys, "WorkGroup", 3))}
    tile_m, tile_n, threads = (_positive(keys, name) for name in ("MacroTile0", "MacroTile1", "NumThreads"))
    shape = positives(keys, "MatrixInstruction", 4, 9) if keys.get("MatrixInstruction") else [0, 0, 0]
    depth_u = whole(keys, "DepthU", -1)
    solution = Solution(
        family=str(keys.get("KernelFamily") or ""),
        tile_m=tile_m,
        tile_n=tile_n,
        depth_u=depth_u if depth_u > 0 else max(DERIVED_DEPTH_U, shape[2]),
        waves=-(-threads // _wavefront(keys)),
        instruction=shape[0],
        stages=max(0, whole(keys, "PrefetchGlobalRead", 1)) + 1,
        split_k=max(1, whole(keys, "GlobalSplitU", 1)),
        stream_k=whole(keys, "StreamK", 0),
        group=whole(keys, "WorkGroupMapping", 8),
    )
    if not solution.family:
        return solution
    options = keys.get("FamilyOptions") or {}
    if not isinstance(options, dict) or not all(isinstance(name, str) and name.isidentifier() for name in options):
        raise wrong_value("FamilyOptions", options, "a mapping of names to whole numbers")
    chosen = tuple(sorted((name, whole(options, name)) for name in options if options[name]))
    waves = whole(keys, "NumWaves", solution.waves)
    return replace(solution, waves=waves, instruction=whole(keys, "MatrixInstM", 0), options=chosen)


def keys_of_solution(
    problem: ProblemType | Keys,
    solution: Solution,
    arch: Arch,
    given: Keys | None = None,
    dialect: Dialect = Dialect.LITE5,
) -> dict[str, Any]:
    """A family's solution as a logic file holds it. `given` are the config's parameters that it was adopted from."""
    prefix = problem_name(problem, dialect)
    threads = max(1, solution.waves) * arch.wavefront
    launch_free = replace(solution, split_k=1, group=1).name.replace("_GSU1_WGM1", "")
    keys = {"WorkGroup": [threads, 1, 1], **(given or {})}
    if given:
        keys |= geometry(given)
    keys |= {
        "SolutionNameMin": f"{prefix}_{solution.name}",
        "KernelNameMin": f"{prefix}_{launch_free}",
        "KernelFamily": solution.family,
        "FamilyOptions": dict(solution.options),
        "ISA": isa_of(arch.name),
        "MacroTile0": solution.tile_m,
        "MacroTile1": solution.tile_n,
        "DepthU": solution.depth_u,
        "NumThreads": threads,
        "NumWaves": solution.waves,
        "WavefrontSize": arch.wavefront,
        "MatrixInstM": solution.instruction,
        "MatrixInstN": solution.instruction,
        "PrefetchGlobalRead": solution.stages - 1,
        "GlobalSplitU": solution.split_k,
        "StreamK": solution.stream_k,
        "WorkGroupMapping": solution.group,
    }
    return dict(sorted(keys.items()))


def isa_of(arch: str) -> list[int]:
    """gfx90a gives [9, 0, 10]. What is no AMD architecture gives [0, 0, 0], as Tensile's source kernels have."""
    digits = arch.removeprefix("gfx")
    if digits == arch or not digits[:-1].isdecimal() or len(digits) < 3 or digits[-1] not in "0123456789abcdef":
        return [0, 0, 0]
    return [int(digits[:-2]), int(digits[-2]), int(digits[-1], 16)]


def _matrix_geometry(keys: Keys, group: list[int], wavefront: int) -> dict[str, Any]:
    m, n, k, blocks, *layout = positives(keys, "MatrixInstruction", 4, 9)
    if layout:
        along_m, *wave_tile, waves_m, waves_n = layout
        threads, width = waves_m * waves_n * wavefront, along_m * m * waves_m
        if threads < width:
            raise InputError("MatrixInstruction lays more rows along M than it has threads")
        group = [width, threads // width, group[2]]
        block, wave_group = _waves(m, blocks, width, waves_m * waves_n)
    elif all(keys.get(name) for name in ("MIBlock", "MIWaveGroup", "MIWaveTile")):
        block = positives(keys, "MIBlock", 6)[4:]
        wave_group, wave_tile = positives(keys, "MIWaveGroup", 2), positives(keys, "MIWaveTile", 2)
    else:
        tile = positives(keys, "ThreadTile", 2)
        if tile[1] % m or tile[1] < n:
            raise InputError("ThreadTile[1] is no multiple of the matrix instruction's side")
        wave_tile = [tile[0], tile[1] // n]
        block, wave_group = _waves(m, blocks, group[0], max(1, group[0] * group[1] // wavefront))
    return {
        "MatrixInstruction": [m, n, k, blocks],
        "MIBlock": [m, n, k, blocks, *block],
        "MIWaveGroup": wave_group,
        "MIWaveTile": wave_tile,
        "WorkGroup": group,
        "MacroTile0": m * block[0] * wave_tile[0] * wave_group[0],
        "MacroTile1": n * block[1] * wave_tile[1] * wave_group[1],
    }


def _waves(m: int, blocks: int, width: int, waves: int) -> tuple[list[int], list[int]]:
    """How the instruction's blocks, and then the waves, lie along M and N."""
    sides = max(width, m) // m
    blocks_m = min(sides, blocks)
    waves_m = min(sides // blocks_m, waves)
    return [blocks_m, blocks // blocks_m], [waves_m, waves // waves_m]


def _wavefront(keys: Keys) -> int:
    size = whole(keys, "WavefrontSize", 64)
    return size if size > 0 else 64


def _positive(keys: Keys, name: str) -> int:
    if whole(keys, name) < 1:
        raise wrong_value(name, keys[name], "a positive whole number")
    return keys[name]
