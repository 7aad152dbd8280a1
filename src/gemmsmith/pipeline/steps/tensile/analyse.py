"""A config's LibraryLogic alone: logic files from an existing `2_BenchmarkData`, with no toolchain."""

from __future__ import annotations

import itertools
import logging
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.benchmark_data import SolutionsFile, read_solutions
from gemmsmith.formats.tensile.client_csv import ClientCsv, read_client_csv
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, Row, new_logic, provenance
from gemmsmith.formats.tensile.problem_keys import complete_problem, problem_name
from gemmsmith.formats.tensile.solution_keys import identity
from gemmsmith.formats.tensile.solution_names import Name, keys_from_name, parse_name
from gemmsmith.formats.tensile.values import Keys
from gemmsmith.search.kernel_set import smallest_set
from gemmsmith.search.tile_aware import tile_aware

log = logging.getLogger(__name__)

_LETTER = "4xi8|I8|F8B8N?|B8F8N?|F8N?|B8N?|[SDCZHIB]"
_PLAIN_TYPES = re.compile(rf"({_LETTER})(?:({_LETTER})({_LETTER})_)?(B?)(H?)(_UserArgs)?")
_PLAIN_OPERATION = re.compile(r"Cij(k?)_A(i?)\w+?(C?)_B(j?)\w+?(C?)")


class Analysis(NamedTuple):
    """What a config's LibraryLogic section and the command line ask for."""

    schedule: str = "Tensile"
    architecture: str = "gfx000"
    device_names: Sequence[str] | str = "fallback"
    library_type: str = "GridBased"
    importance: float = 0.0  # drop a winner that saves less than this share of the time; SolutionSelectionAlg 0
    tolerance: float = 0.0
    dialect: Dialect | None = None  # None: the data's own


class Group(NamedTuple):
    path: Path
    table: ClientCsv
    file: SolutionsFile


def analyse(folder: Path, wanted: Analysis) -> dict[str, Logic]:
    """A logic for each problem type in the folder, by file name. Each size takes its highest figure of any group."""
    tables = sorted(path for path in folder.glob("*") if path.suffix.lower() == ".csv" and path.name[0] != ".")
    if not tables:
        remedy = "Add BenchmarkProblems to the config, or give the output folder of an earlier run."
        raise InputError("there are no benchmark results to analyse", remedy, folder)
    by_problem = defaultdict(list)
    for path in tables:
        group = _read_group(path, wanted.dialect)
        by_problem[problem_name(group.file.problem, group.file.dialect)].append(group)
    return {f"{wanted.schedule}_{name}.yaml": _logic(groups, wanted) for name, groups in by_problem.items()}


def _read_group(path: Path, dialect: Dialect | None) -> Group:
    table = read_client_csv(path)
    beside = (path.with_suffix(".yaml"), path.with_name(path.stem.removesuffix("_CSVWinner") + ".yaml"))
    source = next((candidate for candidate in beside if candidate.is_file()), None)
    if source is None:
        log.warning("%s has no .yaml beside it, so its solutions hold only what their names state", path)
        return Group(path, table, _from_names(path, table.names, dialect or Dialect.CLASSIC))
    file = read_solutions(source, dialect)
    return Group(path, table, file._replace(solutions=_in_column_order(path, table.names, file.solutions)))


def _in_column_order(path: Path, columns: Sequence[str], solutions: Sequence[Keys]) -> list[Keys]:
    """Solutions are taken by name where they bear the columns' names. Otherwise the names must confirm the order."""
    named = {str(keys.get("SolutionNameMin")): keys for keys in solutions}
    if len(named) == len(solutions) and named.keys() >= set(columns):
        return [named[column] for column in columns]
    remedy = "Give the .csv and the .yaml of one run."
    if len(columns) != len(solutions):
        raise InputError(f"there are {len(columns)} columns for {len(solutions)} solutions", remedy, path)
    for number, (column, keys) in enumerate(zip(columns, solutions, strict=True)):
        name = parse_name(column)
        if name and name.tile != (keys.get("MacroTile0"), keys.get("MacroTile1"), keys.get("DepthU")):
            raise InputError(f"the column {column} does not have the tile of solution {number}", remedy, path)
    return [{"SolutionNameMin": column, **keys} for column, keys in zip(columns, solutions, strict=True)]


def _from_names(path: Path, columns: Sequence[str], dialect: Dialect) -> SolutionsFile:
    names = [name for column in columns if (name := parse_name(column))]
    problem = _problem_of(names[0]) if names and len(names) == len(columns) else None
    if problem is None or len({name[:2] for name in names}) > 1:
        cause = "the columns' names do not settle the problem type"
        raise InputError(cause, f"Put {path.with_suffix('.yaml').name}, of the same run, beside it.", path)
    dialect = Dialect.LITE if dialect is Dialect.CLASSIC and names[0].types.endswith("UserArgs") else dialect
    if dialect is not Dialect.CLASSIC:
        problem["SupportUserArgs"] = names[0].types.endswith("UserArgs")
    solutions = [
        keys_from_name(name, dialect) | {"SolutionNameMin": column} for name, column in zip(names, columns, strict=True)
    ]
    origin = provenance(Timing.IMPORTED, "", generator="Tensile") | {"Parameters": "read from the solutions' names"}
    return SolutionsFile(dialect, complete_problem(problem, dialect), solutions, origin)


