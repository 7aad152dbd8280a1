"""A log's problems on the library that was tuned for them, in a race with what ran them."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from dataclasses import replace

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.hardware import floor_seconds
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import Shape
from gemmsmith.formats.hipblaslt.bench_command import command_for
from gemmsmith.formats.hipblaslt.tuning_result import Results, Row, Side
from gemmsmith.formats.own.library import Master, read_library
from gemmsmith.formats.workloads.workload import read_workload
from gemmsmith.peers import compare
from gemmsmith.pipeline.planning.inputs import default_type, input_files
from gemmsmith.pipeline.planning.outline import RACE_SHARE
from gemmsmith.pipeline.planning.step_settings import (
    Quicktuning,
    fingerprint,
)
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import hold_device
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.steps.task import CHECK_SHARE
from gemmsmith.pipeline.store import read_record, write_record
from gemmsmith.runtime.library import load

BASELINE = "default"  # a peer does not say which kernel it chose


def time_problems(step: Step[Quicktuning]) -> Results:
    ((name, machine),) = step.settings.machines.items()
    arch, master, config = architecture(name), read_library(step.params.library), step.settings.config
    dtype = default_type(arch, config)
    read = (shape for path in input_files(config) for shape in read_workload(path, dtype, config.reading(name)))
    shapes = [replace(shape, problem=shape.problem.encoded(arch.fnuz)) for shape in read]
    winners = {(chain.problem, best.case): best for chain in step.chains() for best in chain.chosen.rows.unpacked()}
    indices = {(k.problem, k.solution.name): at for at, k in enumerate(k for t in master.tables for k in t.kernels)}
    draw = random.Random(config.seed)
    sized = {shape: compare.drawn(shape, compare.COUNTS, draw) for shape in shapes}
    races, why_not = {}, f"there is no {name} device to time the baseline on"
    if machine.timing is Timing.MEASURED:
        tuned_shapes = [shape for shape in shapes if shape.first_n or (shape.problem, shape.case) in winners]
        heaviest = sorted(tuned_shapes, key=lambda one: -one.count * floor_seconds(one.problem, one.case.size, arch))
        try:
            races, why_not = _race(step, master, [one for shape in heaviest for one in sized[shape]]), compare.UNREACHED
        except ToolchainError as error:
            why_not = str(error)
    rows = []
    for shape in (one for own in sized.values() for one in own):
        row = Row(command_for(shape.problem, shape.case).fields, shape.count, Side(), Side(), timing=machine.timing)
        if (race := races.get(shape)) and race["note"] != compare.UNREACHED:
            baseline = Side(BASELINE, race["peer_us"]) if race["peer_us"] else Side()
            ours = race["serial_us"]  # behind other work, as most programs run a GEMM
            tuned = Side(str(indices[shape.problem, race["solution"]]), ours) if ours else Side()
            note = "; ".join(filter(None, (race["note"], "the machine was busy" * compare.was_busy(race))))
            rows.append(replace(row, baseline=baseline, tuned=tuned, tie=race["tie"], note=note, peer=race["peer"]))
        elif best := winners.get((shape.problem, shape.case)):
            tuned = Side(str(indices[shape.problem, best.solution.name]), 1e6 * (best.seconds or 0))
            rows.append(replace(row, tuned=tuned, note=why_not))
        else:
            rows.append(replace(row, note=why_not if race else "it was not tuned; summary.txt says why"))
    return Results(rows, tuple(compare.cautions(list(races.values()))))


def _race(step: Step[Quicktuning], master: Master, shapes: Sequence[Shape]) -> dict[Shape, compare.Row]:
    """Also leaves the comparison where the report finds it. A race that was missed or disturbed is not kept."""
    site, progress = step.settings.site, Progress("raced")
    arch, ordinal = master.tables[0].arch, site.ordinals[0]
    with hold_device(site, arch, ordinal):
        library = load(master.folder, arch, ordinal)
        about = master.checksum, replace(library.info, memory_bytes=0)
        paths = {one: step.params.problems / fingerprint(about, one)[:16] / "outcome.json" for one in shapes}
        rows = {shape: read_record(path, dict) for shape, path in paths.items() if path.exists()}
        pending = [shape for shape in paths if shape not in rows]
        raced = compare.race(library, pending, seconds=_seconds(step))
        for done, (shape, row) in enumerate(zip(pending, raced, strict=True), 1):
            rows[shape] = row
            if row["note"] != compare.UNREACHED and not compare.was_busy(row):
                write_record(paths[shape], row)
            progress(done, len(pending))
    write_atomically(step.params.comparison, json.dumps(compare.summary(library, list(rows.values())), indent=2) + "\n")
    return rows


def _seconds(step: Step[Quicktuning]) -> float:
    """The comparison's part of the budget, and what tuning has left of its own."""
    if not (budget := step.settings.config.budget):
        return math.inf
    spent = 0.0
    for chain in step.chains():
        spent += sum(one.seconds for one in chain.timed) + sum(one.spent for one in chain.swept.measurements.unpacked())
    return max(RACE_SHARE * budget, (1 - CHECK_SHARE) * budget - spent)
