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
from gemmsmith.formats.own.records import solution_from
from gemmsmith.formats.tensile.client_csv import FAILED, write_client_csv
from gemmsmith.formats.tensile.logic import Logic, read_logic
from gemmsmith.measure.timing import SCREEN
from gemmsmith.pipeline.locks import hold
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.benches import open_bench
from gemmsmith.pipeline.steps.collect import write_rejections
from gemmsmith.pipeline.steps.fork import column_names, source_logic
from gemmsmith.pipeline.steps.kernels import built_kernels, restore
from gemmsmith.pipeline.steps.tensile import prebuilt
from gemmsmith.pipeline.steps.tensile_terms import compute_units, gflops
from gemmsmith.pipeline.steps.work import CHECK_SHARE, Work
from gemmsmith.pipeline.store import packed, read_record, write_record, write_table
from gemmsmith.search.fits import SWEEP_K, SWEEP_M, SWEEP_N, sweep_cases
from gemmsmith.search.tile_fit import probe_cases
from gemmsmith.search.winners import FAULTS, latest

log = logging.getLogger(__name__)

HOST_M, HOST_N = 512, 256  # a sweep then takes a CPU about a second for each solution
EVERY_SAMPLE = replace(SCREEN, cutoff=math.inf)


def cases_of(work: Work) -> list[Case]:
    settings = work.plan.settings
    m, n = (HOST_M, HOST_N) if work.entry.arch == "host" else (SWEEP_M, SWEEP_N)
    return sweep_cases(settings.sweep_m or m, settings.sweep_n or n, settings.sweep_k or SWEEP_K)


def swept_logic(work: Work) -> Logic:
    return source_logic(work) if work.chain.source else read_logic(work.paths.logic)


def sweep_table(work: Work) -> Path:
    """For an existing logic file the sweep is the only benchmark, and lies where Tensile puts it."""
    return work.paths.benchmark if work.chain.source else work.paths.summations


def run_summations(work: Work) -> None:
    logic, cases, existing = swept_logic(work), cases_of(work), bool(work.chain.source)
    kernels, failures = built_kernels(work)
    solutions: Sequence[Solution | str]
    if existing:
        solutions = [at if isinstance(at, str) else work.space.solutions[at] for at in work.space.adopted]
    else:
        solutions = list(map(solution_from, read_record(work.paths.selection)["kept"]))
    wanted = [kernels[one] for one in dict.fromkeys(solutions) if isinstance(one, Solution) and one in kernels]
    probes = [] if existing else probe_cases(work.task(None))
    info, results = _time(work, [*cases, *probes], wanted) if wanted else (None, [])
    if info and logic.compute_units not in (None, compute_units(work, info)):
        log.warning(
            "%s is for %s compute units, and is timed on %s", work.stem, logic.compute_units, info.compute_units
        )
    table = latest(results)
    rows = [
        [table.get(case, {}).get(one) if isinstance(one, Solution) else None for one in solutions] for case in cases
    ]
    reasons = [_reason(one, column, failures) for one, column in zip(solutions, zip(*rows, strict=True), strict=True)]
    if work.chain.problem:
        speeds, sizes = [[_cell(work, one) for one in row] for row in rows], [case.size for case in cases]
        write_client_csv(sweep_table(work), work.problem, column_names(logic), sizes, speeds, work.timing)
    else:
        write_table(sweep_table(work), ["GFlops", "SizeI", "SizeJ", "SizeK", "SizeL"], [])
    if existing:
        write_rejections(work, results)
    write_record(work.paths.sweep, device=info, reasons=reasons, measurements=packed(results), names={})


def import_summations(work: Work) -> None:
    """Times of AMD's own kernels: from the CSV of Tensile's client, or from running that client."""
    settings, names = work.plan.settings, {}
    if settings.benchmark_csv:
        write_atomically(work.paths.benchmark, Path(settings.benchmark_csv).read_bytes())
    else:
        logic, client, ordinal = source_logic(work), Path(str(settings.prebuilt_client)), work.plan.ordinals[0]
        master = prebuilt.build_library(logic, client, work.paths.lib)
        names, sizes = prebuilt.built_names(master, logic), [case.size for case in cases_of(work)]
        with hold(Path(settings.client_lock or work.paths.root / ".lock"), "the client lock"):
            prebuilt.run_client(logic, client, master, sizes, work.paths.benchmark, ordinal)
    write_record(work.paths.sweep, device=None, reasons=[], measurements=packed([]), names=names)


def _time(work: Work, cases: Sequence[Case], kernels: Sequence[Kernel]) -> tuple[DeviceInfo | None, list[Measurement]]:
    """No workspace limit applies. A budget does: what the search has left of it."""
    restore(work, kernels)
    allowance = work.entry.budget or math.inf
    if work.entry.budget and not work.chain.source:
        spent = sum(one.spent for item in ("measurements", "ideals") for one in work.history(item=item))
        allowance -= spent + work.entry.budget * CHECK_SHARE
    results, progress = [], Progress(f"{work.stem}: sweep size")
    with open_bench(work.plan, work.entry.arch, work.paths.journal(), 0, work.chain.tensile.rotating_mib) as bench:
        for done, case in enumerate(cases, 1):
            found = bench.measure(case, kernels, EVERY_SAMPLE, False, time.monotonic() + allowance)
            allowance -= sum(one.spent for one in found)
            results += found
            progress(done, len(cases))
    return bench.info, results


def _cell(work: Work, one: Measurement | None) -> float | None:
    return None if one is None else FAILED if one.status in FAULTS else gflops(work.problem, one)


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
