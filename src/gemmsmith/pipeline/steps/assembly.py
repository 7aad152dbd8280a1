"""From logic files and their kernels to a library, and that library through selection onto the bench."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.errors import CompileError, InputError
from gemmsmith.core.isa import needed_for
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import ProblemType, Shape
from gemmsmith.core.solution import Solution
from gemmsmith.families import nominal_call
from gemmsmith.families.base import Target
from gemmsmith.formats.own.library import Row, Table, read_library, write_library
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.formats.tensile.solution_keys import solution_from_keys
from gemmsmith.measure.bench import Bench
from gemmsmith.measure.timing import FINAL
from gemmsmith.runtime.catalogue import Catalogue

log = logging.getLogger(__name__)

MODEL_KEYS = ("LinearModel", "TileModel", "Intervals", "MacroTile0", "MacroTile1", "DepthU", "GlobalSplitU")

# From an architecture, a problem type and a solution; with no solution, the kernel that serves any size.
KernelFor = Callable[[str, ProblemType, Solution | None], Kernel | None]


def assemble_library(
    logic_paths: Iterable[Path],
    folder: Path,
    kernel_for: KernelFor,
    encoding: str = "yaml",
    targets: Mapping[str, Target] | None = None,
) -> Path:
    """Returns the master file. A solution with no kernel is left out, and other solutions serve its sizes."""
    tables = []
    for path in logic_paths:
        logic = read_logic(path)
        target = (targets or {}).get(logic.arch)
        try:
            tables.append(_table(logic, path.name, kernel_for, target.isa if target else ""))
        except InputError as error:
            raise error.at(path) from None
    return write_library(folder, tables, encoding)


def _table(logic: Logic, source: str, kernel_for: KernelFor, isa: str) -> Table:
    fallback = kernel_for(logic.arch, logic.problem, None)
    if fallback is None:
        raise CompileError(f"{source}: the kernel that serves any size did not build, so there can be no library")
    built = {
        index: kernel for index, keys in enumerate(logic.solutions) if (kernel := _kernel(logic, keys, kernel_for))
    }
    if lost := len(logic.solutions) - len(built):
        log.warning("%s: %d of %d solutions have no kernel, and are left out", source, lost, len(logic.solutions))
    positions = {index: position for position, index in enumerate(built)}
    models = [
        {key: logic.solutions[index][key] for key in MODEL_KEYS if key in logic.solutions[index]} for index in built
    ]
    rows = [row for row in logic.rows if row.position in built]
    return Table(
        source=source,
        arch=logic.arch,
        problem=fallback.problem,
        kernels=(*built.values(), fallback),
        models=(*models, {}),
        rows=tuple(
            Row(row.size if any(row.size[4:]) else row.size[:4], positions[row.position], row.speed) for row in rows
        ),
        rule="Equality" if any(keys.get("KernelFamily") for keys in logic.solutions) else logic.library_type,
        timing=logic.speed_provenance.get("Timing", "imported"),
        compute_units=logic.compute_units or 0,
        isa=needed_for(fallback.problem.a, isa),
    )


def _kernel(logic: Logic, keys: Mapping, kernel_for: KernelFor) -> Kernel | None:
    try:
        solution = solution_from_keys(keys)
    except InputError:  # a custom kernel, say, whose keys describe no tile
        return None
    return kernel_for(logic.arch, logic.problem, solution)


def time_selected(
    folder: Path, shapes: Iterable[Shape], bench: Bench, info: DeviceInfo
) -> list[tuple[Shape, Measurement]]:
    """Each shape checked and timed on the kernel that the library selects for it."""
    catalogue = Catalogue(read_library(folder), info)
    results = []
    for shape in shapes:
        kernel = catalogue.select(shape.problem, nominal_call(shape.problem, shape.case.size, shape.case.reads_c))
        results += [(shape, measurement) for measurement in bench.measure(shape.case, [kernel], FINAL, final=True)]
    return results
