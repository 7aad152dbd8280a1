"""The solutions file that lies beside each results table in `2_BenchmarkData`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gemmsmith.core.errors import InputError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.problem import Size
from gemmsmith.formats import yaml_io
from gemmsmith.formats.tensile import parameters
from gemmsmith.formats.tensile.dialect import Dialect
from gemmsmith.formats.tensile.problem_keys import complete_problem
from gemmsmith.formats.tensile.values import Keys

_HEAD_ITEMS = frozenset(("MinimumRequiredVersion", "ProblemSizes", "BiasTypeArgs", "ActivationArgs", "FactorDimArgs"))


class SolutionsFile(NamedTuple):
    dialect: Dialect
    problem: Keys
    solutions: Sequence[Keys]  # one for each solution column of the table, in its order
    provenance: Keys  # empty in Tensile's own files


def read_solutions(path: Path, dialect: Dialect | None = None) -> SolutionsFile:
    items = yaml_io.load(path)
    try:
        if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
            raise InputError("this is no solutions file", "Give a list of the version, the sizes and the solutions.")
        solutions = [item for item in items if _HEAD_ITEMS.isdisjoint(item)]
        if not solutions or not isinstance(problem := solutions[0].get("ProblemType"), dict):
            raise InputError("no solution with a ProblemType was found", "Is the file cut short?")
        dialect = dialect or parameters.guess_dialect(items[0].get("MinimumRequiredVersion"), problem)
        provenance = items[0].get("Provenance")
        return SolutionsFile(
            dialect, complete_problem(problem, dialect), solutions, provenance if isinstance(provenance, dict) else {}
        )
    except InputError as error:
        raise error.at(path) from None


def write_solutions(path: Path, file: SolutionsFile, sizes: Sequence[Size]) -> None:
    problem = complete_problem(file.problem, file.dialect)
    exact = [{"Exact": list(size if problem["Batched"] else size[:2] + size[3:])} for size in sizes]
    head = [
        {"MinimumRequiredVersion": file.dialect.version, "Provenance": dict(file.provenance)},
        {"ProblemSizes": exact},
    ]
    write_atomically(path, yaml_io.dump(head + [{**keys, "ProblemType": problem} for keys in file.solutions]))
