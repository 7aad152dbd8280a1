"""fit_models and write_logic: a line through each solution's sweep, and the final logic file that holds them."""

from __future__ import annotations

import csv
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith.core.measurement import Timing
from gemmsmith.formats.table import inert
from gemmsmith.formats.tensile import logic as logic_format
from gemmsmith.formats.tensile.client_csv import read_client_csv
from gemmsmith.formats.tensile.logic import Logic
from gemmsmith.pipeline.planning.step_settings import Sweeping
from gemmsmith.pipeline.steps.external.logic import extended
from gemmsmith.pipeline.steps.fork import column_names
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.steps.sweep import swept_logic
from gemmsmith.pipeline.steps.task import make_task
from gemmsmith.pipeline.steps.tensile.imported import read_sweeps
from gemmsmith.pipeline.steps.tensile_terms import origin
from gemmsmith.pipeline.store import write_table
from gemmsmith.search.fits import LinearModel, linear_models
from gemmsmith.search.tile_fit import tile_models

FIGURES = tuple(field.name for field in fields(LinearModel))
MODELLED_FITS = "Each LinearModel here is MODELLED by a cost model. Nothing was measured on a device."
STAND_IN = (
    "gemmsmith's own kernels stood in for AMD's, so the models say nothing of AMD's assembly kernels.\n"
    "To model those, use `gemmsmith summations` with --prebuilt-client or --benchmark-csv."
)


class Sweep(NamedTuple):
    gflops: dict[int, dict[int, float]]  # by a solution's position in the logic, then by K
    reasons: dict[int, str]  # why a solution has no model
    m: int
    n: int
    timing: Timing


class Fitted(NamedTuple):
    """A row of models.csv."""

    name: str
    timing: Timing
    model: LinearModel | None
    reason: str


def read_sweep(step: Step[Sweeping], logic: Logic) -> Sweep:
    """From the table as it was written, whose columns are paired with solutions by name."""
    if step.settings.imports_timings:
        found = read_sweeps(logic, Path(step.settings.benchmark_csv or step.input.table), step.swept.names)
        return Sweep(found.gflops, found.reasons, found.size.m, found.size.n, found.timing)
    reasons = {position: reason for position, reason in enumerate(step.swept.reasons) if reason}
    table = read_client_csv(step.input.table)
    columns, ks = dict(zip(table.names, table.speeds.T.tolist(), strict=True)), [size.k for size in table.sizes]
    timed = ((position, name) for position, name in enumerate(column_names(logic)) if position not in reasons)
    gflops = {at: {k: speed for k, speed in zip(ks, columns[name], strict=True) if speed > 0} for at, name in timed}
    return Sweep(gflops, reasons, *(table.sizes[0][:2] if table.sizes else (0, 0)), step.timing)


def fit_models(step: Step[Sweeping]) -> None:
    logic = swept_logic(step)
    sweep = read_sweep(step, logic)
    models, rows = linear_models(sweep.gflops), []
    for position, name in enumerate(column_names(logic)):
        figures = astuple(models[position]) if position in models else [""] * len(FIGURES)
        rows.append([inert(name), sweep.timing, *figures, inert(sweep.reasons.get(position, ""))])
    write_table(step.output.models, ["name", "timing", *FIGURES, "reason"], rows)


def read_models(path: Path) -> list[Fitted]:
    """A row for each solution of the logic file, in its order."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [Fitted(row["name"], Timing(row["timing"]), _model(row), row["reason"]) for row in rows]


def write_logic(step: Step[Sweeping]) -> None:
    logic, fitted = swept_logic(step), read_models(step.input.models)
    changes: dict[int, dict[str, Any]] = {
        position: {"LinearModel": row.model.as_keys()} for position, row in enumerate(fitted) if row.model
    }
    if step.settings.imports_timings:
        timing = fitted[0].timing if fitted else Timing.IMPORTED
        source = logic_format.provenance(timing, logic.arch, generator="Tensile")
        logic = logic.with_models(changes, source, MODELLED_FITS if timing is Timing.MODELLED else "")
    elif step.settings.source:
        for position, keys in enumerate(logic.solutions):
            changes |= (
                {position: changes.get(position, {}) | {"TileModel": keys["TileModel"]}} if "TileModel" in keys else {}
            )
        notes = [STAND_IN] * stood_in(logic) + [MODELLED_FITS] * (step.timing is Timing.MODELLED)
        logic = logic.with_models(changes, origin(step, step.swept.device), "\n".join(notes))
    elif order := step.settings.external:
        logic = extended(order, logic) if order.extended else logic.with_solution_keys(changes)
    else:
        kept, task = step.chosen.kept, make_task(step.settings, step.space, step.info)
        swept = [one for one in kept if one == step.space.fallback or one not in step.chosen.within_intervals]
        tiles = tile_models(task, swept, [*step.history, *step.swept.measurements.unpacked()])
        changes |= {at: changes.get(at, {}) | {"TileModel": tiles[one]} for at, one in enumerate(kept) if one in tiles}
        logic = logic.with_solution_keys(changes)
    text = logic_format.logic_text(logic)
    for path in step.output.own, step.output.final:
        logic_format.write_logic(path, text)


def stood_in(logic: Logic) -> bool:
    """Whether any of the file's solutions is AMD's, and not of our own families."""
    return any(not keys.get("KernelFamily") for keys in logic.solutions)


def _model(row: dict[str, str]) -> LinearModel | None:
    figures: dict[str, Any] = {name: (int if name == "points" else float)(row[name]) for name in FIGURES if row[name]}
    return LinearModel(**figures) if figures else None
