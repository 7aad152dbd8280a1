"""Merging two logic files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gemmsmith.core.errors import InputError, UnsupportedError
from gemmsmith.formats.tensile.dialect import Dialect, version_numbers
from gemmsmith.formats.tensile.intervals import Intervals
from gemmsmith.formats.tensile.logic import Logic, Row
from gemmsmith.formats.tensile.solution_keys import MODELS, identity
from gemmsmith.formats.tensile.values import Keys
from gemmsmith.tools.speeds import best_rows, compute_units, incomparable, speed_basis

_PREFER = "Choose which file wins with --prefer a or --prefer b."


class Merged(NamedTuple):
    logic: Logic
    taken: tuple[int, int]  # rows from each file
    notes: list[str]


def merge(a: Logic, b: Logic, prefer: int | None = None) -> Merged:
    """The faster row of each size. Where speeds cannot decide, `prefer` does: 0 for `a`, 1 for `b`.

    The result has the heading and form of the preferred file, or of `a`.
    """
    _check_mergeable(a, b, prefer)
    base, other = (b, a) if prefer else (a, b)
    obstacle = incomparable(a, b)
    notes = [f"speeds were not compared: {obstacle}"] if obstacle else []
    if a.library_type != b.library_type:
        notes.append(f"the library type is {base.library_type}, though the other file's is {other.library_type}")
    rows = _chosen_rows(base, other, obstacle, prefer is not None)
    winner = "first" if prefer is None else "preferred"
    ranged = 0 if base.item("RangeLogic") or not other.item("RangeLogic") else 1
    if base.item("RangeLogic") and other.item("RangeLogic") and base.item("RangeLogic") != other.item("RangeLogic"):
        notes.append(f"both files have range logic; that of the {winner} is kept")
    files = base, other
    intervals = [(side, one) for side in (0, 1) for one in Intervals.of(files[side].solutions)]
    served = [(side, one.position) for side, one in rows] + [(side, one.position) for side, one in intervals]
    used = [{position for side, position in served if side == own} | _kept(files[own], own == ranged) for own in (0, 1)]
    solutions, positions = _pooled(base, other, used, notes)
    joined = Intervals(one._replace(position=positions[side][one.position]) for side, one in intervals)
    if sum(one.last + 1 - one.first for one in joined) < sum(one.last + 1 - one.first for _, one in intervals):
        notes.append(f"where both files have an interval of N, that of the {winner} is kept")
    logic = base.changed(Solutions=joined.stored_in(solutions))
    if rows:
        logic = logic.with_rows(row._replace(position=positions[side][row.position]) for side, row in rows)
    if tree := files[ranged].item("RangeLogic"):
        logic = logic.changed(RangeLogic=_renumbered(tree, positions[ranged]))
    if tiles := {positions[side][at] for side in (0, 1) for at in files[side].item("TileSelectionIndices") or ()}:
        logic = logic.changed(TileSelectionIndices=sorted(tiles))
    if used[1]:
        logic = _credited(logic, base, other, bool(used[0]))
    from_other = sum(side for side, _ in rows)
    taken = len(rows) - from_other, from_other
    return Merged(logic, taken[::-1] if prefer else taken, notes)


def _check_mergeable(a: Logic, b: Logic, prefer: int | None) -> None:
    for logic in (a, b):
        if logic.library_type in ("Prediction", "Range", "Matching", "DecisionTree"):
            raise UnsupportedError(f"files of the library type {logic.library_type} cannot be merged")
        if logic.problem_keys["OperationType"] != "GEMM":
            raise UnsupportedError("only the logic of a GEMM can be merged")
    if a.arch != b.arch:
        raise InputError(f"the files are for different architectures, {a.arch} and {b.arch}", "Keep them apart.")
    try:
        same = a.problem == b.problem
    except UnsupportedError:
        same = a.problem_name == b.problem_name
    if not same:
        names = a.problem_name if a.problem_name == b.problem_name else f"{a.problem_name} and {b.problem_name}"
        raise InputError(f"the files are for different problem types, {names}", "See `gemmsmith diff`.")
    classic = [logic.dialect is Dialect.CLASSIC for logic in (a, b)]
    if any(classic) and not all(classic) and not all(_is_ours(logic) for logic in (a, b)):
        raise InputError("one file is Classic and the other Lite, whose solutions mean different things")
    if len(_makers(a) | _makers(b)) > 1 and prefer is None:
        cause = "the result would mix gemmsmith's kernels with Tensile's, and Tensile cannot build a file that does"
        raise InputError(cause, "Keep the files apart, or insist with --prefer a or --prefer b.")
    if compute_units(a) != compute_units(b) and prefer is None:
        raise InputError(
            f"the files are for devices of {compute_units(a)} and {compute_units(b)} compute units", _PREFER
        )


def _makers(logic: Logic) -> set[bool]:
    """For each solution, whether it is gemmsmith's. A file with none belongs to whoever wrote it."""
    return {bool(keys.get("KernelFamily")) for keys in logic.solutions} or {bool(logic.provenance)}


def _is_ours(logic: Logic) -> bool:
    return all(keys.get("KernelFamily") for keys in logic.solutions)


