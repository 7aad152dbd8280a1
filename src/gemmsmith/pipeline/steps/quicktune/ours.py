"""A log's problems on the library that was tuned for them, in a race with the vendor's default."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gemmsmith.core.arch import architecture
from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import Timing
from gemmsmith.core.problem import Shape
from gemmsmith.formats.hipblaslt.bench_command import command_for
from gemmsmith.formats.hipblaslt.tuning_result import Row, Side
from gemmsmith.formats.own.library import Master, read_library
from gemmsmith.formats.workloads.workload import read_workload
from gemmsmith.peers import compare
from gemmsmith.pipeline.planning.inputs import default_type, input_files
from gemmsmith.pipeline.planning.step_settings import (
    Quicktuning,
    fingerprint,
)
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import hold_device
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import read_record, write_record
from gemmsmith.runtime.library import load

BASELINE = "default"  # the vendor's library does not say which kernel it chose


def time_problems(step: Step[Quicktuning]) -> list[Row]:
    ((name, machine),) = step.settings.machines.items()
    arch, master, config = architecture(name), read_library(*step.input.library), step.settings.config
    dtype = default_type(arch, config)
    read = (shape for path in input_files(config) for shape in read_workload(path, dtype, config.reading(name)))
    shapes = [replace(shape, problem=shape.problem.encoded(arch.fnuz)) for shape in read]
    winners = {(chain.problem, best.case): best for chain in step.chains() for best in chain.chosen.rows.unpacked()}
    indices = {(k.problem, k.solution.name): at for at, k in enumerate(k for t in master.tables for k in t.kernels)}
    races, why_not = {}, f"there is no {name} device to time the baseline on"
    if machine.timing is Timing.MEASURED:
        try:
            races = dict(_race(step, master, [shape for shape in shapes if (shape.problem, shape.case) in winners]))
        except ToolchainError as error:
            why_not = str(error)
    rows = []
    for shape in shapes:
        row = Row(command_for(shape.problem, shape.case).fields, shape.count, Side(), Side(), timing=machine.timing)
        if race := races.get(shape):
            baseline = Side(BASELINE, race["peer_us"]) if race["peer_us"] else Side()
            tuned = Side(str(indices[shape.problem, race["solution"]]), race["ours_us"]) if race["ours_us"] else Side()
            tie = bool(race["ratio"]) and abs(race["ratio"] - 1) <= 2 * race["noise"]
            rows.append(replace(row, baseline=baseline, tuned=tuned, tie=tie, note=race["note"]))
        elif best := winners.get((shape.problem, shape.case)):
            tuned = Side(str(indices[shape.problem, best.solution.name]), 1e6 * (best.seconds or 0))
            rows.append(replace(row, tuned=tuned, note=why_not))
        else:
            rows.append(replace(row, note="it was not tuned; summary.txt says why"))
    return rows


def _race(step: Step[Quicktuning], master: Master, shapes: Sequence[Shape]) -> Iterator[tuple[Shape, compare.Row]]:
    """Also leaves the comparison where the report finds it."""
    site, progress = step.settings.site, Progress("against the vendor's library")
    arch, ordinal = master.tables[0].arch, site.ordinals[0]
    with hold_device(site, arch, ordinal):
        library = load(master.folder, arch, ordinal)
        about = master.checksum, replace(library.info, memory_bytes=0)
        paths = {one: step.params.problems / fingerprint(about, one)[:16] / "outcome.json" for one in shapes}
        pending = [shape for shape, path in paths.items() if not path.exists()]
        for done, (shape, row) in enumerate(zip(pending, compare.race(library, pending), strict=True), 1):
            write_record(paths[shape], row)
            progress(done, len(pending))
    rows = {shape: read_record(path, dict) for shape, path in paths.items()}
    write_atomically(step.params.comparison, json.dumps(compare.summary(library, list(rows.values())), indent=2) + "\n")
    yield from rows.items()
