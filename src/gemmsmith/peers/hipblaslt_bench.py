"""Runs the user's hipblaslt-bench on one problem."""

from __future__ import annotations

import os
import shlex
import statistics
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from gemmsmith.formats.hipblaslt.bench_command import PROGRAM, Command
from gemmsmith.formats.hipblaslt.bench_output import Output, parse_output
from gemmsmith.formats.hipblaslt.tuning_result import NO_SOLUTION, PARSE_ERROR, Side
from gemmsmith.formats.text import stream_lines
from gemmsmith.formats.workloads.call_fields import size_from

LEAST_ITERATIONS = 20  # when a solution is timed again

_SWIZZLED_TYPES = ("f16_r", "bf16_r", "f8_r", "f8_fnuz_r")
# Left in the environment, these would change the baseline, or append to the user's own log and tuning file.
_UNSET = ("HIPBLASLT_TUNING_", "HIPBLASLT_LOG_")


@dataclass(frozen=True)
class Options:
    requested_solution: int = 128
    cold_iters: int | None = None
    iters: int | None = None
    swizzleA: bool = False
    device: int | None = None
    workspace: int | None = None  # bytes, for the problems whose log line names none


@dataclass
class Attempt:
    """One side of a problem, with every command that was run for it."""

    solution: str = NO_SOLUTION
    samples: list[float] = field(default_factory=list)  # microseconds; none if it failed
    fault: str = ""
    commands: list[str] = field(default_factory=list)
    version: str = ""  # of the library
    entry: dict[str, str] = field(default_factory=dict)  # for the override file

    @property
    def side(self) -> Side:
        return Side(self.solution, statistics.median(self.samples) if self.samples else None)


def iterations(command: Command, options: Options) -> tuple[int, int]:
    """Cold and timed iterations. Each that is not given follows the problem's size."""
    size = size_from(command.fields)
    volume = size.m * size.n * size.k
    cold, timed = (200, 100) if volume <= 4000 << 20 else (50, 20) if volume <= 80000 << 20 else (10, 2)
    return cold if options.cold_iters is None else options.cold_iters, options.iters or timed


def can_swizzle(command: Command) -> bool:
    """The bench refuses to run any other problem with --swizzleA."""
    fields = command.fields
    transposes = "".join(fields.get(name, "N") for name in ("transa", "transb"))
    return transposes.upper() == "TN" and (fields.get("atype") or fields.get("dtype", "f16_r")) in _SWIZZLED_TYPES


@dataclass
class Runner:
    """The runs of one problem. What each printed is kept in `folder`."""

    command: Command
    options: Options
    timeout: float
    folder: Path

    def search(self, name: str, solutions: int, more: list[str]) -> Attempt:
        attempt = Attempt()
        written = self.folder / "tuning-file.txt"
        written.unlink(missing_ok=True)
        words = ["--algo_method", "heuristic", "--requested_solution", str(solutions), *more]
        variables = {"HIPBLASLT_TUNING_FILE": str(written)} if name == "tuning" else {}
        output = self._run(name, attempt, words, 1, variables)
        if best := output.best():
            attempt.entry, attempt.version = output.override_entry(best), output.version
            own = parse_output(stream_lines(written)) if written.exists() else Output()
            for result in own.results:  # a release that writes a header also reads by it, and may want more columns
                if result.index == best.index:
                    attempt.entry, attempt.version = result.columns, own.version
        return attempt

    def time_again(self, name: str, attempt: Attempt, more: list[str]) -> None:
        if not attempt.fault:
            words = ["--algo_method", "index", "--solution_index", attempt.solution, *more]
            self._run(name, attempt, words, LEAST_ITERATIONS, {})

    def _run(self, name: str, attempt: Attempt, more: list[str], least: int, variables: dict[str, str]) -> Output:
        """Runs the bench once, and adds its best time or its failure to the attempt."""
        cold, timed = iterations(self.command, self.options)
        words = [PROGRAM, *self.command.words, *more, "--cold_iters", str(cold), "--iters", str(max(timed, least))]
        words += ["--rotating", "512", "--flush", "--print_kernel_info"]
        words += [] if self.options.device is None else ["--device", str(self.options.device)]
        if self.options.workspace is not None and "workspace" not in self.command.fields:
            words += ["--workspace", str(self.options.workspace)]
        transcript = self.folder / f"{name}.log"
        fault = _execute(words, variables, self.timeout, transcript)
        lines = list(stream_lines(transcript))
        output = parse_output(lines)
        if "--aux_type" in words and not output.results and any("aux_type" in line for line in lines):
            self.command = self.command.without("--aux_type")
            return self._run(name, attempt, more, least, variables)
        if shlex.join(words) not in attempt.commands:
            attempt.commands.append(shlex.join(words))
        best = output.best()
        if best and best.microseconds and not fault:
            attempt.samples.append(best.microseconds)
            attempt.solution = str(best.index)
            return output
        attempt.solution, attempt.samples = NO_SOLUTION if output.no_solution else PARSE_ERROR, []
        cause = "no solution found" if output.no_solution else fault or "no time and solution index in the output"
        attempt.fault = f"{cause} ({self.folder.name}/{transcript.name})"
        return Output()


def _execute(words: list[str], variables: dict[str, str], timeout: float, transcript: Path) -> str:
    """Why the program failed; empty if it did not."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_UNSET)} | variables
    transcript.parent.mkdir(parents=True, exist_ok=True)
    with transcript.open("wb") as out:
        try:
            run = subprocess.run(
                words, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=environment, timeout=timeout
            )
        except subprocess.TimeoutExpired:
            return f"stopped after {timeout:g} s"
    return f"exit status {run.returncode}" if run.returncode else ""