def _chosen_rows(base: Logic, other: Logic, obstacle: str | None, preferred: bool) -> list[tuple[int, Row]]:
    """Rows, each with its file: 0 for `base`."""
    chosen = {size: (0, row) for size, row in best_rows(base).items()}
    identities = [[identity(keys) for keys in logic.solutions] for logic in (base, other)]
    undecided = []
    for size, row in best_rows(other).items():
        rival = chosen[size][1] if size in chosen else None
        if rival is None:
            chosen[size] = 1, row
        elif identities[0][rival.position] != identities[1][row.position] and (
            obstacle or min(row.speed, rival.speed) <= 0
        ):
            undecided.append(size)
        elif not obstacle and row.speed > rival.speed:
            chosen[size] = 1, row
    if undecided and not preferred:
        reason = obstacle or "a speed there is a placeholder"
        cause = f"the files have different solutions for {len(undecided)} of the sizes, such as {undecided[0]}"
        raise InputError(f"{cause}, and their speeds cannot be compared: {reason}", _PREFER)
    return list(chosen.values())


def _kept(logic: Logic, with_range: bool) -> set[int]:
    """The solutions that are reached other than through a row. One of ours that has no row is the fallback."""
    if logic.library_type == "FreeSize":
        return set(range(len(logic.solutions)))
    kept = {at for at, keys in enumerate(logic.solutions) if keys.get("KernelFamily")}
    kept -= {row.position for row in logic.rows}
    leaves = _leaves(logic.item("RangeLogic") or [], len(logic.solutions)) if with_range else set()
    return kept | leaves | set(logic.item("TileSelectionIndices") or ())


def _pooled(
    base: Logic, other: Logic, used: Sequence[set[int]], notes: list[str]
) -> tuple[list[Keys], list[dict[int, int]]]:
    """The used solutions, each once and renumbered, and the new position of each file's old ones."""
    solutions: list[dict[str, Any]] = []
    places: dict[str, int] = {}
    positions: list[dict[int, int]] = [{}, {}]
    alike = _timed_by(base) == _timed_by(other)
    for side, logic in enumerate((base, other)):
        for old in sorted(used[side]):
            keys = _imported(base, other, old) if side else dict(logic.item("Solutions")[old])
            if side and not alike and any(name in keys for name in MODELS):
                keys = {name: value for name, value in keys.items() if name not in MODELS}
                notes.append("models from the other file are left out, since they were timed in another way")
            new = positions[side][old] = places.setdefault(identity(logic.solutions[old]), len(places))
            if new == len(solutions):
                solutions.append(keys | {"SolutionIndex": new})
            else:
                solutions[new] |= {name: keys[name] for name in MODELS if name in keys.keys() - solutions[new].keys()}
    notes[:] = dict.fromkeys(notes)
    return list(solutions), positions


def _timed_by(logic: Logic) -> list[Any]:
    return [logic.provenance.get(name) for name in ("Generator", "Timing", "Device")]


def _imported(base: Logic, other: Logic, position: int) -> dict[str, Any]:
    """A solution of `other` as `base` must hold it to mean the same."""
    inherits = base.item("DefaultSolution") != other.item("DefaultSolution")
    keys = dict(other.solutions[position] if inherits else other.item("Solutions")[position])
    if "ProblemType" in keys and base.dialect is not other.dialect:
        keys["ProblemType"] = base.item("ProblemType")
    return keys


def _credited(logic: Logic, base: Logic, other: Logic, base_used: bool) -> Logic:
    """Says where the entries came from, when some are from `other`."""
    lines = dict.fromkeys(other.comment.splitlines()).keys() - base.comment.splitlines()
    comment = [*base.comment.splitlines(), *(line for line in other.comment.splitlines() if line in lines)]
    logic = replace(logic, comment="\n".join(comment))
    versions = [each.item("MinimumRequiredVersion") or "0" for each in (base, other)]
    if base.dialect is other.dialect and version_numbers(versions[1]) > version_numbers(versions[0]):
        logic = logic.changed(MinimumRequiredVersion=versions[1])
    if not incomparable(base, other):
        return logic
    if not base_used:
        return logic.changed(Provenance=dict(other.provenance), PerfMetric=other.item("PerfMetric"))
    sources = [speed_basis(base), speed_basis(other)]
    labels = {
        key.title(): "+".join(dict.fromkeys(str(each[key]) for each in sources))
        for key in ("timing", "generator", "device")
    }
    return logic.changed(Provenance={"Version": 1, **labels, "Sources": sources})


def _leaves(tree: Any, solutions: int) -> set[int]:
    """The solutions of range logic: nested lists of `[upper bound, subtree]`, in which -1 is no solution."""
    match tree:
        case int(position) if -1 <= position < solutions:
            return {position} - {-1}
        case [*pairs] if all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
            return set().union(*(_leaves(subtree, solutions) for _, subtree in pairs))
    raise InputError("the range logic is damaged", "Set item 8 to null: no current runtime reads it.")


def _renumbered(tree: Any, positions: Mapping[int, int]) -> Any:
    if isinstance(tree, int):
        return positions.get(tree, -1)
    return [[bound, _renumbered(subtree, positions)] for bound, subtree in tree]
