"""Tensile's solution names: what one says about a solution, and which column of a results table a solution has.

A name lists only the parameters that vary within the set being named, so one solution goes by several names.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gemmsmith.core.errors import InputError
from gemmsmith.formats.tensile import parameters
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.solution_keys import parameters_of
from gemmsmith.formats.tensile.values import Keys

_NAME = re.compile(r"(C[a-z]+_A[a-z]+C?_B[a-z]+C?)_(\w*?)_?_MT(\d{1,6})x(\d{1,6})x(\d{1,6})(?:_MI([\dx]{1,20}))?(\w*)")
_TOKEN = re.compile(r"(\d?[A-Z]+(?:\d+[a-z]?[A-Z]+)*)((?:n?\d+(?:p\d+)?(?:_n?\d+(?![A-Z]))*)?)")
_NOT_PARAMETERS = ("ISA", "SE", "SN", "K")


class Name(NamedTuple):
    operation: str  # such as Cijk_Ailk_Bljk
    types: str  # the rest of the problem's name
    tile: tuple[int, ...]  # MacroTile0, MacroTile1, DepthU
    instruction: tuple[int, ...]  # m, n, perhaps k, and blocks
    tokens: Mapping[str, tuple[float, ...]]  # the values by abbreviation; those that are words are left out


def parse_name(text: str) -> Name | None:
    """None for what does not follow Tensile's pattern, such as a custom kernel's name."""
    if len(text) > 4000 or not (match := _NAME.fullmatch(text)):
        return None
    tokens = {
        short: tuple(float(part.replace("n", "-").replace("p", ".")) for part in value.split("_"))
        for short, value in _TOKEN.findall(match[7])
        if value and short not in _NOT_PARAMETERS
    }
    instruction = tuple(int(part) for part in (match[6] or "").split("x") if part)
    return Name(match[1], match[2], tuple(map(int, match.group(3, 4, 5))), instruction, tokens)


def keys_from_name(name: Name, dialect: Dialect) -> dict[str, Any]:
    """The parameters that a name states. An abbreviation that several parameters share is passed over."""
    owners = defaultdict(list)
    for parameter in {*parameters.known(dialect, "solution"), "MIWaveTile"}:
        for short in _abbreviations(parameter):
            owners[short].append(parameter)
    keys: dict[str, Any] = dict(zip(("MacroTile0", "MacroTile1", "DepthU"), name.tile, strict=True))
    if len(name.instruction) == 4:
        keys["MatrixInstruction"] = list(name.instruction)
    for short, numbers in name.tokens.items():
        values = [int(number) if number.is_integer() else number for number in numbers]
        if len(owners[short]) == 1:
            keys[owners[short][0]] = values if len(values) > 1 else values[0]
    return keys


def describes(name: Name, keys: Keys) -> bool:
    """Whether nothing in the name contradicts the solution's parameters."""
    if name.tile != (keys.get("MacroTile0"), keys.get("MacroTile1"), keys.get("DepthU")):
        return False
    shape = keys.get("MatrixInstruction") or []
    if isinstance(shape, list) and list(name.instruction) not in (shape[:4], shape[:2] + shape[3:4]):
        return False
    values = defaultdict(list)
    for parameter, value in keys.items():
        for short in _abbreviations(parameter):
            if short in name.tokens:
                values[short].append(tuple(value) if isinstance(value, list) else (value,))
    return all(name.tokens[short] in held or (-1,) in held for short, held in values.items())  # -1: derived later


def pair_columns(
    solutions: Sequence[Keys], names: Sequence[str], columns: Sequence[str], operation: str
) -> dict[int, int]:
    """The column of each solution that has one, by position. Raises InputError for a name that is ambiguous.

    A column is a solution's if it bears its name, or else if it is another of Tensile's names for its parameters.
    """
    headed = defaultdict(list)
    for column, heading in enumerate(columns):
        headed[heading].append(column)
    found = {position: headed[name] for position, name in enumerate(names) if name in headed}
    if len(found) < len(solutions):
        taken = set(names)
        spare = {column: parse_name(heading) for column, heading in enumerate(columns) if heading not in taken}
        unpaired = {position: keys for position, keys in enumerate(solutions) if position not in found}
        found |= _by_parameters(unpaired, names, spare, operation)
    owners: dict[int, int] = {}
    for position, (column, *others) in found.items():
        if others:
            cause = f"the name of solution {position} is ambiguous: {len(others) + 1} columns fit {columns[column]}"
            raise InputError(cause, "Keep one column for each solution.")
        first = owners.setdefault(column, position)
        if parameters_of(solutions[first]) != parameters_of(solutions[position]):
            cause = f"the name {columns[column]} is ambiguous: it fits solutions {first} and {position}"
            raise InputError(cause, "Give each its own SolutionNameMin, and head its column with that.")
    return {position: fitting[0] for position, fitting in sorted(found.items())}


def _by_parameters(
    solutions: Mapping[int, Keys], names: Sequence[str], columns: Mapping[int, Name | None], operation: str
) -> dict[int, list[int]]:
    by_tile = defaultdict(list)
    for column, name in columns.items():
        if name and name.operation == operation:
            by_tile[name.tile].append((column, name))
    fitting = {}
    for position, keys in solutions.items():
        tile: Any = tuple(keys.get(side) for side in ("MacroTile0", "MacroTile1", "DepthU"))
        if all(isinstance(side, int) for side in tile) and not keys.get("KernelFamily"):
            fitting[position] = [(column, name) for column, name in by_tile[tile] if describes(name, keys)]
    # A table with other solutions in it may leave out of its names a parameter in which ours differ from them.
    foreign = len({column for pairs in fitting.values() for column, _ in pairs}) < len(columns)
    found = {}
    for position, pairs in fitting.items():
        own = parse_name(names[position])
        full = [column for column, name in pairs if own is None or own.tokens.keys() <= name.tokens.keys()]
        if chosen := full or ([] if foreign else [column for column, _ in pairs]):
            found[position] = chosen
    return found


@lru_cache(4096)
def _abbreviations(parameter: Any) -> frozenset[str]:
    """Lite keeps a name's capitals, and Classic its digits too."""
    text = str(parameter)
    return frozenset(() if text.startswith("_") else (re.sub("[^A-Z]", "", text), re.sub("[^A-Z0-9]", "", text)))
