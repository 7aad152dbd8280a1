"""Tensile's own folders: a run's results under the names that users' scripts read, and logic made from them alone."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

from gemmsmith.core.files import write_atomically
from gemmsmith.formats.tensile.benchmark_data import SolutionsFile, write_solutions
from gemmsmith.formats.tensile.logic import write_logic
from gemmsmith.pipeline import ledger
from gemmsmith.pipeline.planning.inputs import tensile_config
from gemmsmith.pipeline.planning.step_settings import (
    Analysing,
    Finished,
    Reporting,
)
from gemmsmith.pipeline.planning.succession import benchmark_name
from gemmsmith.pipeline.steps.collect import tried, write_results
from gemmsmith.pipeline.steps.step import Step
from gemmsmith.pipeline.steps.tensile.analyse import Analysis, analyse
from gemmsmith.pipeline.steps.tensile_terms import dialect, origin, problem_keys, schedule, solution_keys
from gemmsmith.pipeline.tree import OutputTree
from gemmsmith.search.fork import Forked
from gemmsmith.search.winners import latest

log = logging.getLogger(__name__)


def export_results(step: Step[Reporting]) -> None:
    settings, folders, copies = step.settings, step.params, []
    chains = (chain for chain in step.chains() if chain.settings.stem in settings.stems)
    written = [path for chain in chains for path in _export_chain(chain, folders, len(settings.archs) > 1)]
    if settings.wants_library:
        ledger.remove_library(folders.client_library)
        for path in ledger.library_files(folders.library):
            copies.append(folders.client_library / path.relative_to(folders.library))
            write_atomically(copies[-1], path.read_bytes())
    ledger.write_listing(step.output.listing, folders.library.parent, written + copies, checked=copies)


def analyse_results(step: Step[Analysing]) -> None:
    """LibraryLogic without BenchmarkProblems."""
    settings, folders = step.settings.config, step.params
    config = tensile_config(settings, Path(str(step.settings.analysed)))
    header = config.logic
    assert header
    named = header.architecture != Analysis().architecture or not settings.arch
    wanted = Analysis(
        schedule=header.schedule,
        architecture=header.architecture if named else (settings.arch or [])[0],
        device_names=header.device_names,
        library_type=header.library_type,
        importance=0.0 if config.settings.keep_winners else header.importance,
        tolerance=settings.tolerance or 0.0,
        dialect=settings.tensile_dialect,
    )
    tree, made = OutputTree(folders.final.parent), analyse(folders.benchmark_data, wanted)
    files = [folder / name for name in made for folder in (folders.library_logic, folders.final)]
    ledger.take(tree, ledger.names(tree, files))
    for name, logic in made.items():
        for folder in (folders.library_logic, folders.final):
            write_logic(folder / name, logic)
        counts = (len(logic.rows), len(logic.solutions), logic.provenance["Timing"])
        log.info("%s: %d sizes, %d solutions, %s times", f"{folders.library_logic.name}/{name}", *counts)
    ledger.write_listing(step.output.listing, tree.root, files)


def _export_chain(step: Step[Finished], folders: SimpleNamespace, several: bool) -> Iterator[Path]:
    """With several architectures, each has a folder of its own within Tensile's."""
    settings, table, ideals = step.settings, latest(step.history), latest(step.ideals)
    within, everything = settings.arch if several else "", tried(step, table)
    groups = list(zip(settings.group_cases, step.space.groups, settings.tile_aware, strict=True))
    groups += [(tuple(settings.shape_cases), Forked((), {}), False)] if settings.has_shapes else []
    for number, (cases, own, tile_aware) in enumerate(groups):
        listed = {step.space.solutions[position] for position in own} | {step.space.fallback}
        timed = {solution for case in cases for solution in table.get(case, ())}
        columns = [one for one in everything if one in timed and (one in listed or not own)]
        path = folders.benchmark_data / within / f"{benchmark_name(settings.name, number, settings.csv_winners)}.csv"
        for suffix in (".csv", ".yaml", ".gsp"):
            path.with_suffix(suffix).unlink(missing_ok=True)
        if not columns:
            continue
        write_results(step, path, table, cases, columns)
        solutions = [solution_keys(step, solution) for solution in columns]
        file = SolutionsFile(dialect(step), problem_keys(step), solutions, origin(step, step.info))
        write_solutions(path.with_suffix(".yaml"), file, [case.size for case in cases])
        yield from (path, path.with_suffix(".yaml"))
        if tile_aware:
            write_results(step, path.with_suffix(".gsp"), ideals, list(ideals), columns)
            yield path.with_suffix(".gsp")
    if step.settings.wants_logic:
        path = folders.library_logic / within / f"{schedule(step)}_{settings.name}.yaml"
        write_atomically(path, step.input.final.read_bytes())
        yield path
