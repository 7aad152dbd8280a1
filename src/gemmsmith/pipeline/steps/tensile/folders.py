"""Tensile's own folders: a run's results under the names that users' scripts read, and logic made from them alone."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

from gemmsmith.core.arch import architecture
from gemmsmith.core.files import write_atomically
from gemmsmith.formats.tensile.benchmark_data import SolutionsFile, write_solutions
from gemmsmith.formats.tensile.logic import write_logic
from gemmsmith.pipeline.planning.inputs import dialect_of, tensile_config
from gemmsmith.pipeline.planning.plan import Plan
from gemmsmith.pipeline.steps.collect import tried, write_results
from gemmsmith.pipeline.steps.tensile.analyse import Analysis, analyse
from gemmsmith.pipeline.steps.tensile_terms import dialect, origin, problem_keys, schedule, solution_keys
from gemmsmith.pipeline.steps.work import Work
from gemmsmith.pipeline.store import read_record, write_record
from gemmsmith.search.fork import Forked
from gemmsmith.search.winners import latest

log = logging.getLogger(__name__)


def export_results(plan: Plan) -> None:
    """Of what the folders hold already, only what an earlier export wrote is ever removed."""
    tree = plan.tree
    written = [path for stem in plan.chains for path in _export_chain(Work(plan, stem))]
    for path in sorted(tree.library.rglob("*")) if plan.outline.wants_library else ():
        if path.is_file():
            written.append(tree.library_client / path.relative_to(tree.root))
            write_atomically(written[-1], path.read_bytes())
    files, ledger = [path.relative_to(tree.root).as_posix() for path in written], tree.state / "ledger.json"
    if plan.chains:
        for stale in set(read_record(ledger)["files"] if ledger.exists() else ()) - set(files):
            (tree.root / stale).unlink(missing_ok=True)
        write_record(ledger, files=files)
    write_record(tree.exported, files=files)


def analyse_results(plan: Plan) -> None:
    """LibraryLogic without BenchmarkProblems."""
    settings, tree = plan.settings, plan.tree
    config = tensile_config(settings, Path(str(plan.outline.analysed)))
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
        dialect=dialect_of(settings),
    )
    files = []
    for name, logic in analyse(tree.benchmark_data, wanted).items():
        for folder in (tree.library_logic, tree.final):
            write_logic(folder / name, logic)
            files.append(f"{folder.name}/{name}")
        counts = (len(logic.rows), len(logic.solutions), logic.provenance["Timing"])
        log.info("%s: %d sizes, %d solutions, %s times", files[-2], *counts)
    write_record(tree.analysed, files=files)


def _export_chain(work: Work) -> Iterator[Path]:
    """With several architectures, each has a folder of its own within Tensile's."""
    tree, chain = work.plan.tree, work.chain
    within = architecture(chain.arch).name if len(work.plan.machines) > 1 else ""
    table, ideals = latest(work.history()), latest(work.history(item="ideals"))
    everything = tried(work, table)
    groups = [(group.cases, own, group.tile_aware) for group, own in zip(chain.groups, work.space.groups, strict=True)]
    groups += [(tuple(shape.case for shape in chain.shapes), Forked((), {}), False)] if chain.shapes else []
    for number, (cases, own, tile_aware) in enumerate(groups):
        listed = {work.space.solutions[position] for position in own} | {work.space.fallback}
        timed = {solution for case in cases for solution in table.get(case, ())}
        columns = [one for one in everything if one in timed and (one in listed or not own)]
        if not columns:
            continue
        name = f"{chain.name}_{number:02}" + "_CSVWinner" * chain.tensile.csv_winners
        path = tree.benchmark_data / within / f"{name}.csv"
        write_results(work, path, table, cases, columns)
        solutions = [solution_keys(work, solution) for solution in columns]
        file = SolutionsFile(dialect(work), problem_keys(work), solutions, origin(work, work.info()))
        write_solutions(path.with_suffix(".yaml"), file, [case.size for case in cases])
        yield from (path, path.with_suffix(".yaml"))
        if tile_aware:
            write_results(work, path.with_suffix(".gsp"), ideals, list(ideals), columns)
            yield path.with_suffix(".gsp")
    if work.entry.wants_logic:
        path = tree.library_logic / within / f"{schedule(work)}_{chain.name}.yaml"
        write_atomically(path, work.paths.final.read_bytes())
        yield path
