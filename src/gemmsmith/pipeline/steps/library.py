"""build_library and check_library: the run's logic files with their kernels, and its sizes through selection."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from gemmsmith.core.arch import DeviceInfo, architecture
from gemmsmith.core.errors import GemmsmithError, InputError, UnsupportedError
from gemmsmith.core.kernel import Kernel
from gemmsmith.core.problem import Case, ProblemType, Shape
from gemmsmith.core.solution import Solution
from gemmsmith.families import family
from gemmsmith.families.cache import assemble
from gemmsmith.formats.own.library import read_library
from gemmsmith.formats.table import inert
from gemmsmith.formats.tensile.logic import Logic, find_logic_files, read_logic
from gemmsmith.measure.bench import Bench
from gemmsmith.pipeline import ledger
from gemmsmith.pipeline.planning.step_settings import Building, Checking
from gemmsmith.pipeline.planning.toolchain import Toolchain
from gemmsmith.pipeline.progress import Progress
from gemmsmith.pipeline.steps.assembly import assemble_library, time_selected
from gemmsmith.pipeline.steps.benches import open_bench
from gemmsmith.pipeline.steps.fork import adopt, adopt_solution
from gemmsmith.pipeline.steps.step import Step, Swept
from gemmsmith.pipeline.steps.tensile_terms import gflops
from gemmsmith.pipeline.store import read_record, write_table
from gemmsmith.runtime.dispatcher import write_dispatcher
from gemmsmith.search.winners import FAULTS, faulty, latest

log = logging.getLogger(__name__)

CLIENT_COLUMNS = ("arch", "problem", "M", "N", "batch", "K", "solution", "status", "timing", "GFLOPS", "detail")


def build_library(step: Step[Building], threads: int) -> None:
    """A tuned kernel comes from the cache. The others are compiled here. The old library serves until it is done."""
    toolchains, folder = step.toolchains, step.params.library
    paths, kernels, failed = [], {}, _failed_in_sweeps(step)
    wanted: dict[str, list[tuple[ProblemType, Solution]]] = {arch: [] for arch in toolchains}
    for path, logic in _buildable(step):
        paths.append(path)
        adopted = [adopt(logic, keys, toolchains[logic.arch]) for keys in logic.solutions]
        solutions = [_fallback(logic.problem, toolchains[logic.arch]), *adopted]
        if (out := failed.get(path.resolve(), set())) & {solutions[0]}:
            raise GemmsmithError(
                f"{path.stem}: the kernel that must serve any size failed its check. See rejected.csv."
            )
        wanted[logic.arch] += [
            (logic.problem, one) for one in solutions if isinstance(one, Solution) and one not in out
        ]
    if not paths:
        raise InputError(f"no logic file can be built for {' or '.join(toolchains)}", "Name its architecture.")
    for arch, pairs in wanted.items():
        kernels[arch] = _build(step.settings.site.cache, toolchains[arch], pairs, threads)

    def kernel_for(arch: str, problem: ProblemType, solution: Solution | None) -> Kernel | None:
        own = adopt_solution(problem, solution, toolchains[arch]) if solution else _fallback(problem, toolchains[arch])
        return kernels[arch].get((problem, own)) if isinstance(own, Solution) else None

    targets = {arch: toolchain.target for arch, toolchain in toolchains.items()}
    assemble_library(paths, folder, kernel_for, step.settings.library_format or "yaml", targets)
    write_dispatcher(read_library(folder))
    (folder / ledger.VERIFICATION).unlink(missing_ok=True)
    files = ledger.library_files(folder)
    ledger.write_listing(step.output.listing, folder.parent, files, checked=files)


def check_library(step: Step[Checking]) -> None:
    """LibraryClient: each size of each logic file, checked and timed on the kernel that selection gives it."""
    settings, rows, faults = step.settings, [], []
    wanted: dict[str, list[Shape]] = {}
    for _, logic in _buildable(step):
        sizes = dict.fromkeys(row.size for row in logic.rows)
        wanted.setdefault(logic.arch, []).extend(
            Shape(logic.problem, Case(one), 1, logic.problem_name) for one in sizes
        )
    for arch, shapes in wanted.items():
        with open_bench(settings.site, step.toolchains[arch], settings.machines[arch], step.params.journal) as bench:
            info = bench.info or DeviceInfo(arch, "", architecture(arch).compute_units, 0, 0)
            results = time_selected(step.params.library, shapes, cast(Bench, bench), info)
        for shape, one in results:
            outcome = (one.solution.name, one.status, one.timing, gflops(shape.problem, one), inert(one.detail))
            rows.append((arch, shape.name, *shape.case.size[:4], *outcome))
        faults += [one for _, one in results if one.status in FAULTS]
    if faults:
        first = f"{faults[0].solution.name} at {faults[0].case.size}: {faults[0].detail}"
        raise GemmsmithError(f"the library failed on {len(faults)} of {len(rows)} sizes, first {first}")
    write_table(step.output.results, CLIENT_COLUMNS, rows)


def _failed_in_sweeps(step: Step[Building]) -> dict[Path, set[Solution]]:
    """By logic file, the solutions that went wrong after it was written."""
    pairs = zip(step.input.finals + step.params.kept, step.input.swept + step.params.kept_swept, strict=True)
    sweeps = ((final, read_record(path, Swept)) for final, path in pairs if path.exists())
    return {final.resolve(): faulty(latest(swept.measurements.unpacked())) for final, swept in sweeps}


def _buildable(step: Step[Building]) -> Iterator[tuple[Path, Logic]]:
    finals, kept, toolchains = step.input.finals, getattr(step.params, "kept", []), step.toolchains
    given = sorted(finals + kept) if finals and kept else finals or list(map(Path, step.settings.logic_files))
    for path in given or find_logic_files(step.params.library_logic):
        logic = read_logic(path)
        try:
            if logic.arch not in toolchains:
                raise UnsupportedError(f"it is for {logic.arch}")
            _fallback(logic.problem, toolchains[logic.arch])
        except UnsupportedError as error:
            log.warning("%s is left out of the library: %s", path, error.cause)
        else:
            yield path, logic


def _fallback(problem: ProblemType, toolchain: Toolchain) -> Solution:
    if not (able := toolchain.able(problem)):
        raise UnsupportedError(str(family(next(iter(toolchain.families))).unsupported(problem, toolchain.target)))
    return family(able[0]).space.fallback(problem, toolchain.target)


def _build(
    cache: Path, toolchain: Toolchain, pairs: list[tuple[ProblemType, Solution]], threads: int
) -> dict[tuple[ProblemType, Solution], Kernel]:
    sources = {pair: family(pair[1].family).source.generate(*pair, toolchain.target) for pair in dict.fromkeys(pairs)}
    everything = (source for own in sources.values() for source in own)
    compiled = toolchain.cache(cache).compile_all(everything, threads, Progress("library: compiled"))
    built = {pair: assemble(*pair, toolchain.target, map(compiled.__getitem__, own)) for pair, own in sources.items()}
    return {pair: kernel for pair, kernel in built.items() if isinstance(kernel, Kernel)}
