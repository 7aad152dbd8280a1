"""A sweep of K that Tensile's own client timed, paired with a logic file's solutions by name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gemmsmith.core.errors import InputError
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import Size
from gemmsmith.formats.tensile.client_csv import ClientCsv, read_client_csv
from gemmsmith.formats.tensile.logic import Logic
from gemmsmith.formats.tensile.problem_keys import operation_name
from gemmsmith.formats.tensile.solution_names import pair_columns
from gemmsmith.runtime.selection import SWEEP_M, SWEEP_N


class Sweeps(NamedTuple):
    gflops: dict[int, dict[int, float]]  # by a solution's position, then by K; failed cells are left out
    reasons: dict[int, str]  # why a solution has no sweep
    size: Size  # the M, N and batch of the sweep; its K is 0
    timing: Timing  # imported, unless the table says that it is modelled


def read_sweeps(logic: Logic, path: Path, built_names: Mapping[int, str] | None = None) -> Sweeps:
    """`built_names` are the names that a master library built from this logic gives the solutions, by position."""
    table = read_client_csv(path)
    names = [(built_names or {}).get(at) or logic.solution_name(at) for at in range(len(logic.solutions))]
    try:
        columns = pair_columns(logic.solutions, names, table.names, operation_name(logic.problem_keys))
        size, rows = _sweep_rows(table)
        speeds = table.speeds * _unit(table, logic)
    except InputError as error:
        raise error.at(path) from None
    best = {k: np.fmax.reduce(speeds[repeats]) for k, repeats in sorted(rows.items())}
    gflops, reasons = {}, {}
    for position in range(len(names)):
        if position not in columns:
            reasons[position] = f"no column of {path.name} has its name"
            continue
        cells = {k: float(row[columns[position]]) for k, row in best.items() if row[columns[position]] > 0}
        if len(cells) < 2:
            reasons[position] = f"its timings failed: {len(cells)} of {len(best)} values of K have a figure"
        else:
            gflops[position] = cells
    return Sweeps(gflops, reasons, size, Timing.MODELLED if table.modelled else Timing.IMPORTED)


def _sweep_rows(table: ClientCsv) -> tuple[Size, dict[int, list[int]]]:
    """The rows by K of Tensile's M and N for the sweep, or else of the largest among those with the most K."""
    sweeps: dict[Size, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, size in enumerate(table.sizes):
        if size.k > 0:
            sweeps[Size(*size[:3], 0)][size.k].append(row)
    usable = [size for size, rows in sweeps.items() if len(rows) > 1]
    if not usable:
        raise InputError("no M, N and batch is timed at two values of K", "Give the results of a sweep over K.")
    size = max(usable, key=lambda one: (one[:3] == (SWEEP_M, SWEEP_N, 1), len(sweeps[one]), one.m * one.n * one.batch))
    return size, sweeps[size]


def _unit(table: ClientCsv, logic: Logic) -> int:
    """What turns the table's figures into GFLOPS of the whole device."""
    if not table.per_cu:
        return 1
    if not logic.compute_units:
        cause = "the figures are per compute unit, and the logic file has no CUCount"
        raise InputError(cause, "Time the sweep with PerformanceMetric DeviceEfficiency.")
    return logic.compute_units
