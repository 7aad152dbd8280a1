"""Tuning each problem with the user's hipblaslt-bench: a baseline, a search, and a second timing of both."""

from __future__ import annotations

import logging
import math
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gemmsmith.core.datatype import DataType
from gemmsmith.core.errors import ToolchainError
from gemmsmith.core.files import write_atomically
from gemmsmith.core.measurement import noise_of
from gemmsmith.formats.hipblaslt.bench_command import PROGRAM, Command, read_commands
from gemmsmith.formats.hipblaslt.bench_output import override_text
from gemmsmith.formats.hipblaslt.tuning_result import Results, Row
from gemmsmith.peers.hipblaslt_bench import Attempt, Options, Runner, can_swizzle
from gemmsmith.pipeline.planning.inputs import input_files
from gemmsmith.pipeline.planning.step_settings import (
    Quicktuning,
    fingerprint,
)
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import hold_device
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.store import read_record, write_record

log = logging.getLogger(__name__)

ROUNDS = 3  # of the second timing, in which baseline and winner take turns
TIMEOUT_SECONDS = 3600
SWIZZLED = "tuned with A swizzled, which the application must do too"
BASELINE = "hipBLASLt's first heuristic choice"


@dataclass(frozen=True)
class Attempts:
    baseline: Attempt
    tuned: Attempt

    @property
    def both(self) -> tuple[Attempt, Attempt]:
        return self.baseline, self.tuned


def time_problems(step: Step[Quicktuning]) -> Results:
    """Also writes the override file, and the commands that reproduce each run."""
    settings, site = step.settings.config, step.settings.site
    given = {name: value for name, value in (settings.quicktune or {}).items() if name != "engine"}
    timeout = given.pop("timeout", TIMEOUT_SECONDS)
    options = Options(**given, device=settings.device[0] if settings.device else None)
    counts: Counter[Command] = Counter()
    for path in input_files(settings):
        counts.update(read_commands(path, DataType.named(settings.dtype or "bf16"), settings.reading()))
    if not (program := shutil.which(PROGRAM)):
        raise ToolchainError(f"{PROGRAM} is not on PATH. Add its folder, or use --engine gemmsmith.")
    build = program, Path(program).stat().st_mtime_ns  # an index holds for one build of the library alone
    folders = {command: step.params.problems / fingerprint(build, options, command)[:16] for command in counts}
    paths = {command: folder / "outcome.json" for command, folder in folders.items()}
    progress = Progress(f"{PROGRAM}: problem")
    with hold_device(site, "gfx", site.ordinals[0]):
        for done, (command, path) in enumerate(paths.items(), 1):
            if not path.exists():
                tune_problem(command, options, timeout, path)
            progress(done, len(paths))
    outcomes = {command: read_record(path, Attempts) for command, path in paths.items()}
    rows = {command: _row(command, counts[command], options, *outcome.both) for command, outcome in outcomes.items()}
    for side, path in enumerate(step.output.commands):
        lines = (line for outcome in outcomes.values() for line in outcome.both[side].commands)
        write_atomically(path, "".join(f"{line}\n" for line in lines))
    _write_override(step.output.override, rows, outcomes)
    return Results(list(rows.values()))


def _row(command: Command, count: int, options: Options, baseline: Attempt, tuned: Attempt) -> Row:
    notes = [f"{name}: {one.fault}" for name, one in (("baseline", baseline), ("tuning", tuned)) if one.fault]
    if options.swizzleA and "swizzlea" not in command.fields:
        notes.append(SWIZZLED if can_swizzle(command) else "--swizzleA was left out: it needs TN, and f16, bf16 or f8")
    gap = abs((baseline.side.microseconds or 0) / (tuned.side.microseconds or math.inf) - 1)
    tie = gap <= 2 * math.hypot(noise_of(baseline.samples), noise_of(tuned.samples))
    return Row(command.fields, count, baseline.side, tuned.side, tie, note="; ".join(notes), peer=BASELINE)


def _write_override(path: Path, rows: Mapping[Command, Row], outcomes: Mapping[Command, Attempts]) -> None:
    """The library matches an entry on shape and types alone, so the winners that save most come first."""
    faster = sorted((command for command, row in rows.items() if row.faster), key=lambda command: -rows[command].saved)
    version = next((one.version for outcome in outcomes.values() for one in outcome.both[::-1] if one.version), "")
    if faster and not version:
        log.warning("%s printed no git version, so hipBLASLt may refuse %s", PROGRAM, path.name)
    write_atomically(path, override_text(version, (outcomes[command].tuned.entry for command in faster)))


def tune_problem(command: Command, options: Options, timeout: float, outcome: Path) -> None:
    """Writes the problem's outcome, a failure included. What the bench printed is kept beside it."""
    bench = Runner(command, options, timeout, outcome.parent)
    swizzle = ["--swizzleA"] * (options.swizzleA and can_swizzle(command) and "swizzlea" not in command.fields)
    baseline = bench.search("baseline", 1, [])
    tuned = bench.search("tuning", options.requested_solution, ["--skip_slow_solution_ratio", "0.8", *swizzle])
    if baseline.samples and tuned.samples:
        same = baseline.solution == tuned.solution and not swizzle
        baseline.samples, tuned.samples = [], []
        for number in range(ROUNDS):
            bench.time_again(f"baseline-{number}", baseline, [])
            if not same:
                bench.time_again(f"winner-{number}", tuned, swizzle)
        if same:
            tuned.solution, tuned.samples = baseline.solution, baseline.samples
    write_record(outcome, Attempts(baseline, tuned))