def _problem_of(name: Name) -> dict[str, Any] | None:
    """The problem type of a name with no epilogue in it."""
    operation, types = _PLAIN_OPERATION.fullmatch(name.operation), _PLAIN_TYPES.fullmatch(name.types)
    if not operation or not types:
        return None
    batched, plain_a, conj_a, trans_b, conj_b = map(bool, operation.groups())
    keys = {"TransposeA": not plain_a, "TransposeB": trans_b, "ComplexConjugateA": conj_a, "ComplexConjugateB": conj_b}
    keys |= {"Batched": batched, "UseBeta": bool(types[4]), "HighPrecisionAccumulate": bool(types[5])}
    return keys | {"DataType": types[1], "DestDataType": types[2], "ComputeDataType": types[3]}


def _logic(groups: Sequence[Group], wanted: Analysis) -> Logic:
    first = groups[0]
    for group in groups:
        if _source(group) != _source(first):
            cause = f"its figures are {_source(group)}, but those of {first.path.name} are {_source(first)}"
            raise InputError(cause, "Analyse them in separate folders.", group.path)
    candidates, sizes, speeds = _pooled(groups)
    if np.isnan(speeds).all():
        raise InputError("no solution has a figure for any size", "Run the benchmark again.", first.path)
    choice = _winners(sizes, speeds, wanted)
    for size in itertools.compress(sizes, choice < 0):
        log.warning("%s: no solution has a figure for %s, so the logic has no row for it", first.path.parent, size)
    dialect = first.file.dialect
    everything = wanted.library_type == "FreeSize" and dialect is not Dialect.CLASSIC
    kept = range(len(candidates)) if everything else np.unique(choice[choice >= 0]).tolist()
    positions = {column: position for position, column in enumerate(kept)}
    rows = [
        Row(size, positions[c], float(row[c])) for size, c, row in zip(sizes, choice, speeds, strict=True) if c >= 0
    ]
    solutions, selection = [candidates[column] for column in kept], None
    if first.file.problem["TileAwareSelection"]:
        solutions, selection = _tile_aware(solutions, groups)
    origin = {**provenance(Timing.IMPORTED, "", generator="Tensile"), **first.file.provenance}
    origin["Device"] = origin["Device"] or wanted.architecture
    if first.table.modelled:
        origin["Timing"] = str(Timing.MODELLED)
    return new_logic(
        schedule=wanted.schedule,
        arch=wanted.architecture,
        problem=first.file.problem,
        solutions=solutions,
        rows=rows,
        provenance=origin,
        dialect=dialect,
        device_names=wanted.device_names,
        library_type=wanted.library_type,
        per_cu=first.table.per_cu,
        tile_selection=selection,
    )


def _source(group: Group) -> str:
    """Figures are pooled only when this is the same for all."""
    unit = "modelled " * group.table.modelled + "GFLOPS" + " per compute unit" * group.table.per_cu
    origin = group.file.provenance
    return f"{unit} of {origin.get('Generator', 'Tensile')}'s kernels {origin.get('Device') or ''}".strip()


def _pooled(groups: Sequence[Group]) -> tuple[list[Keys], list[Size], np.ndarray]:
    """Distinct solutions, distinct sizes, and the best figure of each pair; NaN where there is none."""
    columns: dict[str, int] = {}
    rows: dict[Size, int] = {}
    candidates: dict[int, Keys] = {}
    places = []
    for _, table, file in groups:
        own = [columns.setdefault(identity(keys), len(columns)) for keys in file.solutions]
        candidates = dict(zip(own, file.solutions, strict=True)) | candidates
        places.append(np.ix_([rows.setdefault(size, len(rows)) for size in table.sizes], own))
    speeds = np.full((len(rows), len(columns)), np.nan)
    for place, group in zip(places, groups, strict=True):
        np.fmax.at(speeds, place, group.table.speeds)
    return [candidates[column] for column in range(len(columns))], list(rows), speeds


def _winners(sizes: Sequence[Size], speeds: np.ndarray, wanted: Analysis) -> np.ndarray:
    """Each size's column, the first on a tie; -1 where it has no figure."""
    work = np.array([max(1, math.prod(size[:4])) for size in sizes], float)
    times = np.nan_to_num(work[:, None] / speeds, nan=np.inf)
    if wanted.tolerance > 0:
        return np.array(smallest_set(times, wanted.tolerance).choice)
    timed = np.isfinite(times).any(axis=1)
    kept = np.unique(times[timed].argmin(axis=1))
    while wanted.importance > 0 and len(kept) > 1:
        table = times[timed][:, kept]
        best, second = np.partition(table, 1, axis=1)[:, :2].T
        saved = np.bincount(table.argmin(axis=1), second - best, len(kept)) / best.sum()
        if saved.min() >= wanted.importance:
            break
        kept = np.delete(kept, saved.argmin())
    return np.where(timed, kept[times[:, kept].argmin(axis=1)], -1)


def _tile_aware(winners: Sequence[Keys], groups: Sequence[Group]) -> tuple[list[Any], list[int]]:
    candidates: list[Keys] = []
    sweeps = []
    for group in groups:
        path = group.path.with_suffix(".gsp")
        if not path.is_file():
            raise InputError("TileAwareSelection needs this file, and it is absent", "Run the benchmark again.", path)
        table = read_client_csv(path)
        candidates += _in_column_order(path, table.names, group.file.solutions)
        sweeps += [dict(zip((size.k for size in table.sizes), column, strict=True)) for column in table.speeds.T]
    return tile_aware(winners, candidates, sweeps)
