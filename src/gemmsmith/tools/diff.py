"""How two logic files differ. Solutions are compared by their parameters, never by index or name."""

from __future__ import annotations

import filecmp
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.logic import Logic, Row, read_logic
from gemmsmith.formats.tensile.problem_keys import TYPE_KEYS
from gemmsmith.formats.tensile.solution_keys import MODELS, identity, parameters_of
from gemmsmith.tools.speeds import best_rows, incomparable
from gemmsmith.tools.trees import each, entries, paired

_ITEMS = (
    *("MinimumRequiredVersion", "ScheduleName", "DeviceNames", "IndexOrder", "RangeLogic"),
    *("TileSelectionIndices", "PerfMetric", "Provenance"),
)


def diff_trees(roots: tuple[Path, Path], dialect: Dialect | None) -> dict[str, Any]:
    """A single file is set beside its partner in the folder, and the folder's other files are left out."""
    pairs = paired(*(entries(root, dialect) for root in roots))
    both = [(a.path, b.path) for a, b in pairs if a and b]
    unlike = [(a, b) for a, b in both if not filecmp.cmp(a, b, shallow=False)]
    results = zip(unlike, each(partial(diff_files, dialect=dialect), unlike), strict=True)
    found: dict[str, list] = {
        "changed": [{"a": str(a), "b": str(b), **result} for (a, b), result in results if not result["equal"]],
        "only_in_a": [str(a.path) for a, b in pairs if a and not b and roots[1].is_dir()],
        "only_in_b": [str(b.path) for a, b in pairs if b and not a and roots[0].is_dir()],
    }
    return {"equal": not any(found.values()), "equal_files": len(both) - len(found["changed"]), **found}


def diff_files(paths: tuple[Path, Path], dialect: Dialect | None) -> dict[str, Any]:
    a, b = (read_logic(path, dialect) for path in paths)
    return diff(a, b) | {"timing": [logic.speed_provenance.get("Timing") for logic in (a, b)]}


def diff(a: Logic, b: Logic) -> dict[str, Any]:
    """Plain data, in which a pair is a value of `a` and one of `b`. A ratio is b's speed over a's."""
    obstacle = incomparable(a, b) if a.arch == b.arch else "the architectures differ"
    if a.problem_name != b.problem_name:
        obstacle = "the problem types differ"
    rows = best_rows(a), best_rows(b)
    keyed = [[identity(keys) for keys in logic.solutions] for logic in (a, b)]
    first, second = ({key: position for position, key in enumerate(keys)} for keys in keyed)
    changed = []
    for size in sorted(rows[0].keys() & rows[1].keys()):
        old, new = rows[0][size], rows[1][size]
        same = keyed[0][old.position] == keyed[1][new.position]
        if not same or old.speed != new.speed:
            solutions = [parameters_of(logic.solutions[row.position]) for logic, row in ((a, old), (b, new))]
            ratio = new.speed / old.speed if not obstacle and min(old.speed, new.speed) > 0 else None
            entry = {"size": list(size), "a": _entry(a, old), "b": _entry(b, new), "ratio": ratio}
            changed.append(entry | {"parameters": {} if same else _differences(*solutions)})
    models = [key for key in first.keys() & second.keys() if _models(a, first[key]) != _models(b, second[key])]
    found = {
        "heading": _differences(_heading(a), _heading(b)),
        "problem": _differences(_problem(a), _problem(b)),
        "only_in_a": [{"size": list(size), **_entry(a, row)} for size, row in rows[0].items() if size not in rows[1]],
        "only_in_b": [{"size": list(size), **_entry(b, row)} for size, row in rows[1].items() if size not in rows[0]],
        "changed": changed,
        "solutions_only_in_a": sorted(first[key] for key in first.keys() - second.keys()),
        "solutions_only_in_b": sorted(second[key] for key in second.keys() - first.keys()),
        "models_changed": sorted(first[key] for key in models),
    }
    return {"equal": not any(found.values()), "speeds_not_compared": obstacle, **found}


def _heading(logic: Logic) -> dict[str, Any]:
    stated = {"Architecture": logic.arch, "CUCount": logic.compute_units, "LibraryType": logic.library_type}
    untabled = {} if logic.rows else {name: logic.item(name) or None for name in ("ExactLogic", "Library")}
    heading = stated | {"Dialect": str(logic.dialect)} | {name: logic.item(name) for name in _ITEMS}
    return heading | untabled


def _problem(logic: Logic) -> dict[str, Any]:
    """Types are given as letters, since their numbers differ by dialect."""
    keys = dict(logic.problem_keys)
    return keys | {name: logic.dialect.letter(keys[name]) for name in TYPE_KEYS if keys.get(name) is not None}


def _models(logic: Logic, position: int) -> list[Any]:
    return [logic.solutions[position].get(name) for name in MODELS]


def _entry(logic: Logic, row: Row) -> dict[str, Any]:
    return {"solution": row.position, "name": logic.solution_name(row.position), "speed": row.speed}


def _differences(a: Mapping[Any, Any], b: Mapping[Any, Any]) -> dict[str, list[Any]]:
    return {str(key): [a.get(key), b.get(key)] for key in sorted({*a, *b}, key=str) if a.get(key) != b.get(key)}
