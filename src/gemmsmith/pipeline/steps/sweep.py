"""run_summations and import_summations: each solution's speed over a list of K."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gemmsmith.core.arch import DeviceInfo
from gemmsmith.core.files import write_atomically
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.measurement import Measurement
from gemmsmith.core.problem import Case
from gemmsmith.core.solution import Solution
from gemmsmith.formats.tensile.client_csv import FAILED, write_client_csv
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.measure.bench import Bench
from gemmsmith.measure.timing import SCREEN
from gemmsmith.ops import probed
from gemmsmith.pipeline.locks import hold
from gemmsmith.pipeline.planning.step_settings import (
    Sweeping,
)
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import chain_bench
from gemmsmith.pipeline.steps.checks import edge_faults
from gemmsmith.pipeline.steps.collect import write_rejections
from gemmsmith.pipeline.steps.fork import column_names, source_logic
from gemmsmith.pipeline.steps.kernels import built_kernels, restore
from gemmsmith.pipeline.steps.step import Step, Swept
from gemmsmith.pipeline.steps.task import CHECK_SHARE, make_task
from gemmsmith.pipeline.steps.tensile import prebuilt
from gemmsmith.pipeline.steps.tensile_terms import compute_units, gflops
from gemmsmith.pipeline.store import packed, write_record, write_table
from gemmsmith.search.fits import SWEEP_K, SWEEP_M, SWEEP_N, sweep_cases
from gemmsmith.search.tile_fit import probe_cases
from gemmsmith.search.winners import FAULTS, latest

log = logging.getLogger(__name__)

HOST_M, HOST_N = 512, 256  # a sweep then takes a CPU about a second for each solution
LAYER_K = (64, 256, 1024)  # of a layer on the host, where no file of Tensile's wants the line
LAYER_SHARE, LEAST_SECONDS = 0.25, 1.0  # such a sweep with no budget takes this much of the search's time
ONLY_INTERVALS = "it serves only its intervals, so it is not swept"
EVERY_SAMPLE = replace(SCREEN, cutoff=math.inf)


def cases_of(settings: Sweeping) -> list[Case]:
    m, n = (HOST_M, HOST_N) if settings.arch == "host" else (SWEEP_M, SWEEP_N)
    ks = LAYER_K if _is_host_layer(settings) else SWEEP_K
    cases = sweep_cases(settings.sweep_m or m, settings.sweep_n or n, settings.sweep_k or ks)
    return probed(settings.problem, cases) if settings.problem else cases


def _is_host_layer(settings: Sweeping) -> bool:
    return settings.arch == "host" and settings.problem is not None and settings.problem.op != "gemm"


def swept_logic(step: Step[Sweeping]) -> Logic:
    return source_logic(step.settings) if step.settings.source else read_logic(step.input.logic)


def run_summations(step: Step[Sweeping]) -> None:
    logic, cases, existing = swept_logic(step), cases_of(step.settings), bool(step.settings.source)
    kernels, failures = built_kernels(step)
    solutions: Sequence[Solution | str]
    if existing:
        solutions = [at if isinstance(at, str) else step.space.solutions[at] for at in step.space.adopted]
    else:
        solutions = step.chosen.kept
    wanted = [kernels[one] for one in dict.fromkeys(solutions) if isinstance(one, Solution) and one in kernels]
    spared = set() if existing else step.chosen.within_intervals - {step.space.fallback}
    wanted = [one for one in wanted if one.solution not in spared]
    probes = [] if existing or step.settings.external else probe_cases(make_task(step.settings, step.space, None))
    unchecked = list(kernels.values()) if existing else []
    info, results = _time(step, [*cases, *probes], wanted, unchecked) if wanted or unchecked else (None, [])
    if info and logic.compute_units not in (None, compute_units(step, info)):
        log.warning(
            "%s is for %s compute units, and is timed on %s",
            step.settings.stem,
            logic.compute_units,
            info.compute_units,
        )
    table = latest(results)
    rows = [
        [table.get(case, {}).get(one) if isinstance(one, Solution) else None for one in solutions] for case in cases
    ]
    reasons = [_reason(one, column, failures) for one, column in zip(solutions, zip(*rows, strict=True), strict=True)]
    reasons = [ONLY_INTERVALS if one in spared else reason for one, reason in zip(solutions, reasons, strict=True)]
    if step.settings.problem:
        speeds, sizes = [[_cell(step, one) for one in row] for row in rows], [case.size for case in cases]
        write_client_csv(step.output.table, step.problem, column_names(logic), sizes, speeds, step.timing)
    else:
        write_table(step.output.table, ["GFlops", "SizeI", "SizeJ", "SizeK", "SizeL"], [])
    if existing:
        write_rejections(step, results)
    write_record(step.output.swept, Swept(info, reasons, packed(results), {}))


def import_summations(step: Step[Sweeping]) -> None:
    """Times of AMD's own kernels: from the CSV of Tensile's client, or from running that client."""
    settings, names = step.settings, {}
    if settings.benchmark_csv:
        write_atomically(step.output.table, Path(settings.benchmark_csv).read_bytes())
    else:
        logic, client, ordinal = source_logic(settings), Path(str(settings.prebuilt_client)), settings.site.ordinals[0]
        master = prebuilt.build_library(logic, client, step.params.lib)
        names, sizes = prebuilt.built_names(master, logic), [case.size for case in cases_of(settings)]
        with hold(Path(settings.site.client_lock or step.params.lock), "the client lock"):
            prebuilt.run_client(logic, client, master, sizes, step.output.table, ordinal)
    write_record(step.output.swept, Swept(None, [], packed([]), names))


def _time(
    step: Step[Sweeping], cases: Sequence[Case], kernels: Sequence[Kernel], unchecked: Sequence[Kernel]
) -> tuple[DeviceInfo | None, list[Measurement]]:
    """No workspace limit applies, and the edge checks ignore the budget.

    A line needs the first two cases. The quickest of the others follow, so that a deadline costs the fewest.
    """
    restore(step, [*kernels, *unchecked])
    allowance = _allowance(step)
    if math.isfinite(allowance):
        cases = [*cases[:2], *sorted(cases[2:], key=lambda case: case.size.flops(step.problem))]
    results, progress = [], Progress(f"{step.settings.stem}: sweep size")
    with chain_bench(step) as bench:
        for done, case in enumerate(cases, 1):
            started = time.monotonic()
            found = bench.measure(case, kernels, EVERY_SAMPLE, False, started + allowance)
            allowance -= max(time.monotonic() - started, sum(one.spent for one in found))
            results += found
            progress(done, len(cases))
        if isinstance(bench, Bench):
            results += edge_faults(bench, dict.fromkeys(unchecked, cases[0]))
    return bench.info, results


def _allowance(step: Step[Sweeping]) -> float:
    """What the search has left of the budget."""
    share = step.settings.share
    if step.settings.source:
        return share or math.inf
    searched = max(sum(one.spent for one in step.history), sum(one.seconds for one in step.timed))
    if share:
        return share * (1 - CHECK_SHARE) - searched - sum(one.spent for one in step.ideals)
    return max(LAYER_SHARE * searched, LEAST_SECONDS) if _is_host_layer(step.settings) else math.inf


def _cell(step: Step[Sweeping], one: Measurement | None) -> float | None:
    return None if one is None else FAILED if one.status in FAULTS else gflops(step.problem, one)


def _reason(solution: Solution | str, column: Sequence[Measurement | None], failures: Mapping[Solution, str]) -> str:
    """Why a solution gets no model; empty if it gets one."""
    if isinstance(solution, str) or solution in failures:
        return f"not built: {solution if isinstance(solution, str) else failures[solution]}"
    tried = [one for one in column if one]
    if faults := [one for one in tried if one.status in FAULTS]:
        return f"{faults[0].status} at {faults[0].case.size}: {faults[0].detail}"
    if sum(bool(one.seconds) for one in tried) >= 2:
        return ""
    return next(
        (f"it refuses the sweep's sizes: {one.detail}" for one in tried if not one.seconds), "the budget ran out"
    )
